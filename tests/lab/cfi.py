# SPDX-License-Identifier: GPL-2.0-only
"""Finds the indirect calls in a module that a kernel with CFI would always trap.

rustc can give a function another CFI type than its callers expect. On our runtime, the module holds
all the Rust code that it calls. So each type that a Rust function checks must be that of some
function in the module.
"""

import re
import subprocess

from . import LabError
from .modules import Build

# On x86-64, a function's type is in the instruction before it. A caller adds its negation.
TYPE = re.compile(r"mov +\$0x(\w+),%eax")
CHECK = re.compile(r"mov +\$0x(\w+),%r10d\n.*add +-0x\w+\(%\w+\),%r10d")


def check(build: Build) -> None:
    command = build.kernel.with_toolchain("objdump", "-d", "--no-show-raw-insn", build.module)
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    types: set[int] = set()
    callers: dict[int, str] = {}
    for name, code in re.findall(r"(?ms)^\w+ <(\S+)>:$(.*?)(?:\n\n|\Z)", listing):
        if name.startswith("__cfi_"):
            types.update(int(each, 16) for each in TYPE.findall(code))
        elif name.startswith("_R"):
            callers.update((-int(each, 16) % 2**32, name) for each in CHECK.findall(code))
    if not callers:
        raise LabError(f"lab: the Rust code of {build.name} has no CFI checks")
    if trapping := [name for expected, name in callers.items() if expected not in types]:
        raise LabError(f"lab: CFI would trap a call in {build.name}: {', '.join(trapping)}")
