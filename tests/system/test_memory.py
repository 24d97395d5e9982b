# SPDX-License-Identifier: GPL-2.0-only
"""Memory that is scarce: large contiguous pieces, and bounce buffers."""

import dataclasses
import re

import pytest

from lab.node import each

TRACING = "/sys/kernel/debug/tracing"
SLAB_BYTES = 2048


@pytest.mark.stock
@pytest.mark.parametrize("peer", ["rust", pytest.param("c", marks=pytest.mark.full)])
def test_the_largest_buffers_need_no_more_than_32_kib_in_one_piece(lab, peer):
    cluster = lab.drbd("rust", peer)
    cluster.configure(net={"rcvbuf-size": "10M", "sndbuf-size": "10M", "max-buffers": 8000})
    a, event = cluster.a, f"{TRACING}/events/kmem/kmalloc"
    a.run(
        f"echo >{TRACING}/trace; echo 'bytes_req > 16384' >{event}/filter; echo 1 >{event}/enable"
    )
    cluster.join()
    trace = a.run(f"echo 0 >{event}/enable; echo 0 >{event}/filter; cat {TRACING}/trace")
    ours = re.findall(r"(?m)bytes_req=(\d+) .*gfp_flags=(\S*GFP_NOIO\S*|__GFP_RECLAIM\S*)", trace)
    # kvmalloc asks without a warning, and falls back to single pages.
    essential = [int(size) for size, flags in ours if "NOWARN" not in flags]
    assert essential
    assert max(essential) <= 32 << 10


@pytest.mark.reboot
def test_busy_paths_take_a_small_share_of_the_bounce_buffers_and_a_lost_one_returns(
    lab, record_property
):
    """The profile bounces all DMA, through a pool of 8 MiB."""
    pool = 8 << 20
    options = f"{lab.kernel.boot_options} swiotlb={pool // SLAB_BYTES},force,track_hiwater"
    lab.kernel = dataclasses.replace(lab.kernel, boot_options=options)
    cluster = lab.drbd(adapter="sge30")
    cluster.up(links=2, megabytes=8)
    counter = "/sys/kernel/debug/swiotlb/io_tlb_used"

    def read(node, file):
        return int(node.run(f"cat {file}")) * SLAB_BYTES

    idle = each(cluster.nodes, lambda node: read(node, counter))
    stop = cluster.start_writing("--rw=write --bs=1m --iodepth=8")
    cluster.wait_progress()
    cluster.b.wait_for("more buffers", lambda: read(cluster.b, counter) > idle[1] + (256 << 10))
    cluster.links[0].cut = True
    cluster.wait_paths(1)
    cluster.links[0].mend()
    cluster.wait_paths(2)
    cluster.wait_progress()
    stop()
    cluster.settle()
    peaks = each(cluster.nodes, lambda node: read(node, f"{counter}_hiwater"))
    record_property("figure", f"bounce buffers: {idle} bytes idle, {peaks} at most, of {pool}")
    # A lane that is being replaced can be there twice.
    assert all(
        least < peak <= 2 * least + pool // 4 for least, peak in zip(idle, peaks, strict=True)
    )
    assert cluster.connects(cluster.a) == 1
