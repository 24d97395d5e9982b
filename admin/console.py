# SPDX-License-Identifier: GPL-2.0-only
"""The terminal of a command that changes things, and has to finish even if that goes away."""

import contextlib
import os
import signal
import sys
import syslog
import threading

from . import AdminError

SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGTSTP)
_asked_to_stop = threading.Event()


def say(text: str, descriptor: int = 1) -> None:
    # What a buffer could not get rid of would make Python fail as it exits.
    with contextlib.suppress(OSError):
        os.write(descriptor, os.fsencode(f"{text}\n"))


def record(text: str) -> None:
    """Writes to the system log."""
    syslog.openlog("drbd-rdma", syslog.LOG_PID, syslog.LOG_DAEMON)
    for line in text.splitlines():
        syslog.syslog(syslog.LOG_NOTICE, line)


def announce(text: str) -> None:
    record(text)
    say(text)


def hold_signals() -> None:
    """For work that leaves a node without peers half-way. Commands inherit the mask."""

    def answer() -> None:
        while True:
            name = signal.Signals(signal.sigwait(SIGNALS)).name
            announce(f"Got {name}, but finishing first, so that this node gets its peers back.")
            _asked_to_stop.set()

    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    threading.Thread(target=answer, daemon=True).start()


def stop_if_asked() -> None:
    """Call this where it is safe to act on a signal that has been held."""
    if _asked_to_stop.is_set():
        raise KeyboardInterrupt


def confirm() -> None:
    if not sys.stdin.isatty():
        raise AdminError("nothing was changed: add --yes to go ahead without a terminal")
    print("Go ahead? [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise AdminError("nothing was changed")
