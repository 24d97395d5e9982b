# SPDX-License-Identifier: GPL-2.0-only
"""What drbd-rdma does about a connected peer that DRBD takes for Outdated, on mocks."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from administering import resource

from admin import AdminError, check_resources, hazards, lost_state, resources
from admin.cluster.host import Host
from admin.move import step
from admin.resources import Disk

REMEDY = "run 'drbdadm invalidate-remote --reset-bitmap=no r0:peer2/0'"


@pytest.fixture
def drbd(monkeypatch):
    """A Primary whose second peer stays Outdated until it is resynced."""
    mock = SimpleNamespace(state=resource("U* U O"), commands=[], complaint="")

    def attempt(*command):
        mock.commands.append(" ".join(command))
        mock.state = mock.state if mock.complaint else resource("U* U U")
        return not mock.complaint, mock.complaint

    monkeypatch.setattr(lost_state, "ARRIVAL_SECONDS", 0)
    monkeypatch.setattr(lost_state, "attempt", attempt)
    monkeypatch.setattr(resources, "named", lambda _: {"r0": mock.state})
    monkeypatch.setattr(step, "look", lambda *_: {"r0": {"alfa": mock.state}})
    return mock


@pytest.mark.parametrize(
    ("nodes", "peers"),
    [
        ("U* U O", ["peer2"]),
        ("U* U U", []),
        ("U* I ?", []),
        ("U U* O", []),
        ("C* U O", []),
        ("U* U* O", []),
        ("U* ? O", ["peer2"]),
    ],
)
def test_only_a_sole_primary_with_the_data_has_suspects(nodes, peers):
    assert [replica.peer for replica in lost_state.suspects(resource(nodes))] == peers


def test_a_node_that_is_away_may_be_a_second_primary():
    assert not lost_state.suspects(resource("U* ? O", net={"allow-two-primaries": True}))


@pytest.mark.parametrize("replication", ["Off", "WFBitMapS", "PausedSyncS"])
def test_a_peer_that_is_away_or_gets_a_resync_is_no_suspect(replication):
    primary = resource("U* O")
    peer = replace(primary.peers[0], disks={0: Disk("Outdated", replication=replication)})
    assert not lost_state.suspects(replace(primary, peers=[peer]))


def test_doctor_and_the_waits_name_the_remedy(drbd):
    [finding] = check_resources.of_lost_states([drbd.state])
    assert (finding.level.name, finding.connections) == ("PROBLEM", ("r0 peer2",))
    assert finding.text.endswith(REMEDY)
    assert next(hazards.unsettled(drbd.state, "alfa")).text.endswith(REMEDY)
    assert not drbd.commands


def test_a_state_that_arrives_late_is_no_problem(drbd):
    seen, drbd.state = drbd.state, resource("U* U U")
    assert not list(check_resources.of_lost_states([seen]))


def test_a_primary_may_not_leave_before_the_resync(drbd):
    [hazard] = hazards.of_leaving(drbd.state, "alfa")
    assert hazard.text.endswith(REMEDY)


def with_marks(nodes):
    own = resource(nodes)
    peer = replace(own.peers[0], disks={0: Disk("UpToDate", out_of_sync_kib=12)})
    return replace(own, peers=[peer])


@pytest.mark.parametrize(
    ("nodes", "remedy", "count"),
    [
        ("U* U", "on alfa, .* r0:peer1/0", 1),
        ("U U*", "on peer1, .* r0:alfa/0", 1),
        # The second hazard is the split brain.
        ("U* U*", "find out which has the right data, .* r0:PEER/0", 2),
    ],
)
def test_marks_between_a_primary_and_its_peer_stop_a_switch_at_either_end(nodes, remedy, count):
    found = hazards.of_leaving(with_marks(nodes), "alfa")
    assert len(found) == count, found
    assert re.search(f"12 KiB .*{remedy}", found[0].text)


def test_marks_between_two_secondaries_do_not_stop_a_switch():
    assert not hazards.of_leaving(with_marks("U U"), "alfa")


def settle(seconds):
    cluster = SimpleNamespace(hosts={"alfa": Host(None)})
    step.settle(step.Run(cluster, "rdma", "now", seconds), [])


def test_a_move_resyncs_the_peer_and_goes_on(drbd, capfd):
    settle(seconds=0)
    assert drbd.commands == ["drbdsetup invalidate-remote r0 2 0 --reset-bitmap=no"]
    assert "no writes of volume 0 to peer2, because" in capfd.readouterr().out


def test_a_move_tries_once_and_stops_if_drbd_refuses_the_resync(drbd, capfd):
    drbd.complaint = "State change failed"
    with pytest.raises(AdminError, match=REMEDY):
        settle(seconds=1)
    assert len(drbd.commands) == 1
    assert "has refused a resync: State change failed" in capfd.readouterr().out
