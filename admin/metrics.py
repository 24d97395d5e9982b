# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma status --prometheus`."""

import json
from collections.abc import Iterable, Iterator

from .paths import PathState
from .state import NodeState

Labels = dict[str, object]
Samples = Iterable[tuple[Labels, float]]

NAMING_A_CONNECTION = ("resource", "peer_name")
NAMING_A_PATH = (*NAMING_A_CONNECTION, "local", "peer")

# A key of debugfs, and then its metric's name, its divisor, and its help.
OF_A_PATH = {
    "attempts": ("attempts_total", 1, "How often the path has dialled."),
    "reconnects": ("reconnects_total", 1, "How often the path has come up again."),
    "sent_bytes": ("sent_bytes_total", 1, "Bytes sent."),
    "received_bytes": ("received_bytes_total", 1, "Bytes received."),
    "sent_messages": ("sent_messages_total", 1, "Messages sent."),
    "received_messages": ("received_messages_total", 1, "Messages received."),
    "stalled_ms": ("stalled_seconds_total", 1000, "Time that data has waited for credit."),
    "mtu": ("mtu_bytes", 1, "The RDMA MTU."),
    "last_error_age_s": ("last_error_age_seconds", 1, "Time since the last error."),
    "round_trip_us": ("round_trip_seconds", 10**6, "How long the peer takes to answer."),
    "window_bytes": ("window_bytes", 1, "How much may be in flight."),
    "buffer_bytes": ("buffer_bytes", 1, "The memory in receive buffers."),
    "resends": ("resends_total", 1, "How often the path's data had to be sent again."),
    "closes": ("closes_total", 1, "How often either node has closed the path while it worked."),
    "failures": ("failures_total", 1, "How often the path has failed."),
    "failovers": ("failovers_total", 1, "How often another path has replaced this path."),
}
OF_THE_MODULE = {
    "memory_bytes": "The memory of all connections.",
    "memory_limit_bytes": "The limit on that memory.",
}
DESCRIBING_A_PATH = ("device", "port", "features", "peer_implementation", "wire_version")


def _family(name: str, summary: str, samples: Samples) -> Iterator[str]:
    name = f"drbd_rdma_{name}"
    yield f"# HELP {name} {summary}"
    yield f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"
    for labels, value in samples:
        # For what can be in a name, JSON's escapes are those of Prometheus.
        pairs = (f"{k}={json.dumps(str(text), ensure_ascii=False)}" for k, text in labels.items())
        yield f"{name}{{{','.join(pairs)}}} {value}"


def _labels(keys: Labels, *names: str) -> Labels:
    return {name: keys[name] for name in names if name in keys}


def _of_the_module(node: NodeState) -> Iterator[str]:
    for key, build, summary in (
        ("loaded", node.loaded, "is loaded"),
        ("next", node.next, "would be loaded next"),
    ):
        found = [(_labels(vars(build), "transport", "version"), 1)] if build else []
        yield from _family(f"{key}_info", f"The transport that {summary}.", found)
    summary = "Whether another build would be loaded next."
    yield from _family("switch_pending", summary, [({}, int(node.switch_pending))])
    summary = "Whether the C transport is loaded, or would be after a boot, without being chosen."
    cases = vars(node.fallback).items()
    yield from _family("fallback", summary, (({"when": when}, int(is_so)) for when, is_so in cases))
    for key, summary in OF_THE_MODULE.items():
        yield from _family(
            key, summary, [({}, int(node.module[key]))] if key in node.module else []
        )


def _of_paths(every: list[PathState]) -> Iterator[str]:
    keyed = [(_labels(keys, *NAMING_A_PATH), keys) for keys in map(PathState.keys, every)]
    named = [(name, path) for (name, _), path in zip(keyed, every, strict=True)]
    up = ((name, float(path.is_up)) for name, path in named)
    yield from _family("path_up", "Whether the path is up.", up)
    for key, (metric, divisor, summary) in OF_A_PATH.items():
        values = ((name, keys[key] / divisor) for name, keys in keyed if key in keys)
        yield from _family(f"path_{metric}", summary, values)
    failed = ((name, int(path.has_failed)) for name, path in named)
    yield from _family("path_failed", "Whether the path is down unintentionally.", failed)
    lagging = ((name, int(path.lags)) for name, path in named)
    yield from _family("path_lagging", "Whether the path is far slower than another.", lagging)
    errors = (
        (name | {"cause": key.removesuffix("_errors")}, count)
        for name, keys in keyed
        for key, count in keys.items()
        if key.endswith("_errors")
    )
    yield from _family("path_errors_total", "Failures of the path, and of its attempts.", errors)
    described = ((name | _labels(keys, *DESCRIBING_A_PATH), 1) for name, keys in keyed)
    yield from _family("path_info", "The path's device, and what the peer can do.", described)


def _of_connections(node: NodeState) -> Iterator[str]:
    states = ((vars(each), 1) for each in node.connections)
    yield from _family("connection_info", "The connection's state in DRBD.", states)
    one_each = {path.connection: path for path in node.paths}.values()
    named = [(_labels(vars(path), *NAMING_A_CONNECTION), path) for path in one_each]
    waits = ((name, p.throttled_ms / 1000) for name, p in named if p.throttled_ms is not None)
    summary = "Time that DRBD has slept because of max-buffers."
    yield from _family("connection_throttled_seconds_total", summary, waits)
    unsynced = ((name, path.unsynced_bytes) for name, path in named)
    summary = "How much differs between two UpToDate disks, and is not being resynced."
    yield from _family("connection_unsynced_bytes", summary, unsynced)


def prometheus(node: NodeState) -> Iterator[str]:
    yield from _of_the_module(node)
    yield from _of_paths(node.paths)
    yield from _of_connections(node)
    counts = (
        (_labels(vars(device), "device", "port") | {"counter": name}, count)
        for device in node.devices
        for name, count in device.errors.items()
    )
    yield from _family("device_errors_total", "The device's error counts, for all users.", counts)
