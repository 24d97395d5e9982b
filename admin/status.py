# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma status`, for people: a paragraph or a line for each path, once or again and again."""

import re
import shutil
import sys
import time
from collections.abc import Iterator

from . import modules, paths, state
from .definitions import Filter
from .paths import PathState
from .resources import UNCONFIGURED
from .state import NodeState

MIB = 2**20
HEADS = "RESOURCE PEER DRBD ADDRESS DEVICE PATH RTT_MS TX_MIB/S RX_MIB/S SHARE FAILS".split()
# The columns from here on hold numbers.
NUMBERS = HEADS.index("RTT_MS")
RUNTIMES = {"kernel": "the kernel's Rust crate", "own": "its own Rust runtime"}
CLEAR_SCREEN = "\x1b[H\x1b[J"


def _paragraph(path: PathState) -> Iterator[str]:
    yield f"\n{path.resource} {path.peer_name}: path {path.local} - {path.peer}: {path.state}"
    if path.device:
        # The MTU is 0 until there is a route, and on iWARP.
        mtu = f", MTU {path.mtu}" if path.mtu else ""
        yield f"  on {path.device} port {path.port}{mtu}; reconnects: {path.reconnects}"
    if path.features:
        yield f"  the peer runs {path.peer_implementation}; features: {path.features}"
    if path.sent_bytes_per_s is not None and path.received_bytes_per_s is not None:
        sent, received = path.sent_bytes_per_s / MIB, path.received_bytes_per_s / MIB
        yield f"  sending {sent:.2f} MiB/s, receiving {received:.2f} MiB/s"
    # An attempt that came before the peer was ready says nothing about a path that now works.
    if path.last_error and (path.failures or not path.is_up):
        yield f"  last error, {path.last_error_age_s} s ago: {path.last_error}"
    if path.lags:
        yield f"  lagging: answers take {(path.round_trip_us or 0) / 1000:.1f} ms on average"
    if path.connection_state != "Connected":
        cause = f": {path.connection_error}" if path.connection_error else ""
        yield f"  DRBD is {path.connection_state}{cause}"


def text(node: NodeState) -> Iterator[str]:
    for title, module in (("Loaded:   ", node.loaded), ("Next load:", node.next)):
        name = module and f"{modules.TITLES[module.transport]} ({module.version})"
        yield f"{title} {name or 'none'}"
    if runtime := RUNTIMES.get(str(node.module.get("runtime"))):
        yield f"The loaded module is built on {runtime}."
    if node.fallback.now:
        yield f"This node has fallen back to {modules.TITLES['c']}; 'drbd-rdma doctor' tells why."
    elif node.switch_pending and node.next:
        command = f"drbd-rdma switch {node.next.transport}"
        yield f"The loaded module is not the installed build; run '{command}' to change over."
    for path in node.paths:
        yield from _paragraph(path)
    for each in (each for each in node.connections if each.state == UNCONFIGURED):
        yield f"\n{each.resource} {each.peer_name}: in drbd.conf, but not started"


def _condition(path: PathState) -> str:
    if path.has_failed:
        return "failed"
    if path.is_up:
        return "lagging" if path.lags else "up"
    return "closed"


def _row(path: PathState) -> list[str]:
    def figure(value: float | None, unit: float, form: str) -> str:
        return "-" if value is None else format(value / unit, form)

    return [
        *path.connection,
        path.connection_state,
        path.peer.rpartition(":")[0].strip("[]"),
        str(path.device or "-"),
        _condition(path),
        figure(path.round_trip_us, 1000, ".2f"),
        figure(path.sent_bytes_per_s, MIB, ".1f"),
        figure(path.received_bytes_per_s, MIB, ".1f"),
        figure(path.share, 1, ".0%"),
        figure(path.failures, 1, ".0f"),
    ]


def table(node: NodeState) -> Iterator[str]:
    """Connections that need attention come first, so that no screen is too short for them."""
    unhealthy = [path for path in node.paths if not path.is_healthy]
    troubled = {path.connection for path in unhealthy}

    def place(path: PathState) -> tuple[bool, str]:
        name = re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.resource)
        return path.connection not in troubled, name

    rows = [HEADS, *map(_row, sorted(node.paths, key=place))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield f"{len(rows) - 1 - len(unhealthy)} of {len(rows) - 1} paths are healthy"
    for row in rows:
        yield " ".join(
            cell.ljust(width) if index < NUMBERS else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )


def watch(wanted: Filter) -> None:
    """Shows the table until it is interrupted."""
    while True:
        start = time.monotonic()
        first, *rest = table(state.collect(wanted, rates=True))
        lines = [f"{time.strftime('%T')}  {first}", *rest]
        if sys.stdout.isatty():
            columns, height = shutil.get_terminal_size()
            lines = [line[:columns] for line in lines[: height - 1]]
            print(end=CLEAR_SCREEN)
        print(*lines, sep="\n", flush=True)
        time.sleep(max(0, start + 2 * paths.SAMPLE_SECONDS - time.monotonic()))
