"""Seeded trials on random input. THALWEG_FUZZ=50 runs fifty times as many."""

import copy
import os
import time
import traceback
import warnings
from random import Random

import pytest

from thalweg import InputError

MOST_SECONDS = float(os.environ.get("THALWEG_FUZZ_SECONDS", "inf"))
"""Of CPU time in one trial, to look for slow inputs once the kernels are compiled."""
ODD_VALUES = [None, True, 0, -1, 1, 2, 10**9, 10**400, 0.5, -1e308, float("nan"), float("inf")]
ODD_VALUES += ["", "x", "1", "(", "\ud800", [], [[]], [None], [0], ["x"], {}, {"x": 1}]


def fuzz(count, make, check):
    """Call `check(make(random))` so many times, and return how many inputs were accepted.

    Any error but an `InputError` is a fault. The failure lists one input for each place that raised.
    """
    faults, accepted = {}, 0
    for seed in range(int(count * float(os.environ.get("THALWEG_FUZZ", 1)))):
        given, began = make(Random(seed)), time.process_time()
        try:
            with warnings.catch_warnings(action="ignore"):
                check(given)
            accepted += 1
        except InputError:
            pass
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a panic in a Rust library is no Exception
            frames = traceback.extract_tb(error.__traceback__)
            place = next((each for each in frames[::-1] if "/thalweg/" in each.filename), frames[-1])
            where = f"{place.filename.rpartition('thalweg/')[2]}:{place.lineno} {type(error).__name__}"
            faults.setdefault(where, f"{ascii(str(error)):.300}\n    seed {seed}: {given!a:.400}")
        if (seconds := time.process_time() - began) > MOST_SECONDS:
            faults[f"seed {seed}"] = f"{seconds:.1f} s for {given!a:.400}"
    if faults:
        pytest.fail("\n".join(f"{where}: {what}" for where, what in faults.items()), pytrace=False)
    return accepted


def garbled(random, text, pieces):
    """Text or bytes after a few edits. Each replaces a short run by one of `pieces`, or by nothing."""
    for _ in range(random.choice([1, 1, 2, 4])):
        at = random.randrange(len(text) + 1)
        text = text[:at] + random.choice([*pieces, text[:0]]) + text[at + random.choice([0, 0, 1, 3]) :]
    return text


def places(tree, path=()):
    """The path to each value in a JSON document, but for the middle of a long list."""
    keys = list(tree) if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else []
    for key in keys if isinstance(tree, dict) or len(keys) < 9 else [0, len(keys) - 1]:
        yield (*path, key)
        yield from places(tree[key], (*path, key))


def changed(tree, path, value):
    """A copy with another value at `path`: `...` removes it, and "twice" doubles a list or a text."""
    parent = tree = copy.deepcopy(tree)
    for key in path[:-1]:
        parent = parent[key]
    if value is ...:
        del parent[path[-1]]
    elif value == "twice" and isinstance(parent[path[-1]], list | str):
        parent[path[-1]] *= 2
    else:
        parent[path[-1]] = value
    return tree


def change_in(random, tree):
    """The arguments of `changed` for one random change of a value, a type or a size."""
    return random.choice(list(places(tree))), random.choice([*ODD_VALUES, ..., ..., "twice", "twice"])
