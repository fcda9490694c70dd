"""Collect encoded rows: in memory while they fit, otherwise on disk."""

import os
import re
from contextlib import suppress
from pathlib import Path

from thalweg.blocks.disk import OnDisk
from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, Csr, join, stored
from thalweg.blocks.scratch import Scratch
from thalweg.blocks.source import Blocks
from thalweg.errors import require

UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


class Store:
    def __init__(self, scratch: Scratch, memory: int, threads: int = 1) -> None:
        self.rows = 0
        self._disk, self._threads = OnDisk(scratch, memory, threads), threads
        self._room = memory // 4  # joining the blocks needs as much again, and the fit needs room too
        self._held: list[Block] = []

    def append(self, block: Block) -> None:
        self.rows += len(block.target)
        self._held.append(block)
        self._room -= (12 if isinstance(block.rows, Csr) else 8) * stored(block.rows) + 16 * len(block.target)
        while self._room < 0 and self._held:
            self._disk.append(self._held.pop(0))

    def blocks(self) -> Blocks:
        if self._room < 0:
            return self._disk
        self._held = [join(self._held)]
        return InMemory(self._held[0], self._threads)


def default_memory() -> int:
    """Half of what the machine has, or of what its container allows."""
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path(limit).read_text()))
    return min(sizes, default=8 << 30) // 2


def parse_size(text: str) -> int:
    """The bytes in a size such as `500MB` or `1.5G`."""
    size = re.fullmatch(r"(\d{1,15}(?:\.\d*)?) ?([kmgt]?)i?b?", text.strip().lower())
    count = int(float(size[1]) * UNITS[size[2]]) if size else 0
    require(count >= 1 << 16, "--memory", "a size from 64KB up, such as 500MB or 4GB", text)
    return count
