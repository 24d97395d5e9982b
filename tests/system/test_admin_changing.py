# SPDX-License-Identifier: GPL-2.0-only
"""The order of the steps of drbd-rdma switch, on a mock of a node's commands."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from admin import AdminError, lock, lost_state, modules, switch

VERSIONS = {"rust": "rust-1", "c": "9.3.3"}


class MockNode:
    """It is a Secondary of r0, and has a peer in each of these states."""

    def __init__(self, loaded, *states):
        self.loaded = loaded
        self.indexed = modules.MASK.exists()
        self.at_first = dict(enumerate(states or ["Connected"], 1))
        self.peers = dict(self.at_first)
        self.replication = self.replication_after_adjust = "Established"
        self.role = "Secondary"
        self.peer_disk = self.peer_disk_after_adjust = "UpToDate"
        self.installed = {"rust", "c"}
        # The transport that does not load, the one that does not connect, the peer that sticks.
        self.broken = self.mute = self.sticking = None
        self.commands = []
        self.apart_during_depmod = False

    def preferred(self):
        return "c" if self.indexed else "rust"

    def module(self, kind):
        fields = {"filename": kind, "version": VERSIONS[kind]}
        return modules.Module(fields) if kind in self.installed else None

    def status(self):
        device = {"volume": 0, "peer-disk-state": self.peer_disk, "peer-client": False}
        peers = [
            {"name": f"peer{number}", "peer-node-id": number, "peer-role": "Secondary"}
            | {"connection-state": state}
            | {"peer_devices": [device | {"replication-state": self.replication}]}
            for number, state in self.peers.items()
        ]
        own = {"volume": 0, "disk-state": "UpToDate", "client": False}
        resource = {"name": "r0", "node-id": 0, "role": self.role}
        return [resource | {"devices": [own], "connections": peers}]

    def show(self):
        peers = [{"_peer_node_id": number, "net": {"transport": "rdma"}} for number in self.peers]
        return [{"resource": "r0", "connections": peers}]

    def answer(self, *command):
        match command:
            case "drbdsetup", "status" | "show" as what, *_:
                return json.dumps(getattr(self, what)())
            case "drbdsetup", "cstate", _, peer:
                return self.peers[int(peer)]
            case "drbdsetup", "disconnect", *_, peer:
                sticks = int(peer) == self.sticking
                self.peers[int(peer)] = "Disconnecting" if sticks else "StandAlone"
            case "drbdsetup", "del-peer", *_, peer:
                if self.peers.pop(int(peer)) != "StandAlone":
                    pytest.fail("del-peer would never return")
            case "drbdsetup", "invalidate-remote", "r0", "1", "0", "--reset-bitmap=no":
                self.peer_disk = "UpToDate"
            case "drbdadm", "adjust", _:
                self.peer_disk = self.peer_disk_after_adjust
                self.replication = self.replication_after_adjust
                for number, state in self.at_first.items():
                    self.peers.setdefault(
                        number, "Connecting" if self.loaded == self.mute else state
                    )
            case "depmod", _:
                self.indexed = modules.MASK.exists()
                self.apart_during_depmod |= self.peers != self.at_first
            case "rmmod", _:
                self.loaded = None
            case "modprobe", modules.NAME:
                # Our rule falls back to the other module.
                [other] = {*VERSIONS} - {self.broken or self.preferred()}
                self.loaded = self.loaded or (other if self.broken else self.preferred())
            case "insmod", _, file, *_:
                self.loaded = file
            case ("modprobe", "--set-version", *_) | ("drbdadm", "--dry-run", *_):
                pass
            case _:
                pytest.fail(f"the mock does not know {command}")
        return ""

    def run(self, command, **_):
        self.commands.append(" ".join(command))
        return subprocess.CompletedProcess(command, 0, self.answer(*command), "")

    def disconnects(self):
        return [line for line in self.commands if line.startswith("drbdsetup disconnect")]


@pytest.fixture
def node_with(monkeypatch, tmp_path):
    def make(loaded, *states, chosen=None):
        monkeypatch.setattr(modules, "MASK", tmp_path / "mask")
        if (chosen or loaded) == "c":
            modules.MASK.touch()
        node = MockNode(loaded, *states)

        def version(name=modules.NAME):
            return VERSIONS.get(node.loaded if name == modules.NAME else "c")

        monkeypatch.setattr(subprocess, "run", node.run)
        monkeypatch.setattr(modules, "loaded_version", version)
        monkeypatch.setattr(modules, "installed", lambda kind, _: node.module(kind))
        monkeypatch.setattr(modules, "next_to_load", lambda _: node.module(node.preferred()))
        monkeypatch.setattr(modules, "kernels_with_ours", lambda: ["7.3"])
        monkeypatch.setattr(modules.Module, "obstacle", lambda *_: None)
        monkeypatch.setattr(modules.Module, "is_loaded", lambda module: module.kind == node.loaded)
        monkeypatch.setattr(lock, "FILE", tmp_path / "lock")
        monkeypatch.setattr(switch, "Path", lambda _: SimpleNamespace(read_text=lambda: "0"))
        monkeypatch.setattr(switch, "hold_signals", lambda: None)
        monkeypatch.setattr(switch, "announce", print)
        monkeypatch.setattr(switch, "record", print)
        return node

    return make


def change_to(kind):
    switch.switch(kind, dry_run=False, yes=True, timeout=0)


@pytest.mark.parametrize(("old", "new"), [("rust", "c"), ("c", "rust")])
def test_depmod_runs_before_the_first_disconnect(node_with, old, new):
    node = node_with(old)
    change_to(new)
    assert (node.loaded, node.preferred(), node.peers) == (new, new, {1: "Connected"})
    assert not node.apart_during_depmod


@pytest.mark.parametrize(
    ("role", "peer_disk"), [("Primary", "UpToDate"), ("Secondary", "Outdated")]
)
def test_a_primary_resyncs_a_peer_that_it_takes_for_outdated(
    node_with, monkeypatch, role, peer_disk
):
    monkeypatch.setattr(lost_state, "ARRIVAL_SECONDS", 0)
    node = node_with("c")
    node.role, node.peer_disk_after_adjust = role, "Outdated"
    change_to("rust")
    assert node.peer_disk == peer_disk


@pytest.mark.parametrize("fault", ["broken", "mute"])
@pytest.mark.parametrize(("old", "new"), [("rust", "c"), ("c", "rust")])
def test_going_back_restores_the_peers_first_and_the_choice_last(node_with, old, new, fault):
    node = node_with(old)
    setattr(node, fault, new)
    with pytest.raises(AdminError, match=f"is back on {modules.TITLES[old]}"):
        change_to(new)
    assert (node.loaded, node.preferred(), node.peers) == (old, old, {1: "Connected"})
    assert not node.apart_during_depmod


@pytest.mark.parametrize(("fault", "choice"), [("broken", "rust"), ("mute", "c")])
def test_a_failed_switch_to_ours_chooses_c_only_if_a_boot_would_not_fall_back(
    node_with, fault, choice
):
    node = node_with("c", chosen="rust")
    setattr(node, fault, "rust")
    with pytest.raises(AdminError, match="is back on DRBD's C transport"):
        change_to("rust")
    assert (node.loaded, node.preferred()) == ("c", choice)


def test_a_running_transport_is_not_given_up_without_a_way_back(node_with):
    node = node_with("rust")
    node.installed = {"c"}
    with pytest.raises(AdminError, match="this node would have no transport"):
        change_to("c")
    assert not node.disconnects()


@pytest.mark.parametrize("state", ["SyncSource", "PausedSyncS", "WFBitMapS", "VerifyT", "Ahead"])
def test_a_resync_is_refused_even_if_other_disks_are_up_to_date(node_with, state):
    node = node_with("rust", "Connected", "Connected")
    node.replication = state
    with pytest.raises(AdminError, match=f"volume 0 is {state} towards peer1; wait"):
        change_to("c")
    assert not node.disconnects()


def test_with_wait_a_resync_is_waited_for_before_the_change_and_after_it(node_with, monkeypatch):
    node, ended = node_with("rust"), []
    node.replication = node.replication_after_adjust = "SyncSource"

    def sleep(_):
        ended.append(node.loaded)
        node.replication = "Established"

    monkeypatch.setattr(switch.waiting.time, "sleep", sleep)
    switch.switch("c", dry_run=False, yes=True, timeout=0, wait=True)
    assert ended == ["rust", "c"]


def test_with_wait_a_peer_that_stays_away_is_a_failure(node_with):
    node_with("rust", "Connected", "Connecting")
    with pytest.raises(AdminError, match="to peer2 is Connecting"):
        switch.switch("rust", dry_run=False, yes=True, timeout=0, wait=True)


def test_a_resync_that_starts_after_the_question_stops_the_switch(node_with, monkeypatch):
    node = node_with("rust")
    monkeypatch.setattr(switch, "confirm", lambda: setattr(node, "replication", "SyncSource"))
    with pytest.raises(AdminError, match="stays on the Rust transport"):
        switch.switch("c", dry_run=False, yes=False, timeout=0)
    assert (node.disconnects(), node.preferred()) == ([], "rust")


@pytest.mark.parametrize("state", ["Unconnected", "NetworkFailure", "Disconnecting"])
def test_a_c_connection_that_restarts_or_is_stuck_is_not_touched(node_with, state):
    node = node_with("c", "Connected", state)
    with pytest.raises(AdminError, match=r"stays on DRBD's C|r0:peer2 stays in Disconnecting"):
        change_to("rust")
    assert (node.disconnects(), node.preferred()) == ([], "c")


def test_a_connection_of_ours_that_restarts_does_not_block_the_way_to_c(node_with):
    node = node_with("rust", "Connected", "Unconnected")
    change_to("c")
    assert node.loaded == "c"


def test_a_c_connection_that_misses_its_disconnect_is_not_removed(node_with, capsys):
    node = node_with("c", "Connected", "Connecting")
    node.sticking = 2
    with pytest.raises(AdminError, match="stays on DRBD's C transport"):
        change_to("rust")
    assert "r0:peer2 stays in Disconnecting" in capsys.readouterr().out
    assert node.disconnects() == ["drbdsetup disconnect --force r0 2"]
    assert (node.peers[1], node.preferred()) == ("Connected", "c")


@pytest.mark.parametrize(
    ("fault", "outcome", "loaded"),
    [("sticking", "stays on the Rust", "rust"), ("mute", "is back on DRBD's C", "c")],
)
def test_a_failed_upgrade_ends_on_c_only_if_the_old_build_was_unloaded(
    node_with, monkeypatch, fault, outcome, loaded
):
    node = node_with("rust", "Connected", "Connecting")
    monkeypatch.setattr(modules.Module, "is_loaded", lambda _: False)
    setattr(node, fault, {"sticking": 2, "mute": "rust"}[fault])
    with pytest.raises(AdminError, match=outcome):
        change_to("rust")
    assert (node.loaded, node.preferred(), node.peers[1]) == (loaded, loaded, "Connected")
