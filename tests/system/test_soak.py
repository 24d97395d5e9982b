# SPDX-License-Identifier: GPL-2.0-only
"""The soak's own judgement."""

import pytest

from lab.guest import Hung
from lab.kernels import KERNELS
from lab.node import Rack
from soak.herd import Herd


@pytest.mark.full
@pytest.mark.stock
def test_soak_revives_a_node_that_it_has_reset_but_fails_on_a_crash(lab, racks, tmp_path):
    lab.need_drbd()
    lab.record_host(standin=False)
    racks.retire()
    with Rack(KERNELS["stock"], tmp_path) as rack:
        herd = Herd(rack, "")
        for _ in range(2):
            herd.reset(herd.secondary(0))
        herd.revive()
        herd.secondary(0).check_log()

        victim = herd.secondary(1)
        victim.run("(sleep 1; echo c >/proc/sysrq-trigger) >&- 2>&- &")
        victim._qemu.wait(30)
        herd.revive()
        with pytest.raises(Hung, match=victim.name):
            herd.secondary(1).check_log()
