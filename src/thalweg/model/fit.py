"""Fit a model: hand blocks of rows to `fit_linear`, and join what it finds to the schema."""

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block
from thalweg.blocks.source import Blocks
from thalweg.core.run import Run
from thalweg.core.wording import SettingError
from thalweg.core.wording.inference import ClustersNeedGroups
from thalweg.errors import InputError
from thalweg.glm.fit import LinearFit, Start, fit_linear
from thalweg.glm.landscape import LinearLandscape
from thalweg.glm.objective import LinearObjective
from thalweg.glm.online import PassState, partial_fit_linear, resumed
from thalweg.glm.options import Options
from thalweg.glm.parameters import ParameterNames
from thalweg.model.formula import with_words
from thalweg.model.inference.request import with_errors
from thalweg.model.model import Model, Schema
from thalweg.model.unbounded import with_separation
from thalweg.model.weighting import weighted


def fit_model(
    blocks: Blocks,
    schema: Schema,
    options: Options,
    start: Start | None = None,
    groups: str | None = None,
    errors_by_default: bool = False,
) -> tuple[Model, Run]:
    """The model that minimises the objective of `options` on `blocks`, and the run that found it.

    It has standard errors if `options` ask for them. A formula, or `errors_by_default`, asks where they come
    cheaply. `groups` is the name of the blocks' groups, if they have any.
    """
    if options.cov_type == "cluster" and groups is None:
        raise SettingError(ClustersNeedGroups())
    fit = fit_linear(
        weighted(blocks, schema, options),
        with_words(options, schema),
        schema.class_count,
        start,
        schema.names,
    )
    model, run = _model_and_run(fit, options, schema)
    assert fit.objective is not None
    model.baseline = _baseline_at_hand(fit.objective, schema, options)
    by_default = errors_by_default or options.formula is not None
    model = with_errors(model, run, fit.objective, options, by_default, groups)
    return with_separation(model, run, fit.objective, options), run


def _baseline_at_hand(objective: LinearObjective, schema: Schema, options: Options) -> np.ndarray | None:
    """The intercepts of the model with no columns, where the solver's own start is exactly that."""
    if objective.family.piecewise or options.class_weight or not options.fit_intercept:
        return None
    # An offset costs a pass, which a table can afford.
    if objective.statistics.offset and not (schema.encoder and objective.loss in ("squared", "poisson")):
        return None
    return objective.null_model()[-1]


def partial_fit_model(
    block: Block, schema: Schema, options: Options, earlier: Model | None, state: PassState | None
) -> tuple[Model, Run, PassState | None]:
    """One stochastic pass over `block`, from the `earlier` model and the `state` that its pass left."""
    if options.class_weight == "balanced":
        raise InputError(
            "class_weight='balanced' needs all the rows at once. Give partial_fit each class's weight"
        )
    if options.class_weight or schema.shares:
        (block,) = weighted(InMemory(block), schema, options).visit()
    has_learnt = earlier and (state or earlier.coef.any() or earlier.intercept.any())
    start = (earlier.coef, earlier.intercept) if earlier and has_learnt else None
    worded = with_words(options, schema)
    if state is None and earlier and earlier.seen and np.isfinite(earlier.objective):
        state = resumed(earlier.seen, worded, earlier.loss_parameter, earlier.objective)
    fit, later = partial_fit_linear(block, worded, schema.class_count, state, start)
    model, run = _model_and_run(fit, options, schema)
    if later:
        model.seen, model.is_streamed = later.statistics.as_fields(), True
    return model, run, later


def _model_and_run(fit: LinearFit, options: Options, schema: Schema) -> tuple[Model, Run]:
    """The solver's result as a model, and its run with the target's and classes' names for plots."""
    labels = None if schema.classes is None else schema.classes.tolist()
    if isinstance(landscape := fit.run.landscape, LinearLandscape):
        landscape.target_name, landscape.classes = schema.target or "y", labels
    if isinstance(fit.run.names, ParameterNames):
        fit.run.names.classes = labels
    model = Model.of(fit, options, schema)
    if fit.objective and schema.encoder and options.formula is None and options.fit_intercept:
        from thalweg.model.inference.contrasts import find_bases

        model.bases = find_bases(model, fit.objective.statistics.share)
    return model, fit.run
