# SPDX-License-Identifier: GPL-2.0-only
"""How this node's peers see the resources that they share with it."""

from contextlib import suppress

from .. import AdminError, config, resources
from ..console import say
from ..resources import Resource
from .host import Host
from .nodes import on_each


class PeerViews:
    """A peer that cannot be asked is named once, and then left out."""

    def __init__(self) -> None:
        self._hosts: dict[str, Host | None] = {}
        # With two hosts, a peer has no connection that this node does not see.
        self._names: dict[str, dict[int, str]] = {}
        with suppress(AdminError):
            self._names = {d.name: d.hosts for d in config.definitions() if len(d.hosts) > 2}

    def _ask(self, name: str) -> list[Resource]:
        try:
            host = self._hosts.setdefault(name, Host(name))
            return host.call(resources.everything) if host else []
        except AdminError as error:
            self._hosts[name] = None
            say(f"Note: {error}\nSo the other connections of {name} are not checked.")
            return []

    def of(self, own: list[Resource]) -> dict[str, dict[int, Resource]]:
        """For each resource, the views of its connected RDMA peers by their node ids."""
        wanted = {
            (resource.name, peer.node_id): name
            for resource in own
            for peer in resource.rdma_peers
            if peer.connected and (name := self._names.get(resource.name, {}).get(peer.node_id))
        }
        views: dict[str, dict[int, Resource]] = {resource.name: {} for resource in own}
        for name, theirs in on_each(sorted({*wanted.values()}), self._ask).items():
            for view in (each for each in theirs if wanted.get((each.name, each.node_id)) == name):
                views[view.name][view.node_id] = view
        return views
