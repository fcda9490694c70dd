"""A model file with any field changed, and its checksum mended, works whole or is refused as damaged."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from commands import fitted, in_empty_folder, run, write  # noqa: F401
from fuzzing import change_in, changed, fuzz

import thalweg as tw
from thalweg.model import saving

OLD = Path(__file__).parents[1] / "samples" / "version-1"
AT = np.arange(40)
TABLE = {
    "x": [None, *np.sin(AT[1:]).round(3)],
    "share": [f"{at * at % 17}.5%" for at in AT],
    "day": [f"{1 + at % 28}/{1 + at % 12}/24" for at in AT],
    "time": [f"{at % 24}:{10 + at}:00" for at in AT],
    "city": ["Oslo", "Bodø", "Rome", None] * 10,
    "note": ["a good day", "bad day", "no good", "bad news", "good news"] * 8,
    "years": 1 + AT % 3,
    "y": 1 + AT * 7 % 5,
}
FITS = {
    "table": ["--target", "y", "--exposure", "years", "--drop", "note"],
    "classes": ["--target", "city", "--columns", "x,share"],
    "formula": ["--formula", "log(y) ~ bs(x, df=3) + log(share):C(years) + offset(time/9) | city"],
    "words": ["--formula", "I(y > 2) ~ text(note) + city", "--classify"],
}


def save_with_checksum(document, body, path="changed.json"):
    checksum = zlib.crc32(saving._compact(body))
    Path(path).write_text(json.dumps(document | {"model": body, "crc32": checksum}))


def check_changes(count, model, rows):
    document = json.loads(Path(model).read_bytes())

    def check(change):
        save_with_checksum(document, changed(document["model"], *change))
        loaded = tw.load("changed.json")
        loaded.summary(), loaded.save("again.json")
        if (ran := run("predict", "changed.json", rows)).status == 0:
            assert "nan" not in ran.out.lower()
        if change[0][0] != "encoder":
            run("score", "changed.json", rows)

    assert fuzz(count, lambda random: change_in(random, document["model"]), check)


@pytest.mark.parametrize("kind", FITS)
def test_a_changed_model(kind):
    fitted(write(TABLE), *FITS[kind], "--model", "model.json")
    check_changes(30, "model.json", "table.csv")


@pytest.mark.parametrize("rows", ["table.csv", "matrix.csv", "sparse.txt"])
def test_a_changed_model_of_version_1(rows):
    check_changes(20, (OLD / rows).with_suffix(".json"), OLD / rows)


def test_a_changed_checkpoint_is_refused_or_leads_to_the_same_optimum():
    words = [write(TABLE), *FITS["classes"], "--model", "model.json"]
    optimum = fitted(*words)["objective"]
    document = json.loads(Path("model.json").read_bytes())

    def check(change):
        save_with_checksum(document, changed(document["model"], *change), "model.json.checkpoint")
        if (ran := run("fit", *words, "--resume", "--json")).status == 0:
            assert json.loads(ran.out)["objective"] == pytest.approx(optimum, rel=1e-3)

    fuzz(15, lambda random: change_in(random, document["model"]), check)
