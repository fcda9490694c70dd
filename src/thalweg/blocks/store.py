"""Collect encoded rows: in memory while they fit, otherwise on disk."""

from thalweg.blocks.disk import BYTES_PER_NUMBER, OnDisk
from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, Csr, join, stored
from thalweg.blocks.scratch import Scratch
from thalweg.blocks.source import Blocks

MEMORY_SHARE = 1 / 4  # joining the blocks needs as much again, and the fit needs room too
BYTES_PER_SPARSE_ENTRY = 12  # the value and its column
BYTES_PER_ROW = 16  # the target, and a weight or an offset


class BlockStore:
    """Blocks are held while they fit in a share of `memory` bytes. Past it, all of them go to `scratch`."""

    def __init__(self, scratch: Scratch, memory: int, threads: int = 1) -> None:
        self.rows = 0
        self._disk, self._threads = OnDisk(scratch, memory, threads), threads
        self._free_bytes = int(memory * MEMORY_SHARE)
        self._held: list[Block] = []

    def append(self, block: Block) -> None:
        """Add rows after those so far."""
        self.rows += len(block.target)
        self._held.append(block)
        per_entry = BYTES_PER_SPARSE_ENTRY if isinstance(block.rows, Csr) else BYTES_PER_NUMBER
        self._free_bytes -= per_entry * stored(block.rows) + BYTES_PER_ROW * len(block.target)
        while self._free_bytes < 0 and self._held:
            self._disk.append(self._held.pop(0))

    def blocks(self) -> Blocks:
        """All the rows, once the last has been added."""
        if self._free_bytes < 0:
            return self._disk
        self._held = [join(self._held)]
        return InMemory(self._held[0], self._threads)
