# SPDX-License-Identifier: GPL-2.0-only
"""Which model of a driver's limits lies under each node. tests/kunit/adapter.c has the models."""

import argparse
import re

from . import REPO

PROFILES = re.findall(r'(?m)^\t\{ "(\w+)", \d', (REPO / "tests/kunit/adapter.c").read_text())


def checked(adapter: str) -> str:
    """A value of ADAPTER. A slash separates nodes, and a comma the two links of one."""
    name = f"({'|'.join(PROFILES)})"
    node = f"{name}(,{name})?"
    if not re.fullmatch(f"({node}(/{node})*)?", adapter):
        raise argparse.ArgumentTypeError(
            f"'{adapter}' is not like sge4, sge30/strict or sge30,sge6; "
            f"the profiles are {', '.join(PROFILES)}"
        )
    return adapter


def parameter(adapter: str, index: int) -> str:
    """The test build's parameter for the node with this index. A third is like the first of two."""
    nodes = adapter.split("/")
    return f"adapter={nodes[index % len(nodes)]}" if adapter else ""
