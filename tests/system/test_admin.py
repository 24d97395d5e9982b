# SPDX-License-Identifier: GPL-2.0-only
"""drbd-rdma, on nodes where both transports are installed."""

import json
import os
import re
import socketserver
import subprocess
import threading

import pytest

from lab import REPO
from lab.drbd import CHECKED, DEVICE
from lab.modules import NAME
from lab.node import each

pytestmark = [pytest.mark.full, pytest.mark.stock, pytest.mark.reboot]


def installed(lab, *transports, **settings):
    cluster = lab.drbd(*transports)
    each(cluster.nodes, lambda node: node.install(cluster.build))
    cluster.up(net={"ping-timeout": 30}, **settings)
    return cluster


def loaded(node):
    return "rust" if "rdma (rust-" in node.run("cat /proc/drbd") else "c"


def switch(cluster, node, transport):
    output = node.run(f"drbd-rdma switch --yes {transport}", timeout=90)
    node.runs = loaded(node)
    assert node.runs == transport
    assert node.run(f"modinfo -F version {NAME}").startswith("rust-") == (transport == "rust")
    cluster.settle()
    return output


def failure(node, command):
    status, output = node.attempt(command, timeout=90)
    assert status == 1, output
    return output


def test_a_busy_file_system_goes_from_c_to_ours_and_back(lab):
    cluster = installed(lab, "c", "c", megabytes=32)
    a, b = cluster.nodes
    a.run(f"mkfs.ext4 -q -E nodiscard {DEVICE}; mount {DEVICE} /mnt")
    # fio checks what it has written, and fails on any I/O error.
    writer = a.start(
        f"""fio --name=busy --directory=/mnt --nrfiles=4 --size=8m --rw=randwrite --bs=16k \\
            --fsync=8 --direct=1 --rate=1m {CHECKED} --verify_backlog=32 --time_based \\
            --runtime=1d --trigger-file=$STOP --aux-path=/tmp --eta=never"""
    )
    cluster.wait_progress()
    for transport in ("rust", "c"):
        for node in (b, a):
            plan = switch(cluster, node, transport)
            assert f"disconnect and remove r0:{cluster.nodes[1 - node.index].name}" in plan
            assert ("writes to r0 are not replicated" in plan) == (node is a)
            cluster.wait_progress()
    assert not writer.done()
    assert "err= 0" in writer.stop()
    a.run("umount /mnt")
    cluster.settle()
    assert "I/O error" not in a.log()
    assert cluster.digests(a) == cluster.digests(b)
    b.run("e2fsck -fn /dev/ram0")


def test_switch_asks_at_a_terminal(lab):
    cluster = installed(lab, "c", "rust")
    a = cluster.a
    a.run("mkdir /dev/pts; mount -t devpts pts /dev/pts")
    answer = "echo {} | script -qec 'drbd-rdma switch rust' /dev/null".format

    (problem,) = re.findall("PROBLEM.*", failure(a, "drbd-rdma doctor"))
    assert "C transport is still loaded" in problem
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
    assert "what is running is not what drbd.conf says" in failure(b, command)

    assert "add --yes" in failure(a, "drbd-rdma switch c")
    assert "The plan:" in a.run("drbd-rdma switch --dry-run c")
    a.run("echo 1 >/sys/module/module/parameters/sig_enforce")
    assert "only loads modules that a key of its own has signed" in failure(a, command)

    assert [cluster.connects(node) for node in cluster.nodes] == [1, 1]
    assert [loaded(node) for node in cluster.nodes] == ["rust", "rust"]
    assert not a.run("ls /etc/depmod.d 2>&- || true")


def test_switch_goes_back_if_the_module_does_not_load(lab):
    cluster = installed(lab, "c", "rust")
    a = cluster.a
    a.run(f"mkdir -p /etc/modprobe.d; echo options {NAME} tos=256 >/etc/modprobe.d/drbd-rdma.conf")
    stop = cluster.start_writing()
    cluster.wait_progress()
    output = failure(a, "drbd-rdma switch --yes rust")
    assert "the Rust transport has failed to load" in output
    assert "this node is back on DRBD's C transport" in output
    assert cluster.is_connected(a)
    stop()
    cluster.settle()

    report = json.loads(a.run("drbd-rdma status --json"))
    assert (report["loaded"]["transport"], report["next"]["transport"]) == ("c", "c")
    assert [(path["peer"], path["state"]) for path in report["paths"]] == [("192.0.2.2:7789", "up")]


def test_status_and_doctor_tell_what_is_so(lab):
    cluster = installed(lab, links=2)
    a = cluster.a
    assert "PROBLEM" not in a.run("drbd-rdma doctor")
    stop = cluster.start_writing()
    cluster.wait_progress()
    a.delete_device(1)
    a.wait_for_message("no RDMA device has the local address")
    working, broken = json.loads(a.run("drbd-rdma status --json"))["paths"]
    stop()
    assert (working["state"], working["device"], working["mtu"]) == ("up", "rxe0", 4096)
    assert working["sent_bytes_per_s"] > working["received_bytes_per_s"] > 0
    assert (broken["state"], broken["sent_bytes_per_s"]) == ("connecting", 0)
    assert "s ago: no RDMA device has the local address" in a.run("drbd-rdma status")
    assert 'peer="192.0.2.2:7789"} 1.0' in a.run("drbd-rdma status --prometheus")

    cluster.settle()
    cluster.disconnect(a)
    cluster.links[0].largest_frame = 1514
    a.run("make -C /src uninstall")
    findings = failure(a, "/src/drbd-rdma doctor")
    assert "falls back to DRBD's C transport, as ours is not built for it; run" in findings
    assert "the Rust transport is still loaded" in findings
    assert "192.0.2.2: small packets get through, but none of 4192 bytes" in findings
    assert "198.51.100.2: eth1 has no RDMA device; load" in findings


# It passes its arguments to the test, which runs the command in the guest of that name.
SSH = """#!/usr/bin/python3
import json, socket, sys
link = socket.socket(socket.AF_UNIX)
link.connect(__file__ + ".socket")
link.sendall(json.dumps(sys.argv[1:]).encode() + b"\\n")
status, output = json.load(link.makefile())
print(output)
sys.exit(status)
"""


def test_the_benchmark_for_real_hosts_runs_on_guests_behind_a_mock_of_ssh(lab, tmp_path):
    cluster = installed(lab)
    cluster.a.run("drbdadm secondary r0")
    nodes = {node.name: node for node in cluster.nodes}

    class Relay(socketserver.StreamRequestHandler):
        def handle(self):
            name, command = json.loads(self.rfile.readline())
            self.wfile.write(json.dumps(nodes[name].attempt(command, timeout=120)).encode())

    (tmp_path / "ssh").write_text(SSH)
    (tmp_path / "ssh").chmod(0o755)
    with socketserver.UnixStreamServer(str(tmp_path / "ssh.socket"), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        table = subprocess.check_output(
            "make bench HOSTS='alfa bravo' OVERWRITE=r0 ROUNDS=1 RUNTIME=1 ONLY='depth 32'",
            shell=True,
            cwd=REPO,
            env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "LAB": str(tmp_path)},
            text=True,
        )
        server.shutdown()
    samples = json.loads((tmp_path / "results/bench/samples.json").read_text())["samples"]
    assert [sample["turn"]["contender"] for sample in samples] == ["ours", "C", "C again", "mixed"]
    assert all(sample["mib_per_s"] > 0 for sample in samples)
    assert "C against itself" in table
    assert "C again" in (tmp_path / "results/bench/chart.svg").read_text()
    assert [loaded(node) for node in cluster.nodes] == ["rust", "rust"]
