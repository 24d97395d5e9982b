# SPDX-License-Identifier: GPL-2.0-only
"""Setting up a connection: races, strangers and injected failures."""

import time

import pytest

from lab.cluster import PORT
from lab.node import each


@pytest.mark.stock
def test_nodes_that_connect_at_the_same_instant_agree(lab):
    cluster = lab.drbd()
    cluster.configure(links=2)
    for _ in range(lab.scale(4, 200)):
        for link in cluster.links:
            link.delay = lab.random.choice((0, 0.002, 0.01, 0.04))
        each(cluster.nodes, cluster.connect)
        cluster.wait_connected(timeout=10)
        cluster.wait_paths(2)
        if cluster.a.runs == "rust":
            cluster.a.wait_for(
                "one queue pair for each path",
                lambda: [node.census()["queue_pairs"] for node in cluster.nodes] == [2, 2],
            )
            roles = {cluster.transport(node)[0]["resolver"] for node in cluster.nodes}
            assert roles == {"yes", "no"}
        each(cluster.nodes, lambda node: cluster.disconnect(node, force=True))


@pytest.mark.stock
def test_a_connection_comes_up_though_the_last_message_of_its_handshake_is_lost(lab):
    cluster = lab.drbd()
    lost = []

    def is_ready_to_use(frame):
        # The opcode of a RoCE datagram, and that attribute of the connection manager.
        if found := frame[42:43] == b"\x64" and frame[78:80] == b"\x00\x14":
            lost.append(frame)
        return found

    cluster.links[0].drops = is_ready_to_use
    cluster.up()
    cluster.write()
    assert lost
    assert not any(node.complaints() for node in cluster.nodes)


@pytest.mark.stock
@pytest.mark.parametrize("family", ["ipv4", pytest.param("ipv6", marks=pytest.mark.full)])
def test_a_stranger_is_refused_and_named(lab, family):
    def ip(node):
        return node.ip() if family == "ipv4" else node.ip6()

    def endpoint(node):
        return f"{ip(node)}:{PORT}" if family == "ipv4" else f"ipv6:[{ip(node)}]:{PORT}"

    cluster = lab.drbd()
    a, stranger = cluster.a, cluster.outsider()
    cluster.up(address=lambda node, _: ip(node))
    stop = cluster.start_writing()
    before = a.run("rdma resource show cm_id")
    stranger.run(
        f"""drbdsetup new-resource r0 2
        drbdsetup new-peer r0 0 --_name=alfa --transport=rdma --protocol=C --connect-int=1
        drbdsetup new-path r0 0 {endpoint(stranger)} {endpoint(a)}
        drbdsetup connect r0 0"""
    )
    stranger.wait_for("retries", lambda: int(cluster.transport(stranger)[1][0]["attempts"]) > 3)
    cluster.down(stranger)
    if a.runs == "rust":
        assert stranger.wait_for_message("the peer does not expect this local address")
        [complaint] = a.complaints()
        assert f"refused {ip(stranger)} on " in complaint
        assert f"which expects {ip(cluster.b)};" in complaint
    a.wait_for("the requests to go", lambda: a.run("rdma resource show cm_id") == before, 5)
    cluster.wait_progress()
    stop()
    cluster.settle()
    assert cluster.connects(a) == 1


@pytest.mark.full
@pytest.mark.parametrize(("site", "steps"), [("allocation", 20), ("setup", 12)])
def test_an_injected_failure_of_each_first_step_under_drbd_is_undone(lab, site, steps):
    """The KUnit suite `injection` goes on to the last step, but without DRBD above."""
    cluster = lab.drbd(testing=True)
    cluster.configure(net={"connect-int": 1})
    a = cluster.a
    cluster.connect(cluster.b)
    for nth in range(1, steps + 1, lab.scale(4, 1)):
        a.run("drbdsetup del-peer --force r0 1")
        a.inject(site, nth)
        # A failure in one of its commands is the administrator's to repeat.
        a.run("drbdadm adjust r0 || drbdadm adjust r0")
        cluster.wait_connected()
        assert a.has_injected()


@pytest.mark.stock
@pytest.mark.full
def test_the_death_of_an_idle_peer_is_noticed_by_the_next_ping(lab):
    cluster = lab.drbd()
    ping_int = lab.scale(3, 10)
    cluster.up(net={"ping-int": ping_int})
    time.sleep(1)
    cluster.b.check_log()
    cluster.b.kill()
    ping_timeout = cluster.ping_timeout() / 10
    cluster.wait_state(cluster.a, connected=False, timeout=ping_int + ping_timeout + 1)
