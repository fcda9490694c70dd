"""Models of format version 1. Release 0.1.0 wrote those in the samples, and their expected predictions."""

import json
import lzma
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import in_empty_folder, predicted, refused  # noqa: F401
from polars.testing import assert_frame_equal
from scipy import sparse

import thalweg as tw
from thalweg.tables.encode.features import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SAMPLES = Path(__file__).parents[1] / "samples"
OLD = SAMPLES / "version-1"
ROWS = ["table.csv", "sparse.txt", "frame.parquet", "matrix.csv"]
ESTIMATORS = [json.loads(line) for line in (OLD / "estimators.jsonl").read_text("utf-8").splitlines()]


def assert_predicts_as_expected(model, rows):
    expected = pl.read_csv((OLD / rows).with_suffix(".expected.csv"))
    written = pl.DataFrame(predicted(model, OLD / rows)).cast(expected.schema)
    assert_frame_equal(written, expected, rel_tol=1e-10)


@pytest.mark.parametrize("rows", ROWS)
def test_it_predicts_as_it_did_and_so_does_its_copy_in_the_current_format(rows):
    old = (OLD / rows).with_suffix(".json")
    assert_predicts_as_expected(old, rows)
    tw.load(old).save("copy")
    assert json.loads(Path("copy").read_bytes())["version"] == 2
    assert_predicts_as_expected("copy", rows)


def test_the_samples_have_every_kind_of_feature():
    encoders = [json.loads(path.read_bytes())["model"]["encoder"] for path in OLD.glob("*.json")]
    assert {each["kind"] for encoder in encoders if encoder for each in encoder["features"]} == set(KINDS) - {
        "text"
    }


@pytest.mark.parametrize(
    ("column", "cell", "option"),
    [("area", "1,234", "--decimal"), ("share", "40", "--bare-numbers"), ("built", "01/02/1990", "--dates")],
)
def test_what_it_did_not_record_is_asked_for(column, cell, option):
    pl.read_csv(OLD / "table.csv", infer_schema=False).with_columns(pl.lit(cell).alias(column)).write_csv(
        "new"
    )
    assert option in refused("predict", OLD / "table.json", "new")


def test_the_sample_of_version_2_reads_as_its_page_says():
    model = tw.load(SAMPLES / "model-version-2.json")
    new = pl.DataFrame({"mass": ["1,250 kg"], "time": ["58:30"], "born": ["03/02/70"], "region": ["NA"]})
    assert model.predict(new) == pytest.approx([1.25 + 2 * 58.5 + 33 / 100 + 5])


@pytest.mark.parametrize("case", ESTIMATORS, ids=lambda case: case["name"])
def test_an_estimator_of_each_kind_answers_as_it_did_and_so_does_its_copy(case):
    Path("old").write_text(case["file"], "utf-8")
    tw.load("old").save("copy")
    for model in map(tw.load, ["old", "copy"]):
        for method, expected in case["expected"].items():
            answer = getattr(model, method)(np.array(case["X"]))
            if isinstance(expected[0], str):
                assert answer.astype(str).tolist() == expected
            else:
                np.testing.assert_allclose(answer, expected, rtol=1e-12)


def test_the_estimators_have_every_loss_of_that_release():
    losses = {json.loads(case["file"])["model"]["loss"] for case in ESTIMATORS}
    assert losses == {"squared", "huber", "quantile", "poisson", "gamma", "tweedie", "logistic", "hinge"}


def test_coefficients_in_base64_are_read():
    Path("wide").write_bytes(lzma.decompress((OLD / "wide.json.xz").read_bytes()))
    assert isinstance(json.loads(Path("wide").read_bytes())["model"]["coef"], str)
    rows = sparse.csr_array(([1.0, 1.0], ([0, 1], [0, 100_000])))
    assert tw.load("wide").predict(rows).tolist() == [0.25 + 1.5, 0.25 - 2]
