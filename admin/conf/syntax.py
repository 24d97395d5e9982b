# SPDX-License-Identifier: GPL-2.0-only
"""The statements and sections of drbd.conf, each with its place in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

TOKEN = re.compile(r'#.*|"(?:[^"\\\n]|\\.)*"|[{};]|[^\s{};"#]+', re.ASCII)


@dataclass
class Statement:
    """`words...;`, or the section `words... { children }`. Words are without their quotes."""

    start: int
    end: int = 0
    words: list[str] = field(default_factory=list)
    # Where each word is, with its quotes.
    spans: list[tuple[int, int]] = field(default_factory=list)
    children: list["Statement"] = field(default_factory=list)

    def all(self, *keywords: str) -> list["Statement"]:
        return [child for child in self.children if child.words and child.words[0] in keywords]

    def find(self, *path: str) -> "Statement | None":
        """Follows keywords downwards, as in `find("net", "transport")`."""
        if not path:
            return self
        found = (child.find(*path[1:]) for child in self.all(path[0]))
        return next(filter(None, found), None)

    def value(self, *path: str) -> str | None:
        statement = self.find(*path)
        return " ".join(statement.words[1:]) if statement else None

    def descendants(self) -> Iterator["Statement"]:
        for child in self.children:
            yield child
            yield from child.descendants()


def parse(text: str) -> Statement:
    """Returns the whole file as a section. The text must be one that drbdadm accepts."""
    sections = [Statement(0, len(text))]
    statement = None
    for token in TOKEN.finditer(text):
        word = token[0]
        if word == "}":
            statement = None
            if len(sections) > 1:
                sections.pop().end = token.end()
        elif not word.startswith("#"):
            if not statement:
                statement = Statement(token.start())
                sections[-1].children.append(statement)
            statement.end = token.end()
            if word == "{":
                sections.append(statement)
            if word in ("{", ";"):
                statement = None
            else:
                statement.words.append(re.sub(r"\\(.)", r"\1", word[1:-1]) if '"' in word else word)
                statement.spans.append(token.span())
    return sections[0]
