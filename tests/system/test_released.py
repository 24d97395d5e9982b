# SPDX-License-Identifier: GPL-2.0-only
"""The working tree beside the last release. What that offers is read from it, not from a list.

All of that must still be there, except for exactly the removals that CHANGELOG.md lists.
"""

import json
import re
import subprocess

import pytest
from building import compile_like_the_transport

from lab import REPO, changelog, released
from lab.drbd import Drbd
from lab.guest import in_guest
from lab.kernels import KERNELS
from lab.modules import NAME, Build, has_drbd
from lab.node import each

VERSION = (REPO / "VERSION").read_text().strip()


@pytest.fixture(scope="session")
def old_source():
    try:
        return released.source()
    except released.Unavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="session")
def old(pytestconfig):
    try:
        build = released.build(KERNELS[pytestconfig.option.kernel].or_stock)
    except released.Unavailable as reason:
        pytest.skip(str(reason))
    host_for(build).make()
    return build


def host_for(old):
    """Today's stand-in, whose packets the other node understands, with the release's API."""
    return Build(old.kernel, old.standin, api=old.api)


def names(pattern, command, folder=REPO):
    output = subprocess.check_output(command, shell=True, cwd=folder, text=True)
    return set(re.findall(pattern, output))


def untyped(names):
    return {(name, "") for name in names}


def check_kept(kind, before, now):
    listed = changelog.removals((REPO / "CHANGELOG.md").read_text(), released.VERSION)
    changelog.check(listed, kind, before, now)


def test_dpkg_sorts_the_version_after_the_release_and_the_changelog_starts_with_it():
    upcoming = re.search(r"(?m)^## (\S+)", (REPO / "CHANGELOG.md").read_text())[1]
    assert VERSION in (upcoming, f"{upcoming}~dev")
    subprocess.run(["dpkg", "--compare-versions", released.VERSION, "lt", VERSION], check=True)


def test_its_sample_compiles_unless_the_changelog_says_what_to_change(
    pytestconfig, old_source, tmp_path
):
    build = Build(KERNELS[pytestconfig.option.kernel], standin=True)
    sample = old_source / "samples/echo.rs"
    result = compile_like_the_transport(build, sample, tmp_path, "-Adead_code")
    news = (REPO / "CHANGELOG.md").read_text().partition(f"\n## {released.VERSION}\n")[0]
    assert (result.returncode != 0) == ("`samples/echo.rs`" in news), result.stderr


def make_targets(tree):
    return names(r"(?m)^([a-z-]+):", "cat Makefile", tree)


def make_variables(tree):
    return names(r"\b([A-Z_]+)=", "make -s help", tree)


def commands(tree):
    return names(r"(?m)^    (\w+) ", "./drbd-rdma --help", tree)


def options(tree):
    """Like `switch --yes`. The options of a command that has been removed need no entries."""
    return {
        f"{command} {option}"
        for command in commands(tree) & commands(REPO)
        for option in names(r"(?<![\w-])--?[a-z][a-z-]*", f"./drbd-rdma {command} --help", tree)
    }


@pytest.mark.parametrize(
    ("kind", "find"),
    [
        ("make target", make_targets),
        ("make variable", make_variables),
        ("command", commands),
        ("option", options),
    ],
    ids=["targets", "variables", "commands", "options"],
)
def test_its_make_targets_and_commands_are_still_there(old_source, kind, find):
    check_kept(kind, untyped(find(old_source)), untyped(find(REPO)))


def test_its_parameters_are_still_there_with_their_types(old):
    new = Build(old.kernel, standin=not has_drbd(old.kernel))
    pattern = r"(?m)^parm: +(\w+):.*\((\w+)\)$"
    # Rust's name for C's int is i32.
    command = "modinfo {} | sed 's/(i32)$/(int)/'"
    before, now = (names(pattern, command.format(build.module)) for build in (old, new))
    check_kept("module parameter", before, now)


def run_release(node, old, parameters=""):
    node.unload()
    node.load("rust", old, parameters, host=host_for(old))
    assert node.run(f"cat /sys/module/{NAME}/version").startswith(f"rust-{released.VERSION}")


def wire_versions(cluster):
    return {cluster.transport(node)[0]["wire_version"] for node in cluster.nodes}


@pytest.mark.stock
@pytest.mark.parametrize("role", ["primary", "secondary"])
def test_it_replicates_and_fails_over_as(old, lab, role):
    cluster = lab.cluster()
    run_release(cluster.a if role == "primary" else cluster.b, old)
    cluster.up(links=2)
    # The stand-in does not show the transport's debugfs file.
    if isinstance(cluster, Drbd):
        assert wire_versions(cluster) == {"2"}
    cluster.fail_over()


@pytest.mark.stock
def test_it_is_refused_with_one_line_if_it_has_extension_off(old, lab):
    cluster = lab.drbd("rust", "rust")
    a, b = cluster.nodes
    run_release(b, old, "extension=off")
    cluster.configure(net={"connect-int": 1})
    each(cluster.nodes, cluster.connect)
    line = a.wait_for_message("only wire version 1")
    assert "remove the option extension=off and reload the module on every node" in line
    a.wait_for("more refusals", lambda: int(cluster.transport(a)[1][0]["configuration_errors"]) > 3)
    assert [text for text in a.messages() if "only wire version 1" in text] == [line]
    assert [cluster.connects(node) for node in cluster.nodes] == [0, 0]

    cluster.down(b)
    b.wait_unused()
    run_release(b, old)
    cluster.down(a)
    cluster.up()
    cluster.write()


@pytest.mark.full
@pytest.mark.stock
@pytest.mark.iwarp
def test_it_replicates_over_iwarp(old, lab):
    cluster = lab.drbd("rust", "rust")
    run_release(cluster.b, old)
    cluster.up()
    cluster.write()


def json_keys(value, prefix=""):
    if isinstance(value, list):
        return {key for item in value for key in json_keys(item, prefix)}
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in json_keys(item, f"{prefix}.{name}")}
    return {(prefix, type(value).__name__)}


def interfaces(cluster):
    """Every name that the loaded module and the installed tool show to scripts."""
    node = cluster.a
    # A path has a share only if its connection carries something while the tool looks.
    stop = cluster.start_writing()
    cluster.wait_progress()
    status = json.loads(node.run("drbd-rdma status --json"))
    stop()
    cluster.settle()
    assert all("share" in path for path in status["paths"])
    debugfs = "/sys/kernel/debug"
    keys = node.run(f"cd {debugfs}; grep . {NAME}/state drbd/resources/*/connections/*/transport")
    fields = node.run(f"cd {debugfs}/tracing/events/drbd_rdma; grep field: */format")
    metrics = node.run("drbd-rdma status --prometheus")
    return {
        "debugfs key": untyped(map("/".join, re.findall(r"(?m)(state|transport):(\w+):", keys))),
        "tracepoint field": untyped(
            map("/".join, re.findall(r"(?m)^(\w+)/format:.*?(\w+);", fields))
        ),
        "JSON key": json_keys(status),
        "metric": set(re.findall(r"(?m)^# TYPE (\w+) (\w+)", metrics)),
        "metric label": untyped(re.findall(r'[{,](\w+)="', metrics)),
    }


def install(node, build):
    """Installs a module and the `drbd-rdma` that comes with it."""
    node.run(f"make -C {in_guest(build.source)} install OUT={in_guest(build.folder)}")
    assert "not the installed build" in node.run("drbd-rdma status")
    assert re.search("(PROBLEM|WARNING) another build", node.attempt("drbd-rdma doctor")[1])


@pytest.mark.stock
@pytest.mark.reboot
def test_a_rolling_upgrade_and_downgrade_under_writes_keep_data_and_interfaces(old, lab):
    cluster = lab.drbd("rust", "rust")
    each(cluster.nodes, lambda node: (run_release(node, old), node.install(old)))
    cluster.up(links=2)
    a, b = cluster.nodes
    # Some keys are only shown after an error.
    cluster.fail_over()
    before = interfaces(cluster)

    def roll(build, version):
        each(cluster.nodes, lambda node: install(node, build))
        stop = cluster.start_writing("--rw=randwrite --bsrange=512-128k --iodepth=4 --rate=1m")
        for node in (b, a):
            assert node.run("drbd-rdma --version") == f"drbd-rdma {version}"
            node.run("drbd-rdma switch --yes rust", timeout=90)
            assert node.run(f"cat /sys/module/{NAME}/version") == f"rust-{version}"
            assert "unload" not in node.run("drbd-rdma switch --dry-run rust")
            cluster.wait_connected()
            assert wire_versions(cluster) == {"2"}
            cluster.wait_progress()
            node.run("drbdadm wait-sync all", timeout=90)
        stop()
        cluster.settle()
        cluster.check_data()

    roll(cluster.build, VERSION)
    cluster.disconnect(b)
    cluster.reconnect(links=2)
    cluster.settle()
    for kind, now in interfaces(cluster).items():
        check_kept(kind, before[kind], now)
    roll(old, released.VERSION)


@pytest.mark.full
@pytest.mark.stock
@pytest.mark.reboot
def test_a_cluster_with_extension_off_is_upgraded_as_the_changelog_says(old, lab):
    cluster = lab.drbd("rust", "rust")
    a, b = cluster.nodes
    file = "/etc/modprobe.d/site.conf"
    for node in (a, b):
        run_release(node, old, "extension=off")
        node.install(old)
        node.run(f"mkdir -p /etc/modprobe.d; echo 'options {NAME} extension=off' >{file}")
    cluster.up(net={"ping-timeout": 30})
    stop = cluster.start_writing("--rw=randwrite --bsrange=512-128k --iodepth=4 --rate=1m")

    def check_that_installing_stops(node):
        command = f"make -C {in_guest(REPO)} install OUT={in_guest(cluster.build.folder)}"
        status, output = node.attempt(command)
        assert status != 0
        assert "this node has the option extension=off" in output
        assert node.run("drbd-rdma --version") == f"drbd-rdma {released.VERSION}"

    def switch(node, kind):
        node.run(f"drbd-rdma switch --yes {kind}", timeout=90)
        cluster.wait_connected()
        node.run("drbdadm wait-sync all", timeout=90)

    for node in (b, a):
        check_that_installing_stops(node)
        node.run(f"rm {file}")
        check_that_installing_stops(node)
        switch(node, "c")
        switch(node, "rust")
    for node in (b, a):
        install(node, cluster.build)
        switch(node, "rust")
        assert node.run(f"cat /sys/module/{NAME}/version") == f"rust-{VERSION}"
    assert wire_versions(cluster) == {"2"}
    cluster.wait_progress()
    stop()
    cluster.settle()
