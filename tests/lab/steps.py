# SPDX-License-Identifier: GPL-2.0-only
"""Long steps: logged, cached by content, and safe to interrupt."""

import fcntl
import hashlib
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from . import LAB, LabError

Command = Sequence[str | Path]

PROGRESS_SECONDS = 30
STAMPS = LAB / "stamps"


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


class Step:
    """A named piece of work whose commands write to one log."""

    def __init__(self, name: str, title: str) -> None:
        self.title = title
        self.log = LAB / "logs" / f"{name}.log"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.log.write_text("")
        self.started = time.monotonic()
        say(f"lab: {title}")

    def run(self, command: Command) -> None:
        with self.log.open("a") as log:
            print("+", shlex.join(map(str, command)), file=log, flush=True)
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT
            )
        try:
            while not self._finishes(process):
                say(f"lab:   {self.seconds()} s: {self._tail(1).strip()[:90]}")
        finally:
            process.terminate()
            process.wait()
        if process.returncode:
            raise LabError(f"{self._tail(40)}\nlab: '{self.title}' failed; its log is {self.log}")

    def seconds(self) -> int:
        return round(time.monotonic() - self.started)

    def _tail(self, lines: int) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])

    @staticmethod
    def _finishes(process: subprocess.Popen[bytes]) -> bool:
        try:
            process.wait(PROGRESS_SECONDS)
        except subprocess.TimeoutExpired:
            return False
        return True


def last_key(name: str) -> str:
    """The key for which a cached step has last finished, or nothing."""
    stamp = STAMPS / name
    return stamp.read_text() if stamp.exists() else ""


def cached(name: str, title: str, key: str, work: Callable[[Step], None]) -> str:
    """Does `work` unless it has already finished for `key`, and returns the key.

    The stamp is written last, so `work` must cope with what an interrupted run left behind.
    """
    stamp = STAMPS / name
    stamp.parent.mkdir(parents=True, exist_ok=True)
    with stamp.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if last_key(name) == key:
            return key
        stamp.unlink(missing_ok=True)
        step = Step(name, title)
        work(step)
        stamp.write_text(key)
        say(f"lab:   done in {step.seconds()} s")
    return key
