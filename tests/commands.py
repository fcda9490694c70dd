"""Run the command line in this process, on tables that the tests make."""

import contextlib
import csv
import io
import json
from pathlib import Path
from typing import NamedTuple

import pytest

from thalweg.cli import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Applies to each test file that imports it."""
    monkeypatch.chdir(tmp_path)


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def run(*words):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(list(map(str, words)))
    out.flush(), err.flush()
    notes = err.buffer.getvalue().decode().splitlines(keepends=True)
    return Ran(status, out.buffer.getvalue().decode(), "".join(n for n in notes if "compiling" not in n))


def fitted(*words):
    """What `thalweg fit --json` prints, where it succeeds."""
    ran = run("fit", *words, "--json")
    assert ran.status == 0, ran.err or ran.out
    return json.loads(ran.out)


def predicted(*words):
    """The columns that `thalweg predict` writes, as text."""
    ran = run("predict", *words)
    assert ran.status == 0, ran.err
    names, *rows = csv.reader(io.StringIO(ran.out, newline=""))
    return {name: [row[at] for row in rows] for at, name in enumerate(names)}


def refused(*words):
    """The one line of a refusal."""
    ran = run(*words)
    assert (ran.status, ran.out) == (2, "")
    assert ran.err.startswith("thalweg: ") and ran.err.count("\n") == 1
    return ran.err


def as_text(rows, separator=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def write(content, name="table.csv"):
    """Write bytes, text, or columns by name into the current folder, and return the file's name."""
    if isinstance(content, dict):
        content = as_text([content, *zip(*content.values(), strict=True)])
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name
