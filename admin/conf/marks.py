# SPDX-License-Identifier: GPL-2.0-only
"""Edits that can be taken back exactly, because the file itself keeps the lines that they replace.

# drbd-rdma move r0: begin
#| the old lines, if there were any
the new lines
# drbd-rdma move r0: end
"""

import re
from dataclasses import dataclass

OLD = "#| "


@dataclass(frozen=True, order=True)
class Edit:
    """Puts `text` in the place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str


def indent_at(text: str, place: int) -> str:
    """The white space at the start of the line that has this place."""
    line = text[text.rfind("\n", 0, place) + 1 : place + 1]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _mark(name: str, which: str) -> str:
    return f"# drbd-rdma move {name}: {which}"


def _marked(name: str, old: list[str], new: list[str], line_end: str) -> list[str]:
    """Lines that are the same at the start or at the end stay outside the marks."""
    if old and new and old[0] == new[0]:
        return [old[0], *_marked(name, old[1:], new[1:], line_end)]
    if old and new and old[-1] == new[-1]:
        return [*_marked(name, old[:-1], new[:-1], line_end), old[-1]]
    if old == new:
        return []
    first = (new or old)[0]
    indent = indent_at(first, len(first))
    begin, end = (f"{indent}{_mark(name, which)}{line_end}" for which in ("begin", "end"))
    return [begin, *(f"{indent}{OLD}{line}" for line in old), *new, end]


def apply(text: str, name: str, edits: list[Edit]) -> str:
    """The edits must not overlap. Their new lines get the file's own line ends."""
    line_end = "\r" * ("\r\n" in text)
    result, done, waiting = "", 0, sorted(edits)
    while waiting:
        start = end = place = text.rfind("\n", 0, waiting[0].start) + 1
        new = ""
        # Edits that share a line share their marks.
        while waiting and (not new or waiting[0].start <= end):
            edit = waiting.pop(0)
            new += text[place : edit.start] + edit.text.replace("\n", f"{line_end}\n")
            place, end = edit.end, f"{text}\n".index("\n", edit.end)
        old_lines, new_lines = text[start:end].split("\n"), (new + text[place:end]).split("\n")
        result += text[done:start] + "\n".join(_marked(name, old_lines, new_lines, line_end))
        done = end
    return result + text[done:]


def _resolve(text: str, name: str, *, keep_old: bool) -> str:
    lines: list[str] = []
    inside = at_its_start = False
    for line in text.split("\n"):
        if line.strip() in (_mark(name, "begin"), _mark(name, "end")):
            inside = at_its_start = line.strip().endswith("begin")
        elif at_its_start and (old := re.match(rf"[ \t]*{re.escape(OLD)}", line)):
            lines += [line[old.end() :]] * keep_old
        else:
            at_its_start = False
            lines += [line] * (not (inside and keep_old))
    return "\n".join(lines)


def take_back(text: str, name: str) -> str:
    """The text as it was before the edits that have this name."""
    return _resolve(text, name, keep_old=True)


def accept(text: str, name: str) -> str:
    """Keeps what the edits have written, and drops their marks and the old lines."""
    return _resolve(text, name, keep_old=False)
