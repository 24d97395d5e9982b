# SPDX-License-Identifier: GPL-2.0-only
"""What the Makefile's lab targets run on the host: prepare what is missing, then enter the root."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from . import LAB, REPO, LabError, cfi, clean_root, profiles, root, sample, tools, vendor
from .kernels import KERNELS, QUICK_KERNELS, Kernel
from .modules import STANDIN_APIS, Build, find_drbd, has_drbd, make_all
from .mutants import choose
from .steps import say


def enter(*command: str | Path, **variables: str) -> int:
    return subprocess.run(root.inside(*command, env=variables), check=False).returncode


def usual_form(kernel: Kernel, *, testing: bool = False, for_vendor: bool = False) -> Build:
    """Prepares a kernel, and returns the build for DRBD if that is there, or for the stand-in."""
    kernel.prepare()
    return Build(kernel, standin=not has_drbd(kernel), testing=testing, for_vendor=for_vendor)


def prepare(options: argparse.Namespace) -> int:
    kernel = KERNELS[options.kernel]
    if options.update:
        kernel.source.forget()
    kernel.prepare()
    print(kernel.build)
    return 0


def modules(options: argparse.Namespace) -> int:
    kernel, parent = KERNELS[options.kernel], LAB / "modules/strict"
    kernel.prepare()
    forms = [Build(kernel, True, api=api, parent=parent) for api in STANDIN_APIS]
    if has_drbd(kernel):
        forms.append(Build(kernel, False, parent=parent))
    else:
        say(f"lab: skipping the build for DRBD, which is not in $LAB/drbd/{kernel.name}")
    forms.append(Build(kernel, True, testing=True, parent=parent))
    if vendor.has_stack(kernel):
        forms.append(Build(kernel, not has_drbd(kernel), for_vendor=True, parent=parent))
    make_all(forms, "KRUSTFLAGS=-Dwarnings", "KCFLAGS=-Werror")
    for form in forms:
        if form.runtime == "own" and kernel.has_option("CFI"):
            cfi.check(form)
    return 0


def demo(_: argparse.Namespace) -> int:
    # 6.12 is the quickest to prepare, but a real DRBD is worth more.
    with_drbd = [kernel for kernel in QUICK_KERNELS if (LAB / "drbd" / kernel.name).exists()]
    kernel = [*with_drbd, KERNELS["6.12"]][0]
    usual_form(kernel).make()
    if has_drbd(kernel):
        root.prepare(root.EVERYTHING)
    return enter("python3", "-m", "lab.demo", kernel.name)


def may_run(file: str, only: str) -> bool:
    """Whether `only` selects a test of this file by its name."""
    names = re.findall(r"(?m)^def (test_\w+)", (REPO / "tests/system" / file).read_text())
    return any(re.search(only, f"tests/system/{file}::{name}") for name in names)


def forms_for_quick_tests() -> list[Build]:
    # The compile-fail cases and the examples are compiled against the build for the stand-in.
    return [*map(usual_form, QUICK_KERNELS), Build(KERNELS["stock"], standin=True)]


def forms_for_tests(options: argparse.Namespace) -> list[Build]:
    kernel, stock = KERNELS[options.kernel], KERNELS["stock"]
    forms = [usual_form(kernel), usual_form(kernel, testing=True), usual_form(stock)]
    if options.adapter or options.full:
        forms.append(usual_form(stock, testing=True))
    return [*forms, *(Build(kernel, standin=True, api=api) for api in STANDIN_APIS)]


def prepare_for_tests_on_request(options: argparse.Namespace) -> None:
    """Prepares what only the vendor's tests and the tests of installing need."""
    kernel = vendor.kernel_for(KERNELS[options.kernel])
    if vendor.tree_of(kernel).exists() and may_run("test_vendor.py", options.only):
        forms = [usual_form(kernel)]
        if vendor.has_stack(kernel):
            forms += [usual_form(kernel, testing=each, for_vendor=True) for each in (False, True)]
        make_all(forms)
    if options.full and may_run("test_installing_clean.py", options.only):
        for kernel in clean_root.KERNELS_OF_DEBIAN:
            if (LAB / "drbd" / kernel.name).exists():
                kernel.prepare()
                clean_root.prepare(kernel)


def test(options: argparse.Namespace) -> int:
    make_all(forms_for_quick_tests() if options.part == "quick" else forms_for_tests(options))
    if options.full or options.only:
        prepare_for_tests_on_request(options)
    if options.part != "quick" and may_run("test_sample.py", options.only):
        sample.make_for_tests(KERNELS[options.kernel])
    tools.fetch_crates()
    return enter("pytest", "tests/system", *sys.argv[2:])


def build_for_drbd(kernel: Kernel, *, testing: bool = False) -> None:
    kernel.prepare()
    find_drbd(kernel)
    usual_form(kernel, testing=testing).make()


def bench(_: argparse.Namespace) -> int:
    build_for_drbd(KERNELS["stock"])
    return enter("python3", "-m", "bench", *sys.argv[2:])


def mutants(options: argparse.Namespace) -> int:
    for kernel in dict.fromkeys(mutant.kernel for mutant in choose(options.only)):
        kernel.prepare()
    return enter("python3", "-m", "lab.mutants", options.only)


def mutants_proto(_: argparse.Namespace) -> int:
    tools.install_cargo_tool("cargo-mutants")
    tools.fetch_crates()
    results = LAB / "results/mutants.out"
    # Each job works on its own copy of the source, and needs its own target folder.
    mutate = ("cargo", "mutants", f"--jobs={os.cpu_count()}", f"--output={results.parent}")
    status = enter("env", "-u", "CARGO_TARGET_DIR", *mutate, CARGO_NET_OFFLINE="true")
    # Status 3 says that some mutants made a test loop for ever, and hides whether any were missed.
    return int(bool((results / "missed.txt").read_text())) if status == 3 else status


def fuzz(options: argparse.Namespace) -> int:
    targets, results = REPO / "drbd_rdma/proto/fuzz", LAB / "results/fuzz"
    tools.install_cargo_tool("cargo-fuzz")
    tools.fetch_crates(targets)
    (results / "corpus").mkdir(parents=True, exist_ok=True)
    # `proto` has no unsafe code, so a sanitizer would have nothing to add to its own panics.
    run = ("cargo", "fuzz", "run", f"--fuzz-dir={targets}", "--sanitizer=none", "peer_input")
    limits = (f"-max_total_time={options.minutes * 60}", f"-artifact_prefix={results}/")
    variables = {"RUSTC_BOOTSTRAP": "1", "CARGO_NET_OFFLINE": "true", "CXX": "clang++"}
    return enter(
        *run, results / "corpus", "--", "-verbosity=0", "-print_final_stats=1", *limits, **variables
    )


def soak(options: argparse.Namespace) -> int:
    build_for_drbd(KERNELS[options.kernel], testing=bool(options.adapter))
    return enter("python3", "-m", "soak", *sys.argv[2:])


def lint(options: argparse.Namespace) -> int:
    tools.install_ruff()
    if options.format:
        return enter("sh", REPO / "tests/lab/lint.sh", "format")
    kernel = KERNELS["debug"]
    kernel.prepare()
    tools.fetch_crates()
    sample.document(LAB / "results/doc")
    drbd = [LAB / "drbd" / kernel.name] if has_drbd(kernel) else []
    return enter("sh", REPO / "tests/lab/lint.sh", "check", kernel.build, *drbd)


def doc(_: argparse.Namespace) -> int:
    sample.document(REPO / "build/doc")
    print(REPO / "build/doc/rdma/index.html")
    return 0


def shell(options: argparse.Namespace) -> int:
    kernel = KERNELS[options.kernel]
    root.prepare(root.to_build(kernel.suite), kernel.suite)
    os.execvp("bwrap", [str(word) for word in kernel.with_toolchain("bash", "--norc")])


def main() -> int:
    functions = (
        prepare,
        modules,
        demo,
        test,
        bench,
        soak,
        mutants,
        mutants_proto,
        fuzz,
        lint,
        doc,
        shell,
    )
    commands = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(prog="lab", description="See 'make help'.", allow_abbrev=False)
    parser.add_argument("command", choices=commands)
    parser.add_argument("--kernel", choices=KERNELS, default="debug")
    parser.add_argument("--adapter", type=profiles.checked, default="")
    parser.add_argument("--minutes", type=int, default=1)
    parser.add_argument("--only", default="")
    parser.add_argument("--part")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--format", action="store_true")
    parser.add_argument("--update", action="store_true")
    options, _ = parser.parse_known_args()
    try:
        root.prepare(root.FOR_DEMO if options.command == "demo" else root.EVERYTHING)
        tools.fetch_runtime_crates()
        return commands[options.command](options)
    except LabError as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        say("lab: interrupted; the same command will resume")
        return 130


sys.exit(main())
