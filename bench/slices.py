# SPDX-License-Identifier: GPL-2.0-only
"""Has several clusters do the same job at once, each in its own short slices of the host's time.

A shared host's speed changes twofold from one second to the next. Clusters that take turns at whole
jobs would each meet another speed. In slices, all meet the same.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

from lab.cluster import Cluster

from .jobs import Sample

SECONDS = 0.2


def set_running(cluster: Cluster, *, running: bool) -> None:
    for node in cluster.nodes:
        if node.alive:
            node.set_running(running=running)


def in_step(work: dict[Cluster, Iterator[list[Sample]]]) -> Iterator[Sample]:
    """Takes clusters that are stopped, and leaves them so. None starts a step before the others.

    Their deadlines have to allow for the time that they stand still.
    """
    with ThreadPoolExecutor(len(work)) as pool:
        while work:
            steps = {cluster: pool.submit(next, jobs, None) for cluster, jobs in work.items()}
            while busy := [cluster for cluster, step in steps.items() if not step.done()]:
                for cluster in busy:
                    set_running(cluster, running=True)
                    wait([steps[cluster]], SECONDS)
                    set_running(cluster, running=False)
            samples = {cluster: step.result() for cluster, step in steps.items()}
            yield from (sample for step in samples.values() for sample in step or [])
            work = {each: jobs for each, jobs in work.items() if samples[each] is not None}
