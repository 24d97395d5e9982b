# SPDX-License-Identifier: GPL-2.0-only
"""What drbd-rdma says about nodes that are well, and about ones that are not."""

import json
import re

from administering import ON_INSTALLED_NODES, failure, install, installed

from lab import REPO
from lab.modules import NAME

pytestmark = ON_INSTALLED_NODES

SECRET = "correct horse"


def findings(node, level):
    _, output = node.attempt("drbd-rdma doctor --json", timeout=60)
    return [each for each in json.loads(output)["findings"] if each["level"] == level]


def test_status_and_doctor_tell_what_is_so(lab):
    cluster = installed(lab, links=2)
    a = cluster.a
    for page in ("monitoring", "troubleshooting"):
        for line in re.findall("(?m)^drbd-rdma [^#\n]*", (REPO / f"docs/{page}.md").read_text()):
            if "--cluster" in line:
                assert "bravo cannot be asked over ssh" in failure(a, line)
            elif "--watch" in line:
                assert "2 of 2 paths are healthy" in a.run(f"{line} | head -n 1", timeout=60)
            else:
                assert "WARNING" not in a.run(f"cd /tmp; {line}", timeout=60)
    assert "==== doctor" in a.run("cat /tmp/report.txt")
    assert a.run("stat -c %a /tmp/report.txt") == "600"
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
    reason = "because the Rust transport is not built for this kernel"
    assert f"falls back to DRBD's C transport, {reason}; run" in findings
    assert "the Rust transport is still loaded" in findings
    assert "192.0.2.2: small packets get through, but none of 4192 bytes" in findings
    assert "r0 bravo: eth1 has no RDMA device; load" in findings


def test_a_connection_that_is_down_is_never_ok_and_has_its_cause(lab):
    cluster = installed(lab, resources=3)
    a, b = cluster.nodes
    assert findings(a, "ok")[-1]["connections"] == ["r0 bravo", "r1 bravo", "r2 bravo"]

    cluster.adjust(b, {"transport": "tcp"})
    a.wait_for_message("r2 .* no RDMA listener")
    output = failure(a, "drbd-rdma doctor -r r2")
    assert re.search("PROBLEM r2 bravo: DRBD is Connecting: .* set to tcp", output)
    assert not re.search("(?m)^ok .*bravo", output)
    assert "r2 alfa: DRBD is Connecting, over TCP" in failure(b, "drbd-rdma doctor")

    secret = {"cram-hmac-alg": "sha256", "shared-secret": f'"{SECRET}"'}
    cluster.adjust(b, {"transport": "rdma"} | secret)
    for node in cluster.nodes:
        node.wait_for("a failed login", lambda: "auth" in node.log().lower())  # noqa: B023
    for node in cluster.nodes:
        output = failure(node, "drbd-rdma doctor")
        assert re.search("PROBLEM r0 .*: DRBD is .*A(uth|UTH).*the same 'cram-hmac-alg'", output)
        assert not re.search("(?m)^ok .*r0", output)
    assert re.search(r"\n  DRBD is \w+: DRBD has logged .*Auth", b.run("drbd-rdma status"))

    report = b.run("drbd-rdma report", timeout=90)
    assert all(part in report for part in ("shared-secret", "sent_bytes", "rxe0", "Auth"))
    # Now drbdadm complains, and quotes the secret.
    b.run("""sed -i 's/shared-secret "/shared-secret x "/' /etc/drbd.conf""")
    assert "horse" in failure(b, "drbdadm dump || false")
    report += b.run("drbd-rdma report", timeout=90)
    assert "drbdadm cannot use drbd.conf" in report
    assert "horse" not in report


def test_an_option_that_would_stop_the_next_load_is_found_and_refused(lab):
    cluster = installed(lab, "c", "rust")
    a = cluster.a
    a.run(f"mkdir -p /etc/modprobe.d; echo options {NAME} tos=300 >/etc/modprobe.d/drbd-rdma.conf")
    for command in ("doctor", "switch --yes rust"):
        output = failure(a, f"drbd-rdma {command}")
        assert "with the option 'tos=300' the Rust transport does not load" in output
        assert "loads the Rust transport" not in output
    assert cluster.connects(a) == 1


def test_a_device_that_can_no_longer_connect_is_mended_by_the_remedy_that_is_named(lab):
    cluster = installed(lab)
    a = cluster.a
    # For soft-RoCE this is as a firewall would be: a send fails.
    a.run("ip link set eth0 down")
    cluster.disconnect(a, force=True)
    a.wait_for("the damage", lambda: "GSI state ERR" in a.run("rdma resource show qp"))
    a.run("ip link set eth0 up")
    cluster.connect(a)
    remedy = re.search("GSI queue pair is in state ERR; run '(.*)'", failure(a, "drbd-rdma doctor"))
    a.run(remedy[1])
    cluster.wait_connected()
    assert not findings(a, "problem")


def test_what_costs_speed_or_safety_is_a_warning_and_the_tool_behaves_in_a_pipe(lab):
    cluster = lab.drbd()
    a, b = cluster.nodes
    a.unload()
    a.load("rust", cluster.build, "tos=0x6a")
    assert a.run(f"cat /sys/module/{NAME}/parameters/tos") == "106"
    install(cluster)
    a.run("echo 'global { usage-count no; }' >/etc/drbd.conf")
    assert "PROBLEM there is no connection to check; give" in failure(a, "drbd-rdma doctor")

    cluster.up(net={"ping-timeout": 30, "max-buffers": 32}, mute=a)
    a.run("ip link add spare type dummy; ip address add 192.0.2.99/24 dev spare noprefixroute")
    cluster.fio("--rw=write --bs=1m --iodepth=8 --size=16m --loops=2")
    assert "'max-buffers' is too low" in str(findings(b, "warning"))
    status, output = a.attempt("drbd-rdma doctor --check")
    assert (status, output.partition(" - ")[0]) == (1, "DRBD-RDMA WARNING")
    for text in ("carry tos 0 and not 106", "all paths use eth0", "eth0 and spare are on one"):
        assert text in output

    assert a.run("{ drbd-rdma doctor || echo $? >&2; } | true") == "141"
    cluster.disconnect(a)
    status, output = a.attempt("drbd-rdma doctor --check")
    assert status == 2
    assert "DRBD is StandAlone: this node has been told to disconnect" in output
