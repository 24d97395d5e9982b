# SPDX-License-Identifier: GPL-2.0-only
"""A QEMU guest with a shell. Deadlines are kept outside, where a stuck kernel cannot miss them."""

import contextlib
import re
import shlex
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from . import LAB, REPO, LabError, postmortem
from .kernels import Kernel

MTU = 9000
END = re.compile(rb"\n@@end (\d+)\n")
# How long a panic may take to print the tasks and a full log buffer, on the stock kernel.
PANIC_SECONDS = 60


class Hung(LabError):
    """A guest has missed a deadline, or has died."""


class TimedOut(Hung):
    """A command has missed its deadline, though the guest's kernel had not crashed."""

    def __init__(self, message: str, tasks: list[postmortem.Task]) -> None:
        super().__init__(message)
        # Empty if the kernel did not answer.
        self.tasks = tasks


def in_guest(path: Path) -> str:
    """Where a guest sees a file of the lab, or the checkout."""
    if path == REPO:
        return "/src"
    return f"/lab/{path.relative_to(LAB)}"


class Guest:
    """Starts to boot when it is made. `nics` are MAC addresses, each with its end of a wire."""

    def __init__(
        self,
        name: str,
        kernel: Kernel,
        nics: Sequence[tuple[str, socket.socket]],
        console: Path,
        cpus: int,
        root: Path,
    ) -> None:
        self.name = name
        self.kernel = kernel
        self.console = console
        self._jobs = 0
        self._killed = False
        self._shell, theirs = socket.socketpair()
        self._monitor, monitor = socket.socketpair()
        boot = (
            f"loglevel=5 panic=-1 oops=panic net.ifnames=0 hostname={name} log_buf_len=4M"
            # Only the adapter profiles use the DMA API, so only they are bounced.
            f" swiotlb=force kunit.autorun=0 mitigations=off LAB_KERNEL={kernel.name}"
            f" {kernel.architecture.boot_options(cpus)} {kernel.boot_options}"
            f" {postmortem.BOOT_OPTIONS}"
        )
        argv = [
            *(*kernel.architecture.emulator(), "-nodefaults", "-display", "none", "-no-reboot"),
            *("-m", "2048", "-smp", str(cpus), "-serial", f"file:{console}"),
            *("-kernel", str(kernel.image), "-initrd", str(kernel.initramfs), "-append", boot),
            *("-device", "virtio-serial", "-device", "virtserialport,chardev=shell"),
            *("-chardev", f"socket,id=shell,fd={theirs.fileno()}"),
            *("-chardev", f"socket,id=monitor,fd={monitor.fileno()}", "-mon", "monitor"),
        ]
        for tag, folder in (("root", root), ("lab", LAB), ("src", REPO)):
            options = "security_model=none,readonly=on,multidevs=remap"
            argv += ["-virtfs", f"local,path={folder},mount_tag={tag},{options}"]
        for index, (mac, wire) in enumerate(nics):
            argv += ["-netdev", f"dgram,id=n{index},local.type=fd,local.str={wire.fileno()}"]
            # With mergeable buffers, rxe frees a failed queue pair's packets in a way that warns.
            options = f"mac={mac},mrg_rxbuf=off,host_mtu={MTU},romfile="
            argv += ["-device", f"virtio-net-pci,netdev=n{index},{options}"]
        handed_over = [theirs, monitor, *(wire for _, wire in nics)]
        with console.with_suffix(".qemu").open("w") as log:
            self._qemu = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[end.fileno() for end in handed_over],
            )
        for end in handed_over:
            end.close()

    def kill(self) -> None:
        self._killed = True
        self._qemu.kill()
        self._qemu.wait()
        self._shell.close()
        self._monitor.close()

    def set_cable(self, nic: int, *, plugged: bool) -> None:
        self._tell_emulator(f"set_link n{nic} {'on' if plugged else 'off'}")

    def set_running(self, *, running: bool) -> None:
        """While it does not run, its clock stands still too. Deadlines do not."""
        self._tell_emulator("cont" if running else "stop")

    def _tell_emulator(self, command: str) -> None:
        # It echoes, and would stop listening if nobody took that.
        with contextlib.suppress(BlockingIOError):
            self._monitor.recv(1 << 16, socket.MSG_DONTWAIT)
        self._monitor.sendall(f"{command}\n".encode())

    @property
    def alive(self) -> bool:
        """Only `kill` changes this, so a guest that has crashed fails its next command."""
        return not self._killed

    def attempt(self, command: str, timeout: float = 30) -> tuple[int, str]:
        """Runs a shell command, and returns its status and output.

        Timeouts are seconds on the stock kernel. A guest that misses one is killed, once its
        tasks and its log have been saved.
        """
        line = f"(set -e; eval {shlex.quote(command)}) </dev/null; printf '\\n@@end %d\\n' $?\n"
        deadline = time.monotonic() + timeout * self.kernel.slowness
        output = b""
        try:
            self._shell.sendall(line.encode())
            while not (end := END.search(output, max(0, len(output) - 32))):
                self._shell.settimeout(max(0.01, deadline - time.monotonic()))
                output += self._shell.recv(1 << 16) or self._died()
        except OSError as error:
            what = f"{self.name}: {command}: {error}\n{output.decode(errors='replace')}"
            if isinstance(error, TimeoutError):
                raise self._examine(what) from None
            self.kill()
            raise Hung(f"{what}\nits console is {self.console}") from None
        return int(end[1]), output[: end.start()].decode(errors="replace").strip()

    def _examine(self, what: str) -> Hung:
        """Ends a guest that hangs with an injected panic, and keeps what that prints."""
        # QEMU exits when the panic is over. It may have exited already, after a crash.
        with contextlib.suppress(ConnectionError, subprocess.TimeoutExpired):
            self._tell_emulator("nmi")
            self._qemu.wait(PANIC_SECONDS * self.kernel.slowness)
        self.kill()
        console = self.console.read_text(errors="replace")
        # The next boot of this node replaces its console.
        kept = self.console.with_suffix(".hang")
        with kept.open("a") as file:
            print(what, console, sep="\n", file=file)
        if crash := postmortem.find_crash(console):
            return Hung(f"{what}\n{crash}\nits console is in {kept}")
        if not (tasks := postmortem.find_tasks(console)):
            return TimedOut(f"{what}\nits kernel showed no tasks; its console is in {kept}", [])
        blocked = "".join(f"blocked: {task}\n" for task in tasks if task.state == "D")
        return TimedOut(f"{what}\n{blocked}all its tasks and its log are in {kept}", tasks)

    @staticmethod
    def _died() -> bytes:
        raise ConnectionError("the guest has died")

    def run(self, command: str, timeout: float = 30) -> str:
        """Runs a shell command that must succeed, and returns its output."""
        status, output = self.attempt(command, timeout)
        if status:
            raise LabError(f"{self.name}: {command}: exit status {status}\n{output}")
        return output

    def become_systemd(self) -> None:
        """Makes systemd the guest's first process, which then boots it. The shell goes on."""
        console = "</dev/console >/dev/console 2>&1 3<&-"
        script = f"exec 3<&0; sh <&3 & exec /usr/lib/systemd/systemd {console}\n"
        # The old shell must have read this line before the next command is sent.
        self._shell.sendall(f"printf '\\n@@end 0\\n'; {script}".encode())
        self._shell.recv(1 << 16)

    def start(self, command: str) -> "Job":
        """Starts a shell command in the background."""
        self._jobs += 1
        return Job(self, command, f"/tmp/job{self._jobs}")

    def wait_for(
        self, what: str, condition: Callable[[], object], timeout: float = 30, pause: float = 0.05
    ) -> float:
        """Waits until `condition` holds, and returns how long that took."""
        start = time.monotonic()
        while not condition():
            if time.monotonic() - start > timeout * self.kernel.slowness:
                raise LabError(f"{self.name}: waited in vain for {what}")
            time.sleep(pause * self.kernel.slowness)
        return time.monotonic() - start


class Job:
    """A command that runs in a guest's background. It can see if `$STOP` exists."""

    def __init__(self, guest: Guest, command: str, files: str) -> None:
        self._guest = guest
        self._command = command
        self._files = files
        script = f"STOP={files}.stop sh -ec {shlex.quote(command)}; echo $? >{files}.status"
        guest.run(f"sh -c {shlex.quote(script)} >{files}.out 2>&1 &")

    def done(self) -> bool:
        return self._guest.attempt(f"test -s {self._files}.status")[0] == 0

    def wait(self, timeout: float = 60) -> str:
        """Waits for the command, which must succeed, and returns its output."""
        self._guest.wait_for(self._command, self.done, timeout)
        status, _, output = self._guest.run(
            f"cat {self._files}.status {self._files}.out"
        ).partition("\n")
        if int(status):
            raise LabError(f"{self._guest.name}: {self._command}: exit status {status}\n{output}")
        return output

    def stop(self, timeout: float = 60) -> str:
        self._guest.run(f": >{self._files}.stop")
        return self.wait(timeout)
