# SPDX-License-Identifier: GPL-2.0-only
"""Turns samples into tables and a chart."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from matplotlib import rc_context
from matplotlib.figure import Figure

from .counts import Costs, Footprint
from .instructions import Instructions
from .jobs import CONTENDERS, CONTROL, OWN_RUNTIME, PERFTEST, C, Sample, reference
from .stacks import TRANSPORT


@dataclass(frozen=True)
class Row:
    job: str
    contender: str
    samples: list[Sample]
    # Rates drift, so each is compared with its reference of the same round.
    ratios: list[float]


def rows(samples: list[Sample]) -> Iterator[Row]:
    rate = {(s.job, s.turn.contender, s.turn.round): s.mib_per_s for s in samples}
    for job in dict.fromkeys(sample.job for sample in samples):
        for contender in (*CONTENDERS, PERFTEST):
            mine = [s for s in samples if (s.job, s.turn.contender) == (job, contender)]
            base = reference(job, contender)
            paired = [s for s in mine if base != (job, contender) and (*base, s.turn.round) in rate]
            ratios = [s.mib_per_s / rate[*base, s.turn.round] for s in paired]
            if mine:
                yield Row(job, contender, mine, ratios)


def _median(values: list[float | None]) -> str:
    known = [value for value in values if value is not None]
    return f"{median(known):.{1 + (median(known) < 10)}f}" if known else ""


def _table(heads: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [heads, ["---"] * len(heads), *lines])


def rates(samples: list[Sample]) -> str:
    lines, job = [], ""
    for row in rows(samples):
        ratios = row.ratios
        lines.append(
            [
                row.job * (row.job != job),
                row.contender,
                _median([sample.mib_per_s for sample in row.samples]),
                f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})" if ratios else "",
                _median([sample.p99_ms for sample in row.samples]),
                _median([sample.packets_per_request for sample in row.samples]),
            ]
        )
        job = row.job
    heads = ["Job", "Nodes", "MiB/s", "Ratio (range)", "p99, ms", "Packets per request"]
    return _table(heads, lines)


def control(samples: list[Sample]) -> str:
    """How far the C transport is from itself, which is what a ratio has to exceed to mean much."""
    errors = [
        abs(median(r.ratios) - 1) for r in rows(samples) if r.contender == CONTROL and r.ratios
    ]
    verdict = f"C against itself is off by up to {max(errors, default=0):.0%}."
    return verdict + " That is too noisy: use more ROUNDS." * (max(errors, default=0) > 0.1)


def costs(found: list[Costs]) -> str:
    lines = [
        [
            each.contender,
            str(sum(map(len, each.threads))),
            *(", ".join(f"`{name}`" for name in names) for names in each.threads),
            ", ".join(f"{count:.1f}" for count in each.mappings_per_mib),
        ]
        for each in found
    ]
    heads = ["Nodes", "Threads woken", "On the primary", "On the secondary"]
    return _table([*heads, "Mappings for each MiB, on each"], lines)


def _by_job(found: list[Instructions]) -> dict[str, dict[str, list[Instructions]]]:
    """The rounds of each contender in each job."""
    jobs: dict[str, dict[str, list[Instructions]]] = {}
    for each in found:
        jobs.setdefault(each.job, {}).setdefault(each.turn.contender, []).append(each)
    return jobs


def _thousands(rounds: list[Instructions]) -> float:
    return median(each.by_owner[TRANSPORT] for each in rounds) / 1000


def instructions(found: list[Instructions]) -> str:
    lines, jobs = [], _by_job(found)
    for job, contenders in jobs.items():
        for place, (contender, rounds) in enumerate(contenders.items()):
            # A job with two paths is compared with the same job and contender on one path.
            base = contenders.get(C) or jobs[job.removesuffix(", two paths")][contender]
            lines.append(
                [
                    job * (place == 0),
                    contender,
                    f"{_thousands(rounds):,.1f}",
                    f"{_thousands(rounds) / _thousands(base):.2f}" * (contender != C),
                    f"{median(each.copying for each in rounds) / 1000:,.1f}",
                    f"{median(each.copied_bytes for each in rounds) / 1024:,.0f}",
                ]
            )
    heads = ["Job", "Nodes", "Instructions, thousands", "Ratio", "Of those, copying", "KiB copied"]
    return _table(heads, lines)


def instructions_chart(found: list[Instructions], file: Path) -> None:
    jobs = {job: each for job, each in _by_job(found).items() if C in each}
    contenders = [name for name in next(iter(jobs.values())) if name != OWN_RUNTIME]
    figure = Figure(figsize=(8, 1.2 + 0.75 * len(jobs)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(contenders)
    for index, name in enumerate(contenders):
        ratios = [_thousands(each[name]) / _thousands(each[C]) for each in jobs.values()]
        places = [place - 0.4 + (index + 0.5) * height for place in range(len(jobs))]
        axes.bar_label(axes.barh(places, ratios, height, label=name), fmt="%.2f", padding=3)
    axes.set_yticks(range(len(jobs)), list(jobs))
    axes.invert_yaxis()
    axes.set(
        title="Instructions for each write, on both nodes, without the device",
        xlabel="As a multiple of the C transport's: fewer is better",
    )
    _save(figure, len(contenders), file)


def footprints(found: list[Footprint]) -> str:
    lines = [
        [
            f.contender,
            str(f.resources),
            f"{f.mib_each:.2f}",
            f"{f.mib_each_after_a_burst:.2f}",
            f"{f.seconds:.1f}",
        ]
        for f in found
    ]
    heads = ["Nodes", "Resources", "MiB for each idle path", "After a burst", "Seconds to connect"]
    return _table(heads, lines)


def chart(samples: list[Sample], title: str, file: Path) -> None:
    compared = [
        row for row in rows(samples) if row.ratios and reference(row.job, row.contender)[1] == C
    ]
    jobs = list(dict.fromkeys(row.job for row in compared))
    contenders = list(dict.fromkeys(row.contender for row in compared))
    figure = Figure(figsize=(8, 1.2 + 0.75 * len(jobs)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(contenders)
    for index, contender in enumerate(contenders):
        mine = [row for row in compared if row.contender == contender]
        middles = [median(row.ratios) for row in mine]
        below = [middle - min(row.ratios) for middle, row in zip(middles, mine, strict=True)]
        above = [max(row.ratios) - middle for middle, row in zip(middles, mine, strict=True)]
        places = [jobs.index(row.job) - 0.4 + (index + 0.5) * height for row in mine]
        axes.barh(places, middles, height, xerr=[below, above], label=contender, ecolor="gray")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(jobs)), jobs)
    axes.invert_yaxis()
    axes.set(title=title, xlabel="Rate as a multiple of C's: median and range of the rounds")
    _save(figure, len(contenders), file)


def _save(figure: Figure, contenders: int, file: Path) -> None:
    figure.legend(loc="outside lower center", ncols=contenders)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "bench"}):
        figure.savefig(file, metadata={"Date": None})
