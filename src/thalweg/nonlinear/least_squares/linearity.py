"""Read from a formula's tape which parameters enter it linearly."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from thalweg.formula import operations as op
from thalweg.formula.operations import Tape
from thalweg.formula.parser import CACHED_FORMULAS
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.least_squares.engine import Engine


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
    """One sweep over the tape, in which a set of parameters is the bits of an integer."""
    inputs = [1 << index for index in range(size)] + [0] * others  # the parameters that each slot depends on
    nonlinear, products = 0, []
    for code, left, right in np.frombuffer(operations, np.int64).reshape(-1, 3).tolist():
        first, second = inputs[left], inputs[right]
        inputs.append(first | second)
        if code == op.MULTIPLY and first and second:
            products.append((first, second))
        elif code in (op.DIVIDE, op.MASK):
            nonlinear |= second
        elif code not in (op.ADD, op.SUBTRACT, op.NEGATE, op.MULTIPLY):
            nonlinear |= first | second
    partners = [0] * size  # the parameters that each is multiplied by
    for first, second in products:
        for members, multipliers in ((first & ~nonlinear, second), (second & ~nonlinear, first)):
            while members:
                index = members.bit_length() - 1
                partners[index] |= multipliers
                members ^= 1 << index
    linear = 0
    for index in candidates:
        if not nonlinear >> index & 1 and not partners[index] & (linear | 1 << index):
            linear |= 1 << index
    return np.array([bool(linear >> index & 1) for index in range(size)])
