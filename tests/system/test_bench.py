# SPDX-License-Identifier: GPL-2.0-only
"""How the benchmark gives instructions to their owners."""

import pytest

from bench import stacks

KALLSYMS = """\
ffffffff81000100 T memcpy_orig
ffffffff81000200 t handle_softirqs.constprop.0
ffffffff81000300 T irq_poll_softirq
ffffffffc0000100 t receive_Data\t[drbd]
ffffffffc0000200 T drbd_alloc_pages\t[drbd]
ffffffffc0000300 t dtr_recv\t[drbd_transport_rdma]
ffffffffc0000400 t rxe_post_send\t[rdma_rxe]
ffffffffc0000500 d some_table\t[brd]
"""
ADDRESSES = {
    name.partition(".")[0]: int(address, 16) + 8
    for address, _, name, *_ in map(str.split, KALLSYMS.splitlines())
}


@pytest.mark.parametrize(
    ("innermost_first", "owner"),
    [
        ("memcpy_orig dtr_recv receive_Data", stacks.TRANSPORT),
        ("memcpy_orig receive_Data", stacks.DRBD),
        ("memcpy_orig rxe_post_send dtr_recv receive_Data", stacks.DEVICE),
        ("drbd_alloc_pages dtr_recv receive_Data", stacks.TRANSPORT),
        ("drbd_alloc_pages receive_Data", stacks.DRBD),
        ("memcpy_orig handle_softirqs dtr_recv", stacks.OTHER),
        ("irq_poll_softirq handle_softirqs rxe_post_send", stacks.TRANSPORT),
    ],
)
def test_a_sample_belongs_to_its_innermost_owner(innermost_first, owner):
    frames = "".join(f"\t{ADDRESSES[name]:x}\n" for name in innermost_first.split())
    first, second = stacks.Symbols(KALLSYMS).stacks(f"\n{frames}\t    7f00aa\n\n \n{frames}\n")
    assert [frame.function for frame in first] == innermost_first.split()
    assert (stacks.owner_of(first), second) == (owner, first)
    assert stacks.is_copying(first) == innermost_first.startswith("memcpy")
