# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma switch`: changes this node over, and goes back if that does not work."""

import os
import time
from pathlib import Path

from . import (
    AdminError,
    attempt,
    hazards,
    lock,
    lost_state,
    modules,
    options,
    parting,
    peers,
    resources,
    run,
    wait_until,
    waiting,
)
from .cluster.host import own_name
from .cluster.views import PeerViews
from .console import announce, confirm, hold_signals, record, say
from .definitions import LINSTOR
from .hazards import Hazard
from .modules import NAME, TITLES, Module
from .resources import Peer, Resource

# DRBD lets go of a transport after a grace period, and the C transport can take much longer.
RELEASE_SECONDS = 30

WITH_QUORUM = (
    "With quorum, change the Secondaries first. Then move the Primary to one of them, and change"
    " the old Primary. If the Primary needs every vote, make all nodes Secondary for the change."
)


def left_alone(resource: Resource) -> list[list[str]]:
    """The ends of the commands that would connect its peers which stand alone."""
    alone = (peer for peer in resource.peers if peer.state == "StandAlone")
    return [["connect", resource.name, str(peer.node_id)] for peer in alone]


def adjustments(name: str, but: list[list[str]]) -> list[list[str]]:
    """The commands that `drbdadm adjust` would run, but for those."""
    return [command for command in peers.adjustments(name) if command[1:4] not in but]


def connected(among: list[Resource]) -> set[str]:
    return {f"{r.name}:{peer.name}" for r in among for peer in r.rdma_peers if peer.connected}


def states(among: list[Resource]) -> dict[str, str]:
    return {f"{r.name}:{peer.name}": peer.state for r in among for peer in r.rdma_peers}


def hazards_of(affected: list[Resource], views: PeerViews) -> list[Hazard]:
    own, theirs = own_name(), views.of(affected)
    return [
        hazard for each in affected for hazard in hazards.of_leaving(each, own, theirs[each.name])
    ]


def _of_the_file(resource: Resource) -> list[str]:
    """The peers come back by an adjust, which must do nothing else."""
    name = resource.name
    try:
        if not adjustments(name, but=left_alone(resource)):
            return []
    except AdminError:
        if (LINSTOR / f"{name}.res").exists():
            line = f'include "{LINSTOR}/*.res";'
            return [f"{name}: drbdadm cannot read LINSTOR's file; drbd.conf needs the line {line}"]
    return [
        f"{name}: the running configuration differs from drbd.conf;"
        f" see 'drbdadm --dry-run adjust {name}', and adjust the resource first"
    ]


def obstacles(kind: str, affected: list[Resource]) -> list[str]:
    kernel = modules.running_kernel()
    found = []
    if not (module := modules.installed(kind, kernel)):
        found.append(f"{TITLES[kind]} is not installed for Linux {kernel}")
    elif obstacle := module.obstacle(kernel, modules.loaded_version("drbd")):
        found.append(obstacle)
    if kind == "rust":
        found += options.obstacles(kernel)
    if modules.loaded_kind() == "c":
        leaving = (name for name, state in states(affected).items() if state == "Disconnecting")
        found += map(parting.stuck, leaving)
    return found + [text for resource in affected for text in _of_the_file(resource)]


def prefer(kind: str) -> None:
    modules.prefer(kind)
    module = modules.next_to_load(modules.running_kernel())
    if not module or module.kind != kind:
        raise AdminError(f"modprobe still would not take {TITLES[kind]}; check /etc/depmod.d")


class ChangeOver:
    """Remembers what it has taken down, so that it can bring that back whatever fails."""

    def __init__(self, timeout: int, views: PeerViews) -> None:
        self.timeout, self.views = timeout, views
        # Each resource that has lost peers, with what must stay as it was found.
        self.emptied: dict[str, list[list[str]]] = {}
        self.awaited: set[str] = set()
        self.has_unloaded = False
        self.has_loaded = False

    def _at_a_safe_moment(self) -> list[Resource]:
        """Things may have changed since the plan was shown. Going back can meet a resync."""
        deadline = time.monotonic() + self.timeout
        while True:
            reasons = []
            if modules.loaded_kind() == "c":
                reasons = [
                    f"{name} keeps restarting, and {TITLES['c']} could hang if it were"
                    " disconnected now; disconnect it on the peer first"
                    for name in parting.restarting(lambda: states(resources.using_rdma()))
                ]
            found = resources.using_rdma()
            reasons += map(str, hazards_of([r for r in found if connected([r])], self.views))
            if not reasons:
                return found
            if time.monotonic() > deadline:
                raise AdminError(reasons[0])
            time.sleep(0.2)

    def _remove(self, resource: Resource, peer: Peer) -> None:
        self.emptied.setdefault(resource.name, left_alone(resource))
        announce(f"Removing {resource.name}:{peer.name}.")
        peers.remove(resource.name, peer, self.timeout)

    def leave(self) -> None:
        """Removes every RDMA peer, and unloads the transport."""
        found = self._at_a_safe_moment()
        self.awaited |= connected(found)
        every = [(resource, peer) for resource in found for peer in resource.rdma_peers]
        # Peers that are away go first. They are the likely ones to stick, and cost no replication.
        for resource, peer in sorted(every, key=lambda pair: pair[1].connected):
            self._remove(resource, peer)
        announce("Unloading the transport.")
        users = Path(f"/sys/module/{NAME}/refcnt")
        wait_until(lambda: int(users.read_text()) == 0, RELEASE_SECONDS)
        run("rmmod", NAME)
        self.has_unloaded = True

    def adjust(self) -> list[str]:
        """Adds the peers again, to as many resources as it can, and returns the complaints."""
        announce("Adding the peers again.")
        complaints = []
        for name, alone in sorted(self.emptied.items()):
            try:
                for command in adjustments(name, alone) if alone else [["drbdadm", "adjust", name]]:
                    # The error of `run` would quote a secret.
                    succeeded, complaint = attempt(*command)
                    complaints += [complaint] * (not succeeded)
            except AdminError as error:
                complaints.append(str(error))
        return complaints

    def missing(self) -> set[str]:
        return self.awaited - connected(resources.using_rdma())

    def to(self, kind: str) -> None:
        # depmod can take minutes on a busy host, so it runs while the node still has its peers.
        announce(f"Making modprobe take {TITLES[kind]}.")
        prefer(kind)
        self.leave()
        announce(f"Loading {TITLES[kind]}.")
        # modprobe also succeeds if its rule has loaded the other transport.
        _, complaint = attempt("modprobe", NAME)
        if modules.loaded_kind() != kind:
            failure = f"{TITLES[kind]} has failed to load (see dmesg)"
            raise AdminError(f"{failure}: {complaint}" if complaint else failure)
        self.has_loaded = True
        self.rejoin()

    def back_to(self, module: Module) -> None:
        """Loads the module by its file, because modprobe would need a depmod first."""
        announce(f"Going back to {TITLES[module.kind]}.")
        if modules.loaded_kind() not in (None, module.kind):
            self.leave()
        if not modules.loaded_kind():
            if needed := module.fields.get("depends"):
                run("modprobe", "--all", *needed.split(","))
            run("insmod", "--", module.file, *options.configured(modules.running_kernel()))
        self.rejoin()

    def rejoin(self) -> None:
        if complaints := self.adjust():
            raise AdminError(f"drbdadm adjust has failed: {complaints[0]}")
        announce("Waiting until the peers are connected.")
        if not wait_until(lambda: not self.missing(), self.timeout):
            names = ", ".join(sorted(self.missing()))
            raise AdminError(f"{names} did not reconnect within {self.timeout} s")


def way_back(old: str, new: str) -> Module | None:
    """What can be loaded if the change fails. A build of ours that has been replaced cannot."""
    kernel = modules.running_kernel()
    module = modules.installed("c" if old == new else old, kernel)
    fits = module and not module.obstacle(kernel, modules.loaded_version("drbd"))
    return module if fits else None


def change_over(old: str, new: str, timeout: int, views: PeerViews) -> None:
    hold_signals()
    change, choice, back = ChangeOver(timeout, views), modules.chosen(), way_back(old, new)
    try:
        change.to(new)
        return
    except Exception as error:
        announce(str(error))
    try:
        if change.has_unloaded and back:
            # A transport that loads but does not connect must not come back at the next boot.
            choice = back.kind if change.has_loaded else choice
            change.back_to(back)
            outcome = f"is back on {TITLES[back.kind]}"
        else:
            change.rejoin()
            loaded = modules.loaded_kind()
            outcome = f"stays on {TITLES[loaded]}" if loaded else "has no RDMA transport loaded"
    except Exception as error:
        # Any transport is better than none.
        change.adjust()
        raise AdminError(
            f"going back has failed too: {error}\nTHIS NODE MAY NOT BE REPLICATING:"
            " see 'drbdadm status' and 'drbd-rdma doctor', and then run 'drbdadm adjust all'"
        ) from None
    finally:
        try:
            modules.prefer(choice)
        except (AdminError, OSError) as error:
            announce(f"The next boot may not load {TITLES[choice]}: {error}")
    raise AdminError(f"the change has failed; this node {outcome}")


def show_plan(old: str | None, new: str, affected: list[Resource]) -> None:
    steps = [f"make modprobe take {TITLES[new]}, after a reboot too"]
    if old:
        names = ", ".join(f"{r.name}:{peer.name}" for r in affected for peer in r.rdma_peers)
        steps += [f"disconnect and remove {names}"] * bool(names)
        replacement = "its installed build" if old == new else TITLES[new]
        steps += [f"unload {TITLES[old]}, and load {replacement}"]
        steps += ["add the peers again, and wait until they are connected"] * bool(names)
    say("The plan:")
    for number, step in enumerate(steps, 1):
        say(f"  {number}. {step}")
    alone = [f"{r.name}:{p.name}" for r in affected for p in r.peers if p.state == "StandAlone"]
    if alone:
        say(f"These stay disconnected: {', '.join(alone)}.")
    if primaries := [resource.name for resource in affected if resource.role == "Primary"]:
        say(f"During the switch, writes to {', '.join(primaries)} reach no RDMA peer.")


def check(old: str | None, new: str, views: PeerViews) -> list[Resource]:
    """Returns the resources that would be disconnected, unless that would not be safe."""
    affected = resources.using_rdma() if old else []
    risks = hazards_of(affected, views)
    found = [*obstacles(new, affected), *map(str, risks)]
    if old and affected:
        if not (back := way_back(old, new)):
            found.append(
                f"if {TITLES[new]} failed to load, this node would have no transport, because no"
                " other suitable transport is installed; see 'drbd-rdma doctor'"
            )
        elif modules.must_unload_for(old):
            ending = TITLES[back.kind]
            say(f"Note: the module's file has been replaced. A failed switch loads {ending}.")
    if any(risk.of_quorum for risk in risks):
        found.append(WITH_QUORUM)
    if found:
        raise AdminError("\n  ".join(["refusing to switch:", *found]))
    return affected


def _switch(new: str, dry_run: bool, yes: bool, timeout: int, wait: bool) -> list[Resource]:
    """Returns the resources that have been disconnected."""
    # What has to be unloaded, if anything.
    old = modules.loaded_kind() if modules.must_unload_for(new) else None
    views = PeerViews()
    if old and wait:
        waiting.while_passing(lambda: hazards_of(resources.using_rdma(), views))
    affected = check(old, new, views)
    show_plan(old, new, affected)
    for doubt in hazards.doubts() if affected else []:
        say(doubt)
    if dry_run:
        return []
    if not yes:
        confirm()
    record(f"Changing over to {TITLES[new]}.")
    try:
        if old:
            change_over(old, new, timeout, views)
        else:
            prefer(new)
    except AdminError as error:
        record(str(error))
        raise
    announce(f"This node now uses {TITLES[new]}.")
    for line in lost_state.mend([each.name for each in affected]):
        announce(line)
    return affected


def switch(new: str, dry_run: bool, yes: bool, timeout: int, wait: bool = False) -> None:
    held = lock.take(seconds=0)
    try:
        affected = _switch(new, dry_run, yes, timeout, wait)
    finally:
        os.close(held)
    if wait and not dry_run:
        waiting.until_this_node_is_in_sync(timeout)
        say("All resources that use RDMA are connected and in sync.")
    elif affected:
        say("Before you change another node, wait until 'drbdadm status' shows all disks UpToDate.")
