# SPDX-License-Identifier: GPL-2.0-only
"""Loads and settings under which I/O must advance, on one connection and with no complaint."""

import re
import shlex
import time

import pytest

from lab.drbd import CHECKED, DEVICE
from lab.node import each

SCATTER = f"""
import hashlib, mmap, os, random
rng, size = random.Random(1), 4 << 20
pool = mmap.mmap(-1, size)
pool.write(rng.randbytes(size))
device, digest, at = os.open("{DEVICE}", os.O_WRONLY | os.O_DIRECT), hashlib.md5(), 0
while at < size:
    left, parts = min(size - at, 512 << rng.randrange(12)), []
    while left:
        length = min(left, 512 * rng.randint(1, 24))
        start = 512 * rng.randrange((size - length) // 512)
        parts.append(memoryview(pool)[start : start + length])
        digest.update(parts[-1])
        left -= length
    at += os.pwritev(device, parts, at)
print(digest.hexdigest())
"""


def check_undisturbed(cluster):
    cluster.settle()
    assert cluster.connects(cluster.a) == cluster.resources * (len(cluster.nodes) - 1)
    assert not cluster.complaints()


@pytest.mark.full
def test_small_writes_at_a_high_depth_flood_the_control_stream(lab):
    cluster = lab.drbd()
    cluster.up()
    seconds = lab.scale(5, 120)
    cluster.fio(
        f"--rw=randwrite --bs=4k --iodepth=128 --time_based --runtime={seconds}", timeout=200
    )
    check_undisturbed(cluster)


@pytest.mark.stock
def test_a_resync_and_then_deep_sequential_writes_need_no_tuning(lab):
    cluster = lab.drbd()
    cluster.up_to_resync(megabytes=lab.scale(32, 256))
    cluster.settle()
    cluster.a.run("drbdadm primary r0")
    cluster.fio(f"--rw=write --bs=128k --iodepth=64 {CHECKED}")
    check_undisturbed(cluster)


@pytest.mark.stock
@pytest.mark.parametrize("protocol", ["native", pytest.param("plain", marks=pytest.mark.full)])
def test_two_primaries_saturate_the_link_and_both_advance(lab, protocol):
    cluster = lab.drbd(protocol=protocol)
    # The ping at the second node's first write queues behind all data in flight on a slow link.
    cluster.up(net={"allow-two-primaries": "yes", "ping-timeout": 30})
    cluster.b.run("drbdadm primary r0")
    stops = [
        cluster.start_writing(
            f"--rw=write --bs=256k --iodepth=32 --size=8m --offset={8 * node.index}m", node
        )
        for node in cluster.nodes
    ]
    for megabytes in range(4, lab.scale(12, 100), 4):
        cluster.a.wait_for(
            "both writers",
            lambda: min(map(cluster.received, cluster.nodes)) > megabytes << 10,  # noqa: B023
            timeout=15,
        )
    for stop in stops:
        stop()
    check_undisturbed(cluster)


@pytest.mark.full
@pytest.mark.stock
@pytest.mark.parametrize("protocol", ["native", "plain"])
def test_many_writers_and_resends_never_overfill_a_small_send_queue(lab, protocol):
    cluster = lab.drbd(protocol=protocol)
    cluster.up(links=2, net={"sndbuf-size": "32k", "rcvbuf-size": "2M"})
    job = "--rw=randwrite --bsrange=512-64k --iodepth=8 --numjobs=8 --size=2m --offset_increment=2m"
    stop = cluster.start_writing(job)
    cluster.wait_progress()
    if cluster.a.runs == "rust" and protocol == "native":
        cluster.links[0].cut = True
        cluster.wait_paths(1)
    cluster.wait_progress()
    stop()
    cluster.settle()
    assert cluster.connects(cluster.a) == 1
    assert not any("call or an allocation failed" in line for line in cluster.a.complaints())


@pytest.mark.full
@pytest.mark.stock
@pytest.mark.parametrize("protocol", ["native", "plain"])
@pytest.mark.parametrize(
    "net",
    [{"sndbuf-size": "32k", "rcvbuf-size": "32k"}, {"rcvbuf-size": "10M", "max-buffers": 32}],
    ids=["tiny", "beyond-max-buffers"],
)
def test_megabyte_writes_advance_whatever_the_buffers(lab, net, protocol):
    cluster = lab.drbd(protocol=protocol)
    cluster.up(net=net)
    cluster.fio(f"--rw=write --bs=1m --size=8m --iodepth=4 {CHECKED}", timeout=60)
    check_undisturbed(cluster)


@pytest.mark.stock
@pytest.mark.parametrize("peer", ["rust", pytest.param("c", marks=pytest.mark.full)])
def test_writes_from_unaligned_scattered_buffers_land_at_their_offsets(lab, peer):
    cluster = lab.drbd(lab.options.transport, peer)
    cluster.up(megabytes=4)
    written = cluster.a.run(f"python3 -c {shlex.quote(SCATTER)}", timeout=60)
    assert cluster.digests(cluster.b) == [f"{written}  -"]


@pytest.mark.parametrize("server", ["rust", "c"])
@pytest.mark.stock
def test_a_diskless_node_reads_into_an_unaligned_buffer(lab, server):
    cluster = lab.drbd(lab.options.transport, server)
    cluster.up(diskless=[cluster.a])
    job = cluster.fio(f"--rw=write --bs=64k --size=1m --iomem_align=512 {CHECKED}")
    assert job["read"]["io_bytes"] == 1 << 20
    read = cluster.a.run(f"dd if={DEVICE} bs=1M iflag=direct status=none | md5sum")
    assert [read] == cluster.digests(cluster.b)
    # A primary does not let the node with its only data go down.
    cluster.a.run("drbdadm secondary r0")


def test_a_diskless_c_node_reads_whole_pages_from_ours(lab):
    """C takes one message for each page, so this is a test of its own on KERNEL=arm64."""
    cluster = lab.drbd("c", "rust")
    cluster.up(diskless=[cluster.a], megabytes=4)
    cluster.fio(f"--rw=randwrite --bsrange=4k-256k --iodepth=32 --refill_buffers {CHECKED}")
    read = cluster.a.run(f"dd if={DEVICE} bs=1M iflag=direct status=none | md5sum")
    assert [read] == cluster.digests(cluster.b)
    cluster.a.run("drbdadm secondary r0")


@pytest.mark.stock
def test_buffers_grow_under_load_and_shrink_after_it(lab):
    cluster = lab.drbd()
    cluster.up()

    def figure(name, node=cluster.b):
        return int(cluster.transport(node)[1][0][name])

    idle = figure("buffer_bytes")
    stop = cluster.start_writing("--rw=write --bs=1m --iodepth=4")
    cluster.b.wait_for("more buffers", lambda: figure("buffer_bytes") > 4 * idle)
    stop()
    cluster.b.wait_for("fewer buffers", lambda: figure("buffer_bytes") <= idle)
    assert figure("round_trip_us", cluster.a) > 0


@pytest.mark.full
@pytest.mark.stock
def test_a_deeper_queue_never_costs_more_packets_for_each_write(lab):
    """Rates are for the benchmark. On soft-RoCE they go with the packets, which do not drift."""
    cluster = lab.drbd()
    cluster.up()
    costs = []
    for depth in (1, 4, 16, 64, 128):
        before = cluster.a.packets()
        cluster.fio(f"--rw=randwrite --bs=4k --iodepth={depth} --number_ios=2000")
        costs.append((cluster.a.packets() - before) / 2000)
    assert all(cost < 1.2 * min(costs[:index]) for index, cost in enumerate(costs) if index), costs
    check_undisturbed(cluster)


@pytest.mark.full
@pytest.mark.stock
@pytest.mark.reboot
def test_writeback_and_a_reconnect_advance_while_memory_is_being_reclaimed(lab):
    cluster = lab.drbd()
    cluster.up(megabytes=128, net={"ping-timeout": 30})

    def squeeze(node):
        node.run("dd if=/dev/zero of=/dev/ram0 bs=1M count=128 oflag=direct")
        spare = int(re.findall(r"MemAvailable: +(\d+)", node.run("cat /proc/meminfo"))[0])
        node.run(f"mount -t tmpfs -o size=2g hog /mnt; fallocate -l {spare - (48 << 10)}K /mnt/hog")

    def scanned(node):
        return sum(map(int, re.findall(r"pgscan_file (\d+)", node.run("cat /proc/vmstat"))))

    each(cluster.nodes, squeeze)
    before = each(cluster.nodes, scanned)
    # The first node reclaims through DRBD. The second is kept short by reading its own disk.
    reader = cluster.b.start("while [ ! -e $STOP ]; do cat /dev/ram0 >/dev/null; sleep 0.5; done")
    writer = cluster.a.start(f"dd if=/dev/urandom of={DEVICE} bs=1M count=128 conv=fsync")
    cluster.wait_progress()
    cluster.disconnect(cluster.b, force=True)
    cluster.reconnect()
    writer.wait(120)
    reader.stop()
    cluster.settle(180)
    assert all(scanned(node) > old for node, old in zip(cluster.nodes, before, strict=True))


@pytest.mark.full
@pytest.mark.stock
def test_many_resources_write_at_once(lab):
    cluster = lab.drbd()
    cluster.up(resources=lab.scale(8, 40), megabytes=2)
    job = cluster.fio(f"--rw=randwrite --bs=16k --iodepth=128 {CHECKED}")
    assert job["read"]["io_bytes"] == cluster.resources << 21
    check_undisturbed(cluster)


@pytest.mark.full
@pytest.mark.stock
def test_writes_and_bursts_between_idle_gaps_meet_no_false_timeout(lab):
    cluster = lab.drbd()
    cluster.up()
    # Some gaps are longer than ping-int.
    for gap in lab.scale((0.3, 1), (0.1, 0.25, 0.5, 1, 3, 6, 9.9, 11) * 4):
        count = lab.random.choice((1, 200))
        cluster.fio(f"--rw=randwrite --bs=4k --iodepth=32 --number_ios={count}")
        time.sleep(gap)
    check_undisturbed(cluster)
