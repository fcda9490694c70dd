"""The plot and the page of a fitted curve."""

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import thalweg as tw

matplotlib.use("Agg")
T = np.linspace(0.01, 10, 20)
Y, SIGMA = 3 * np.exp(-0.5 * T) + np.random.default_rng(0).normal(0, 0.05, 20), 0.05 + T / 100


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("kind", ["formula", "python"])
def test_the_plot_has_error_bars_a_band_residuals_and_parameters(kind):
    if kind == "formula":
        fit = tw.curve_fit("y ~ a*exp(-k*t)", data={"t": T, "y": Y}, sigma=SIGMA)
    else:
        fit = tw.curve_fit(lambda t, a, k: a * np.exp(-k * t), T, Y, sigma=SIGMA)
    ax = tw.plot.fit(fit)
    (bars, band), beneath = ax.collections, ax.figure.axes[1]
    np.testing.assert_allclose(np.array(bars.get_segments())[:, :, 1].T, [Y - SIGMA, Y + SIGMA])
    x, y = band.get_paths()[0].vertices.T
    np.testing.assert_allclose(np.abs(np.array(fit.band(x)) - y).min(axis=0), 0, atol=1e-9)
    np.testing.assert_allclose(sorted(beneath.lines[1].get_ydata()), sorted(fit.residuals / SIGMA))
    assert f"k = {fit.x[1]:.5f} ± " in ax.texts[0].get_text()


@pytest.mark.parametrize(
    ("x", "scale"),
    [
        (T, "linear"),  # three decades, but evenly spaced
        (np.geomspace(1e-9, 1e-4, 20), "log"),
        (np.r_[0, np.geomspace(1e-9, 1e-4, 19)], "symlog"),
        (np.geomspace(1, 30, 20), "linear"),
    ],
)
def test_the_axis_is_logarithmic_where_the_inputs_are(x, scale):
    ax = tw.plot.fit(tw.curve_fit("y ~ a + b*x", data={"x": x, "y": Y}))
    assert ax.get_xscale() == scale
    assert ax.lines[1].get_xdata()[[0, -1]] == pytest.approx(x[[0, -1]], rel=1e-9, abs=0)


def test_several_inputs_are_drawn_along_the_fitted_value():
    fit = tw.curve_fit("y ~ a*t + b*u", data={"t": T, "u": np.sqrt(T), "y": Y})
    assert tw.plot.fit(fit).figure.axes[1].get_xlabel() == "fitted y"


def test_groups_are_small_multiples_with_the_failures_first():
    data = {"g": np.repeat(["good", "straight"], 20), "t": np.tile(T, 2), "y": np.r_[Y, T]}
    fits = tw.curve_fit("y ~ a*exp(-k*t) + c", data=data, by="g", p0={"k": 1})
    titles = [ax.get_title() for ax in tw.plot.fit(fits).figure.axes]
    assert titles == [f"straight: {fits['straight'].verdict}", "good"]


def test_a_page_leads_with_the_fit_and_keeps_names_as_text(tmp_path):
    fit = tw.curve_fit("`$y$` ~ `<b>`*exp(-k*t)", data={"t": T, "$y$": Y})
    tw.report(fit, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    places = [
        page.index(each) for each in ("The data and the fit", "95% interval", 'id="control"', "The descent")
    ]
    assert places == sorted(places) and ">&lt;b&gt;</td>" in page and "><b></td>" not in page


@pytest.mark.parametrize(
    "model", [lambda t, a, k: a * np.exp(-k * t) + 0 * T, lambda t, a, k: a * np.exp(-k * np.arange(len(t)))]
)
def test_a_model_that_only_works_on_its_own_rows_is_drawn_on_them(model):
    fit = tw.curve_fit(model, T, Y, [3, 0.4])
    (line,) = (each for each in tw.plot.fit(fit).lines if each.get_label() == "fit")
    assert np.allclose(line.get_data(), [T, model(T, *fit.x)])


def test_complex_data_are_drawn_as_two_curves_over_their_input():
    fit = tw.curve_fit(
        lambda t, a, k: a * np.exp(-(k + 1j) * t), T, Y * np.exp(-1j * T), [3, 0.4], sigma=SIGMA
    )
    real, imaginary = (each for each in tw.plot.fit(fit).lines if each.get_linestyle() != "None")
    assert np.allclose(real.get_ydata() + 1j * imaginary.get_ydata(), fit.predict(real.get_xdata()))


def test_a_likelihoods_page_has_the_standard_errors(tmp_path):
    run = tw.minimize("log(mean) + t/mean", {"mean": 5}, data={"t": T}, likelihood=True)
    tw.report(run, tmp_path / "page.html")
    assert "standard error" in (tmp_path / "page.html").read_text("utf-8")
