# SPDX-License-Identifier: GPL-2.0-only
"""The steps that `drbd-rdma plan` prints.

Both ends of a connection have to change together, so one connection is changed at a time. A
Primary then keeps all its other peers, and with them its quorum.
"""

import itertools
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import hazards, linstor, modules
from .definitions import Definition
from .linstor import Command, Controller, Pair
from .resources import UNCONFIGURED, Resource

CONTROLLER = "controller"
# Stands for the resource in a step, so that many can share their steps.
EACH = "$r"


@dataclass(frozen=True)
class Step:
    text: str
    # Each with the node that it is run on.
    commands: tuple[tuple[str, str], ...] = ()


def _on_the_controller(commands: list[Command]) -> list[tuple[str, str]]:
    return [(CONTROLLER, shlex.join(each).replace(f"'{EACH}'", EACH)) for each in commands]


def _on_both(pair: Pair, *verbs: str, resource: str = EACH) -> list[tuple[str, str]]:
    ends = [(node, f"{resource}:{shlex.quote(peer)}") for node, peer in (pair, pair[::-1])]
    return [(node, " && ".join(f"drbdadm {v} {peer}" for v in verbs)) for node, peer in ends]


def _waits(pair: Pair, resource: str = EACH) -> list[tuple[str, str]]:
    """The wait also ends, with success, if DRBD gives the connection up."""
    lines = _on_both(pair, "wait-sync", "cstate", resource=resource)
    return [(node, f"{line} | grep -x Connected") for node, line in lines]


def _change(pair: Pair, commands: list[tuple[str, str]]) -> Step:
    return Step(f"Change the connection between {pair[0]} and {pair[1]}.", tuple(commands))


def _replace_peers(pair: Pair, absent: set[Pair]) -> Step:
    """`absent` has each node that has already removed its peer, with that peer."""
    there = [end not in absent for end in (pair, pair[::-1])]
    commands = _on_both(pair, "disconnect")[:1] * all(there)
    commands += itertools.compress(_on_both(pair, "del-peer"), there)
    # Until it has its options, a diskless peer counts as a missing vote.
    commands += _on_both(pair, "new-peer", "peer-device-options")
    return _change(pair, commands + _on_both(pair, "new-path", "connect") + _waits(pair))


def _load(transport: str, nodes: list[str]) -> Step:
    name = modules.NAME if transport == "rdma" else modules.TCP
    text = "Load the transport. If that fails on a node, stop here: nothing has been changed yet."
    return Step(text, tuple((node, f"modprobe {name}") for node in nodes))


def _hand_over(old: set[str], new: set[str]) -> Step:
    leaving, coming = sorted(old - new), sorted(new - old)
    words = [f"stop what uses {EACH} on {' and '.join(leaving)}"] * bool(leaving)
    words += [f"start {'it' if leaving else f'what uses {EACH}'} on {node}" for node in coming]
    commands = [(node, f"drbdadm secondary {EACH}") for node in leaving]
    commands += [(node, f"drbdadm primary {EACH}") for node in coming]
    text = f"Change the roles, with your cluster manager if you have one: {', and '.join(words)}."
    return Step(text, tuple(commands))


def _pairs(resource: Resource, own: str, transport: str) -> list[Pair]:
    """The connections to change. Those of a Primary come last."""
    done = {peer.name for peer in resource.peers if peer.is_on(transport)}
    names, primaries = [*resource.disks_by_node(own)], resource.primaries(own)
    pairs = [(a, b) for a, b in itertools.combinations(names, 2) if not (a == own and b in done)]
    return sorted(pairs, key=lambda pair: (bool({*pair} & primaries), own in pair))


def _in_safe_order(
    resource: Resource, own: str, pairs: list[Pair], change: Callable[[Pair], Step]
) -> Iterator[Step]:
    at_first = primaries = resource.primaries(own)

    def allows(candidates: set[str], pair: Pair) -> bool:
        return hazards.may_part(resource, own, candidates, pair)

    for place, pair in enumerate(pairs):
        if not allows(primaries, pair):
            # The node that can stay Primary the longest. Where none can, the resource has to rest.
            nodes = [*sorted(primaries), *sorted({*resource.with_disks(own)} - primaries)]
            able = [{node} for node in nodes if allows({node}, pair)]
            rest = pairs[place:]
            new = max(able, key=lambda one: sum(allows(one, p) for p in rest), default=set[str]())
            yield _hand_over(primaries, new)
            primaries = new
        yield change(pair)
    if primaries != at_first:
        yield _hand_over(primaries, at_first)


def _changes(
    resource: Resource, own: str, transport: str, change: Callable[[Pair], Step]
) -> tuple[list[Step], bool]:
    """The steps for the connections, and whether those are all."""
    pairs = _pairs(resource, own, transport)
    if not (away := [(own, peer.name) for peer in resource.peers if not peer.connected]):
        return list(_in_safe_order(resource, own, pairs, change)), True
    # These cost nothing. About the others nothing is known until the peers are back.
    again = [Step(f"Run 'drbd-rdma plan {transport}' again, on every node.")] * (pairs != away)
    return [*map(change, away), *again], not again


def _edit(definition: Definition, transport: str) -> Step:
    if transport == "rdma":
        edit = f"make 'transport rdma;' the only transport of {EACH}"
    elif definition.inherited_transport == "rdma":
        name = linstor.transport_for("tcp", [definition])
        edit = f"give each RDMA connection of {EACH} 'transport {name};' in place of its transport"
    else:
        # A named `tcp` differs from no transport: it turns `load-balance-paths` off.
        edit = (
            f"remove each 'transport rdma;' of {EACH}. Add no other transport, unless one was"
            " there before"
        )
    return Step(
        f"In drbd.conf on every node, {edit}. Do not run 'drbdadm adjust' yet. It would change all"
        " of a node's connections at once."
    )


def for_own_files(resource: Resource, definition: Definition, transport: str) -> Iterator[Step]:
    """For a resource whose file the administrator owns."""
    own = definition.hosts[definition.own_id]
    absent = {(own, peer.name) for peer in resource.peers if peer.state == UNCONFIGURED}
    yield _load(transport, [*resource.disks_by_node(own)])
    yield _edit(definition, transport)
    yield from _changes(resource, own, transport, lambda pair: _replace_peers(pair, absent))[0]


def _is_connected_by_linstor(resource: Resource, own: str, pair: Pair) -> bool:
    """LINSTOR does not connect diskless nodes to each other."""
    return own in pair or bool({*pair} & {*resource.with_disks(own)})


def for_a_pinned_resource(
    resource: Resource, definition: Definition, transport: str, controller: Controller
) -> Iterator[Step]:
    """For a resource of LINSTOR's whose definition sets the transport."""
    own = definition.hosts[definition.own_id]
    value = linstor.transport_for(transport, [definition])

    def change(pair: Pair) -> Step:
        waits = _waits(pair) * _is_connected_by_linstor(resource, own, pair)
        command = controller.set_for_resource(pair, EACH, value)
        return _change(pair, _on_the_controller([command]) + waits)

    yield _load(transport, [*resource.disks_by_node(own)])
    if copies := controller.keep_resync_options(EACH, definition):
        text = "Copy the resync settings to the resource, because the next steps would drop them."
        yield Step(text, tuple(_on_the_controller(copies)))
    changes, complete = _changes(resource, own, transport, change)
    yield from changes
    if complete:
        pairs = list(itertools.combinations(resource.disks_by_node(own), 2))
        text = "Set the transport on the resource itself, so that later replicas use it too."
        yield Step(text, tuple(_on_the_controller(controller.finish_resource(EACH, pairs, value))))


def _is_down(resource: Resource, own: str, pair: Pair) -> bool:
    return own in pair and any(peer.name in pair and not peer.connected for peer in resource.peers)


def for_linstor(
    group: list[tuple[Resource, Definition]], own: str, transport: str, controller: Controller
) -> Iterator[Step]:
    """For all other resources of LINSTOR's together."""
    users: dict[Pair, list[Resource]] = {}
    for resource, _ in group:
        for a, b in _pairs(resource, own, transport):
            if _is_connected_by_linstor(resource, own, (a, b)):
                users.setdefault((min(a, b), max(a, b)), []).append(resource)
    resting = {
        each.name: each.primaries(own)
        for pair, some in users.items()
        for each in some
        if not _is_down(each, own, pair)
        and not hazards.may_part(each, own, each.primaries(own), pair)
    }

    def for_one(name: str, step: Step) -> Step:
        commands = ((node, line.replace(EACH, shlex.quote(name))) for node, line in step.commands)
        return Step(step.text.replace(EACH, name), tuple(commands))

    yield _load(transport, sorted({node for pair in users for node in pair}))
    yield from (for_one(name, _hand_over(nodes, set())) for name, nodes in resting.items())
    value = controller.value_for_nodes(transport, [definition for _, definition in group])
    # Connections that are down go first, so that a Primary has its other peers back for the rest.
    for pair in sorted(users, key=lambda p: not any(_is_down(each, own, p) for each in users[p])):
        some = users[pair]
        waits = [line for each in some for line in _waits(pair, shlex.quote(each.name))]
        yield _change(pair, _on_the_controller([controller.set_for_nodes(pair, value)]) + waits)
    yield from (for_one(name, _hand_over(set(), nodes)) for name, nodes in resting.items())
