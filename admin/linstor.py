# SPDX-License-Identifier: GPL-2.0-only
"""The commands that make LINSTOR change a connection, whose files nobody else may edit.

LINSTOR takes a connection's transport from the first of these that sets one: the resource
connection, the resource definition, the node connection, the resource group, the controller.

The node connection is used wherever it can be. It changes all resources of two nodes at once, and
leaves nothing behind. A resource connection cannot be deleted again, and once it exists, LINSTOR
ignores the resync settings of the controller and of the nodes. So it is only used for a resource
whose definition sets a transport, and those settings are first copied to the definition.
"""

import itertools
import json
from collections.abc import Container
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any

from . import AdminError, run
from .definitions import Address, Definition, Route

Command = tuple[str, ...]
Pair = tuple[str, str]

TRANSPORT = "DrbdOptions/Net/transport"
RESYNC_OPTIONS = (
    "c-plan-ahead c-delay-target c-fill-target c-max-rate c-min-rate resync-rate".split()
)
AT_ONCE = "LINSTOR changes all resources between two nodes at once"
# The start of the name of each interface and path that `move` has made.
OURS = "drbd-rdma-"
USUAL_PATH = f"{OURS}0"


@dataclass
class Node:
    name: str
    interfaces: dict[str, Address] = field(default_factory=dict)


def _list(kind: str) -> list[dict[str, Any]]:
    output = run("linstor", "--machine-readable", "--output-version=v1", kind, "list")
    try:
        return [each for part in json.loads(output) for each in part]
    except (ValueError, TypeError):
        raise AdminError(f"what 'linstor {kind} list' prints is not understood") from None


def _free_name(taken: Container[str]) -> str:
    names = (f"{OURS}{number}" for number in itertools.count(1))
    return next(name for name in names if name not in taken)


def transport_for(kind: str, definitions: list[Definition]) -> str:
    """The one name that gives all these connections "rdma" or "tcp"."""
    names = {c.transport_for(kind) for definition in definitions for c in definition.connections}
    if len(names) > 1:
        raise AdminError(
            "only some of these connections have 'load-balance-paths'; make them alike"
        )
    return names.pop() if names else kind


@dataclass
class Controller:
    """What the controller has. The methods for paths also note what their commands will do."""

    # By host name, which need not be LINSTOR's name for the node.
    nodes: dict[str, Node] = field(default_factory=dict)
    # The properties of each node connection, by LINSTOR's names for its nodes.
    connections: dict[frozenset[str], dict[str, str]] = field(default_factory=dict)
    # The transport of each resource whose definition sets one.
    pinned: dict[str, str] = field(default_factory=dict)

    @classmethod
    def ask(cls) -> "Controller":
        found = cls()
        for node in _list("node"):
            addresses = {
                n["name"]: ip_address(n["address"]) for n in node.get("net_interfaces", [])
            }
            host = node.get("props", {}).get("NodeUname", node["name"])
            found.nodes[host] = Node(node["name"], addresses)
        for each in _list("node-connection"):
            found.connections[frozenset([each["node_a"], each["node_b"]])] = each.get("props", {})
        for each in _list("resource-definition"):
            if transport := each.get("props", {}).get(TRANSPORT):
                found.pinned[each["name"]] = transport
        return found

    def _node(self, host: str) -> Node:
        return self.nodes.setdefault(host, Node(host))

    def _names(self, pair: Pair) -> Pair:
        return self._node(pair[0]).name, self._node(pair[1]).name

    def _properties(self, pair: Pair) -> dict[str, str]:
        return self.connections.setdefault(frozenset(self._names(pair)), {})

    def transport_of(self, pair: Pair) -> str | None:
        return self._properties(pair).get(TRANSPORT)

    def set_for_nodes(self, pair: Pair, transport: str | None) -> Command:
        """None removes the property."""
        value = [transport] if transport else []
        return ("linstor", "node-connection", "set-property", *self._names(pair), TRANSPORT, *value)

    @staticmethod
    def value_for_nodes(transport: str, definitions: list[Definition]) -> str | None:
        """The way back removes the property, unless a resource would then inherit RDMA."""
        is_needed = "rdma" in {transport, *(each.transport for each in definitions)}
        return transport_for(transport, definitions) if is_needed else None

    def set_for_resource(self, pair: Pair, resource: str, transport: str | None) -> Command:
        words = (*self._names(pair), resource, TRANSPORT, *([transport] if transport else []))
        return ("linstor", "resource-connection", "set-property", *words)

    @staticmethod
    def keep_resync_options(resource: str, definition: Definition) -> list[Command]:
        start = ("linstor", "resource-definition", "set-property", resource)
        kept = (each for each in definition.resync_options.items() if each[0] in RESYNC_OPTIONS)
        return [(*start, f"DrbdOptions/PeerDevice/{option}", value) for option, value in kept]

    def finish_resource(self, resource: str, pairs: list[Pair], transport: str) -> list[Command]:
        """Once all its connections have this transport, the definition can say so for them."""
        define = ("linstor", "resource-definition", "set-property", resource, TRANSPORT, transport)
        return [define, *(self.set_for_resource(pair, resource, None) for pair in pairs)]

    def _interface(self, host: str, address: Address, commands: list[Command]) -> str:
        node = self._node(host)
        for name in (name for name, own in node.interfaces.items() if own == address):
            return name
        name = _free_name(node.interfaces)
        node.interfaces[name] = address
        commands.append(("linstor", "node", "interface", "create", node.name, name, str(address)))
        return name

    def _paths(self, pair: Pair) -> list[str]:
        keys = (key.split("/") for key in self._properties(pair))
        return sorted({parts[1] for parts in keys if parts[0] == "Paths"})

    def _interfaces_of(self, pair: Pair, path: str) -> list[str | None]:
        return [self._properties(pair).get(f"Paths/{path}/{node}") for node in self._names(pair)]

    def add_path(self, pair: Pair, present: Route, new: Route) -> list[Command]:
        """A node connection's paths replace the usual one, so that one has to be named too."""
        commands: list[Command] = []
        taken = {USUAL_PATH, *self._paths(pair)}
        paths = {} if self._paths(pair) else {USUAL_PATH: present}
        for name, route in (paths | {_free_name(taken): new}).items():
            ends = zip(pair, (route.local, route.peer), strict=True)
            interfaces = [self._interface(host, address, commands) for host, address in ends]
            nodes = self._names(pair)
            # A satellite may not yet have written a path that an earlier run has made.
            if any(self._interfaces_of(pair, each) == interfaces for each in self._paths(pair)):
                continue
            commands.append(
                ("linstor", "node-connection", "path", "create", *nodes, name, *interfaces)
            )
            for node, interface in zip(nodes, interfaces, strict=True):
                self._properties(pair)[f"Paths/{name}/{node}"] = interface
        return commands

    def remove_paths(self, pair: Pair) -> list[Command]:
        """Those that `move` has made. The usual path goes last, and only if it is then alone."""
        names = self._paths(pair)
        ours = [name for name in reversed(names) if name.startswith(OURS)]
        going = [name for name in ours if name != USUAL_PATH or len(ours) == len(names)]
        for name in going:
            for node in self._names(pair):
                self._properties(pair).pop(f"Paths/{name}/{node}", None)
        start = ("linstor", "node-connection", "path", "delete", *self._names(pair))
        return [(*start, name) for name in going]

    def remove_unused_interfaces(self, hosts: list[str]) -> list[Command]:
        paths = (each for properties in self.connections.values() for each in properties.items())
        used = {(key.rpartition("/")[2], value) for key, value in paths if key.startswith("Paths/")}
        return [
            ("linstor", "node", "interface", "delete", node.name, name)
            for node in map(self._node, hosts)
            for name in node.interfaces
            if name.startswith(OURS) and (node.name, name) not in used
        ]
