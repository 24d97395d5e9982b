# SPDX-License-Identifier: GPL-2.0-only
"""Runs in a guest: asks DRBD for `tls yes`, as a newer drbdsetup would, and prints its answer.

Usage: ask_for_tls.py net-options|new-peer RESOURCE PEER_NODE_ID yes|no
"""

import socket
import struct
import sys

NETLINK_GENERIC, NESTED = 16, 0x8000
CONTROLLER, GET_FAMILY, FAMILY_ID, FAMILY_NAME = 16, 3, 1, 2
COMMANDS = {"net-options": 29, "new-peer": 44}
CONTEXT, RESOURCE, PEER, NET_CONF, NAME, TRANSPORT, TLS = 2, 2, 6, 5, 31, 35, 38
NO_ERROR = 101


def attribute(kind, value):
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def request(family, command, body):
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as link:
        link.send(struct.pack("IHHIIBBxx", 20 + len(body), family, 1, 0, 0, command, 2) + body)
        return link.recv(1 << 16)


command, resource, peer, tls = sys.argv[1:]
answer = request(CONTROLLER, GET_FAMILY, attribute(FAMILY_NAME, b"drbd\0"))
[drbd] = struct.unpack_from("H", answer, answer.index(struct.pack("HH", 6, FAMILY_ID), 20) + 4)
context = attribute(RESOURCE, resource.encode() + b"\0")
context += attribute(PEER, struct.pack("I", int(peer)))
options = attribute(TLS, bytes([tls == "yes"]))
if command == "new-peer":
    options += attribute(NAME, b"newcomer\0") + attribute(TRANSPORT, b"rdma\0")
no_minor = struct.pack("iI", -1, 0)
body = no_minor + attribute(NESTED | CONTEXT, context) + attribute(NESTED | NET_CONF, options)
answer = request(drbd, COMMANDS[command], body)
family, code = struct.unpack_from("4xH18xi", answer)
print("malformed" if family != drbd else "accepted" if code == NO_ERROR else "refused")
