# SPDX-License-Identifier: GPL-2.0-only
"""What drbd-rdma does about a connected peer that DRBD takes for Outdated, on mocks."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from administering import resource

from admin import check_resources, hazards, lost_state, resources
from admin.cluster.host import Host
from admin.move import step
from admin.resources import Disk

REMEDY = "run 'drbdadm invalidate-remote --reset-bitmap=no r0:peer2/0'"


@pytest.fixture
def drbd(monkeypatch):
    """A Primary whose second peer stays Outdated until it is resynced."""
    mock = SimpleNamespace(state=resource("U* U O"), commands=[])

    def run(*command):
        mock.commands.append(" ".join(command))
        mock.state = resource("U* U U")

    monkeypatch.setattr(lost_state, "ARRIVAL_SECONDS", 0)
    monkeypatch.setattr(lost_state, "run", run)
    monkeypatch.setattr(resources, "named", lambda _: {"r0": mock.state})
    return mock


@pytest.mark.parametrize(
    ("nodes", "peers"),
    [("U* U O", ["peer2"]), ("U* U U", []), ("U* I ?", []), ("U U* O", []), ("C* U O", [])],
)
def test_only_a_primary_with_the_data_has_suspects(nodes, peers):
    assert [replica.peer for replica in lost_state.suspects(resource(nodes))] == peers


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


def test_a_move_resyncs_the_peer_and_goes_on(drbd, monkeypatch):
    said = []
    monkeypatch.setattr(step, "look", lambda *_: {"r0": {"alfa": drbd.state}})
    monkeypatch.setattr(step, "announce", said.append)
    cluster = SimpleNamespace(hosts={"alfa": Host(None)})
    step.settle(step.Run(cluster, "rdma", "now", seconds=5), [])
    assert drbd.commands == ["drbdsetup invalidate-remote r0 2 0 --reset-bitmap=no"]
    assert ["is UpToDate on peer2" in line for line in said] == [True]
