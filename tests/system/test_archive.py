# SPDX-License-Identifier: GPL-2.0-only
"""What the lab takes from an archive that changes."""

import pytest

from lab import LabError
from lab.archive import complete_releases, packages_of
from lab.kernels import KERNELS

pytestmark = pytest.mark.harness


def offer(*releases):
    return {package for release in releases for package in packages_of(release)}


@pytest.mark.parametrize("kernel", ["stock", "debug", "kasan"])
def test_the_default_kernels_take_the_newest_release_that_is_complete(kernel):
    packages = offer("7.9.12+deb13", "7.10.2+deb13", "7.10.11+deb13", "7.11.1+deb13")
    packages.remove("linux-modules-7.11.1+deb13-amd64")
    assert KERNELS[kernel].source.choose(complete_releases(packages)) == "7.10.11+deb13"


def test_a_named_series_takes_its_own_newest_release():
    versions = ["6.19.14-1~bpo13+1", "7.0.9-1~bpo13+1", "7.0.13-1~bpo13+1", "7.1.3-1~bpo13+1"]
    assert KERNELS["7.0"].source.choose(versions) == "7.0.13-1~bpo13+1"


def test_a_series_that_has_left_the_archive_is_named():
    releases = complete_releases(offer("7.4.3+deb13", "7.20.1+deb13"))
    with pytest.raises(LabError, match=r"Linux 7\.2 has left trixie-backports, .* 7\.4, 7\.20;"):
        KERNELS["7.2"].source.choose(releases)
