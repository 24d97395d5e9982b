# SPDX-License-Identifier: GPL-2.0-only
"""What drbd.conf can ask for, and what an administrator is told."""

from xml.etree import ElementTree

import pytest

from lab.drbd import CHECKED
from lab.guest import in_guest
from lab.node import each

MEGABYTES = f"--rw=write --bs=1m --size=3m --iodepth=2 {CHECKED}"


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("rcvbuf-size", "10M", "using 8000 KiB for rcvbuf-size 10485760: that is the most"),
        ("rcvbuf-size", "8k", "using 32 KiB for rcvbuf-size 8192: that is the least"),
        ("sndbuf-size", "1000", "using 32 KiB for sndbuf-size 1000: that is the least"),
    ],
    ids=["large-rcvbuf", "small-rcvbuf", "small-sndbuf"],
)
def test_a_buffer_size_out_of_range_is_limited_and_explained(lab, option, value, message):
    cluster = lab.drbd(protocol="plain")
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


@pytest.mark.stock
def test_timeouts_change_while_connected(lab):
    """The first settings leave a cut path alone for 30 seconds, and the second for 3."""
    cluster = lab.drbd()
    cluster.up(links=2, net={"ping-timeout": 300, "timeout": 600})
    for node in cluster.nodes:
        cluster.adjust(node, {"ping-timeout": 15, "timeout": 60})
    assert cluster.a.wait_for_message("the new ping-timeout applies now")
    cluster.links[0].cut = True
    cluster.wait_paths(1)
    cluster.write()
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


@pytest.mark.full
@pytest.mark.parametrize(
    ("mistake", "edit"),
    [("uses this port", "s/:7789/:7790/g"), ("set to tcp", "s/transport rdma/transport tcp/")],
    ids=["port", "tcp"],
)
def test_a_peer_that_listens_elsewhere_is_reported_with_the_likely_causes(lab, mistake, edit):
    cluster = lab.drbd()
    a, b = cluster.nodes
    cluster.configure()
    cluster.down(b)
    b.run(f"insmod {in_guest(lab.need_drbd())}/drbd_transport_tcp.ko")
    b.run(f"sed -i '{edit}' /etc/drbd.conf; drbdadm up r0")
    cluster.connect(a)
    assert mistake in a.wait_for_message("the peer has no RDMA listener on that port")
    cluster.down(b)
    b.run("until rmmod drbd_transport_tcp; do sleep 0.1; done")


@pytest.mark.full
@pytest.mark.reboot
def test_a_wrong_peer_address_gets_one_line_on_each_node(lab):
    cluster = lab.drbd()
    a, b = cluster.nodes
    cluster.configure()
    cluster.down(a)
    a.run(f"sed -i 's/{b.ip()}:/192.0.2.9:/' /etc/drbd.conf; drbdadm up r0")
    a.wait_for("its listener", lambda: "LISTEN" in a.run("rdma resource show cm_id"))
    cluster.connect(b)
    a.wait_for_message("path .* - 192.0.2.9:7789: nobody answers for the peer's address")
    b.wait_for("retries", lambda: int(cluster.transport(b)[1][0]["attempts"]) > 4)
    [refusal] = [line for line in a.messages() if "refused" in line]
    assert refusal.startswith(
        f"r0 bravo: refused {b.ip()} on {a.ip()}:7789, which expects 192.0.2.9;"
    )
    [complaint] = b.messages()
    assert "the peer does not expect this local address" in complaint


@pytest.mark.stock
@pytest.mark.reboot
def test_nodes_with_different_mtus_agree_on_the_smaller(lab):
    cluster = lab.drbd()
    a, b = cluster.nodes
    b.run("ip link set eth0 mtu 1500")
    cluster.links[0].largest_frame = 1514
    # A request with the smaller MTU is simply accepted, so it must not come first.
    cluster.configure(mute=b)
    each(cluster.nodes, cluster.connect)
    b.wait_for_message("the peer's RDMA MTU is 4096 and ours 1024")
    a.wait_for_message("the peer's MTU is smaller than ours")
    cluster.mute = None
    cluster.adjust(b)
    cluster.wait_connected()
    cluster.promote()
    cluster.fio(MEGABYTES)
    assert [cluster.transport(node)[1][0]["mtu"] for node in cluster.nodes] == ["1024"] * 2
    assert cluster.connects(a) == 1


@pytest.mark.full
@pytest.mark.stock
@pytest.mark.reboot
def test_the_mtu_of_a_vlan_counts_and_not_that_of_its_device(lab):
    cluster = lab.drbd()
    for node, mtu in zip(cluster.nodes, (9000, 1500), strict=True):
        node.run(
            f"""ip address flush eth0; ip link add vlan link eth0 mtu {mtu} up type vlan id 5
            ip address add {node.ip()}/24 dev vlan"""
        )
    cluster.configure(mute=cluster.b)
    each(cluster.nodes, cluster.connect)
    assert cluster.b.wait_for_message("the peer's RDMA MTU is 4096 and ours 1024")


@pytest.mark.stock
@pytest.mark.parametrize(("dialler", "carried"), [(0, 106), (1, 0)])
def test_the_type_of_service_that_packets_carry_is_shown(lab, dialler, carried):
    cluster = lab.drbd()
    a, b = cluster.nodes
    a.unload()
    cluster.parameters = "tos=106"
    cluster.load(a, "rust")
    cluster.up(mute=cluster.nodes[1 - dialler])
    seen = set()

    def note(frame):
        # RoCE over IPv4, and no datagram of the connection manager.
        if frame[36:38] == (4791).to_bytes(2) and frame[42] < 0x20:
            seen.add(frame[15] >> 2)

    cluster.links[0].drops = note
    cluster.write()
    assert seen == {carried >> 2}
    shown = [cluster.transport(node)[1][0]["tos"] for node in (a, b)]
    assert shown == [str(carried), str(carried or "default")]
    assert any("carry tos 0 and not 106" in line for line in a.complaints()) == (not carried)


@pytest.mark.full
@pytest.mark.stock
def test_a_switch_that_drops_large_frames_makes_the_mtu_the_suspect(lab):
    cluster = lab.drbd()
    cluster.links[0].largest_frame = 1514
    cluster.up(net={"ping-int": 2})
    stop = cluster.start_writing()
    assert cluster.a.wait_for_message("large ones never did; check the MTU")
    stop()
    cluster.links[0].mend()
    cluster.settle()


def test_tls_is_refused_rather_than_sent_in_the_clear(lab):
    """Debian's drbd-utils does not know the option, so this sends DRBD's netlink request itself."""
    cluster = lab.drbd()
    cluster.configure()
    a = cluster.a
    ask = "python3 -BS /src/tests/system/ask_for_tls.py {} {}".format
    for request, peer in (("net-options r0 1", "bravo"), ("new-peer r0 2", "newcomer")):
        assert a.run(ask(request, "yes")) == "refused"
        assert a.wait_for_message(f"r0 {peer}: refusing 'tls yes': RDMA traffic would not be")
        assert a.run(ask(request, "no")) == "accepted"


def limits_of(node):
    """What drbdadm accepts for the options that a transport has to do with."""
    options = ElementTree.fromstring(node.run("drbdsetup xml-help net-options"))
    names = "sndbuf-size rcvbuf-size max-buffers timeout ping-timeout ping-int connect-int"
    return {
        name: [options.findtext(f"option[@name='{name}']/{end}") for end in ("min", "max")]
        for name in names.split()
    }


@pytest.mark.full
@pytest.mark.stock
@pytest.mark.parametrize("protocol", ["native", "plain"])
def test_writes_are_replicated_at_every_limit_of_the_options(lab, protocol):
    cluster = lab.drbd(protocol=protocol)
    cluster.up(megabytes=4)
    usual, limits = dict(cluster.net), limits_of(cluster.a)
    # For a buffer, 0 means the default.
    limits |= {name: [1, limits[name][1]] for name in ("sndbuf-size", "rcvbuf-size")}
    cases = [{name: value} for name, values in limits.items() for value in values]
    cases += [{name: values[end] for name, values in limits.items()} for end in (0, 1)]
    for case in cases:
        cluster.net = usual | case
        each(cluster.nodes, lambda node: cluster.disconnect(node, force=True))
        each(cluster.nodes, cluster.adjust)
        cluster.settle()
        cluster.fio(f"--rw=randwrite --bsrange=4k-128k --size=1m --iodepth=2 {CHECKED}", timeout=30)
        cluster.settle()
        cluster.check_data()


@pytest.mark.stock
def test_tracepoints_follow_a_path_through_a_stall_and_a_loss(lab):
    cluster = lab.drbd()
    a, tracing = cluster.a, "/sys/kernel/debug/tracing"
    a.run(f"echo >{tracing}/trace; echo 1 >{tracing}/events/drbd_rdma/enable")
    cluster.up()
    stop = cluster.start_writing()
    cluster.wait_progress()
    cluster.rack.stall(1)
    stop()
    cluster.disconnect(cluster.b, force=True)
    cluster.wait_state(a, connected=False)
    trace = a.run(f"cat {tracing}/trace")
    for event, detail in {
        "dial": "attempt 1",
        "up": "up on rxe0, with failover",
        "stall": "no acknowledgement for 500 ms",
        "fail": "closed by the peer",
        "down": "down",
    }.items():
        assert (
            f"drbd_rdma_{event}: r0 bravo: path {a.ip()}:7789 - 192.0.2.2:7789: {detail}" in trace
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


@pytest.mark.stock
@pytest.mark.parametrize("kib", [1056, pytest.param(8192, marks=pytest.mark.full)])
def test_a_c_peer_with_equal_pages_and_unusual_buffers_connects(lab, kib):
    """With 1056 KiB it has the data window of 16 KiB pages, and with 8 MiB their control window."""
    cluster = lab.drbd("rust", "c")
    cluster.configure(net={"max-buffers": 8000})
    cluster.b.run(f"drbdsetup net-options r0 0 --rcvbuf-size={kib}k")
    cluster.join()
    # Its first grant is half of that, in blocks, and the handshake has used a few of those.
    assert kib // 8 - 20 < int(cluster.transport(cluster.a)[1][0]["data_credits"]) <= kib // 8
    cluster.promote()
    cluster.write()
    assert not cluster.a.messages("err")
