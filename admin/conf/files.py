# SPDX-License-Identifier: GPL-2.0-only
"""Changes this node's files, after drbdadm has confirmed what each change does."""

import hashlib
import os
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .. import AdminError, attempt, config
from ..definitions import Connection, Definition, PathEnds
from ..output import replace_file
from . import diff
from .rewrite import Change, rewrite

# Not below /etc/drbd.d, where an `include` could pick the copies up.
BACKUPS = Path("/var/backups/drbd-rdma")


@dataclass(frozen=True)
class Preview:
    diffs: list[str]
    # For each change, the digest that the file will then have.
    digests: list[str]
    # The resource whose change has failed, and why. The other fields are then empty.
    refused: tuple[str, str] | None = None


def _read(file: str) -> str:
    return os.fsdecode(Path(file).read_bytes())


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def _commands_if(definition: Definition, text: str) -> str:
    """What `drbdadm up` would do if the file had this text. Only drbdadm sees that text."""
    with tempfile.NamedTemporaryFile() as draft:
        Path(draft.name).write_bytes(os.fsencode(text))
        script = 'mount -n --bind "$1" "$2"; shift 2; exec "$@"'
        up = (*config.DRY_RUN, "up", definition.name)
        private = ("unshare", "--mount", "sh", "-ec", script, "sh", draft.name, definition.file)
        accepted, output = attempt(*private, *up)
    if not accepted:
        raise AdminError(f"drbdadm would not accept the change{config.place_in(output)}")
    return output


def _all_but(commands: str, peer_id: int | None) -> set[tuple[str, ...]]:
    """The commands in any order, without the transport and the paths of one peer."""
    kept = set()
    for _, *words in map(shlex.split, commands.splitlines()):
        is_changed = words[2:3] == [str(peer_id)]
        if is_changed and words[0] == "new-peer":
            words = [word for word in words if not word.startswith("--transport=")]
        if not (is_changed and words[0] == "new-path"):
            kept.add((*words[:3], *sorted(words[3:])))
    return kept


def _is_done(change: Change, own: str, old: Connection, new: Connection) -> bool:
    wanted = {*old.paths}
    if change.path:
        wanted.add(PathEnds(*change.path[:: 1 if own == change.pair[0] else -1]))
    if change.transport == "rdma":
        return new.over_rdma and {*new.paths} == wanted
    return not new.over_rdma and bool(new.paths) and new.paths == old.paths[: len(new.paths)]


def _check(definition: Definition, change: Change, before: str, after: str) -> None:
    """Takes the commands of an `up`. Fails unless they differ by just what was intended."""
    own = definition.hosts[definition.own_id]
    changed = definition.connection_to(*{*change.pair} - {own}) if own in change.pair else None
    peer_id = changed.peer_id if changed else None
    old, new = ([c for c in config.parse(each) if c.peer_id == peer_id] for each in (before, after))
    if _all_but(before, peer_id) != _all_but(after, peer_id) or not all(
        _is_done(change, own, *pair) for pair in zip(old, new, strict=True)
    ):
        raise AdminError("drbdadm reads the changed text differently from what was intended")


def preview(changes: list[tuple[Definition, Change]]) -> Preview:
    """Tries these changes one after the other, and changes nothing."""
    files = dict.fromkeys(definition.file for definition, _ in changes)
    originals = {file: _read(file) for file in files}
    texts, digests = dict(originals), []
    commands: dict[str, str] = {}
    for definition, change in changes:
        name, text = definition.name, texts[definition.file]
        try:
            before = commands.get(name) or _commands_if(definition, text)
            texts[definition.file] = new = rewrite(text, definition, change)
            commands[name] = _commands_if(definition, new) if new != text else before
            _check(definition, change, before, commands[name])
        except AdminError as error:
            return Preview([], [], (name, f"{definition.file} cannot be edited: {error}"))
        digests.append(_digest(new))
    diffs = (diff.masked(file, originals[file], text) for file, text in texts.items())
    return Preview([each for each in diffs if each], digests)


def _keep_copy(file: str, text: str, run: str) -> None:
    copy = BACKUPS / run / file.lstrip("/")
    if not copy.exists():
        BACKUPS.mkdir(0o700, parents=True, exist_ok=True)
        copy.parent.mkdir(parents=True, exist_ok=True)
        replace_file(copy, text, 0o600)


def apply(definition: Definition, change: Change, digest: str | None, run: str) -> None:
    """`digest` is from the preview, if there was one. `run` names the folder for the copies."""
    text = _read(definition.file)
    new = rewrite(text, definition, change)
    if digest is None:
        _check(definition, change, *(_commands_if(definition, each) for each in (text, new)))
    elif _digest(new) != digest:
        raise AdminError(f"{definition.file} has been edited since the plan was shown")
    if new != text:
        _keep_copy(os.path.realpath(definition.file), text, run)
        replace_file(Path(definition.file), new, mode=None)
