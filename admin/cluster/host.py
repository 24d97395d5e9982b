# SPDX-License-Identifier: GPL-2.0-only
"""A host on which our functions can be called: this one, or another by root's ssh."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple, get_type_hints

from .. import AdminError, attempt, release
from . import codec
from .agent import GREETING

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

# A question about a password or a host key would stop a script for ever.
SSH = ["ssh", "-T", "-oBatchMode=yes", "-oConnectTimeout=15", "-oServerAliveInterval=20", "--"]
# The PATH of a command under ssh can lack these folders.
AGENT = "PATH=$PATH:/usr/local/sbin:/usr/sbin drbd-rdma agent"


def own_name() -> str:
    return os.uname().nodename


def shell(command: str, what: str) -> str:
    succeeded, output = attempt("sh", "-c", command)
    if not succeeded:
        raise AdminError(f"{what} has failed: {output}")
    return output


class _Agent:
    """The ssh process that leads to an agent. The agent ends when that process does."""

    def __init__(self, destination: str) -> None:
        self._complaints = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        # In a session of its own, ssh survives Ctrl-C, and so a step can be finished.
        self._ssh = subprocess.Popen(
            [*SSH, destination, AGENT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
            errors="replace",
            start_new_session=True,
        )
        while not self._line().startswith(GREETING):
            pass

    def _line(self) -> str:
        assert self._ssh.stdout
        if line := self._ssh.stdout.readline():
            return str(line)
        status = self._ssh.wait()
        self._complaints.seek(0)
        said = self._complaints.read().strip().rpartition("\n")[2]
        self.close()
        if "invalid choice: 'agent'" in said:
            raise AdminError(f"drbd-rdma is older than {release()} there; upgrade it")
        raise AdminError(said or f"ssh has ended with status {status}")

    def ask(self, request: str) -> str:
        assert self._ssh.stdin
        with suppress(BrokenPipeError):
            print(request, file=self._ssh.stdin, flush=True)
        return self._line()

    def close(self) -> None:
        self._ssh.kill()
        self._complaints.close()
        with suppress(BrokenPipeError), self._ssh:
            pass


class Host:
    """`destination` is what ssh is given, or None for this host. ssh starts at the first call."""

    def __init__(self, destination: str | None) -> None:
        self.destination = destination
        self._agent: _Agent | None = None

    def __str__(self) -> str:
        return self.destination or "this host"

    def close(self) -> None:
        if self._agent:
            self._agent.close()
        self._agent = None

    def _ask(self, destination: str, request: str) -> str:
        try:
            self._agent = self._agent or _Agent(destination)
            return self._agent.ask(request)
        except BaseException as error:
            # After an interruption, the next line would be the answer to this request.
            self.close()
            if isinstance(error, AdminError | OSError):
                raise AdminError(f"{self} cannot be asked over ssh: {error}") from None
            raise

    def call(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Calls a function of this package there. It needs type annotations that `codec` knows."""
        if not self.destination:
            try:
                return function(*arguments)
            except OSError as error:
                raise AdminError(f"on {self}: {error}") from None
        request = [function.__module__, function.__name__, arguments]
        line = self._ask(self.destination, codec.encode(request))
        try:
            if "error" in (answer := json.loads(line)):
                raise AdminError(f"on {self}: {answer['error']}")
            result: Result = codec.decode(get_type_hints(function)["return"], answer["result"])
        except (TypeError, ValueError, AttributeError):
            remedy = "install the same release of drbd-rdma on all nodes"
            raise AdminError(f"the answer of {self} is not understood; {remedy}") from None
        return result

    def run(self, command: str, what: str | None = None) -> str:
        """Runs a shell command. A complaint names `what` in place of a long command."""
        return self.call(shell, command, what or repr(command))
