# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma plan`: whether each resource could change its transport, and by which steps."""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from . import AdminError, check_modules, config, hazards, linstor, network, resources, steps
from .cluster.host import own_name
from .definitions import Connection, Definition, Filter, Route
from .linstor import Controller
from .network import Verdict
from .resources import Resource
from .steps import EACH, Step

NO_CONTROLLER = (
    "Note: LINSTOR's controller could not be asked: {}\nSo the steps take each host name for"
    " LINSTOR's name of that node. Compare them with 'linstor node list'."
)


def unsettled(resource: Resource, own: str, transport: str) -> list[str]:
    # The way back has to be open when it is RDMA that does not work.
    if transport == "tcp" and not all(peer.connected for peer in resource.peers):
        return []
    return [str(hazard) for hazard in hazards.unsettled(resource, own)]


class Survey:
    """What stands in the way of a transport on this node."""

    def __init__(self, transport: str) -> None:
        self.transport = transport
        self.routes: dict[Route, Verdict] = {}
        self.faults = check_modules.obstacles(transport)

    def _of_rdma(self, connection: Connection) -> Iterator[str]:
        if connection.tls:
            yield f"the connection to {connection.peer} has 'tls yes', which RDMA does not support"
        for route in connection.routes:
            if route not in self.routes:
                self.routes[route] = network.examine(route, in_use=False)
            if not self.routes[route].fine:
                yield f"{route}: {self.routes[route].text}"

    def obstacles(self, resource: Resource, definition: Definition) -> Iterator[str]:
        """Takes a resource that has been completed by `as_defined`."""
        if resource.is_on(self.transport):
            return
        if definition.unsupported:
            yield f"{definition.unsupported}; drbd-rdma cannot change such a resource"
            return
        if len(resource.peers) > len(definition.connections):
            yield "DRBD has a peer that is not in drbd.conf; adjust the resource first"
            return
        if named := [
            c.peer for c in definition.connections if c.peer != definition.hosts[c.peer_id]
        ]:
            yield f"its connection {named[0]} has a name of its own; use 'drbd-rdma move'"
            return
        yield from self.faults
        yield from unsettled(resource, own_name(), self.transport)
        if len(definition.hosts) > len(definition.connections) + 1:
            yield (
                "this node has no connection to some of the resource's hosts;"
                " use 'drbd-rdma move', or the plan of a node that has connections to all of them"
            )
        for connection in definition.connections if self.transport == "rdma" else []:
            yield from self._of_rdma(connection)


def render(names: list[str], transport: str, plan: tuple[Step, ...]) -> Iterator[str]:
    yield f"\n{', '.join(names)}: can move to {transport.upper()}"
    if len(names) > 1 and any(EACH in line for step in plan for _, line in step.commands):
        yield f"  Follow these steps for one resource at a time, with its name in {EACH}."
    name = EACH if len(names) > 1 else shlex.quote(names[0])
    for number, step in enumerate(plan, 1):
        yield f"  {number}. {step.text}".replace(EACH, name)
        yield from (f"       {node}# {line.replace(EACH, name)}" for node, line in step.commands)


def _controller(definitions: list[Definition]) -> Controller:
    if not (owned := [each for each in definitions if each.by_linstor]):
        return Controller()
    try:
        return Controller.ask()
    except AdminError as error:
        print(NO_CONTROLLER.format(error))
        # A file does not tell at which level its transport was set. These steps work for all.
        return Controller(pinned={each.name: each.transport for each in owned if each.transport})


def show(transport: str, wanted: Filter) -> int:
    """Prints the plan, and returns the exit status."""
    definitions = {each.name: each for each in config.definitions()}
    running = {each.name: each for each in resources.everything()}
    if not (names := wanted.choose([*running, *definitions])):
        print("No resource has this node as a host, so it has nothing to do.")
        return 0
    if not any(name in running for name in names):
        raise AdminError("no resource is up; if a resource is down, just change its 'transport'")
    survey, controller = (
        Survey(transport),
        _controller([definitions[n] for n in names if n in definitions]),
    )
    # LINSTOR changes these together, whether or not all of them were asked for.
    together = [n for n, d in definitions.items() if d.by_linstor and n not in controller.pinned]
    names += [name for name in together if name not in names and {*together} & {*names}]
    blocked: dict[tuple[str, ...], list[str]] = defaultdict(list)
    plans: dict[tuple[Step, ...], list[str]] = defaultdict(list)
    group, done = [], []
    for name in (name for name in names if name in running):
        if not (definition := definitions.get(name)):
            blocked[("it is up, but drbd.conf does not define it for this node",)].append(name)
            continue
        resource = running[name].as_defined(definition)
        if obstacles := tuple(survey.obstacles(resource, definition)):
            blocked[obstacles].append(name)
        elif resource.is_on(transport):
            done.append(name)
        elif name in together:
            group.append((resource, definition))
        elif definition.by_linstor:
            found = steps.for_a_pinned_resource(resource, definition, transport, controller)
            plans[tuple(found)].append(name)
        else:
            plans[tuple(steps.for_own_files(resource, definition, transport))].append(name)
    members = [resource.name for resource, _ in group]
    if group and (held := [n for some in blocked.values() for n in some if n in together]):
        blocked[(f"{linstor.AT_ONCE}, and {', '.join(held)} cannot move",)] += members
    elif group:
        plans[tuple(steps.for_linstor(group, own_name(), transport, controller))] += members

    if plans:
        checks = "'drbd-rdma plan' and 'drbd-rdma probe'" if transport == "rdma" else "this command"
        print(f"'drbd-rdma move {transport}' does all this for you, if root can ssh to the peers.")
        print(f"This node sees only its own links, so first run {checks} on every other node.")
        print("If a step fails or keeps waiting, stop there, and run 'drbd-rdma doctor'.")
        print(*hazards.doubts(), sep="\n", end="")
    for plan, some in plans.items():
        print(*render(some, transport, plan), sep="\n")
    for obstacles, some in blocked.items():
        print(f"\n{', '.join(some)}: cannot move to {transport.upper()}", *obstacles, sep="\n  ")
    if done:
        print(f"\n{', '.join(done)}: nothing to change on this node")
    return int(bool(blocked))
