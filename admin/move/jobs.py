# SPDX-License-Identifier: GPL-2.0-only
"""Turns what the resources need into steps."""

from dataclasses import dataclass, field

from .. import AdminError, linstor
from ..conf.rewrite import Change
from ..linstor import Command, Controller, Pair
from .step import FileStep, LinstorStep, Step
from .survey import Goal, Need, Survey


@dataclass(frozen=True)
class Job:
    """Steps after which their resources are connected and in sync again."""

    surveys: list[Survey]
    steps: list[Step]
    # For LINSTOR, after the steps.
    closing: list[Command] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.surveys]


def for_own_files(survey: Survey, goal: Goal) -> Job:
    steps: list[Step] = []
    for need in (each for each in survey.needs if each.is_due):
        transport = need.connection.transport_for(goal.transport)
        change = Change(survey.name, need.pair, transport, need.new_path)
        steps.append(FileStep([survey], need.pair, need.reconnects, need.new_route, change))
    return Job([survey], steps)


def for_a_pinned_resource(survey: Survey, goal: Goal, controller: Controller) -> Job:
    """For the transport of a resource whose definition in LINSTOR sets one."""
    definitions, before = [*survey.definitions.values()], controller.pinned[survey.name]
    value = linstor.transport_for(goal.transport, definitions)
    copies = [controller.keep_resync_options(survey.name, each) for each in definitions]
    if any(each != copies[0] for each in copies):
        raise AdminError("its nodes have different resync settings, which LINSTOR would drop")
    steps: list[Step] = []
    for need in survey.needs:
        commands = [
            *copies[0] * (not steps),
            controller.set_for_resource(need.pair, survey.name, value),
        ]
        back = [controller.set_for_resource(need.pair, survey.name, before)]
        # Every connection gets the property, so that the closing commands change nothing.
        steps.append(LinstorStep([survey], need.pair, True, None, commands, back))
    pairs = [need.pair for need in survey.needs]
    return Job([survey], steps, controller.finish_resource(survey.name, pairs, value))


def _paths_for(pair: Pair, needs: list[Need], goal: Goal, controller: Controller) -> list[Command]:
    if goal.transport == "tcp":
        return controller.remove_paths(pair)
    if not (new := next((each.new_route for each in needs if each.new_route), None)):
        return []
    if len({tuple(each.connection.routes) for each in needs}) > 1:
        raise AdminError(
            f"the resources between {' and '.join(pair)} use different addresses, but LINSTOR would"
            " give all of them the same paths"
        )
    return controller.add_path(pair, needs[0].connection.routes[0], new)


def for_two_nodes(
    pair: Pair, users: list[Survey], goal: Goal, controller: Controller
) -> Step | None:
    """For a node connection in LINSTOR. `users` are all resources that the two nodes share."""
    needs = {each.name: need for each in users for need in each.needs if need.pair == pair}
    # A pinned resource gets the paths, but takes its transport from elsewhere.
    free = [each for each in users if each.name not in controller.pinned]
    commands, back = _paths_for(pair, [*needs.values()], goal, controller), []
    # When the last path goes, `drbdadm adjust` disconnects unless the usual path is the same.
    reconnects = goal.transport == "tcp" and bool(commands)
    if any(needs[each.name].reconnects for each in free):
        reconnects = True
        definitions = [each.definitions[pair[0]] for each in free]
        commands.append(
            controller.set_for_nodes(pair, controller.value_for_nodes(goal.transport, definitions))
        )
        before = controller.transport_of(pair)
        # An interrupted run may have set the property already.
        is_ours = before == goal.transport == "rdma"
        back = [controller.set_for_nodes(pair, None if is_ours else before)]
    if not commands and not any(needs[each.name].is_due for each in free):
        return None
    new_route = next((each.new_route for each in needs.values() if each.new_route), None)
    return LinstorStep(users, pair, reconnects, new_route, commands, back)
