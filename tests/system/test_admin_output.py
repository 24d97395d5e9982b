# SPDX-License-Identifier: GPL-2.0-only
"""What drbd-rdma prints for people, scripts, Prometheus and the shell, given a state."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from alerting import RULES

from admin import doctor, metrics, paths, status
from admin.findings import merged, ok, problem, warning
from admin.main import make_parser
from admin.state import Build, ConnectionState, DeviceErrors, Fallback, NodeState
from lab import REPO

TOOL = REPO / "drbd-rdma"
COMMANDS = re.findall(r"(?m)^    (\w+) ", make_parser().format_help())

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


def state(*changes):
    """With a path for each change."""
    [path] = paths.parse_transport('r"0', "bravo", TRANSPORT)
    path.connection_state = "Connected"
    return NodeState(
        loaded=Build("rust", "rust-1"),
        next=None,
        switch_pending=False,
        fallback=Fallback(now=False, next_boot=True),
        paths=[replace(path, **change) for change in changes or [{}]],
        connections=[ConnectionState('r"0', "bravo", "Connected")],
        module={"memory_bytes": 5, "job_runs": 7},
        devices=[DeviceErrors("mlx5_0", 1, {"packet_seq_err": 3})],
    )


def test_status_shows_rates_and_the_last_error():
    now, earlier = state(), state({"sent_bytes": 0, "received_bytes": 5})
    paths.add_rates(now.paths, earlier.paths, seconds=2)
    assert list(status.text(now)) == [
        "Loaded:    the Rust transport (rust-1)",
        "Next load: none",
        '\nr"0 bravo: path [2001:db8::1]:7789 - [2001:db8::2]:7789: connecting',
        "  the peer runs c; features: none",
        "  sending 1.50 MiB/s, receiving 0.00 MiB/s",
        "  last error, 7 s ago: closed by the peer",
    ]


@pytest.mark.parametrize(("failures", "shown"), [(0, False), (1, True)])
def test_a_path_that_is_up_shows_an_error_only_if_it_has_failed_and_no_mtu_of_0(failures, shown):
    up = {"state": "up", "failures": failures, "device": "siw0", "port": 1, "mtu": 0}
    text = "\n".join(status.text(state(up)))
    assert ("last error" in text) == shown
    assert "on siw0 port 1; reconnects" in text


def test_json_has_every_key_of_debugfs_and_none_without_a_value():
    [path] = json.loads(state().as_json())["paths"]
    added = {"resource", "peer_name", "connection_state", "unsynced_bytes"}
    assert path.keys() == paths.parse_keys(TRANSPORT).keys() | added


def test_prometheus_text_has_base_units_types_and_escapes():
    lines = list(metrics.prometheus(state()))
    labels = (
        r'resource="r\"0",peer_name="bravo",local="[2001:db8::1]:7789",peer="[2001:db8::2]:7789"'
    )
    assert 'drbd_rdma_loaded_info{transport="rust",version="rust-1"} 1' in lines
    assert f"drbd_rdma_path_up{{{labels}}} 0.0" in lines
    assert f"drbd_rdma_path_stalled_seconds_total{{{labels}}} 1.25" in lines
    assert "# TYPE drbd_rdma_path_stalled_seconds_total counter" in lines
    assert (
        'drbd_rdma_device_errors_total{device="mlx5_0",port="1",counter="packet_seq_err"} 3'
        in lines
    )
    subprocess.run(
        ["promtool", "check", "metrics"], input="\n".join([*lines, ""]), text=True, check=True
    )


def test_shares_add_up_within_a_connection():
    now = state({"local": "a:1"}, {"local": "b:1", "sent_bytes": 1 << 20}, {"resource": "r1"}).paths
    paths.add_rates(now, [replace(path, sent_bytes=0) for path in now], seconds=1)
    assert [path.share for path in now] == [0.75, 0.25, 1]


@pytest.mark.parametrize(
    ("path", "failed"),
    [
        ({"state": "up"}, False),
        ({"state": "stopped"}, False),
        ({"state": "stopped", "connection_error": 'DRBD has logged "Split-Brain"'}, True),
        ({"state": "connecting", "deliberate": "yes"}, False),
        ({"state": "connecting", "deliberate": "no"}, True),
        ({"state": "down", "connection_state": "StandAlone"}, False),
        ({"state": "down", "connection_state": "Connecting"}, True),
    ],
)
def test_a_path_has_failed_unless_it_is_up_or_was_closed_on_purpose(path, failed):
    assert state(path).paths[0].has_failed == failed


def test_the_table_has_a_line_for_each_of_320_paths_and_the_sick_connection_first():
    up = {"state": "up", "peer": "192.0.2.2:7000", "device": "mlx5_0", "round_trip_us": 25}
    changes = [up | {"resource": f"r{number}"} for number in range(160) for _ in range(2)]
    changes[-1] |= {"lagging": "yes", "share": 0.02}
    summary, *lines = status.table(state(*changes))
    assert summary == "319 of 320 paths are healthy"
    assert [line.split()[0] for line in lines[1:26:2]] == [f"r{n}" for n in (159, *range(12))]
    assert lines[2].split()[4:] == ["mlx5_0", "lagging", "0.03", "-", "-", "2%", "-"]
    assert len(lines) == 321
    assert {len(line) for line in lines} == {len(lines[0])}


def test_findings_name_every_connection_and_a_plugin_puts_the_worst_first():
    found = merged(
        [ok("fine"), *(warning("a | b", f"r{n} bravo") for n in (0, 1, 0, 2)), problem("bad")]
    )
    assert list(doctor.text(found)) == [
        "ok      fine",
        "WARNING r0 bravo, r1 bravo, r2 bravo: a | b",
        "PROBLEM bad",
    ]
    assert list(doctor.as_plugin(found)) == [
        "DRBD-RDMA CRITICAL - bad",
        "r0 bravo, r1 bravo, r2 bravo: a / b",
    ]
    assert list(doctor.as_plugin(found[:1])) == ["DRBD-RDMA OK - all checks pass"]
    assert doctor.verdict(found) == "Verdict: 1 problem and 1 warning."
    assert doctor.verdict(found[:1]) == "Verdict: all checks pass."


@pytest.mark.parametrize(
    ("words", "exit_status"), [("--version", 0), ("doctor --what", 2), ("doctor --check --what", 3)]
)
def test_the_version_is_shown_and_wrong_usage_is_unknown_to_monitoring(words, exit_status):
    result = subprocess.run([sys.executable, TOOL, *words.split()], capture_output=True, text=True)
    assert result.returncode == exit_status
    assert result.stdout == ("" if exit_status else f"drbd-rdma {(REPO / 'VERSION').read_text()}")


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_page_has_every_option_that_help_has(command, capsys):
    with pytest.raises(SystemExit):
        make_parser().parse_args([command, "--help"])
    options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) - {"--help"}
    page = subprocess.check_output(["man", "-l", REPO / "docs/drbd-rdma.8"], text=True)
    section = re.search(rf"(?ms)^   {command}\n(.*?)^ {{0,3}}\w", page)[1]
    assert set(re.findall(r"--[a-z-]+", section)) == options


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("p", "plan probe"),
        ("switch ", "rust c"),
        ("plan t", "tcp"),
        ("doctor --ch", "--check"),
        ("status -r w", "web"),
        ("trial ", "db web"),
        ("switch --timeout ", ""),
    ],
)
def test_the_shell_completes(typed, offered):
    script = """. packaging/completion.bash; drbdadm() { echo db web; }
        COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _drbd_rdma "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
    command = ["bash", "-c", script, "bash", TOOL, *typed.split(" ")]
    assert subprocess.check_output(command, cwd=REPO, text=True).strip() == offered


def test_the_alerts_use_metrics_that_exist():
    printed = re.findall(r"# TYPE (\w+)", "\n".join(metrics.prometheus(state())))
    assert set(re.findall(r"drbd_rdma_\w+\b(?!:)", RULES.read_text())) <= set(printed)
