# SPDX-License-Identifier: GPL-2.0-only
"""The state and the figures of each RDMA path that DRBD has."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from . import AdminError, causes, modules, read, resources, run
from .definitions import Route

DEBUGFS = Path("/sys/kernel/debug")
SAMPLE_SECONDS = 1


@dataclass
class PathState:
    """The fields have the names of their keys in debugfs and in JSON. None means no such key."""

    resource: str
    peer_name: str
    local: str
    peer: str
    state: str
    connection_state: str = "Unknown"
    connection_error: str | None = None
    unsynced_bytes: int = 0
    # The C transport has none of the rest.
    implementation: str | None = None
    peer_implementation: str | None = None
    features: str | None = None
    deliberate: str | None = None
    lagging: str | None = None
    device: str | None = None
    port: int | None = None
    mtu: int | None = None
    # A number, or "default".
    tos: int | str | None = None
    reconnects: int | None = None
    failures: int | None = None
    last_error: str | None = None
    last_error_age_s: int | None = None
    round_trip_us: int | None = None
    throttled_ms: int | None = None
    sent_bytes: int | None = None
    received_bytes: int | None = None
    sent_bytes_per_s: int | None = None
    received_bytes_per_s: int | None = None
    share: float | None = None
    # The keys that are only passed on.
    others: dict[str, int | str] = field(default_factory=dict)

    @classmethod
    def from_keys(cls, keys: dict[str, Any]) -> "PathState":
        known = {each.name for each in fields(cls)}
        others = {key: value for key, value in keys.items() if key not in known}
        return cls(**{key: keys[key] for key in known & keys.keys()}, others=others)

    def keys(self) -> dict[str, Any]:
        every = vars(self) | self.others
        return {key: value for key, value in every.items() if key != "others" and value is not None}

    @property
    def connection(self) -> tuple[str, str]:
        return self.resource, self.peer_name

    @property
    def route(self) -> Route:
        return Route.between(self.local, self.peer)

    @property
    def is_up(self) -> bool:
        return self.state == "up"

    @property
    def lags(self) -> bool:
        return self.lagging == "yes"

    @property
    def has_failed(self) -> bool:
        """Whether it is down, and no administrator is known to have disconnected it."""
        if self.connection_error and not self.connection_error.startswith(causes.ON_REQUEST):
            return True
        excused = self.deliberate == "yes" or self.connection_state == "StandAlone"
        return self.state not in ("up", "stopped") and not excused

    @property
    def is_healthy(self) -> bool:
        return self.is_up and not self.lags and self.connection_state == "Connected"


def parse_keys(text: str) -> dict[str, int | str]:
    pairs = re.findall(r"(?m)^(\w+): (.*)$", text)
    return {key: int(value) if value.isdigit() else value for key, value in pairs}


def parse_transport(resource: str, peer_name: str, text: str) -> list[PathState]:
    """The paths in a connection's debugfs file, each with the connection's own keys too."""
    connection, *paths = map(parse_keys, re.split(r"(?m)^(?=path: )", text))
    names = {"resource": resource, "peer_name": peer_name}
    return [PathState.from_keys({**names, **connection, **path}) for path in paths]


def _our_paths() -> Iterator[PathState]:
    if not (DEBUGFS / modules.NAME).exists():
        raise AdminError(f"debugfs is needed; run 'mount -t debugfs none {DEBUGFS}'")
    for file in sorted(DEBUGFS.glob("drbd/resources/*/connections/*/transport")):
        if "implementation: rust" in (text := read(file)):
            yield from parse_transport(file.parts[-4], file.parts[-2], text)


def _events(events: str, kind: str) -> Iterator[dict[str, str]]:
    for line in re.findall(rf"(?m)^exists {kind} (.*)", events):
        yield dict(re.findall(r"([\w-]+):(?:ipv[46]:)?(\S+)", line))


def _c_paths(events: str) -> Iterator[PathState]:
    """The C transport has no counters, so this is what DRBD itself knows."""
    wanted = {(r.name, str(p.node_id)) for r in resources.using_rdma() for p in r.rdma_peers}
    for event in _events(events, "path"):
        if (event["name"], event["peer-node-id"]) in wanted:
            state = "up" if event["established"] == "yes" else "down"
            yield PathState(event["name"], event["conn-name"], event["local"], event["peer"], state)


def established(resource: str) -> list[Route]:
    """The routes of a resource's paths that are up, on any transport."""
    found = _events(run("drbdsetup", "events2", "--now", resource), "path")
    return [Route.between(e["local"], e["peer"]) for e in found if e["established"] == "yes"]


def unsynced_bytes(events: str) -> dict[tuple[str, str], int]:
    """By connection, how much DRBD knows to differ between UpToDate disks, and does not resync."""
    disks = {(e["name"], e["volume"]): e["disk"] for e in _events(events, "device")}
    found: dict[tuple[str, str], int] = defaultdict(int)
    for event in _events(events, "peer-device"):
        both = {disks.get((event["name"], event["volume"])), event["peer-disk"]}
        if event["replication"] == "Established" and both == {"UpToDate"}:
            found[event["name"], event["conn-name"]] += int(event["out-of-sync"]) * 1024
    return found


def current() -> list[PathState]:
    """Every RDMA path, with what DRBD says about its connection."""
    # drbdsetup would load DRBD.
    if not (kind := modules.loaded_kind()):
        return []
    events = run("drbdsetup", "events2", "--now", "--statistics")
    paths = list(_c_paths(events) if kind == "c" else _our_paths())
    states = {(e["name"], e["conn-name"]): e["connection"] for e in _events(events, "connection")}
    reasons = causes.from_the_log() if {*states.values()} - {"Connected"} else {}
    unsynced = unsynced_bytes(events)
    for path in paths:
        path.unsynced_bytes = unsynced.get(path.connection, 0)
        path.connection_state = states.get(path.connection, "Unknown")
        if path.connection_state != "Connected":
            path.connection_error = reasons.get(path.connection)
    return paths


def add_rates(paths: list[PathState], earlier: list[PathState], seconds: float) -> None:
    """Adds each path's rates, and its share of what its connection has carried."""

    def rate(now: int | None, then: int | None) -> int:
        return round(max(0, (now or 0) - (then or 0)) / seconds)

    before = {(path.connection, path.local, path.peer): path for path in earlier}
    carried, totals = [], defaultdict[tuple[str, str], int](int)
    for path in paths:
        old = before.get((path.connection, path.local, path.peer), path)
        path.sent_bytes_per_s = rate(path.sent_bytes, old.sent_bytes)
        path.received_bytes_per_s = rate(path.received_bytes, old.received_bytes)
        carried.append(path.sent_bytes_per_s + path.received_bytes_per_s)
        totals[path.connection] += carried[-1]
    for path, amount in zip(paths, carried, strict=True):
        if total := totals[path.connection]:
            path.share = round(amount / total, 3)


def with_rates() -> list[PathState]:
    if modules.loaded_kind() != "rust" or not (earlier := list(_our_paths())):
        return current()
    start = time.monotonic()
    time.sleep(SAMPLE_SECONDS)
    paths = current()
    add_rates(paths, earlier, time.monotonic() - start)
    return paths
