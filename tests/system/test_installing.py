# SPDX-License-Identifier: GPL-2.0-only
"""Installing as a user would: outside the checkout, on Debian's own kernel packages."""

import contextlib
import re
import shutil
import subprocess
from operator import methodcaller

import pytest

from lab import LAB, REPO, released
from lab.archive import series_of
from lab.drbd import Drbd
from lab.host import KERNEL, Host
from lab.modules import NAME, Build
from lab.node import Node, Rack, each
from lab.tools import RUNTIME_CRATES

DEBS = KERNEL.source.home
VERSION = (REPO / "VERSION").read_text().strip()
INSTALL = "make deb CRATES=/srv/crates; apt install --yes ./build/drbd-transport-rdma_*.deb"

pytestmark = [pytest.mark.full, pytest.mark.stock]


class Unaided(Drbd):
    """Nothing is loaded for these nodes."""

    def load(self, node, transport):
        node.runs = transport


@pytest.fixture
def host(lab, request):
    lab.need_drbd()
    lab.record_host(standin=False)
    with Host(LAB / "results" / request.node.name) as host:
        host.install(*KERNEL.source.kernel_packages)
        shutil.copytree(RUNTIME_CRATES, host.root / "srv/crates")
        subprocess.run(
            ["git", "clone", "-q", "--bare", REPO, host.root / "srv/rdma.git"], check=True
        )
        host.run("git clone file:///srv/rdma.git")
        yield host


def chosen(host):
    return host.run(f"modinfo -k {host.release} -F version {NAME}")


@contextlib.contextmanager
def running(host):
    """Two nodes that have booted from the host's files, and replicate."""
    with Rack(KERNEL, host.root.with_suffix(".guests"), root=host.root) as rack:
        cluster = Unaided(rack, Build(KERNEL, standin=False), ["rust", "rust"])
        try:
            cluster.configure(net={"ping-timeout": 30})
            for command in (f"drbdadm down r0; sleep 1; modprobe -r {NAME}", "drbdadm up r0"):
                each(cluster.nodes, methodcaller("run", command))
            cluster.wait_connected()
            cluster.promote()
            cluster.write()
            yield cluster
            assert "rdma (rust-" in cluster.a.run("cat /proc/drbd")
            assert "PROBLEM" not in cluster.a.run("drbd-rdma doctor")
            cluster.check_clean()
        except Exception:
            each(cluster.nodes, Node.save_evidence)
            raise


def check_replication(host):
    with running(host):
        pass


def test_a_clone_is_built_installed_and_uninstalled(host, tmp_path):
    assert "is DRBD 8.4." in host.attempt("cd rdma; make")[1]
    host.install(host.pack_drbd(tmp_path))
    assert (
        f"run 'apt install linux-source-{series_of(host.release)}="
        in host.attempt("cd rdma; make RUST=kernel")[1]
    )
    host.install(*DEBS.glob("linux-source-*.deb"))
    theirs = chosen(host)

    host.run("touch before; cd rdma; make")
    assert not host.run("find /usr /etc /var -newer before")
    assert "installed /lib/modules/" in host.run("cd rdma; make install")
    assert chosen(host).startswith("rust-")
    check_replication(host)

    # DKMS must go on installing the C transport while ours is there.
    host.install(host.pack_drbd(tmp_path, 2))
    host.run("cd rdma; make uninstall")
    assert chosen(host) == theirs
    assert not host.run("find /usr /etc -name '*drbd-rdma*' -o -name '*drbd-transport-rdma*'")


def test_the_package_follows_the_kernel_and_drbd(host, tmp_path):
    warning = f"WARNING: Linux {host.release} has NO Rust RDMA transport"
    output = host.run(f"cd rdma; {INSTALL}")
    assert warning in output
    assert "is DRBD 8.4." in output

    output = host.install(host.pack_drbd(tmp_path), *DEBS.glob("linux-source-*.deb"))
    assert "installed /lib/modules/" in output, output
    assert host.run(f"modinfo -k {host.release} -F signer {NAME}") == "DKMS module signing key"
    check_replication(host)

    assert "building" not in host.install(*DEBS.glob("linux-headers-*-amd64_*.deb"))
    assert warning in host.install(host.pack_drbd(tmp_path, 2, sources=False))
    assert chosen(host).startswith("9.")
    host.install(host.pack_drbd(tmp_path, 3))
    assert chosen(host).startswith("rust-")

    assert "installed /lib/modules/" in host.run("dpkg-reconfigure drbd-transport-rdma")

    host.run(f"dpkg --remove linux-modules-{host.release}")
    assert not host.run("find /usr/lib/modules -name drbd-rdma-rust")
    host.install(*DEBS.glob("linux-modules-*.deb"))
    assert chosen(host).startswith("rust-")

    host.run("apt purge --yes drbd-transport-rdma")
    assert chosen(host).startswith("9.")
    assert not host.run("find /usr /etc /var -name '*drbd-rdma*' -o -name 'drbd-transport-rdma'")


def install_the_release(host, tmp_path):
    try:
        released.build(KERNEL)
    except released.Unavailable as reason:
        pytest.skip(str(reason))
    host.install(host.pack_drbd(tmp_path), *DEBS.glob("linux-source-*.deb"))
    host.run(f"git clone rdma old; cd old; git checkout -q {released.COMMIT}; {INSTALL}")
    assert chosen(host) == f"rust-{released.VERSION}"


def test_the_choice_that_the_release_has_saved_survives_the_upgrade(host, tmp_path):
    # This is the step of `switch` that saves. The rest of it needs a running DRBD.
    save = """cd /usr/share/drbd-transport-rdma
        python3 -Bc 'from admin import modules; modules.prefer("{}")'"""
    install_the_release(host, tmp_path)
    host.run(save.format("c"))
    theirs = chosen(host)
    assert theirs.startswith("9.")
    assert "installed /lib/modules/" in host.run(f"cd rdma; {INSTALL}")
    assert chosen(host) == theirs
    host.run(save.format("rust"))
    assert chosen(host) == f"rust-{VERSION}"


def test_the_package_upgrades_nodes_that_run_the_release(host, tmp_path):
    install_the_release(host, tmp_path)
    with running(host) as cluster:
        # A guest would take too long to compile, so the files change underneath the nodes.
        assert "installed /lib/modules/" in host.run(f"cd rdma; {INSTALL}")
        stop = cluster.start_writing("--rw=randwrite --bs=16k --rate=512k")
        for node in (cluster.b, cluster.a):
            node.run("echo 3 >/proc/sys/vm/drop_caches")
            assert node.run("drbd-rdma --version") == f"drbd-rdma {VERSION}"
            assert re.search(
                rf"(?s)rust-{released.VERSION}.*not the installed build",
                node.run("drbd-rdma status"),
            )
            assert "drbd_rdma_path_failed" in node.run("drbd-rdma status --prometheus")
            node.run("drbd-rdma switch --yes rust; drbdadm wait-sync all", timeout=120)
            assert node.run(f"cat /sys/module/{NAME}/version") == f"rust-{VERSION}"
            cluster.wait_progress()
        stop()
        cluster.settle()
