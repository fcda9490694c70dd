"""Read from a formula's tape which parameters enter it linearly."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from thalweg.formula import operations as op
from thalweg.formula.operations import Tape
from thalweg.formula.parser import CACHED_FORMULAS
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.least_squares.engine import Engine

NONLINEAR = 2  # any degree above 1, or none at all


def mark_linear(engine: Engine, tape: Tape, box: Box) -> None:
    """Tell the method which of the parameters that may vary are linear in the residual's `tape`."""
    engine.state["linear"][: engine.size], engine.state["is_surely_linear"] = linear_in_box(tape, box), True


def linear_in_box(tape: Tape, box: Box) -> np.ndarray:
    """`linear_parameters` among those that aren't fixed."""
    size = len(box.start)
    return linear_parameters(
        tape, size, (box.lower < box.upper).nonzero()[0].tolist() if box.bounded else range(size)
    )


def linear_parameters(tape: Tape, size: int, candidates: Iterable[int]) -> np.ndarray:
    """A mask of parameters in which the tape's value is jointly linear, such as a and c in a·exp(−k·t) + c.

    The `candidates` are taken in turn, so of a product a·b only the first counts.
    """
    others = len(tape.constants) + len(tape.columns)
    return _linear_parameters(tape.operations.tobytes(), size, others, tuple(candidates)).copy()


@lru_cache(maxsize=CACHED_FORMULAS)
def _linear_parameters(operations: bytes, size: int, others: int, candidates: tuple[int, ...]) -> np.ndarray:
    linear, steps = [False] * size, np.frombuffer(operations, np.int64).reshape(-1, 3).tolist()
    for index in candidates:
        linear[index] = True
        degrees = [*map(int, linear), *[0] * others]
        for code, left, right in steps:
            degrees.append(_degree(code, degrees[left], degrees[right]))
        linear[index] = degrees[-1] < NONLINEAR
    return np.array(linear)


def _degree(code: int, left: int, right: int) -> int:
    """The degree of an operation's result as a polynomial, from those of its operands."""
    if code in (op.ADD, op.SUBTRACT, op.NEGATE):
        return max(left, right)
    if code == op.MULTIPLY:
        return min(left + right, NONLINEAR)
    if code in (op.DIVIDE, op.MASK) and not right:
        return left
    return NONLINEAR if left or right else 0
