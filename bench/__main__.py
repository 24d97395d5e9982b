# SPDX-License-Identifier: GPL-2.0-only
"""Runs the benchmark, prints its tables, and keeps every sample as JSON, and a chart."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict

from admin.pair import WRITES
from lab import LAB, LabError, released
from lab.kernels import KERNELS
from lab.node import Rack
from lab.steps import say

from . import counts, guests, instructions, report
from .counts import Costs, Footprint
from .instructions import Instructions
from .jobs import (
    BARE_LINK,
    BARE_SIW,
    CONTENDERS,
    CONTROL,
    COST,
    COUNTS,
    DISTANT,
    ON_SIW,
    OURS,
    OWN_RUNTIME,
    PERFTEST,
    READS,
    RELEASED,
    RESYNC,
    SCALE,
    SICK,
    TCP,
    TWO_PATHS,
    C,
    Sample,
    Turn,
    turns,
)
from .profile import profile

RESULTS = LAB / "results/bench"
REPLICATING = [*WRITES, RESYNC, READS, TWO_PATHS]
IN_GUESTS = [COST, *REPLICATING, BARE_LINK, *DISTANT, *SICK, *ON_SIW, BARE_SIW, COUNTS, SCALE]
Result = Sample | Instructions | Costs | Footprint


def rack(logs: str = "guests", *, direct: bool = True, driver: str = "rxe") -> Rack:
    return Rack(KERNELS["stock"], RESULTS / logs, direct=direct, driver=driver)


def in_guests(options: argparse.Namespace, jobs: list[str]) -> Iterator[Result]:
    old = [RELEASED]
    try:
        # Nothing may be built once guests run.
        guests.build_of(RELEASED)
    except released.Unavailable as reason:
        say(f"bench: skipping {old.pop()}: {reason}")
    fewer = min(options.rounds, 3)
    if COST in jobs:
        builds = {name: guests.build_of(name) for name in (OURS, OWN_RUNTIME, *old, C, TCP)}
        yield from instructions.measure(builds, fewer, RESULTS)
    with ExitStack() as stack:
        racks = {
            name: stack.enter_context(rack(f"guests-{name.replace(' ', '-')}"))
            for name in CONTENDERS
            if name != RELEASED or old
        }
        for number in range(options.rounds * bool({*jobs} & {*REPLICATING})):
            say(f"bench: round {number + 1} of {options.rounds}")
            yield from guests.side_by_side(racks, number, jobs)
    with rack() as nodes:
        for turn in turns(options.rounds * (BARE_LINK in jobs), [PERFTEST]):
            yield guests.bare_link(nodes, turn, BARE_LINK)
        if COUNTS in jobs:
            yield from (counts.costs(nodes, Turn(0, each)) for each in (OURS, *old, C, TCP))
    # These depend on the lab's switch, which cannot be stopped, or are far apart. They take turns.
    with rack(direct=False) as nodes:
        for turn in turns(fewer * bool({*jobs} & {*DISTANT}), [OURS, *old, C, TCP]):
            yield from guests.distant(nodes, turn, jobs)
        for turn in turns(fewer * bool({*jobs} & {*SICK}), [OURS, *old]):
            yield from guests.sick(nodes, turn, jobs)
    with rack(driver="siw") as nodes:
        for turn in turns(fewer * bool({*jobs} & {*ON_SIW}), [OURS, TCP]):
            yield from guests.on_siw(nodes, turn, jobs)
        for turn in turns(fewer * (BARE_SIW in jobs), [PERFTEST]):
            yield guests.bare_link(nodes, turn, BARE_SIW)
    if SCALE in jobs:
        for contender in (OURS, *old, C):
            for resources in (10,) if contender == C else (1, 10, 100):
                # Each has its own boot, or it would reuse the slabs that an earlier turn has left.
                with rack() as nodes:
                    yield counts.footprint(nodes, Turn(0, contender), resources)


def run(options: argparse.Namespace, jobs: list[str]) -> None:
    title = "Soft-RoCE in virtual machines, not hardware"
    RESULTS.mkdir(parents=True, exist_ok=True)
    samples: list[Sample] = []
    counted: list[Instructions] = []
    costs: list[Costs] = []
    footprints: list[Footprint] = []
    for result in in_guests(options, jobs):
        if isinstance(result, Sample):
            samples.append(result)
        elif isinstance(result, Instructions):
            counted.append(result)
        elif isinstance(result, Costs):
            costs.append(result)
        else:
            footprints.append(result)
        # A run that fails keeps what it has measured.
        everything = {
            "samples": [*map(asdict, samples)],
            "instructions": [*map(asdict, counted)],
            "costs": [*map(asdict, costs)],
            "footprints": [*map(asdict, footprints)],
        }
        (RESULTS / "samples.json").write_text(json.dumps({"where": title} | everything, indent=1))

    print(f"\n{title}")
    if counted:
        print(f"\n{report.instructions(counted)}")
        report.instructions_chart(counted, RESULTS / "instructions.svg")
    if samples:
        print(f"\n{report.rates(samples)}")
    if costs:
        print(f"\n{report.costs(costs)}")
    if footprints:
        print(f"\n{report.footprints(footprints)}")
    if any(sample.turn.contender == CONTROL for sample in samples):
        print(f"\n{report.control(samples)}")
        report.chart(samples, title, RESULTS / "chart.svg")
    print(f"The results are in {RESULTS}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--only", default="", help="run the jobs whose names match this")
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    known = [*WRITES] if options.profile else IN_GUESTS
    jobs = [job for job in known if re.search(options.only, job)]
    if not jobs or options.rounds < 1:
        parser.error(f"nothing to run; the jobs are: {'; '.join(known)}")
    if options.profile:
        with rack() as nodes:
            for contender in (OURS, C):
                profile(nodes, Turn(0, contender), jobs)
    else:
        run(options, jobs)


try:
    main()
except LabError as error:
    sys.exit(f"bench: {error}")
