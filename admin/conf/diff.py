# SPDX-License-Identifier: GPL-2.0-only
"""A change to a file, as it is shown to the administrator."""

import difflib
import re
from collections.abc import Iterator

from .. import without_secrets
from . import marks, syntax


def _secrets(text: str) -> Iterator[str]:
    """As they are written. The command of a handler can hold a password too."""
    # The old lines that the marks keep can have secrets that are no longer in force.
    for each in (text, text.replace(marks.OLD, "")):
        for statement in syntax.parse(each).descendants():
            holders = [statement] * (statement.words[:1] == ["shared-secret"])
            holders += statement.children * (statement.words[:1] == ["handlers"])
            yield from (each[start:end] for one in holders for start, end in one.spans[1:])


def masked(file: str, before: str, after: str) -> str:
    """Has only the lines that change, because a comment beside them could hold anything."""
    old, new = (text.replace("\r\n", "\n").split("\n") for text in (before, after))
    text = "\n".join(difflib.unified_diff(old, new, file, file, n=0, lineterm=""))
    for secret in sorted({*_secrets(before), *_secrets(after)}, key=len, reverse=True):
        text = re.sub(rf"(?<![\w/.]){re.escape(secret)}(?![\w/.-])", "(left out)", text)
    # A control character in the file must not act on the terminal.
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", without_secrets(text))
