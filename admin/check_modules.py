# SPDX-License-Identifier: GPL-2.0-only
"""Whether the right module is loaded, and would be after a reboot."""

import mmap
from collections.abc import Iterator

from . import fallback, modules, options
from .findings import Finding, Level, ok, problem, warning
from .modules import FOLDER, TITLES, Module

REBUILD = (
    "run 'dpkg-reconfigure drbd-transport-rdma', or 'dnf reinstall drbd-transport-rdma', or"
    " 'make && make install' in the sources, or install the binary package for that kernel"
)


def _of_module(module: Module, kernel: str, drbd: str) -> Iterator[Finding]:
    faults = options.faults(kernel) if module.kind == "rust" else []
    if obstacle := module.obstacle(kernel, drbd):
        faults.append((True, obstacle))
    yield from (problem(text) if fatal else warning(text) for fatal, text in faults)
    if not faults:
        yield ok(f"Linux {kernel} loads {TITLES[module.kind]}, built for its DRBD {drbd}")


def of_kernel(kernel: str) -> Iterator[Finding]:
    """Checks what would be loaded after a boot into that kernel."""
    drbd = Module.find("drbd", kernel)
    if not drbd or drbd.version.startswith("8."):
        yield problem(f"Linux {kernel} has no DRBD 9; install DRBD 9.3.2 or later for it")
        return

    module, wanted = modules.next_to_load(kernel), modules.chosen()
    if module and module.kind == wanted:
        yield from _of_module(module, kernel, drbd.version)
    elif wanted == "c":
        remedy = "install it, or run 'drbd-rdma switch rust'"
        yield problem(f"Linux {kernel} lacks {TITLES['c']}; {remedy}")
    elif (modules.KERNELS / kernel / FOLDER).exists():
        remedy = "check /etc/depmod.d, and run depmod"
        yield problem(f"Linux {kernel} has {TITLES['rust']}, but would not load it; {remedy}")
    else:
        outcome = f"falls back to {TITLES['c']}" if module else "has no RDMA transport"
        yield problem(
            f"Linux {kernel} {outcome}, because the Rust transport is not built for this kernel;"
            f" {REBUILD}"
        )


def of_the_loaded_drbd(name: str = modules.NAME) -> Iterator[Finding]:
    """Whether a transport would load now. After an upgrade, the old DRBD runs until a reboot."""
    kernel, loaded = modules.running_kernel(), modules.loaded_version("drbd")
    installed = Module.find("drbd", kernel)
    if loaded and installed and loaded != installed.version:
        text = f"DRBD {loaded} is loaded, but {installed.version} is installed"
        if modules.loaded_version(name):
            yield warning(f"{text}; reboot this node to finish the upgrade")
        else:
            yield problem(f"{text}, so {name} would not load; reboot this node first")


def of_page_size(size: int = mmap.PAGESIZE) -> Iterator[Finding]:
    if size != 4096:
        yield ok(f"pages have {size >> 10} KiB; a peer with {TITLES['c']} needs the same size")


def check() -> Iterator[Finding]:
    running = modules.running_kernel()
    for kernel in dict.fromkeys([running, modules.newest_kernel()]):
        yield from of_kernel(kernel)
    yield from of_the_loaded_drbd()
    loaded, module = modules.loaded_kind(), modules.next_to_load(running)
    if module and not modules.installed("c", running):
        yield problem(
            f"{TITLES['c']} is missing, so this node cannot go back to it; install DRBD again"
        )
    if reason := fallback.reason():
        remedy = "see 'dmesg', fix the cause, and run 'drbd-rdma switch rust'"
        yield problem(f"this node has fallen back to {TITLES['c']}, because {reason}; {remedy}")
    elif loaded and module and loaded != module.kind:
        yield warning(f"{TITLES[loaded]} is still loaded; run 'drbd-rdma switch {module.kind}'")
    elif loaded and module and not module.is_loaded():
        builds = f"{modules.loaded_version()} (installed: {module.version})"
        yield warning(f"another build is loaded: {builds}; run 'drbd-rdma switch rust'")
    yield from of_page_size()


def obstacles(transport: str) -> list[str]:
    """Why this node could not load the module for "rdma" or "tcp" now, or after a reboot."""
    kernel = modules.running_kernel()
    if transport == "rdma":
        found = [*of_kernel(kernel), *of_the_loaded_drbd()]
    elif Module.find(modules.TCP, kernel):
        found = [*of_the_loaded_drbd(modules.TCP)]
    else:
        return ["DRBD's TCP transport is not installed"]
    return [str(finding) for finding in found if finding.level == Level.PROBLEM]
