# SPDX-License-Identifier: GPL-2.0-only
"""What becomes of a node on which our module does not load, or is missing."""

import json
import re

from administering import ON_INSTALLED_NODES, failure, installed, loaded

from lab.modules import NAME

pytestmark = ON_INSTALLED_NODES

OURS = f"/lib/modules/*/drbd-rdma-rust/{NAME}.elf"


def restart(cluster, node):
    """As after a boot, it is DRBD that asks for the module."""
    cluster.down(node)
    node.wait_unused(20)
    node.run(f"rmmod {NAME}; drbdadm up all", timeout=60)
    node.runs = loaded(node)
    cluster.settle()


def problems(node):
    return re.findall("PROBLEM.*", node.attempt("drbd-rdma doctor", timeout=90)[1])


def fallback(node):
    return json.loads(node.run("drbd-rdma status --json"))["fallback"]


def test_drbds_own_module_is_loaded_if_ours_fails_and_that_is_never_hidden(lab):
    cluster = installed(lab)
    b = cluster.b
    b.run(f"cp {OURS} /tmp/good; objcopy --redefine-sym rdma_listen=missing {OURS}")
    b.run(f"mkdir -p /etc/modprobe.d; echo options {NAME} tos=106 >/etc/modprobe.d/tos.conf")
    restart(cluster, b)
    assert b.runs == "c"
    cluster.write()
    assert re.search("falling back to DRBD's C .* Unknown symbol", "\n".join(b.complaints()))
    assert 'drbd_rdma_fallback{when="now"} 1' in b.run("drbd-rdma status --prometheus")

    output = failure(b, "drbd-rdma switch --yes rust")
    assert "the Rust transport has failed to load" in output
    assert "this node is back on DRBD's C transport" in output
    cluster.settle()
    [problem] = problems(b)
    assert re.search("has fallen back to DRBD's C transport, because .* Unknown symbol", problem)

    b.run(f"cp /tmp/good {OURS}; drbd-rdma switch --yes rust", timeout=90)
    b.runs = loaded(b)
    cluster.settle()
    assert b.run(f"cat /sys/module/{NAME}/parameters/tos") == "106"
    assert (b.runs, fallback(b)) == ("rust", {"now": False, "next_boot": False})
    assert not re.search("PROBLEM|modprobe", b.run("drbd-rdma doctor", timeout=90))


def test_options_pass_the_rule_and_a_kernel_without_our_module_is_logged(lab):
    cluster = installed(lab)
    b = cluster.b
    cluster.down(b)
    b.wait_unused()
    b.run(f"rmmod {NAME}; modprobe {NAME} tos=8 'odd=$(id>/tmp/run);' memory_limit=99")
    assert b.run(f"cd /sys/module/{NAME}/parameters; cat tos memory_limit").split() == ["8", "99"]
    b.run("test ! -e /tmp/run; drbdadm up all; rm -r /lib/modules/*/drbd-rdma-rust; depmod")
    assert fallback(b) == {"now": False, "next_boot": True}

    cluster.settle()
    restart(cluster, b)
    assert any("because the Rust transport is not installed" in line for line in b.complaints())
    assert fallback(b) == {"now": True, "next_boot": True}
    b.run("drbd-rdma switch --yes c")
    assert fallback(b) == {"now": False, "next_boot": False}
    assert not problems(b)
