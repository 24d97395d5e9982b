# SPDX-License-Identifier: GPL-2.0-only
"""All that `drbd-rdma status` shows about this node."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass

from . import AdminError, config, fallback, modules, paths, read, resources
from .definitions import Filter
from .devices import Port
from .paths import PathState
from .resources import UNCONFIGURED


@dataclass(frozen=True)
class Build:
    transport: str
    version: str


@dataclass(frozen=True)
class InstalledBuild(Build):
    file: str


@dataclass(frozen=True)
class Fallback:
    now: bool
    next_boot: bool


@dataclass(frozen=True)
class ConnectionState:
    resource: str
    peer_name: str
    state: str


@dataclass(frozen=True)
class DeviceErrors:
    device: str
    port: int
    errors: dict[str, int]


@dataclass(frozen=True)
class NodeState:
    """The fields have the names of their keys in JSON."""

    loaded: Build | None
    next: InstalledBuild | None
    switch_pending: bool
    fallback: Fallback
    paths: list[PathState]
    # Those that use RDMA, or would by drbd.conf.
    connections: list[ConnectionState]
    module: dict[str, int | str]
    devices: list[DeviceErrors]

    def as_json(self) -> str:
        return json.dumps(asdict(self) | {"paths": [path.keys() for path in self.paths]}, indent=2)


def _connections(running: list[PathState]) -> list[ConnectionState]:
    states = {path.connection: path.connection_state for path in running}
    # A broken drbd.conf must not stop the metrics. `doctor` reports it.
    with suppress(AdminError):
        definitions = (each for each in config.definitions() if not each.stacked)
        configured = [c for each in definitions for c in each.connections if c.over_rdma]
        if pathless := [c for c in configured if (c.resource, c.peer) not in states]:
            up = {(r.name, p.name): p.state for r in resources.everything() for p in r.peers}
            for names in ((each.resource, each.peer) for each in pathless):
                states[names] = up.get(names, UNCONFIGURED)
    return [ConnectionState(*names, state) for names, state in states.items()]


def collect(wanted: Filter, rates: bool) -> NodeState:
    every = paths.with_rates() if rates else paths.current()
    running = [path for path in every if wanted(path.resource)]
    ports = {(str(path.device), path.port) for path in running if path.port is not None}
    version = modules.loaded_version()
    module = modules.next_to_load(modules.running_kernel())
    return NodeState(
        loaded=Build(modules.kind_of(version), version) if version else None,
        next=InstalledBuild(module.kind, module.version, module.file) if module else None,
        switch_pending=bool(version and module and not module.is_loaded()),
        fallback=Fallback(bool(fallback.reason()), fallback.at_next_boot()),
        paths=running,
        connections=[each for each in _connections(every) if wanted(each.resource)],
        module=paths.parse_keys(read(paths.DEBUGFS / modules.NAME / "state")),
        devices=[DeviceErrors(*port, Port.named(*port).error_counters()) for port in sorted(ports)],
    )
