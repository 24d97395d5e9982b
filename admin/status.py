# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma status`: the transport and its paths, for people, scripts and Prometheus."""

import json
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import AdminError, modules, resources, run

Fields = dict[str, Any]

DEBUGFS = Path("/sys/kernel/debug")
SAMPLE_SECONDS = 1

# A key of debugfs, and then its metric's name, its divisor, and its help.
METRICS = {
    "attempts": ("attempts_total", 1, "How often the path has dialled."),
    "reconnects": ("reconnects_total", 1, "How often the path has come up again."),
    "sent_bytes": ("sent_bytes_total", 1, "Bytes sent."),
    "received_bytes": ("received_bytes_total", 1, "Bytes received."),
    "sent_messages": ("sent_messages_total", 1, "Messages sent."),
    "received_messages": ("received_messages_total", 1, "Messages received."),
    "stalled_ms": ("stalled_seconds_total", 1000, "Time that data has waited for credit."),
    "mtu": ("mtu_bytes", 1, "The RDMA MTU."),
    "last_error_age_s": ("last_error_age_seconds", 1, "Time since the last error."),
}


def parse_transport(text: str) -> list[Fields]:
    """The paths in a connection's debugfs file, each with the connection's own keys too."""
    connection, *paths = (
        {
            key: int(value) if value.isdigit() else value
            for key, value in re.findall(r"(?m)^(\w+): (.*)$", part)
        }
        for part in re.split(r"(?m)^(?=path: )", text)
    )
    return [connection | path for path in paths]


def _our_paths() -> Iterator[Fields]:
    if not (DEBUGFS / modules.NAME).exists():
        raise AdminError(f"debugfs is needed; run 'mount -t debugfs none {DEBUGFS}'")
    for file in sorted(DEBUGFS.glob("drbd/resources/*/connections/*/transport")):
        try:
            text = file.read_text(errors="replace")
        except OSError:
            # The connection has just been deleted.
            continue
        if "implementation: rust" in text:
            names = {"resource": file.parts[-4], "peer_name": file.parts[-2]}
            yield from (names | path for path in parse_transport(text))


def _c_paths() -> Iterator[Fields]:
    """The C transport has no counters, so this is what DRBD itself knows."""
    wanted = {(r.name, str(p.node_id)) for r in resources.using_rdma() for p in r.rdma_peers}
    for line in re.findall(r"(?m)^exists path (.*)", run("drbdsetup", "events2", "--now")):
        event = dict(re.findall(r"([\w-]+):(?:ipv[46]:)?(\S+)", line))
        if (event["name"], event["peer-node-id"]) in wanted:
            yield {
                "resource": event["name"],
                "peer_name": event["conn-name"],
                "local": event["local"],
                "peer": event["peer"],
                "state": "up" if event["established"] == "yes" else "down",
            }


def _identity(path: Fields) -> Fields:
    return {key: path[key] for key in ("resource", "peer_name", "local", "peer")}


def add_rates(paths: list[Fields], earlier: list[Fields], seconds: float) -> None:
    before = {tuple(_identity(path).values()): path for path in earlier}
    for path in paths:
        old = before.get(tuple(_identity(path).values()), path)
        for key in ("sent_bytes", "received_bytes"):
            path[f"{key}_per_s"] = round(max(0, path[key] - old[key]) / seconds)


def collect(*, rates: bool) -> Fields:
    version = modules.loaded_version()
    loaded = version and {"transport": modules.kind_of(version), "version": version}
    paths = []
    if version and modules.kind_of(version) == "c":
        paths = list(_c_paths())
    elif version:
        start, paths = time.monotonic(), list(_our_paths())
        if rates and paths:
            time.sleep(SAMPLE_SECONDS)
            earlier, seconds, paths = paths, time.monotonic() - start, list(_our_paths())
            add_rates(paths, earlier, seconds)
    module = modules.next_to_load(modules.running_kernel())
    following = module and {
        "transport": module.kind,
        "version": module.version,
        "file": module.file,
    }
    pending = bool(loaded and module and not module.is_loaded())
    return {"loaded": loaded, "next": following, "switch_pending": pending, "paths": paths}


def text(report: Fields) -> Iterator[str]:
    for title, module in (("Loaded:   ", report["loaded"]), ("Next load:", report["next"])):
        name = module and f"{modules.TITLES[module['transport']]} ({module['version']})"
        yield f"{title} {name or 'none'}"
    if report["switch_pending"]:
        command = f"drbd-rdma switch {report['next']['transport']}"
        yield f"What is loaded is not the installed build; '{command}' changes over."
    for path in report["paths"]:
        yield "\n{resource} {peer_name}: path {local} - {peer}: {state}".format_map(path)
        if "device" in path:
            yield "  on {device} port {port}, MTU {mtu}; reconnects: {reconnects}".format_map(path)
        if "features" in path:
            yield "  the peer runs {peer_implementation}; features: {features}".format_map(path)
        if "sent_bytes_per_s" in path:
            sent, received = (path[f"{way}_bytes_per_s"] / 2**20 for way in ("sent", "received"))
            yield f"  sending {sent:.2f} MiB/s, receiving {received:.2f} MiB/s"
        if "last_error" in path:
            yield "  last error, {last_error_age_s} s ago: {last_error}".format_map(path)


def _family(name: str, summary: str, samples: list[tuple[Fields, float]]) -> Iterator[str]:
    name = f"drbd_rdma_{name}"
    yield f"# HELP {name} {summary}"
    yield f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"
    for labels, value in samples:
        # For what can be in a name, JSON's escapes are those of Prometheus.
        pairs = (f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in labels.items())
        yield f"{name}{{{','.join(pairs)}}} {value}"


def prometheus(report: Fields) -> Iterator[str]:
    for key, summary in (("loaded", "is loaded"), ("next", "would be loaded next")):
        labels = [
            {k: module[k] for k in ("transport", "version")} for module in [report[key]] if module
        ]
        yield from _family(
            f"{key}_info", f"The transport that {summary}.", [(x, 1) for x in labels]
        )
    summary = "Whether another build would be loaded next."
    yield from _family("switch_pending", summary, [({}, int(report["switch_pending"]))])
    paths = report["paths"]
    states = [(_identity(path), float(path["state"] == "up")) for path in paths]
    yield from _family("path_up", "Whether the path is up.", states)
    for key, (name, divisor, summary) in METRICS.items():
        samples = [(_identity(path), path[key] / divisor) for path in paths if key in path]
        yield from _family(f"path_{name}", summary, samples)


def show(*, as_json: bool, as_prometheus: bool) -> None:
    report = collect(rates=not as_prometheus)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        print(*(prometheus if as_prometheus else text)(report), sep="\n")
