# SPDX-License-Identifier: GPL-2.0-only
"""What the other tests take for granted of the lab's guests."""

import re

import pytest

from lab.kernels import KERNELS
from lab.node import Rack

pytestmark = pytest.mark.harness

# The watchdog's period is half a second.
TRACE_TIMERS = """
mount -t tracefs trace /sys/kernel/tracing
cd /sys/kernel/tracing
echo 1 >events/timer/timer_expire_entry/enable
sleep 2
cat trace
"""


@pytest.mark.full
def test_two_cpus_run_without_the_clock_watchdog_that_can_hang_their_boot(tmp_path):
    with Rack(KERNELS["stock"], tmp_path, cpus=2) as rack:
        (node,) = rack.nodes(1)
        assert node.run("nproc") == "2"
        timers = set(re.findall(r"function=(\w+)", node.run(TRACE_TIMERS)))
    assert timers
    assert "clocksource_watchdog" not in timers


def test_directly_wired_nodes_reach_each_other_after_one_was_killed(tmp_path):
    with Rack(KERNELS["stock"], tmp_path, direct=True) as rack:
        rack.nodes(2)[1].kill()
        a, b = rack.nodes(2)
        assert "1 received" in a.run(f"ping -c 1 {b.ip()}")
