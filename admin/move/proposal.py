# SPDX-License-Identifier: GPL-2.0-only
"""Works out a whole move, and tries all of it that can be tried without changing anything."""

from dataclasses import dataclass, field

from .. import AdminError, check_modules, linstor, network, paths, peers, probe, rping
from ..cluster.nodes import Cluster, on_each
from ..conf import files
from ..definitions import Filter, Route
from ..findings import Level
from ..linstor import Command, Controller, Pair
from . import jobs
from .jobs import Job
from .step import FileStep, Step
from .survey import Goal, Survey


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


@dataclass
class Proposal:
    cluster: Cluster
    goal: Goal
    jobs: list[Job] = field(default_factory=list)
    # For LINSTOR, after all jobs.
    closing: list[Command] = field(default_factory=list)
    # The reasons for each resource that is skipped.
    skipped: dict[str, list[str]] = field(default_factory=dict)
    # The resources that need nothing.
    done: list[str] = field(default_factory=list)
    # The hosts on which each diff applies.
    diffs: dict[str, list[str]] = field(default_factory=dict)

    def _skip(self, name: str, *reasons: str) -> None:
        self.skipped[name] = list(dict.fromkeys([*self.skipped.get(name, []), *reasons]))

    def _able(self, surveys: list[Survey]) -> list[Survey]:
        return [each for each in surveys if each.is_due and each.name not in self.skipped]

    def _check_nodes(self, surveys: list[Survey]) -> None:
        """The transport must load, and nothing else may wait for a `drbdadm adjust`."""

        def on(host: str) -> list[tuple[str, str]]:
            call, own = self.cluster.hosts[host].call, [s for s in surveys if host in s.hosts]
            faults = call(check_modules.obstacles, self.goal.transport)
            found = [(each.name, f"on {host}, {fault}") for each in own for fault in faults]
            for survey in (each for each in own if each.views and not each.by_linstor):
                hosts = survey.definitions[host].hosts
                pairs = [
                    n.pair for n in survey.needs if n.reconnects or n.pair in survey.unfinished
                ]
                changing = {
                    n for n, other in hosts.items() if tuple(sorted([host, other])) in pairs
                }
                if {*call(peers.out_of_line, survey.name)} - changing:
                    text = f"on {host}, DRBD's settings differ from drbd.conf; adjust it first"
                    found.append((survey.name, text))
            return found

        for found in on_each({host for each in surveys for host in each.hosts}, on).values():
            for name, reason in found:
                self._skip(name, reason)

    def _probe(self, surveys: list[Survey]) -> None:
        users: dict[tuple[Pair, Route], list[str]] = {}
        for survey in surveys:
            for need in survey.needs:
                routes = need.connection.routes if need.reconnects else []
                for route in filter(None, [*routes, need.new_route]):
                    users.setdefault((need.pair, route), []).append(survey.name)
        links: dict[Pair, list[Route]] = {}
        for pair, route in users:
            links.setdefault(pair, []).append(route)
        found = probe.of_links(self.cluster, links, rping.PORT)
        for (pair, route), names in users.items():
            finding = found[pair[0]][route]
            for name in names if finding.level == Level.PROBLEM else []:
                self._skip(name, f"from {pair[0]} to {pair[1]}, {finding}")

    def _check_first_paths(self, surveys: list[Survey]) -> None:
        """The way to TCP removes the added paths, so the first path must reach the peer."""
        answers: dict[Route, bool] = {}
        for survey in (each for each in surveys if each.views):
            for need in (n for n in survey.needs if n.reconnects and not n.is_down):
                first, *others = need.connection.routes
                call = self.cluster.hosts[need.pair[0]].call
                if others and first not in answers:
                    is_up = first in call(paths.established, survey.name)
                    answers[first] = is_up or call(network.answers_a_ping, first)
                if others and not answers[first]:
                    self._skip(survey.name, f"its first path, {first}, does not work; repair it")

    def _add_own_files(self, surveys: list[Survey]) -> None:
        """Each node tries its edits in their order. If one fails, all start again without it."""
        while True:
            own = [jobs.for_own_files(each, self.goal) for each in self._able(surveys)]
            steps: dict[str, list[FileStep]] = {}
            for step in (step for job in own for step in job.steps if isinstance(step, FileStep)):
                for host in step.surveys[0].hosts:
                    steps.setdefault(host, []).append(step)
            previews = self._previews(steps)
            refused = {host: each.refused for host, each in previews.items() if each.refused}
            if not refused:
                break
            for host, (name, reason) in refused.items():
                self._skip(name, f"on {host}, {reason}")
        for host, preview in previews.items():
            for step, digest in zip(steps[host], preview.digests, strict=True):
                step.digests[host] = digest
            for diff in preview.diffs:
                self.diffs.setdefault(diff, []).append(host)
        self.jobs += own

    def _previews(self, steps: dict[str, list[FileStep]]) -> dict[str, files.Preview]:
        def on(host: str) -> files.Preview:
            return self.cluster.hosts[host].call(
                files.preview, [(s.surveys[0].definitions[host], s.change) for s in steps[host]]
            )

        return on_each(sorted(steps), on)

    def _for_node_connection(
        self, pair: Pair, surveys: list[Survey], controller: Controller, blocked: list[str]
    ) -> Step | None:
        """`blocked` has the resources that cannot move for a reason of their own."""
        needs = {each.name: need for each in surveys for need in each.needs if need.pair == pair}
        first, second = (self.cluster.nodes[host].definitions for host in pair)
        shared = [name for name in first if name in second and first[name].by_linstor]
        try:
            if unasked := [name for name in shared if all(name != each.name for each in surveys)]:
                raise AdminError(f"{linstor.AT_ONCE}; move {listed(unasked)} too")
            if held := [name for name in shared if name in blocked]:
                raise AdminError(f"{linstor.AT_ONCE}, and {listed(held)} cannot move")
            users = [each for each in surveys if each.name in needs]
            return jobs.for_two_nodes(pair, users, self.goal, controller)
        except AdminError as error:
            for name, need in needs.items():
                is_affected = need.new_route or (need.is_due and name not in controller.pinned)
                if is_affected and name not in blocked:
                    self._skip(name, f"between {listed([*pair])}: {error}")
            return None

    def _add_linstor(self, surveys: list[Survey]) -> None:
        controller = Controller.ask()
        for survey in (each for each in self._able(surveys) if each.name in controller.pinned):
            if survey.unfinished or any(n.reconnects for n in survey.needs):
                try:
                    self.jobs.append(jobs.for_a_pinned_resource(survey, self.goal, controller))
                except AdminError as error:
                    self._skip(survey.name, str(error))
        needs, blocked = [need for each in surveys for need in each.needs], [*self.skipped]
        pairs = dict.fromkeys(need.pair for need in sorted(needs, key=lambda n: not n.is_down))
        found = (self._for_node_connection(pair, surveys, controller, blocked) for pair in pairs)
        # These are one job, because a resource may be whole again only after the last of them.
        if steps := list(filter(None, found)):
            changed = {each.name: each for step in steps for each in step.surveys}
            self.jobs.append(Job([*changed.values()], steps))
        if self.goal.transport == "tcp":
            hosts = sorted({host for each in surveys for host in each.hosts})
            self.closing = controller.remove_unused_interfaces(hosts)

    @classmethod
    def make(cls, cluster: Cluster, goal: Goal, wanted: Filter) -> "Proposal":
        self = cls(cluster, goal)
        surveys = [Survey(cluster, name, goal) for name in cluster.resources(wanted)]
        # What an earlier run has left half done comes first.
        surveys.sort(key=lambda each: not each.unfinished)
        for survey in surveys:
            if obstacles := survey.obstacles():
                self._skip(survey.name, *obstacles)
            elif not survey.is_due:
                self.done.append(survey.name)
        self._check_nodes(self._able(surveys))
        if goal.transport == "rdma":
            self._probe(self._able(surveys))
        else:
            self._check_first_paths(self._able(surveys))
        self._add_own_files([each for each in surveys if not each.by_linstor])
        if owned := [each for each in surveys if each.by_linstor]:
            self._add_linstor(owned)
        for survey in (each for each in surveys if each.left_out):
            self._skip(survey.name, "only its connections that are down change", *survey.left_out)
        return self
