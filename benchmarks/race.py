"""The default fit against the fastest peer, each to within 1e-6 of the optimal objective.

    python benchmarks/race.py [--search | --alone] [race | tuning | held-back | NAME ...]

First comes a search, on one thread and judged by processor time, so the machine needn't be idle. It tries
every peer from a loose tolerance down, and drops one that takes much longer than the fastest so far. Then
thalweg and the best few peers are timed side by side, on all cores. `--search` stops before that, and
`--alone` times only thalweg. The problems and the search's results are kept in the folder RACE_CACHE: delete
it to begin again.
"""

import argparse
import json
import math
import multiprocessing
import os
import signal
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import joblib
from common import Ratios, best_time
from problems import HELD_BACK, RACE, TUNING
from threadpoolctl import threadpool_limits

import thalweg as tw

CACHE = Path(os.environ.get("RACE_CACHE", Path(tempfile.gettempdir()) / "thalweg-race"))
GROUPS = {"race": RACE, "tuning": TUNING, "held-back": HELD_BACK}
ACCURACY = 1e-6
TOLERANCES = [10 ** (-half / 2) for half in range(2, 29)]
FINALISTS = 3
SLOWER = 1.2 * os.cpu_count()  # a peer that is this much slower on one thread can't win on all of them
LONGEST_FIT = 4.0  # seconds of processor time, until some peer has got there
FIRST_CALL = 0.4  # seconds more, for what a peer loads on first use
COMPILING = "skglm", "multi-core LIBLINEAR"  # these compile in every process
SETTLING = 0.1  # seconds in which the last entrant's idle threads stop spinning


def load(name):
    path = CACHE / f"{name}.joblib"
    if not path.exists():
        joblib.dump((RACE | TUNING | HELD_BACK)[name](), path)
    return joblib.load(path)


def ours(problem, **settings):
    kind = tw.Classifier if problem.loss == "logistic" else tw.Regressor
    model = kind(loss=problem.loss, alpha=problem.alpha, l1_ratio=float(problem.l1_share > 0), **settings)
    model.fit(problem.X, problem.y, sample_weight=problem.weight)
    return model.coef_, model.intercept_


def loosest_tolerance(problem, peer, goal, limit, pipe):
    """In a child process: send the peer's time and tolerance. A fit over the limit ends the process."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def attempt(tol):
        signal.setitimer(signal.ITIMER_PROF, limit + (FIRST_CALL if tol == TOLERANCES[0] else 0.02))
        began = time.thread_time()
        answer = peer(tol)
        seconds = time.thread_time() - began
        signal.setitimer(signal.ITIMER_PROF, 0)
        return seconds, problem.objective(*answer) <= goal

    # Strides of a hundred find a tolerance that is enough, and bisection then finds the loosest.
    too_loose, enough, at, found = -1, len(TOLERANCES), 0, None
    while too_loose < at < enough:
        seconds, reached = attempt(TOLERANCES[at])
        if reached:
            enough, found = at, seconds
        elif seconds > limit and at:
            return
        else:
            too_loose = at
        at = (too_loose + enough) // 2 if found else at + (4 if 5 * seconds < limit else 1)
    if found:
        pipe.send((min(found, attempt(TOLERANCES[enough])[0]) if found < 0.1 else found, TOLERANCES[enough]))


def search(name):
    """The objective to reach, and the fastest few peers with their tolerances."""
    path = CACHE / f"{name}.json"
    if path.exists():
        return json.loads(path.read_text())
    from peers import peers

    problem, context, results = load(name), multiprocessing.get_context("fork"), []
    goal = problem.objective(*ours(problem, tol=1e-10)) * (1 + ACCURACY)
    with threadpool_limits(1):
        for label, peer in peers(problem, threads=1).items():
            if label in COMPILING:
                peer(TOLERANCES[0])
            limit = SLOWER * min(results)[0] if results else LONGEST_FIT
            receiver, sender = context.Pipe(duplex=False)
            child = context.Process(target=loosest_tolerance, args=(problem, peer, goal, limit, sender))
            child.start()
            child.join()
            if receiver.poll():
                results.append((*receiver.recv(), label))
    results = [each for each in sorted(results)[:FINALISTS] if each[0] <= SLOWER * min(results)[0]]
    print(name, *(f"{label}: {seconds:.2g} s" for seconds, _, label in results), sep="; ", flush=True)
    path.write_text(json.dumps({"goal": goal, "finalists": {label: tol for _, tol, label in results}}))
    return search(name)


def timed(job):
    job()  # what a first call loads would use up the patience
    time.sleep(SETTLING)
    return best_time(job, repeats=200, patience=0.3, least=2)


def fastest_peer(problem, goal, finalists):
    from peers import peers

    entrants, best = peers(problem, os.cpu_count()), (math.inf, "none got there")
    for label, loosest in finalists.items():
        if label in COMPILING:
            entrants[label](TOLERANCES[0])
        for tol in (loosest, loosest / 3, loosest / 10):  # more threads may need a tighter one
            seconds, answer = timed(partial(entrants[label], tol))
            if problem.objective(*answer) <= goal:
                best = min(best, (seconds, f"{label}, tol={tol:.0e}"))
                break
    return best


def race(names):
    table = Ratios()
    for name in names:
        problem, found = load(name), search(name)
        seconds, answer = timed(partial(ours, problem))
        assert problem.objective(*answer) <= found["goal"], name
        theirs, peer = fastest_peer(problem, **found)
        table.add(name, seconds, peer, theirs)
    table.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=["race"])
    parser.add_argument("--search", action="store_true")
    parser.add_argument("--alone", action="store_true")
    arguments = parser.parse_args()
    single = [word for word in arguments.names if word not in GROUPS]
    groups = [list(GROUPS[word]) for word in arguments.names if word in GROUPS] + [single] * bool(single)
    names = [name for group in groups for name in group]
    warnings.simplefilter("ignore")
    CACHE.mkdir(exist_ok=True)
    if arguments.search:
        for name in names:
            search(name)
    elif arguments.alone:
        for name in names:
            seconds, _ = best_time(partial(ours, load(name)), repeats=200, patience=0.2, least=3)
            print(f"{name}: {1000 * seconds:.3g} ms", flush=True)
    else:
        for group in groups:
            race(group)
