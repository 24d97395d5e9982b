# SPDX-License-Identifier: GPL-2.0-only
"""`make bench PROFILE=1`: where each node's time goes."""

import re

from lab.node import Node, Rack, each

from . import guests
from .jobs import WRITES, Turn

SECONDS = 4


def _switches(node: Node) -> int:
    return int(node.run("grep ^ctxt /proc/stat").split()[1])


def _report(node: Node) -> str:
    report = "perf report -i /tmp/perf.data --stdio -q --percent-limit 1 --sort"
    lines = node.run(f"{report} dso 2>&-; echo; {report} symbol 2>&-", timeout=120)
    return re.sub(r"(?m)[ -]+$", "", lines)


def profile(rack: Rack, turn: Turn, jobs: list[str]) -> None:
    cluster = guests.start(rack, turn.transports)
    record = "perf record -q -a -e cpu-clock -F 500 -B -N --no-bpf-event -o /tmp/perf.data"
    for job in (job for job in WRITES if job in jobs):
        # perf starts its command when it is ready, and ends with it.
        wait = "sh -c 'mkfifo /tmp/done; cat /tmp/done; rm /tmp/done'"
        recorders = [node.start(f"{record} {wait}") for node in cluster.nodes]
        each(cluster.nodes, lambda node: node.run("until [ -p /tmp/done ]; do sleep 0.1; done"))
        before = each(cluster.nodes, _switches)
        writes = cluster.fio(f"{WRITES[job]} --time_based --runtime={SECONDS}")["write"][
            "total_ios"
        ]
        after = each(cluster.nodes, _switches)
        each(cluster.nodes, lambda node: node.run("echo >/tmp/done"))
        for recorder in recorders:
            recorder.wait()
        reports = each(cluster.nodes, _report)
        for role, old, new, report in zip(
            ("primary", "secondary"), before, after, reports, strict=True
        ):
            switches = f"{(new - old) / writes:.1f} task switches for each of {writes} writes"
            print(f"\n== {job}, {turn.contender}, {role}: {switches}\n{report}")
    cluster.check_clean()
