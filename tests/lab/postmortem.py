# SPDX-License-Identifier: GPL-2.0-only
"""What a guest's kernel prints when it panics: the reason, every task's stack, and its whole log.

The lab injects a panic, by a non-maskable interrupt, into a guest whose command has timed out.
That works without the guest's shell and scheduler, and even while its interrupts are off.
"""

import re
from dataclasses import dataclass

# Linux 6.12 and 6.1 know only `panic_print`, whose bits ask for the same as the next two options.
BOOT_OPTIONS = (
    "unknown_nmi_panic panic_print=0x69 panic_sys_info=tasks,locks,all_bt panic_console_replay"
)

PANIC = re.compile(r".*Kernel panic.*")
INJECTED = "NMI: Not continuing"
TASK = re.compile(r"(?s)task:(.{15}) state:(\w).*? pid:(\d+)(.*?)</TASK>")
# The unwinder puts a question mark before an address that is only left over on the stack.
# The compiler adds a suffix like ".cold" to a part of a function.
FRAME = re.compile(r"\] +([\w$]+)[\w.]*\+0x")


@dataclass(frozen=True)
class Task:
    name: str
    pid: int
    # As ps shows it. S sleeps interruptibly, and D sleeps uninterruptibly.
    state: str
    # The innermost function comes first.
    stack: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name} ({self.state}): {' < '.join(self.stack)}"


def find_crash(console: str) -> str | None:
    """The line of a panic that the kernel has run into by itself."""
    found = PANIC.search(console)
    return found[0].strip() if found and INJECTED not in found[0] else None


def find_tasks(console: str) -> list[Task]:
    """The tasks at the moment of the injected panic."""
    tasks: dict[int, Task] = {}
    for name, state, pid, trace in TASK.findall(console.partition(INJECTED)[2]):
        # The log follows, and can have older lists of tasks. Each list starts with process 1.
        if int(pid) in tasks:
            break
        tasks[int(pid)] = Task(name.strip(), int(pid), state, tuple(FRAME.findall(trace)))
    return list(tasks.values())
