# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma`, the administrator's command. It needs nothing but Python's standard library."""

import os
import subprocess


class AdminError(Exception):
    """A failure whose message tells the administrator all there is to know."""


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
    succeeded = result.returncode == 0
    return succeeded, (result.stdout if succeeded else result.stderr or result.stdout).strip()


def run(*command: str) -> str:
    """Runs a command that must succeed, and returns its output."""
    succeeded, output = attempt(*command)
    if not succeeded:
        raise AdminError(f"'{' '.join(command)}' has failed: {output}")
    return output
