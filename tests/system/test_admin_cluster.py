# SPDX-License-Identifier: GPL-2.0-only
"""What drbd-rdma finds out by asking the other nodes, and the manual's steps for day two."""

import json
import re

from administering import ON_INSTALLED_NODES, allow_ssh, failure, installed, loaded, manual

from lab.node import each

pytestmark = ON_INSTALLED_NODES

QUORUM = "quorum majority; on-no-quorum io-error;"


def test_one_node_checks_probes_and_switches_with_what_the_others_know(lab):
    cluster = installed(lab, "rust", "rust", "rust", options=QUORUM)
    a, b, c = cluster.nodes
    # Without ssh, a node still does what it can do alone.
    said = b.run("drbd-rdma switch --dry-run c", timeout=60)
    assert "the other connections of alfa are not checked" in said
    allow_ssh(b, [a, c])

    probed = b.run("drbd-rdma probe --cluster --network 198.51.100.0/24", timeout=120)
    assert len(re.findall(r"(?m)^ok +on \w+: .* arrive intact", probed)) == 6
    assert "rping" not in c.run("rdma resource show cm_id")
    said = b.run("drbd-rdma doctor --cluster", timeout=90)
    assert re.search(r"(?m)^ok +on alfa, bravo, charlie: Linux", said)
    assert said.endswith("Verdict: no problem and 3 warnings.")

    c.run("sed -i 's/connect-int 2;/protocol A;/' /etc/drbd.conf")
    a.run("drbdadm disconnect r0:charlie")
    report = json.loads(failure(b, "drbd-rdma doctor --cluster --quiet --json"))
    problems = [(*f["nodes"], f["text"]) for f in report["findings"] if f["level"] == "problem"]
    assert (
        "the files of alfa and charlie differ in 'protocol'; make the files the same",
    ) in problems
    assert {each[0] for each in problems if len(each) == 2} == {"alfa", "charlie"}
    # This node has both its peers, but the Primary has only this node.
    assert "alfa is Primary, and depends on this node" in failure(b, "drbd-rdma switch --yes c")

    cluster.write_config(c)
    stop = cluster.start_writing("--rw=randwrite --bs=16k --rate=512k")
    a.run("drbdadm connect r0:charlie")
    cluster.wait_connected()
    b.run(
        manual("day-two", "Rolling upgrades")[0].splitlines()[-1].replace("rust", "c"), timeout=180
    )
    b.runs = loaded(b)
    assert b.runs == "c"
    assert re.findall(r"disk:(\w+)", b.run("drbdsetup status")) == ["UpToDate"] * 3
    stop()
    cluster.settle()


def test_a_path_is_taken_out_put_back_and_replaced_as_the_manual_says(lab):
    cluster = installed(lab, links=2, resources=2)
    a, b = cluster.nodes
    stop = cluster.start_writing("--rw=randwrite --bs=16k --rate=512k")
    take_out, put_back = manual("day-two", "Taking a path out")[:2]
    a.run(take_out)
    cluster.wait_paths(2)
    cluster.wait_progress()
    assert not re.search(r"path_failed.* 1", b.run("drbd-rdma status --prometheus"))
    a.run(put_back)
    cluster.wait_paths(4)

    cluster.address = lambda node, link: node.ip6(link) if link else node.ip(link)
    each(cluster.nodes, cluster.write_config)
    for node in cluster.nodes:
        node.run(manual("day-two", "Replacing a path")[0])
    cluster.wait_paths(4)
    assert "2001:db8:2::2" in a.run("drbd-rdma status --table")
    stop()
    cluster.settle()
    assert cluster.connects(a) == 2
