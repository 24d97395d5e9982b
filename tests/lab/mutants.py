# SPDX-License-Identifier: GPL-2.0-only
"""`make mutants`: puts each fault back, in a scratch copy, and sees its own case catch it."""

import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from . import LAB, REPO, LabError, kunit
from .kernels import KERNELS, Kernel
from .modules import Build
from .node import Rack
from .steps import Step

SCRATCH = LAB / "mutants"


def _not_source(folder: str, _: list[str]) -> list[str]:
    return [".git", "target", "build"] if Path(folder) == REPO else []


@dataclass(frozen=True)
class Mutant:
    """A patch, whose header names the case that must fail with it, and the guest for that."""

    patch: Path
    title: str
    case: kunit.Case
    kernel: Kernel
    cpus: int
    parameters: str

    @classmethod
    def read(cls, patch: Path) -> "Mutant":
        text = patch.read_text()
        header = dict(re.findall(r"(?m)^(Case|Kernel|CPUs|Parameters): (\S+)$", text))
        [case] = [case for case in kunit.CASES if str(case) == header["Case"]]
        kernel = KERNELS[header.get("Kernel", "debug")]
        return cls(
            patch,
            text.partition("\n")[0],
            case,
            kernel,
            int(header.get("CPUs", 1)),
            header.get("Parameters", ""),
        )

    def build(self) -> Build:
        source = SCRATCH / "source"
        step = Step(f"mutant-{self.patch.stem}", f"building mutant {self.patch.stem}")
        shutil.rmtree(source, ignore_errors=True)
        # Files keep their times, so that only those that a patch touches need to be compiled again.
        shutil.copytree(REPO, source, ignore=_not_source)
        for mutant in MUTANTS:
            for name in re.findall(r"(?m)^\+\+\+ b/(\S+)", mutant.patch.read_text()):
                (source / name).touch()
        step.run(["patch", "-d", source, "-p1", "-i", self.patch])
        build = Build(self.kernel, True, testing=True, source=source, parent=SCRATCH / "modules")
        step.run(build.command())
        return build

    def catch(self) -> str | None:
        """Runs that one case alone, and returns what it has seen if it fails."""
        build = self.build()
        with Rack(self.kernel, SCRATCH / "logs" / self.patch.stem, self.cpus) as rack:
            [node] = rack.nodes(1)
            node.run(f"printf {self.case} >/sys/module/kunit/parameters/filter_glob")
            node.load("rust", build, self.parameters)
            try:
                passed = kunit.run(node, [self.case])
            except kunit.CaseFailed as failure:
                return str(failure)
        if passed != {self.case.name}:
            raise LabError(f"lab: {self.case} did not run alone; see {rack.logs}")
        return None


MUTANTS = [Mutant.read(patch) for patch in sorted((REPO / "tests/mutants").glob("*.patch"))]


def choose(only: str) -> list[Mutant]:
    return [mutant for mutant in MUTANTS if re.search(only, mutant.patch.stem)]


def main(only: str) -> int:
    chosen = choose(only)
    caught = 0
    for mutant in chosen:
        verdict = mutant.catch()
        caught += verdict is not None
        print(f"{mutant.title}\n    {verdict or 'NOT CAUGHT'}", flush=True)
    print(f"{caught} of {len(chosen)} caught")
    return int(not chosen or caught < len(chosen))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
