# SPDX-License-Identifier: GPL-2.0-only
"""What the tests of drbd-rdma share."""

import re
import textwrap

import pytest

from admin.resources import Disk, Peer, Resource
from lab import REPO
from lab.drbd import CHECKED
from lab.node import each

ON_INSTALLED_NODES = [pytest.mark.full, pytest.mark.stock, pytest.mark.reboot]
STATES = {"U": "UpToDate", "I": "Inconsistent", "D": "Diskless", "C": "Diskless", "?": "DUnknown"}


def resource(nodes, net=None, **options):
    """This node, and then its peers. C is a client, ? is away, * is Primary, and t uses TCP."""

    def parts(word):
        role = "Primary" if "*" in word else "Secondary"
        return role, {0: Disk(STATES[word[0]], client=word[0] == "C")}

    own, *others = nodes.split()
    peers = []
    for number, word in enumerate(others, 1):
        role, disks = parts(word)
        state = "Connecting" if word == "?" else "Connected"
        settings = {"transport": "tcp" if "t" in word else "rdma"} | (net or {})
        peers.append(Peer(f"peer{number}", number, role, state, disks, settings))
    options = {key.replace("_", "-"): value for key, value in options.items()}
    return Resource("r0", *parts(own), peers, options)


def install(cluster):
    """Installs on all nodes, and has drbd-rdma run ahead of whatever else they do.

    A writer fills a guest's only CPU, and would make the tool take ten times as long.
    """

    def on(node):
        node.install(cluster.build)
        node.run(
            """printf '#!/bin/sh\\nexec nice -n -20 %s "$@"\\n' $(which drbd-rdma) >/tmp/urgently
            install /tmp/urgently /run/bin/drbd-rdma"""
        )

    each(cluster.nodes, on)


def installed(lab, *transports, parameters="", net=None, **settings):
    cluster = lab.drbd(*transports, parameters=parameters)
    install(cluster)
    cluster.up(net={"ping-timeout": 30} | (net or {}), **settings)
    return cluster


def loaded(node):
    return "rust" if "rdma (rust-" in node.run("cat /proc/drbd") else "c"


def failure(node, command):
    status, output = node.attempt(command, timeout=90)
    assert status == 1, output
    return output


def keep_busy(node, device):
    """Makes and mounts a file system. fio checks what it writes, and fails on any I/O error."""
    folder = f"/mnt/{device.rpartition('/')[2]}"
    node.run(f"mkfs.ext4 -q -E nodiscard {device}; mkdir {folder}; mount {device} {folder}")
    return node.start(
        f"""fio --name=busy --directory={folder} --nrfiles=4 --size=8m --rw=randwrite --bs=16k \\
            --fsync=8 --direct=1 --rate=512k {CHECKED} --verify_backlog=32 --time_based \\
            --runtime=1d --trigger-file=$STOP --aux-path=/tmp --eta=never
        umount {folder}"""
    )


def manual(page, heading):
    """The blocks of code from this heading of a page of the manual on."""
    _, text = (REPO / f"docs/{page}.md").read_text().split(f"# {heading}\n")
    blocks = re.findall(r"(?ms)^ *```\w+\n(.*?)\n *```", text)
    return [textwrap.dedent(block) for block in blocks]
