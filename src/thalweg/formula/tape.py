"""Build a formula's tape, and run it with NumPy, with derivatives by reverse-mode differentiation."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from thalweg.formula import operations as op
from thalweg.formula.operations import Tape
from thalweg.formula.parser import CACHED_FORMULAS, CONSTANTS, NAME, NUMBER, Formula, Node, parse

CHUNK_NUMBERS = 1 << 19  # operations times rows in one chunk, so that its intermediate values fit a cache
MIN_CHUNK_ROWS = 256  # with fewer, the overhead of each NumPy call dominates
MAX_CHUNK_ROWS = 16384  # with more, that overhead is already negligible


def dependencies(formula: Formula, root: int) -> list[int]:
    """The nodes that `root` is computed from, in order, with itself."""
    return _dependencies(formula.nodes, root)


def _dependencies(nodes: Sequence[Node], root: int) -> list[int]:
    wanted = {root}
    for index in range(root, -1, -1):
        if index in wanted:
            code, left, right, _ = nodes[index]
            if code >= 0:
                wanted.add(left)
                wanted.add(right)
    return sorted(wanted)


def fold_constants(formula: Formula, root: int, known: Mapping[str, Any]) -> dict[int, Any]:
    """The value of every node under `root` that depends only on numbers and on `known` names."""
    return _fold(formula.nodes, dependencies(formula, root), known)


def _fold(nodes: Sequence[Node], indices: Sequence[int], known: Mapping[str, Any]) -> dict[int, Any]:
    values: dict[int, Any] = {}
    for index in indices:
        code, left, right, leaf = nodes[index]
        if code == NUMBER:
            values[index] = np.float64(leaf)
        elif code == NAME and leaf in known:
            values[index] = np.asarray(known[str(leaf)], dtype=float)[()]
        elif code >= 0 and left in values and right in values:
            values[index] = op.operate(code, values[left], values[right])[0]
    return values


def constant(text: str) -> float:
    """The value of a formula that has no variables."""
    formula = parse(text)
    for name in formula.places.keys() - CONSTANTS.keys():
        formula.refuse(f"{name!r} has no value", formula.places[name])
    with np.errstate(all="ignore"):
        return float(fold_constants(formula, formula.root, CONSTANTS)[formula.root])


def build_tape(
    formula: Formula, root: int, parameters: Sequence[str], known: Mapping[str, Any], rows: int
) -> Tape:
    """The tape for the node `root`. What doesn't depend on the parameters is computed here, once.

    `known` has the values of the other names: numbers, or columns with `rows` entries.
    """
    kinds = tuple([(name, _is_column(value)) for name, value in known.items()])
    steps, folded, constants, columns = _lay_out(tuple(formula.nodes), root, tuple(parameters), kinds)
    if not len(steps):  # a tape ends with an operation
        root = formula.add(op.ADD, root, formula.number(0.0))
        steps, folded, constants, columns = _lay_out(
            tuple(formula.nodes), root, tuple(parameters), kinds, True
        )
    values = _fold(formula.nodes, folded, known)
    return Tape(
        steps.copy(),
        np.array([values[index] for index in constants], dtype=float),
        np.array([values[index] for index in columns], dtype=float).reshape(len(columns), max(1, rows)),
    )


def _is_column(value: Any) -> bool:
    return not isinstance(value, float) and np.asarray(value).ndim > 0


@lru_cache(maxsize=CACHED_FORMULAS)
def _lay_out(
    nodes: tuple[Node, ...],
    root: int,
    parameters: tuple[str, ...],
    known: tuple[tuple[str, bool], ...],
    keeps_root: bool = False,
) -> tuple[np.ndarray, list[int], list[int], list[int]]:
    """A tape's operations, and the nodes that are folded, those of its constants and those of its columns.

    `known` has each name whose value is known, and whether that is a column. With `keeps_root`, the root is
    an operation of the tape even if it could be folded.
    """
    needed, names, is_column = _dependencies(nodes, root), dict[Any, bool](known), dict[int, bool]()
    for index in needed[:-1] if keeps_root else needed:
        code, left, right, leaf = nodes[index]
        if code == NUMBER or (code == NAME and leaf in names):
            is_column[index] = code == NAME and names[leaf]
        elif code >= 0 and left in is_column and right in is_column:
            is_column[index] = is_column[left] or is_column[right]
    active = [index for index in needed if index not in is_column and nodes[index].code >= 0]
    inputs = sorted({operand for index in active for operand in nodes[index][1:3] if operand in is_column})
    constants = [index for index in inputs if not is_column[index]]
    columns = [index for index in inputs if is_column[index]]
    places: dict[Any, int] = {name: slot for slot, name in enumerate(parameters)}
    slots = {index: places[nodes[index].leaf] for index in needed if nodes[index].leaf in places}
    slots |= {index: slot for slot, index in enumerate(constants + columns + active, len(parameters))}
    steps = [
        (op.FIXED_POWER if code == op.POWER and right in is_column else code, slots[left], slots[right])
        for code, left, right, _ in (nodes[index] for index in active)
    ]
    return np.array(steps, dtype=np.int64), list(is_column), constants, columns


class Interpreter:
    """Runs a tape. Parameters and columns may be numbers, or arrays that broadcast together."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.chunk = max(MIN_CHUNK_ROWS, min(MAX_CHUNK_ROWS, CHUNK_NUMBERS // len(tape.operations)))
        self._steps, self._constants = tape.operations.tolist(), [*tape.constants.flat]

    def forward(self, x: Any, columns: Any) -> tuple[Any, list[Any]]:
        """The forward sweep: the result, and each operation's value and partial derivatives."""
        values, partials = [*x, *self._constants, *columns], []
        for code, left, right in self._steps:
            result = op.operate(code, values[left], values[right])
            values.append(result[0])
            partials.append(result)
        return values[-1], partials

    def backward(self, partials: list[Any], parameters: int, guard_zeros: bool = False) -> list[Any]:
        """The reverse sweep: the derivative by each parameter (Griewank and Walther, 2008, chapter 3).

        A slot's adjoint is the derivative of the result by that slot. From the last operation to the first,
        each v = op(a, b) adds v̄·∂v/∂a to ā, and v̄·∂v/∂b to b̄. With `guard_zeros`, zero times infinity is
        zero, as sqrt(x^2) needs at 0.
        """
        first_result = parameters + len(self._constants) + len(self.tape.columns)
        adjoints: list[Any] = [None] * (first_result + len(partials) - 1) + [1.0]
        for (_, *operands), (_, *slopes) in zip(reversed(self._steps), reversed(partials), strict=True):
            adjoint = adjoints.pop()
            for operand, slope in zip(operands, slopes, strict=True):
                if not parameters <= operand < first_result:  # constants and columns need no adjoint
                    is_one = slope.__class__ is float and slope == 1  # saves a product of columns
                    term = adjoint if is_one else adjoint * slope
                    if guard_zeros:
                        term = np.where((adjoint == 0) | (slope == 0), 0.0, term)
                    adjoints[operand] = term if adjoints[operand] is None else adjoints[operand] + term
        return [0.0 if adjoint is None else adjoint for adjoint in adjoints[:parameters]]

    def values(self, x: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The value on each row."""
        result = np.empty(columns.shape[1])
        for begin in range(0, len(result), self.chunk):
            result[begin : begin + self.chunk] = self.forward(x, columns[:, begin : begin + self.chunk])[0]
        return result

    def derivatives(self, x: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The derivatives on each row: parameters by rows."""
        result = np.empty((len(x), columns.shape[1]))
        for begin in range(0, columns.shape[1], self.chunk):
            part = result[:, begin : begin + self.chunk]
            partials = self.forward(x, columns[:, begin : begin + self.chunk])[1]
            for guard_zeros in (False, True):  # the guard is slow, so it runs only after a NaN
                for index, derivative in enumerate(self.backward(partials, len(x), guard_zeros)):
                    part[index] = derivative
                if not np.isnan(part.sum()):
                    break
        return result

    def means(self, points: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The mean over the rows, at each of many points."""
        result, count = np.empty(len(points)), max(1, self.chunk // columns.shape[1])
        for begin in range(0, len(points), count):
            part = points[begin : begin + count]
            values = self.forward(part.T[:, :, None], columns)[0]
            result[begin : begin + count] = np.broadcast_to(values, (len(part), columns.shape[1])).mean(
                axis=1
            )
        return result
