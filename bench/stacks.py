# SPDX-License-Identifier: GPL-2.0-only
"""Decides whose work a sampled call stack is: the transport's, DRBD's or the software device's."""

import bisect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

TRANSPORT, DRBD, DEVICE, DISK, OTHER = ("transport", "DRBD", "soft-RoCE", "RAM disk", "other")

OWNERS = {
    "drbd_transport_rdma": TRANSPORT,
    "drbd_transport_tcp": TRANSPORT,
    "drbd": DRBD,
    "rdma_rxe": DEVICE,
    "brd": DISK,
}
# A transport has to call these functions of DRBD, so they count as its own work.
CALLED_BY_TRANSPORTS = re.compile(r"(__)?drbd_alloc_pages|drbd_bio_add_page|drbd_free_page")
# The bottom halves that run here only for a transport: ours, the C transport's and TCP's.
TRANSPORT_BOTTOM_HALVES = re.compile(
    r"workqueue_softirq_action|bh_worker|irq_poll_softirq|net_rx_action"
)
# The frames beyond one of these belong to the work that was interrupted.
INTERRUPTS = re.compile(r"handle_softirqs|asm_sysvec_\w+|asm_common_interrupt")
COPIES = re.compile(r"_*memcpy\w*|_*memmove|rep_movs_alternative")


@dataclass(frozen=True)
class Frame:
    function: str
    # This is empty for the kernel itself.
    module: str = ""
    offset: int = 0


class Symbols:
    """The functions in a guest's `/proc/kallsyms`."""

    def __init__(self, kallsyms: str) -> None:
        found = re.findall(r"(?m)^(\w+) [tTwW] (\S+)(?:\t\[(\w+)\])?", kallsyms)
        self._functions = sorted((int(start, 16), name, module) for start, name, module in found)
        self._starts = [start for start, _, _ in self._functions]

    def frame(self, address: int) -> Frame:
        start, name, module = self._functions[bisect.bisect_right(self._starts, address) - 1]
        # A compiler adds a suffix to the name of a function that it has split or specialised.
        return Frame(name.partition(".")[0], module, address - start)

    def stacks(self, script: str) -> Iterator[list[Frame]]:
        """The kernel's frames in each sample of `perf script -F ip`, with the innermost first."""
        for sample in re.split(r"\n\s*\n", script.strip()):
            addresses = (int(word, 16) for word in sample.split())
            if stack := [self.frame(address) for address in addresses if address >> 63]:
                yield stack


def owner_of(stack: Sequence[Frame]) -> str:
    """The innermost frame with an owner decides. So an owner pays for its calls to the kernel."""
    for frame in stack:
        if INTERRUPTS.fullmatch(frame.function):
            break
        if TRANSPORT_BOTTOM_HALVES.fullmatch(frame.function):
            return TRANSPORT
        if frame.module in OWNERS and not CALLED_BY_TRANSPORTS.fullmatch(frame.function):
            return OWNERS[frame.module]
    return OTHER


def is_copying(stack: Sequence[Frame]) -> bool:
    return bool(COPIES.fullmatch(stack[0].function))
