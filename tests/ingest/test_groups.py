"""Groups reach the blocks as keys that are equal where the labels are, however the rows arrive."""

from argparse import ArgumentParser

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import fitted, in_empty_folder, refused, write  # noqa: F401

import thalweg as tw
from thalweg.cli import fit
from thalweg.glm.options import Options
from thalweg.ingest.python.arguments import Arguments
from thalweg.ingest.python.source import load_arguments
from thalweg.tables.encode.groups import group_keys
from thalweg.tables.hints import Hints

random = np.random.default_rng(0)
firm = random.integers(40, size=3000)
table = pd.DataFrame({"x": random.normal(size=3000), "y": random.normal(size=3000)})
LABELS = {
    "integers": firm - 20,
    "huge integers": firm + 2**60,
    "fractions": firm / 8,
    "words": np.char.add("firm ", firm.astype(str)),
    "days": np.datetime64("2024-01-01") + firm,
}


def assert_keys_match_firms(data):
    keys = np.concatenate([block.groups for block in data.blocks.visit()])
    assert np.array_equal(pd.factorize(keys)[0], pd.factorize(firm)[0])


@pytest.mark.parametrize("kind", LABELS)
def test_from_frames_and_arrays(kind):
    labelled = table.assign(firm=LABELS[kind])
    for arguments in [
        Arguments(labelled, "y", groups="firm"),
        Arguments(dd.from_pandas(labelled, 3), "y", groups="firm"),
        Arguments(pl.from_pandas(table).lazy(), "y", groups=LABELS[kind]),
        Arguments(table[["x"]].to_numpy(), table.y, groups=LABELS[kind].astype(object)),
    ]:
        with load_arguments(arguments, Options(), 1, Hints()) as data:
            assert data.blocks.width == 1
            assert_keys_match_firms(data)


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("memory", ["1GB", "64KB"])
def test_from_a_file(kind, memory):
    parser = ArgumentParser()
    fit.declare(parser)
    name = write(table.assign(firm=LABELS[kind]).to_csv(index=False))
    with fit.load_table(
        parser.parse_args([name, "--target=y", "--groups=firm", "--memory", memory]), [name]
    ) as data:
        assert (data.names, data.groups, data.blocks.costly) == (["x"], "firm", memory == "64KB")
        assert_keys_match_firms(data)


def test_a_key_does_not_depend_on_the_type_of_its_column():
    keys = group_keys(pl.Series(["7", " 7.0", "007", "a", "1.5"]))
    assert keys[[0, 1, 4]].tolist() == [7, 7, 1.5] and len(set(keys)) == 4


def test_a_row_without_a_group_is_refused_unless_it_does_not_count():
    columns = {"x": [1, 2, 4, 5], "y": [1.0, 3.0, 2.0, 7.0], "firm": ["a", "b", None, "a"]}
    assert "can't be a group" in refused("fit", write(columns), "--target", "y", "--groups", "firm")
    with pytest.raises(tw.InputError, match=r"'firm' is NaN at row 2.*can't be a group"):
        tw.Regressor().fit(pl.DataFrame(columns), "y", groups="firm")
    assert tw.Regressor().fit(pl.DataFrame(columns), "y", [1, 1, 0, 1], groups="firm").coef_names_ == ["x"]


def test_a_test_file_needs_no_groups():
    train, test = (
        write(table.assign(firm=firm).to_csv(index=False)),
        write(table.to_csv(index=False), "t.csv"),
    )
    assert fitted(train, "--target", "y", "--groups", "firm", "--test", test)["test_rows"] == 3000


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_a_list_of_columns_is_refused_as_such(kind):
    frame = kind({"x": table["x"], "y": table["y"], "a": firm, "b": firm % 3})
    with pytest.raises(tw.InputError, match="only one column is supported.*groups='a'"):
        tw.Regressor(cov_type="cluster").fit(frame, "y", groups=["a", "b"])
