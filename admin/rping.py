# SPDX-License-Identifier: GPL-2.0-only
"""A real RDMA exchange on a route, by rdma-core's rping."""

import atexit
import shutil
import subprocess

from . import AdminError, attempt, network, run, wait_until
from .definitions import Address, Route
from .findings import Finding, ok, problem

PORT = 7174
# Each round is sends, an RDMA read and an RDMA write of this many bytes, which are then compared.
SMALL, LARGE = 64, 32768
ROUNDS = 20
PATIENCE = 10

# The servers that this process has started, by their addresses.
_servers: dict[Address, subprocess.Popen[bytes]] = {}


def prepare(routes: list[Route]) -> list[str]:
    """Returns notes that must be shown before any traffic, which could stop a kernel."""
    if not shutil.which("rping"):
        raise AdminError("rping is needed; install rdmacm-utils and ibverbs-providers")
    run("modprobe", "rdma_ucm")
    pairings = dict.fromkeys(filter(None, map(network.iwarp_pairing, routes)))
    return [f"Note: {pairing}." for pairing in pairings]


def listen(addresses: list[Address], port: int, seconds: int) -> list[Address]:
    """Answers in the background for that long. Returns the addresses on which it can."""
    for address in addresses:
        if interface := network.interface_with(address):
            where = ("-a", interface.scoped(address), "-p", str(port))
            command = ("timeout", str(seconds), "rping", "-s", "-P", "-S", str(LARGE), *where)
            # It complains of each client that leaves.
            quiet = subprocess.DEVNULL
            _servers[address] = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)

    def running() -> list[Address]:
        return [address for address, server in _servers.items() if server.poll() is None]

    def all_listen() -> bool:
        ids = run("rdma", "resource", "show", "cm_id", "state", "LISTEN")
        return sum("rping" in line for line in ids.splitlines()) >= len(running())

    wait_until(all_listen, PATIENCE)
    return running()


def wait() -> None:
    for server in _servers.values():
        server.wait()


def stop() -> None:
    for server in _servers.values():
        server.terminate()
    wait()
    _servers.clear()


atexit.register(stop)


def _exchanges(source: str, target: str, port: int, size: int) -> bool:
    """rping's exit status does not tell of a broken connection, so its rounds are counted."""
    rping = ("rping", "-c", "-v", "-V", "-C", str(ROUNDS), "-S", str(size), "-p", str(port))
    done, output = attempt("timeout", str(PATIENCE), *rping, "-I", source, "-a", target)
    return done and output.count("ping data:") == ROUNDS


def examine(route: Route, port: int, peer_listens: bool) -> Finding:
    """`peer_listens` says that a listener is known to have been started there."""
    if interface := network.interface_with(route.local):
        ends = (interface.scoped(route.local), interface.scoped(route.peer))
        if _exchanges(*ends, port, SMALL):
            if _exchanges(*ends, port, LARGE):
                return ok(f"{route}: RDMA reads and writes of {LARGE} bytes arrive intact")
            remedy = "give both nodes and every switch between them the same MTU"
            return problem(f"{route}: small RDMA packets get through, but no full ones; {remedy}")
    if not (verdict := network.examine(route, in_use=False)).fine:
        return problem(f"{route}: no RDMA exchange; {verdict.text}")
    remedy = "" if peer_listens else "run 'drbd-rdma probe --listen' on the peer, and "
    remedy += "check the peer's device and any firewall"
    if (own := network.port_for(route.local)) and (version := own.roce_version):
        remedy += f"; this port uses {version}, and the peer's port must use the same"
    return problem(f"{route}: no RDMA exchange; {remedy}")
