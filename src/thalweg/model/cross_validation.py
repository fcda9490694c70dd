"""`alpha="cv"`: the penalty with the lowest held-out loss, along a warm-started path."""

from dataclasses import replace
from typing import Any

import numpy as np

from thalweg.auto.costs import Costs
from thalweg.auto.linear import LinearDescent
from thalweg.auto.quadratic import minimise_quadratic
from thalweg.kernels.storage import NOTHING
from thalweg.model.folds import splits
from thalweg.model.options import Options
from thalweg.model.problem import penalty_of
from thalweg.objectives.hessian import arrows
from thalweg.objectives.linear import LinearObjective, Penalty


def choose_alpha(objective: LinearObjective, options: Options) -> tuple[float, np.ndarray | None]:
    """The best alpha, and a point near its optimum."""
    bare = replace(objective, user_penalty=Penalty(NOTHING, NOTHING))
    tall = objective.blocks.width <= min(objective.blocks.rows, 1000)
    folds = _Quadratics(bare) if objective.loss == "squared" and tall else _Refits(bare)
    alphas, lowest, best, theta = _path(bare, options), np.inf, 0, None
    for index, alpha in enumerate(alphas):
        loss = folds.held_out_loss(penalty_of(alpha, objective.summary, options))
        if loss < lowest * (1 - 1e-5):
            lowest, best, theta = loss, index, np.mean(folds.thetas, axis=0) if folds.thetas else None
        elif index - best >= 3 and (best or loss > 1.01 * lowest):
            break
    return float(alphas[best]), theta


def _path(objective: LinearObjective, options: Options) -> np.ndarray:
    """From a penalty that leaves next to nothing, downwards."""
    level = objective.at(objective.level())
    if options.l1_ratio:
        zeroes_all = np.abs(objective.centred(level.gradient)).max(initial=0) / max(options.l1_ratio, 1e-3)
        return (zeroes_all or 1.0) * np.geomspace(1, 1e-6, 37)
    return objective.typical_curvature(level.loss) * np.geomspace(1e2, 1e-9, 23)


class _Refits:
    """Each fold is fitted from where the last penalty left it."""

    def __init__(self, objective: LinearObjective) -> None:
        self._splits = splits(objective)
        self.thetas: list[Any] = [None] * len(self._splits)

    def held_out_loss(self, penalty: Penalty) -> float:
        total = 0.0
        for fold, (train, test) in enumerate(self._splits):
            descent = LinearDescent(replace(train, user_penalty=penalty), None, self.thetas[fold])
            self.thetas[fold] = descent.roughly(1e-3 if train.kind.cornered else 1e-5)
            total += test.weight * test.losses(self.thetas[fold][:, None])[0]
        return total


class _Quadratics:
    """The squared loss is known from its Hessian and gradient, so the whole path needs one look at the rows."""

    def __init__(self, objective: LinearObjective) -> None:
        self._factor, self._level = objective.scaling.factor, objective.level()
        layout = Costs(objective).layout(np.arange(len(self._factor)))
        self._folds = []
        for _, test in splits(objective):
            point, (arrow,) = test.at(self._level), arrows(test, self._level, layout)
            self._folds.append((test.weight, point.loss, point.gradient[:, 0], arrow.products))
        self._weight = sum(fold[0] for fold in self._folds)
        self._gradient = sum(weight * gradient for weight, _, gradient, _ in self._folds)
        self._hessian = sum(weight * hessian for weight, _, _, hessian in self._folds)
        self.thetas = [self._level.copy() for _ in self._folds]

    def held_out_loss(self, penalty: Penalty) -> float:
        ridge, l1 = (
            part if part.size else np.zeros(len(self._factor)) for part in penalty.scaled(self._factor)
        )
        total, level = 0.0, self._level[:, 0]
        for theta, (weight, loss, gradient, hessian) in zip(self.thetas, self._folds, strict=True):
            rest = self._weight - weight
            train = (self._hessian - weight * hessian) / rest + np.diag(ridge)
            slope = (self._gradient - weight * gradient) / rest + train @ (theta[:, 0] - level)
            theta[:, 0] = minimise_quadratic(train, slope, theta[:, 0], l1)
            move = theta[:, 0] - level
            total += weight * (loss + move @ (gradient + hessian @ move / 2))
        return total
