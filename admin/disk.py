# SPDX-License-Identifier: GPL-2.0-only
"""Reads a backing disk for `trial`, on either host.

`trial` marks every block that it writes. One mark for the whole disk would not do: it could survive
when somebody later puts real data there.
"""

import hashlib
import mmap
import os
import re
from collections.abc import Iterator

from . import AdminError

BLOCK = 4096
CHUNK = 2**20

# A job that measures fills its blocks with this text.
TEXT = "drbd-rdma-trial."
FILLED = f"--buffer_pattern='\"{TEXT}\"' --scramble_buffers=0"
# A job that checks needs random data. Each block has fio's header, but at a place of our own.
HEADER_AT = 2024
STAMPED = f"--verify=crc32c --verify_interval={BLOCK} --verify_offset={HEADER_AT}"
# fio's magic number, the kind of checksum, and the block's length, in either byte order.
HEADER = re.compile(rb"(?s)\xca\xac..\x00\x10\x00\x00|\xac\xca..\x00\x00\x10\x00")

PLAIN = (bytes(CHUNK), TEXT.encode() * (CHUNK // len(TEXT)))


def chunks(device: str, size: int) -> Iterator[bytes]:
    """DRBD writes past the page cache, so this reads past it too. That needs an aligned buffer."""
    with open(os.open(device, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        for start in range(0, size, CHUNK):
            with mmap.mmap(-1, min(CHUNK, size - start)) as buffer:
                if file.readinto(buffer) != len(buffer):
                    raise AdminError(f"{device} ends before {size} bytes")
                yield buffer[:]


def _is_plain(data: bytes) -> bool:
    return any(plain.startswith(data) for plain in PLAIN)


def first_foreign(device: str, size: int) -> int | None:
    """Where the first block starts that is neither zeroes nor written by `trial`."""
    for number, chunk in enumerate(chunks(device, size)):
        for start in () if _is_plain(chunk) else range(0, len(chunk), BLOCK):
            block = chunk[start : start + BLOCK]
            if not (_is_plain(block) or HEADER.match(block, HEADER_AT)):
                return number * CHUNK + start
    return None


def digest(device: str, size: int) -> str:
    found = hashlib.sha256()
    for chunk in chunks(device, size):
        found.update(chunk)
    return found.hexdigest()
