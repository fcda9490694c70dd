import pickle
import re
import time
import warnings

import matplotlib
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.text import Text
from PIL import Image
from scipy import sparse

import thalweg as tw
from thalweg.core.text import numeral
from thalweg.views import lettering
from thalweg.views.grid import measure_grid
from thalweg.views.runs import thinned

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error:constrained_layout")
BOWL, START = "x^2 + 10*y^2", {"x": -4, "y": 1}
AWKWARD = ["<script>x()</script>", r"cost $\nope{$ [/b]"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def descend(rate, steps=30, formula=BOWL, start=START):
    return tw.minimize(formula, start, method="gd", learning_rate=rate, max_iter=steps)


def line(ax, label):
    (found,) = [each for each in ax.lines if each.get_label().startswith(label)]
    return found.get_xydata()


def words(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.figure.findobj(Text)]


def within(ax, point):
    return ax.get_xlim()[0] < point[0] < ax.get_xlim()[1] and ax.get_ylim()[0] < point[1] < ax.get_ylim()[1]


def test_contour_shows_the_path_its_start_and_the_marks():
    run = descend(0.04)
    mine = pyplot.subplots()[1]
    ax = tw.plot.contour(run, ax=mine, marks={"far": (3, 2), "named": {"y": -1, "x": 1}})
    assert ax is mine and (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("x", "y", "")
    np.testing.assert_array_equal(line(ax, "gd"), run.history.x)
    assert line(ax, "start").tolist() == [[-4, 1]] and line(ax, "named").tolist() == [[1, -1]]
    assert all(within(ax, point) for point in [*run.history.x, (3, 2), (1, -1)])


def test_the_grids_best_point_owes_nothing_to_the_run():
    run = tw.minimize("(x^2 - 1)^2 + 0.5*x + y^2", {"x": 1.5, "y": 1}, method="gd", learning_rate=0.02)
    ax = tw.plot.contour(run, xlim=(-2, 2), ylim=(-2, 2), resolution=41)
    assert run.x[0] > 0 and ax.get_xlim() == (-2, 2)
    np.testing.assert_allclose(line(ax, "grid's best"), [[-1.1, 0]], atol=1e-12)


def test_the_grids_best_point_is_not_marked_on_the_maps_edge():
    assert "grid's best" not in words(tw.plot.contour(descend(0.04), xlim=(-5, -1), ylim=(-2, 2)))


def test_levels_can_be_set():
    assert measure_grid(descend(0.04), levels=[9, 1, 4]).levels.tolist() == [1, 4, 9]
    assert len(measure_grid(descend(0.04), levels=5).levels) == 6


@pytest.mark.parametrize("rate", [0.105, 0.5, 1e6])
def test_a_run_that_diverged_leaves_a_map_of_the_start_and_the_minimum(rate):
    run = descend(rate, 1000)
    ax = tw.plot.contour(run)
    assert run.verdict == "diverged" and within(ax, (-4, 1)) and within(ax, (0, 0))
    assert np.ptp(ax.get_xlim()) < 30 and np.ptp(ax.get_ylim()) < 30
    assert [within(ax, point) for point in line(ax, "gd")].count(False) == 1


def test_a_crawl_is_shown_beside_the_minimum_that_it_missed():
    assert within(tw.plot.contour(descend(1e-5)), (0, 0))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(-6, 6), st.integers(-6, 6), st.sampled_from([0, 1e3, -1e6]))
def test_ranges_and_levels_follow_the_units(x_power, y_power, offset):
    x_unit, y_unit = 10.0**x_power, 10.0**y_power
    run = tw.minimize(f"(x/{x_unit} - 1)^2 + (y/{y_unit} - 1)^2 + {offset}", {"x": 3 * x_unit, "y": -y_unit})
    grid = measure_grid(run)
    assert (np.ptp(grid.box, axis=0) / [x_unit, y_unit] < 20).all()
    assert grid.contains(run.history.x).all()
    bands = np.histogram(grid.losses, grid.levels)[0] / grid.losses.size
    assert bands.min() > 0 and bands.max() < 0.3


def test_a_slanting_valley_a_million_times_longer_than_wide_uses_every_level():
    grid = measure_grid(descend(1e-13, formula="1e12*(x - y)^2 + (x + y)^2", start={"x": 2, "y": 1}))
    bands = np.histogram(grid.losses, grid.levels)[0] / grid.losses.size
    assert bands.min() > 0.005 and bands.max() < 0.3


def test_a_path_in_many_dimensions_admits_to_being_a_projection():
    scales = np.arange(1, 6) ** 2
    run = tw.minimize(
        lambda x: scales @ (x - 1) ** 2, np.zeros(5), method="momentum", learning_rate=0.01, max_iter=80
    )
    variances = np.linalg.eigvalsh(np.cov(run.history.x.T))
    by_column = run.history.x.var(axis=0)
    for pair, share in [(None, variances[-2:].sum()), ((0, "x[3]"), by_column[[0, 3]].sum() * 81 / 80)]:
        for draw in (tw.plot.contour, tw.plot.surface):
            title = " ".join(draw(run, pair=pair, resolution=11).get_title().split())
            assert "projection" in title
            assert f"{share / variances.sum():.1%} of the path's variance" in title
    ax = tw.plot.contour(run, pair=(0, 3), resolution=11)
    np.testing.assert_allclose(line(ax, "momentum"), run.history.x[:, [0, 3]])


def test_the_surface_carries_the_path_at_its_losses():
    run = descend(0.04)
    ax = tw.plot.surface(run)
    (path,) = [each for each in ax.lines if each.get_label() == "gd"]
    np.testing.assert_allclose(path.get_data_3d(), [*run.history.x.T, run.history.loss])


def test_one_variable_is_a_curve_with_the_steps_on_it():
    run = descend(0.2, formula="(x - 3)^2", start={"x": 0})
    ax = tw.plot.surface(run)
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, (x - 3) ** 2)
    np.testing.assert_allclose(line(ax, "gd"), np.column_stack([run.history.x, run.history.loss]))


@pytest.mark.parametrize(
    ("formula", "start"),
    [
        ("x^2 + y^2", {"x": 0, "y": 0}),
        ("0*x + 0*y + 1", {"x": 1, "y": 1}),
        ("x + y", {"x": 0, "y": 0}),
        ("x^3", {"x": -1}),
        ("-exp(x) + y^2 + z^2", {"x": 1, "y": 1, "z": 1}),
        ("x - log(x) + sqrt(y)*(y - 2)", {"x": 5, "y": 0.1}),
        ("(x - 1e9)^2 + (y - 1e-9)^2*1e18 + 1e10", {"x": 1e9 + 1, "y": 0}),
    ],
)
def test_awkward_landscapes_can_be_drawn(formula, start):
    run = tw.minimize(formula, start)
    for ax in (tw.plot.contour(run, resolution=21), tw.plot.surface(run, resolution=21), tw.plot.loss(run)):
        assert words(ax) and np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_the_loss_curve_shows_convergence_above_a_large_constant():
    run = tw.minimize(f"{BOWL} + 1000", START, method="gd", learning_rate=0.05)
    ax = tw.plot.loss(run)
    assert ax.get_yscale() == "symlog" and "above the lowest, 1,000" in ax.get_ylabel()
    np.testing.assert_allclose(line(ax, "gd")[:50, 1], run.history.loss[:50] - 1000, rtol=1e-6)
    assert tw.plot.loss(run, scale="linear").get_ylabel() == "loss"


def test_a_loss_of_zero_is_drawn_at_zero():
    ax = tw.plot.loss(tw.minimize("(x - 3)^2 + 1", {"x": 0}, method="gd", learning_rate=0.4))
    assert line(ax, "gd")[-1, 1] == 0 and ax.get_yticks()[0] == 0 and ax.get_ylim()[0] < 0
    one_step = tw.plot.loss(tw.Regressor().fit([[0], [1], [2]], [0, 2, 1]))
    assert one_step.get_yscale() == "linear"
    np.testing.assert_allclose(line(one_step, "auto")[[0, -1], 1], [1 / 3, 1 / 4])


def test_the_steps_go_by_logs_only_where_the_action_is_all_at_the_start():
    assert tw.plot.loss(descend(0.04, 150)).get_xscale() == "linear"
    crawl = descend(1e-6, 5000, "x^2 + 200000*y^2")
    assert tw.plot.loss(crawl).get_xscale() == "symlog"


def test_ground_that_is_out_of_bounds_is_named():
    run = tw.minimize(BOWL, START, bounds={"y": (0.5, 2)})
    assert "undefined or out of bounds" in words(tw.plot.contour(run))
    assert "undefined or out of bounds" not in words(tw.plot.contour(descend(0.04)))


def test_a_fixed_parameter_takes_no_side_of_the_map():
    run = tw.minimize("(x - c)^2 + (y - 1)^2", {"x": 0, "c": 3, "y": 0}, fixed=["c"])
    ax = tw.plot.contour(run)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("x", "y", "")
    np.testing.assert_allclose(line(ax, "grid's best"), [[3, 1]], atol=0.05)
    assert tw.plot.contour(tw.minimize(BOWL, START, fixed=["x"])).get_ylabel() == "loss"
    many = tw.minimize("(x - c)^2 + y^4 + (z - y)^2", {"x": 0, "c": 0.3, "y": 1, "z": 2}, fixed=["c"])
    assert not np.isnan(measure_grid(many).losses).any()


def test_a_run_with_no_minimum_is_mapped_round_its_start():
    ax = tw.plot.contour(tw.minimize("x^3", {"x": -1}))
    assert np.ptp(ax.get_xlim()) < 100 and within(ax, (-1, -1))


def test_a_path_that_leaves_the_surface_ends_on_its_edge():
    ax = tw.plot.surface(descend(1e3), xlim=(-5, 5), ylim=(-2, 2))
    (path,) = [each for each in ax.lines if each.get_label() == "gd"]
    # The step is along (8, -20), and the edge is 3 below the start.
    np.testing.assert_allclose(np.transpose(path.get_data_3d()), [[-4, 1, 26], [-2.8, -2, 2.8**2 + 40]], 2e-3)


def test_a_costly_function_gets_a_coarse_map(monkeypatch):
    calls = []
    run = tw.minimize(lambda x: calls.append(x) or x @ x, [1, 2], method="gd", learning_rate=0.1, max_iter=3)
    calls.clear()
    monkeypatch.setattr(time, "perf_counter", lambda: len(calls))  # a second for each
    measure_grid(run)
    assert len(calls) < 200


@pytest.mark.parametrize("classes", [["ash", "elm", "oak"], [1, 2, 3]])
def test_coefficients_bear_their_classes_names(classes):
    X = np.random.default_rng(0).normal(size=(60, 3))
    shown = words(tw.plot.coefficients(tw.Classifier().fit(X, np.array(classes)[X.argmax(1)])))
    assert {f"class {classes[0]}: x0", f"class {classes[2]}: x2"} <= set(shown)
    assert not any("intercept" in each for each in shown)


@pytest.mark.parametrize(
    ("number", "written"), [(123_456.7, "123,500"), (-0.0, "0"), (-2.5e-7, "−2.5e−7"), (3e12, "3e12")]
)
def test_numbers_are_written_for_the_eye(number, written):
    assert numeral(number, 4) == written


def test_a_blow_up_does_not_flatten_the_other_curves():
    ax = tw.plot.loss([descend(0.04), descend(1e5)])
    assert ax.get_ylim()[1] < 1e6
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["gd, rate 0.04", "gd, rate 100000"]


def test_plots_laid_over_each_other_take_new_colours():
    ax = tw.plot.parameter(descend(0.04), "y")
    tw.plot.parameter(descend(0.01), "y", ax=ax)
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    np.testing.assert_allclose(ax.lines[1].get_ydata(), 0.8 ** np.arange(31))


def test_thinning_keeps_the_ends_and_a_zigzag():
    history = tw.minimize(BOWL, START, method="gd", learning_rate=0.1, max_iter=20_000, tol=0).history
    steps, _, x = thinned(history, 200)
    assert len(steps) < 210 and (steps[0], steps[-1]) == (0, history.step[-1])
    assert np.count_nonzero(np.diff(np.sign(x[:, 1]))) > 90


def test_fit_draws_the_line_and_the_curve():
    x = np.arange(10.0)
    drawn = line(tw.plot.fit({"line": tw.Regressor().fit(x[:, None], 3 * x + 7)}), "line")
    np.testing.assert_allclose(drawn[:, 1], 3 * drawn[:, 0] + 7)
    run = tw.minimize("y ~ a*exp(-k*t)", {"a": 1, "k": 1}, data={"t": x, "y": 5 * np.exp(-0.3 * x)})
    ax = tw.plot.fit({"curve": run})
    np.testing.assert_allclose(line(ax, "curve")[:, 1], 5 * np.exp(-0.3 * line(ax, "curve")[:, 0]), rtol=1e-6)
    assert (ax.get_xlabel(), ax.get_ylabel(), len(line(ax, "data"))) == ("t", "y", 10)


def test_fit_draws_the_decision_boundary():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    model = tw.Classifier().fit(X, np.where(X @ [1, 2] + rng.normal(size=200) > 0, "yes", "_no"))
    ax = tw.plot.fit(model)
    boundary = ax.collections[-1].get_paths()[0].vertices
    assert len(boundary) > 100 and np.abs(model.decision_function(boundary)).max() < 1e-9
    assert {"yes", "_no"} <= set(words(ax))


def test_many_columns_give_predicted_against_actual_and_the_coefficients():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 3))
    y = X @ [1, -5, 2] + 100 + rng.normal(size=50)
    model = tw.Regressor().fit(X, y)
    ax = tw.plot.fit({"model": model})
    drawn = line(ax, "model")
    np.testing.assert_allclose(drawn[drawn[:, 0].argsort(), 1], model.predict(X)[y.argsort()])
    widths = [bar.get_width() for bar in ax.figure.axes[1].patches]
    np.testing.assert_allclose(widths, (model.coef_ * X.std(axis=0))[[1, 2, 0]])
    classifier = tw.Classifier().fit(X, y > 100)
    right = np.count_nonzero(classifier.predict(X) & (y > 100))
    assert tw.plot.fit(classifier).texts[-1].get_text() == str(right)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_of_one_column_shows_its_probabilities(classes):
    rng = np.random.default_rng(0)
    y = np.arange(60) % classes
    model = tw.Classifier().fit((y + rng.normal(size=60))[:, None], y)
    curves = [each.get_xydata() for each in tw.plot.fit(model).lines if len(each.get_xdata()) > 60]
    np.testing.assert_allclose(np.transpose(curves)[1], model.predict_proba(curves[0][:, :1]))


@pytest.mark.parametrize("labels", [None, 3])
def test_a_models_map_and_coefficients_owe_nothing_to_the_units(labels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3)) @ rng.normal(size=(3, 3))
    y = X @ [1, -5, 2] + rng.normal(size=80)
    kind, y = (tw.Classifier, np.digitize(y, [-1, 1])) if labels else (tw.Regressor, y)
    drawn = []
    for columns in (X, X * [1e-4, 1e3, 1] + [0, 5e3, 7]):
        model = kind(method="momentum", learning_rate=0.05, max_iter=20, tol=0).fit(columns, y)
        grid = measure_grid(model, resolution=5)
        np.testing.assert_allclose(grid.plane.losses(grid.plane.project(model.run_.x)[None]), model.run_.fun)
        bars = [bar.get_width() for bar in tw.plot.coefficients(model).patches]
        drawn.append(np.hstack([grid.losses.ravel(), grid.box.ravel(), bars]))
    np.testing.assert_allclose(*drawn, rtol=1e-6)


def test_one_runs_leap_does_not_shrink_the_others_to_a_dot():
    leaper = tw.minimize(BOWL, START, method="adagrad", learning_rate=300)
    assert leaper.success and within(tw.plot.contour(leaper, resolution=5), (296, -299))
    assert np.ptp(tw.plot.contour([descend(0.04), leaper], resolution=5).get_xlim()) < 10


def test_a_fit_with_offsets_is_drawn_with_them():
    x, offset = np.random.default_rng(0).normal(size=(2, 30))
    model = tw.Regressor().fit(x[:, None], 2 * x + offset, offset=offset)
    actual, predicted = line(tw.plot.fit({"model": model}), "model").T
    np.testing.assert_allclose(predicted, actual)


def test_a_picture_of_a_sample_says_so():
    X = np.random.default_rng(0).normal(size=(200_000, 1))
    run = tw.Regressor().fit(X, X[:, 0]).run_
    for ax in (tw.plot.contour(run, resolution=5), tw.plot.fit(run)):
        assert "of 200,000 rows" in ax.get_title()


@pytest.mark.parametrize("draw", ["contour", "surface", "coefficients"])
def test_names_stay_text(draw):
    run = descend(0.04)
    run.names = AWKWARD
    shown = words(getattr(tw.plot, draw)({"$a_$\x1b": run, "other": run}))
    assert set(AWKWARD) <= set(shown) and r"$a_$\x1b" in shown


def test_chinese_names_are_set_in_a_font_that_has_them():
    if lettering.lacks_font("密度"):
        pytest.skip("no Chinese font is installed")
    run = descend(0.04)
    run.names = ["密度", "含糖率"]
    with warnings.catch_warnings(action="error"):
        assert "密度" in words(tw.plot.contour(run))


def test_with_no_such_font_one_note_says_what_to_install(monkeypatch):
    monkeypatch.setattr(lettering, "_family_with", lambda character: None)
    lettering._say_what_to_install.cache_clear()
    run = descend(0.04)
    run.names = ["密度", "含糖率"]
    with pytest.warns(UserWarning, match="Noto Sans CJK") as notes:
        assert r"\u5bc6\u5ea6" in words(tw.plot.contour(run)) + words(tw.plot.surface(run))
    assert len(notes) == 1


def test_an_animation_advances(tmp_path):
    ax = tw.plot.animate([descend(0.04), descend(0.09)], tmp_path / "paths.gif", frames=10)
    with Image.open(tmp_path / "paths.gif") as film:
        first = np.asarray(film.convert("RGB"), dtype=int)
        film.seek(film.n_frames - 1)
        last = np.asarray(film.convert("RGB"), dtype=int)
        assert film.n_frames == 10
    orange = [np.count_nonzero(np.abs(frame - [213, 94, 0]).sum(axis=2) < 40) for frame in (first, last)]
    assert orange[1] > orange[0] + 500 and len(line(ax, "gd, rate 0.04")) == 31


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda run: tw.plot.contour(run, pair=("x", "why")), "unknown parameter 'why'"),
        (lambda run: tw.plot.contour(run, pair=("x", "x")), "two different"),
        (lambda run: tw.plot.contour(run, xlim=(2, 1)), "xlim must be"),
        (lambda run: tw.plot.contour(run, levels=0), "levels must be"),
        (lambda run: tw.plot.contour(run, marks={"a": (1, 2, 3)}), "the mark 'a'"),
        (lambda run: tw.plot.contour([run, tw.minimize("x^2", {"x": 1})]), "different"),
        (lambda run: tw.plot.contour(pickle.loads(pickle.dumps(run))), "saved run"),
        (lambda run: tw.plot.surface(run, ax=pyplot.gca()), "projection='3d'"),
        (lambda run: tw.plot.fit(run), "fitted no data"),
        (lambda run: tw.plot.loss([]), "no run"),
        (lambda run: tw.plot.loss(tw.Regressor()), "fitted estimator"),
        (lambda run: tw.plot.animate(run, "paths.mp4"), ".gif"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(tw.InputError, match=re.escape(message)):
        mistake(descend(0.04))


def test_a_misspelt_option_is_named(tmp_path):
    run, said = descend(0.01), "unknown option 'level'. Did you mean 'levels'"
    for draw in (tw.plot.contour, tw.plot.surface):
        with pytest.raises(tw.InputError, match=said):
            draw(run, level=3)
    for write in (tw.plot.animate, tw.report):
        with pytest.raises(tw.InputError, match=said):
            write(run, tmp_path / "picture.gif", level=3)


def bar_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_the_bars_say_when_they_leave_a_parameter_out_and_only_then():
    run = tw.minimize(lambda x: np.sum((x - [1, 2, 3]) ** 2), np.zeros(3))
    assert "top 2 of 3" in tw.plot.coefficients(run, most=2).get_title()
    X = np.random.default_rng(0).normal(size=(60, 2))
    three_classes = tw.Classifier().fit(X, np.arange(60) % 3)
    assert "top" not in tw.plot.coefficients(three_classes, most=6).get_title()


def test_a_saved_models_bars_have_names_and_no_intercept(tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = tw.Regressor().fit(pl.DataFrame(X, ["a", "b"]), X @ [1, 2] + 100)
    model.save(tmp_path / "model.json")
    for saved in (tw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert bar_names(tw.plot.coefficients(saved)) == ["b", "a"]


def test_a_wide_sparse_stream_keeps_no_rows_and_its_pictures_allow_for_that(tmp_path):
    rng, model = np.random.default_rng(0), tw.Classifier()
    for rows in (400, 10):
        X = sparse.random_array((rows, 50_000), density=1e-4, format="csr", rng=rng)
        model.partial_fit(X, np.ones(rows, int), classes=[0, 1])
    assert model.run_.landscape is None
    assert "intercept" not in bar_names(tw.plot.coefficients(model))
    for plot in (tw.plot.contour, tw.plot.fit):
        with pytest.raises(tw.InputError, match="partial_fit"):
            plot(model)
    tw.report(model, tmp_path / "page.html")
    assert "There is no map" in (tmp_path / "page.html").read_text("utf-8")


def test_a_confusion_matrix_counts_a_weight_as_copies():
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(90, 4)), rng.integers(0, 4, 90)
    y = (X[:, :3] + rng.normal(size=(90, 3))).argmax(axis=1)
    weighted = tw.plot.fit(tw.Classifier().fit(X, y, sample_weight=weight))
    copied = tw.plot.fit(tw.Classifier().fit(X.repeat(weight, axis=0), y.repeat(weight)))
    counts = [[int(text.get_text()) for text in ax.texts] for ax in (weighted, copied)]
    assert counts[0] == counts[1] and sum(counts[0]) == weight.sum()
    np.testing.assert_allclose(weighted.images[0].get_array(), copied.images[0].get_array())


def test_a_confusion_matrix_does_not_count_the_classes_weights():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 4))
    y = (X[:, :3] + [1, 0, -1] + rng.normal(size=(90, 3))).argmax(axis=1)
    model = tw.Classifier(class_weight={0: 1, 1: 2.5, 2: 7}).fit(X, y)
    pairs = np.unique(3 * model.predict(X) + y, return_counts=True)[1]
    assert [text.get_text() for text in tw.plot.fit(model).texts] == list(map(str, pairs))
