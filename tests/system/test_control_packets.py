# SPDX-License-Identifier: GPL-2.0-only
"""DRBD gets only whole control packets, and none for which it would call a null pointer."""

PINGS = (0x13, 0x14)
# P_DATA, an unused number, and P_PEERS_IN_SYNC, which has a handler and needs a payload.
SOME = (0x00, 0x37, 0x41)
# All of DRBD's table, and the first numbers that DRBD 9.3.3 does not know.
EVERY = [number for number in range(0x5C) if number not in PINGS]
FIRST_UNKNOWN = 0x5A


def test_an_injected_control_packet_without_a_payload_ends_only_the_connection(lab):
    cluster = lab.drbd(testing=True)
    cluster.up(net={"ping-int": 1})
    a = cluster.a
    for turn, number in enumerate(lab.scale(SOME, EVERY)):
        errors = int(cluster.transport(a)[1][0]["protocol_errors"])
        cluster.b.inject("control", number)
        a.wait_for("the next connection", lambda: cluster.connects(a) == turn + 2)  # noqa: B023
        cluster.settle()
        refused = int(cluster.transport(a)[1][0]["protocol_errors"]) - errors
        assert refused == (number < FIRST_UNKNOWN), hex(number)
        if turn == 0:
            [line] = a.messages("err")
            assert "a control packet that DRBD cannot handle" in line
    cluster.write()


def test_a_control_packet_that_is_sent_in_two_parts_is_delivered_whole(lab):
    """The stand-in logs an assertion if it gets a part of a packet."""
    cluster = lab.standin()
    cluster.up()
    for node in cluster.nodes:
        cluster.split_acknowledgements(node)
    cluster.write()
    assert cluster.connects(cluster.a) == 1
