# SPDX-License-Identifier: GPL-2.0-only
"""Asks drbdadm what drbd.conf says."""

import hashlib
import os
import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from . import AdminError, attempt
from .conf import syntax
from .conf.syntax import Statement
from .definitions import LINSTOR, Connection, Definition, Endpoint, PathEnds

# A dry run also leaves out drbdadm's check that each address exists.
DRY_RUN = ("drbdadm", "--dry-run")
HEADING = re.compile(
    r'(?m)^# resource "?(.+?)"? on \S+: (not )?ignored, (not )?stacked\n# defined at (.*):\d+$'
)


def parse(commands: str, proxies: Iterable[Endpoint] = ()) -> list[Connection]:
    """Takes the commands of an `up`, and the inside addresses of the proxies."""
    options: dict[tuple[str, str], dict[str, str]] = {}
    paths: dict[tuple[str, str], list[PathEnds]] = {}
    for line in commands.splitlines():
        match shlex.split(line):
            case [_, "new-peer", resource, node, *words]:
                pairs = (word.removeprefix("--").partition("=") for word in words)
                options[resource, node] = {k: v if equals else "yes" for k, equals, v in pairs}
            case [_, "new-path", resource, node, local, peer, *_]:
                ends = PathEnds(Endpoint.parse(local), Endpoint.parse(peer))
                paths.setdefault((resource, node), []).append(ends)
    found, inside = [], {*proxies}
    for (resource, node), own in options.items():
        name, its = own.pop("_name", node), paths.get((resource, node), [])
        proxied = any(path.peer_end in inside for path in its)
        found.append(Connection(resource, name, int(node), own, its, proxied))
    return found


def place_in(complaint: str) -> str:
    """Where drbdadm has found an error. Its own words are left out, as they may quote a secret."""
    places = re.findall(r"(?m)^([^\s:]+:\d+): (?!explicitly named)", complaint)
    return f" at {places[0]}" if places else ""


def _drbdadm(*words: str) -> str:
    succeeded, output = attempt(*DRY_RUN, *words)
    if not succeeded:
        remedy = "see 'drbdadm --dry-run dump all'"
        raise AdminError(f"drbdadm cannot use drbd.conf{place_in(output)}; {remedy}")
    return output


def _unsupported(section: Statement) -> str | None:
    if lower := section.find("stacked-on-top-of"):
        return f"it is stacked on top of {lower.words[1]}"
    if section.find("floating"):
        return "it has floating peers"
    if shared := [host for host in section.all("on") if len(host.words) > 2]:
        return f"its section '{' '.join(shared[0].words)}' has several hosts"
    if any(each.words[:1] == ["inside"] for each in section.descendants()):
        return "it uses DRBD Proxy, which needs TCP"
    return None


def _inherited_transport(dump: Statement, section: Statement) -> str | None:
    if template := section.value("template-file"):
        dump = syntax.parse(os.fsdecode(Path(template).read_bytes()))
    return dump.value("common", "net", "transport")


def _definition(dump: Statement, section: Statement, file: str, commands: list[str]) -> Definition:
    inside = (each.words[1:] for each in section.descendants() if each.words[:1] == ["inside"])
    connection = section.find("connection")
    resync = connection.find("disk") if connection else None
    settings = sorted(each.words for each in section.descendants())
    return Definition(
        name=section.words[1],
        file=file,
        own_id=int(next(line for line in commands if " new-resource " in line).split()[3]),
        hosts={
            int(host.value("node-id") or 0): host.words[1]
            for host in section.all("on")
            if len(host.words) == 2
        },
        connections=parse("\n".join(commands), (Endpoint.parse(":".join(w)) for w in inside)),
        unsupported=_unsupported(section),
        transport=section.value("net", "transport"),
        inherited_transport=_inherited_transport(dump, section),
        resync_options={o.words[0]: o.words[-1] for o in resync.children} if resync else {},
        digest=hashlib.sha256(repr(settings).encode()).hexdigest(),
    )


def _read(*options: str) -> Iterator[Definition]:
    text = _drbdadm(*options, "dump", "all")
    dump = syntax.parse(text)
    sections = {each.words[1]: each for each in dump.all("resource")}
    own = [(name, not plain, file) for name, mine, plain, file in HEADING.findall(text) if mine]
    for stacked in (False, True):
        # What `all` covers depends on the release of drbd-utils, so the resources are named.
        if files := {name: file for name, is_stacked, file in own if is_stacked == stacked}:
            commands: dict[str, list[str]] = {name: [] for name in files}
            for line in _drbdadm(*options, *["--stacked"] * stacked, "up", *files).splitlines():
                if re.match(r"\S+ new-(resource|peer|path) ", line):
                    commands[shlex.split(line)[2]].append(line)
            for name, file in files.items():
                yield replace(
                    _definition(dump, sections[name], file, commands[name]), stacked=stacked
                )


def definitions() -> list[Definition]:
    """This node's resources. Under Piraeus, the host's drbd.conf does not include LINSTOR's."""
    found = list(_read())
    if any(LINSTOR.glob("*.res")) and not any(each.by_linstor for each in found):
        with tempfile.NamedTemporaryFile("w") as file:
            print(f'global {{ usage-count no; }} include "{LINSTOR}/*.res";', file=file, flush=True)
            found += _read(f"--config-file={file.name}")
    return found


def has_any_resource() -> bool:
    """Whether drbd.conf defines a resource, even one for other nodes only."""
    return bool(HEADING.search(_drbdadm("dump", "all")))


def connections() -> list[Connection]:
    return [connection for each in definitions() for connection in each.connections]
