"""Regressor and Classifier: scikit-learn's interface to `thalweg.ingest` and `thalweg.model`."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cache, cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning, NotFittedError
from sklearn.utils.metaestimators import available_if

from thalweg.blocks.threads import thread_count
from thalweg.core.checks import as_array, with_shape
from thalweg.core.run import Progress, Run
from thalweg.core.text import Summary
from thalweg.core.wording import Note
from thalweg.core.wording.python import OnColumn, as_warning
from thalweg.core.writing import FilePath
from thalweg.errors import InputError, require, unknown
from thalweg.firstorder.rules import Rule
from thalweg.firstorder.settings import Settings
from thalweg.glm.labels import encode_labels
from thalweg.glm.online import PassState
from thalweg.glm.options import Options, options_of
from thalweg.ingest.python.arguments import Arguments
from thalweg.ingest.python.predicting import Output, predict_arguments, score_arguments
from thalweg.ingest.python.source import load_arguments, load_batch
from thalweg.kernels.losses import LOSSES
from thalweg.model import saving
from thalweg.model.fit import fit_model, partial_fit_model
from thalweg.model.formula import under_formula
from thalweg.model.inference.result import Inference
from thalweg.model.model import Model, Schema
from thalweg.model.starts import starting_point
from thalweg.tables.hints import Hints

if TYPE_CHECKING:
    import polars as pl


@cache
def _settings_of(kind: type) -> tuple[tuple[str, ...], "attrgetter[Any]"]:
    """The names of an estimator's fields that are `Options` or `Settings`, and a function that reads them."""
    known = {field.name for field in (*fields(Options), *fields(Settings))}
    names = tuple(field.name for field in fields(kind) if field.name in known)
    return names, attrgetter(*names)


# The fields become `__init__`'s parameters, which is where scikit-learn looks for them.
@dataclass(repr=False, eq=False, kw_only=True)
class _Linear(BaseEstimator):
    _classifies: ClassVar[bool]

    loss: str
    formula: str | None = None
    alpha: float | str = "auto"
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    cov_type: str | None = None
    scale: bool = True
    method: str | Rule = "auto"
    learning_rate: float | str = "auto"
    schedule: str | Callable[[int], float] = "auto"
    batch_size: int | str = "auto"
    shuffle: bool = True
    max_iter: int | None = None
    tol: float | None = None
    random_state: Any = 0
    callback: Callable[[Progress], Any] | None = None
    trace: bool = False
    warm_start: bool = False
    n_jobs: int | None = None
    reading: dict[str, Any] | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
        offset: Any = None,
        exposure: Any = None,
        groups: Any = None,
        split_by: Any = None,
    ) -> Self:
        """Fit the model, and return it. `run_` then says how the descent ended.

        If `X` is a frame, `y`, `sample_weight` and the last four arguments may each name one of its columns.
        The model remembers the name of an offset or an exposure, and `predict` and `score` read that column.

        Args:
            X: The rows: an array, a sparse matrix, a frame, a Polars LazyFrame or a Dask collection.
            y: The target, unless a `formula` names it. For a classifier it may hold shares from 0 to 1, if
                `sample_weight` counts each row's trials.
            sample_weight: How many rows each row counts for.
            coef_init, intercept_init: Where to start.
            offset: A term that is added to the linear predictor, with a coefficient of 1.
            exposure: The time or size that each count or total was collected over, under a log link.
            groups: A label shared by the rows that belong together, such as those of one customer. Clustered
                errors and the folds of alpha="cv" use it.
            split_by: Dates or numbers. The folds of alpha="cv" are then scored on later rows than they learn
                from.
        """
        options, threads = self._options(), thread_count(self.n_jobs)
        arguments = self._arguments(X, y, sample_weight, offset, exposure, groups, split_by)
        with load_arguments(arguments, options, threads, Hints.of(self.reading)) as data:
            earlier = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
            start = starting_point(data.schema, data.blocks.width, coef_init, intercept_init, earlier)
            self._set_fitted(*fit_model(data.blocks, data.schema, options, start, data.groups))
        self._set_notes([*data.notes, *_model_notes(self._model)], rows=data.blocks.rows)
        if not self.run_.success and self.tol != 0:
            warnings.warn(self.run_.message, ConvergenceWarning, stacklevel=2)
        return self

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> float:
        """The accuracy for classes, the share of the deviance explained (D²) under a log link, and else R².

        `X`, `y` and `sample_weight` are as in `fit`, and `offset` and `exposure` as in `predict`.
        """
        arguments = Arguments(X, y, sample_weight, offset, exposure)
        score, notes = score_arguments(self._for_new_rows(), arguments, self.n_jobs)
        _warn(notes, stacklevel=2)
        return score

    def save(self, path: FilePath) -> None:
        """Write the model to the file `path`, which `thalweg.load` and `thalweg predict` read."""
        saving.save(self._fitted(), path)

    @property
    def coef_(self) -> np.ndarray:
        """The coefficients, in the data's own units. A classifier has a row for each output."""
        coef = self._fitted().coef
        return coef if self._classifies else coef[0]

    @coef_.setter
    def coef_(self, coef: Any) -> None:
        self._set_by_hand(coef=with_shape(coef, "coef_", self._fitted().coef.shape))

    @property
    def intercept_(self) -> Any:
        """The intercept. A classifier has one for each row of `coef_`."""
        intercept = self._fitted().intercept
        return intercept if self._classifies else intercept[0]

    @intercept_.setter
    def intercept_(self, intercept: Any) -> None:
        self._set_by_hand(intercept=with_shape(intercept, "intercept_", self._fitted().intercept.shape))

    @property
    def coef_names_(self) -> list[str]:
        """A name for each column of `coef_`, such as `city=Oslo`."""
        names = self._fitted().names
        return [f"x{column}" for column in range(self.n_features_in_)] if names is None else names

    @property
    def coef_table_(self) -> "pl.DataFrame":
        """Each term's estimate, standard error, test and 95% interval. Levels are contrasts with their base.

        What the data can't identify is null, and so are the errors of a fit that has none.
        """
        from thalweg.model.inference.table import coefficient_table

        return coefficient_table(self._fitted())

    @property
    def covariance_(self) -> np.ndarray:
        """The estimates' covariance, in the order of the rows of `coef_table_`. NaN stands for a null."""
        return self._inference().covariance

    @property
    def dispersion_(self) -> float | None:
        """Pearson's estimate of φ in the variance φ·V(μ). None for the logistic and Poisson losses."""
        return self._inference().dispersion

    @property
    def deviance_(self) -> float:
        """The deviance of the training rows. For the squared loss it is the residual sum of squares."""
        return self._inference().deviance

    @property
    def aic_(self) -> float | None:
        """Akaike's information criterion, as statsmodels counts it. None where there is no likelihood."""
        return self._inference().aic

    def summary(self) -> str:
        """The table as `thalweg fit` prints it, with the verdict, the deviance and the notes on its terms."""
        from thalweg.model.inference.summary import summary_text

        return Summary(f"{self._fitted().message}\n\n{summary_text(self._fitted(), self.run_)}")

    def _inference(self) -> Inference:
        model = self._fitted()
        if model.inference is None:
            raise AttributeError(str(model.no_errors))
        return model.inference

    def _set_by_hand(self, **coefficients: Any) -> None:
        """The errors belong to the coefficients that the fit found, so they go."""
        self._set_fitted(replace(self._fitted(), **coefficients, inference=None), self.run_)

    def _partial_fit(self, arguments: Arguments, classes: np.ndarray | None = None) -> Self:
        options = self._options()
        earlier, state = (self._model, self._state) if self.__sklearn_is_fitted__() else (None, None)
        block, schema, notes = load_batch(arguments, options, earlier, classes, Hints.of(self.reading))
        self._set_fitted(*partial_fit_model(block, schema, options, earlier, state))
        self._set_notes(notes if earlier else [*notes, *_column_notes(schema)], stacklevel=4)
        return self

    def _options(self) -> Options:
        loss = LOSSES.get(self.loss) if isinstance(self.loss, str) else None
        if loss is None or loss.classifies != self._classifies:
            own = [name for name, loss in LOSSES.items() if loss.classifies == self._classifies]
            raise unknown(f"loss for a {type(self).__name__}", self.loss, own)
        require(isinstance(self.warm_start, (bool, np.bool_)), "warm_start", "True or False", self.warm_start)
        names, read = _settings_of(type(self))  # type: ignore[arg-type]
        return under_formula(options_of(names, read(self)))

    def _arguments(self, X: Any, y: Any, *others: Any) -> Arguments:
        if y is None and self.formula is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()"
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return Arguments(X, y, *others)

    @cached_property
    def notes_(self) -> list[str]:
        """What was done with the rows and the columns, and what a person might miss in the model."""
        from thalweg.model.advice import advice  # a fit whose notes nobody reads doesn't pay for it

        advised = advice(self._fitted(), self.run_, self._rows) if self._rows else []
        return [*self._notes, *map(str, advised)]

    def __getstate__(self) -> dict[str, Any]:
        """A pickled Run keeps no rows, so the notes that need them are made first."""
        state = super().__getstate__()
        return state | {"notes_": self.notes_} if "_notes" in state else state

    def _set_notes(self, notes: list[Note], stacklevel: int = 3, rows: int = 0) -> None:
        """Keep the notes, and warn of those that deserve it. `rows` is 0 unless they are a whole fit's."""
        self._notes, self._rows = list(map(str, notes)), rows
        self.__dict__.pop("notes_", None)
        _warn(notes, stacklevel)

    def _set_fitted(self, model: Model, run: Run, state: PassState | None = None) -> None:
        self._model: Model = model
        self._state: PassState | None = state
        self._fitted_reading = self.reading and dict(self.reading)
        self.run_: Run = run
        self.alpha_, self.n_iter_ = model.alpha, model.passes
        self.n_features_in_ = model.coef.shape[1] if model.columns is None else len(model.columns)
        self.__dict__.pop("feature_names_in_", None)
        if model.columns is not None:
            self.feature_names_in_ = np.array(model.columns, object)
        if model.classes is not None:
            self.classes_ = model.classes

    def _fitted(self) -> Model:
        try:
            return self._model
        except AttributeError:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet. Call fit first") from None

    def _for_new_rows(self) -> Model:
        """The model, under any `reading` that was set after the fit."""
        model = self._fitted()
        return model if self.reading == self._fitted_reading else model.with_hints(Hints.of(self.reading))

    def _predict(
        self, output: Output, X: Any, offset: Any, exposure: Any = None, threshold: float | None = None
    ) -> Any:
        model = self._for_new_rows().with_threshold(threshold)
        result, notes = predict_arguments(model, output, X, offset, exposure, self.n_jobs)
        if notes:
            _warn(notes, stacklevel=3)
        return result

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.positive_only = str(self.loss) in LOSSES and LOSSES[self.loss].link == "log"
        return tags


def _column_notes(schema: Schema) -> list[Note]:
    notes = {} if schema.encoder is None else schema.encoder.notes
    return [OnColumn(column, note) for column, note in notes.items()]


def _model_notes(model: Model) -> list[Note]:
    """The notes on the columns, on terms that can't be estimated, and on standard errors that are missing."""
    if model.inference is None and not model.no_errors.warns:
        return _column_notes(model)
    from thalweg.model.inference.summary import inference_notes

    return [*_column_notes(model), *inference_notes(model)]


def _warn(notes: Sequence[Note], stacklevel: int) -> None:
    """`stacklevel` counts from the caller, as if it called `warnings.warn` itself."""
    if notes and (warning := as_warning(notes)):
        warnings.warn(warning, stacklevel=stacklevel + 1)


@dataclass(repr=False, eq=False)
class Regressor(RegressorMixin, _Linear):
    """A linear or generalised linear model of a number. It needs no scaling and no tuning.

    Args:
        loss: "squared", "huber" or "quantile"; or "poisson", "gamma" or "tweedie", which have a log link.
        formula: The target and the terms, from a frame's columns, as in "y ~ bs(age) + C(zone)".
        alpha: The penalty: a number, or "cv" to choose it by cross-validation. "auto" is no penalty, unless
            the formula has a text().
        l1_ratio: The share of the penalty that is L1, from 0 (ridge) to 1 (lasso).
        fit_intercept: Whether to fit an intercept. It is never penalised.
        cov_type: The kind of standard errors: "nonrobust", "HC1", "cluster" (by the `groups` of `fit`) or
            "none". The default is "nonrobust" with a formula, and otherwise none.
        scale: Whether a named rule steps in scaled columns. The optimum is the same either way.
        method: "auto", or a rule: "gd", "sgd", "adagrad", "momentum", "nesterov", "rmsprop", "adam" or a
            `Rule`.
        learning_rate: A named rule's rate, or "auto" to have it found.
        schedule: How the rate changes: "auto", "constant", "inverse_sqrt", "cosine", "warmup_cosine", or a
            function from the step to a share of the rate.
        batch_size: The rows in a step: a number, "all" or "auto".
        shuffle: Whether each pass takes the rows in a new random order.
        max_iter: The most passes over the rows, or for method="auto" the most steps.
        tol: How far above the optimum the objective may end, relatively. 0 runs exactly `max_iter`.
        random_state: The seed.
        callback: Is called after each iteration with an object that has `nit`, `step`, `loss` and `x`. It
            stops the run by returning True.
        trace: Whether a named rule keeps each step's gradient, state and move in the run's `history`.
        warm_start: Whether `fit` starts from the coefficients of the last fit.
        n_jobs: The number of threads. The default is one for each core.
        reading: How to read text that has two meanings, as `{"decimal": ","}` says for 1,234.
        quantile: The quantile that the quantile loss predicts.
        power: The Tweedie loss's power, from 1 to 2.
        delta: The residual at which the Huber loss turns linear. "auto" takes it from the data.

    Attributes:
        run_: The `Run`, which says how the descent ended.
        alpha_: The penalty that was used.
        n_iter_: The number of iterations.
        n_features_in_, feature_names_in_: The number of input columns and, for a frame, their names.
    """

    _classifies = False

    loss: str = "squared"
    _: KW_ONLY
    quantile: float = 0.5
    power: float = 1.5
    delta: float | str = "auto"

    score = _Linear.score  # the mixin's own would come first

    def predict(self, X: Any, offset: Any = None, *, exposure: Any = None) -> Any:
        """The expected target of each row of `X`. Dask input gives a lazy Dask array.

        An `offset` or `exposure` replaces the column that the model remembers: `exposure=1` gives the rate.
        """
        return self._predict(Model.predictions, X, offset, exposure)

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> Self:
        """Make one pass over a chunk of rows, from where the last call left off, and return the model.

        `X`, `y`, `sample_weight`, `offset` and `exposure` are as in `fit`.
        """
        return self._partial_fit(self._arguments(X, y, sample_weight, offset, exposure))


def _gives_probabilities(classifier: "Classifier") -> bool:
    """A margin loss gives none. An unknown loss is left for `fit` to refuse."""
    loss = LOSSES.get(str(classifier.loss))
    return loss is None or loss.link != "margin"


@dataclass(repr=False, eq=False)
class Classifier(ClassifierMixin, _Linear):
    """A linear model of a class. It needs no scaling and no tuning.

    Args:
        loss: "logistic", which is softmax above two classes, or "hinge".
        formula: The target and the terms, from a frame's columns, as in "spam ~ text(note) + C(hour)".
        alpha: The penalty: a number, or "cv" to choose it by cross-validation. "auto" is a weak ridge that
            depends on no column's unit. With a formula it is no penalty, unless that has a text().
        l1_ratio: The share of the penalty that is L1, from 0 (ridge) to 1 (lasso).
        fit_intercept: Whether to fit an intercept. It is never penalised.
        cov_type: The kind of standard errors: "nonrobust", "HC1", "cluster" (by the `groups` of `fit`) or
            "none". The default is "nonrobust" with a formula, and otherwise none.
        scale: Whether a named rule steps in scaled columns. The optimum is the same either way.
        method: "auto", or a rule: "gd", "sgd", "adagrad", "momentum", "nesterov", "rmsprop", "adam" or a
            `Rule`.
        learning_rate: A named rule's rate, or "auto" to have it found.
        schedule: How the rate changes: "auto", "constant", "inverse_sqrt", "cosine", "warmup_cosine", or a
            function from the step to a share of the rate.
        batch_size: The rows in a step: a number, "all" or "auto".
        shuffle: Whether each pass takes the rows in a new random order.
        max_iter: The most passes over the rows, or for method="auto" the most steps.
        tol: How far above the optimum the objective may end, relatively. 0 runs exactly `max_iter`.
        random_state: The seed.
        callback: Is called after each iteration with an object that has `nit`, `step`, `loss` and `x`. It
            stops the run by returning True.
        trace: Whether a named rule keeps each step's gradient, state and move in the run's `history`.
        warm_start: Whether `fit` starts from the coefficients of the last fit.
        n_jobs: The number of threads. The default is one for each core.
        reading: How to read text that has two meanings, as `{"decimal": ","}` says for 1,234.
        class_weight: "balanced", or a dictionary of factors on the rows' weights by class.

    Attributes:
        classes_: The classes, in order.
        run_: The `Run`, which says how the descent ended.
        alpha_: The penalty that was used.
        n_iter_: The number of iterations.
        n_features_in_, feature_names_in_: The number of input columns and, for a frame, their names.
    """

    _classifies = True

    loss: str = "logistic"
    _: KW_ONLY
    class_weight: str | dict[Any, float] | None = None

    score = _Linear.score  # the mixin's own would come first

    def predict(self, X: Any, offset: Any = None, *, threshold: float | None = None) -> Any:
        """The likeliest class of each row of `X`. Dask input gives a lazy Dask array.

        Args:
            offset: Replaces the offset column that the model remembers.
            threshold: The second of two classes is predicted wherever its probability is above this.
        """
        return self._predict(Model.predictions, X, offset, threshold=threshold)

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Make one pass over a chunk of rows, from where the last call left off, and return the model.

        The first call must list all the `classes`. `X`, `y`, `sample_weight` and `offset` are as in `fit`.
        """
        if classes is not None:
            classes, _ = encode_labels(as_array(classes, "classes").ravel())
            if self.__sklearn_is_fitted__() and not np.array_equal(classes, self.classes_):
                raise InputError(f"classes={classes} differs from the model's classes, {self.classes_}")
        elif not self.__sklearn_is_fitted__():
            raise InputError("classes must be passed on the first call to partial_fit: a chunk may lack some")
        return self._partial_fit(self._arguments(X, y, sample_weight, offset), classes)

    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """The linear predictor of each row of `X`, with an `offset` as in `predict`.

        For two classes it is one number, which is positive for the second. For more, it is one for each
        class.
        """
        return self._predict(Model.margins, X, offset)

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        """The probabilities, with a row for each row of `X` and a column for each of `classes_`.

        `offset` is as in `predict`.
        """
        return self._predict(Model.probabilities, X, offset)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any, offset: Any = None) -> Any:
        """The logarithms of `predict_proba` for `X` and `offset`, also where those round to 0."""
        return self._predict(Model.log_probabilities, X, offset)


def load(path: FilePath) -> Regressor | Classifier:
    """Read the estimator in the file `path`, which `save` or `thalweg fit --model` wrote."""
    model = saving.load(path)
    kind = Regressor if model.classes is None else Classifier
    estimator = kind(
        **{field.name: model.settings[field.name] for field in fields(kind) if field.name in model.settings}
    )
    estimator._set_fitted(model, model.saved_run(estimator.fit_intercept))
    estimator.notes_ = list(map(str, _model_notes(model)))
    return estimator
