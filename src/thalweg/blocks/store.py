"""Collect encoded rows: in memory while they fit, otherwise on disk."""

from thalweg.blocks.disk import OnDisk
from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, Csr, join, stored
from thalweg.blocks.scratch import Scratch
from thalweg.blocks.source import Blocks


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
