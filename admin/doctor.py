# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma doctor`: runs the checks, and words the findings for people or programs."""

import json
import time
from collections.abc import Iterator

from . import (
    AdminError,
    check_modules,
    check_paths,
    check_threads,
    check_tuning,
    config,
    paths,
    resources,
)
from .findings import Finding, Level, merged, problem


def _of_connections(wanted: paths.Filter) -> Iterator[Finding]:
    running = [path for path in paths.current() if wanted(path["resource"])]
    if any(path["unsynced_bytes"] for path in running):
        time.sleep(paths.SAMPLE_SECONDS)
        yield from check_paths.of_disks(running, paths.current())
    try:
        configured = [each for each in config.connections() if wanted(each.resource)]
    except AdminError as error:
        yield problem(str(error))
        yield from (finding for path in running for finding in check_paths.of_running(path))
        return
    yield from check_paths.check(configured, running)
    yield from check_paths.of_peers(configured, resources.everything())
    yield from check_tuning.check(configured, running)
    yield from check_threads.check(sorted({path["resource"] for path in running}))


def examine(wanted: paths.Filter) -> list[Finding]:
    findings = []
    for check in (check_modules.check(), _of_connections(wanted)):
        try:
            # What has been found before an error is kept.
            for finding in check:
                findings.append(finding)
        except AdminError as error:
            findings.append(problem(str(error)))
    return merged(findings)


def worst(findings: list[Finding]) -> Level:
    return max((finding.level for finding in findings), default=Level.OK)


def text(findings: list[Finding]) -> Iterator[str]:
    for finding in findings:
        yield f"{'ok' if finding.level == Level.OK else finding.level.name:8}{finding}"


def as_json(findings: list[Finding]) -> str:
    listed = [
        {"level": each.level.name.lower(), "connections": each.connections, "text": each.text}
        for each in findings
    ]
    return json.dumps({"level": worst(findings).name.lower(), "findings": listed}, indent=2)


def as_plugin(findings: list[Finding]) -> Iterator[str]:
    """A line with the verdict, and then the rest of what is wrong."""
    wrong = sorted((each for each in findings if each.level), key=lambda each: -each.level)
    # What follows a bar would be taken for performance data.
    first, *rest = [str(each).replace("|", "/") for each in wrong] or ["all checks pass"]
    yield f"DRBD-RDMA {('OK', 'WARNING', 'CRITICAL')[worst(findings)]} - {first}"
    yield from rest
