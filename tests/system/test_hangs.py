# SPDX-License-Identifier: GPL-2.0-only
"""What the lab keeps of a guest that hangs, and which hang of a C node it excuses."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from lab import guest
from lab.c_hang import excuse_for
from lab.drbd import Drbd
from lab.excuses import C_HANG, EXCUSES
from lab.guest import Hung, TimedOut
from lab.kernels import KERNELS
from lab.node import Rack
from lab.postmortem import Task, find_crash
from soak.herd import Herd

pytestmark = pytest.mark.harness

# A writer to a frozen file system sleeps uninterruptibly.
FREEZE = """
modprobe -a loop ext4
truncate -s 4M /tmp/disk; mkfs.ext4 -q -O ^has_journal /tmp/disk; mount -o loop /tmp/disk /mnt
fsfreeze --freeze /mnt
touch /mnt/file >&- 2>&- &
until grep -q '(touch) D' /proc/$!/stat; do sleep 0.1; done
"""
# Nothing else runs beside this loop, not even the thread that writes to the console.
SPIN = "chrt --fifo 99 sh -c 'while :; do :; done'"


@pytest.fixture
def node(pytestconfig, tmp_path):
    with Rack(KERNELS[pytestconfig.option.kernel], tmp_path, pytestconfig.option.cpus) as rack:
        yield rack.nodes(1)[0]


def test_a_timeout_keeps_the_stacks_and_the_log_of_a_guest_that_is_stuck(node):
    node.run(f"{FREEZE}\nsleep 1d >&- 2>&- &")
    node.run("echo '<6>a line for the log' >/dev/kmsg")
    assert "a line for the log" not in node.console.read_text()
    with pytest.raises(TimedOut, match=r"blocked: touch \(D\): .*percpu_rwsem_wait") as caught:
        node.run(SPIN, timeout=1)
    assert not node.alive

    [sleeper] = [task for task in caught.value.tasks if task.name == "sleep"]
    assert sleeper.state == "S"
    assert "do_nanosleep" in sleeper.stack
    kept = node.console.with_suffix(".hang").read_text()
    assert "a line for the log" in kept
    assert "do_nanosleep" in kept
    # The soak must not take the injected panic for a crash.
    assert not find_crash(kept)


@pytest.mark.full
def test_a_timeout_says_so_if_the_kernel_shows_nothing(node, monkeypatch):
    monkeypatch.setattr(guest, "PANIC_SECONDS", 1)
    node.set_running(running=False)
    with pytest.raises(TimedOut, match="its kernel showed no tasks"):
        node.run("sleep 1d", timeout=1)
    assert not node.alive


@pytest.mark.full
def test_a_crash_that_outlasts_a_deadline_is_not_taken_for_a_hang(node):
    node.run("(sleep 1; echo c >/proc/sysrq-trigger) >&- 2>&- &")
    node.wait_for("the crash", lambda: find_crash(node.console.read_text()), pause=0.001)
    with pytest.raises(Hung, match=r"(?s)timed out.*sysrq triggered crash") as caught:
        node.run("true", timeout=0)
    assert not isinstance(caught.value, TimedOut)


@pytest.mark.full
def test_a_c_node_that_only_waits_for_its_peer_is_not_excused_another_hang(lab, monkeypatch):
    monkeypatch.setattr(EXCUSES, "granted", {})
    cluster = lab.drbd("rust", "c")
    cluster.configure()
    theirs = cluster.b
    cluster.connect(theirs)
    with pytest.raises(TimedOut) as caught:
        cluster.judge(theirs, lambda node: node.run("sleep 1d", timeout=1))
    assert any("dtr_connect" in task.stack for task in caught.value.tasks)
    assert not EXCUSES.granted


# On a cut link, closing the first connection holds DRBD's configuration lock for a second per path.
# The second connection's receiver gets its signal while it waits for that lock, and then drops it.
LOSE_THE_SIGNAL = """
drbdsetup disconnect --force r0 0 &
until grep -qs dtr_free /proc/$(pgrep drbd_r_r0)/stack; do sleep 0.02; done
drbdsetup connect r0 1
wait
drbdsetup del-peer --force r0 1
"""


@pytest.mark.full
@pytest.mark.stock
def test_the_c_transports_hang_in_dtr_connect_is_staged_and_excused(lab, monkeypatch):
    monkeypatch.setattr(EXCUSES, "granted", {})
    cluster = lab.drbd("rust", "rust", "c")
    cluster.configure(links=2)
    ours, _, theirs = cluster.nodes
    ours.run("drbdsetup connect r0 2")
    theirs.run("drbdsetup connect r0 0")
    theirs.wait_for("a connection", lambda: "Connected" in cluster.states(theirs))
    ours.wait_for("both paths", lambda: cluster.paths_up(ours) == 2)
    for link in cluster.links:
        link.cut = True
    cluster.judge(theirs, lambda node: node.run(LOSE_THE_SIGNAL, timeout=10))
    assert not theirs.alive
    [stack] = EXCUSES.granted[C_HANG]
    assert "dtr_connect < drbd_receiver" in stack
    cluster.disconnect(ours, force=True)


def task(name, state, functions):
    return Task(name, 0, state, ("__schedule", "schedule", *functions.split()))


DOWN = task("drbdsetup", "D", "__wait_for_common del_connection drbd_adm_down")
FLUSH = task("drbdsetup", "D", "__wait_for_common drbd_flush_workqueue del_connection")
DETACH = task("drbdsetup", "D", "adm_detach drbd_adm_down")
CONNECTING = task("drbd_r_r0", "S", "wait_for_completion_interruptible dtr_connect drbd_receiver")
RECEIVING = task("drbd_r_r0", "S", "dtr_recv drbd_receiver")
STUCK = task("drbd_r_r0", "D", "dtr_disconnect_path drbd_receiver")


def test_a_c_handler_that_destroys_its_own_id_is_excused_and_no_other_wait_for_that_lock():
    handler = task("kworker/0:0", "D", "rdma_destroy_id __dtr_destroy_cm dtr_cma_event_handler")
    assert excuse_for(TimedOut("", [STUCK, handler])) == str(handler)
    for stack in ("rdma_destroy_id dtr_free", "rdma_create_qp dtr_cma_event_handler"):
        assert not excuse_for(TimedOut("", [STUCK, task("kworker/0:0", "D", stack)]))


def test_only_a_down_that_waits_for_a_receiver_in_dtr_connect_is_excused():
    for others in ([], [CONNECTING], [RECEIVING]):
        assert "dtr_connect" in excuse_for(TimedOut("", [DOWN, *others, CONNECTING]))
    for tasks in (
        [],
        [CONNECTING],
        [DETACH, CONNECTING],
        [FLUSH, CONNECTING],
        [DOWN, RECEIVING],
        [DOWN, STUCK, CONNECTING],
    ):
        assert not excuse_for(TimedOut("", tasks)), tasks


@pytest.mark.parametrize(
    ("runs", "on_trial", "receiver", "excused"),
    [
        ("c", False, CONNECTING, True),
        ("c", False, STUCK, False),
        ("c", True, CONNECTING, False),
        ("rust", False, CONNECTING, False),
    ],
    ids=["c", "c-elsewhere", "c-on-trial", "ours"],
)
@pytest.mark.parametrize("kind", [Drbd, Herd])
def test_an_injected_hang_is_counted_or_fails(monkeypatch, kind, runs, on_trial, receiver, excused):
    monkeypatch.setattr(EXCUSES, "granted", {})
    # A cluster without guests.
    cluster = object.__new__(kind)
    cluster.c_on_trial, cluster.seed = on_trial, ""
    node = Mock(runs=runs)
    with nullcontext() if excused else pytest.raises(TimedOut):
        cluster.judge(node, Mock(side_effect=TimedOut("", [DOWN, receiver])))
    assert EXCUSES.granted == ({C_HANG: [f"{node.name}: {receiver}"]} if excused else {})
