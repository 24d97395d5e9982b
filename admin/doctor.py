# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma doctor`: checks the module and each configured path."""

import json
import mmap
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from . import AdminError, attempt, modules, run, status
from .modules import FOLDER, TITLES, Module

Address = IPv4Address | IPv6Address
# Whether all is well, and what has been found.
Finding = tuple[bool, str]

REBUILD = "run 'dpkg-reconfigure drbd-transport-rdma', or 'make && make install' in the sources"


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)]


def check_kernel(kernel: str) -> Iterator[Finding]:
    """Checks what would be loaded after a boot into that kernel."""
    drbd, core = Module.find("drbd", kernel), Module.find("rdma_cm", kernel)
    if not drbd or drbd.version.startswith("8."):
        yield False, f"Linux {kernel} has no DRBD 9; install DRBD 9.3.2 or later for it"
        return
    if core and core.file.startswith("/") and core.fields.get("intree") != "Y":
        yield False, f"{core.file} is of a vendor's RDMA stack; only the kernel's own is supported"

    module, wanted = modules.next_to_load(kernel), "c" if modules.MASK.exists() else "rust"
    if module and module.kind == wanted:
        obstacle = module.obstacle(kernel, drbd.version)
        fine = f"Linux {kernel} loads {TITLES[wanted]}, built for its DRBD {drbd.version}"
        yield not obstacle, obstacle or fine
    elif wanted == "c":
        yield False, f"Linux {kernel} lacks {TITLES['c']}; install it, or 'drbd-rdma switch rust'"
    elif (modules.KERNELS / kernel / FOLDER).exists():
        yield False, f"Linux {kernel} passes over {TITLES['rust']}; check /etc/depmod.d; run depmod"
    else:
        outcome = f"falls back to {TITLES['c']}" if module else "has no RDMA transport"
        yield False, f"Linux {kernel} {outcome}, as ours is not built for it; {REBUILD}"


def check_modules() -> Iterator[Finding]:
    running = modules.running_kernel()
    present = [own.parent.name for own in modules.KERNELS.glob("*/kernel")]
    for kernel in dict.fromkeys([running, max([running, *present], key=_numbers)]):
        yield from check_kernel(kernel)
    loaded, module = modules.loaded_kind(), modules.next_to_load(running)
    if module and not modules.installed("c", running):
        yield False, f"{TITLES['c']} is missing, so there is no going back; install DRBD again"
    if loaded and module and loaded != module.kind:
        yield False, f"{TITLES[loaded]} is still loaded; run 'drbd-rdma switch {module.kind}'"
    elif loaded and module and not module.is_loaded():
        builds = f"{modules.loaded_version()}, than is installed, {module.version}"
        yield False, f"another build is loaded, {builds}; run 'drbd-rdma switch rust'"


def check_page_size(size: int = mmap.PAGESIZE) -> Iterator[Finding]:
    if size != 4096:
        yield True, f"pages have {size >> 10} KiB; a peer with {TITLES['c']} must have the same"


@dataclass(frozen=True)
class ConfiguredPath:
    connection: str
    local: Address
    peer: Address


def _address(word: str) -> Address:
    """drbdadm writes `ipv4:192.0.2.1:7789`, or `ipv6:[2001:db8::1]:7789`."""
    return ip_address(word.partition(":")[2].rpartition(":")[0].strip("[]").partition("%")[0])


def parse_commands(commands: str) -> tuple[list[ConfiguredPath], list[str]]:
    """Finds the RDMA paths in the commands of an `up`, and the connections that ask for TLS."""
    names, paths, with_tls = {}, [], []
    for line in commands.splitlines():
        match shlex.split(line):
            case [_, "new-peer", resource, node, *words] if "--transport=rdma" in words:
                options = dict(word.partition("=")[::2] for word in words)
                names[resource, node] = f"{resource} {options.get('--_name', node)}"
                with_tls += [names[resource, node]] * (options.get("--tls") in ("", "yes"))
            case [_, "new-path", resource, node, local, peer] if (resource, node) in names:
                paths.append(ConfiguredPath(names[resource, node], _address(local), _address(peer)))
    return paths, with_tls


@dataclass(frozen=True)
class Port:
    device: str
    state: str
    iwarp: bool


def _infiniband_ports(interface: Path) -> Iterator[Path]:
    """Those of an interface of IP over InfiniBand, or of the ones that a bond is made of."""
    for device in interface.glob("device/infiniband/*"):
        yield from device.glob(f"ports/{int((interface / 'dev_port').read_text()) + 1}")
    for lower in sorted(interface.glob("lower_*")):
        yield from _infiniband_ports(lower)


def find_port(interface: str, classes: Path = Path("/sys/class")) -> Port | None:
    """The RDMA port that serves an interface, a VLAN or a bond. Of several, an active one."""
    by_gid = [
        port
        for port in sorted(classes.glob("infiniband/*/ports/*"))
        if any(_holds(entry, interface) for entry in port.glob("gid_attrs/ndevs/*"))
    ]
    ports = [
        Port(
            port.parents[1].name,
            (port / "state").read_text().split()[-1],
            "RNIC" in (port.parents[1] / "node_type").read_text(),
        )
        for port in by_gid or _infiniband_ports(classes / "net" / interface)
    ]
    return max(ports, key=lambda port: port.state == "ACTIVE") if ports else None


def _holds(entry: Path, interface: str) -> bool:
    try:
        return entry.read_text().strip() == interface
    except OSError:
        # The entry is unused.
        return False


def _answers(local: Address, peer: Address, size: int) -> bool:
    """Whether a ping of this size, with its IP header, gets through in one piece."""
    payload = size - (28 if local.version == 4 else 48)
    options = ("-c", "1", "-w", "2", "-i", "0.5", "-M", "do", "-s", str(payload), "-I", str(local))
    return attempt("ping", *options, str(peer))[0]


def check_addresses(local: Address, peer: Address) -> Finding:
    for link in json.loads(run("ip", "-json", "address")):
        if any(ip_address(entry["local"]) == local for entry in link["addr_info"]):
            interface, mtu = link["ifname"], link["mtu"]
            break
    else:
        return False, f"no interface has {local}; add the address, or correct drbd.conf"

    if not (port := find_port(interface)):
        return False, (
            f"{interface} has no RDMA device; load its adapter's RDMA driver or, for soft-RoCE,"
            f" run 'rdma link add rxe_{interface} type rxe netdev {interface}'"
        )
    device, state = port.device, port.state
    if port.iwarp and modules.MASK.exists():
        return False, f"{device} is an iWARP device, which {TITLES['c']} cannot use"
    if state != "ACTIVE":
        return False, f"the port of {device} is {state}; check the link of {interface}"

    # No RDMA packet is larger than this.
    size = min(mtu, 4096 + 96)
    if _answers(local, peer, size):
        return True, f"{device} on {interface} is active, and packets of {size} bytes get through"
    if _answers(local, peer, 84):
        return False, (
            f"small packets get through, but none of {size} bytes; give {interface}, the peer's"
            f" interface and every switch between them the same MTU ({mtu} here)"
        )
    paths = status.collect(rates=False)["paths"]
    if any(path["state"] == "up" and _address(f":{path['peer']}") == peer for path in paths):
        return True, "the path is up, but pings are filtered, so its MTU could not be checked"
    return False, f"{peer} does not answer a ping; check that it is up, the address and the link"


def check_paths() -> Iterator[Finding]:
    parsed, commands = attempt("drbdadm", "--dry-run", "up", "all")
    if not parsed:
        yield False, f"drbdadm cannot use drbd.conf: {commands}"
        return
    paths, with_tls = parse_commands(commands)
    if not paths:
        yield False, "no connection uses RDMA; set 'transport rdma;' in the net section"
    for connection in with_tls:
        yield False, f"{connection}: RDMA cannot do 'tls yes'; remove that, or use 'transport tcp'"
    # Many resources share few pairs of addresses.
    for local, peer in dict.fromkeys((path.local, path.peer) for path in paths):
        fine, finding = check_addresses(local, peer)
        first, *more = [
            path.connection for path in paths if (path.local, path.peer) == (local, peer)
        ]
        yield fine, f"{first}{f' and {len(more)} more' * bool(more)}: {local} - {peer}: {finding}"


def examine() -> int:
    """Prints the findings, and returns the exit status."""
    problems = 0
    for check in (check_modules, check_page_size, check_paths):
        try:
            for fine, finding in check():
                problems += not fine
                print(f"{'ok' if fine else 'PROBLEM':8}{finding}", flush=True)
        except AdminError as error:
            problems += 1
            print(f"{'PROBLEM':8}{error}")
    return int(problems > 0)
