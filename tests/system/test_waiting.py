# SPDX-License-Identifier: GPL-2.0-only
"""Whatever a path or a session waits for, the module is idle meanwhile, and goes on when it can."""

import time

import pytest

from lab.cluster import PORT
from lab.idleness import RUNS_PER_PATH, count_runs
from lab.node import each

pytestmark = pytest.mark.stock

# The pauses between attempts reach a second after this many.
SETTLED = 5
DRBDS_CONNECT_INT = {"connect-int": 10}


def occupy_port(node):
    """Starts another program on the node's address and port. Returns what ends it."""
    job = node.start(
        f"""modprobe rdma_ucm; rping -s -P -a {node.ip()} -p {PORT} &
        until [ -e $STOP ]; do sleep 0.1; done; kill $!; wait"""
    )
    node.wait_for("rping", lambda: "rping" in node.run("rdma resource show cm_id state LISTEN"))
    return job.stop


def path_of(cluster, node):
    return cluster.transport(node)[1][0]


def stalled_ms(cluster, node):
    return [int(path["stalled_ms"]) for path in cluster.transport(node)[1]]


def wait_attempts(cluster, node, count):
    wanted = int(path_of(cluster, node)["attempts"]) + count
    node.wait_for("attempts", lambda: int(path_of(cluster, node)["attempts"]) >= wanted, pause=0.3)


def idle_rate(node, paths=1):
    """Job runs for each path and second, which must be few."""
    runs, seconds = count_runs(node, 3)
    assert runs <= RUNS_PER_PATH * paths * seconds
    return runs / seconds / paths


def full(*values):
    return [pytest.param(value, marks=pytest.mark.full) for value in values]


@pytest.mark.parametrize("obstacle", ["no_device", *full("address_gone", "device_deleted")])
def test_a_path_without_its_device_or_address_is_idle_and_then_connects(
    lab, obstacle, record_property
):
    cluster = lab.drbd()
    cluster.configure(net=DRBDS_CONNECT_INT)
    a, address = cluster.a, f"{cluster.a.ip()}/24 dev eth0"
    if obstacle == "no_device":
        a.delete_device()
    elif obstacle == "address_gone":
        a.run(f"ip address delete {address}")
    each(cluster.nodes, cluster.connect)
    if obstacle == "device_deleted":
        cluster.wait_connected()
        a.delete_device()
    a.wait_for_message("no (interface|RDMA device) has the local address")
    wait_attempts(cluster, a, SETTLED)
    rate = idle_rate(a)

    a.run(f"ip address add {address}") if obstacle == "address_gone" else a.add_device()
    seconds = cluster.wait_state(a, connected=True, timeout=10)
    record_property(
        "figure", f"{obstacle}: {rate:.1f} job runs a second, connected {seconds:.1f} s after"
    )


def test_a_path_whose_port_is_taken_is_idle_and_then_listens(lab, record_property):
    cluster = lab.drbd()
    # Only the peer's request can connect the nodes, so that shows that the first node listens.
    cluster.configure(net=DRBDS_CONNECT_INT, mute=cluster.a)
    a = cluster.a
    release = occupy_port(a)
    cluster.connect(a)
    a.wait_for_message("another service has the local port")
    wait_attempts(cluster, a, SETTLED)
    rate = idle_rate(a)

    release()
    start = time.monotonic()
    cluster.connect(cluster.b)
    cluster.wait_state(a, connected=True, timeout=10)
    seconds = time.monotonic() - start
    record_property(
        "figure", f"port_taken: {rate:.1f} job runs a second, connected {seconds:.1f} s after"
    )


@pytest.mark.parametrize("peer", full("down", "unreachable"))
def test_a_path_without_a_peer_is_idle(lab, peer):
    cluster = lab.drbd()
    cluster.configure(net=DRBDS_CONNECT_INT)
    cluster.links[0].cut = peer == "unreachable"
    cluster.connect(cluster.a)
    wait_attempts(cluster, cluster.a, SETTLED)
    idle_rate(cluster.a)


@pytest.mark.parametrize("links", [*full(1), 2])
@pytest.mark.parametrize("link", [*full("whole"), "silent"])
def test_a_session_with_nothing_to_send_or_no_answer_is_idle(lab, link, links):
    cluster = lab.drbd()
    cluster.up(links=links, net={"ping-timeout": 300, "timeout": 600, "ping-int": 120})
    if link == "whole":
        idle_rate(cluster.a, links)
        return
    # DRBD holds back the first write until the peer has answered a ping.
    cluster.a.run("dd if=/dev/zero of=/dev/drbd0 bs=4k count=1 oflag=direct")
    for wire in cluster.links:
        wire.cut = True
    writer = cluster.a.start("dd if=/dev/zero of=/dev/drbd0 bs=1M count=4 oflag=direct")
    cluster.a.wait_for("a stall", lambda: sum(stalled_ms(cluster, cluster.a)) > 0)
    idle_rate(cluster.a, links)
    for wire in cluster.links:
        wire.mend()
    writer.wait()
    cluster.settle()


def test_another_program_at_the_peers_address_is_named_once_and_never_taken_for_up(lab):
    cluster = lab.drbd()
    cluster.configure(net=DRBDS_CONNECT_INT)
    a = cluster.a
    release = occupy_port(cluster.b)
    cluster.connect(a)
    wait_attempts(cluster, a, SETTLED)
    idle_rate(a)
    [line] = a.messages()
    assert "may not be DRBD" in line
    assert cluster.paths_up(a) == 0
    assert "peer_implementation" not in cluster.transport(a)[0]
    assert "conn( Connecting ->" not in a.log()

    release()
    cluster.connect(cluster.b)
    cluster.wait_connected()
