"""What is decided from the data before and after the descent: the default ridge, delta, and which answer."""

import numpy as np
import pytest
import reference

import thalweg as tw
from thalweg.blocks.memory import InMemory, split
from thalweg.blocks.rows import Block
from thalweg.blocks.source import Blocks
from thalweg.glm.fit import fit_linear
from thalweg.glm.options import Options


class InPieces(Blocks):
    costly = True

    def __init__(self, block, count):
        whole = InMemory(block)
        self.rows, self.width, self.stored = whole.rows, whole.width, whole.stored
        self.pieces = split(block, count)

    def map(self, function, *arguments):
        return [function(piece, *arguments) for piece in self.pieces]

    def visit(self, shuffler=None):
        return iter(self.pieces)


def classes(rows=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    return X, reference.target_for("logistic", X @ [1, -1, 0.5, 0], rng), rng


@pytest.mark.parametrize("alpha", ["auto", "cv"])
@pytest.mark.parametrize("each", [1 / 200, 1e-12, 0.5])
def test_equal_weights_below_1_give_the_unweighted_fit(alpha, each):
    X, y, _ = classes()
    plain, weighted = (tw.Classifier(alpha=alpha).fit(X, y, weight) for weight in (None, np.full(200, each)))
    assert weighted.alpha_ == pytest.approx(plain.alpha_)
    assert weighted.coef_ == pytest.approx(plain.coef_, rel=1e-5)


def test_weights_that_sum_to_1_are_taken_at_a_mean_of_1_over_the_positive_ones():
    X, y, rng = classes()
    weight = rng.random(200) * (np.arange(200) >= 50)
    assert tw.Classifier().fit(X, y, weight / weight.sum()).alpha_ == pytest.approx(1 / 150)
    assert tw.Classifier().fit(X, y, 300 * weight / weight.sum()).alpha_ == pytest.approx(1 / 300)


def noisy_line(wild, share, rows=6000):
    rng = np.random.default_rng(0)
    X = np.sort(rng.normal(size=(rows, 3)), axis=0) + rng.normal(size=(rows, 3)) / 3
    y = X @ [1, 2, 3] + rng.normal(size=rows)
    return X, np.where(rng.random(rows) < share, wild * rng.uniform(0.5, 1, rows), y), rng


@pytest.mark.parametrize("wild, share", [(0, 0), (50, 0.1), (999_999, 0.02), (1e20, 0.2)])
def test_hubers_delta_ignores_storage_and_order_and_takes_weights_as_copies(wild, share):
    X, y, rng = noisy_line(wild, share)
    weight = rng.integers(0, 3, len(y)).astype(float)
    copies = rng.permutation(np.repeat(np.arange(len(y)), weight.astype(int)))
    block = Block(X, y, weight)
    whole, *others = (
        fit_linear(blocks, Options("huber")).loss_parameter
        for blocks in (InMemory(block), InPieces(block, 7), InMemory(Block(X[copies], y[copies])))
    )
    assert 1.2 < whole < 3
    assert others == pytest.approx([whole, whole], rel=1e-6)


@pytest.mark.parametrize("loss, count", [("squared", 0), ("poisson", 0), ("logistic", 3)])
def test_a_rule_gives_a_category_the_effects_that_auto_gives(loss, count):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=300), np.eye(4)[rng.choice(4, 300, p=[0.6, 0.2, 0.1, 0.1])]])
    y = reference.target_for(loss, X @ [0.5, 1, 0, -1, 0.5], rng, count)
    auto, rule = (reference.fit(X, y, loss=loss, alpha=0, method=method) for method in ("auto", "adam"))
    assert rule.run.success
    assert rule.run.x == pytest.approx(auto.run.x, abs=0.01)
    assert rule.run.x_error.max() < 0.01


def test_settings_that_were_accepted_do_not_vouch_for_equal_ones_of_another_type():
    X, y = [[0.0], [1.0], [3.0]], [1, 3, 7]
    tw.Regressor(alpha=1, fit_intercept=True).fit(X, y)
    for wrong in ({"alpha": True}, {"alpha": 1, "fit_intercept": 1}):
        with pytest.raises(tw.InputError, match="must be"):
            tw.Regressor(**wrong).fit(X, y)


@pytest.mark.parametrize("settings", [{}, {"loss": "huber"}, {"l1_ratio": 1}, {"method": "sgd"}])
def test_a_penalty_that_would_overflow_is_refused(settings):
    X, y = np.array([[0.1], [0.2], [0.4]]), np.array([1.0, 2.0, 6.0])
    for alpha in (1e308, "scaled:1e308"):
        with pytest.raises(tw.InputError, match=r"alpha=1e\+308 is too large"):
            reference.fit(X, y, alpha=alpha, **settings)
    assert reference.fit(X, y, alpha=1e290).coef == pytest.approx(0)
