# SPDX-License-Identifier: GPL-2.0-only
"""How `make` meets the kernels and toolchains of distributions. Their layouts are mocked."""

import re
import shutil
import subprocess

import pytest
from building import STOCK, complaints, make, mock_tool, refusal, write_files

from lab.modules import NAME


def mock_kernel(folder, *, release="7.0.1", config=(), recipe="true", metadata=True):
    """Headers whose kbuild is `recipe`. Returns the arguments for building against them."""
    options = (STOCK.build / ".config").read_text()
    for pattern, replacement in config:
        options = re.sub(pattern, replacement, options)
    files = {
        ".config": options,
        "Module.symvers": "",
        "Makefile": f"VERSION = 7\nmodules:\n\t@{recipe}\n",
        "include/generated/utsrelease.h": f'#define UTS_RELEASE "{release}"\n',
        "include/linux/bio.h": "struct bio;\n",
    }
    write_files(folder / "headers", files | ({"rust/libkernel.rmeta": ""} if metadata else {}))
    return f"KDIR={folder}/headers", f"OUT={folder}/out", "STANDIN=1"


@pytest.mark.parametrize(
    ("kernel", "sentence"),
    [
        ({"config": [("CONFIG_RUST=y", "")]}, "was built without CONFIG_RUST"),
        ({"config": [('"rustc 1', '"rustc 2')]}, "needs the compiler that built it, rustc 2."),
        ({"release": "6.18.5"}, "Linux 6.18.5 is older than 7.0, and not supported"),
        ({"metadata": False}, "name the source of that kernel with 'make KSRC='"),
    ],
    ids=["no-rust", "wrong-rustc", "too-old", "no-metadata"],
)
def test_an_unfit_kernel_is_explained(tmp_path, kernel, sentence):
    assert sentence in refusal(*mock_kernel(tmp_path, **kernel))


def test_missing_headers_are_explained(tmp_path):
    assert "there are no kernel headers in" in refusal(f"KDIR={tmp_path}", f"OUT={tmp_path}")


def test_a_vendors_rdma_stack_is_explained(tmp_path):
    mock_tool(tmp_path / "modinfo", '[ "$4 $5" = "filename rdma_cm" ] && echo /updates/rdma_cm.ko')
    sentence = refusal(*mock_kernel(tmp_path), tools=tmp_path)
    assert "/updates/rdma_cm.ko is of a vendor's RDMA stack" in sentence


@pytest.mark.parametrize(
    ("release", "notice"),
    [("7.0.0-14-generic", False), ("7.3.8", False), ("7.10.1", True), ("8.0.0", True)],
)
def test_a_kernel_is_tried_and_a_later_one_with_a_notice(tmp_path, release, notice):
    result = make(*mock_kernel(tmp_path, release=release, recipe=f"touch {tmp_path}/tried"))
    assert (result.returncode, result.stderr) == (0, "")
    assert (tmp_path / "tried").exists()
    assert (f"notice: Linux {release} is later than" in result.stdout) == notice


def test_an_older_kernel_is_tried_on_request(tmp_path):
    assert make(*mock_kernel(tmp_path, release="6.18.5"), "ANY_KERNEL=1").returncode == 0


def test_a_failed_try_of_a_later_kernel_is_one_sentence(tmp_path):
    result = make(*mock_kernel(tmp_path, release="8.0.0", recipe="echo E0432 >&2; false"))
    assert result.returncode != 0
    [sentence] = complaints(result)
    assert "does not compile for Linux 8.0.0" in sentence
    assert "E0432" in (tmp_path / "out/compile.log").read_text()


def test_the_tools_that_built_the_kernel_are_found_by_their_versioned_names(tmp_path):
    rustc = "rustc 1.93.1 (built from a source tarball)"
    mock_tool(tmp_path / "rustc-1.93", f"echo '{rustc}'")
    mock_tool(tmp_path / "bindgen-0.65", "true")
    config = [
        ('"rustc 1.*"', f'"{rustc}"'),
        ('"bindgen 0.*"', '"bindgen 0.65.1"'),
        ("CC_IS_GCC", "CC_IS_CLANG"),
    ]
    kernel = mock_kernel(tmp_path, config=config, recipe="echo $(RUSTC) $(BINDGEN) $(LLVM)")
    assert make(*kernel, tools=tmp_path).stdout == "rustc-1.93 bindgen-0.65 1\n"


@pytest.mark.parametrize(
    ("files", "sentence"),
    [
        ({"rust/kernel/lib.rs": None}, "is not a source tree of Linux"),
        ({"Makefile": "VERSION = 8\n"}, "is not the source of Linux 7.0.1: its version differs"),
        ({"include/linux/bio.h": "struct other;\n"}, "its include/linux/bio.h differs"),
        ({".config": ""}, "run 'make mrproper'"),
    ],
    ids=["not-linux", "another-version", "other-headers", "configured"],
)
def test_an_unfit_source_tree_is_explained_whether_named_or_linked(tmp_path, files, sentence):
    kernel = mock_kernel(tmp_path, metadata=False)
    files = {"rust/kernel/lib.rs": "", "Makefile": "VERSION = 7\n"} | files
    write_files(
        tmp_path / "source", {name: text for name, text in files.items() if text is not None}
    )
    assert sentence in refusal(*kernel, f"KSRC={tmp_path}/source")
    (tmp_path / "linux-7.0.1").symlink_to("source")
    assert sentence in refusal(*kernel)


def test_a_folder_that_the_build_has_not_made_is_not_removed(tmp_path):
    write_files(tmp_path / "out", {"kernel/precious": ""})
    assert "out/kernel is in the way" in refusal(*mock_kernel(tmp_path, metadata=False))
    assert (tmp_path / "out/kernel/precious").exists()


@pytest.fixture
def flat_headers(tmp_path):
    """The stock kernel's headers in one folder and without metadata, as Ubuntu and Proxmox have."""
    headers = tmp_path / "headers"
    for part in ("common", "amd64"):
        [package] = STOCK.home.glob(f"usr/src/linux-headers-*-{part}")
        for name in ("arch", "include"):
            (headers / name).mkdir(parents=True, exist_ok=True)
            subprocess.run(["cp", "-rsn", package / name, headers], check=True)
        for name in ("Makefile", ".config", "Module.symvers", "tools"):
            if (package / name).exists() and not (headers / name).exists():
                (headers / name).symlink_to((package / name).resolve())
    shutil.copytree(STOCK.build / "scripts", headers / "scripts", symlinks=True)
    return headers


def check_build(headers, *variables):
    before = sorted(headers.glob("**/*"))
    out = headers.parent / "out"
    result = make("-j2", f"KDIR={headers}", f"OUT={out}", "STANDIN=1", *variables)
    assert result.returncode == 0, result.stderr
    assert subprocess.getoutput(f"modinfo -F version {out}/{NAME}.ko").startswith("rust-")
    assert sorted(headers.glob("**/*")) == before


def test_ubuntus_metadata_is_found_though_the_link_to_it_dangles(tmp_path, flat_headers):
    package = f"linux-lib-rust-{STOCK.modules.name}"
    (flat_headers / "rust").symlink_to("../linux-hwe-lib-rust/rust")
    sentence = refusal(f"KDIR={flat_headers}", f"OUT={tmp_path}/out", "STANDIN=1")
    assert f"run 'apt install {package}'" in sentence

    (tmp_path / package).mkdir()
    (tmp_path / package / "rust").symlink_to(STOCK.build / "rust")
    check_build(flat_headers)


@pytest.mark.full
def test_metadata_is_regenerated_from_a_tree_that_the_user_names(flat_headers):
    write_files(flat_headers, {"rust/Makefile": ""})
    check_build(flat_headers, f"KSRC={STOCK.source.tree}")
