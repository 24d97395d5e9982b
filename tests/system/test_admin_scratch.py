# SPDX-License-Identifier: GPL-2.0-only
"""What drbd-rdma trial takes for a blank disk, and how it describes its own resource."""

import hashlib
import os
import subprocess
from ipaddress import ip_address, ip_interface
from types import SimpleNamespace

import pytest

from admin import AdminError, config, disk, main, pair, temporary, trial
from admin.cluster.host import Host
from admin.definitions import Route
from admin.network import Interface
from admin.pair import WRITES, transport_of

SIZE = 3 * 2**20 + 4096


@pytest.fixture
def image(tmp_path):
    file = tmp_path / "it's a disk"
    file.write_bytes(bytes(SIZE))
    return file


def foreign(image):
    return disk.first_foreign(str(image), SIZE)


def fio(image, job):
    command = f'fio --name=job --filename="$0" --size=3m {job}'
    subprocess.run(["sh", "-c", command, image], check=True, capture_output=True)


def put(image, start, data):
    with image.open("r+b") as file:
        file.seek(start)
        file.write(data)


@pytest.mark.parametrize("start", [0, 4095, 2**20 + 5000, SIZE - 1])
def test_one_byte_anywhere_is_data(image, start):
    assert foreign(image) is None
    put(image, start, b"\x01")
    assert foreign(image) == start - start % 4096


@pytest.mark.parametrize(
    "job", [trial.CHECKED, *(f"{options} {disk.FILLED}" for options in WRITES.values())]
)
def test_what_the_trial_has_written_is_no_data_but_a_later_write_is(image, job):
    fio(image, job)
    assert image.read_bytes().count(0) < SIZE / 2
    assert foreign(image) is None
    put(image, 2**21, os.urandom(4096))
    assert foreign(image) == 2**21


def test_what_somebody_elses_fio_has_written_is_data(image):
    fio(image, "--rw=write --bs=4k --verify=crc32c --verify_state_save=0")
    assert foreign(image) == 0


def test_a_disk_that_cannot_be_read_to_its_end_is_not_blank(image):
    os.truncate(image, 2**20)
    with pytest.raises(AdminError, match="ends before"):
        foreign(image)


def test_a_digest_covers_all_that_is_asked_for(image):
    put(image, SIZE - 1, b"\x01")
    digest = disk.digest(str(image), SIZE)
    assert digest == hashlib.sha256(image.read_bytes()).hexdigest()


def interfaces(*addresses):
    return [
        Interface(f"eth{number}", 9000, tuple(map(ip_interface, each.split())))
        for number, each in enumerate(addresses)
    ]


@pytest.mark.parametrize(
    ("own", "theirs", "routes"),
    [
        (["2001:db8::1/64 192.0.2.1/24"], ["2001:db8::2/64 192.0.2.2/24"], ["192.0.2.2"]),
        (["fe80::1/64 2001:db8::1/64"], ["fe80::2/64 2001:db8::2/64"], ["2001:db8::2"]),
        (["192.0.2.1/24", "192.0.2.3/24"], ["192.0.2.2/24", "192.0.2.4/24"], ["2.2", "2.4"]),
        (["192.0.2.1/24"], ["192.0.2.1/24", "198.51.100.2/24"], []),
    ],
)
def test_each_port_that_shares_a_subnet_gets_one_path(own, theirs, routes):
    found = temporary.shared_subnets(interfaces(*own), interfaces(*theirs))
    assert all(str(route).endswith(end) for route, end in zip(found, routes, strict=True))


def test_drbdadm_reads_the_trials_own_resource(tmp_path):
    ends = [("192.0.2.1", "192.0.2.2"), ("2001:db8::1", "2001:db8::2")]
    routes = [Route(*map(ip_address, both)) for both in ends]
    file = tmp_path / "trial.conf"
    file.write_text(temporary.describe([os.uname().nodename, "b.example"], "/dev/loop7", routes, 7))
    commands = subprocess.check_output(["drbdadm", "-d", "-c", file, "up", "all"], text=True)
    [connection] = config.parse(commands)
    assert (connection.peer, connection.over_rdma, connection.routes) == ("b.example", True, routes)
    with pytest.raises(AdminError, match="cannot hold the host name"):
        temporary.describe(["alfa", 'x"; }'], "/dev/loop7", routes, 7)


@pytest.mark.parametrize(
    ("words", "resource"), [("bravo -y", None), ("r0 bravo -y", "r0"), ("r0 -y bravo", "r0")]
)
def test_the_resource_can_be_left_out(monkeypatch, words, resource):
    monkeypatch.setattr(trial, "trial", lambda request: (request.resource, request.peer))
    options = main.make_parser().parse_args(["trial", *words.split()])
    assert main.run_trial(options) == (resource, "bravo")


def node_state(transport="rust", fell_back=False, users=()):
    return SimpleNamespace(
        next=SimpleNamespace(transport=transport),
        switch_pending=False,
        fallback=SimpleNamespace(now=fell_back, next_boot=False),
        paths=[SimpleNamespace(resource=name) for name in users],
    )


def test_a_trial_does_not_turn_a_fall_back_into_a_choice(monkeypatch):
    monkeypatch.setattr(pair.state, "collect", lambda *_: node_state("c"))
    assert transport_of(Host(None)) == "c"
    monkeypatch.setattr(pair.state, "collect", lambda *_: node_state("c", fell_back=True))
    with pytest.raises(AdminError, match="lacks the Rust transport"):
        transport_of(Host(None))


def test_a_trial_names_all_its_obstacles_at_once(monkeypatch):
    monkeypatch.setattr(pair.state, "collect", lambda *_: node_state("c", users=["db"]))
    monkeypatch.setattr(trial, "Host", lambda _: Host(None))
    words = "trial bravo --size 99999999 --output /missing/file --path 192.0.2.1 192.0.2.2"
    with pytest.raises(
        AdminError, match=r"(?s)cannot be written.*and db uses RDMA.*smaller --size"
    ):
        main.run_trial(main.make_parser().parse_args(words.split()))
