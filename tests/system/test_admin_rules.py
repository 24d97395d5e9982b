# SPDX-License-Identifier: GPL-2.0-only
"""What drbd-rdma decides and prints, given a state."""

import json
import re
import subprocess
from ipaddress import ip_address

import pytest

from admin import AdminError, doctor, hazards, modules, resources, status, switch
from admin.main import make_parser
from admin.resources import Disk, Peer, Resource
from lab import REPO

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
        ("I U*", {}, "wait until it is UpToDate"),
        ("U C*", {}, "peer1 is Diskless, and depends on this node for the data"),
        ("U ? C*", {}, "peer2 is Diskless, and depends on this node for the data"),
        ("U* I", {}, "peer1 is Inconsistent, and depends on this node for the data"),
        ("U* U*", {}, "would split their brains"),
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
    found = hazards.of_leaving(resource(nodes, **settings))
    assert len(found) == bool(hazard), found
    assert not hazard or hazard in found[0]


def test_a_peer_that_drbd_does_not_count_saves_no_quorum_and_a_secret_is_skipped():
    def peer(number, role):
        device = {"volume": 0, "peer-disk-state": "UpToDate", "peer-client": False}
        state = {"peer-role": role, "connection-state": "Connected", "peer_devices": [device]}
        return {"name": f"peer{number}", "peer-node-id": number} | state

    own = {"volume": 0, "disk-state": "UpToDate", "client": False}
    peers = [peer(1, "Primary"), peer(2, "Secondary")]
    state = json.dumps(
        [{"name": "r0", "role": "Secondary", "devices": [own], "connections": peers}]
    )
    show = r"""[{"resource": "r0", "options": {"quorum": "majority"}, "connections": [
        {"_peer_node_id": 1, "net": {
            "shared-secret": "a"b\c",
            "transport": "rdma"}},
        {"_peer_node_id": 2, "net": {"allow-remote-read": false}}]}]"""
    [hazard] = hazards.of_leaving(*resources.parse(state, show))
    assert "depends on this node for the quorum" in hazard
    assert not hazards.of_leaving(*resources.parse(state, show.replace("false", "true")))


TRANSPORT = """v: 0

implementation: rust
peer_implementation: c
features: none

path: 0
local: [2001:db8::1]:7789
peer: [2001:db8::2]:7789
state: connecting
sent_bytes: 3145728
received_bytes: 0
stalled_ms: 1250
last_error: closed by the peer
last_error_age_s: 7
"""


def report():
    paths = [
        {"resource": 'r"0', "peer_name": "bravo"} | p for p in status.parse_transport(TRANSPORT)
    ]
    loaded = {"transport": "rust", "version": "rust-1"}
    return {"loaded": loaded, "next": None, "switch_pending": False, "paths": paths}


def test_status_shows_rates_and_the_last_error():
    now, [earlier] = report(), report()["paths"]
    status.add_rates(now["paths"], [earlier | {"sent_bytes": 0, "received_bytes": 5}], seconds=2)
    assert list(status.text(now)) == [
        "Loaded:    the Rust transport (rust-1)",
        "Next load: none",
        '\nr"0 bravo: path [2001:db8::1]:7789 - [2001:db8::2]:7789: connecting',
        "  the peer runs c; features: none",
        "  sending 1.50 MiB/s, receiving 0.00 MiB/s",
        "  last error, 7 s ago: closed by the peer",
    ]


def test_prometheus_text_has_base_units_types_and_escapes():
    lines = list(status.prometheus(report()))
    labels = (
        r'resource="r\"0",peer_name="bravo",local="[2001:db8::1]:7789",peer="[2001:db8::2]:7789"'
    )
    assert 'drbd_rdma_loaded_info{transport="rust",version="rust-1"} 1' in lines
    assert f"drbd_rdma_path_up{{{labels}}} 0.0" in lines
    assert f"drbd_rdma_path_stalled_seconds_total{{{labels}}} 1.25" in lines
    assert "# TYPE drbd_rdma_path_stalled_seconds_total counter" in lines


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
    ("unloads", "has_c", "steps", "outcome"),
    [
        (False, True, ["rust", "rejoin"], "stays on the Rust transport"),
        (True, True, ["rust", "c"], "is back on DRBD's C transport"),
        (True, False, ["rust", "rejoin"], "stays on the Rust transport"),
    ],
)
def test_a_failed_upgrade_never_gives_up_a_module_for_nothing(
    monkeypatch, unloads, has_c, steps, outcome
):
    taken = []

    def to(change, kind):
        taken.append(kind)
        change.has_unloaded = unloads
        if kind == "rust":
            raise AdminError("injected")

    monkeypatch.setattr(switch.signal, "signal", lambda *_: None)
    monkeypatch.setattr(switch.ChangeOver, "to", to)
    monkeypatch.setattr(switch.ChangeOver, "rejoin", lambda _: taken.append("rejoin"))
    monkeypatch.setattr(modules.Module, "obstacle", lambda *_: None)
    monkeypatch.setattr(modules, "installed", lambda *_: modules.Module({}) if has_c else None)
    with pytest.raises(AdminError, match=outcome):
        switch.change_over("rust", "rust", 1)
    assert taken == steps


def test_doctor_finds_the_rdma_paths_and_tls():
    paths, with_tls = doctor.parse_commands(
        """drbdsetup new-peer r0 1 --_name=bravo --transport=rdma --tls=yes
        drbdsetup new-peer r0 2 --_name=charlie --tls=yes
        drbdsetup new-path r0 1 ipv6:[fe80::1%eth0]:7789 ipv6:[fe80::2%eth0]:7789
        drbdsetup new-path r0 2 ipv4:192.0.2.1:7789 ipv4:192.0.2.3:7789"""
    )
    assert paths == [
        doctor.ConfiguredPath("r0 bravo", ip_address("fe80::1"), ip_address("fe80::2"))
    ]
    assert with_tls == ["r0 bravo"]


@pytest.mark.parametrize("command", ["status", "doctor", "switch"])
def test_the_manual_page_has_every_option_that_help_has(command, capsys):
    with pytest.raises(SystemExit):
        make_parser().parse_args([command, "--help"])
    options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) - {"--help"}
    page = subprocess.check_output(["man", "-l", REPO / "docs/drbd-rdma.8"], text=True)
    section = re.search(rf"(?ms)^   {command}\n(.*?)^ {{0,3}}\w", page)[1]
    assert set(re.findall(r"--[a-z-]+", section)) == options


def test_a_bond_of_infiniband_interfaces_is_served_by_its_active_port(tmp_path):
    (tmp_path / "net/bond0").mkdir(parents=True)
    for number, state in enumerate(("1: DOWN", "4: ACTIVE")):
        interface = tmp_path / f"net/ib{number}"
        device = interface / f"device/infiniband/mlx5_{number}"
        (device / "ports/1").mkdir(parents=True)
        (device / "ports/1/state").write_text(state)
        (device / "node_type").write_text("1: CA")
        (interface / "dev_port").write_text("0")
        (tmp_path / f"net/bond0/lower_ib{number}").symlink_to(interface)
    assert doctor.find_port("bond0", tmp_path) == doctor.Port("mlx5_1", "ACTIVE", iwarp=False)
    assert doctor.find_port("eth0", tmp_path) is None


def test_only_an_unusual_page_size_is_mentioned():
    assert not list(doctor.check_page_size(4096))
    [(_, finding)] = doctor.check_page_size(65536)
    assert finding.startswith("pages have 64 KiB")
