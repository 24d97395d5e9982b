# SPDX-License-Identifier: GPL-2.0-only
"""How data is shared between paths, and memory between connections."""

import pytest

from lab.drbd import DEVICE, FIO

BULK = "--rw=write --bs=1m --iodepth=4"


@pytest.mark.stock
@pytest.mark.parametrize(
    ("fault", "amount"), [("delay", 0.2), pytest.param("loss", 0.05, marks=pytest.mark.full)]
)
def test_a_sick_path_is_left_alone_and_reported_once_and_gets_its_share_back(lab, fault, amount):
    cluster = lab.drbd()
    a = cluster.a

    def paths():
        return cluster.transport(a)[1]

    def share():
        """The first path's part of the next 16 MiB."""

        def sent():
            return [int(path["sent_bytes"]) for path in paths()]

        before = sent()
        a.wait_for("more writes", lambda: sum(sent()) > sum(before) + (16 << 20), timeout=30)
        first, second = (now - then for now, then in zip(sent(), before, strict=True))
        return first / (first + second)

    cluster.up(links=2)
    stop = cluster.start_writing(BULK)
    cluster.wait_progress()
    setattr(cluster.links[0], fault, amount)
    a.wait_for_message(f"path {a.ip(0)}:.* far longer than on another path")
    assert [path["lagging"] for path in paths()] == ["yes", "no"]
    assert share() < 0.15

    cluster.links[0].mend()
    a.wait_for_message(f"path {a.ip(0)}:.* keeps up again", timeout=60)
    assert share() > 0.25
    stop()
    cluster.settle()
    assert len(a.complaints()) == 1
    assert cluster.connects(a) == 1


@pytest.mark.stock
def test_a_connection_beyond_the_memory_limit_waits_and_the_others_advance(lab):
    cluster = lab.drbd(parameters="memory_limit=2")
    a = cluster.a

    def connected(resource):
        return a.run(f"drbdsetup cstate r{resource} 1").strip() == "Connected"

    def on_both(command):
        for node in cluster.nodes:
            node.run(command)

    cluster.configure(resources=3)
    on_both("drbdadm connect r0; drbdadm connect r1")
    a.wait_for("two connections", lambda: connected(0) and connected(1), timeout=30)
    a.run("drbdsetup new-current-uuid 0 --clear-bitmap; drbdadm primary r0")
    on_both("drbdadm connect r2")
    assert "r2" in a.wait_for_message("waiting for memory: .* memory_limit of 2 MiB")
    a.run(f"{FIO} --filename={DEVICE} {BULK} --size=8m")
    assert a.census()["memory_bytes"] <= 2 << 20
    assert [connected(resource) for resource in range(3)] == [True, True, False]

    on_both("drbdadm disconnect r1")
    a.wait_for("the third connection", lambda: connected(2), timeout=30)
    assert cluster.connects(a) == 3
