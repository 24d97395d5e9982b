# SPDX-License-Identifier: GPL-2.0-only
"""The lab excuses a reconnect only if DRBD's log shows DRBD's own race."""

from unittest.mock import Mock

import pytest

from lab import drbd, early_state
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
