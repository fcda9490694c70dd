"""Fit a linear model's coefficients to blocks of rows."""

from dataclasses import dataclass

import numpy as np

from thalweg.blocks.source import Blocks
from thalweg.descent.run import Run
from thalweg.model.options import Options


@dataclass
class LinearFit:
    coef: np.ndarray
    """Outputs by columns. There is one output, or one per class above two classes."""
    intercept: np.ndarray
    alpha: float
    """The penalty that was used, also where it was chosen."""
    shape: float
    """The loss's own setting as it was used: `delta`, `quantile` or `power`."""
    run: Run
    """Its `x` is the rows of `coef`, one after another, and then the intercepts, if they are fitted."""


Start = tuple[np.ndarray, np.ndarray]  # coef and intercept, shaped as in LinearFit
