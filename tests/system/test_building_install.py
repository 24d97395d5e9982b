# SPDX-License-Identifier: GPL-2.0-only
"""What `make install` does, and what `make deb` makes."""

import re
import subprocess

from building import STOCK, make, mock_module, refusal, write_files

from lab.kernels import KERNELS
from lab.modules import NAME, Build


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

    # Left behind, this would have an alert fire for ever.
    write_files(root, {"var/lib/prometheus/node-exporter/drbd-rdma.prom": ""})
    make("uninstall", *settings).check_returncode()
    files = (file for file in root.glob("**/*") if not file.is_dir() and file.parent != modules)
    assert {file: file.read_bytes() for file in files} == before


def test_the_package_passes_lintian_and_needs_no_compiler_of_a_fixed_name(tmp_path):
    make("deb", f"OUT={tmp_path}").check_returncode()
    [package] = tmp_path.glob("*.deb")
    subprocess.run(
        ["lintian", "--display-info", "--fail-on=error,warning,info", package], check=True
    )
    needs = subprocess.getoutput(f"dpkg-deb --field {package} Depends")
    assert "make" in needs
    assert not re.search("rust|bindgen", needs)
    contents = subprocess.getoutput(f"dpkg-deb --contents {package}")
    for name in ("metrics.timer", "metrics.service", "alerts.yml", "completions/drbd-rdma"):
        assert name in contents
