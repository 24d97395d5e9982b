# SPDX-License-Identifier: GPL-2.0-only
"""The options that modprobe would load the transport with."""

import re
import shlex
from collections.abc import Iterator

from . import attempt
from .modules import NAME

WHERE = "in /etc/modprobe.d or on the kernel's command line"
LIMITS = {"tos": (-1, 255), "memory_limit": (0, 2**32 - 1)}
# The kernel looks no further into a boolean. Without a value, it is true.
BOOLEAN = re.compile(r"(?i)[ytenfd01]|on|of")
NUMBER = re.compile(r"(?i)[+-]?(0x[0-9a-f]+|(?P<octal>0[0-7]*)|[1-9][0-9]*)")
PREFIXED_TOS = re.compile(r"(?i)0b[01]+|0o[0-7]+")


def _is_taken(name: str, value: str | None) -> bool:
    if name == "extension":
        return value is None or bool(BOOLEAN.match(value))
    if name == "tos" and value and PREFIXED_TOS.fullmatch(value):
        number = int(value, 0)
    elif found := NUMBER.fullmatch(value or ""):
        number = int(found[0], 8 if found["octal"] else 0)
    else:
        return False
    least, most = LIMITS[name]
    return least <= number <= most


def _takes(name: str) -> str:
    return "{} to {}".format(*LIMITS[name]) if name in LIMITS else "on or off"


def judge(plan: str) -> Iterator[tuple[bool, str]]:
    """Takes what modprobe says that it would do. Tells of each fault whether it stops the load."""
    action, _, rest = plan.strip().rpartition("\n")[2].partition(" ")
    if action == "install":
        yield (
            False,
            f"modprobe runs '{rest.strip()}' in place of loading {NAME}; check that {WHERE}",
        )
        return
    try:
        words = shlex.split(rest)[1:]
    except ValueError:
        yield True, f"the options of {NAME} have a quotation mark too many; correct them {WHERE}"
        return
    for word in words:
        name, equals, value = word.partition("=")
        name = name.replace("-", "_")
        if name not in (*LIMITS, "extension", "dyndbg", "async_probe"):
            yield False, f"{NAME} ignores its option '{word}'; correct that {WHERE}"
        elif name in (*LIMITS, "extension") and not _is_taken(name, value if equals else None):
            remedy = f"{name} takes {_takes(name)}; correct it {WHERE}"
            yield True, f"with the option '{word}' the Rust transport does not load; {remedy}"


def faults(kernel: str) -> list[tuple[bool, str]]:
    known, plan = attempt("modprobe", "--set-version", kernel, "--show-depends", NAME)
    return list(judge(plan)) if known else []
