# SPDX-License-Identifier: GPL-2.0-only
"""What the tests of drbd-rdma share."""

import re
import shlex
import textwrap

import pytest

from admin.resources import Disk, Peer, Resource
from lab import REPO
from lab.drbd import CHECKED
from lab.node import each

ON_INSTALLED_NODES = [pytest.mark.full, pytest.mark.stock, pytest.mark.reboot]
STATES = {
    "U": "UpToDate",
    "O": "Outdated",
    "I": "Inconsistent",
    "D": "Diskless",
    "C": "Diskless",
    "?": "DUnknown",
}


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


def install(cluster, nodes=None):
    """Installs on all nodes, and has drbd-rdma run ahead of whatever else they do.

    A writer fills a guest's only CPU, and would make the tool take ten times as long. Compiling it
    for each run would take seconds.
    """

    def on(node):
        node.install(cluster.build)
        node.run(
            """printf '#!/bin/sh\\nexec nice -n -20 %s "$@"\\n' $(which drbd-rdma) >/tmp/urgently
            install /tmp/urgently /run/bin/drbd-rdma
            python3 -m compileall -q /usr/local/share/drbd-transport-rdma/admin""",
            timeout=60,
        )

    each(nodes or cluster.nodes, on)


def installed(lab, *kinds, parameters="", net=None, **settings):
    cluster = lab.drbd(*kinds, parameters=parameters)
    install(cluster)
    cluster.up(net={"ping-timeout": 30} | (net or {}), **settings)
    return cluster


def allow_ssh(source, targets, link=1):
    """Lets root on one node log in to others by their names."""
    key = source.run(
        "ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519; cat /root/.ssh/*.pub"
    )
    # The server's children inherit its priority, as the tool has it on the first node.
    script = """mkdir -p /root/.ssh /run/sshd; echo '{}' >/root/.ssh/authorized_keys
        nice -n -20 /usr/sbin/sshd -o UsePAM=no -o ListenAddress={}
        cat /etc/ssh/ssh_host_ed25519_key.pub"""
    host_keys = each(targets, lambda node: node.run(script.format(key, node.ip(link))))
    # In an emulator, a key exchange for each command would take most of a test's time.
    options = "ControlMaster auto", "ControlPath /tmp/ssh-%h", "ControlPersist yes"
    options += ("KexAlgorithms curve25519-sha256",)
    source.run(f"printf '%s\\n' {shlex.join(options)} >/root/.ssh/config")
    for node, host_key in zip(targets, host_keys, strict=True):
        source.run(
            f"""echo {node.ip(link)} {node.name} >>/etc/hosts
            echo {node.name} {host_key} >>/root/.ssh/known_hosts
            nice -n -20 ssh {node.name} true >/tmp/ssh 2>&1"""
        )


def transports(node):
    """The transport of each of a node's connections."""
    shown = node.run("cat /sys/kernel/debug/drbd/resources/*/connections/*/transport")
    return re.findall(r"transport_type: (\S+)", shown)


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
