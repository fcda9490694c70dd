"""From a fitted model to its estimates and their covariance, as statsmodels and fixest compute them."""

from dataclasses import replace

import numpy as np

from thalweg.core.run import Run
from thalweg.core.wording.inference import Obstacle
from thalweg.errors import InputError
from thalweg.glm.fit import solver_environment
from thalweg.glm.objective import LinearObjective
from thalweg.glm.parameters import as_coef_and_intercept, as_matrix
from thalweg.model.inference import likelihood, sandwich
from thalweg.model.inference.contrasts import Contrasts
from thalweg.model.inference.counts import Counts, count
from thalweg.model.inference.information import Information, Parameters
from thalweg.model.inference.refinement import Refined, refine
from thalweg.model.inference.result import Inference
from thalweg.model.model import Model

INVOLVED = 1e-5  # of a direction's largest entry: a smaller one is rounding


@solver_environment()
def analyse(
    model: Model, run: Run, objective: LinearObjective, cov_type: str, groups: str | None
) -> Model | Obstacle:
    """The model at its refined optimum, with its inference. `run` is moved to the same point."""
    contrasts, scaling = Contrasts(model), objective.scaling
    parameters = _parameters(contrasts, objective)
    start = scaling.theta(as_matrix(model.coef, model.intercept))
    information = aliasing = Information(objective, start, parameters)
    if information.dependent.size:
        if not objective.family.quadratic:  # no row of the null model is separated
            aliasing = Information(objective, objective.null_model(), parameters)
        parameters = parameters._replace(free=parameters.free[~np.isin(parameters.free, aliasing.dependent)])
        information = Information(objective, start, parameters)
    aliased = aliasing.dependent if aliasing is not information else np.empty(0, np.intp)
    refined = refine(objective, start, information, parameters)
    if refined is None:
        return Obstacle.UNFINISHED

    # A separated coefficient goes back to where the solver left it, which changes none of the others.
    theta = start + _zeroed(refined.theta - start, refined.information)
    against_bases = scaling.theta(contrasts.against_bases(scaling.coefficients(theta)))
    estimates = scaling.coefficients(_zeroed(against_bases, aliasing) if aliased.size else against_bases)
    unidentified = _involved(refined.information.null, objective)
    unidentified[aliased] = True
    inference = _inference(objective, refined, parameters, contrasts, model.loss, cov_type, groups)
    lacking = contrasts.in_table_order(unidentified)
    inference.estimates = np.where(lacking, np.nan, contrasts.in_table_order(estimates))
    inference.covariance[lacking] = inference.covariance[:, lacking] = np.nan
    inference.aliased = np.flatnonzero(np.isin(contrasts.positions, aliased)).tolist()

    # Only with a formula are the coefficients the table's. Otherwise they stay those of least norm.
    coefficients = estimates if model.settings.get("formula") else scaling.coefficients(theta)
    if objective.softmax:
        coefficients = coefficients - coefficients.mean(axis=1, keepdims=True)
    run.x, run.fun = objective.to_run_vector(coefficients), refined.loss
    coef, intercept = as_coef_and_intercept(coefficients)
    return replace(model, coef=coef, intercept=intercept, objective=refined.loss, inference=inference)


def _parameters(contrasts: Contrasts, objective: LinearObjective) -> Parameters:
    """Fixed effects, and the intercept beside them, come before any term of the table."""
    effects = sorted((term.positions for term in contrasts.fixed_effects), key=len)
    hidden = [objective.blocks.width] * (objective.intercept and not contrasts.intercept)
    hidden += [at for levels in effects for at in levels]
    absorbed = (np.array(hidden, np.intp) * objective.outputs + contrasts.outputs[:, None]).ravel()
    if objective.softmax:  # its classes couple the levels, so they are factorised with the rest
        return Parameters(np.append(absorbed, contrasts.positions), absorbed[:0])
    return Parameters(contrasts.positions, absorbed, max(map(len, effects), default=0))


def _zeroed(theta: np.ndarray, information: Information) -> np.ndarray:
    """`theta`, moved along the directions without curvature until the dependent parameters are 0."""
    return theta - (information.null @ theta.ravel()[information.dependent]).reshape(theta.shape)


def _in_user_units(vectors: np.ndarray, objective: LinearObjective) -> np.ndarray:
    """Flat vectors of parameters, as columns."""
    by_column = vectors.reshape(objective.blocks.width + 1, objective.outputs * vectors.shape[1])
    return objective.scaling.coefficients(by_column).reshape(vectors.shape)


def _involved(directions: np.ndarray, objective: LinearObjective) -> np.ndarray:
    """A flat mask of the coefficients that any of the `directions` changes."""
    least = INVOLVED * np.abs(directions).max(axis=0)
    involved = np.abs(directions) > least
    intercepts = _in_user_units(directions * involved, objective)[-objective.outputs :]
    involved[-objective.outputs :] = np.abs(intercepts) > least
    return involved.any(axis=1)


def _inference(
    objective: LinearObjective,
    refined: Refined,
    parameters: Parameters,
    contrasts: Contrasts,
    loss: str,
    cov_type: str,
    groups: str | None,
) -> Inference:
    """The covariance and the statistics of the fit. The estimates are left for the caller."""
    theta, mean_loss, information = refined
    fixed_effects = [] if objective.softmax else [term.positions for term in contrasts.fixed_effects]
    counts = count(objective, fixed_effects, cov_type == "cluster")
    rank = len(parameters.free) + counts.levels
    df_residual, weight = counts.observations - rank, counts.copies * objective.weight
    dispersion = None
    if loss not in likelihood.FIXED_DISPERSION:
        pearson = counts.copies * likelihood.pearson_statistic(objective, theta, mean_loss)
        dispersion = pearson / df_residual if df_residual > 0 else np.nan
    if cov_type == "nonrobust" and likelihood.variance_power(objective):
        expected = likelihood.with_expected_targets(objective, theta)
        identified = parameters.free[~np.isin(parameters.free, information.dependent)]
        information = Information(expected, theta, parameters._replace(free=identified))

    basis = _in_user_units(information.basis, objective)[contrasts.positions]
    scorer, group_count = sandwich.Scorer.of(objective, theta, information.basis), None
    if cov_type == "nonrobust":
        covariance = basis @ basis.T * ((1.0 if dispersion is None else dispersion) / weight)
    elif cov_type == "HC1":
        covariance = basis @ sandwich.row_products(objective.blocks, scorer) @ basis.T
        covariance *= counts.copies / weight**2
    else:
        keys, sums = objective.blocks.total(sandwich.group_sums, scorer).merged()
        if len(keys) < 2:
            raise InputError(f"clustered errors need at least two groups, but {groups!r} has only one")
        group_count = len(keys) if counts.groups is None else counts.groups
        covariance = basis @ (sums.T @ sums) @ basis.T / objective.weight**2
    covariance *= _correction(cov_type, objective, counts, rank, dispersion, group_count)

    t_df = None
    if objective.family.quadratic and (fixed_effects or cov_type == "nonrobust"):
        t_df = df_residual if group_count is None else group_count - 1
    deviance = 2 * mean_loss * weight
    log_likelihood = likelihood.log_likelihood(objective, deviance, dispersion, counts)
    return Inference(
        estimates=np.empty(0),
        covariance=(covariance + covariance.T) / 2,
        aliased=[],
        cov_type=cov_type,
        observations=float(counts.observations),
        df_residual=float(df_residual),
        t_df=_finite(t_df),
        dispersion=_finite(dispersion),
        deviance=deviance,
        log_likelihood=_finite(log_likelihood),
        aic=_finite(2 * rank - 2 * log_likelihood),
        groups=groups if cov_type == "cluster" else None,
        group_count=group_count,
    )


def _correction(
    cov_type: str,
    objective: LinearObjective,
    counts: Counts,
    rank: int,
    dispersion: float | None,
    group_count: int | None,
) -> float:
    """The small-sample factor: statsmodels', or fixest's where there are fixed effects."""
    n, by_fixest = counts.observations, counts.levels > 0
    if cov_type == "nonrobust" and (dispersion is not None or not by_fixest):
        return 1.0
    if n <= rank or group_count == 1:  # the residuals are all 0, and say nothing of the noise
        return np.nan
    if group_count is not None:
        return group_count / (group_count - 1) * (n - 1) / (n - rank + counts.nested_levels)
    if cov_type == "nonrobust":
        return (n - 1) / (n - rank)
    return n / (n - rank) if by_fixest or objective.family.quadratic else 1.0


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and np.isfinite(value) else None
