"""Read a Python model as a formula, where it is nothing but arithmetic, as `a * np.exp(-k * t)` is.

The model itself is not called. A copy of it runs once on symbols, which record what is done to them. The copy
sees only numbers, `math`, NumPy's elementwise functions and other such copies, so it can have no effect. A
model that needs anything else, that branches on a value, or that assigns outside itself, has no formula.
"""

import dis
import math
import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, update_wrapper
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from thalweg.formula import operations as op
from thalweg.formula.parser import CACHED_FORMULAS, NAME, Formula

INPUT, RESPONSE = "`x", "`y"  # the columns of a traced formula. No parameter can have these names
MAX_NESTING = 3  # of functions that call each other
MAX_NODES = 1000  # a loop that records more is cheaper to call than to record

# By the name of NumPy's or SciPy's ufunc.
CODES = op.FUNCTIONS | {
    "add": op.ADD, "subtract": op.SUBTRACT, "multiply": op.MULTIPLY, "divide": op.DIVIDE, "power": op.POWER,
    "negative": op.NEGATE, "square": op.SQUARE, "absolute": op.ABS, "expit": op.SIGMOID, "gammaln": op.LGAMMA,
}  # fmt: skip
# Python's instructions that reach outside a function, as in one that counts its calls, or that make another.
EFFECTS = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR", "DELETE_", "IMPORT_", "MAKE_FUNCTION")
MODULES = ("math", "numpy", "scipy.special")  # that a copy may see, or take ufuncs from
BUILTINS = {"abs": abs, "pow": pow}
NUMBERS = (float, int, np.float64)
_HIDDEN = object()


def trace(model: Callable[..., Any], names: Sequence[str]) -> Formula | None:
    """The formula `RESPONSE ~ model(INPUT, *names)`, or None if the model is more than arithmetic."""
    outline = _outline(model, MAX_NESTING)
    formula = _trace(outline, tuple(names)) if isinstance(outline, _Function) else None
    return formula and formula.copy()


def frozen(model: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of a model that has a formula. It keeps the values that the model's outer variables have now."""
    return update_wrapper(_copy(_outline(model, MAX_NESTING)), model)


class _Function(NamedTuple):
    """All that a function's result can depend on, besides its arguments."""

    code: CodeType
    globals: tuple[Any, ...]
    """One for each of the code's names. Some of those are attributes, and no globals."""
    cells: tuple[Any, ...]
    defaults: tuple[Any, ...]


def _outline(value: Any, depth: int) -> Any:
    """A harmless value as it is, a function as a `_Function`, and else `_HIDDEN`."""
    kind = type(value)
    if kind in NUMBERS or value is abs or value is pow or (kind is ModuleType and value.__name__ in MODULES):
        return value
    if kind is np.ufunc:  # a user's own may have the name of another
        is_known = any(getattr(sys.modules.get(name), value.__name__, None) is value for name in MODULES)
        return value if is_known else _HIDDEN
    if kind is not FunctionType or not depth:
        return _HIDDEN
    code, found = value.__code__, value.__globals__.get
    try:
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
    except ValueError:  # a variable that has no value yet
        return _HIDDEN
    parts = [found(name, BUILTINS.get(name)) for name in code.co_names], cells, value.__defaults__ or ()
    return _Function(code, *[tuple([_outline(each, depth - 1) for each in part]) for part in parts])


@lru_cache(maxsize=CACHED_FORMULAS)
def _trace(outline: _Function, names: tuple[str, ...]) -> Formula | None:
    formula = Formula(outline.code.co_name)
    x, y, *parameters = (_Symbol(formula, formula.add(NAME, leaf=name)) for name in (INPUT, RESPONSE, *names))
    try:
        formula.root = _copy(outline)(x, *parameters).position
    except Exception:  # the model, when it is called, shows whether that was a fault
        return None
    formula.response, formula.places = y.position, dict.fromkeys((INPUT, RESPONSE, *names), 0)
    return formula


def _copy(value: Any) -> Any:
    """What stands in for an outlined value."""
    if isinstance(value, ModuleType) and value is not math:
        return _elementwise_part(value)
    if not isinstance(value, _Function):
        return value
    code = value.code
    has_effects = any(each.opname.startswith(EFFECTS) for each in dis.get_instructions(code))
    # An exception that is caught, or a hidden value that is only compared, could pass unnoticed.
    if has_effects or code.co_exceptiontable or _HIDDEN in (*value.cells, *value.defaults):
        raise TypeError("no plain arithmetic")
    named = zip(code.co_names, value.globals, strict=True)
    scope = {name: _copy(each) for name, each in named if each is not _HIDDEN}
    scope["__builtins__"] = {}
    defaults = tuple(_copy(each) for each in value.defaults)
    return FunctionType(code, scope, None, defaults, tuple(CellType(_copy(each)) for each in value.cells))


@cache
def _elementwise_part(module: ModuleType) -> ModuleType:
    """A module of the same name, with only the constants and the ufuncs."""
    part = ModuleType(module.__name__)
    vars(part).update({name: each for name, each in vars(module).items() if type(each) in (float, np.ufunc)})
    return part


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """A node of a formula. Python's operators and NumPy's functions on it add further nodes."""

    def __init__(self, formula: Formula, position: int) -> None:
        self.formula, self.position = formula, position

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        formula, overwritten = self.formula, options.pop("out", ())
        if options or method != "__call__" or len(formula.nodes) > MAX_NODES:
            return NotImplemented
        result = formula.add(CODES[ufunc.__name__], *map(self._position_of, operands))
        # `y += c` changes an array and not a number, so whatever else stands for the old y is in doubt.
        for symbol in overwritten:
            if formula.nodes[symbol.position].leaf == INPUT:
                return NotImplemented
            del symbol.position
        return _Symbol(formula, result)

    def _position_of(self, operand: Any) -> int:
        return self.formula.number(float(operand)) if type(operand) in NUMBERS else operand.position

    def __bool__(self) -> bool:
        raise TypeError("a symbol has no value to branch on")
