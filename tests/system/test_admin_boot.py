# SPDX-License-Identifier: GPL-2.0-only
"""A node that boots under systemd, with the units of drbd-utils."""

import shlex

import pytest
from administering import ON_INSTALLED_NODES, install, installed, loaded, manual

pytestmark = ON_INSTALLED_NODES

# Of the lab's root, these would only take time.
UNUSED = "ldconfig.service prometheus-node-exporter.service getty.target e2scrub_reap.service"


@pytest.mark.parametrize("is_late", [False, True], ids=["device in time", "device late"])
def test_resources_start_by_themselves_after_a_reboot(lab, is_late):
    cluster = installed(lab, resources=2, megabytes=8)
    a, old = cluster.nodes
    stop = cluster.start_writing("--rw=randwrite --bs=16k --rate=256k")
    conf = old.run("cat /etc/drbd.conf")
    old.kill()

    # A guest keeps nothing, so the new one is given what a host has on its disks.
    cluster.nodes = [a, b] = cluster.rack.nodes(2)
    cluster.b = b
    install(cluster, [b])
    b.run(
        f"""echo {shlex.quote(conf)} >/etc/drbd.conf; echo {b.name} >/etc/hostname
        modprobe brd rd_nr=4 rd_size=8192; drbdadm create-md --force --max-peers=2 all
        {manual("day-two", "The order at boot")[0]}
        systemctl mask {UNUSED}; rmmod drbd 2>&- || true; test ! -e /proc/drbd""",
        timeout=60,
    )
    if is_late:
        b.delete_device()
    b.become_systemd()
    if is_late:
        b.wait_for_message("r1 alfa: .* no RDMA device has the local address", timeout=120)
        b.add_device()
    cluster.wait_state(a, connected=True, timeout=120)
    b.runs = loaded(b)
    assert (b.runs, b.run("cat /proc/1/comm")) == ("rust", "systemd")
    stop()
    cluster.settle()
    b.wait_for("the unit", lambda: not b.attempt("systemctl is-active drbd@r1.target")[0], 60)
