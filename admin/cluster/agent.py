# SPDX-License-Identifier: GPL-2.0-only
"""`drbd-rdma agent`: runs this package's functions for another node, until its input ends.

A request is one line of JSON with a module, a function and its arguments. Only root can start the
agent, so it gives nobody more rights than ssh has already given.
"""

import importlib
import inspect
import json
import os
import sys
from typing import Any, get_type_hints

from .. import AdminError, release
from . import codec

# The agent's first line. A login script may print other lines before it.
GREETING = "drbd-rdma agent"


def _call(module: str, name: str, arguments: list[Any]) -> object:
    try:
        function = getattr(importlib.import_module(module), name)
        hints = get_type_hints(function)
        given = inspect.signature(function).bind(*arguments).arguments
        values = [codec.decode(hints[key], data) for key, data in given.items()]
    except (ImportError, AttributeError, TypeError, ValueError):
        raise AdminError(f"drbd-rdma {release()} does not know this request") from None
    return function(*values)


def serve() -> None:
    # Whatever a function prints must not get between the answers.
    with open(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)
        print(f"\n{GREETING}", file=answers)
        for line in sys.stdin:
            try:
                answer = {"result": _call(*json.loads(line))}
            except (AdminError, OSError) as error:
                answer = {"error": str(error)}
            print(codec.encode(answer), file=answers)
