# SPDX-License-Identifier: GPL-2.0-only
"""The working tree beside the last release. What that offers is read from it, not from a list."""

import json
import re
import subprocess

import pytest
from building import compile_like_the_transport

from lab import REPO, released
from lab.guest import in_guest
from lab.kernels import KERNELS
from lab.modules import NAME, Build, has_drbd
from lab.node import each

STOCK = KERNELS["stock"]


@pytest.fixture(scope="session")
def old_source():
    try:
        return released.source()
    except released.Unavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="session")
def old():
    try:
        return released.build(STOCK)
    except released.Unavailable as reason:
        pytest.skip(str(reason))


def names(pattern, command, folder=REPO):
    output = subprocess.check_output(command, shell=True, cwd=folder, text=True)
    return set(re.findall(pattern, output))


def check_kept(before, now):
    assert before
    assert not before - now


def test_its_sample_still_compiles(pytestconfig, old_source, tmp_path):
    build = Build(KERNELS[pytestconfig.option.kernel], standin=True)
    sample = old_source / "samples/echo.rs"
    result = compile_like_the_transport(build, sample, tmp_path, "-Adead_code -Adeprecated")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        (r"(?m)^([a-z-]+):", "cat Makefile"),
        (r"\b([A-Z_]+)=", "make -s help"),
        (r"(?m)^    (\w+) ", "./drbd-rdma --help"),
        (r"(?<!\w)--?[a-z-]+", "./drbd-rdma status --help"),
        (r"(?<!\w)--?[a-z-]+", "./drbd-rdma switch --help"),
    ],
    ids=["targets", "variables", "commands", "status", "switch"],
)
def test_its_make_targets_and_commands_are_still_there(old_source, pattern, command):
    check_kept(names(pattern, command, old_source), names(pattern, command))


def test_its_parameters_are_still_there_with_their_types(old):
    new = Build(STOCK, standin=not has_drbd(STOCK))
    pattern = r"(?m)^parm: +(\w+):.*\((\w+)\)$"
    check_kept(*(names(pattern, f"modinfo {build.module}") for build in (old, new)))


def run_release(node, old):
    node.unload()
    node.load("rust", old)
    assert node.run(f"cat /sys/module/{NAME}/version").startswith(f"rust-{released.VERSION}")


@pytest.mark.stock
@pytest.mark.parametrize("role", ["primary", "secondary"])
@pytest.mark.parametrize("extension", ["on", pytest.param("off", marks=pytest.mark.full)])
def test_it_replicates_and_fails_over_as(old, lab, role, extension):
    cluster = lab.cluster(parameters=f"extension={extension}")
    run_release(cluster.a if role == "primary" else cluster.b, old)
    cluster.up(links=2)
    cluster.fail_over()


def json_keys(value, prefix=""):
    if isinstance(value, list):
        return {key for item in value for key in json_keys(item, prefix)}
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in json_keys(item, f"{prefix}.{name}")}
    return {f"{prefix}: {type(value).__name__}"}


def interfaces(node):
    """Every name that the loaded module and the installed tool show to scripts."""
    debugfs = "/sys/kernel/debug"
    keys = node.run(f"cd {debugfs}; grep . {NAME}/state drbd/resources/*/connections/*/transport")
    fields = node.run(f"cd {debugfs}/tracing/events/drbd_rdma; grep field: */format")
    metrics = node.run("drbd-rdma status --prometheus")
    return {
        "debugfs keys": set(re.findall(r"(?m)(state|transport):(\w+):", keys)),
        "tracepoints": set(re.findall(r"(?m)^(\w+)/format:.*?(\w+);", fields)),
        "JSON keys": json_keys(json.loads(node.run("drbd-rdma status --json"))),
        "metrics": set(re.findall(r"(?m)^# TYPE (.*)", metrics)),
        "labels": set(re.findall(r'[{,](\w+)="', metrics)),
    }


def install(node, build):
    """The release's own tool cannot tell two builds apart, so a downgrade uses the new one too."""
    node.run(f"make -C {in_guest(build.source)} install OUT={in_guest(build.folder)}")
    assert "not the installed build" in node.run("/src/drbd-rdma status")
    assert "PROBLEM another build" in node.attempt("/src/drbd-rdma doctor")[1]


@pytest.mark.stock
@pytest.mark.reboot
def test_a_rolling_upgrade_and_downgrade_under_writes_keep_data_and_interfaces(old, lab):
    cluster = lab.drbd("rust", "rust")
    each(cluster.nodes, lambda node: (run_release(node, old), node.install(old)))
    cluster.up(links=2)
    a, b = cluster.nodes
    # Some keys are only shown after an error.
    cluster.fail_over()
    before = interfaces(a)

    def roll(build, version):
        each(cluster.nodes, lambda node: install(node, build))
        stop = cluster.start_writing("--rw=randwrite --bsrange=512-128k --iodepth=4 --rate=1m")
        for node in (b, a):
            node.run("/src/drbd-rdma switch --yes rust", timeout=90)
            assert node.run(f"cat /sys/module/{NAME}/version") == f"rust-{version}"
            assert "unload" not in node.run("/src/drbd-rdma switch --dry-run rust")
            cluster.wait_connected()
            cluster.wait_progress()
            node.run("drbdadm wait-sync all", timeout=90)
        stop()
        cluster.settle()
        cluster.check_data()

    roll(cluster.build, (REPO / "VERSION").read_text().strip())
    cluster.disconnect(b)
    cluster.reconnect(links=2)
    cluster.settle()
    for kind, now in interfaces(a).items():
        check_kept(before[kind], now)
    roll(old, released.VERSION)
