# SPDX-License-Identifier: GPL-2.0-only
"""The runs on two hosts, which guests play here."""

import re

from administering import ON_INSTALLED_NODES, allow_ssh, failure, install, loaded, manual

from lab.node import each

pytestmark = ON_INSTALLED_NODES


QUICKLY = "--yes --rounds 1 --seconds 1"


def two_hosts(lab):
    """Both have the transport installed, and root's ssh leads from the first to the second."""
    cluster = lab.drbd()
    install(cluster)
    allow_ssh(cluster.a, [cluster.b])
    return cluster


def verdicts(report):
    return [" ".join(each) for each in re.findall(r"(?m)^(passed|FAILED|skipped) +(\w+)", report)]


def test_a_trial_makes_its_own_resource_and_leaves_the_hosts_as_they_were(lab):
    cluster = two_hosts(lab)
    a = cluster.a
    state = """drbdsetup status; losetup; ls /run/*.conf /var/lib/drbd /etc/depmod.d/* 2>&- || true
        md5sum /dev/ram0 /etc/drbd.conf"""
    for node in cluster.nodes:
        node.run("modprobe brd rd_nr=1 rd_size=1024; echo data >/dev/ram0; mkdir -p /var/lib/drbd")
    before = [node.run(state) for node in cluster.nodes]

    [command] = manual("hardware", "The run")[:1]
    assert "choose a smaller --size" in failure(a, f"{command} --size 2000")
    command += " --size 8"
    assert re.search(r"(?s)192.0.2.2, 198.51.100.1 - 198.51.100.2.*add --yes", failure(a, command))

    trial = a.start(f"cd /tmp; {command} {QUICKLY} >said 2>&1 || {{ cat said; false; }}")
    for request, cut in (("Now pull", True), ("Now plug", False)):
        asked = f"grep -q '{request}' /tmp/said"
        a.wait_for(request, lambda: not a.attempt(asked)[0] or trial.done(), 300, pause=1)  # noqa: B023
        cluster.links[0].cut = cut
    trial.wait(400)

    report = a.run("cat /tmp/drbd-rdma-trial.txt")
    assert verdicts(report) == ["passed data", "passed failover", "passed failover"]
    assert re.findall(r"(?m)^1 MiB sequential, depth 4 +(\w+)", report) == ["Rust", "C", "TCP"]
    assert report.count("==== doctor") == 2
    assert a.run("stat -c %a /tmp/drbd-rdma-trial.txt") == "600"
    assert [node.run(state) for node in cluster.nodes] == before
    assert [loaded(node) for node in cluster.nodes] == ["rust", "rust"]


def test_a_trial_checks_data_and_failover_beside_a_running_resource(lab):
    cluster = two_hosts(lab)
    a = cluster.a
    cluster.up(links=2, net={"ping-timeout": 30})
    stop = cluster.start_writing("--rw=randwrite --bs=16k --rate=256k")
    said = a.start(f"cd /tmp; drbd-rdma trial bravo --size 8 {QUICKLY}").wait(400)
    assert verdicts(said) == ["passed data", "passed failover", "skipped failover", "skipped speed"]
    stop()
    cluster.settle()
    assert a.log().count("drbd r0 bravo: conn( Connecting -> Connected )") == 1


def with_a_named_resource(lab):
    """Returns the cluster, and the manual's command."""
    cluster = two_hosts(lab)
    resource, commands = manual("hardware", "On a disk of your own")[:2]
    on_both, on_the_first, command = commands.splitlines()
    # The C transport needs this timeout in an emulator.
    common = "global { usage-count no; } common { net { ping-timeout 30; connect-int 2; } }"
    for node in cluster.nodes:
        node.run(
            f"""modprobe brd rd_nr=1 rd_size=8192; mkdir /dev/vg0; ln -s ../ram0 /dev/vg0/scratch
            echo '{common} {resource}' >/etc/drbd.conf
            {on_both}"""
        )
    cluster.a.run(on_the_first)
    return cluster, f"cd /tmp; {command.partition('#')[0]} {QUICKLY}"


def test_a_trial_refuses_a_resource_that_holds_data_on_either_host(lab):
    cluster, command = with_a_named_resource(lab)
    a = cluster.a
    a.run("drbdadm primary scratch")
    assert "scratch is in use on this host" in failure(a, command)
    a.run("drbdadm secondary scratch")
    for node, name in zip(cluster.nodes, ("this host", "bravo"), strict=True):
        # As encrypted data does, this has no signature.
        block = "bs=4k count=1 status=none"
        node.run(
            f"""head -c 4096 /dev/urandom >/tmp/data
            dd if=/tmp/data of=/dev/ram0 seek=1500 {block} oflag=direct"""
        )
        assert f"holds data on {name}, at byte {1500 * 4096}" in failure(a, command)
        node.run(f"dd if=/dev/ram0 skip=1500 {block} iflag=direct | cmp - /tmp/data")
        node.run(f"dd if=/dev/zero of=/dev/ram0 seek=1500 {block} oflag=direct")

    a.run("sed -i 's/minor 99/minor 98/' /etc/drbd.conf")
    assert "differs from drbd.conf" in failure(a, command)
    assert cluster.connects(a) == 1
    each(cluster.nodes, lambda node: node.run("drbdsetup down scratch"))


def test_a_trial_runs_on_a_blank_resource_and_accepts_it_again(lab):
    cluster, command = with_a_named_resource(lab)
    a = cluster.a
    assert verdicts(a.start(command).wait(600)) == [
        "passed data",
        "passed failover",
        "skipped failover",
    ]
    cluster.wait_connected()
    for node in cluster.nodes:
        assert loaded(node) == "rust"
        assert not node.run("drbdadm --dry-run adjust scratch; ls /etc/depmod.d 2>&- || true")
        size = int(node.run("cat /sys/class/block/drbd99/size")) * 512
        ask = f"from admin import disk; print(disk.first_foreign('/dev/ram0', {size}))"
        assert node.run(f'cd /src; python3 -B -c "{ask}"') == "None"
    each(cluster.nodes, lambda node: node.run("drbdadm down scratch"))
