# SPDX-License-Identifier: GPL-2.0-only
"""Whether this node uses DRBD's C transport, or would after a boot, though nobody has chosen it."""

from pathlib import Path

from . import modules, read
from .modules import Module

# modprobe's rule writes the reason here when it falls back. See packaging/load-transport.
RECORD = Path("/run/drbd-rdma.fallback")


def reason() -> str | None:
    """Why the C transport is loaded in place of ours, if that is so."""
    if modules.loaded_kind() != "c" or modules.chosen() == "c":
        return None
    return read(RECORD) or None


def at_next_boot() -> bool:
    """Whether the newest kernel lacks a module of ours that fits it and its DRBD."""
    if modules.chosen() == "c":
        return False
    kernel = modules.newest_kernel()
    module, drbd = modules.next_to_load(kernel), Module.find("drbd", kernel)
    return not (
        module and drbd and module.kind == "rust" and not module.obstacle(kernel, drbd.version)
    )
