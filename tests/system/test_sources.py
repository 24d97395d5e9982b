# SPDX-License-Identifier: GPL-2.0-only
"""What the sources say about themselves: examples, the order of the modules, and links."""

import graphlib
import re

import pytest
from building import compile_like_the_transport

from lab import REPO
from lab.kernels import KERNELS
from lab.modules import Build

TRANSPORT = REPO / "drbd_rdma"


def examples():
    for source in sorted((REPO / "rust").rglob("*.rs")):
        docs = "\n".join(re.findall(r"(?m)^ *//[/!] ?(.*)", source.read_text()))
        blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", docs)
        name = source.relative_to(REPO / "rust").with_suffix("")
        yield from (pytest.param(code, id=str(name)) for kind, code in blocks if kind != "text")


@pytest.mark.parametrize("code", list(examples()))
def test_the_example_compiles(pytestconfig, tmp_path, code):
    build = Build(KERNELS[pytestconfig.option.kernel], standin=True)
    program = tmp_path / "example.rs"
    program.write_text(f"#[allow(unused_imports)]\nuse kernel::prelude::*;\n{code}")
    result = compile_like_the_transport(build, program, tmp_path, "-Adead_code")
    assert result.returncode == 0, result.stderr


def imports(source, root):
    """The modules directly below `root` that a file imports from."""
    block = re.search(rf"(?ms)^use {root}::(\w+|{{.*?^}})", source.read_text())
    return set(re.findall(r"(?m)^(?:    )?(\w+)", block[1])) if block else set()


def test_a_module_of_the_transport_uses_only_those_that_are_listed_below_it():
    order = re.findall(r"(?m)^//! \| \[`(\w+)`]", (TRANSPORT / "drbd_rdma.rs").read_text())
    assert {*order, "drbd_rdma"} == {source.stem for source in TRANSPORT.glob("*.rs")}
    for place, name in enumerate(order):
        files = {source.stem: source for source in (TRANSPORT / name).glob("*.rs")}
        for source in [TRANSPORT / f"{name}.rs", *files.values()]:
            assert imports(source, "crate") <= set(order[place + 1 :]), source
        siblings = {stem: imports(source, "super") for stem, source in files.items()}
        graphlib.TopologicalSorter(siblings).prepare()


def test_each_link_in_the_manual_leads_somewhere():
    for page in [*REPO.glob("*.md"), *REPO.glob("docs/*.md")]:
        for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
            anchors = {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
            assert anchor in {"", *anchors}, f"{page.name}: {name}#{anchor}"
