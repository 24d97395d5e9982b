# SPDX-License-Identifier: GPL-2.0-only
"""Where results go: to the terminal, or to the file that `--output` names."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from . import AdminError


def check(output: Path) -> None:
    """Fails if results cannot go to this file, or must not."""
    if output.is_block_device():
        raise AdminError(f"{output} is a disk, and writing to it would destroy data; name a file")
    if output.is_dir() or not os.access(output.resolve().parent, os.W_OK):
        raise AdminError(f"{output} cannot be written; name a file in a folder that exists")


def replace_file(file: Path, text: str, mode: int | None = 0o666) -> None:
    """Replaces a file in one step, so that neither a reader nor a crash sees half of it.

    Without a `mode`, the file keeps its owner, its mode and its extended attributes.
    """
    target = file.resolve()
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(mode or 0o600)
        if mode is None:
            os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            shutil.copystat(target, draft)
        with draft.open("wb") as stream:
            stream.write(os.fsencode(text))
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)


def emit(lines: Iterable[str], output: Path | None = None, *, private: bool = False) -> None:
    """Prints, or replaces a file. Only its owner can read a `private` file."""
    text = "".join(f"{line}\n" for line in lines)
    if not output:
        sys.stdout.write(text)
        return
    check(output)
    if output.exists() and not output.is_file():
        output.write_text(text, encoding="utf-8")
        return
    replace_file(output, text, 0o600 if private else 0o666)
