# SPDX-License-Identifier: GPL-2.0-only
"""The host tests of `proto`, so that one command runs and counts everything."""

import functools
import re
import subprocess

import pytest

from lab import REPO


def cargo_test(*arguments):
    command = [
        "cargo",
        "test",
        "--offline",
        "--locked",
        "--quiet",
        "--tests",
        "--no-fail-fast",
        "--",
        *arguments,
    ]
    return subprocess.run(
        command, cwd=REPO, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )


@functools.cache
def names(*arguments):
    listing = cargo_test("--list", "--format=terse", *arguments)
    assert listing.returncode == 0, listing.stdout
    return re.findall(r"(?m)^(\S+): test$", listing.stdout)


def cases():
    long = names("--ignored")
    return [pytest.param(name, marks=[pytest.mark.full] * (name in long)) for name in names()]


@pytest.mark.parametrize("name", cases())
def test_proto(name, record_property):
    result = cargo_test("--include-ignored", "--nocapture", "--exact", name)
    assert result.returncode == 0, result.stdout
    assert re.search(r"ok\. [1-9]\d* passed", result.stdout)
    for line in re.findall(r"model .* states|simulated: .*", result.stdout):
        record_property("figure", line)
