# SPDX-License-Identifier: GPL-2.0-only
"""Runs in a guest: asks DRBD for `tls yes` on a connection, as a newer drbdsetup would.

Usage: ask_for_tls.py RESOURCE PEER_NODE_ID
"""

import socket
import struct
import sys

NETLINK_GENERIC, NESTED = 16, 0x8000
CONTROLLER, GET_FAMILY, FAMILY_ID, FAMILY_NAME = 16, 3, 1, 2
CHANGE_NET_OPTIONS, CONTEXT, RESOURCE, PEER, NET_CONF, TLS = 29, 2, 2, 6, 5, 38


def attribute(kind, value):
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def request(family, command, body):
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as link:
        link.send(struct.pack("IHHIIBBxx", 20 + len(body), family, 1, 0, 0, command, 2) + body)
        return link.recv(1 << 16)


answer = request(CONTROLLER, GET_FAMILY, attribute(FAMILY_NAME, b"drbd\0"))
[drbd] = struct.unpack_from("H", answer, answer.index(struct.pack("HH", 6, FAMILY_ID), 20) + 4)
context = attribute(RESOURCE, sys.argv[1].encode() + b"\0")
context += attribute(PEER, struct.pack("I", int(sys.argv[2])))
options = attribute(NESTED | NET_CONF, attribute(TLS, b"\1"))
no_minor = struct.pack("iI", -1, 0)
request(drbd, CHANGE_NET_OPTIONS, no_minor + attribute(NESTED | CONTEXT, context) + options)
