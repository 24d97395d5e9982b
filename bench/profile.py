# SPDX-License-Identifier: GPL-2.0-only
"""`make bench PROFILE=1`: where each node's time goes."""

import re
from collections import Counter

from admin.pair import WRITES
from lab.node import Node, Rack, each

from . import guests
from .jobs import Turn

RECORD = "perf record -q -a -e cpu-clock -F 500 -B -N --no-bpf-event -o /tmp/perf.data sleep 4"


def _shares(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {n / counts.total():.1%}" for name, n in counts.most_common(8))


def _report(node: Node) -> str:
    """perf does not find modules that were loaded by their path, so this goes by addresses."""
    modules = {
        name: range(int(start, 16), int(start, 16) + int(size))
        for name, size, start in re.findall(
            r"(?m)^(\S+) (\d+) .* (0x\w+)", node.run("cat /proc/modules")
        )
    }
    owners: Counter[str] = Counter()
    symbols: Counter[str] = Counter()
    samples = node.run("perf script -i /tmp/perf.data -F ip,sym 2>&-", timeout=120)
    for text, symbol in re.findall(r"(?m)^ *([0-9a-f]+) (.*)$", samples):
        address = int(text, 16)
        other = "idle" if "halt" in symbol else "kernel" if address >> 63 else "user space"
        owners[next((name for name, span in modules.items() if address in span), other)] += 1
        symbols[symbol[:60]] += 1
    return f"  {_shares(owners)}\n  {_shares(symbols)}"


def profile(rack: Rack, turn: Turn, jobs: list[str]) -> None:
    cluster = guests.start(rack, turn)
    for job in (job for job in WRITES if job in jobs):
        writer = cluster.start_fio(WRITES[job])
        cluster.wait_progress()
        each(cluster.nodes, lambda node: node.run(RECORD, timeout=60))
        writer.stop()
        for role, report in zip(
            ("primary", "secondary"), each(cluster.nodes, _report), strict=True
        ):
            print(f"{job}, {turn.contender}, {role}:\n{report}")
    cluster.check_clean()
