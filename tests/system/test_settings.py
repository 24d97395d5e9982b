# SPDX-License-Identifier: GPL-2.0-only
"""What drbd.conf can ask for, and what an administrator is told."""

import pytest

from lab.drbd import CHECKED

MEGABYTES = f"--rw=write --bs=1m --size=3m --iodepth=2 {CHECKED}"


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("rcvbuf-size", "10M", "using 2048 KiB for rcvbuf-size 10485760: that is the most"),
        ("rcvbuf-size", "8k", "using 32 KiB for rcvbuf-size 8192: that is the least"),
        ("sndbuf-size", "1000", "using 32 KiB for sndbuf-size 1000: that is the least"),
    ],
    ids=["large-rcvbuf", "small-rcvbuf", "small-sndbuf"],
)
def test_a_buffer_size_out_of_range_is_limited_and_explained(lab, option, value, message):
    cluster = lab.drbd(parameters="extension=off")
    cluster.up(net={option: value})
    cluster.fio(MEGABYTES)
    assert cluster.a.wait_for_message(message)
    assert cluster.connects(cluster.a) == 1


def test_buffer_settings_change_while_connected(lab):
    cluster = lab.drbd()
    cluster.up()
    for node in cluster.nodes:
        cluster.adjust(node, {"max-buffers": 32, "sndbuf-size": "4M"})
    assert cluster.a.wait_for_message("apply from the next connect")
    cluster.fio(MEGABYTES, timeout=10)
    assert cluster.connects(cluster.a) == 1


def test_a_missing_peer_is_reported_once(lab):
    cluster = lab.drbd()
    cluster.configure()
    cluster.connect(cluster.a)
    cluster.a.wait_for("retries", lambda: int(cluster.transport(cluster.a)[1][0]["attempts"]) > 4)
    [message] = cluster.a.messages()
    assert message.startswith(
        "r0 bravo: path 192.0.2.1:7789 - 192.0.2.2:7789: the peer has no RDMA listener"
    )


@pytest.mark.reboot
def test_the_configured_source_address_is_used(lab):
    cluster = lab.drbd()
    for node in cluster.nodes:
        node.run(f"ip address add {node.ip()}0/24 dev eth0")
    cluster.up(address=lambda node, _: f"{node.ip()}0")
    cluster.write()
    assert f"src-addr {cluster.a.ip()}0:" in cluster.a.run(
        "rdma resource show cm_id | grep CONNECT"
    )
