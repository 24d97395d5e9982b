# SPDX-License-Identifier: GPL-2.0-only
"""Calls to another node's agent, through a mock of ssh that runs the command on this host."""

import json
import os
import sys
from ipaddress import ip_address, ip_interface

import pytest
from administering import resource

from admin import AdminError, release
from admin.cluster import codec, host, nodes
from admin.cluster.host import Host
from admin.definitions import Connection, Definition, Endpoint, PathEnds
from admin.findings import Finding, problem
from admin.network import Interface
from admin.paths import PathState
from lab import REPO

AGENT = f"cd {REPO}; exec {sys.executable} -c 'from admin.cluster import agent; agent.serve()'"


@pytest.fixture
def peer(monkeypatch):
    """Takes what the peer's login shell does."""
    made = []

    def make(script=AGENT):
        monkeypatch.setattr(host, "SSH", ["sh", "-c", script])
        made.append(Host("bravo"))
        return made[-1]

    yield make
    for each in made:
        each.close()


def test_records_come_back_with_their_types():
    ends = PathEnds(Endpoint(ip_address("192.0.2.1"), 7), Endpoint(ip_address("2001:db8::2"), 8))
    connection = Connection("r0", "bravo", 1, {"transport": "rdma"}, [ends])
    inventory = nodes.Inventory(
        "alfa",
        "1",
        {"r0": Definition("r0", "/etc/caf\udce9", 0, {0: "alfa"}, [connection])},
        {"r0": resource("U* C ?", quorum="majority")},
        {"r0": ("alfa", "bravo")},
        [Interface("eth0", 9000, (ip_interface("192.0.2.1/24"), ip_interface("fe80::1/64")))],
    )
    path = PathState(
        "r0", "7", "a", "b", "up", tos="default", share=1.0, others={"one": 1, "text": "1"}
    )
    for kind, value in (
        (nodes.Inventory, inventory),
        (PathState, path),
        (Finding, problem("a", "b")),
    ):
        assert codec.decode(kind, json.loads(codec.encode(value))) == value


def test_one_agent_answers_every_call_whatever_a_login_script_prints(peer):
    bravo = peer(f"printf 'Welcome\\n{{'; {AGENT}")
    agent = bravo.run("echo $PPID")
    assert agent != str(os.getpid())
    assert bravo.call(release) == release()
    with pytest.raises(AdminError, match="on bravo: the test has failed: why"):
        bravo.run("echo why >&2; false", "the test")
    assert bravo.run("echo $PPID") == agent


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo Host key verification failed. >&2; exit 255", "Host key verification failed"),
        ("echo \"error: invalid choice: 'agent'\" >&2; exit 2", "drbd-rdma is older than"),
        ("echo drbd-rdma agent; read line; exit 7", "ssh has ended with status 7"),
    ],
)
def test_a_node_that_cannot_be_asked_is_named_with_the_reason(peer, script, reason):
    with pytest.raises(AdminError, match=f"bravo cannot be asked over ssh: {reason}"):
        peer(script).run("true")


def test_another_release_that_lacks_a_function_says_so(peer):
    def later() -> None: ...

    later.__module__ = "admin.config"
    with pytest.raises(AdminError, match="does not know this request"):
        peer().call(later)
