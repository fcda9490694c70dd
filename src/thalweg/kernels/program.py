"""Translate a tape into a program that also computes its derivatives, for `kernels/interpreter.py` to run.

This is reverse-mode differentiation by source transformation (Griewank and Walther, 2008, chapter 6). Which
adjoint goes where is worked out here, once for each formula, so the kernel has one sweep and five cases.

The operands are rows of a workspace, which have a lane for each row of the data. For n parameters these are:
the n derivatives, the value, zeros, ones, the tape's parameters, constants and columns, and each result.
"""

from functools import lru_cache

import numpy as np

from thalweg.formula import operations as op
from thalweg.formula.parser import CACHED_FORMULAS

# An instruction is (code, target, left, right, base, factor). Its code is one of these two, DIVIDE, EXP,
# or that of a rare operation, which puts its two partial derivatives into the rows `base` and `base + 1`.
PRODUCT = -1
"""base + factor·left·right, which covers all arithmetic but division."""
CHAIN = -2
"""The same, where zero times infinity is zero, as the chain rule needs."""
ZEROS, ONES, INPUTS = 1, 2, 3  # how far these rows come after that of the value

Term = tuple[int, int, int]
"""A factor and two rows, which stand for their product."""


@lru_cache(maxsize=CACHED_FORMULAS)
def translate(operations: bytes, size: int, others: int) -> tuple[np.ndarray, int, bool]:
    """For a tape with `size` parameters and `others` other inputs: the instructions, the workspace's rows,
    and whether any operation is a rare one.

    The first instructions, one for each operation, give the value alone.
    """
    steps = np.frombuffer(operations, np.int64).reshape(-1, 3).tolist()
    writer = _Writer(size, size + others)
    slopes = [writer.operate(step, is_last=step is steps[-1]) for step in steps]
    first, ones = size + others, writer.ones
    shares: list[list[Term]] = [[] for _ in writer.slots]  # of each slot's adjoint
    shares[-1].append((1, ones, ones))
    for (code, left, right), by_operand in zip(reversed(steps), reversed(slopes), strict=True):
        weight, adjoint = writer.add_up(shares.pop())
        if code == op.DIVIDE:  # both of its derivatives have the factor 1/right
            reciprocal = writer.write(op.DIVIDE, ones, writer.slots[right])
            weight, adjoint = writer.add_up([(weight, adjoint, reciprocal)])
        for operand, (factor, slope) in zip((left, right), by_operand, strict=False):
            if not size <= operand < first:  # constants and columns need no adjoint
                shares[operand].append((weight * factor, adjoint, slope))
    for parameter in range(size):
        writer.add_up(shares[parameter] or [(0, ones, ones)], target=parameter)
    return np.array(writer.instructions, dtype=np.int64), writer.rows, writer.has_rare


class _Writer:
    """Collects instructions. Each writes a row of its own, so no loop's target overlaps its operands."""

    def __init__(self, size: int, inputs: int) -> None:
        self.value, self.zeros, self.ones = size, size + ZEROS, size + ONES
        self.rows = size + INPUTS + inputs
        self.slots = list(range(size + INPUTS, self.rows))
        """The row of each of the tape's slots."""
        self.instructions: list[tuple[int, ...]] = []
        self.has_rare = False

    def _new_row(self) -> int:
        self.rows += 1
        return self.rows - 1

    def write(
        self, code: int, left: int, right: int, base: int = 0, factor: int = 1, target: int | None = None
    ) -> int:
        """Add an instruction, and return its target. By default that is a new row, and the base is zero."""
        target = self._new_row() if target is None else target
        self.instructions.append((code, target, left, right, base or self.zeros, factor))
        return target

    def operate(self, step: list[int], is_last: bool) -> list[tuple[int, int]]:
        """Write a tape's operation, and return its derivative by each operand as a factor and a row."""
        code, left, right = step
        a, b, ones = self.slots[left], self.slots[right], self.ones
        result = self.value if is_last else self._new_row()
        self.slots.append(result)
        if code in (op.ADD, op.SUBTRACT):
            sign = 1 if code == op.ADD else -1
            self.write(PRODUCT, b, ones, base=a, factor=sign, target=result)
            return [(1, ones), (sign, ones)]
        if code == op.NEGATE:
            self.write(PRODUCT, a, ones, factor=-1, target=result)
            return [(-1, ones)]
        if code == op.MULTIPLY:
            self.write(PRODUCT, a, b, target=result)
            return [(1, b), (1, a)]
        if code == op.SQUARE:
            self.write(PRODUCT, a, a, target=result)
            return [(2, a)]
        if code in (op.DIVIDE, op.EXP):
            self.write(code, a, b, target=result)
            return [(1, ones), (-1, result)] if code == op.DIVIDE else [(1, result)]
        by_left, by_right, self.has_rare = self._new_row(), self._new_row(), True
        self.write(code, a, b, base=by_left, target=result)
        return [(1, by_left), (1, by_right)]

    def add_up(self, terms: list[Term], target: int | None = None) -> tuple[int, int]:
        """The sum, as a factor and a row. Without a `target`, a multiple of one row is left as it is."""
        factor, left, right = terms[0]
        if target is None and len(terms) == 1 and self.ones in (left, right):
            return factor, right if left == self.ones else left
        total = self.zeros
        for count, (factor, left, right) in enumerate(terms, 1):
            total = self.write(CHAIN, left, right, total, factor, target if count == len(terms) else None)
        return 1, total
