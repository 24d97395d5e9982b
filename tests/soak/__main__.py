# SPDX-License-Identifier: GPL-2.0-only
"""Plays episodes until the time is up. Each ends with all mended, and all writes checked."""

import argparse
import itertools
import secrets
import sys
import time
from contextlib import ExitStack
from random import Random

from lab import LAB, LabError, profiles
from lab.excuses import EXCUSES
from lab.kernels import KERNELS
from lab.node import Node, Rack, each
from lab.steps import say

from .faults import weights
from .herd import Herd

# Of each kind. A fault that comes more often than this is no longer a rare one of somebody else's.
MOST_EXCUSES = 3


def note(herd: Herd, event: str) -> None:
    herd.tally[event] += 1
    say(f"soak:   {event}")


def overlapping_faults(herd: Herd, rng: Random, pace: float) -> None:
    """One to three different faults, which start one after the other, and end in reverse."""
    choices = weights(herd)
    chosen = rng.choices(list(choices), list(choices.values()), k=rng.randint(1, 3))
    with ExitStack() as faults:
        for fault in dict.fromkeys(chosen):
            note(herd, fault.__name__.replace("_", " "))
            faults.enter_context(fault(herd, rng))
            time.sleep(pace * rng.choice((0.3, 1, 2, 4, 8)))


def episode(herd: Herd, seed: str) -> None:
    rng = Random(seed)
    kind, which, pace = rng.random(), rng.randrange(2), herd.slowness**0.5
    c_node = herd.c_node()
    heir = herd.secondary(1 - which if herd.secondary(which) is c_node else which)
    writer = herd.start_ledger(seed, round(20 * pace))

    if kind < 0.04:
        # Protocol C promises nothing for a write that was acknowledged with both peers away.
        note(herd, "reset the primary")
        time.sleep(pace * rng.uniform(1, 4))
        herd.close_ledger()
        herd.reset(herd.a)
        heir.wait_for("the primary's loss", lambda: herd.states(heir).count("Connected") < 2, 60)
        herd.hand_over(heir)
        herd.recover()
    else:
        if kind < (0.4 if c_node else 0.12):
            note(herd, f"change a module to {'ours' if c_node else 'C'}")
            herd.change_module(c_node or heir)
        else:
            for _ in range(2):
                overlapping_faults(herd, rng, pace)
                time.sleep(pace * rng.choice((0, 0.3, 2)))
        # The writes go on through the recovery, unless they have run out.
        herd.revive()
        writer.stop(180)
        herd.close_ledger()
        herd.recover()

    herd.check_ledger()
    for node in herd.nodes:
        if node.runs == "rust":
            herd.tally["connects"] += herd.connects(node)
        herd.judge(node, Node.check_log)
    if not all(node.alive for node in herd.nodes):
        herd.recover()
    if kind > 0.8 and herd.nodes[heir.index].runs == "rust":
        note(herd, "change the primary")
        herd.hand_over(herd.nodes[heir.index])


def soak(rack: Rack, options: argparse.Namespace) -> None:
    EXCUSES.limit = MOST_EXCUSES
    herd = Herd(rack, options.parameters, options.adapter)
    start = time.monotonic()
    try:
        for number in itertools.count(1):
            minutes = (time.monotonic() - start) / 60
            if minutes >= options.minutes:
                break
            say(f"soak: episode {number}, after {minutes:.1f} minutes")
            episode(herd, f"{options.seed}-{number}")
        herd.check_clean()
        rack.check_leaks()
    except LabError:
        each([node for node in herd.nodes if node.alive], lambda node: node.save_evidence())
        raise
    for event, count in sorted(herd.tally.items()):
        print(f"{count:10} {event}")
    print(EXCUSES.summary())
    where = rack.kernel.name + f" under the profile {options.adapter}" * bool(options.adapter)
    print(f"soak: clean after {minutes:.0f} minutes on {where}, with SEED={options.seed}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="soak")
    parser.add_argument("--kernel", choices=KERNELS, default="stock")
    parser.add_argument("--cpus", type=int, default=1)
    parser.add_argument("--adapter", type=profiles.checked, default="")
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--parameters", default="", help="module parameters for our transport")
    options = parser.parse_args()
    say(f"soak: SEED={options.seed} replays this schedule")
    logs = LAB / "results" / f"soak-{options.kernel}"
    try:
        with Rack(KERNELS[options.kernel], logs, options.cpus) as rack:
            soak(rack, options)
    except LabError as error:
        sys.exit(f"{error}\nsoak: FAILED with SEED={options.seed}; the logs are in {logs}")


main()
