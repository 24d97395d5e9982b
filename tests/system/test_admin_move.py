# SPDX-License-Identifier: GPL-2.0-only
"""drbd-rdma move, on three nodes with quorum, over real ssh."""

import re

import pytest
from administering import ON_INSTALLED_NODES, failure, manual, transports
from moving import SECRET, Linstor, OwnFiles

pytestmark = ON_INSTALLED_NODES

THERE = f"{manual('from-tcp', 'A second path')[0].splitlines()[-1].partition('#')[0]} --yes"
BACK = f"{manual('from-tcp', 'Back to TCP')[0]} --yes"

# In place of drbdsetup. It kills the move at the command that /tmp/kill-at names.
KILLER = """#!/bin/sh
read -r verb </tmp/kill-at
if [ "$1" = "$verb" ]; then echo >/tmp/kill-at; kill -KILL $(cat /tmp/move.pid); exit 1; fi
exec /usr/lib/drbdsetup "$@"
"""
# When the files have been edited; when both ends have no peer; and when only the connect is left.
KILLED_AT = ("disconnect", "new-peer", "connect")


def move(site, command, kills=()):
    a = site.cluster.a
    for verb in kills:
        a.run(f"echo {verb} >/tmp/kill-at")
        killed = a.start(f"sh -c 'echo $$ >/tmp/move.pid; exec {command}' || echo status $?")
        assert killed.wait(600).endswith("status 137")
        if verb == "new-peer":
            advice = a.attempt("drbd-rdma doctor", timeout=90)[1]
            assert "half done; run 'drbd-rdma move' again" in advice
            assert "; run 'drbdadm adjust" not in advice
        # Only the connection that was being changed may differ from the files.
        for node in site.nodes:
            pending = node.run("drbdadm --dry-run adjust all", timeout=60).splitlines()
            assert len({tuple(line.split()[2:4]) for line in pending if " wait-" not in line}) <= 1
    said = a.start(command).wait(1200)
    assert said.endswith("The move is done.")
    assert SECRET not in said
    return said


@pytest.mark.parametrize("kills", [(), KILLED_AT], ids=["at once", "killed three times"])
def test_ten_resources_go_to_rdma_on_two_networks_and_back_under_a_file_system(lab, kills):
    site = OwnFiles(lab, resources=10)
    a = site.cluster.a
    site.start()
    settings, files = site.settings(), site.files()
    if kills:
        a.run(
            f"""echo >/tmp/kill-at; mv /usr/sbin/drbdsetup /usr/lib
            cat >/usr/sbin/drbdsetup <<'END'\n{KILLER}END
            chmod +x /usr/sbin/drbdsetup"""
        )

    said = move(site, THERE, kills)
    assert re.search(r"On alfa, bravo and charlie:\n--- /etc/drbd.d/r9.res", said)
    site.check_on("rdma", paths=2)
    assert len({*site.files()}) == 1
    modes = site.nodes[2].run("find /var/backups/drbd-rdma -name '*.res' -printf '%m\\n'")
    assert ({*modes.split()}, len(modes.split()) >= 10) == ({"600"}, True)

    move(site, BACK, kills)
    site.check_on("tcp", paths=1)
    assert (site.settings(), site.files()) == (settings, files)
    site.finish()


def test_a_move_skips_what_is_not_safe_and_stops_at_a_surprise(lab):
    site = OwnFiles(lab, resources=2)
    a, b, c = site.nodes
    site.start()
    files = site.files()
    for node in site.nodes:
        node.run(
            """sed -i 's/^}/options { quorum all; } }/' /etc/drbd.d/r1.res; drbdadm adjust r1"""
        )
    said = failure(a, "drbd-rdma move")
    assert re.search(r"r1: skipped\n  alfa is Primary, and may not lose bravo", said)
    assert "+++ /etc/drbd.d/r0.res" in said
    assert said.endswith("add --yes to go ahead without a terminal")

    # The probe gets through, but DRBD's port is taken on both ends of the first connection.
    for node in (b, c):
        node.start(f"echo $$ >/tmp/rping.pid; exec rping -s -P -a {node.ip()} -p 7000")
    status, said = a.attempt("drbd-rdma move --yes --timeout 10 -r r0", timeout=180)
    for node in (b, c):
        node.run("kill $(cat /tmp/rping.pid)")
    assert (status, "the connection is back on TCP" in said) == (1, True)
    assert transports(c) == ["tcp"] * 4
    assert re.findall(r"\w+  r0.res", c.run("cd /etc/drbd.d; md5sum r0.res"))[0] in files[2]

    status, said = a.attempt("drbd-rdma move --yes", timeout=240)
    assert (status, "The move is done, except for:\nr1: skipped" in said) == (1, True)
    assert transports(c) == ["rdma", "rdma", "tcp", "tcp"]

    # RDMA stops working on one node, and the way back must still be open.
    c.delete_device()
    cluster = site.cluster
    a.wait_for("the loss", lambda: cluster.states(c)[:2] == ["Connecting"] * 2, 90, pause=1)
    a.run("drbdadm disconnect r0:charlie")
    assert "alfa has been disconnected from charlie" in failure(a, f"{BACK} -r r0")
    a.run("drbdadm connect r0:charlie")
    assert a.run(f"{BACK} -r r0", timeout=240).endswith("The move is done.")
    assert transports(c) == ["tcp"] * 4
    assert "role( Primary -> Secondary )" not in a.log()
    site.finish()


def test_under_linstor_a_move_uses_node_connections_and_keeps_the_resync_settings(lab):
    site = Linstor(lab, resources=3)
    site.start()
    settings = site.settings()
    assert "move r1 and r2 too" in failure(site.cluster.a, "drbd-rdma move --dry-run -r r0")
    move(site, THERE)
    site.check_on("rdma", paths=2)
    assert all(each.count("resync-rate") == 6 for each in site.settings())
    site.cluster.links[0].cut = True
    site.cluster.wait_paths(3, timeout=90)
    assert "its first path, 192.0.2.1 - 192.0.2.2, does not work" in failure(site.cluster.a, BACK)
    site.cluster.links[0].mend()
    site.cluster.wait_paths(6, timeout=90)
    move(site, BACK)
    site.check_on("tcp", paths=1)
    assert site.settings() == settings
    site.check_left_nothing()
    site.finish()
