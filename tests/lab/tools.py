# SPDX-License-Identifier: GPL-2.0-only
"""What the tests and lints need that Debian does not package."""

from . import LAB, REPO, root
from .steps import Step, cached, digest

RUFF = "ruff==0.14.*"


def install_ruff() -> None:
    def install(step: Step) -> None:
        pip = ("pip", "install", "--upgrade", "--only-binary=:all:", f"--target={LAB}/tools")
        step.run(root.inside(*pip, RUFF, network=True))

    cached("ruff", "installing ruff", digest(root.prepare(), RUFF), install)


def fetch_crates() -> None:
    def fetch(step: Step) -> None:
        step.run(root.inside("cargo", "fetch", "--locked", network=True))

    key = digest(root.prepare(), (REPO / "Cargo.lock").read_text())
    cached("crates", "fetching the crates of the host tests", key, fetch)
