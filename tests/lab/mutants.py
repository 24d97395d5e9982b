# SPDX-License-Identifier: GPL-2.0-only
"""`make mutants`: puts each founding fault back, in a scratch copy, and sees a test catch it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from . import LAB, REPO, LabError
from .kernels import KERNELS
from .modules import Build, has_drbd
from .steps import Step

SCRATCH = LAB / "mutants"


def catch(patch: Path) -> str | None:
    """Returns the case that fails with `patch` applied, and what it has seen."""
    source, kernel = SCRATCH / "source", KERNELS["debug"]
    step = Step(f"mutant-{patch.stem}", f"building and testing mutant {patch.stem}")
    shutil.rmtree(source, ignore_errors=True)
    ignore = shutil.ignore_patterns(".git", "target")
    shutil.copytree(REPO, source, ignore=ignore, copy_function=shutil.copy)
    step.run(["patch", "-d", source, "-p1", "-i", patch])
    build = Build(
        kernel, not has_drbd(kernel), testing=True, source=source, parent=SCRATCH / "modules"
    )
    step.run(build.command())
    environment = {**os.environ, "PYTHONPATH": f"{source}/tests", "LAB_MODULES": str(build.parent)}

    suite = re.findall(r"(?m)^Suite: (\w+)", patch.read_text())[0]
    pytest = ["pytest", "--exitfirst", "-rf", "tests/system/test_kunit.py", "-k", f"{suite}-"]
    result = subprocess.run(
        pytest, cwd=source, env=environment, capture_output=True, text=True, check=False
    )
    step.log.write_text(result.stdout + result.stderr)
    if result.returncode not in (0, 1):
        raise LabError(f"lab: the tests did not run; see {step.log}")
    found = re.search(r"(?m)^E +.*?(KUnit case .*)", result.stdout)
    return found[1] if found else None


def main() -> int:
    patches = sorted((REPO / "tests/mutants").glob("*.patch"))
    caught = 0
    for patch in patches:
        verdict = catch(patch)
        caught += verdict is not None
        print(f"{patch.read_text().splitlines()[0]}\n    {verdict or 'NOT CAUGHT'}", flush=True)
    print(f"{caught} of {len(patches)} caught")
    return int(caught < len(patches))


if __name__ == "__main__":
    sys.exit(main())
