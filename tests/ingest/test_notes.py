"""What the command line says about the data, Python says too."""

import pickle
import warnings
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import fitted, in_empty_folder, run  # noqa: F401
from sklearn.feature_selection import SelectFromModel

import thalweg as tw
from thalweg.ingest.python import source
from thalweg.tables.encode import encoder

pytestmark = pytest.mark.filterwarnings("error::thalweg.DataWarning")

random = np.random.default_rng(0)
signal, noise = random.normal(size=(2, 200))
y = 3 * signal + random.normal(size=200)
names, sex = [f"person {each}" for each in range(200)], ["f", "m"] * 100
days = np.datetime64("2024-01-01") + np.arange(200) % 100
clean = pl.DataFrame({"signal": signal, "sex": sex, "day": days, "y": y})


def test_every_note_is_kept_and_those_on_lost_data_warn():
    coded = np.where(np.arange(200) % 10, noise, 9999)
    rows = clean.with_columns(name=pl.Series(names), coded=coded, y=pl.when(pl.col("signal") < 2).then("y"))
    rows = rows.with_columns(pl.when(pl.col("signal") > -2).then("signal"))
    with pytest.warns(tw.DataWarning) as caught:
        model = tw.Regressor().fit(rows, "y")
    rows.write_csv("rows.csv")
    result = fitted("rows.csv", "--target", "y")
    said = [*result["notes"], *(f"column {name!r}: {note}" for name, note in result["columns"].items())]
    assert len(said) == len(model.notes_) == 6
    for ours, theirs in zip(model.notes_, said, strict=True):
        assert ours.startswith(theirs.replace("add --na 9999", "replace it with None or NaN"))
    (warning,) = caught
    assert warning.filename == __file__
    assert str(warning.message).splitlines() == [model.notes_[at] for at in (0, 1, 4)]
    assert pickle.loads(pickle.dumps(model)).notes_ == model.notes_


def test_clean_data_and_weights_of_zero_give_no_warning():
    model = tw.Regressor().fit(clean, "y", np.arange(200) % 2 + (np.arange(200) < 100))
    assert model.notes_[0] == "dropped 50 rows with a weight of 0"
    a_little_beyond = clean.with_columns(pl.col("signal") * 1.5, pl.col("day").dt.offset_by("60d"))
    assert len(model.predict(a_little_beyond)) == 200
    assert tw.Regressor().fit(signal[:, None], y).notes_ == []


@pytest.mark.parametrize(
    ("column", "value", "note"),
    [
        ("sex", "x", "a level or gap in 'sex' that is new"),
        ("signal", None, "a gap in 'signal', which had none"),
        ("signal", 40.0, "a number in 'signal' that is far beyond"),
        ("signal", -40.0, "a number in 'signal' that is far beyond"),
        ("day", date(2055, 1, 1), "a date in 'day' that is far beyond"),
        ("day", None, "a gap in 'day', which had none"),
    ],
)
def test_a_prediction_counts_the_rows_that_are_new_to_the_model(column, value, note):
    model = tw.Regressor().fit(clean, "y")
    new = clean.with_columns(clean[column].clone().scatter([3, 4, 150], value))
    for rows in (new, new.lazy(), pd.DataFrame(new.to_dict(as_series=False))):
        for act in (model.predict, lambda rows: model.score(rows, "y")):
            with pytest.warns(tw.DataWarning, match=f"^3 of 200 rows have {note}") as caught:
                act(rows)
            assert [each.filename for each in caught] == [__file__]
    model.save("model"), new.write_csv("new.csv")
    assert run("predict", "model", "new.csv").err == f"thalweg: {caught[0].message}\n"


def test_a_later_chunk_with_a_new_level_warns():
    model = tw.Regressor().partial_fit(clean, "y")
    with pytest.warns(tw.DataWarning, match="200 of 200 rows have a level") as caught:
        model.partial_fit(clean.with_columns(sex=pl.lit("x")), "y")
    assert caught[0].filename == __file__


def test_a_dask_partition_warns_when_it_is_computed():
    dd = pytest.importorskip("dask.dataframe")
    rows = pd.DataFrame({"signal": signal, "sex": sex})
    lazily = tw.Regressor().fit(rows, y).predict(dd.from_pandas(rows.assign(sex="x"), npartitions=1))
    with pytest.warns(tw.DataWarning, match="200 of 200 rows have a level"):
        lazily.compute()


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (pd.Categorical([0, 1, None, 1] * 50), [0, 1]),
        (pd.array([7, 9, None, 9] * 50, "Int64"), [7, 9]),
        (pd.array([False, True, None, True] * 50, "boolean"), [False, True]),
        (["no", "yes", None, "yes"] * 50, ["no", "yes"]),
    ],
)
def test_named_classes_keep_their_type_and_lose_their_gaps(labels, classes):
    rows = pd.DataFrame({"x": signal, "y": labels})
    with pytest.warns(tw.DataWarning, match="dropped 50 rows without a target"):
        model = tw.Classifier().fit(rows, "y")
    assert repr(model.classes_.tolist()) == repr(classes)
    np.testing.assert_allclose(model.coef_, tw.Classifier().fit(rows.dropna(), "y").coef_, rtol=1e-6)


@pytest.mark.parametrize(
    "order",
    [
        "name signal noise sex",
        "sex name noise signal",
        "name signal noise",
        "sex signal",
        "same noise signal",
    ],
)
def test_a_selector_picks_the_right_column_or_raises(order):
    columns = {"name": names, "signal": signal, "noise": noise, "sex": sex, "same": np.ones(200)}
    rows = pd.DataFrame(columns)[order.split()]
    with warnings.catch_warnings(action="ignore", category=tw.DataWarning):
        selector = SelectFromModel(tw.Regressor()).fit(rows, y)
    if selector.estimator_.coef_names_ == order.split():
        assert selector.get_feature_names_out().tolist() == ["signal"]
    else:
        for act in (selector.get_feature_names_out, lambda: selector.transform(rows)):
            with pytest.raises((IndexError, ValueError)):
                act()


def test_a_model_too_large_for_the_memory_is_refused(monkeypatch):
    from scipy.sparse import eye_array

    monkeypatch.setattr(source, "total_memory", lambda: 2 << 30)
    with pytest.raises(tw.InputError, match="100 classes by 1,000,000 columns.*15GB"):
        tw.Classifier().fit(eye_array(200, 1_000_000), np.arange(200) % 100)


def test_one_odd_cell_is_found_late_in_a_frame_of_numbers(monkeypatch):
    monkeypatch.setattr(encoder, "MIN_TILE_ROWS", 16)
    monkeypatch.setattr(encoder, "LARGE_TILE_ENTRIES", 32)
    counts = np.arange(200) % 7
    rows = pl.DataFrame({"signal": signal, "count": counts})
    model = tw.Regressor().fit(rows, y)

    def expected(values):
        return pytest.approx(np.column_stack([values, counts]) @ model.coef_ + model.intercept_)

    def with_last(value):
        return rows.with_columns(rows["signal"].clone().scatter(199, value))

    assert model.predict(rows.select("count", "signal")) == expected(signal)
    for value, read_as, note in ((None, signal.mean(), "a gap"), (40.0, 40.0, "far beyond")):
        with pytest.warns(tw.DataWarning, match=note):
            assert model.predict(with_last(value)) == expected([*signal[:-1], read_as])
    with pytest.raises(tw.InputError, match=r"row 199.*infinite"):
        model.predict(with_last(np.inf))
