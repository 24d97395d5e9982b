# SPDX-License-Identifier: GPL-2.0-only
"""Runs in a guest: writes a disk once, counts the acknowledged writes, and checks them later.

No sector is written twice with one seed, so a later write cannot hide that an earlier was lost.
Usage: ledger.py write SEED MEGABYTES SECONDS | ledger.py check SEED MEGABYTES COUNT...
"""

import mmap
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WRITERS = 8
SECTOR = 512
MEGABYTE = 1 << 20

# One line for each writer, with the number of its writes that have been acknowledged.
LEDGER = Path("/tmp/ledger")
LINE = 8


def plan(seed: str, megabytes: int, writer: int) -> list[tuple[int, int, int]]:
    """A writer's offsets and lengths, in its order, and where in the pool the bytes are."""
    rng = random.Random(f"{seed}/{writer}")
    share = megabytes * MEGABYTE // WRITERS
    offset, end = writer * share, (writer + 1) * share
    writes = []
    while offset < end:
        most = min(SECTOR << rng.randrange(3, 12), share // 8)
        length = min(rng.randrange(SECTOR, most + 1, rng.choice((SECTOR, 4096))), end - offset)
        writes.append((offset, length, rng.randrange(0, MEGABYTE, rng.choice((SECTOR, 4096)))))
        offset += length
    rng.shuffle(writes)
    return writes


def make_pool(seed: str) -> memoryview:
    pool = mmap.mmap(-1, 2 * MEGABYTE)
    pool.write(random.Random(seed).randbytes(len(pool)))
    return memoryview(pool)


def write(seed: str, megabytes: int, seconds: int) -> None:
    """Spreads the writes over `seconds`, and catches up at full speed after a stall."""
    pool, start = make_pool(seed), time.monotonic()
    disk = os.open("/dev/drbd0", os.O_WRONLY | os.O_DIRECT)
    LEDGER.write_text(f"{0:{LINE - 1}}\n" * WRITERS)
    ledger, stop = os.open(LEDGER, os.O_WRONLY), Path(os.environ["STOP"])

    def work(writer: int) -> None:
        writes = plan(seed, megabytes, writer)
        for index, (offset, length, source) in enumerate(writes):
            time.sleep(max(0, start + seconds * index / len(writes) - time.monotonic()))
            if stop.exists():
                return
            if os.pwrite(disk, pool[source : source + length], offset) != length:
                raise OSError(f"a short write at {offset}")
            os.pwrite(ledger, f"{index + 1:{LINE - 1}}".encode(), writer * LINE)

    with ThreadPoolExecutor(WRITERS) as threads:
        list(threads.map(work, range(WRITERS)))


def check(seed: str, megabytes: int, *counts: int) -> None:
    """Reads the backing disk, and prints how many bytes it has checked."""
    pool, disk, total = make_pool(seed), os.open("/dev/ram0", os.O_RDONLY | os.O_DIRECT), 0
    found = mmap.mmap(-1, MEGABYTE)
    for writer, count in zip(range(WRITERS), counts, strict=True):
        for offset, length, source in plan(seed, megabytes, writer)[:count]:
            total += os.preadv(disk, [memoryview(found)[:length]], offset)
            if found[:length] != pool[source : source + length].tobytes():
                sys.exit(f"the acknowledged write of {length} bytes at {offset} is not there")
    print(total)


if __name__ == "__main__":
    command, seed, *numbers = sys.argv[1:]
    (write if command == "write" else check)(seed, *map(int, numbers))
