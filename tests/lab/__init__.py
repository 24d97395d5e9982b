# SPDX-License-Identifier: GPL-2.0-only
"""The lab: a Debian root, kernels, and QEMU guests joined by soft-RoCE.

Everything that is downloaded or built lives under `$LAB`. The host only runs
`python3 -m lab`; compilers, QEMU and pytest run inside the root.
"""

import os
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
LAB = Path(os.environ.get("LAB") or Path.home() / ".cache/drbd-rdma").resolve()


class LabError(Exception):
    """A failure whose message tells the user all there is to know."""
