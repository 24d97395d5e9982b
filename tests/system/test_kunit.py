# SPDX-License-Identifier: GPL-2.0-only
"""The KUnit suites of the test build. Every case in the source must have run, and passed."""

import subprocess

import pytest

from lab import REPO, kunit
from lab.mutants import MUTANTS


@pytest.fixture(scope="session")
def passed():
    return {}


@pytest.mark.parametrize("case", kunit.CASES, ids=lambda case: f"{case.suite}-{case.name}")
def test_kunit(lab, passed, case):
    if not lab.kernel.has_kunit:
        pytest.skip("Debian's kernels have no KUnit")
    if case.needs and not lab.kernel.has_option(case.needs):
        pytest.skip(f"only KERNEL=kasan has CONFIG_{case.needs}")
    if case.suite not in passed:
        passed[case.suite] = set()
        node = lab.kunit_node()
        names = kunit.run(node, [other for other in kunit.CASES if other.suite == case.suite])
        node.run("sh /src/tests/kunit/network.sh down")
        lab.finish()
        passed[case.suite] = names
    assert case.name in passed[case.suite], "it did not run, or its suite did not pass"


def test_data_survives_real_dma(lab):
    """This is what the mutants that leave out a sync are measured against."""
    if not lab.kernel.has_kunit:
        pytest.skip("Debian's kernels have no KUnit")
    cases = [case for case in kunit.CASES if case.suite == "data"]
    node = lab.kunit_node(adapter="sge30")
    assert kunit.run(node, cases) == {case.name for case in cases}
    node.run("sh /src/tests/kunit/network.sh down")


@pytest.mark.harness
@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.patch.stem)
def test_a_mutant_applies_and_the_docs_name_its_case(mutant):
    dry_run = ["patch", "--dry-run", "--fuzz=0", "-d", REPO, "-p1", "-i", mutant.patch]
    subprocess.run(dry_run, check=True)
    label = mutant.title.partition(" ")[0]
    table = (REPO / "docs/safety.md").read_text().splitlines()
    [row] = [row for row in table if row.startswith(f"| {label} ")]
    assert f"`{mutant.case}`" in row
