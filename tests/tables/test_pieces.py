"""A table gives the same however it is cut into pieces and shared among threads."""

import re

import numpy as np
import polars as pl
import pytest
from commands import fitted, in_empty_folder, predicted, refused, write  # noqa: F401

import thalweg as tw
from thalweg.tables import sharing
from thalweg.tables.read.quotes import has_regular_quotes
from thalweg.tables.terms import layout

pytestmark = pytest.mark.filterwarnings("ignore::thalweg.errors.DataWarning")
ROWS = 3000


def lines(cells):
    """Rows in which y is the row's position, and x too unless `cells` has another spelling."""
    return "k,x,y\n" + "".join(cells.get(at, f"a,{at}") + f",{at}\n" for at in range(ROWS))


def test_regular_quotes_are_those_of_the_grammar():
    cell, random = r'(?:"(?:[^"]|"")*"|[^",\n]*)', np.random.default_rng(0)
    for _ in range(3000):
        text = "".join(random.choice([*'"",\né'], random.integers(1, 9)))
        assert has_regular_quotes(text, ",") == bool(re.fullmatch(rf"(?:{cell}[,\n])*{cell}", text)), text


def test_a_stray_quote_in_a_late_piece_is_refused_with_its_row():
    cells = {at: f'"two\nlines",{at}' for at in range(0, 2500, 7)} | {2500: '"big,2500', 2503: '12",2503'}
    assert "row 2502: a quote" in refused("fit", write(lines(cells)), "--target", "y", "--memory", "64KB")


@pytest.mark.parametrize("spelling", ["{}.0", '"{:,}"', "${}", " {} "])
def test_a_spelling_that_begins_in_a_late_piece_is_read_in_those_parsed_beside_it(spelling):
    path = write(lines({at: "a," + spelling.format(at) for at in (1500, 1900, 2800)}))
    result = fitted(path, "--target", "y", "--memory", "64KB", "--model", "model")
    assert result["coefficients"] == {"x": pytest.approx(1)}
    found = predicted("model", path, "--memory", "64KB")["prediction"]
    assert np.array(found, float) == pytest.approx(np.arange(ROWS), abs=1e-6)


@pytest.mark.parametrize("formula", [None, "y ~ bs(x) + log(z) + g*h"])
def test_threads_give_the_same_model_and_the_same_first_error(formula, monkeypatch):
    monkeypatch.setattr(sharing, "MIN_ROWS_PER_THREAD", 100)
    monkeypatch.setattr(layout, "TILE_BYTES", 1)
    random = np.random.default_rng(0)
    x, z, y = random.random((3, ROWS))
    g, h = random.choice([*"abc"], (2, ROWS))
    table = pl.DataFrame({"x": np.where(x < 0.1, np.nan, x), "z": z, "g": g, "h": h, "y": y})
    one, three = (tw.Regressor(formula=formula, n_jobs=count).fit(table, "y") for count in (1, 3))
    np.testing.assert_allclose(three.coef_, one.coef_, atol=1e-10)
    with pytest.raises(tw.InputError, match="column 'x'"):
        three.fit(table.with_columns(x=np.inf, z=np.inf), "y")
