# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma switch`: changes this node over, and goes back if that does not work."""

import fcntl
import shlex
from pathlib import Path

from . import AdminError, attempt, hazards, modules, options, resources, run, wait_until
from .console import announce, confirm, hold_signals, record, say
from .modules import NAME, TITLES
from .resources import Resource

LOCK = Path("/run/drbd-rdma.lock")

# DRBD lets go of a transport after a grace period, and the C transport can take much longer.
RELEASE_SECONDS = 30

WITH_QUORUM = (
    "With quorum, change the Secondaries first, move the Primary to one of them, and then change"
    " that node. If no node can be spared, make all Secondary meanwhile."
)


def left_alone(resource: Resource) -> list[list[str]]:
    """The ends of the commands that would connect its peers which stand alone."""
    alone = (peer for peer in resource.peers if peer.state == "StandAlone")
    return [["connect", resource.name, str(peer.node_id)] for peer in alone]


def adjustments(name: str, but: list[list[str]]) -> list[list[str]]:
    """The commands that `drbdadm adjust` would run, but for those."""
    commands = map(shlex.split, run("drbdadm", "--dry-run", "adjust", name).splitlines())
    return [command for command in commands if command[1:4] not in but]


def connected(among: list[Resource]) -> set[str]:
    return {f"{r.name}:{peer.name}" for r in among for peer in r.rdma_peers if peer.connected}


def obstacles(kind: str, affected: list[Resource]) -> list[str]:
    kernel = modules.running_kernel()
    found = []
    if not (module := modules.installed(kind, kernel)):
        found.append(f"{TITLES[kind]} is not installed for Linux {kernel}")
    elif obstacle := module.obstacle(kernel, modules.loaded_version("drbd")):
        found.append(obstacle)
    if kind == "rust":
        found += [text for fatal, text in options.faults(kernel) if fatal]
    for resource in affected:
        found += hazards.of_leaving(resource)
        # The peers come back by an adjust, which must do nothing else.
        try:
            differs = bool(adjustments(resource.name, but=left_alone(resource)))
        except AdminError:
            differs = True
        if differs:
            found.append(
                f"{resource.name}: what is running is not what drbd.conf says;"
                f" see 'drbdadm --dry-run adjust {resource.name}', and adjust it first"
            )
    return found


def prefer(kind: str) -> None:
    modules.prefer(kind)
    module = modules.next_to_load(modules.running_kernel())
    if not module or module.kind != kind:
        raise AdminError(f"modprobe still would not take {TITLES[kind]}; check /etc/depmod.d")


class ChangeOver:
    """Remembers what it has taken down, so that it can bring that back whatever fails."""

    def __init__(self, timeout: int) -> None:
        self.timeout = timeout
        # Each resource that has lost peers, with what must stay as it was found.
        self.emptied: dict[str, list[list[str]]] = {}
        self.awaited: set[str] = set()
        self.has_unloaded = False

    def leave(self) -> None:
        """Removes every RDMA peer, and unloads the transport."""
        found = resources.using_rdma()
        # Things may have changed since the plan was shown.
        for resource in found:
            if connected([resource]) and (reasons := hazards.of_leaving(resource)):
                raise AdminError(reasons[0])
        self.awaited |= connected(found)
        for resource in found:
            self.emptied.setdefault(resource.name, left_alone(resource))
            names = ", ".join(f"{resource.name}:{peer.name}" for peer in resource.rdma_peers)
            announce(f"Removing {names}.")
            for peer in resource.rdma_peers:
                # Without force, DRBD asks the peers, and refuses if one would be left without data.
                target = (*["--force"] * (not peer.connected), resource.name, str(peer.node_id))
                run("drbdsetup", "disconnect", *target)
                run("drbdsetup", "del-peer", *target)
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
        if modules.must_unload_for(kind):
            self.leave()
        announce(f"Loading {TITLES[kind]}.")
        prefer(kind)
        loaded, complaint = attempt("modprobe", NAME)
        if not loaded:
            raise AdminError(f"{TITLES[kind]} has failed to load (see dmesg): {complaint}")
        self.rejoin()

    def rejoin(self) -> None:
        if complaints := self.adjust():
            raise AdminError(f"drbdadm adjust has failed: {complaints[0]}")
        announce("Waiting until they are connected.")
        if not wait_until(lambda: not self.missing(), self.timeout):
            names = ", ".join(sorted(self.missing()))
            raise AdminError(f"{names} did not reconnect within {self.timeout} s")


def way_back(old: str, new: str) -> str | None:
    """What can be loaded if the change fails. A build of ours that has been replaced cannot."""
    kind, kernel = "c" if old == new else old, modules.running_kernel()
    module = modules.installed(kind, kernel)
    return kind if module and not module.obstacle(kernel, modules.loaded_version("drbd")) else None


def change_over(old: str, new: str, timeout: int) -> None:
    hold_signals()
    change = ChangeOver(timeout)
    try:
        change.to(new)
        return
    except Exception as error:
        announce(str(error))
    try:
        if change.has_unloaded and (back := way_back(old, new)):
            announce(f"Going back to {TITLES[back]}.")
            change.to(back)
            outcome = f"is back on {TITLES[back]}"
        else:
            change.rejoin()
            outcome = f"stays on {TITLES[new if change.has_unloaded else old]}"
    except Exception as error:
        # Any transport is better than none.
        change.adjust()
        raise AdminError(
            f"going back has failed too: {error}\nTHIS NODE MAY NOT BE REPLICATING:"
            " see 'drbdadm status' and 'drbd-rdma doctor', and then run 'drbdadm adjust all'"
        ) from None
    raise AdminError(f"the change has failed; this node {outcome}")


def show_plan(old: str | None, new: str, affected: list[Resource]) -> None:
    steps = [f"make modprobe take {TITLES[new]}, after a reboot too"]
    if old:
        peers = ", ".join(f"{r.name}:{peer.name}" for r in affected for peer in r.rdma_peers)
        steps = [f"disconnect and remove {peers}"] * bool(peers) + steps
        replacement = "its installed build" if old == new else TITLES[new]
        steps += [f"unload {TITLES[old]}, and load {replacement}"]
        steps += ["add the peers again, and wait until they are connected"] * bool(peers)
    say("The plan:")
    for number, step in enumerate(steps, 1):
        say(f"  {number}. {step}")
    alone = [f"{r.name}:{p.name}" for r in affected for p in r.peers if p.state == "StandAlone"]
    if alone:
        say(f"These stay disconnected: {', '.join(alone)}.")
    if primaries := [resource.name for resource in affected if resource.role == "Primary"]:
        say(f"Meanwhile, writes to {', '.join(primaries)} are not replicated to those peers.")


def check(old: str | None, new: str) -> list[Resource]:
    """Returns the resources that would be disconnected, unless that would not be safe."""
    affected = resources.using_rdma() if old else []
    found = obstacles(new, affected)
    if old:
        back = way_back(old, new)
        if not back:
            say("Note: no other transport that fits is installed, so there is no going back.")
        elif modules.must_unload_for(old):
            say(f"Note: the loaded build has been replaced; a failure ends on {TITLES[back]}.")
    if any("quorum" in obstacle for obstacle in found):
        found.append(WITH_QUORUM)
    if found:
        raise AdminError("\n  ".join(["refusing to switch:", *found]))
    return affected


def switch(new: str, dry_run: bool, yes: bool, timeout: int) -> None:
    with LOCK.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AdminError("another switch is under way") from None
        # What has to be unloaded, if anything.
        old = modules.loaded_kind() if modules.must_unload_for(new) else None
        affected = check(old, new)
        show_plan(old, new, affected)
        if dry_run:
            return
        if not yes:
            confirm()
        record(f"Changing over to {TITLES[new]}.")
        try:
            if old:
                change_over(old, new, timeout)
            else:
                prefer(new)
        except AdminError as error:
            record(str(error))
            raise
    announce(f"This node now uses {TITLES[new]}.")
    if affected:
        say("Before you change another node, wait until 'drbdadm status' shows all disks UpToDate.")
