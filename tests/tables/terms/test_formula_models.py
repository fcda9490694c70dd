"""A model with a formula is the same from any source of rows, through any interface, and after saving."""

import json
import pickle
import subprocess
import sys
import zlib
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import fitted, in_empty_folder, predicted, refused, run  # noqa: F401
from distributed import Client
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score

import thalweg as tw
from thalweg.errors import DataWarning, InputError
from thalweg.glm.predictor import linear_predictor

pytestmark = pytest.mark.filterwarnings("ignore::thalweg.errors.DataWarning")
FORMULA = "log(y) ~ bs(x, df=6) + log(z)*g + C(floor(z/3)) + text(t, ngrams=2) + offset(z/9) | h:g"


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), 600
    return pd.DataFrame(
        {
            "x": np.where(rng.random(rows) < 0.05, np.nan, rng.normal(size=rows)),
            "z": rng.uniform(1, 9, rows),
            "g": rng.choice(["b", "a", "c"], rows),
            "h": rng.integers(0, 4, rows),
            "t": [" ".join(rng.choice(["red", "Old", "big", "car", "好瓜"], 3)) for _ in range(rows)],
            "y": rng.lognormal(size=rows),
        }
    )


def as_polars(table):
    return pl.DataFrame({name: table[name].to_numpy() for name in table})


def fit(data, **more):
    return tw.Regressor(formula=FORMULA, tol=1e-12).fit(data, **more)


def assert_same(model, other, table):
    assert model.coef_names_ == other.coef_names_
    np.testing.assert_allclose(model.predict(table), other.predict(table), atol=1e-5)


def test_storage_and_row_order_make_no_difference(table):
    model = fit(table)
    for data in (table[::-1], as_polars(table).lazy(), dd.from_pandas(table, npartitions=3)):
        assert_same(model, fit(data), table)
    with Client(processes=False, n_workers=1, dashboard_address=None):
        assert_same(model, fit(dd.from_pandas(table, npartitions=3)), table)


def test_weights_are_copies_and_a_row_without_weight_may_be_undefined(table):
    weight = np.random.default_rng(1).integers(0, 4, len(table))
    spoiled = table.assign(z=table.z.where(weight > 0, -1), y=table.y.where(weight > 0, 0), w=weight)
    model, copies = fit(spoiled, sample_weight="w"), table.loc[table.index.repeat(weight)]
    assert_same(model, fit(copies), table)
    assert model.score(spoiled, sample_weight="w") == pytest.approx(model.score(copies))
    assert_same(fit(table, sample_weight=np.full(len(table), 0.01)), fit(table), table)


def test_a_splines_unit_and_origin_make_no_difference(table):
    moved = table.assign(x=1e6 - 50 * table.x)
    model = tw.Regressor(formula="y ~ bs(x, df=8)")
    np.testing.assert_allclose(model.fit(moved).predict(moved), model.fit(table).predict(table), atol=1e-8)


def test_the_command_streams_saves_and_predicts_the_same(table):
    table.to_csv("table.csv", index=False)
    said = fitted("table.csv", "--formula", FORMULA, "--model", "m.json", "--memory", "64KB", "--tol", 1e-12)
    assert said["target"] == "log(y)"
    model = fit(table)
    assert_same(model, tw.load("m.json"), table)
    assert tw.load("m.json").formula == FORMULA
    assert tw.load("m.json").score(table) == pytest.approx(model.score(table))
    table.drop(columns="y").to_csv("new.csv", index=False)
    np.testing.assert_allclose(
        np.array(predicted("m.json", "new.csv")["prediction"], float), model.predict(table), atol=1e-5
    )
    assert "the predictions are of log(y)" in run("predict", "m.json", "new.csv").err
    assert_same(model, pickle.loads(pickle.dumps(model)), table)


def test_the_commands_options_on_columns_apply(table):
    table.to_csv("table.csv", index=False)
    said = fitted(
        "table.csv", "--formula", "y ~ . + log(z)", "--drop", "t,x,g", "--weight", "z", "--test", "table.csv"
    )
    assert list(said["coefficients"]) == ["h", "log(z)"]
    assert list(fitted("table.csv", "--formula", "~ z", "--target", "y")["coefficients"]) == ["z"]
    assert fitted("table.csv", "--formula", "y ~ 1")["intercept"] == pytest.approx(table.y.mean())
    assert "(intercept)" in run("fit", "table.csv", "--formula", "y ~ 1").out
    assert "contradicts the formula" in refused("fit", "table.csv", "--formula", "y ~ z", "--target", "x")
    ran = run("fit", "table.csv", "--formula", "y ~ z + hh")
    assert ran.status == 2 and "Did you mean 'h'" in ran.err and ran.err.endswith("y ~ z + hh\n          ^\n")


@pytest.mark.parametrize("terms", ["{}*z", "0 + {}", "{}:z", "0 + z | {}"])
def test_a_new_level_counts_as_the_base_and_is_noted(table, terms):
    model = tw.Regressor(formula="y ~ " + terms.format("C(g, base='c')")).fit(table)
    with pytest.warns(DataWarning, match="1 of 2 rows have a level or gap in 'g'"):
        new, base = model.predict(pl.DataFrame({"g": ["new", "c"], "z": [2, 2]}))
    assert new == base
    assert model.predict(table[:0]).shape == (0,)


def test_scikit_learns_tools_take_it_with_or_without_y(table):
    table = table.assign(y=np.sin(table.z))
    formulas = ["y ~ z", "y ~ bs(z)"]
    assert (
        GridSearchCV(tw.Regressor(), {"formula": formulas}, cv=2).fit(table).best_params_["formula"]
        == formulas[1]
    )
    model = clone(tw.Regressor(formula="y ~ bs(z) - 1"))
    scores = cross_val_score(model, table.drop(columns="y"), table.y, cv=2, scoring="r2")
    np.testing.assert_allclose(scores, cross_val_score(model, table, cv=2))
    assert model.fit(table).intercept_ == 0 and model.fit_intercept is True


def test_y_must_agree_with_a_computed_left_side(table):
    model = tw.Regressor(formula="log(y) ~ z")
    assert model.fit(table, np.log(table.y)).coef_ == pytest.approx(
        np.polyfit(table.z, np.log(table.y), 1)[0]
    )
    for X, y, said in [
        (table, table.y, "differs from"),
        (table, "z", "contradicts"),
        (np.ones((9, 2)), None, "frame"),
    ]:
        with pytest.raises(InputError, match=said):
            model.fit(X, y)


def test_partial_fit_keeps_the_first_chunks_terms(table):
    model = tw.Regressor(formula=FORMULA).partial_fit(table[:300])
    names, first = model.coef_names_, model.coef_.copy()
    model.partial_fit(table[300:])
    assert model.coef_names_ == names and not np.array_equal(model.coef_, first)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("factors", 0, "knots", 1), 1e9),
        (("factors", 0, "kind"), "category"),
        (("factors", 0, "of"), "nowhere"),
        (("factors", 1, "of", "text"), "__import__('os').getcwd()"),
        (("factors", 1, "of", "columns"), {"z": "g"}),
        (("factors", 2, "base"), 3),
        (("factors", 3, "levels", 0), "many"),
        (("factors", 4, "words", 0), "好瓜"),
        (("factors", 4, "idf", 0), None),
        (("factors", 4, "ngrams"), 10**9),
        (("terms", 0, "factors"), [0] * 30),
        (("terms", 0, "factors"), [-1]),
        (("terms", 2, "cells"), [1, 7]),
        (("terms", 2, "cells"), [0.5, 1]),
        (("offsets", 0), "t"),
    ],
)
def test_a_saved_state_that_makes_no_sense_is_refused(table, path, value):
    fit(table).save("m.json")
    document = json.loads(Path("m.json").read_bytes())
    part = document["model"]["encoder"]
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    document["crc32"] = zlib.crc32(
        json.dumps(document["model"], ensure_ascii=False, separators=(",", ":")).encode()
    )
    Path("m.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="is damaged"):
        tw.load("m.json")


@pytest.mark.parametrize("formula", ["y ~ 1 | g:h", "y ~ 0 | g^h"])
def test_a_new_combination_of_fixed_effects_counts_as_the_commonest_and_is_noted(table, formula):
    rows = table[(table.g != "a") | (table.h != 0)]
    tw.Regressor(formula=formula).fit(rows).save("model.json")
    means = rows.groupby(["g", "h"]).y.agg(["size", "mean"]).reset_index()
    with pytest.warns(DataWarning, match="1 of 12 rows have a combination in 'g:h' that is new"):
        found = tw.load("model.json").predict(pd.concat([means, pd.DataFrame({"g": ["a"], "h": [0]})]))
    assert found == pytest.approx([*means["mean"], means["mean"][means["size"].idxmax()]])


def test_a_day_is_one_level_as_a_timestamp_a_date_or_text(table):
    days = pl.Series(["2020-01-01", "2020-01-02", "2020-01-03", "2020-01-04"])
    rows = pl.DataFrame({"day": days.str.to_datetime().gather(table.h.to_numpy()), "y": table.y.to_numpy()})
    model = tw.Regressor(formula="y ~ C(day, base='2020-01-01')").fit(rows)
    assert model.coef_table_["term"][1] == "day=2020-01-02"
    for given in (days, days.str.to_date(), days.str.to_datetime(time_unit="ns"), days + " 00:00:00"):
        assert model.predict(pl.DataFrame({"day": given})) == pytest.approx(
            table.groupby("h").y.mean().tolist()
        )


def test_predictions_equal_the_designs_product_also_beyond_the_knots(table):
    model = tw.Regressor(formula=FORMULA).fit(table)._model
    rows = as_polars(table.assign(x=3 * table.x))
    design = model.encoder.encode(rows)
    expected = linear_predictor(design, model.coef, np.zeros(1), model.encoder.offset(rows))
    assert model.encoder.matmul(rows, model.coef)[0] == pytest.approx(expected)


def test_a_tariff_predicts_without_numba(table):
    table.to_csv("table.csv", index=False)
    fitted("table.csv", "--formula", "y ~ bs(x) + log(z)*g | h", "--model", "model.json")
    script = "main(['predict', 'model.json', 'table.csv']); print('numba' in sys.modules)"
    command = [sys.executable, "-c", f"import sys; from thalweg.cli import main; {script}"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.split()
    assert (len(lines), lines[-1]) == (len(table) + 2, "False")


def test_words_are_not_advised_to_go_without_a_penalty(table):
    summary = tw.Regressor(formula="y ~ z + text(t)").fit(table).summary()
    assert "no standard errors: words need a penalty" in summary and "alpha=0" not in summary


@pytest.mark.parametrize("formula", ["y ~ z + g | g", "y ~ z*g | g", "y ~ z + C(h) | h"])
def test_a_term_that_is_a_fixed_effect_too_gets_a_note(table, formula):
    with pytest.warns(DataWarning, match="is left out, since it is a fixed effect too"):
        tw.Regressor(formula=formula).fit(table)
    table.to_csv("table.csv", index=False)
    assert "a fixed effect too" in run("fit", "table.csv", "--formula", formula).out
