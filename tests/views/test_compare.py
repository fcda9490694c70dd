import json
import time

import numba
import numpy as np
import pytest

import thalweg as tw
from thalweg.cli import main
from thalweg.views.outcomes import outcome_table

BOWL, START = "x^2 + 10*y^2", {"x": -4, "y": 1}
ON_THE_BOWL = ["compare", BOWL, "--start", "x=-4,y=1"]
FOUR = {"too small": "too_slow", "right": "converged", "bouncing": "oscillating", "diverging": "diverged"}
ROWS = np.random.default_rng(0).normal(size=(256, 3))
BATCHES = {"data": (ROWS, ROWS.sum(axis=1)), "batch_size": 16}


def mean_square(w, X, y):
    return np.mean((X @ w - y) ** 2)


def verdicts(comparison):
    return {label: run.verdict for label, run in comparison.items()}


@pytest.fixture
def line(tmp_path):
    path = tmp_path / "line.csv"
    path.write_text("[/b]x,y\n" + "".join(f"{x},{3 * x + 7 + (-1) ** (x // 2 + x)}\n" for x in range(12)))
    return str(path)


def test_each_method_runs_at_each_rate_as_it_would_alone():
    runs = tw.compare(
        BOWL, START, methods=["gd", tw.Momentum(0.5), "auto"], learning_rates=[0.01, 0.2], max_iter=9
    )
    assert runs.keys() == [
        *("gd, rate 0.01", "gd, rate 0.2"),
        *("Momentum(gamma=0.5), rate 0.01", "Momentum(gamma=0.5), rate 0.2", "auto"),
    ]
    np.testing.assert_allclose(runs["gd, rate 0.01"].x, [-4 * 0.98**9, 0.8**9])
    assert runs[1].verdict == "diverged" and runs[-1] is runs["auto"] is dict(runs)["auto"]
    header, first, *_ = (row.split() for row in str(runs).splitlines())
    assert header == ["run", "verdict", "rate", "steps", "seconds", "loss"]
    assert first[3:6] == ["too_slow", "0.01", "9"] and float(first[-1]) == pytest.approx(
        runs[0].fun, rel=1e-6
    )


def test_steps_are_those_needed_and_they_decide_the_winner(capsys):
    words = [
        "x^2 + 20*y^2",
        "--start",
        "x=-4,y=1",
        "--methods",
        "momentum,nesterov",
        "--learning-rates",
        "0.006",
    ]
    assert main(["compare", *words, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [run["iterations"] for run in result["runs"]] == [388, 388]
    assert [run["steps"] for run in result["runs"]] == [133, 113] and result["best"] == "nesterov"


def test_a_quick_run_to_a_worse_minimum_does_not_win():
    runs = tw.compare("(x^2 - 1)^2 + 0.5*x", {"x": 1.8}, methods=["gd", "momentum"], learning_rates=0.01)
    assert all(run.success for run in runs) and runs[0].nit < runs[1].nit and runs.winner == "momentum"


@pytest.mark.parametrize(
    ("rates", "sentence"),
    [
        ([2, 3], "There is no winner, because every run diverged."),
        ([1e-9, 3], "No run converged. The lowest loss, 0.9999998, belongs to “gd, rate 1e-09”."),
        (
            [0.25, 0.75],
            "The winners are “gd, rate 0.25” and “gd, rate 0.75”, which each reach the minimum in 10",
        ),
    ],
)
def test_a_comparison_with_no_single_winner_says_so(rates, sentence):
    assert sentence in str(tw.compare("x^2", {"x": 1}, learning_rates=rates, max_iter=50))


def test_a_run_during_which_a_kernel_was_compiled_is_timed_again():
    square, calls = numba.njit(lambda x: x * x), []

    def f(x):
        calls.append(time.perf_counter())
        return square(x[0])

    runs = tw.compare(f, [1.0], methods=["gd"], learning_rates=0.1, max_iter=2, tol=0)
    assert runs[0].seconds < time.perf_counter() - calls[1]  # the first call compiled


def test_by_default_every_method_runs():
    runs = tw.compare(lambda x: (x[0] - 3) ** 2, [0.0], jac=lambda x: 2 * (x - 3), max_iter=20)
    assert runs.keys() == ["auto", "gd", "adagrad", "momentum", "nesterov", "rmsprop", "adam"]
    assert all(run.fun < 9 for run in runs)


@pytest.mark.parametrize(("method", "stable"), [("gd", 2), ("momentum", 3.8), ("nesterov", 3.8 / 2.8)])
@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_four_rates_lie_round_the_limit_of_stability(method, stable, size):
    runs = tw.compare(f"{size}*(x^2 + 30*y^2)", START, methods=method)
    assert verdicts(runs) == FOUR
    small, right, bouncing, diverging = (run.learning_rate / (stable / (60 * size)) for run in runs)
    assert small < 0.01 < right <= 0.501 and 0.9 < bouncing < 1 < diverging < 1.5


def test_four_rates_follow_a_curvature_that_changes_along_the_path():
    runs = tw.compare("sqrt(1 + x^2) + y^2/20", {"x": 1, "y": 1}, methods="gd")
    # The limit is 5.7 at the start, but 2 at the minimum.
    assert [run.verdict for run in runs[:3]] == ["too_slow", "converged", "oscillating"]
    assert runs["diverging"].verdict == "diverged"


def test_a_rule_with_no_limit_is_not_said_to_diverge():
    runs = tw.compare(BOWL, START, methods="adagrad")
    assert runs.keys() == ["too small", "right", "10 times as large", "100 times as large"]
    assert (runs[0].verdict, runs[1].verdict) == ("too_slow", "converged")


@pytest.mark.filterwarnings("error")
def test_an_estimator_lends_its_settings_and_stays_unfitted():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(30, 2)), rng.normal(size=30), rng.uniform(1, 2, size=30)
    estimator = tw.Regressor(method="sgd", batch_size=5, alpha=0.1, max_iter=3, tol=0)
    runs = tw.compare(estimator, X, y, methods=["gd", "sgd"], learning_rates=0.1, sample_weight=weights)
    assert [run.history.step[-1] for run in runs] == [3, 18] and not hasattr(estimator, "run_")
    alone = estimator.set_params(learning_rate=0.1).fit(X, y, weights)
    np.testing.assert_array_equal(runs["sgd"].x, alone.run_.x)
    assert verdicts(tw.compare(tw.Regressor(method="gd"), X, y)) == FOUR


def test_ctrl_c_ends_the_whole_comparison():
    def interrupt(progress):
        raise KeyboardInterrupt

    for methods in ("gd", ["gd", "adam"]):
        assert [run.verdict for run in tw.compare(BOWL, START, methods=methods, callback=interrupt)] == [
            "stopped"
        ]
    assert len(tw.compare(BOWL, START, methods=["gd", "adam"], callback=lambda progress: True)) == 2
    on_batches = tw.compare(mean_square, np.zeros(3), **BATCHES, methods=["adam", "sgd"], callback=interrupt)
    assert verdicts(on_batches) == {"adam": "stopped"}


@pytest.mark.parametrize(
    "descend",
    [
        lambda: tw.minimize(BOWL, START, method="gd", learning_rate=0.11),
        lambda: tw.minimize(BOWL, START, method="gd", learning_rate=0.11, max_iter=100, restarts=2),
        lambda: tw.minimize(mean_square, np.zeros(3), **BATCHES, method="sgd", learning_rate=5),
    ],
)
def test_the_table_has_the_step_at_which_the_message_says_that_a_run_diverged(descend):
    run = descend()
    row = dict(zip(*outcome_table({"it": run}, timed=False), strict=True))
    assert run.message.startswith(f"diverged at step {row['steps']}:")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"methods": ["gd", "adma"]}, "Did you mean 'adam'"),
        ({"methods": []}, "methods must be one or more"),
        ({"learning_rates": [0.1, -1]}, "learning_rate must be"),
        ({"methods": "auto", "learning_rates": 0.1}, "contradicts"),
        ({"method": "gd", "methods": "adam"}, "not both"),
    ],
)
def test_a_mistake_is_named_before_any_run(settings, cause):
    with pytest.raises(tw.InputError, match=cause):
        tw.compare(lambda x: pytest.fail("it ran"), [1.0], **settings)


def test_the_command_prints_a_table_and_why_runs_failed(capsys):
    assert main([*ON_THE_BOWL, "--methods", "gd"]) == 0
    table, winner, *causes = capsys.readouterr().out.split("\n\n")
    assert all(
        label in row and verdict in row
        for row, (label, verdict) in zip(table.split("\n")[1:], FOUR.items(), strict=True)
    )
    assert winner == "The winner is “right”, which reaches the minimum in 66 steps."
    assert "best 24.13, last 2.16e+07" in table
    assert len(causes) == 3 and "the rate 0.11 is above 0.1" in causes[-1]


def test_a_rate_called_near_the_limit_is_near_it_even_where_nothing_bounces():
    runs = tw.compare("x^2", {"x": 0}, methods="gd")
    assert runs["near the limit"].learning_rate == pytest.approx(1, rel=1e-3)


def test_the_command_gives_json_and_fails_only_if_every_run_does(capsys):
    methods = "gd, adam:beta1=0.8,beta2=0.9,momentum:gamma=0.5"
    assert (
        main([*ON_THE_BOWL, "--methods", methods, "--learning-rates", "0.01", "--max-iter", "1", "--json"])
        == 1
    )
    result = json.loads(capsys.readouterr().out)
    assert [run["label"] for run in result["runs"]] == [
        "gd",
        "adam:beta1=0.8,beta2=0.9",
        "momentum:gamma=0.5",
    ]
    assert result["runs"][0]["parameters"] == pytest.approx({"x": -3.92, "y": 0.8})
    assert (result["best"], result["verdict"]) == ("gd", "too_slow") and result["message"]


def test_the_command_compares_on_a_table(line, capsys):
    assert (
        main(["compare", line, "--target", "y", "--methods", "auto,gd,sgd", "--batch-size", "4", "--json"])
        == 0
    )
    x, y = np.loadtxt(line, delimiter=",", skiprows=1).T
    expected = dict(zip(["[/b]x", "intercept"], np.polyfit(x, y, 1), strict=True))
    for run in json.loads(capsys.readouterr().out)["runs"]:
        assert run["parameters"] == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([BOWL], "--start x=1,y=1"),
        (["x", "+", "y", "--start", "x=1,y=1"], "one formula"),
        (["absent.csv", "--target", "y"], "absent.csv"),
        (["absent.csv"], "absent.csv"),
        ([*ON_THE_BOWL[1:], "--target", "y"], "--target is not for a formula"),
        (["absent.csv", "--target", "y", "--bounds", "x=0:1"], "--bounds is not for a table"),
        ([*ON_THE_BOWL[1:], "--learning-rates", "0.1,fast"], "'fast'"),
    ],
)
def test_bad_usage_gets_one_message(words, cause, capsys):
    assert main(["compare", *words]) == 2
    output = capsys.readouterr()
    assert cause in output.err and output.err.count("\n") == 1 and not output.out
