# SPDX-License-Identifier: GPL-2.0-only
"""Shows the proposal, asks, and carries it out."""

import time

from .. import AdminError, hazards, lock, modules
from ..cluster.nodes import Cluster, on_each
from ..conf.files import BACKUPS
from ..console import announce, confirm, hold_signals, record, say
from ..definitions import Filter
from . import description
from .jobs import Job
from .proposal import Proposal
from .step import FileStep, Run, note, settle, tell_linstor
from .survey import Goal

# After a move has been killed, its agents first finish what they were asked.
LOCK_SECONDS = 20


def _load_transports(this: Run, jobs: list[Job]) -> None:
    """A peer that has been removed could not be added again without its transport."""
    needed: dict[str, set[str]] = {}
    for step in (step for job in jobs for step in job.steps):
        name = step.change.transport if isinstance(step, FileStep) else this.transport
        for host in step.pair:
            needed.setdefault(host, set()).add(name)
    on_each(
        needed, lambda host: [this.cluster.hosts[host].call(modules.load, n) for n in needed[host]]
    )


def _carry_out(this: Run, proposal: Proposal) -> None:
    _load_transports(this, proposal.jobs)
    for job in proposal.jobs:
        for step in job.steps:
            step.carry_out(this)
        settle(this, job.surveys)
        tell_linstor(job.closing)
        note(this, job.surveys, None)
    tell_linstor(proposal.closing)


def move(goal: Goal, wanted: Filter, *, dry_run: bool, yes: bool, seconds: int) -> int:
    """Returns the exit status."""
    cluster = Cluster(wanted)
    if not dry_run:
        on_each(cluster.nodes, lambda host: cluster.hosts[host].call(lock.take, LOCK_SECONDS))
        # Whoever had the lock may have changed something.
        cluster.refresh()
    if not cluster.resources(wanted):
        say("No resource has this node as a host, so it has nothing to do.")
        return 0
    proposal = Proposal.make(cluster, goal, wanted)
    say("\n".join([*description.of_everything(proposal), *hazards.doubts()]))
    if not dry_run and (proposal.jobs or proposal.closing):
        if not yes:
            confirm()
        this = Run(cluster, goal.transport, time.strftime("%Y-%m-%dT%H-%M-%S"), seconds)
        if proposal.diffs:
            announce(f"Each node keeps a copy of its files in {BACKUPS / this.name}.")
        hold_signals()
        try:
            _carry_out(this, proposal)
        except AdminError as error:
            record(str(error))
            remedy = "See 'drbd-rdma doctor --cluster'. A second run goes on from here."
            raise AdminError(f"the move has stopped: {error}\n{remedy}") from None
        except KeyboardInterrupt:
            announce("The move has stopped. A second run goes on from here.")
            raise
        announce("The move is done." if not proposal.skipped else "The move is done, except for:")
        for line in description.of_skipped(proposal):
            say(line)
    return int(bool(proposal.skipped))
