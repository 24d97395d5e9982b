# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma`, the administrator's command. It needs nothing but Python's standard library.

| To read about | Start with |
|---|---|
| a command | `main`, and then the module with the command's name |
| what drbd.conf defines, and how it is edited | `definitions`, `config`, and the package `conf` |
| what the kernel has | `resources`, `paths`, `modules`, `devices` |
| when nodes may part | `hazards` |
| other nodes | the package `cluster` |
"""

import os
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path


class AdminError(Exception):
    """A failure whose message tells the administrator all there is to know."""


def without_secrets(text: str) -> str:
    """A secret can hold anything, so the rest of its line goes too."""
    return re.sub(r"""(shared-secret)[=\s"].*""", r"\1 (left out)", text)


def attempt(*command: str) -> tuple[bool, str]:
    """Runs a command, and tells whether it has succeeded, and its output or else its complaint."""
    path = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"PATH": path, "LC_ALL": "C"},
            check=False,
        )
    except FileNotFoundError:
        raise AdminError(f"{command[0]} is needed and was not found; install it") from None
    if result.returncode == 0:
        return True, result.stdout.strip()
    # drbdadm quotes the commands that have failed.
    return False, without_secrets(result.stderr or result.stdout).strip()


def run(*command: str) -> str:
    """Runs a command that must succeed, and returns its output."""
    succeeded, output = attempt(*command)
    if not succeeded:
        raise AdminError(f"'{' '.join(command)}' has failed: {output}")
    return output


def release() -> str:
    return (Path(__file__).parents[1] / "VERSION").read_text().strip()


def read(file: Path) -> str:
    """What a file of the kernel's holds. Many are absent, or fail, if they have no value."""
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True
