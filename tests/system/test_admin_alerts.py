# SPDX-License-Identifier: GPL-2.0-only
"""Each alert, on series that are made up."""

import re

import pytest
from alerting import FIRED, FIRING, RULES, alert, check_query

from lab import REPO

ALWAYS, NEVER, RISING = "1x30", "0x30", "0+1x30"
TEN = range(10)
ADDRESSES = {1: "192.0.2.1", 2: "[2001:db8::1]"}


def paths(metric, values, peers="bc", links=(1, 2), resources=TEN, more=""):
    return {
        f'drbd_rdma_path_{metric}{{resource="r{number}", peer_name="{peer}",'
        f' local="{ADDRESSES[link]}:{7000 + number}", peer="{peer}{link}"{more}}}': values
        for number in resources
        for peer in peers
        for link in links
    }


def down(values=ALWAYS, **which):
    up = re.sub(r"\b[01](?=x| |$)", lambda bit: str(1 - int(bit[0])), values)
    return paths("failed", values, **which) | paths("up", up, **which)


def connections(state, values=ALWAYS, peer="b", resources=TEN):
    labels = (f'resource="r{n}", peer_name="{peer}", state="{state}"' for n in resources)
    return {f"drbd_rdma_connection_info{{{each}}}": values for each in labels}


def losses(counter, device="rxe1"):
    labels = f'device="{device}", port="1", counter="{counter}"'
    return {f"drbd_rdma_device_errors_total{{{labels}}}": "0+600x30"}


def builds(loaded, following, **fallback):
    return {
        f'drbd_rdma_loaded_info{{transport="{loaded}", version="1"}}': ALWAYS,
        f'drbd_rdma_next_info{{transport="{following}", version="2"}}': ALWAYS,
        **{f'drbd_rdma_fallback{{when="{when}"}}': values for when, values in fallback.items()},
    }


WELL = down(NEVER) | paths("info", ALWAYS, links=[2], more=', device="rxe1", port="1"')
LAGS = paths("lagging", ALWAYS, links=[2])
SICK = paths("resends_total", RISING, links=[2]) | losses("packet_seq_err")
SECOND = {"address": "2001:db8::1"}
CASES = {
    "a local cable": (WELL | down(links=[2]), [alert("PathFailed", **SECOND)]),
    "a peer's cable": (
        WELL | down(peers="b", links=[1]),
        [alert("PathFailed", address="192.0.2.1")],
    ),
    "a cut cable that counts losses": (
        WELL | down(links=[2]) | SICK,
        [alert("PathFailed", **SECOND)],
    ),
    "a host": (
        WELL | down(peers="b") | connections("Connecting"),
        [alert("ConnectionFailed", peer_name="b")],
    ),
    "the only cable": (down(links=[1]), [alert("ConnectionFailed")]),
    "a cable that is the only one of some resources": (
        down(NEVER, peers="b", resources=[0], links=[2]) | down(peers="b", links=[1]),
        [alert("ConnectionFailed", peer_name="b")],
    ),
    "a cable, while one resource has a split brain": (
        WELL | down(peers="b", resources=[0]) | down(peers="b", links=[2]),
        [alert("ConnectionFailed", peer_name="b"), alert("PathFailed", **SECOND)],
    ),
    "a deliberate disconnect": (
        WELL | connections("StandAlone"),
        [alert("ReplicaAway", peer_name="b")],
    ),
    "a resource that has not started": (
        connections("Unconfigured"),
        [alert("ReplicaAway", peer_name="b")],
    ),
    "a connection that changes between failed and closed": (
        down(" ".join("01" * 15), peers="b")
        | connections("Connecting", "1 stale " * 15)
        | connections("Unconnected", "_ 1 " + "stale 1 " * 14),
        [alert("ReplicaAway", peer_name="b")],
    ),
    "a slow link": (WELL | LAGS | losses("packet_seq_err"), [alert("PathLagging", **SECOND)]),
    "a link that stalls": (
        WELL | SICK | paths("lagging", "0x3 1x26", links=[2]),
        [alert("PathUnstable", **SECOND)],
    ),
    "a link that comes and goes": (
        WELL | paths("failures_total", RISING, links=[2]),
        [alert("PathUnstable", **SECOND)],
    ),
    **{
        f"the counter {counter}": (
            WELL | losses(counter),
            [alert("PacketLoss", device="rxe1", port="1")],
        )
        for counter in ("packet_seq_err", "Nak Sequence Error", "RTO", "Rcvd Out of order packets")
    },
    "memory": (
        paths("errors_total", RISING, more=', cause="memory"'),
        [alert("MemoryLimit", cause="memory")],
    ),
    "max-buffers": (
        {"drbd_rdma_connection_throttled_seconds_total": "0+30x30"},
        [alert("Throttled")],
    ),
    "disks that differ": (
        {'drbd_rdma_connection_unsynced_bytes{resource="r0"}': "4096x30"},
        [alert("OutOfSync", resource="r0")],
    ),
    "our module is gone": (
        builds("rust", "c"),
        [alert("FallsBack", transport="rust", version="1")],
    ),
    "a new kernel lacks our module": (
        builds("rust", "rust", next_boot=ALWAYS),
        [alert("FallsBack", transport="rust", version="1")],
    ),
    "that kernel has been booted": (
        builds("c", "c", now=ALWAYS, next_boot=ALWAYS),
        [alert("FallsBack", transport="c", version="1")],
    ),
    "our module has failed to load": (
        builds("c", "rust", now=ALWAYS, next_boot=NEVER),
        [alert("FallsBack", transport="c", version="1")],
    ),
    "the timer has stopped": (
        {'node_textfile_mtime_seconds{file="drbd-rdma.prom"}': NEVER},
        [alert("MetricsStale", file="drbd-rdma.prom")],
    ),
    "one short failure, congestion that is handled, and an upgrade that waits": (
        WELL
        | down("0x9 1 1 0x20", peers="b")
        | connections("Connecting", "_x10 1 1 stale")
        | paths("failures_total", "0x9 1x20")
        | losses("np_cnp_sent")
        | builds("rust", "rust", now=NEVER)
        | {'drbd_rdma_connection_unsynced_bytes{resource="r0"}': "0x23 4096 4096"},
        [],
    ),
}


@pytest.mark.parametrize("cause", CASES)
def test_a_cause_fires_one_alert(tmp_path, cause):
    series, expected = CASES[cause]
    check_query(tmp_path, series, FIRED, 25, expected)


def test_the_alert_does_not_pause_when_a_node_loses_its_last_peer(tmp_path):
    series = down(peers="b") | down("0x9 1x20", peers="c")
    minutes = f"count_over_time(count({FIRING})[10m:1m]) >= bool 10"
    check_query(tmp_path, series, minutes, 15, ["{}"])


def test_shares_are_recorded(tmp_path):
    sent = 'drbd_rdma_path_sent_bytes_total{{local="{}"}}'.format
    query = 'round(100 * drbd_rdma_path:share:rate5m{local="a"}) == bool 75'
    check_query(tmp_path, {sent("a"): "0+180x20", sent("b"): "0+60x20"}, query, 20, ['{local="a"}'])


def test_each_alert_has_a_case_and_a_row_in_the_manual():
    tested = str([expected for _, expected in CASES.values()])
    manual = (REPO / "docs/monitoring.md").read_text()
    for name in re.findall(r"alert: (\w+)", RULES.read_text()):
        assert f'"{name}"' in tested
        assert f"| `{name}` |" in manual
