"""A formula's design and predictions, against patsy, statsmodels, SciPy and scikit-learn."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.interpolate import BSpline
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge

import thalweg as tw
from thalweg.blocks.rows import Coded, Csr, densify, stored
from thalweg.errors import InputError
from thalweg.model.terms import terms_of
from thalweg.tables.terms import words
from thalweg.tables.terms.quantiles import QuantileSearch

pytestmark = pytest.mark.filterwarnings("ignore::thalweg.errors.DataWarning")


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), 400
    table = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "z": rng.uniform(1, 9, rows),
            "g": rng.choice(["b", "a", "c"], rows, p=[0.5, 0.3, 0.2]),
            "f": rng.choice(["u", "v"], rows, p=[0.7, 0.3]),
            "h": rng.integers(0, 12, rows),
        }
    )
    return table.assign(y=np.exp(0.3 * table.x + (table.g == "a") + 0.3 * rng.normal(size=rows)))


def design(model, table):
    return model._model.encoder.encode(pl.DataFrame({name: np.array(table[name]) for name in table}))


@pytest.mark.parametrize(
    ("ours", "patsys"),
    [
        *(
            (each, each)
            for each in ["x*g", "g*f", "g + g:f", "g:f", "x:g", "x + x:g", "g + f - 1", "g:f - 1"]
        ),
        *((each, each) for each in ["x:z + x:g", "x*g*f", "(x + z + g)**2", "x:C(h) + z", "bs(z, df=6)*f"]),
        ("bs(log(z), df=4):g + g", "bs(np.log(z), df=4):g + g"),
        ("bs(x, 4):bs(z, 4)", "bs(x, df=4):bs(z, df=4)"),
        ("log(z) + I(x^2) + I(x > 0)", "np.log(z) + I(x**2) + I(x > 0)"),
        ("C(floor(z/3)) + h:g + C(h)", "C(np.floor(z/3)) + C(h) + h:g"),
        (". - h", "x + z + g + f"),
        ("x | g + h", "x + g + C(h)"),
        ("x - 1 | g:h", "x + g:C(h)"),
        ("1", "1"),
    ],
)
def test_predictions_and_width_equal_patsys(table, ours, patsys):
    model, peer = (
        tw.Regressor(formula=f"log(y) ~ {ours}").fit(table),
        smf.ols(f"np.log(y) ~ {patsys}", table).fit(),
    )
    np.testing.assert_allclose(model.predict(table), peer.fittedvalues, atol=1e-7)
    if "h:g" not in ours and "g:h" not in ours:
        assert len(model.coef_) + ("- 1" not in ours) == len(peer.params)


def test_coefficients_are_contrasts_with_the_heaviest_or_the_named_level(table):
    model = tw.Regressor(formula="y ~ x:g + C(g, base='c')*f + x").fit(table)
    peer = smf.ols("y ~ (x + f)*C(g, Treatment('c'))", table).fit().params
    found = dict(zip(model.coef_names_, model.coef_, strict=True))
    assert sorted(found) == sorted(["x", "x:g=a", "x:g=b", "g=a", "g=b", "f=v", "g=a:f=v", "g=b:f=v"])
    assert found["g=a:f=v"] == pytest.approx(peer["f[T.v]:C(g, Treatment('c'))[T.a]"])
    assert found["x:g=b"] == pytest.approx(peer["x:C(g, Treatment('c'))[T.b]"])
    assert model.intercept_ == pytest.approx(peer["Intercept"])
    assert tw.Regressor(formula="y ~ g").fit(table).coef_names_ == ["g=a", "g=c"]
    weighted = tw.Regressor(formula="y ~ g").fit(table, sample_weight=1 + 9 * (table.g == "c"))
    assert weighted.coef_names_ == ["g=a", "g=b"]


def test_an_offset_and_a_classifier_equal_statsmodels(table):
    table = table.assign(n=np.floor(table.y * table.z), high=table.y > 1.5)
    model = tw.Regressor("poisson", formula="n ~ x + g + offset(log(z))", tol=1e-12).fit(table)
    peer = smf.glm("n ~ x + g", table, family=sm.families.Poisson(), offset=np.log(table.z)).fit()
    np.testing.assert_allclose(model.predict(table), peer.fittedvalues, rtol=1e-5)
    assert model.score(table) == pytest.approx(1 - peer.deviance / peer.null_deviance)
    model = tw.Classifier(formula="high ~ x + f", tol=1e-12).fit(table)
    peer = smf.logit("I(1*high) ~ x + f", table).fit(disp=0)
    assert model.alpha_ == 0
    np.testing.assert_allclose(model.predict_proba(table)[:, 1], peer.predict(table), rtol=1e-5)


def test_a_spline_is_scipys_inside_and_its_tangent_outside(table):
    model = tw.Regressor(formula="y ~ bs(z, df=7)").fit(table)
    knots = np.quantile(table.z, np.linspace(0, 1, 6))
    basis = BSpline(np.pad(knots, 3, "edge"), np.eye(8)[:, 1:], 3)
    z = np.linspace(-5, 15, 81)
    inside = z.clip(knots[0], knots[-1])
    expected = basis(inside) + basis(inside, 1) * (z - inside)[:, None]
    np.testing.assert_allclose(densify(design(model, {"z": z})), expected, atol=1e-12)


def test_knots_that_coincide_count_once(table):
    model = tw.Regressor(formula="y ~ bs(max(x, 0), df=6)").fit(table)
    assert len(model.coef_) < 6 and np.linalg.matrix_rank(densify(design(model, table))) == len(model.coef_)


@pytest.mark.parametrize("seed", range(8))
def test_quantiles_equal_numpys_on_the_copied_rows(seed):
    rng = np.random.default_rng(seed)
    values = [rng.lognormal(0, 9, 3000), 1e9 + rng.random(3000), rng.integers(-3, 4, 50) * 1.0, np.ones(1)][
        seed % 4
    ]
    weight, shares = rng.integers(1, 5, len(values)), np.linspace(0, 1, 7)
    search, done = QuantileSearch(shares), False
    while not done:
        for part in np.array_split(rng.permutation(len(values)), 3):
            search.add_values(values[part], weight[part].astype(float))
        done = search.end_pass()
    np.testing.assert_allclose(search.quantiles(), np.quantile(np.repeat(values, weight), shares), rtol=1e-12)


def test_gaps_are_treated_as_without_a_formula(table):
    table = table[["y", "z", "g"]].assign(z=table.z.mask(table.h == 0), g=table.g.mask(table.h == 1))
    table = table.assign(y=table.y.mask(table.index < 5))
    model = tw.Regressor(formula="log(y) ~ log(z) + I(z^2) + g").fit(table)
    by_hand = table.assign(y=np.log(table.y), z=np.log(table.z), square=table.z**2)
    assert model.coef_names_ == ["log(z)", "I(z^2)", "z=(missing)", "g=a", "g=c", "g=(missing)"]
    np.testing.assert_allclose(
        model.predict(table), tw.Regressor().fit(by_hand, "y").predict(by_hand), atol=1e-6
    )


def test_a_category_times_a_number_or_a_category_takes_one_entry_a_row(table):
    slopes, cells = (design(tw.Regressor(formula=f"y ~ C(h):{other}").fit(table), table) for other in "xg")
    assert (type(slopes), stored(slopes), slopes.width) == (Csr, len(table), 12)
    assert (type(cells), stored(cells), cells.width) == (Coded, len(table), 35)


def test_the_dot_leaves_out_an_identifier_unless_it_is_named(table):
    table = table[["y", "x"]].assign(id=np.arange(len(table)), one=1)
    assert tw.Regressor(formula="y ~ .").fit(table).coef_names_ == ["x"]
    assert tw.Regressor(formula="y ~ . + id").fit(table).coef_names_ == ["x", "id"]
    assert tw.Regressor(formula="y ~ 1").fit(table).coef_names_ == []


def test_fixed_effects_keep_every_level_however_many():
    worker = np.arange(240_000) // 2
    table = pl.DataFrame({"worker": worker, "x": np.sin(np.arange(len(worker)))})
    model = tw.Regressor(formula="y ~ x | worker").fit(
        table.with_columns(y=2 * pl.col("x") + pl.col("worker") % 7)
    )
    assert len(model.coef_) == 120_000 and model.coef_[0] == pytest.approx(2)


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("y ~ log(x)", r"row \d+, column 'x': -\S+ leaves log\(x\) without a finite value"),
        ("log(x) ~ z", r"leaves log\(x\) without"),
        ("y ~ offset(1/h)", r"column 'h': 0 leaves 1/h without"),
        ("y ~ bs(g)", "needs numbers, but 'g' is a category"),
        ("y ~ C(g, base='d')", "has no level 'd'"),
        ("y ~ C(g, 'a') + x:C(g, 'b')", "already has the base 'a'"),
        ("y ~ bs(0*x)", "is constant"),
        ("y ~ text(g)", "no words"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ C(x):C(z):C(y*1):C(x*z):C(h)", "GB of memory"),
        ("y ~ " + ":".join(f"bs(x + {shift}, 3)" for shift in range(5)), "at most 4 splines"),
    ],
)
def test_what_the_rows_rule_out_is_refused(table, formula, said):
    with pytest.raises(InputError, match=said):
        tw.Regressor(formula=formula).fit(table)


def test_rows_too_wide_for_memory_are_refused(monkeypatch):
    monkeypatch.setattr("thalweg.ingest.python.source.total_memory", lambda: 1 << 30)
    table = pl.DataFrame(
        np.random.default_rng(0).random((50_000, 61)), ["y", *(f"x{at}" for at in range(60))]
    )
    with pytest.raises(InputError, match="1,830 columns to 50,000 rows at a time takes about 2GB"):
        tw.Regressor(formula="y ~ .^2").fit(table)


@pytest.fixture(scope="module")
def messages():
    rng = np.random.default_rng(0)
    pieces = [
        "Free",
        "WIN",
        "café",
        "Привет",
        "a",
        "x_1",
        "42",
        "don't",
        "(now)",
        "lunch,",
        "é",
        "🙂",
        "\n",
        "ok",
    ]
    texts = [" ".join(rng.choice(pieces, rng.integers(0, 9))) for _ in range(300)]
    return pd.DataFrame({"t": texts, "y": ["Free" in each or rng.random() < 0.2 for each in texts]})


@pytest.mark.parametrize("ngrams", [1, 2, 3])
def test_text_equals_tfidf_vectorizer(messages, ngrams, monkeypatch):
    monkeypatch.setattr(words, "BATCH_BYTES", 500)
    model = tw.Classifier(formula=f"y ~ text(t, ngrams={ngrams})", tol=1e-12).fit(messages[:200])
    peer = TfidfVectorizer(ngram_range=(1, ngrams)).fit(messages.t[:200])
    assert [name.rpartition("=")[2] for name in model.coef_names_] == list(peer.get_feature_names_out())
    X = peer.transform(messages.t)
    np.testing.assert_allclose(densify(design(model, messages)), X.toarray(), atol=1e-14)
    fitted = LogisticRegression(C=2, tol=1e-10, max_iter=1000).fit(X[:200], messages.y[:200])
    np.testing.assert_allclose(model.predict_proba(messages), fitted.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("room", [0, 1500])
def test_words_that_are_remembered_give_the_fit_of_those_that_are_split_again(messages, room, monkeypatch):
    monkeypatch.setattr(words, "BATCH_BYTES", 500)
    monkeypatch.setattr(words, "MAX_WORDS", 30)
    split, sizes = words.Words.split, []
    monkeypatch.setattr(words.Words, "split", lambda texts, n: sizes.append(len(texts)) or split(texts, n))
    model = tw.Classifier(formula="y ~ text(t, ngrams=2)")
    once = model.fit(messages).coef_
    assert sum(sizes) == len(messages)
    monkeypatch.setattr(words, "MAX_REMEMBERED_BYTES", room)
    np.testing.assert_array_equal(model.fit(messages).coef_, once)
    assert 2 * len(messages) < sum(sizes) <= 3 * len(messages)


def test_text_brings_a_ridge_to_a_regression_too(messages):
    X, y = TfidfVectorizer().fit_transform(messages.t).toarray(), messages.y * 1000.0
    model = tw.Regressor(formula="~ text(t)").fit(messages, y)
    np.testing.assert_allclose(model.coef_, Ridge(0.5).fit(X, y).coef_, rtol=1e-4)


def test_scripts_without_spaces_give_characters_and_their_pairs():
    table = pl.DataFrame(
        {"t": ["好瓜，甜iPhone好", "น้ำดี हिंदी", "ＷＩＮ cafe\u0301", None], "y": [0, 1, 0, 1]}
    )
    found = {
        name.removeprefix("text(t)=") for name in tw.Classifier(formula="y ~ text(t)").fit(table).coef_names_
    }
    thai = {"น้ํ", "า", "ดี", "น้ํา", "าดี"}
    assert found == {"好", "瓜", "好瓜", "甜", "iphone", "हिंदी", "win", "café"} | thai


def test_only_the_commonest_words_are_kept(monkeypatch):
    monkeypatch.setattr(words, "MAX_WORDS", 3)
    table = pl.DataFrame({"t": ["aa bb cc", "aa bb dd", "aa ee"], "y": [0, 1, 0]})
    assert tw.Classifier(formula="y ~ text(t)").fit(table).coef_names_ == ["text(t)=aa", "text(t)=bb"]


@pytest.mark.parametrize("formula", [None, "y ~ bs(z)*f + log(z):x + C(floor(z/3)) | g"])
def test_terms_cover_the_coefficients_and_their_grids_give_the_design(table, formula):
    model = tw.Regressor(formula=formula).fit(table, "y")
    terms = terms_of(model._model)
    assert sorted(at for term in terms for at in term.positions) == list(range(len(model.coef_)))
    for term in terms:
        assert term.names == [model.coef_names_[at] for at in term.positions]
        values, rows = term.grid(7)
        if set(values.columns) <= set(table):
            new = {name: values[name] if name in values else [table[name][0]] * len(rows) for name in table}
            np.testing.assert_allclose(rows, densify(design(model, new))[:, term.positions], atol=1e-12)
    assert [(term.name, term.base) for term in terms if term.fixed_effect] == [("g", "g=b")] * bool(formula)


@pytest.mark.parametrize("seed", range(4))
def test_a_splines_thin_tail_does_not_mislead_the_solvers_sample(seed):
    rng, rows = np.random.default_rng(seed), 200_000
    age = np.where(rng.random(rows) < 1e-4, rng.uniform(40, 100, rows), rng.exponential(5, rows))
    policies = pl.DataFrame(
        {"age": age, "zone": rng.integers(0, 50, rows), "claims": rng.poisson(0.05 + 0.3 * (age > 60))}
    )
    fit = tw.Regressor("poisson", formula="claims ~ bs(age) + C(zone)", cov_type="none").fit(policies).run_
    assert fit.verdict == "converged" and fit.nfev <= 18
