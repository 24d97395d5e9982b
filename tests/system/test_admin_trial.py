# SPDX-License-Identifier: GPL-2.0-only
"""The runs on two hosts, which guests play here."""

import re

from administering import ON_INSTALLED_NODES, failure, loaded, manual

from lab.node import each

pytestmark = ON_INSTALLED_NODES


def test_a_trial_over_ssh_checks_data_and_failover_and_leaves_the_hosts_as_they_were(lab):
    cluster = lab.drbd()
    a, b = cluster.nodes
    each(cluster.nodes, lambda node: node.install(cluster.build))
    resource, commands, command = manual("hardware", "What it takes")[:3]
    on_both, on_the_first = commands.splitlines()
    # The C transport needs this timeout in an emulator.
    common = "global { usage-count no; } common { net { ping-timeout 30; connect-int 2; } }"
    for node in cluster.nodes:
        node.run(
            f"""modprobe brd rd_nr=1 rd_size=8192; mkdir /dev/vg0; ln -s ../ram0 /dev/vg0/scratch
            echo '{common} {resource}' >/etc/drbd.conf
            {on_both}"""
        )
    a.run(on_the_first)
    key = a.run("ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519; cat /root/.ssh/*.pub")
    b.run(
        f"""mkdir -p /root/.ssh /run/sshd; echo '{key}' >/root/.ssh/authorized_keys
        /usr/sbin/sshd -o UsePAM=no -o ListenAddress={b.ip(1)}"""
    )
    host_key = b.run("cat /etc/ssh/ssh_host_ed25519_key.pub")
    a.run(f"echo {b.ip(1)} bravo >>/etc/hosts; echo bravo {host_key} >/root/.ssh/known_hosts")

    a.run("drbdadm primary scratch")
    assert "scratch is in use on this host" in failure(a, command)
    a.run("drbdadm secondary scratch")
    assert "add --yes" in failure(a, command)

    command += " --yes --rounds 1 --seconds 1"
    trial = a.start(f"cd /tmp; {command} >said 2>&1 || {{ cat said; false; }}")
    for request, cut in (("Now pull", True), ("Now plug", False)):
        asked = f"grep -q '{request}' /tmp/said"
        a.wait_for(request, lambda: not a.attempt(asked)[0] or trial.done(), 300, pause=1)  # noqa: B023
        cluster.links[0].cut = cut
    trial.wait(400)

    report = a.run("cat /tmp/drbd-rdma-trial.txt")
    verdicts = re.findall(r"(?m)^(passed|FAILED|skipped) +(\w+)", report)
    assert verdicts == [("passed", "data"), ("passed", "failover"), ("passed", "failover")]
    assert re.findall(r"(?m)^1 MiB sequential, depth 4 +(\w+)", report) == ["Rust", "C", "TCP"]
    assert report.count("==== doctor") == 2
    cluster.wait_connected()
    for node in cluster.nodes:
        assert loaded(node) == "rust"
        assert not node.run("drbdadm --dry-run adjust scratch; ls /etc/depmod.d 2>&- || true")
    each(cluster.nodes, lambda node: node.run("drbdadm down scratch"))
