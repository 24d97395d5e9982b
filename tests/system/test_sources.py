# SPDX-License-Identifier: GPL-2.0-only
"""What the sources say about themselves: examples, the order of the modules, and links."""

import re

import pytest
from building import compile_like_the_transport
from imports import find_circle, read_imports

from lab import REPO
from lab.kernels import KERNELS
from lab.modules import Build

TRANSPORT = REPO / "drbd_rdma"
CRATES = [
    TRANSPORT / "drbd_rdma.rs",
    TRANSPORT / "proto/src/proto.rs",
    REPO / "rust/drbd/drbd.rs",
    REPO / "rust/rdma/rdma.rs",
    REPO / "rust/support/support.rs",
    REPO / "rust/runtime/kernel.rs",
]


def examples():
    for source in sorted((REPO / "rust").rglob("*.rs")):
        docs = "\n".join(re.findall(r"(?m)^ *//[/!] ?(.*)", source.read_text()))
        blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", docs)
        name = source.relative_to(REPO / "rust").with_suffix("")
        yield from (pytest.param(code, id=str(name)) for kind, code in blocks if kind != "text")
    for code in re.findall(r"(?ms)^```rust\n(.*?)^```", (REPO / "docs/rdma-layer.md").read_text()):
        yield pytest.param(code, id="manual")


@pytest.mark.parametrize("code", list(examples()))
def test_the_example_compiles(pytestconfig, tmp_path, code):
    build = Build(KERNELS[pytestconfig.option.kernel], standin=True)
    program = tmp_path / "example.rs"
    prelude = "use kernel::prelude::*;"
    program.write_text(code if prelude in code else f"#[allow(unused_imports)]\n{prelude}\n{code}")
    result = compile_like_the_transport(build, program, tmp_path, "-Adead_code")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("root", CRATES, ids=lambda root: root.stem)
def test_no_modules_import_each_other(root):
    assert find_circle(read_imports(root)) is None


def test_a_circle_is_found_through_folders_inline_paths_and_exports(tmp_path):
    files = {
        "top.rs": "mod a;\nmod b;\npub use b::{inner::Inner, Other};",
        "a.rs": "use core::fmt;\nuse crate::{\n    Inner, //\n};",
        "b.rs": "mod inner;\nmod second;\n// use crate::a::Comment;",
        "b/inner.rs": "",
        "b/second.rs": "",
    }
    (tmp_path / "b").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert find_circle(read_imports(tmp_path / "top.rs")) is None
    (tmp_path / "b/second.rs").write_text("fn f() { super::super::a::g() }")
    assert set(find_circle(read_imports(tmp_path / "top.rs"))) == {("a",), ("b",)}


def test_a_module_of_the_transport_uses_only_those_that_are_listed_below_it():
    root = TRANSPORT / "drbd_rdma.rs"
    order = re.findall(r"(?m)^//! \| \[`(\w+)`]", root.read_text())
    imports = {module: used for module, used in read_imports(root).items() if module}
    assert set(order) == {module[0] for module in imports}
    for module, used in imports.items():
        assert {other[0] for other in used if other} <= {*order[order.index(module[0]) :]}, module


def test_each_link_in_the_manual_leads_somewhere():
    for page in [*REPO.glob("*.md"), *REPO.glob("docs/*.md")]:
        for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
            anchors = {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
            assert anchor in {"", *anchors}, f"{page.name}: {name}#{anchor}"
