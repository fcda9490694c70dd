"""`thalweg fit --memory 500MB` on a large CSV file, against one Vowpal Wabbit pass over the same rows.

python benchmarks/streaming.py [--rows 8000000] [--folder KEEP_THE_FILES_HERE]

Both are timed as whole processes that save a model, the better of two runs. Each then predicts 200,000 other
rows. Vowpal Wabbit reads its own text format and has 2^22 weights, so that hardly any levels collide.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NUMBERS, CATEGORIES, LEVELS = 10, 8, 3000
HELD_OUT, BATCH = 200_000, 200_000


def write(stem, rows, seed):
    """The same rows as CSV and as Vowpal Wabbit's text. Half of the categories have a long tail."""
    import numpy as np
    import polars as pl

    truth, random = np.random.default_rng(0), np.random.default_rng(seed)
    slopes, effects = truth.normal(0, 0.3, NUMBERS), truth.normal(0, 0.4, (CATEGORIES, LEVELS))
    names = pl.Series([f"{level:04x}" for level in truth.permutation(1 << 16)[:LEVELS]])
    with open(f"{stem}.csv", "wb") as csv, open(f"{stem}.vw", "wb") as vw:
        for first in range(0, rows, BATCH):
            count = min(BATCH, rows - first)
            x = random.normal(size=(NUMBERS, count))
            codes = (LEVELS * random.random((CATEGORIES, count)) ** np.resize([[1], [4]], (8, 1))).astype(int)
            z = slopes @ x + np.take_along_axis(effects, codes, 1).sum(axis=0) - 1
            frame = pl.DataFrame(
                {"y": (z > random.logistic(size=count)).astype(int)}
                | {f"n{at}": (column * 10.0 ** (at % 3)).round(3) for at, column in enumerate(x)}
                | {f"c{at}": "v" + names.gather(column) for at, column in enumerate(codes)}
            )
            frame.write_csv(csv, include_header=not first)
            words = [pl.col("y") * 2 - 1, pl.lit("|")]
            words += [pl.format(f"n{at}:{{}}", f"n{at}") for at in range(NUMBERS)]
            words += [pl.format(f"c{at}={{}}", f"c{at}") for at in range(CATEGORIES)]
            frame.select(pl.concat_str(words, separator=" ")).write_csv(vw, include_header=False)


def table(folder, rows, seed):
    """Written by another process: a child's peak memory starts at its parent's."""
    stem = Path(folder, f"rows-{rows}-{seed}")
    if not stem.with_suffix(".vw").exists():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write, (stem, rows, seed))
    return stem


def process(*command):
    """Its seconds, its peak resident memory in MB, and what it printed."""
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", *map(str, command)], stdout=subprocess.PIPE) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, f"{command} failed"
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6, printed


def log_loss(chances, test):
    import math

    with open(f"{test}.vw") as rows:
        pairs = zip(chances, rows, strict=True)
        return -sum(math.log(1 - p if row[0] == "-" else p) for p, row in pairs) / HELD_OUT


def thalweg(train, test):
    fit = "fit", f"{train}.csv", "--target", "y", "--memory", "500MB", "--model", f"{train}.json", "--json"
    seconds, memory, printed = process("thalweg", *fit)
    lines = process("thalweg", "predict", f"{train}.json", f"{test}.csv")[2].splitlines()[1:]
    loss = log_loss((float(line.split(b",")[-1]) for line in lines), test)
    return seconds, memory, loss, json.loads(printed)["message"].partition(":")[0]


def vowpal_wabbit(train, test):
    common = "vowpalwabbit", "--quiet", "--loss_function", "logistic", "--link", "logistic"
    seconds, memory, _ = process(*common, "-d", f"{train}.vw", "-b", 22, "-f", f"{train}.weights")
    process(*common, "-d", f"{test}.vw", "-t", "-i", f"{train}.weights", "-p", f"{test}.chances")
    return (
        seconds,
        memory,
        log_loss(map(float, Path(f"{test}.chances").read_text().split()), test),
        "one pass",
    )


def race(folder, rows):
    test, small, large = table(folder, HELD_OUT, 2), table(folder, rows // 10, 1), table(folder, rows, 1)
    thalweg(small, test)  # the first run compiles
    print("| Rows | Tool | Time | Peak memory | Held-out log-loss | Note |\n|---|---|---|---|---|---|")
    results = []
    for count, train, tool in (
        (rows // 10, small, thalweg),
        (rows, large, thalweg),
        (rows, large, vowpal_wabbit),
    ):
        seconds, memory, loss, note = min(tool(train, test) for _ in range(2))
        results.append((seconds, memory))
        cells = f"{count:,}", tool.__name__, f"{seconds:.1f} s", f"{memory:.0f} MB", f"{loss:.5f}", note
        print("|", " | ".join(cells), "|", flush=True)
    (tenth, least), (ours, most), (theirs, _) = results
    print(f"\n{theirs / ours:.2f} times as fast as Vowpal Wabbit")
    print(
        f"ten times the rows take {ours / tenth:.1f} times as long, and {most / least:.2f} times the memory"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=8_000_000)
    parser.add_argument("--folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        race(args.folder or scratch, args.rows)
