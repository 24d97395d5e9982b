# SPDX-License-Identifier: GPL-2.0-only
"""Where results go: to the terminal, or to the file that `--output` names."""

import os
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


def emit(lines: Iterable[str], output: Path | None = None, *, private: bool = False) -> None:
    """Prints, or replaces a file in one step, so that no reader sees half of it.

    Only its owner can read a `private` file.
    """
    text = "".join(f"{line}\n" for line in lines)
    if not output:
        sys.stdout.write(text)
        return
    check(output)
    if output.exists() and not output.is_file():
        output.write_text(text, encoding="utf-8")
        return
    target = output.resolve()
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600 if private else 0o666)
        draft.write_text(text, encoding="utf-8")
        draft.replace(target)
