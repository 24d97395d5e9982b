# SPDX-License-Identifier: GPL-2.0-only
"""When drbd-rdma lets nodes part, and in which order."""

import json
import re
from dataclasses import replace

import pytest
from administering import resource

from admin import hazards, modules, plan, resources, steps
from admin.definitions import Definition

MAJORITY = {"quorum": "majority"}


@pytest.mark.parametrize(
    ("nodes", "settings", "hazard"),
    [
        ("U* U", {}, None),
        ("U U*", {}, None),
        ("U* ?", {}, None),
        ("C U*", {}, None),
        ("U* C", {}, None),
        ("U U C*", {}, None),
        ("C* U U", {}, "this node depends on a peer for data"),
        ("D* U", {}, "this node depends on a peer for data"),
        ("I U*", {}, "attach or resync its disk first"),
        ("I I", {}, None),
        ("I ?", {}, None),
        ("U C*", {}, "peer1 is Diskless, and depends on this node for the data"),
        ("U ? C*", {}, "peer2 is Diskless, and depends on this node for the data"),
        ("U* I", {}, "peer1 is Inconsistent, and depends on this node for the data"),
        ("U* U*", {}, "would cause a split brain"),
        ("U* U U", MAJORITY, "this node is Primary, and depends on its peers for the quorum"),
        ("U* U Ut", MAJORITY, None),
        ("U U* U", MAJORITY, None),
        ("U U* C", MAJORITY, None),
        ("C U* U", MAJORITY, None),
        ("U U U", {"quorum": "all"}, None),
        ("U* U U", {"quorum": "1"}, None),
        ("U U*", MAJORITY, "peer1 is Primary, and depends on this node for the quorum"),
        ("U U* ?", MAJORITY, "peer1 is Primary, and depends on this node for the quorum"),
        ("C U* ?", MAJORITY, "peer1 is Primary, and depends on this node for the quorum"),
        ("U U* U", {"quorum": "all"}, "depends on this node for the quorum"),
        ("U U* U", MAJORITY | {"quorum_minimum_redundancy": "3"}, "for the quorum"),
        ("U U*", {"net": {"fencing": "resource-only"}}, "'fencing resource-only', which could"),
        ("U U", {"net": {"fencing": "resource-and-stonith"}}, None),
    ],
)
def test_a_node_may_leave_only_if_nobody_depends_on_that(nodes, settings, hazard):
    found = hazards.of_leaving(resource(nodes, **settings), "alfa")
    assert len(found) == bool(hazard), found
    assert not hazard or hazard in str(found[0])


@pytest.mark.parametrize(
    ("own", "of_the_primary", "hazard"),
    [
        ("U U* U", "U* U U", None),
        ("U U* U", "U* U ?", "peer1 is Primary, and depends on this node for the quorum"),
        ("U U* ?", "U* U U", None),
        ("U C* U", "C* U ?", "peer1 is Diskless, and depends on this node for the data"),
    ],
)
def test_a_peers_own_view_tells_whether_it_depends_on_this_node(own, of_the_primary, hazard):
    view = resource(of_the_primary, **MAJORITY)
    view = replace(view, node_id=1, peers=[replace(view.peers[0], node_id=0), view.peers[1]])
    found = hazards.of_leaving(resource(own, **MAJORITY), "alfa", {1: view})
    assert hazard in str(found[0]) if hazard else not found


def test_a_peer_that_drbd_does_not_count_saves_no_quorum_and_a_secret_is_skipped():
    def peer(number, role):
        device = {"volume": 0, "peer-disk-state": "UpToDate", "peer-client": False}
        device["replication-state"] = "Established"
        state = {"peer-role": role, "connection-state": "Connected", "peer_devices": [device]}
        return {"name": f"peer{number}", "peer-node-id": number} | state

    own = {"volume": 0, "disk-state": "UpToDate", "client": False}
    peers = [peer(1, "Primary"), peer(2, "Secondary")]
    state = json.dumps(
        [{"name": "r0", "node-id": 0, "role": "Secondary", "devices": [own], "connections": peers}]
    )
    show = r"""[{"resource": "r0", "options": {"quorum": "majority"}, "connections": [
        {"_peer_node_id": 1, "net": {
            "shared-secret": "a"b\c",
            "transport": "rdma"}},
        {"_peer_node_id": 2, "net": {"allow-remote-read": false}}]}]"""
    [hazard] = hazards.of_leaving(*resources.parse(state, show), "alfa")
    assert "depends on this node for the quorum" in str(hazard)
    assert not hazards.of_leaving(*resources.parse(state, show.replace("false", "true")), "alfa")


@pytest.mark.parametrize(
    ("loaded", "build", "wanted", "unloads"),
    [
        (None, b"", "rust", False),
        ("9.3.3", b"", "rust", True),
        ("9.3.3", b"", "c", False),
        ("rust-1", b"this build", "rust", False),
        ("rust-1", b"other build", "rust", True),
        ("rust-1", b"this build", "c", True),
    ],
)
def test_builds_of_one_version_are_told_apart(
    tmp_path, monkeypatch, loaded, build, wanted, unloads
):
    (tmp_path / "note").write_bytes(build)
    (tmp_path / "module").write_bytes(b"ELF this build code")
    version = "rust-1" if wanted == "rust" else "9.3.3"
    module = modules.Module({"filename": str(tmp_path / "module"), "version": version})
    monkeypatch.setattr(modules, "BUILD_ID", tmp_path / "note")
    monkeypatch.setattr(modules, "loaded_version", lambda: loaded)
    monkeypatch.setattr(modules, "installed", lambda *_: module)
    assert modules.must_unload_for(wanted) == unloads


@pytest.mark.parametrize(
    ("version", "wanted", "indexes"),
    [
        ("rust-1", "rust", False),
        ("9.3.3", "rust", True),
        ("rust-1", "c", True),
        ("9.3.3", "c", True),
    ],
)
def test_depmod_only_runs_if_the_choice_changes(tmp_path, monkeypatch, version, wanted, indexes):
    commands = []
    monkeypatch.setattr(modules, "MASK", tmp_path / "mask")
    monkeypatch.setattr(modules, "next_to_load", lambda _: modules.Module({"version": version}))
    monkeypatch.setattr(modules, "kernels_with_ours", lambda: ["7.3"])
    monkeypatch.setattr(modules, "run", lambda *command: commands.append(command))
    modules.prefer(wanted)
    assert commands == [("depmod", "7.3")] * indexes
    assert modules.MASK.exists() == (wanted == "c")


DEFINITION = Definition("r0", "/etc/drbd.conf", 0, {0: "peer0"}, [])


def outline(nodes, **settings):
    """The connections in their order, by the nodes' numbers. -N demotes, and +N promotes."""
    words = []
    for step in steps.for_own_files(resource(nodes, **settings), DEFINITION, "tcp"):
        for node, command in step.commands:
            if peer := re.fullmatch(r"drbdadm disconnect \$r:peer(.)", command):
                words.append(node[-1] + peer[1])
            elif role := re.match("drbdadm (primary|secondary)", command):
                words.append("+-"[role[1] == "secondary"] + node[-1])
    return " ".join(words)


@pytest.mark.parametrize(
    ("nodes", "settings", "order"),
    [
        ("U* U", {}, "01"),
        ("U* U U", MAJORITY, "12 01 02"),
        ("U U* U", MAJORITY, "02 12 01"),
        ("U* U C", MAJORITY, "12 01 02"),
        ("U* Ut U", MAJORITY, "12 02"),
        ("U U", MAJORITY, "01"),
        ("U* U", MAJORITY, "-0 01 +0"),
        ("C* U", {}, "-0 +1 01 -1 +0"),
        ("U* U*", {}, "-1 01 +1"),
        ("U* U", {"net": {"fencing": "resource-only"}}, "-0 01 +0"),
        ("U* U U", {"quorum": "all"}, "12 -0 +2 01 -2 +1 02 -1 +0"),
        ("U* U C", {"quorum": "all"}, "12 01 -0 +1 02 -1 +0"),
        ("U* U ?", MAJORITY, "02"),
        ("U ? ?", {}, "01 02"),
        ("C* U U C", MAJORITY, "12 13 23 -0 +1 01 02 03 -1 +0"),
    ],
)
def test_a_plan_never_costs_a_primary_its_quorum_or_its_data(nodes, settings, order):
    assert outline(nodes, **settings) == order


@pytest.mark.parametrize(
    ("nodes", "transport", "reasons"),
    [
        ("Ut* Ut Ct", "rdma", []),
        ("U* It", "rdma", ["volume 0 is Inconsistent on peer1; it must be UpToDate first"]),
        ("It It", "rdma", []),
        ("U* ?", "rdma", ["the connection from alfa to peer1 is Connecting; connect it first"]),
        ("U* ?", "tcp", []),
    ],
)
def test_only_the_way_back_is_open_to_a_resource_that_is_not_whole(nodes, transport, reasons):
    assert plan.unsettled(resource(nodes), "alfa", transport) == reasons


def test_resources_that_are_alike_share_their_steps():
    shared = tuple(steps.for_own_files(resource("U* Ut"), DEFINITION, "rdma"))
    one, many = ("\n".join(plan.render(names, "rdma", shared)) for names in (["r0"], ["r0", "r1"]))
    assert "peer0# drbdadm disconnect r0:peer1" in one
    assert "peer0# drbdadm disconnect $r:peer1" in many
    assert many.startswith("\nr0, r1: can move to RDMA")
    assert re.search(r"1\. Load the transport.*\n +peer0# modprobe drbd_transport_rdma", one)


def test_the_way_back_adds_a_peer_that_has_been_removed_and_could_not_be_added():
    absent = resources.Peer("peer1", 1, "Unknown", resources.UNCONFIGURED, {}, {})
    found = steps.for_own_files(replace(resource("U*"), peers=[absent]), DEFINITION, "tcp")
    verbs = [f"{node} {line.split()[1]}" for step in found for node, line in step.commands]
    assert verbs[2:5] == ["peer1 del-peer", "peer0 new-peer", "peer1 new-peer"]
