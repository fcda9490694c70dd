"""The compiled interpreter of a formula: its value and derivatives on many rows of data at a time.

It does what `formula.tape.Interpreter` does. The formula is data, so a new one compiles nothing.
"""

from typing import Any, NamedTuple

from thalweg.formula.operations import DIVIDE, EXP, Tape
from thalweg.kernels import elementary, rare_operations  # noqa: F401 (the first vectorises `exp`)
from thalweg.kernels.compiler import called, inner
from thalweg.kernels.losses import exp
from thalweg.kernels.pointers import bare, call
from thalweg.kernels.program import CHAIN, INPUTS, ONES, PRODUCT, ZEROS, translate
from thalweg.kernels.storage import aligned_zeros

CACHED_NUMBERS = 5000  # a workspace of this size stays in the first-level cache
MIN_LANES = 64  # rows of data evaluated together: enough to repay the dispatch on each instruction
VECTOR_LANES = 32  # the compiler's loops take this many lanes at once, and the remainder slowly


class Program(NamedTuple):
    """A tape as the interpreter takes it. Numba takes it in faster in parts."""

    size: int
    """The parameters."""
    instructions: Any
    value_instructions: int
    """How many of them give the value alone."""
    rare_operations: int
    """The address of that module's function, or 0 if no instruction needs it."""
    constants: Any
    columns: Any
    workspace: Any


def load(tape: Tape, size: int, rows: int, spare: int = 0) -> Program:
    """The program of a tape with `size` parameters, for up to `rows` rows of data at a time.

    The workspace has `spare` more lanes than are evaluated together. One thread at a time may use it.
    """
    steps, constants, columns = tape
    instructions, count, has_rare = translate(steps.tobytes(), size, len(constants) + len(columns))
    most = max(MIN_LANES, 4 * spare, CACHED_NUMBERS // count // VECTOR_LANES * VECTOR_LANES)
    workspace = aligned_zeros(count, round_up(min(rows + spare, most)))
    address = rare_operations.address() if has_rare else 0
    return Program(size, instructions, len(steps), address, constants, columns, workspace)


class Machine(NamedTuple):
    """A program inside a kernel, with its arrays as `pointers.bare` gives them."""

    size: int
    instructions: Any
    value_instructions: int
    all_instructions: int
    rare_operations: int
    columns: Any
    column_count: int
    first_column: int
    """The workspace's row for it."""
    rows: Any
    """The workspace. After `run` it begins with the derivatives and the value: [J r], by columns."""
    lanes: int


@inner
def round_up(lanes: int) -> int:
    return (lanes + VECTOR_LANES - 1) & -VECTOR_LANES


@called
def _fill(rows: Any, first: int, values: Any, count: int, lanes: int) -> None:
    """Give each of `count` rows one value in all its lanes."""
    for index in range(count):
        value = values[index]
        for lane in range(lanes):
            rows[first + index, lane] = value


@called
def start(
    size: int, instructions: Any, values: int, rare: int, constants: Any, columns: Any, workspace: Any
) -> Machine:
    """Fill in the constants of a `Program`."""
    rows, lanes, first = bare(workspace), workspace.shape[1], 2 * size + INPUTS
    for lane in range(lanes):
        rows[size + ZEROS, lane], rows[size + ONES, lane] = -0.0, 1.0  # adding −0 keeps the sign of a zero
    _fill(rows, first, bare(constants), len(constants), lanes)
    code = bare(instructions), values, len(instructions), rare
    return Machine(size, *code, bare(columns), len(columns), first + len(constants), rows, lanes)


@inner
def set_parameters(machine: Machine, x: Any, lanes: int) -> None:
    _fill(machine.rows, machine.size + INPUTS, x, machine.size, lanes)


@called
def run(machine: Machine, differentiate: bool, lanes: int, padded: int) -> None:
    """Evaluate the first `lanes` lanes. The cheap instructions go on to `padded`, as that can be faster."""
    instructions, rows = machine.instructions, machine.rows
    for index in range(machine.all_instructions if differentiate else machine.value_instructions):
        code, target, base = (
            instructions[index, 0],
            rows[instructions[index, 1]],
            rows[instructions[index, 4]],
        )
        left, right = rows[instructions[index, 2]], rows[instructions[index, 3]]
        factor = float(instructions[index, 5])
        if code == PRODUCT:
            for lane in range(padded):
                target[lane] = base[lane] + factor * left[lane] * right[lane]
        elif code == CHAIN:
            for lane in range(padded):
                a, b = left[lane], right[lane]
                target[lane] = base[lane] + (0.0 if (a == 0) | (b == 0) else factor * a * b)
        elif code == DIVIDE:
            for lane in range(padded):
                target[lane] = left[lane] / right[lane]
        elif code == EXP:
            for lane in range(padded):
                target[lane] = exp(left[lane])
        else:
            by_right = rows[instructions[index, 4] + 1]
            call(machine.rare_operations, (code, lanes, left, right, target, base, by_right))
