# SPDX-License-Identifier: GPL-2.0-only
"""The soak's own judgement."""

import pytest

from lab import LAB, LabError
from lab.excuses import C_NODE, EXCUSES, Excuses
from lab.guest import Hung
from lab.kernels import KERNELS
from lab.node import Rack
from soak.blame import find_evidence
from soak.herd import STRANDED, Herd
from soak.stranded import is_stranded, rescue

pytestmark = pytest.mark.harness


def test_excuses_are_counted_shown_and_bounded():
    excuses = Excuses()
    excuses.limit = 2
    for kind, evidence in (("rain", "wet"), ("snow", "white"), ("rain", "wetter")):
        excuses.grant(kind, evidence)
    with pytest.raises(LabError, match="more than 2 times, rain: wettest"):
        excuses.grant("rain", "wettest")
    assert excuses.summary().splitlines()[:4] == [
        "3 failures were excused",
        "  2 times, rain:",
        "    wet",
        "    wetter",
    ]


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("BUG: kernel NULL pointer dereference, address: 0000000000000008", True),
        ("INFO: task rmmod:412 blocked for more than 120 seconds.", True),
        ("drbd r0 alfa: Failed to initiate connection, err=-19", True),
        ("drbd r0 alfa: Failed to initiate connection, err=-512", False),
        ("drbd r0 alfa: PingAck did not arrive in time.", False),
        ("drbd r0 alfa: conn( Unconnected -> Connecting )", False),
    ],
)
def test_only_a_c_nodes_own_fault_is_evidence(line, counts):
    assert find_evidence(f"before\n{line}\nafter") == (line.strip() if counts else None)


@pytest.fixture
def herd(lab, racks, request, monkeypatch):
    # What these tests stage is not for the summary.
    monkeypatch.setattr(EXCUSES, "granted", {})
    lab.need_drbd()
    lab.record_host(standin=False)
    racks.retire()
    logs = LAB / "results" / "herds" / request.node.name
    with Rack(KERNELS["stock"], logs) as rack:
        yield Herd(rack, "")


@pytest.mark.full
@pytest.mark.stock
def test_soak_revives_a_node_that_it_has_reset_but_fails_on_a_crash(herd):
    for _ in range(2):
        herd.reset(herd.secondary(0))
    herd.revive()
    herd.secondary(0).check_log()

    victim = herd.secondary(1)
    victim.run("(sleep 1; echo c >/proc/sysrq-trigger) >&- 2>&- &")
    victim._qemu.wait(30)
    herd.revive()
    with pytest.raises(Hung, match=victim.name):
        herd.secondary(1).check_log()


@pytest.mark.full
@pytest.mark.stock
def test_soak_blames_a_c_node_only_on_evidence_and_with_the_ledger_whole(herd):
    ours, theirs = herd.secondary(0), herd.secondary(1)
    herd.change_module(theirs)
    herd.recover()
    if not theirs.alive:
        pytest.skip(f"the C node has failed before the test could begin: {EXCUSES.granted}")
    herd.start_ledger("seed", 1).wait()
    herd.close_ledger()
    # The C transport can complain by itself while it connects, and that would be evidence.
    theirs.run("dmesg --clear")
    with pytest.raises(LabError, match="no progress"):
        herd.blame(theirs, LabError("no progress"))
    assert theirs.alive

    theirs.run("(sleep 1; echo c >/proc/sysrq-trigger) >&- 2>&- &")
    theirs._qemu.wait(30)
    ours.run("dd if=/dev/ram0 of=/tmp/disk bs=1M iflag=direct; blkdiscard -fz /dev/ram0")
    with pytest.raises(LabError, match="is not there"):
        herd.blame(theirs, LabError("no progress"))
    assert not EXCUSES.granted

    ours.run("dd if=/tmp/disk of=/dev/ram0 bs=1M oflag=direct")
    herd.blame(theirs, LabError("no progress"))
    [evidence] = EXCUSES.granted[C_NODE]
    assert "Kernel panic" in evidence
    herd.recover()
    herd.check_ledger()


def strand(drbd):
    """Two secondaries reconnect with bits set, while only one of them has lost the primary."""
    primary, cut_off, victim = drbd.nodes
    primary.run("dd if=/dev/zero of=/dev/drbd0 bs=4k count=1 oflag=direct")
    drbd.settle()
    # A verify sets the bits, for a block that differs only while it runs.
    victim.run("dd if=/dev/urandom of=/dev/ram0 bs=4k count=1 oflag=direct")
    victim.run(f"drbdadm verify r0:{cut_off.name}/0")
    victim.wait_for("the verify", lambda: "Online verify found" in victim.log(), 60)
    drbd.settle()
    victim.run("dd if=/dev/zero of=/dev/ram0 bs=4k count=1 oflag=direct")
    assert not any(is_stranded(drbd, node) for node in drbd.nodes)

    # In the other order, it would learn through the victim that the primary lives, and be Outdated.
    for peer in (victim, primary):
        cut_off.run(f"drbdadm disconnect --force r0:{peer.name}")
    cut_off.run(f"drbdadm connect r0:{victim.name}")
    victim.wait_for("the handshake", lambda: is_stranded(drbd, victim), 20)
    cut_off.run(f"drbdadm connect r0:{primary.name}")
    drbd.wait_connected()
    return victim


@pytest.mark.full
@pytest.mark.stock
def test_drbd_strands_a_secondary_over_tcp_too(lab):
    drbd = lab.drbd("tcp", "tcp", "tcp")
    drbd.up()
    victim = strand(drbd)
    with pytest.raises(LabError, match="equal disks"):
        drbd.settle(15)
    assert [node for node in drbd.nodes if is_stranded(drbd, node)] == [victim]
    rescue(drbd, victim)
    drbd.settle()


@pytest.mark.full
@pytest.mark.stock
def test_soak_rescues_a_stranded_node_and_no_other(herd):
    herd.b.run("drbdadm pause-sync r0; drbdadm invalidate r0")
    with pytest.raises(LabError, match="equal disks"):
        herd.settle_or_rescue(2)
    herd.b.run("drbdadm resume-sync r0")
    herd.settle_or_rescue(60)
    assert not EXCUSES.granted

    strand(herd)
    herd.settle_or_rescue(10)
    assert list(EXCUSES.granted) == [STRANDED]
    herd.check_clean()
