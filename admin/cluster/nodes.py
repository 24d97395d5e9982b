# SPDX-License-Identifier: GPL-2.0-only
"""The nodes that share resources with this node, and what each of them has."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

from .. import AdminError, config, network, release, resources, unfinished
from ..definitions import Address, Definition, Filter, spelled_as_in
from ..network import Interface, Network
from ..resources import Resource
from .host import Host, own_name

Result = TypeVar("Result")

# More ssh connections at once would meet sshd's limit on a jump host.
AT_ONCE = 8


@dataclass(frozen=True)
class Inventory:
    """What one node has. The keys are names of resources."""

    name: str
    release: str
    definitions: dict[str, Definition]
    running: dict[str, Resource]
    # The two hosts whose connection an interrupted move was changing.
    unfinished: dict[str, tuple[str, str]]
    interfaces: list[Interface]


def inventory() -> Inventory:
    return Inventory(
        own_name(),
        release(),
        {each.name: each for each in config.definitions()},
        {each.name: each for each in resources.everything()},
        unfinished.noted(),
        network.interfaces(),
    )


def on_each(names: Iterable[str], work: Callable[[str], Result]) -> dict[str, Result]:
    """Does the work for all these nodes at once. A failure is raised when all have ended."""
    names = list(names)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        futures = [pool.submit(work, name) for name in names]
    return {name: future.result() for name, future in zip(names, futures, strict=True)}


class Cluster:
    """This node, the hosts of its wanted resources, the hosts of theirs, and so on."""

    def __init__(self, wanted: Filter) -> None:
        self.hosts = {own_name(): Host(None)}
        self.nodes = {own_name(): inventory()}
        # Why each of the other nodes could not be asked.
        self.silent: dict[str, str] = {}
        while new := sorted(self._named(wanted) - {*self.hosts}):
            self.hosts |= {name: Host(name) for name in new}
            on_each(new, self._ask)
        self._unify_names()

    def refresh(self) -> None:
        self.nodes = on_each(self.nodes, lambda name: self.hosts[name].call(inventory))
        self._unify_names()

    def _unify_names(self) -> None:
        """Files can spell a host's name in several ways. From here on, it has only one."""
        self.nodes = dict(sorted(self.nodes.items()))
        for node in self.nodes.values():
            for name, each in node.definitions.items():
                hosts = {n: spelled_as_in(self.hosts, host) for n, host in each.hosts.items()}
                node.definitions[name] = replace(each, hosts=hosts)

    def _named(self, wanted: Filter) -> set[str]:
        names = [*self.hosts]
        for node in self.nodes.values():
            for each in (each for each in node.definitions.values() if wanted(each.name)):
                names += [h for h in each.hosts.values() if spelled_as_in(names, h) not in names]
        return {*names}

    def _ask(self, name: str) -> None:
        try:
            node = self.hosts[name].call(inventory)
            if spelled_as_in([name], node.name) != name:
                raise AdminError(f"'ssh {name}' leads to a host that calls itself {node.name}")
            self.nodes[name] = node
        except AdminError as error:
            self.silent[name] = str(error)

    def resources(self, wanted: Filter) -> list[str]:
        """The names of the wanted resources that any node defines."""
        names = [name for node in self.nodes.values() for name in node.definitions]
        return wanted.choose(names)

    def address(self, host: str, subnet: Network) -> Address:
        """The only address that a host has in this network."""
        match network.addresses_in(subnet, self.nodes[host].interfaces):
            case [address]:
                return address
            case []:
                raise AdminError(f"{host} has no address in {subnet}; give it one first")
            case several:
                listed = " and ".join(map(str, several))
                raise AdminError(f"{host} has {listed} in {subnet}; name a smaller network")

    def definitions(self, resource: str) -> dict[str, Definition]:
        """A resource as each node defines it, by the nodes' names."""
        found = {name: node.definitions.get(resource) for name, node in self.nodes.items()}
        return {name: definition for name, definition in found.items() if definition}
