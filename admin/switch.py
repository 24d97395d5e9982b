# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma switch`: changes this node over, and goes back if that does not work."""

import contextlib
import fcntl
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

from . import AdminError, attempt, hazards, modules, resources, run
from .modules import NAME, TITLES
from .resources import Resource

LOCK = Path("/run/drbd-rdma.lock")

# DRBD lets go of a transport after a grace period, and the C transport can take much longer.
RELEASE_SECONDS = 30


def say(text: str) -> None:
    # The work must go on if the terminal has gone.
    with contextlib.suppress(OSError):
        print(text, flush=True)


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


def connected(among: list[Resource]) -> set[str]:
    return {f"{r.name}:{peer.name}" for r in among for peer in r.rdma_peers if peer.connected}


def obstacles(kind: str, affected: list[Resource]) -> list[str]:
    kernel = modules.running_kernel()
    found = []
    if not (module := modules.installed(kind, kernel)):
        found.append(f"{TITLES[kind]} is not installed for Linux {kernel}")
    elif obstacle := module.obstacle(kernel, modules.loaded_version("drbd")):
        found.append(obstacle)
    for resource in affected:
        found += hazards.of_leaving(resource)
        # The peers come back by an adjust, which must do nothing else.
        known, pending = attempt("drbdadm", "--dry-run", "adjust", resource.name)
        if pending or not known:
            found.append(
                f"{resource.name}: what is running is not what drbd.conf says;"
                f" see 'drbdadm --dry-run adjust {resource.name}', and adjust it first"
            )
    return found


def leave(*, force: bool) -> None:
    """Removes every RDMA peer, and unloads the transport."""
    for resource in resources.using_rdma():
        for peer in resource.rdma_peers:
            # Without force, DRBD asks the peers, and refuses if one would be left without data.
            target = (*["--force"] * force, resource.name, str(peer.node_id))
            run("drbdsetup", "disconnect", *target)
            run("drbdsetup", "del-peer", *target)
    if modules.loaded_version():
        users = Path(f"/sys/module/{NAME}/refcnt")
        wait_until(lambda: int(users.read_text()) == 0, RELEASE_SECONDS)
        run("rmmod", NAME)


def load(kind: str) -> None:
    loaded, complaint = attempt("modprobe", NAME)
    if not loaded:
        raise AdminError(f"{TITLES[kind]} has failed to load (see dmesg): {complaint}")


def rejoin(affected: list[Resource], timeout: int) -> None:
    if affected:
        run("drbdadm", "adjust", *(resource.name for resource in affected))

    def missing() -> set[str]:
        return connected(affected) - connected(resources.using_rdma())

    if not wait_until(lambda: not missing(), timeout):
        raise AdminError(f"{', '.join(sorted(missing()))} did not reconnect within {timeout} s")


def prefer(kind: str) -> None:
    modules.prefer(kind)
    module = modules.next_to_load(modules.running_kernel())
    if not module or module.kind != kind:
        raise AdminError(f"modprobe still would not take {TITLES[kind]}; check /etc/depmod.d")


def go_back(old: str, affected: list[Resource], timeout: int) -> None:
    prefer(old)
    if modules.kind_of(modules.loaded_version() or "") != old or not modules.loaded_version():
        leave(force=True)
        load(old)
    rejoin(affected, timeout)


def change_over(old: str, new: str, affected: list[Resource], timeout: int) -> None:
    # Half-way, the node has no peers. The commands that are run inherit this.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    try:
        prefer(new)
        leave(force=False)
        load(new)
        rejoin(affected, timeout)
    except AdminError as error:
        say(f"{error}\nGoing back to {TITLES[old]}.")
        try:
            go_back(old, affected, timeout)
        except AdminError as again:
            raise AdminError(
                f"going back has failed too: {again}; THIS NODE MAY NOT BE REPLICATING,"
                " so see 'drbd-rdma doctor', and then run 'drbdadm adjust all'"
            ) from None
        raise AdminError(f"the change has failed; this node is back on {TITLES[old]}") from None


def show_plan(old: str | None, new: str, affected: list[Resource]) -> None:
    steps = [f"make modprobe take {TITLES[new]}, after a reboot too"]
    if old and old != new:
        peers = ", ".join(f"{r.name}:{peer.name}" for r in affected for peer in r.rdma_peers)
        steps += [f"disconnect and remove {peers}"] * bool(peers)
        steps += [f"unload {TITLES[old]}, and load {TITLES[new]}"]
        steps += ["add the peers again, and wait until they are connected"] * bool(peers)
    say("The plan:")
    for number, step in enumerate(steps, 1):
        say(f"  {number}. {step}")
    if primaries := [resource.name for resource in affected if resource.role == "Primary"]:
        say(f"Meanwhile, writes to {', '.join(primaries)} are not replicated to those peers.")


def confirm() -> None:
    if not sys.stdin.isatty():
        raise AdminError("nothing was changed: add --yes to go ahead without a terminal")
    print("Go ahead? [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise AdminError("nothing was changed")


def check(old: str | None, new: str) -> list[Resource]:
    """Returns the resources that would be disconnected, unless that would not be safe."""
    affected = resources.using_rdma() if old != new else []
    found = obstacles(new, affected)
    if old and old != new and not modules.installed(old, modules.running_kernel()):
        say(f"Note: {TITLES[old]} is no longer installed, so there is no going back to it.")
    if found:
        raise AdminError("\n  ".join(["refusing to switch:", *found]))
    return affected


def switch(new: str, dry_run: bool, yes: bool, timeout: int) -> None:
    with LOCK.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AdminError("another switch is under way") from None
        version = modules.loaded_version()
        old = version and modules.kind_of(version)
        affected = check(old, new)
        show_plan(old, new, affected)
        if dry_run:
            return
        if not yes:
            confirm()
            # That may have taken long.
            affected = check(old, new)
        if old and old != new:
            change_over(old, new, affected, timeout)
        else:
            prefer(new)
    say(f"This node now uses {TITLES[new]}.")
    if affected:
        say("Before you change another node, wait until 'drbdadm status' shows all disks UpToDate.")
