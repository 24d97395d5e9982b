# SPDX-License-Identifier: GPL-2.0-only
"""Misuse of rust/rdma that the compiler must reject, each beside a twin that it must accept.

A program's doc comment quotes the errors that it expects with `--cfg misuse`.
"""

import re

import pytest
from building import compile_like_the_transport

from lab import REPO
from lab.kernels import KERNELS
from lab.modules import Build


@pytest.mark.parametrize(
    "program", sorted((REPO / "tests/compile_fail").glob("*.rs")), ids=lambda path: path.stem
)
def test_misuse_does_not_compile(pytestconfig, tmp_path, program):
    build = Build(KERNELS[pytestconfig.option.kernel], standin=True)
    twin = compile_like_the_transport(build, program, tmp_path)
    assert twin.returncode == 0, twin.stderr

    misuse = compile_like_the_transport(build, program, tmp_path, "--cfg misuse")
    expected = re.findall(r"(?m)^//! ((?:error|expected).*)", program.read_text())
    assert expected
    assert all(line in misuse.stderr for line in expected), misuse.stderr
    assert misuse.stderr.count("error[") == sum(line.startswith("error") for line in expected)
