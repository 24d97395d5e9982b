# SPDX-License-Identifier: GPL-2.0-only
"""The lab excuses a failure only if the kernel's log shows a known fault of other code."""

from unittest.mock import Mock

import pytest

from lab import drbd, early_state, siw_faults
from lab.excuses import EARLY_STATE, Excuses

EARLY = "[ 20.3] drbd r6/0 drbd6 bravo: Initial UUIDs and state not sent yet. Not verifying\n"
CONNECTED = "[ 20.4] drbd r6 bravo: conn( Connecting -> Connected )\n"
TIMEOUT = "[ 26.7] drbd r6 bravo: sock_recvmsg returned -11\n"
LOST = "[ 26.8] drbd r6 bravo: conn( Connected -> BrokenPipe )\n"


@pytest.mark.parametrize(
    ("lines", "excused"),
    [
        ([EARLY, CONNECTED, TIMEOUT, LOST], ["r6:bravo"]),
        ([CONNECTED, TIMEOUT, LOST], []),
        ([EARLY, CONNECTED, LOST], []),
        ([EARLY, CONNECTED, LOST, CONNECTED, TIMEOUT, LOST], []),
        ([EARLY, CONNECTED, TIMEOUT.replace("r6", "r7")], []),
        ([EARLY, CONNECTED, TIMEOUT.replace("-11", "-110")], []),
    ],
)
def test_a_reconnect_is_excused_only_after_an_early_state_and_its_timeout(lines, excused):
    assert early_state.reconnects("".join(lines)) == excused


@pytest.mark.parametrize(
    ("lines", "due"),
    [
        ([EARLY, CONNECTED], True),
        ([EARLY, CONNECTED, LOST.replace("r6", "r7")], True),
        ([EARLY, CONNECTED, LOST, EARLY, CONNECTED], True),
        ([EARLY, CONNECTED, TIMEOUT, LOST, CONNECTED], False),
        ([CONNECTED], False),
    ],
)
def test_a_reconnect_is_due_from_the_warning_until_that_connection_ends(lines, due):
    assert early_state.is_due("".join(lines)) == due


@pytest.mark.parametrize(("first", "connects"), [(EARLY, 1), ("", 2)])
def test_neither_node_counts_an_excused_reconnect_and_it_is_shown_once(
    monkeypatch, first, connects
):
    excuses, cluster = Excuses(), object.__new__(drbd.Drbd)
    monkeypatch.setattr(drbd, "EXCUSES", excuses)
    logs = {"alfa": first + CONNECTED + TIMEOUT + LOST + CONNECTED, "bravo": 2 * CONNECTED}
    cluster.nodes = [Mock(log=Mock(return_value=log)) for log in logs.values()]
    for node, name in zip(cluster.nodes, logs, strict=True):
        node.name = name
    assert [*map(cluster.connects, cluster.nodes)] == [connects] * 2
    assert excuses.granted == ({EARLY_STATE: ["alfa: r6:bravo"]} if first else {})


LOCK_REPORT = """\
[ 115.0] WARNING: SOFTIRQ-safe -> SOFTIRQ-unsafe lock order detected
[ 115.0] 7.3.8 #1 Tainted: G           O
[ 115.0] -----------------------------------------------------
[ 115.0] kworker/u4:2/51 [HC0[0]:SC0[4]:HE1:SE0] is trying to acquire:
[ 115.0] ffff88800c1410e0 (clock-AF_INET){++.?}-{3:3}, at: inet_child_forget+0x32/0xb0
[ 115.1] ... which became SOFTIRQ-irq-unsafe at:
[ 115.1]   siw_qp_llp_data_ready+0xb2/0x140 [siw]
[ 115.4] Call Trace:
[ 115.4]  </TASK>
"""


@pytest.mark.parametrize(
    ("log", "excused"),
    [
        (LOCK_REPORT, True),
        (LOCK_REPORT.replace("clock-AF_INET", "&session->lock"), False),
        (LOCK_REPORT.replace("siw_qp_llp_data_ready", "on_completion"), False),
        (LOCK_REPORT + "[ 116.0] BUG: sleeping function called\n[ 116.0]  </TASK>\n", False),
        ("[ 114.0] Oops\n" + LOCK_REPORT, False),
        ("debug_locks: 0\n", False),
    ],
)
def test_a_lock_report_is_excused_only_if_it_is_that_of_siw_and_the_only_trouble(log, excused):
    assert siw_faults.has_only_lock_report(log) == excused


PATH = "r30 bravo: path 192.0.2.1:7819 - 192.0.2.2:7819: "
UP = f"{PATH}up on siw0, with failover and wire version 2"
UNANSWERED = f"{PATH}{siw_faults.UNANSWERED}; check the link (RoCE: UDP port 4791)"
FLUSHED = f"{PATH}{siw_faults.FLUSHED}; check the link"


@pytest.mark.parametrize(
    ("messages", "excused"),
    [
        ([UNANSWERED, UP.replace("r30", "r31"), UP], ["r30"]),
        ([UNANSWERED, UP.replace("siw0", "rxe0")], []),
        ([UP, UNANSWERED, UP], []),
        ([UNANSWERED], []),
        ([FLUSHED, UP], []),
    ],
)
def test_no_answer_is_excused_only_at_the_first_connect_on_siw(messages, excused):
    assert siw_faults.overlooked(messages) == excused


def test_an_overlooked_message_excuses_one_line_at_each_end():
    others = [FLUSHED.replace("r30", "r3"), FLUSHED]
    assert siw_faults.without_overlooked([UNANSWERED, FLUSHED, *others], "r30") == others
