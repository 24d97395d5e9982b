# SPDX-License-Identifier: GPL-2.0-only
"""A proposal in words, for the administrator who has to agree to it."""

import shlex
from collections.abc import Iterable, Iterator

from .jobs import Job
from .proposal import Proposal, listed
from .step import LinstorStep


def _grouped(entries: Iterable[tuple[list[str], Iterable[str]]], label: str = "") -> Iterator[str]:
    """Takes resources with their lines. Resources whose lines are the same are listed together."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for names, lines in entries:
        alike.setdefault(tuple(lines), []).extend(names)
    for common, names in alike.items():
        yield "\n  ".join([f"{', '.join(names)}:{label}", *common])


def _of_job(job: Job, transport: str) -> Iterator[str]:
    for step in job.steps:
        actions = []
        if step.reconnects and any(each.views for each in step.surveys):
            actions.append(f"reconnect over {transport.upper()}")
        if step.new_route:
            actions.append(f"add the path {step.new_route}")
        yield f"{listed([*step.pair])}: {', and '.join(actions) or 'update the files'}"
        if isinstance(step, LinstorStep):
            yield from (f"  {shlex.join(each)}" for each in step.commands)
    yield from map(shlex.join, job.closing)


def of_skipped(proposal: Proposal) -> Iterator[str]:
    return _grouped((([name], reasons) for name, reasons in proposal.skipped.items()), " skipped")


def of_everything(proposal: Proposal) -> Iterator[str]:
    for diff, hosts in proposal.diffs.items():
        yield f"On {listed(hosts)}:\n{diff}\n"
    yield from _grouped((job.names, _of_job(job, proposal.goal.transport)) for job in proposal.jobs)
    yield from map(shlex.join, proposal.closing)
    if proposal.done:
        yield f"{', '.join(proposal.done)}: nothing to change"
    yield from of_skipped(proposal)
