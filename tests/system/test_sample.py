# SPDX-License-Identifier: GPL-2.0-only
"""The sample's own module, against itself and against rdma-core's programs."""

import time

import pytest
from building import refusal

from lab import siw_faults
from lab.excuses import EXCUSES, SIW_MESSAGE
from lab.guest import in_guest
from lab.node import Node, each
from lab.sample import Sample

PORT = 7471
DEVICES = pytest.mark.parametrize(
    "device",
    [
        pytest.param("rxe", marks=pytest.mark.stock),
        pytest.param("siw", marks=[pytest.mark.stock, pytest.mark.iwarp]),
    ],
)


@pytest.fixture(params=["kernel", "own"])
def insmod(request, lab):
    if request.param == "kernel" and not lab.kernel.has_rust:
        pytest.skip(f"Debian's {lab.kernel.name} kernel has no Rust crate")
    return f"insmod {in_guest(Sample(lab.kernel, request.param).module)}"


def two_nodes(lab, device):
    nodes = lab.idle_nodes(adapter="")
    assert nodes[0].driver == device
    each(nodes, lambda node: node.run("modprobe rdma_ucm"))
    return nodes


def dial(dialler, listener, command):
    """Runs a client. Soft-iWARP can overlook its first message, and no answer can come then."""
    client, start = dialler.start(command), time.monotonic()

    def has_ended():
        if client.done():
            return True
        if time.monotonic() > start + 2 and siw_faults.has_unread_bytes(listener, PORT):
            EXCUSES.grant(SIW_MESSAGE, f"{listener.name}: the sample's test")
            each([dialler, listener], Node.kill)
            pytest.skip(SIW_MESSAGE)
        return False

    dialler.wait_for(command, has_ended)
    return client.wait()


def unload(node):
    node.run("rmmod rdma_echo")
    assert "rdma_echo" not in node.rdma_resources()


@DEVICES
def test_the_sample_answers_rdma_client(lab, insmod, device):
    a, b = two_nodes(lab, device)
    a.run(f"{insmod} listen=0.0.0.0:{PORT}")
    for _ in range(3):
        assert dial(b, a, f"rdma_client -s {a.ip()} -p {PORT}").endswith("rdma_client: end 0")
    unload(a)


@DEVICES
def test_the_sample_is_answered_by_rdma_server(lab, insmod, device):
    a, b = two_nodes(lab, device)
    server = b.start(f"rdma_server -s {b.ip()} -p {PORT}")
    b.wait_for("the server", lambda: "LISTEN" in b.run("rdma resource show cm_id"))
    dial(a, b, f"{insmod} dial={b.ip()}:{PORT}")
    assert "rdma_server: end 0" in server.wait()
    # That program always sends 16 zeroes.
    assert f"has answered with {[0] * 16}" in a.log()
    unload(a)


@DEVICES
def test_the_sample_gets_its_own_bytes_back_over_ipv6(lab, insmod, device):
    a, b = two_nodes(lab, device)
    b.run(f"{insmod} 'listen=[{b.ip6()}]:{PORT}'")
    dial(a, b, f"{insmod} 'dial=[{b.ip6()}]:{PORT}'")
    assert f"has answered with {[*b'hello from Linux']}" in a.log()
    each([a, b], unload)


@DEVICES
def test_the_sample_says_why_it_does_not_load(lab, insmod, device):
    a, b = two_nodes(lab, device)
    for parameters, reason in {
        f"dial={b.ip()}": "is not an IP address with a port",
        f"listen=0.0.0.0:{PORT} dial={b.ip()}:{PORT}": "Rejected(NoListener)",
    }.items():
        assert a.attempt(f"{insmod} {parameters}")[0] != 0
        assert reason in a.log()
    assert "rdma_echo" not in a.run("lsmod; rdma resource show cm_id")


@pytest.mark.parametrize("source", ["", "docs"])
def test_a_folder_without_a_kbuild_is_refused(source):
    assert "there is no Kbuild" in refusal("external", f"SOURCE={source}")


@pytest.mark.parametrize("out", [".", "samples"])
def test_products_are_not_put_among_sources(out):
    assert "a folder of its own" in refusal("external", "SOURCE=samples", f"OUT={out}")
