# SPDX-License-Identifier: GPL-2.0-only
"""The KUnit suites of the test build. Every case in the source must have run, and passed."""

import re

import pytest

from lab import REPO, LabError
from lab.modules import has_drbd
from lab.node import TROUBLE


def cases():
    for file in sorted((REPO / "tests/kunit").glob("*.rs")):
        source = file.read_text()
        names = re.findall(r"#\[test\]\s+fn (\w+)", source)
        assert len(names) == source.count("#[test]"), file
        for suite in re.findall(r"#\[kunit_tests\((\w+)\)\]", source):
            yield from ((suite, name) for name in names)


CASES = list(cases())
FAILURE = re.compile(r"rdma: (waited in vain|unexpected |\S+: failed: )| not ok ")
VERDICT = re.compile(r"(?m)^(?:\[.*\])? +(ok|not ok) \d+ (\w+)(.*)$")


def run_suite(node, suite):
    """Returns the names of the cases that have passed. It stops at the first sign of trouble."""
    names = [name for owner, name in CASES if owner == suite]
    # This only catches a hang. The sweeps connect some 550 times, each with its own limit.
    seconds = 400 if suite == "injection" else 150
    # The guest must not give up sooner. KUnit has a limit for each case, and whoever starts a suite
    # sleeps through each, and would be reported as a hung task.
    limit = seconds * node.kernel.slowness
    hung = "/proc/sys/kernel/hung_task_timeout_secs"
    node.run(f"echo {limit} >/sys/module/kunit/parameters/timeout")
    job = node.start(
        f"""usual=$(cat {hung}); echo {limit} >{hung}
        echo >/sys/kernel/debug/kunit/{suite}/run; echo $usual >{hung}"""
    )

    def over():
        done, log = job.done(), node.log()
        if trouble := TROUBLE.search(log) or FAILURE.search(log):
            culprit = [*names, "clean-up"][len(VERDICT.findall(log[: trouble.start()]))]
            line = log[log.rfind("\n", 0, trouble.start()) + 1 :].partition("\n")[0]
            raise LabError(f"KUnit case {suite}.{culprit}: {line.partition('] ')[2]}")
        return done

    node.wait_for(f"the suite {suite}", over, timeout=seconds, pause=0.25)
    results = node.run(f"cat /sys/kernel/debug/kunit/{suite}/results")
    return {
        name for verdict, name, note in VERDICT.findall(results) if verdict == "ok" and not note
    }


@pytest.fixture(scope="session")
def passed():
    return {}


@pytest.mark.parametrize(("suite", "case"), CASES)
def test_kunit(lab, passed, suite, case):
    if not lab.kernel.has_kunit:
        pytest.skip("Debian's kernels have no KUnit")
    if suite not in passed:
        passed[suite] = set()
        cluster = lab.cluster(testing=True)
        cases = run_suite(cluster.a, suite)
        cluster.a.run("sh /src/tests/kunit/network.sh down")
        lab.finish()
        passed[suite] = cases
    else:
        lab.record_host(standin=not has_drbd(lab.kernel))
    assert case in passed[suite], "it did not run, or its suite did not pass"
