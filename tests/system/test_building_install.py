# SPDX-License-Identifier: GPL-2.0-only
"""What `make` says before it compiles, what `make install` does, and what `make deb` makes."""

import os
import re
import subprocess

import pytest

from lab import REPO
from lab.kernels import KERNELS
from lab.modules import NAME, Build

STOCK = KERNELS["stock"]


def make(*arguments, tools=None):
    path = f"{tools}:{os.environ['PATH']}" if tools else os.environ["PATH"]
    command = ["make", "-s", *map(str, arguments)]
    environment = os.environ | {"PATH": path}
    return subprocess.run(command, cwd=REPO, env=environment, capture_output=True, text=True)


def refusal(*arguments, **settings):
    """The one sentence that make fails with."""
    result = make(*arguments, **settings)
    assert result.returncode != 0
    [sentence] = [line for line in result.stderr.splitlines() if not re.match(r"make\b", line)]
    assert not result.stdout
    return sentence


def mock_module(file, **fields):
    """Makes an object that has nothing but what modinfo reads."""
    file.parent.mkdir(parents=True, exist_ok=True)
    fields = {"vermagic": f"{STOCK.modules.name} SMP"} | fields
    strings = "".join(f'.asciz "{key}={value}"\n' for key, value in fields.items())
    subprocess.run(["as", "-o", file], input=f".section .modinfo\n{strings}", text=True, check=True)


@pytest.mark.parametrize(
    ("old", "new", "sentence"),
    [
        ("CONFIG_RUST=y", "", "was built without CONFIG_RUST"),
        ('"rustc 1.', '"rustc 2.', "needs the compiler that built it, rustc 2."),
        ('UTS_RELEASE "7.3', 'UTS_RELEASE "7.2', "is not supported, only Linux 7.3 is"),
        ("", "", "has no Rust metadata"),
    ],
    ids=["no-rust", "wrong-rustc", "unsupported", "no-metadata"],
)
def test_an_unfit_kernel_is_explained(tmp_path, old, new, sentence):
    (tmp_path / "include/generated").mkdir(parents=True)
    for name in (".config", "Module.symvers", "include/generated/utsrelease.h"):
        (tmp_path / name).write_text((STOCK.build / name).read_text().replace(old, new))
    assert sentence in refusal(f"KDIR={tmp_path}", f"OUT={tmp_path}/out", "STANDIN=1")


def test_missing_headers_are_explained(tmp_path):
    assert "there are no kernel headers in" in refusal(f"KDIR={tmp_path}", f"OUT={tmp_path}")


def test_a_vendors_rdma_stack_is_explained(tmp_path):
    mock = tmp_path / "modinfo"
    mock.write_text('#!/bin/sh\n[ "$4 $5" = "filename rdma_cm" ] && echo /updates/rdma_cm.ko\n')
    mock.chmod(0o755)
    sentence = refusal(f"KDIR={STOCK.build}", f"OUT={tmp_path}", tools=tmp_path)
    assert "/updates/rdma_cm.ko is of a vendor's RDMA stack" in sentence


def test_make_without_drbd_says_what_it_needs(tmp_path):
    sentence = refusal(f"KDIR={STOCK.build}", f"OUT={tmp_path}")
    assert "DRBD 9 (9.3.2 or later) is needed" in sentence
    assert "make DRBD=" in sentence


@pytest.mark.parametrize(
    ("version", "sentence"),
    [
        ("8.4.11", "is DRBD 8.4.11, which has no transport interface"),
        ("9.3.1", "DRBD 9.3.1 has transport API 21, and this module needs API 22"),
        ("9.3.3", "the sources of DRBD 9.3.3 are not in"),
    ],
)
def test_an_unfit_drbd_is_explained(tmp_path, version, sentence):
    mock_module(tmp_path / "drbd.ko", version=version)
    for name, text in (
        ("linux/drbd_config.h", '#define REL_VERSION "9.3.1"'),
        ("drbd-headers/drbd_transport.h", "#define DRBD_TRANSPORT_API_VERSION 21"),
    ):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    assert sentence in refusal(f"KDIR={STOCK.build}", f"OUT={tmp_path}/out", f"DRBD={tmp_path}")


def test_the_build_for_the_standin_is_not_installed(pytestconfig, tmp_path):
    built = Build(KERNELS[pytestconfig.option.kernel], standin=True).folder
    assert "is a build for the tests" in refusal("install", f"OUT={built}", f"DESTDIR={tmp_path}")
    assert not list(tmp_path.glob("**/*.ko"))


def test_install_signs_and_leaves_drbds_own_module_and_uninstall_undoes_it(tmp_path):
    root, key, certificate = tmp_path / "root", tmp_path / "key", tmp_path / "certificate"
    modules = root / "lib/modules" / STOCK.modules.name
    mock_module(tmp_path / f"{NAME}.ko", version="rust-1", built_for_drbd="9.3.3")
    mock_module(modules / f"extra/drbd/{NAME}.ko", version="9.3.3")
    # This is what DRBD's RPM installs.
    (root / "etc/depmod.d").mkdir(parents=True)
    (root / "etc/depmod.d/drbd.conf").write_text(f"override {NAME} * extra/drbd\n")
    before = {file: file.read_bytes() for file in root.glob("**/*") if file.is_file()}
    request = (
        f"openssl req -x509 -noenc -subj /CN=Site -keyout {key} -outform DER -out {certificate}"
    )
    subprocess.run(request.split(), check=True, capture_output=True)

    settings = (f"OUT={tmp_path}", f"DESTDIR={root}", f"KDIR={STOCK.build}")
    make("install", *settings, f"SIGN_KEY={key}", f"SIGN_CERT={certificate}").check_returncode()
    assert "drbd-rdma(8)" in subprocess.getoutput(f"{root}/usr/local/sbin/drbd-rdma --help")
    subprocess.getoutput(
        f"depmod -b {root} -C {root}/etc/depmod.d -C {root}/usr/local/lib/depmod.d {modules.name}"
    )
    chosen = subprocess.getoutput(f"modinfo -b {root} -k {modules.name} {NAME}")
    assert re.search(r"(?ms)^version: +rust-1$.*^signer: +Site$", chosen)

    make("uninstall", *settings).check_returncode()
    files = (file for file in root.glob("**/*") if not file.is_dir() and file.parent != modules)
    assert {file: file.read_bytes() for file in files} == before


def test_the_package_passes_lintian(tmp_path):
    make("deb", f"OUT={tmp_path}").check_returncode()
    [package] = tmp_path.glob("*.deb")
    subprocess.run(
        ["lintian", "--display-info", "--fail-on=error,warning,info", package], check=True
    )
