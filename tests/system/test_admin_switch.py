# SPDX-License-Identifier: GPL-2.0-only
"""drbd-rdma switch, on nodes where both transports are installed."""

import json
import re

from administering import ON_INSTALLED_NODES, failure, installed, keep_busy, loaded

from lab.drbd import DEVICE
from lab.modules import NAME
from lab.node import each

pytestmark = ON_INSTALLED_NODES

# Runs a command on a terminal, types Ctrl-C once the work has begun, and then closes the terminal.
TERMINAL = r"""
import os, pty, sys
child, terminal = pty.fork()
if not child:
    os.execvp(sys.argv[1], sys.argv[1:])
seen = b""
while b"Removing" not in seen:
    seen += os.read(terminal, 1000)
os.write(terminal, b"\x03")
while b"finishing first" not in seen:
    seen += os.read(terminal, 1000)
os.close(terminal)
print(seen.decode())
print("exit status", os.waitstatus_to_exitcode(os.wait()[1]))
"""


def switch(cluster, node, transport):
    output = node.run(f"drbd-rdma switch --yes {transport}", timeout=90)
    node.runs = loaded(node)
    assert node.runs == transport
    assert node.run(f"modinfo -F version {NAME}").startswith("rust-") == (transport == "rust")
    cluster.settle()
    return output


def test_a_busy_file_system_goes_from_c_to_ours_and_back(lab):
    cluster = installed(lab, "c", "c", megabytes=32)
    a, b = cluster.nodes
    writer = keep_busy(a, DEVICE)
    cluster.wait_progress()
    for transport in ("rust", "c"):
        for node in (b, a):
            plan = switch(cluster, node, transport)
            assert f"disconnect and remove r0:{cluster.nodes[1 - node.index].name}" in plan
            assert ("writes to r0 reach no RDMA peer" in plan) == (node is a)
            cluster.wait_progress()
    assert not writer.done()
    assert "err= 0" in writer.stop()
    cluster.settle()
    assert "I/O error" not in a.log()
    assert cluster.digests(a) == cluster.digests(b)
    b.run("e2fsck -fn /dev/ram0")


def test_switch_asks_at_a_terminal(lab):
    cluster = installed(lab, "c", "rust")
    a = cluster.a
    a.run("mkdir /dev/pts; mount -t devpts pts /dev/pts")
    answer = "echo {} | script -qec 'drbd-rdma switch rust' /dev/null".format

    (pending,) = re.findall("WARNING.*loaded.*", a.run("drbd-rdma doctor"))
    assert "C transport is still loaded" in pending
    assert re.search(r"(?s)The plan:.*Go ahead\?.*nothing was changed", failure(a, answer("")))
    assert (loaded(a), cluster.connects(a)) == ("c", 1)

    assert "now uses the Rust transport" in a.run(answer("y"), timeout=90)
    a.runs = loaded(a)
    assert a.runs == "rust"
    a.run("drbdadm wait-sync all")
    assert "PROBLEM" not in a.run("drbd-rdma doctor")


def test_switch_refuses_while_a_node_depends_on_its_peer(lab):
    cluster = installed(lab)
    a, b = cluster.nodes
    command = "drbd-rdma switch --yes c"

    a.run("drbdadm detach r0")
    assert "this node depends on a peer for data" in failure(a, command)
    assert "alfa is Diskless, and depends on this node for the data" in failure(b, command)
    a.run("drbdadm attach r0")
    cluster.settle()

    cluster.options = "quorum majority;"
    each(cluster.nodes, cluster.adjust)
    assert "depends on its peers for the quorum" in failure(a, command)
    assert "alfa is Primary, and depends on this node for the quorum" in failure(b, command)

    cluster.options = ""
    cluster.adjust(a)
    cluster.write_config(b)
    assert "the running configuration differs from drbd.conf" in failure(b, command)

    assert "add --yes" in failure(a, "drbd-rdma switch c")
    assert "The plan:" in a.run("drbd-rdma switch --dry-run c")
    a.run("echo 1 >/sys/module/module/parameters/sig_enforce")
    assert "only loads modules that are signed with a trusted key" in failure(a, command)

    assert [cluster.connects(node) for node in cluster.nodes] == [1, 1]
    assert [loaded(node) for node in cluster.nodes] == ["rust", "rust"]
    assert not a.run("ls /etc/depmod.d 2>&- || true")


def test_switch_goes_back_if_the_module_does_not_load(lab):
    cluster = installed(lab, "c", "rust")
    a = cluster.a
    a.run(f"objcopy --redefine-sym rdma_listen=missing /lib/modules/*/drbd-rdma-rust/{NAME}.elf")
    stop = cluster.start_writing()
    cluster.wait_progress()
    output = failure(a, "drbd-rdma switch --yes rust")
    assert "the Rust transport has failed to load" in output
    assert "this node is back on DRBD's C transport" in output
    assert cluster.is_connected(a)
    stop()
    cluster.settle()

    report = json.loads(a.run("drbd-rdma status --json"))
    assert (report["loaded"]["transport"], report["next"]["transport"]) == ("c", "rust")
    assert [(path["peer"], path["state"]) for path in report["paths"]] == [("192.0.2.2:7789", "up")]


def test_switch_goes_back_if_the_peer_does_not_reconnect(lab):
    cluster = installed(lab)
    a, b = cluster.nodes
    a.run(f"mkdir -p /etc/modprobe.d; echo options {NAME} memory_limit=99 >/etc/modprobe.d/a.conf")
    a.run("touch /tmp/said; drbdadm secondary r0")
    # The peer stays away from the moment that it is left.
    b.start("while [ $(drbdadm cstate r0) = Connected ]; do :; done; drbdadm disconnect --force r0")
    job = a.start("drbd-rdma switch --yes --timeout 20 c >/tmp/said 2>&1 || true")
    a.wait_for("the way back", lambda: a.run("cat /tmp/said").count("Waiting") == 2, 90, pause=1)
    cluster.connect(b)
    job.wait()
    assert "this node is back on the Rust transport" in a.run("cat /tmp/said")
    assert a.run(f"cat /sys/module/{NAME}/parameters/memory_limit") == "99"
    assert a.run(f"modinfo -F version {NAME}").startswith("rust-")
    cluster.settle()


def test_switch_refuses_on_the_source_of_a_resync(lab):
    cluster = installed(lab, "rust", "rust", "rust")
    a, b, _ = cluster.nodes
    b.run("drbdsetup pause-sync r0 0 0; drbdsetup invalidate 0 --sync-from-peer-node-id=0")
    a.wait_for("the resync", lambda: "PausedSyncS" in a.run("drbdsetup status --verbose"))
    assert "is PausedSyncS towards bravo; wait" in failure(a, "drbd-rdma switch --yes c")
    assert loaded(a) == "rust"
    b.run("drbdsetup resume-sync r0 0 0")
    cluster.settle()


def test_switch_finishes_after_ctrl_c_and_without_its_terminal_and_leaves_a_record(lab):
    cluster = installed(lab)
    a = cluster.a
    a.run("mkdir /dev/pts; mount -t devpts pts /dev/pts; busybox syslogd -O /tmp/syslog")
    a.run(f"cat >/tmp/terminal.py <<'END'\n{TERMINAL}\nEND")
    output = a.run("python3 /tmp/terminal.py drbd-rdma switch --yes c", timeout=90)
    a.runs = loaded(a)
    assert (a.runs, output.splitlines()[-1]) == ("c", "exit status 0")
    assert "Got SIGINT, but finishing first" in output
    assert cluster.is_connected(a)
    steps = "Making modprobe", "Removing r0:bravo", "Unloading", "Loading", "Adding", "Waiting"
    assert re.search("(?s)" + ".*".join([*steps, "now uses DRBD's C"]), a.run("cat /tmp/syslog"))


def test_switch_leaves_a_disconnected_peer_alone(lab):
    cluster = installed(lab, resources=2)
    a = cluster.a
    a.run("drbdadm disconnect r1")
    assert "These stay disconnected: r1:bravo." in a.run("drbd-rdma switch --yes c", timeout=90)
    a.runs = loaded(a)
    assert (a.runs, cluster.states(a)) == ("c", ["Connected", "StandAlone"])
    assert a.run("drbdadm --dry-run adjust r1") == "drbdsetup connect r1 1"


def test_with_quorum_the_manuals_order_changes_every_node(lab):
    options = "quorum majority; on-no-quorum io-error;"
    cluster = installed(lab, "c", "rust", "rust", options=options)
    a, b, _ = cluster.nodes
    assert "move the Primary to one of them" in failure(a, "drbd-rdma switch --yes rust")
    a.run("drbdadm secondary r0")
    b.run("drbdadm primary r0")
    stop = cluster.start_writing("--rw=randwrite --bs=16k --rate=512k", node=b)
    a.run("drbd-rdma switch --yes rust && drbdadm wait-sync all", timeout=120)
    a.runs = loaded(a)
    stop()
    cluster.settle()
    assert a.runs == "rust"
    assert "quorum( yes -> no )" not in b.log()
