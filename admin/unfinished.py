# SPDX-License-Identifier: GPL-2.0-only
"""The note that `move` keeps on each node while it changes a resource.

Without it, a second run could not tell its own half-done work from a deliberate disconnect.
"""

from pathlib import Path

from .output import replace_file

FOLDER = Path("/var/lib/drbd-transport-rdma/moving")


def noted() -> dict[str, tuple[str, str]]:
    """For each resource, the two hosts whose connection was changed last."""
    notes = {file.name: file.read_text().split() for file in FOLDER.glob("[!.]*")}
    return {name: (hosts[0], hosts[1]) for name, hosts in notes.items() if len(hosts) == 2}


def note(resources: list[str], pair: tuple[str, str] | None) -> None:
    """None removes the note."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in resources:
        if pair:
            replace_file(FOLDER / name, f"{' '.join(pair)}\n")
        else:
            (FOLDER / name).unlink(missing_ok=True)
