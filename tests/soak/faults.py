# SPDX-License-Identifier: GPL-2.0-only
"""What the schedule can do. Each fault is a context: it lasts until that is left."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from random import Random

from lab.node import Node

from .herd import Herd


def _ours(herd: Herd, rng: Random) -> Node:
    """Any node, unless that is dead or runs the C transport, which hangs on these faults."""
    node = rng.choice(herd.nodes)
    return node if node.alive and node.runs == "rust" else herd.a


@contextmanager
def _spoil(herd: Herd, links: list[int], **faults: float) -> Iterator[None]:
    for link in links:
        vars(herd.links[link]).update(faults)
    yield
    for link in links:
        herd.links[link].mend()


@contextmanager
def cut_a_link(herd: Herd, rng: Random) -> Iterator[None]:
    with _spoil(herd, [rng.randrange(2)], cut=True):
        yield


@contextmanager
def cut_both_links(herd: Herd, _: Random) -> Iterator[None]:
    with _spoil(herd, [0, 1], cut=True):
        yield


@contextmanager
def delay_packets(herd: Herd, rng: Random) -> Iterator[None]:
    with _spoil(herd, [rng.randrange(2)], delay=rng.uniform(0.005, 0.15)):
        yield


@contextmanager
def drop_packets(herd: Herd, rng: Random) -> Iterator[None]:
    with _spoil(herd, rng.choice([[0], [1], [0, 1]]), loss=rng.uniform(0.002, 0.05)):
        yield


@contextmanager
def remove_a_device(herd: Herd, rng: Random) -> Iterator[None]:
    node, link = _ours(herd, rng), rng.randrange(2)
    node.delete_device(link)
    yield
    if node.alive:
        node.add_device(link)


@contextmanager
def remove_a_path(herd: Herd, rng: Random) -> Iterator[None]:
    node, link = _ours(herd, rng), rng.randrange(2)
    peer = rng.choice([other for other in herd.nodes if other is not node])
    # The last path that is up cannot be removed.
    removed = node.attempt(herd.path_command(node, peer, "del", link))[0] == 0
    yield
    if removed and node.alive:
        node.run(herd.path_command(node, peer, "add", link))


@contextmanager
def reset_a_secondary(herd: Herd, rng: Random) -> Iterator[None]:
    herd.reset(herd.secondary(rng.randrange(2)))
    yield


@contextmanager
def inject_an_adapter_failure(herd: Herd, rng: Random) -> Iterator[None]:
    node = _ours(herd, rng)
    node.fail_adapter(rng.choice([node.device(0), node.device(1), "all"]))
    yield


Fault = Callable[[Herd, Random], AbstractContextManager[None]]

# Resets are rare only because a boot takes long.
WEIGHTS: dict[Fault, int] = {
    cut_a_link: 6,
    cut_both_links: 3,
    delay_packets: 4,
    drop_packets: 4,
    remove_a_device: 4,
    remove_a_path: 4,
    reset_a_secondary: 1,
}


def weights(herd: Herd) -> dict[Fault, int]:
    """Only a profile can fail as an adapter does."""
    return WEIGHTS | ({inject_an_adapter_failure: 6} if herd.adapter else {})
