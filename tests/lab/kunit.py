# SPDX-License-Identifier: GPL-2.0-only
"""The KUnit cases of the test build, and how a guest runs them."""

import re
from dataclasses import dataclass

from . import REPO, LabError
from .node import TROUBLE, Node

FAILURE = re.compile(r"rdma: (waited in vain|unexpected |\S+: failed: )| not ok ")
VERDICT = re.compile(r"(?m)^(?:\[.*\])? +(ok|not ok) \d+ (\w+)(.*)$")


class CaseFailed(LabError):
    """A case has failed, or the kernel has complained while it ran."""


@dataclass(frozen=True)
class Case:
    suite: str
    name: str
    # An option of the kernel without which the suite is not compiled.
    needs: str | None

    def __str__(self) -> str:
        return f"{self.suite}.{self.name}"


def _find_cases() -> list[Case]:
    cases = []
    for file in sorted((REPO / "tests/kunit").glob("*.rs")):
        source = file.read_text()
        names = re.findall(r"#\[test\]\s+fn (\w+)", source)
        if len(names) != source.count("#[test]"):
            raise LabError(f"lab: cannot tell the cases in {file}")
        needs = re.search(r"#!\[cfg\(CONFIG_(\w+)\)\]", source)
        for suite in re.findall(r"#\[kunit_tests\((\w+)\)\]", source):
            cases += [Case(suite, name, needs[1] if needs else None) for name in names]
    return cases


CASES = _find_cases()


def run(node: Node, cases: list[Case]) -> set[str]:
    """Runs a suite that consists of `cases`, and returns the names of those that have passed.

    It stops at the first sign of trouble.
    """
    suite = cases[0].suite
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

    def over() -> bool:
        done, log = job.done(), node.log()
        if trouble := TROUBLE.search(log) or FAILURE.search(log):
            finished = len(VERDICT.findall(log[: trouble.start()]))
            culprit = [*map(str, cases), f"{suite}'s clean-up"][finished]
            line = log[log.rfind("\n", 0, trouble.start()) + 1 :].partition("\n")[0]
            raise CaseFailed(f"KUnit case {culprit}: {line.partition('] ')[2]}")
        return done

    node.wait_for(f"the suite {suite}", over, timeout=seconds, pause=0.25)
    results = node.run(f"cat /sys/kernel/debug/kunit/{suite}/results")
    return {
        name for verdict, name, note in VERDICT.findall(results) if verdict == "ok" and not note
    }
