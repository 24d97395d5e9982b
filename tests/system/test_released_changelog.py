# SPDX-License-Identifier: GPL-2.0-only
"""The comparison with the last release exempts exactly the removals that the changelog lists."""

import pytest

from lab import LabError, changelog

pytestmark = pytest.mark.harness

TABLE = "### Removed\n\n| Kind | Name | What to do |\n|---|---|---|\n"
TEXT = f"""# Changelog

## 3.0 (not released yet)

{TABLE}| metric | `old` | Use `new`. |

### Changed

| metric | `kept` | This table lists no removals. |

## 2.1

{TABLE}| option | `switch --now` | Nothing. |

## 2.0

{TABLE}| metric | `ancient` | Nothing. |
"""
OLD, KEPT, NEW = (("old", "gauge"), ("kept", "gauge"), ("new", "gauge"))


def test_only_the_removals_after_the_release_are_read():
    listed = {kind: names for kind, names in changelog.removals(TEXT, "2.0").items() if names}
    assert listed == {"metric": {"old"}, "option": {"switch --now"}}


@pytest.mark.parametrize(
    "row", ["| metrik | `a` | Nothing. |", "| metric | a | Nothing. |", "| metric | `a` | |", "- a"]
)
def test_a_row_that_cannot_be_checked_is_refused(row):
    with pytest.raises(LabError, match="with one of these kinds"):
        changelog.removals(f"## 3.0\n{TABLE}{row}\n## 2.0\n", "2.0")


def test_a_changelog_without_the_release_is_refused():
    with pytest.raises(LabError, match="no heading"):
        changelog.removals(TEXT, "2")


@pytest.mark.parametrize(
    ("before", "now", "fault"),
    [
        ({OLD, KEPT}, {NEW}, "`kept` is gone, but is not listed"),
        ({OLD, KEPT}, {("kept", "counter")}, "`kept` is gone, but is not listed"),
        ({OLD, KEPT}, {OLD, KEPT}, "`old` is listed, but was not removed"),
        ({KEPT}, {KEPT}, "`old` is listed, but was not removed"),
        (set(), {KEPT}, "no metric was found"),
    ],
    ids=["unlisted", "retyped", "still-there", "never-there", "nothing-found"],
)
def test_any_difference_from_the_list_fails(before, now, fault):
    listed = changelog.removals(TEXT, "2.0")
    changelog.check(listed, "metric", {OLD, KEPT}, {KEPT, NEW})
    with pytest.raises(LabError, match=fault):
        changelog.check(listed, "metric", before, now)
