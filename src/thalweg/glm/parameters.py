"""The layouts of a linear model's parameters, and the conversions between them.

| Layout | Shape | Who uses it |
|---|---|---|
| `coef`, `intercept` | outputs by columns, and outputs | a fitted model |
| matrix | columns + 1 by outputs, with the intercepts in the last row | the objective, `auto`, the passes |
| run vector | each output's coefficients in turn, then the intercepts if they are fitted | `Run.x` |
| rule vector | each output's coefficients followed by its intercept | the named rules |

A matrix is called `theta` in the scaled variables, `coefficients` in the user's units, and `weights` in the
form that kernels take; `scaling.py` converts among those. Several points are a matrix's middle axis, and a
vector's first.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


def as_matrix(coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    return np.concatenate([coef.T, np.reshape(intercept, (1, -1))])


def as_coef_and_intercept(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.ascontiguousarray(matrix[:-1].T), matrix[-1].copy()


def to_run_vector(matrix: np.ndarray, fit_intercept: bool) -> np.ndarray:
    if matrix.shape[-1] == 1:
        return matrix[: None if fit_intercept else -1, ..., 0].T.copy()
    by_output = [matrix[:-1, ..., output].T for output in range(matrix.shape[-1])]
    return np.concatenate([*by_output, matrix[-1]] if fit_intercept else by_output, -1)


def from_run_vector(x: np.ndarray, width: int, outputs: int, fit_intercept: bool) -> np.ndarray:
    if outputs == 1 and fit_intercept:
        return x.T[..., None].astype(float, order="C")
    points = x.shape[:-1]
    matrix = np.zeros((width + 1, *points, outputs))
    matrix[:-1] = x[..., : outputs * width].reshape(*points, outputs, width).transpose(-1, *range(x.ndim))
    if fit_intercept:
        matrix[-1] = x[..., -outputs:]
    return matrix


def to_rule_vector(matrix: np.ndarray) -> np.ndarray:
    return matrix.T.ravel()


def from_rule_vector(vector: np.ndarray, outputs: int) -> np.ndarray:
    return np.ascontiguousarray(
        vector.reshape(*vector.shape[:-1], outputs, -1).transpose(-1, *range(vector.ndim))
    )


@dataclass
class ParameterNames(Sequence[str]):
    """The name of each entry of a run vector. They are made on demand, since a model may have millions."""

    columns: Sequence[str] | None
    width: int
    outputs: int
    size: int
    classes: Sequence[Any] | None = None

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        at = range(self.size)[index]
        if isinstance(at, range):
            return [self[each] for each in at]
        if at >= self.width * self.outputs:
            output, name = at - self.width * self.outputs, "intercept"
        else:
            output, column = divmod(at, self.width)
            name = self.columns[column] if self.columns else f"x{column}"
        return (
            name if self.outputs == 1 else f"class {self.classes[output] if self.classes else output}: {name}"
        )
