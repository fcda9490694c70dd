import numpy as np
import pytest
from scipy.special import expit, huber, softmax
from sklearn import metrics

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block
from thalweg.model.evaluation import score
from thalweg.model.model import Model
from thalweg.model.scores import EXACT_RANKS, Scores, score_block

random = np.random.default_rng(0)
weight = random.integers(0, 4, 500) / 2
z = random.normal(size=(500, 3)).round(1)  # rounded, so that ranks tie
amount = np.exp(z[:, 0] + random.normal(size=500))


def model(loss, shape=0.0, classes=None):
    ending = "converged", "", "newton", 0.0, 1
    outputs = classes if classes and classes > 2 else 1
    as_they_are = np.eye(outputs), np.zeros(outputs)
    return Model(loss, shape, *as_they_are, 0.0, *ending, {}, classes=classes and np.arange(classes))


def in_chunks(model, target, z, weight=None, size=70):
    total = Scores()
    for first in range(0, len(z), size):
        total += score_block(Block(z, target.astype(float), weight).part(slice(first, first + size)), model)
    return total


@pytest.mark.parametrize("weight", [None, weight], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("loss", "shape"),
    [
        ("squared", 0),
        ("huber", 0.7),
        ("quantile", 0.9),
        ("poisson", 1),
        ("gamma", 2),
        *(("tweedie", power) for power in (1, 1.3, 2)),
    ],
)
def test_regression_scores_equal_scikit_learns(loss, shape, weight):
    logged = loss in ("poisson", "gamma", "tweedie")
    pair, given = (amount, np.exp(z[:, 0]) if logged else z[:, 0]), {"sample_weight": weight}
    expected = {
        "rmse": metrics.root_mean_squared_error(*pair, **given),
        "r2": metrics.r2_score(*pair, **given),
        "mae": metrics.mean_absolute_error(*pair, **given),
    }
    if logged:
        expected["deviance"] = metrics.mean_tweedie_deviance(*pair, power=shape, **given)
    elif loss == "quantile":
        expected["pinball"] = metrics.mean_pinball_loss(*pair, alpha=shape, **given)
    elif loss == "huber":
        expected["huber"] = np.average(huber(shape, amount - z[:, 0]), weights=weight)
    assert in_chunks(model(loss, shape), amount, z[:, :1], weight).metrics() == pytest.approx(expected)


@pytest.mark.parametrize("weight", [None, weight], ids=["plain", "weighted"])
def test_class_scores_equal_scikit_learns(weight):
    two, three, given = amount > 1, np.digitize(amount, [0.5, 2]), {"sample_weight": weight}
    ranking = {
        "accuracy": metrics.accuracy_score(two, z[:, 0] > 0, **given),
        "auc": metrics.roc_auc_score(two, z[:, 0], **given),
        "precision": metrics.precision_score(two, z[:, 0] > 0, **given),
        "recall": metrics.recall_score(two, z[:, 0] > 0, **given),
        "average_precision": metrics.average_precision_score(two, z[:, 0], **given),
    }
    assert in_chunks(model("logistic", classes=2), two, z[:, :1], weight).metrics() == pytest.approx(
        ranking | {"log_loss": metrics.log_loss(two, expit(z[:, 0]), **given)}
    )
    assert in_chunks(model("hinge", classes=2), two, z[:, :1], weight).metrics() == pytest.approx(
        ranking | {"log_loss": None, "hinge": metrics.hinge_loss(two, z[:, 0], **given)}
    )
    assert in_chunks(model("logistic", classes=3), three, z, weight).metrics() == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(three, z.argmax(axis=1), **given),
            "log_loss": metrics.log_loss(three, softmax(z, axis=1), **given),
        }
    )


def test_r2_does_not_lose_digits_to_a_large_mean():
    scores = in_chunks(model("squared"), amount + 1e9, z[:, :1] + 1e9).metrics()
    assert scores["r2"] == pytest.approx(metrics.r2_score(amount, z[:, 0]), rel=1e-6)


def test_auc_of_many_sorted_rows_is_close_in_bounded_memory():
    margins = np.sort(random.normal(size=1_500_000))
    labels = random.random(len(margins)) < expit(margins)
    scores = in_chunks(model("logistic", classes=2), labels, margins[:, None], size=100_000)
    assert all(sum(len(values) for values, _ in ranks.pieces) <= EXACT_RANKS for ranks in scores.ranks)
    exact = np.cumsum(~labels)[labels].mean() / (~labels).sum()
    assert scores.metrics()["auc"] == pytest.approx(exact, abs=1e-5)


def test_undefined_scores_are_none():
    assert in_chunks(model("squared"), np.full(500, 0.1), z[:, :1]).metrics()["r2"] is None
    assert in_chunks(model("poisson"), amount, 1e4 * z[:, :1]).metrics()["deviance"] is None
    assert in_chunks(model("logistic", classes=2), np.ones(500), z[:, :1]).metrics()["auc"] is None
    assert in_chunks(model("squared"), amount, z[:, :1], weight * 0).metrics() == {}


def test_a_source_is_scored_with_its_offset():
    blocks = InMemory(Block(z[:, :1], amount, None, amount - z[:, 0] + 2))
    assert blocks.total(score_block, model("squared")).metrics()["rmse"] == pytest.approx(2)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_baseline_of_classes_scores_as_their_shares_do(classes):
    target, fitted = np.arange(500) ** 2 // 7 % classes, model("logistic", classes=classes)
    rows = Block(z[:, : fitted.outputs].copy(), target.astype(float), weight)
    shares = np.bincount(target, weight) / weight.sum()
    baseline = score(InMemory(rows), fitted).baseline
    assert baseline["accuracy"] == pytest.approx(shares.max())
    assert baseline["log_loss"] == pytest.approx(-shares @ np.log(shares))
    if classes == 2:
        assert (baseline["auc"], baseline["average_precision"]) == pytest.approx((0.5, shares[1]))
