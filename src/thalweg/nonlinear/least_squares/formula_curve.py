"""The oracle for a curve that is written as a formula."""

import math
from collections.abc import Generator, Mapping
from typing import Any

import numpy as np

from thalweg.core.checks import as_floats
from thalweg.core.run import Observations
from thalweg.errors import InputError
from thalweg.formula import operations as op
from thalweg.formula.parser import NAME, Formula
from thalweg.formula.tape import dependencies, fold_constants
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.formula_oracles import FormulaFunction
from thalweg.nonlinear.inputs import column_names, read_columns
from thalweg.nonlinear.least_squares.engine import Engine, are_kernels_loaded, kernels
from thalweg.nonlinear.least_squares.jacobians import CompiledJacobian, Jacobian
from thalweg.nonlinear.least_squares.linearity import linear_in_box, mark_linear
from thalweg.nonlinear.least_squares.oracle import LeastSquaresOracle
from thalweg.nonlinear.least_squares.robust import RobustLoss

SCALE = "`scale"  # the name of the rows' factors, which no formula can spell


class FormulaCurve(FormulaFunction, LeastSquaresOracle):
    """A least-squares problem whose residuals are `scale` times the formula's node `difference`."""

    _program: Any = None

    def __init__(
        self,
        formula: Formula,
        difference: int,
        scale: Any,
        box: Box,
        known: dict[str, Any],
        rows: int,
        robust: RobustLoss | None = None,
    ) -> None:
        self.difference = residual = difference
        self.scale, self._has_row_scales = scale, isinstance(scale, np.ndarray) and scale.ndim > 0
        if (scale != 1).any() if self._has_row_scales else scale != 1:
            known = {**known, SCALE: scale}
            residual = formula.add(op.MULTIPLY, difference, formula.add(NAME, leaf=SCALE))
        self.robust, self._plain_residual = robust, residual
        if robust is not None:
            residual = robust.attach(formula, residual)
        super().__init__(formula, formula.add(op.SQUARE, residual), box, known, rows)
        self.residual = self.interpreter(residual)
        self._is_plain, self._uses_kernel = residual == difference, are_kernels_loaded()
        self.sides = self._sides()
        self._response: Any = 0.0 if self.sides is None else self._node_value(self.sides[0], {})
        weighted = self.weighted_response()
        squares, total = float(weighted.dot(weighted)), float(np.add.reduce(weighted))
        self.response_size, self.spread = (
            math.sqrt(squares),
            math.sqrt(max(squares - total * total / rows, 0.0)),
        )

    @property
    def rows_with_weight(self) -> int:
        return int(np.count_nonzero(self.scale)) if self._has_row_scales else self.rows * bool(self.scale)

    def weighted_response(self) -> np.ndarray:
        """The data that the model is fitted to, times `scale`. Zeros where the loss has no such side."""
        if self.sides is None:
            return np.zeros(self.rows)
        return self._response if not self._has_row_scales and self.scale == 1 else self._response * self.scale

    @property
    def linear(self) -> np.ndarray:
        """A mask of the parameters that enter linearly, and so can be solved for exactly."""
        return linear_in_box(self.residual.tape, self.box)

    @property
    def program(self) -> Any:
        """The residual's tape, as the kernels take it."""
        if self._program is None:
            self._program = kernels().load_residual(self.residual.tape, len(self.box.start), self.rows)
        return self._program

    def new_engine(self, tol: float = 0.0) -> Engine:
        engine = super().new_engine(tol)
        mark_linear(engine, self.residual.tape, self.box)
        return engine

    def jacobians(self, engine: Engine) -> Generator[Jacobian, None, None]:
        yield CompiledJacobian(self, engine, self.program) if engine.compiled else Jacobian(self, engine)

    def _sides(self) -> tuple[int, int] | None:
        """The response and the model, where the difference is between data and something else."""
        code, left, right, _ = self.formula.nodes[self.difference]
        if code == op.SUBTRACT and np.asarray(self.known.get(str(self.formula.nodes[left].leaf))).ndim:
            return left, right  # the usual case: a column on the left
        for response, model in ((left, right), (right, left)) if code == op.SUBTRACT else ():
            names = self._names(response)
            if self.known.keys() >= set(names) and any(np.ndim(self.known[name]) for name in names):
                return response, model
        return None

    def _names(self, root: int) -> list[str]:
        """The names that the node `root` depends on."""
        if self.formula.nodes[root].code == NAME:
            return [str(self.formula.nodes[root].leaf)]
        nodes = (self.formula.nodes[index] for index in dependencies(self.formula, root))
        return [str(node.leaf) for node in nodes if node.code == NAME]

    def _node_value(self, root: int, values: Mapping[str, Any]) -> Any:
        """The value of the node `root`, where `values` add to the known names or replace them."""
        code, _, _, leaf = self.formula.nodes[root]
        if code == NAME and leaf in self.known and leaf not in values:
            return self.known[str(leaf)]
        with np.errstate(all="ignore"):
            return fold_constants(self.formula, root, {**self.known, **values})[root]

    def _named(self, x: np.ndarray) -> dict[str, Any]:
        return dict(zip(self.box.names or (), x, strict=True))

    def _inputs(self) -> list[str]:
        """The columns that the model uses."""
        if self.sides is None:
            raise InputError("this loss has no model to predict with. Write the curve as y ~ model")
        return self.columns_under(self.sides[1])

    def columns_under(self, root: int) -> list[str]:
        """The columns that the node `root` depends on."""
        return [name for name in self._names(root) if np.ndim(self.known.get(name, 0.0))]

    def _compute(self, x: np.ndarray) -> np.ndarray:
        if not self._uses_kernel:
            return self.residual.values(x, self.residual.tape.columns)
        values, point = np.empty(self.rows), np.array(x, dtype=float)  # of one type, whoever asks
        kernels().values_on_tape(point, values, *self.program)
        return values

    def _differentiate(self, x: np.ndarray) -> np.ndarray:
        return self.residual.derivatives(x, self.residual.tape.columns)

    def plain_jacobian(self, x: np.ndarray) -> np.ndarray:
        """Jᵀ of the residuals before a robust loss softens them."""
        plain = self.interpreter(self._plain_residual)
        return plain.derivatives(x, plain.tape.columns)

    def raw_residuals(self, x: np.ndarray) -> np.ndarray:
        """The data less the fit, not divided by their uncertainty."""
        if self._is_plain:
            is_reversed = self.sides is not None and self.sides[0] != self.formula.nodes[self.difference].left
            return -self._compute(x) if is_reversed else self._compute(x)
        if self.sides is None:
            return self._node_value(self.difference, self._named(x))
        return self._response - self._node_value(self.sides[1], self._named(x))

    @property
    def sigma(self) -> np.ndarray | None:
        """Each row's standard deviation, where the rows have any. It is infinite for one without weight."""
        if not self._has_row_scales:
            return None
        with np.errstate(divide="ignore"):
            return 1 / self.scale

    def whiten(self, residuals: np.ndarray) -> np.ndarray:
        """Residuals over their uncertainty."""
        return residuals * self.scale

    def input_columns(self, data: Any) -> dict[str, np.ndarray]:
        """The model's inputs from a table, or from an array where it has one input."""
        inputs = self._inputs()
        if len(inputs) <= 1 and not hasattr(data, "columns") and not isinstance(data, Mapping):
            return dict.fromkeys(inputs or ["`"], as_floats(data, "the input"))
        return read_columns(data, inputs or column_names(data)[:1], complete=False)

    def curve(self, x: np.ndarray, data: Any) -> np.ndarray:
        """The model at the parameters `x`, on new `data`."""
        columns = self.input_columns(data)
        assert self.sides is not None
        shape = next(iter(columns.values())).shape
        return np.array(np.broadcast_to(self._node_value(self.sides[1], columns | self._named(x)), shape))

    def observations(self, x: np.ndarray) -> Observations | None:
        if self.sides is None:
            return None
        names, response = self._inputs(), self.formula.nodes[self.sides[0]]
        inputs = np.array([self.known[name] for name in names]).reshape(len(names), self.rows).T
        written = (
            self.formula.text.partition("~")[0].strip() if self.formula.response is not None else "response"
        )
        label = str(response.leaf) if response.code == NAME else written
        return Observations(
            inputs, names, self._node_value(self.sides[0], {}), label, self.predict(x, inputs)
        )

    def predict(self, x: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return self.curve(x, dict(zip(self._inputs(), inputs.T, strict=True)) or np.zeros(len(inputs)))
