"""A fitted model, as both the command line and Python hold it."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from thalweg.core.history import History
from thalweg.core.run import Run, Verdict
from thalweg.core.wording import Note
from thalweg.core.wording.driver import SavedEnding
from thalweg.core.wording.inference import NOT_ASKED, NoErrors
from thalweg.core.wording.predictions import ForgottenOffset
from thalweg.errors import InputError, is_number, require
from thalweg.glm.labels import outputs_for
from thalweg.glm.parameters import ParameterNames
from thalweg.kernels.losses import LOSSES
from thalweg.model.inference.result import Inference
from thalweg.tables.hints import Hints

if TYPE_CHECKING:
    from thalweg.formula.expression import Expression
    from thalweg.glm.fit import LinearFit
    from thalweg.glm.options import Options
    from thalweg.tables.encode.encoder import Encoder


@dataclass(eq=False, kw_only=True)
class Schema:
    """What a model knows about its data before the descent: all that turns rows into a block."""

    classes: np.ndarray | None = None
    shares: bool = False
    """Whether the target is the share of each row's weight that has the second of two classes."""
    encoder: "Encoder | None" = None
    """None where the model was fitted to a matrix, whose columns go by position."""
    columns: list[str] | None = None
    """The table's columns as `fit` was given them, also those that the encoder left out."""
    target: str | None = None
    response: "Expression | None" = None
    """The left side of a formula, where it is computed from columns. `target` is then its name."""
    offset: str | None = None
    """The column that is added to the linear predictor."""
    exposure: str | None = None
    """The column whose logarithm is added to it."""
    unnamed_offsets: list[str] = field(default_factory=list)
    """Which of `offset` and `exposure` the fit was given as values, so that no column stands for them."""
    reading: dict[str, Any] = field(default_factory=dict)
    """As JSON values: whether a file had a `header`, and the readings of the `columns` that are no inputs."""

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def outputs(self) -> int:
        return outputs_for(self.class_count)

    @property
    def names(self) -> list[str] | None:
        """One for each column of the coefficients, where they come from a table."""
        return None if self.encoder is None else self.encoder.names

    @property
    def offset_columns(self) -> dict[str, str]:
        """The columns that a prediction needs beside the inputs, by their role: `offset` or `exposure`."""
        named = {"offset": self.offset, "exposure": self.exposure}
        return {role: name for role, name in named.items() if name is not None}

    def with_hints(self, hints: Hints) -> Self:
        """The same, for new rows of which the user has said how they are written."""
        if hints == Hints():
            return self
        from thalweg.tables.reading import saved_with_hints

        named = [name for name in (self.target, self.offset, self.exposure) if name is not None]
        named += self.response.columns if self.response else []
        encoder = self.encoder and self.encoder.with_hints(hints)
        return replace(self, encoder=encoder, reading=saved_with_hints(self.reading, named, hints))

    def schema_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SCHEMA_FIELDS}


_SCHEMA_FIELDS = [each.name for each in fields(Schema)]


@dataclass(eq=False)
class Model(Schema):
    """A schema with the coefficients that a fit found, and how that fit ended."""

    loss: str
    loss_parameter: float
    """The loss's own setting as it was used: `delta`, `quantile` or `power`."""
    coef: np.ndarray
    """Outputs by columns."""
    intercept: np.ndarray
    alpha: float
    verdict: Verdict
    message: str
    method: str
    objective: float
    passes: int
    settings: dict[str, Any]
    """What was asked for, under the estimators' names."""
    bases: list[int] = field(default_factory=list)
    """Without a formula, the column of each category's base level, which its table is measured from."""
    inference: Inference | None = None
    no_errors: NoErrors = NOT_ASKED
    """Why there is no `inference`."""
    spread: np.ndarray | None = None
    """Each column's standard deviation, by which a summary ranks the terms."""
    baseline: np.ndarray | None = None
    """The intercepts of the model with no columns on the training rows, where they are known."""
    seen: dict[str, Any] | None = None
    """The fields of the training rows' `Statistics`, from which `partial_fit` goes on."""
    is_streamed: bool = False
    """Whether `partial_fit` made it. Only then is `seen` saved, since it is larger than the coefficients."""
    cutoff: float = 0.0
    """The linear prediction above which the second of two classes is predicted. It is not saved."""

    @classmethod
    def of(cls, fit: "LinearFit", options: "Options", schema: Schema) -> "Model":
        """The model that a fit found."""
        return cls(
            loss=options.loss,
            loss_parameter=fit.loss_parameter,
            coef=fit.coef,
            intercept=fit.intercept,
            alpha=fit.alpha,
            verdict=fit.run.verdict,
            message=fit.run.message,
            method=fit.run.method,
            objective=fit.run.fun,
            passes=fit.run.nit,
            settings=dict(options.as_json),
            spread=None if fit.objective is None else np.sqrt(fit.objective.statistics.variance),
            seen=None if fit.objective is None else fit.objective.statistics.as_fields(),
            **schema.schema_fields(),
        )

    @property
    def link(self) -> str:
        return LOSSES[self.loss].link

    def offsets_for(self, offset: Any, exposure: Any) -> dict[str, Any]:
        """By role, the offset and exposure to predict with: those that are given, or else the model's own.

        Either replaces the one that the model has. If the model has both, each replaces its namesake.
        """
        check_exposure(exposure, self.loss)
        given = {
            role: each for role, each in (("offset", offset), ("exposure", exposure)) if each is not None
        }
        own = self.offset_columns
        return given if given and len(own) + len(self.unnamed_offsets) < 2 else own | given

    def forgotten_offsets(self, offset: Any, exposure: Any) -> list[Note]:
        """A note for each of `unnamed_offsets` that a prediction with these arguments would lack."""
        used = self.offsets_for(offset, exposure)
        if len(used) >= len(self.offset_columns) + len(self.unnamed_offsets):
            return []
        return [ForgottenOffset(role) for role in self.unnamed_offsets if role not in used]

    def with_threshold(self, threshold: float | None) -> "Model":
        """The model that predicts the second of two classes where its probability is above `threshold`."""
        if threshold is None:
            return self
        require(is_number(threshold) and 0 < threshold < 1, "threshold", "between 0 and 1", threshold)
        if self.class_count != 2 or self.link != "logit":
            raise InputError("a threshold is a probability, so it needs a logistic model of two classes")
        return replace(self, cutoff=math.log(threshold / (1 - threshold)))

    def chosen(self, z: np.ndarray) -> np.ndarray:
        """The position of each row's predicted class."""
        return z.argmax(axis=1) if z.shape[1] > 1 else (z[:, 0] > self.cutoff).astype(np.intp)

    def predictions(self, z: np.ndarray) -> np.ndarray:
        """The expected target or the likeliest label for linear predictions `z`, rows by outputs."""
        if self.classes is not None:
            return self.classes.take(self.chosen(z))
        return np.exp(z[:, 0]) if self.link == "log" else z[:, 0]

    def probabilities(self, z: np.ndarray) -> np.ndarray:
        """Rows by classes."""
        if self.link != "logit":
            raise InputError(f"the {self.loss} loss gives no probabilities. Fit with the logistic loss")
        if z.shape[1] > 1:
            odds = np.exp(z - z.max(axis=1, keepdims=True))
            odds /= odds.sum(axis=1, keepdims=True)
            return odds
        # Each class gets its own 1 / (1 + odds against): 1 - p would round a small probability to 0.
        against = np.empty((len(z), 2))
        against[:, 0] = z[:, 0]
        np.negative(z[:, 0], out=against[:, 1])
        with np.errstate(over="ignore"):
            np.exp(against, out=against)
        against += 1
        return np.reciprocal(against, out=against)

    def log_probabilities(self, z: np.ndarray) -> np.ndarray:
        """The logarithms of `probabilities`, also where those round to 0."""
        from scipy.special import log_expit, log_softmax

        return log_softmax(z, axis=1) if z.shape[1] > 1 else log_expit(z * [-1, 1])

    def margins(self, z: np.ndarray) -> np.ndarray:
        """Each row's margin for the second of two classes, or rows by classes where there are more."""
        return z if z.shape[1] > 1 else z[:, 0]

    def saved_run(self, fit_intercept: bool) -> Run:
        """As much of the fit's run as a saved model keeps: the last point and the verdict."""
        x = np.append(self.coef, self.intercept if fit_intercept else [])
        history = History(np.array([self.passes]), np.array([self.objective]), x[None])
        ending = SavedEnding(self.verdict, self.message)
        labels = None if self.classes is None else self.classes.tolist()
        names = ParameterNames(self.names, self.coef.shape[1], self.outputs, len(x), labels)
        return Run(x, self.objective, self.passes, 0, ending, history, self.method, names=names)


def check_exposure(exposure: object, loss: str) -> None:
    """Refuse an `exposure`, if one is given, for a loss whose prediction is not a multiple of it."""
    if exposure is not None and LOSSES[loss].link != "log":
        raise InputError(f"an exposure needs the poisson, gamma or tweedie loss, not {loss}")
