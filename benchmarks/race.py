"""The default fit against the fastest peer, each to within 1e-6 of the optimal objective.

    python benchmarks/race.py [race | others | NAME ...]

Every peer is tried from a loose tolerance down, and timed at the first that gets there. It runs in a
child process, and is dropped once a fit takes much longer than the fastest peer so far.
"""

import multiprocessing
import os
import sys
import time
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from common import Ratios, best_time
from problems import OTHERS, RACE
from sklearn import linear_model as sk

import thalweg as tw

TOLERANCES = [10.0**-power for power in np.arange(1, 13, 0.5)]


def ours(problem):
    kind = tw.Classifier if problem.loss == "logistic" else tw.Regressor
    model = kind(loss=problem.loss, alpha=problem.alpha, l1_ratio=float(problem.l1_share > 0))
    return lambda: model.fit(problem.X, problem.y, sample_weight=problem.weight)


def peers(problem):
    """Each peer's name, and a function from a tolerance to its estimator. The likeliest come first."""
    import cyanure.estimators as cyanure
    import glum
    import skglm
    import snapml

    alpha, l1, total = problem.alpha, problem.l1_share > 0, problem.total
    many, narrow = problem.loss == "logistic" and problem.y.max() > 1, problem.X.shape[1] < 5000
    found, long = {}, {"max_iter": 10_000}
    if problem.loss == "logistic":
        solvers = ["liblinear", "saga"] if l1 else ["newton-cg", "lbfgs", "saga", "sag"]
        if not l1 and problem.X.shape[1] * (problem.y.max() + 1) < 4000:
            solvers.insert(0, "newton-cholesky")
        for solver in solvers + ["liblinear"] * (not l1 and not many):
            # liblinear penalises its intercept, less so the larger its column is.
            more = {"intercept_scaling": 100 if l1 else 10} if solver == "liblinear" else {}
            settings = {"C": 1 / (alpha * total), "l1_ratio": float(l1), "solver": solver, **more, **long}
            found[solver] = lambda tol, settings=settings: sk.LogisticRegression(tol=tol, **settings)
        if l1:
            found["skglm"] = lambda tol: skglm.SparseLogisticRegression(alpha, tol=tol)
        if not many:
            settings = {
                "regularizer": alpha * total,
                "penalty": "l1" if l1 else "l2",
                "n_jobs": os.cpu_count(),
            }
            found["Snap ML"] = lambda tol: snapml.LogisticRegression(
                fit_intercept=True, dual=not l1, tol=tol, **settings, **long
            )
    elif problem.loss == "poisson":
        for solver in ("newton-cholesky", "lbfgs"):
            found[solver] = lambda tol, solver=solver: sk.PoissonRegressor(
                alpha=alpha, solver=solver, tol=tol, **long
            )
    elif l1:
        found["Lasso"] = lambda tol: sk.Lasso(alpha, tol=tol, **long)
        if problem.X.shape[0] > problem.X.shape[1]:
            found["Lasso, precompute"] = lambda tol: sk.Lasso(alpha, tol=tol, precompute=True, **long)
        found["skglm"] = lambda tol: skglm.Lasso(alpha, tol=tol)
    else:
        for solver in ["cholesky"] * (not sp.issparse(problem.X)) + ["sparse_cg", "lsqr"]:
            found[f"Ridge {solver}"] = lambda tol, solver=solver: sk.Ridge(
                alpha * total, solver=solver, tol=tol, **long
            )
    if not many and (narrow or (l1 and not sp.issparse(problem.X))):
        family = {"logistic": "binomial", "squared": "normal"}.get(problem.loss, problem.loss)
        found["glum"] = lambda tol: glum.GeneralizedLinearRegressor(
            family=family, alpha=alpha, l1_ratio=float(l1), gradient_tol=tol
        )
    if problem.loss != "poisson":
        loss = "multiclass-logistic" if many else "logistic"
        kind = cyanure.Regression if problem.loss == "squared" else partial(cyanure.Classifier, loss=loss)
        found["cyanure"] = lambda tol: kind(
            penalty="l1" if l1 else "l2",
            lambda_1=alpha,
            fit_intercept=True,
            tol=tol,
            verbose=False,
        )
    return found


def objective_of(problem, model):
    coef = np.asarray(model.coef_)
    return problem.objective(coef if coef.shape[-1] == problem.X.shape[1] else coef.T, model.intercept_)


def _serve(name, pipe):
    """In a child process: fit the peer and tolerance that are asked for, and send time and objective."""
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    problem = (RACE | OTHERS)[name]()
    entrants = peers(problem)
    weight = {} if problem.weight is None else {"sample_weight": problem.weight}
    if "skglm" in entrants:
        entrants["skglm"](1e-2).fit(problem.X, problem.y)  # it compiles at every start
    pipe.send(list(entrants))
    while True:
        peer, tol = pipe.recv()
        began = time.perf_counter()
        try:
            model = entrants[peer](tol).fit(problem.X, problem.y, **weight)
            pipe.send((time.perf_counter() - began, objective_of(problem, model)))
        except Exception as error:
            print(f"{peer} failed on {name}: {error}", file=sys.stderr)
            pipe.send(None)


class Arena:
    def __init__(self, name):
        self.name = name
        self.open()

    def open(self):
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.child = context.Process(target=_serve, args=(self.name, theirs), daemon=True)
        self.child.start()
        self.entrants = self.pipe.recv()

    def ask(self, peer, tol, patience):
        if not self.child.is_alive():
            self.open()
        self.pipe.send((peer, tol))
        if self.pipe.poll(patience):
            return self.pipe.recv()
        self.close()
        return None

    def close(self):
        self.child.kill()
        self.child.join()


def fastest_peer(name, goal):
    arena, best = Arena(name), (np.inf, "none got there")
    for peer in arena.entrants:
        for tol in TOLERANCES:
            answer = arena.ask(peer, tol, patience=min(20, 3 * best[0] + 2))
            if answer is None or (answer[0] > 1.5 * best[0] + 0.05 and tol < TOLERANCES[0]):
                break
            if answer[1] <= goal:
                again = [arena.ask(peer, tol, 30) for _ in range(int(np.clip(2 / answer[0], 1, 20)))]
                best = min(
                    best, (min(each[0] for each in [answer, *again] if each), f"{peer}, tol={tol:.0e}")
                )
                break
    arena.close()
    return best


def main(names):
    table = Ratios()
    for name in names:
        problem = (RACE | OTHERS)[name]()
        job = ours(problem)
        job()
        seconds, model = best_time(job, repeats=20)
        reached = objective_of(problem, model)
        optimum = objective_of(problem, model.set_params(tol=1e-10).fit(problem.X, problem.y, problem.weight))
        assert reached <= optimum * (1 + 1e-6), (name, reached, optimum)
        theirs, peer = fastest_peer(name, optimum * (1 + 1e-6))
        table.add(name, seconds, peer, theirs)
    table.finish()


if __name__ == "__main__":
    groups = {"race": RACE, "others": OTHERS}
    main([name for word in sys.argv[1:] or ["race"] for name in groups.get(word, [word])])
