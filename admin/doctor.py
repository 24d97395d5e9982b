# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma doctor`: runs the checks, and words the findings for people or programs."""

import json
import time
from collections.abc import Iterator

from . import (
    AdminError,
    check_links,
    check_modules,
    check_paths,
    check_resources,
    check_threads,
    check_tuning,
    config,
    paths,
    resources,
    unfinished,
)
from .cluster import compare
from .cluster.nodes import Cluster, on_each
from .definitions import Filter
from .findings import Finding, Level, merged, of_nodes, problem, warning, worst


def _of_connections(wanted: Filter, alone: bool) -> Iterator[Finding]:
    running = [path for path in paths.current() if wanted(path.resource)]
    if any(path.unsynced_bytes for path in running):
        time.sleep(paths.SAMPLE_SECONDS)
        yield from check_paths.of_disks(running, paths.current())
    try:
        every = config.definitions()
    except AdminError as error:
        yield problem(str(error))
        yield from check_paths.check(running)
        return
    up = resources.everything()
    if alone:
        wanted.choose([*(each.name for each in every), *(each.name for each in up)])
    # A stacked resource is only up on the node where the resource below it is Primary.
    names_up = {each.name for each in up}
    own = [d for d in every if wanted(d.name) and (d.name in names_up or not d.stacked)]
    configured = [each for definition in own for each in definition.connections if each.over_rdma]
    if not configured and not running:
        yield check_resources.without_rdma(own, has_others=not alone or config.has_any_resource())
    yield from check_resources.check(own, up, [*unfinished.noted()])
    yield from check_resources.of_lost_states([each for each in up if wanted(each.name)])
    links = check_links.Links(configured, running)
    yield from links.findings()
    yield from check_paths.check([path for path in running if not links.explains(path)])
    yield from check_tuning.check(configured, running)
    yield from check_threads.check(sorted({path.resource for path in running}))


def examine(wanted: Filter, alone: bool = True) -> list[Finding]:
    """Checks this node. It is `alone` unless other nodes are checked too."""
    findings = []
    for check in (check_modules.check(), _of_connections(wanted, alone)):
        try:
            # What has been found before an error is kept.
            for finding in check:
                findings.append(finding)
        except AdminError as error:
            findings.append(problem(str(error)))
    return merged(findings)


def _of_files(cluster: Cluster, wanted: Filter) -> Iterator[Finding]:
    for name in cluster.resources(wanted):
        definitions = cluster.definitions(name)
        conflicts = list(compare.conflicts(definitions, [*cluster.nodes]))
        yield from (problem(f"{text}; make the files the same", name) for text in conflicts)
        if not conflicts and len(groups := compare.variants(definitions)) > 1:
            sides = " and ".join(f"({', '.join(group)})" for group in groups)
            yield warning(f"the settings differ between {sides}; compare 'drbdadm dump'", name)


def examine_cluster(wanted: Filter) -> list[Finding]:
    cluster = Cluster(wanted)

    def on(name: str) -> list[Finding]:
        try:
            return cluster.hosts[name].call(examine, wanted, False)
        except AdminError as error:
            return [problem(str(error))]

    silent = [problem(f"{reason}; that node was not checked") for reason in cluster.silent.values()]
    return [*merged(_of_files(cluster, wanted)), *of_nodes(on_each(cluster.nodes, on)), *silent]


def text(findings: list[Finding]) -> Iterator[str]:
    for finding in findings:
        yield f"{'ok' if finding.level == Level.OK else finding.level.name:8}{finding}"


def verdict(findings: list[Finding]) -> str:
    def counted(level: Level) -> str:
        count = sum(each.level == level for each in findings)
        return f"{count or 'no'} {level.name.lower()}{'s' * (count > 1)}"

    if worst(findings) == Level.OK:
        return "Verdict: all checks pass."
    return f"Verdict: {counted(Level.PROBLEM)} and {counted(Level.WARNING)}."


def as_json(findings: list[Finding]) -> str:
    listed = [vars(each) | {"level": each.level.name.lower()} for each in findings]
    return json.dumps({"level": worst(findings).name.lower(), "findings": listed}, indent=2)


def as_plugin(findings: list[Finding]) -> Iterator[str]:
    """A line with the verdict, and then the rest of what is wrong."""
    wrong = sorted((each for each in findings if each.level), key=lambda each: -each.level)
    # What follows a bar would be taken for performance data.
    first, *rest = [str(each).replace("|", "/") for each in wrong] or ["all checks pass"]
    yield f"DRBD-RDMA {('OK', 'WARNING', 'CRITICAL')[worst(findings)]} - {first}"
    yield from rest
