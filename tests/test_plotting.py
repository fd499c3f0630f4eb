import matplotlib
import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import hbgp
from hbgp.plotting import plot_fit


def curve(n, frequency=6):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=n)
    return x, np.sin(frequency * x) + 0.1 * rng.normal(size=n)


def artists(axes):
    handles, labels = axes.get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))


def edges(region, grid):
    """Return the bottom and the top of a filled region at each point of a grid."""
    vertices = pd.DataFrame(region.get_paths()[0].vertices).groupby(0)[1]
    return vertices.min()[grid].to_numpy(), vertices.max()[grid].to_numpy()


@pytest.fixture(scope="module")
def fit():
    return hbgp.fit(*curve(200), experts=2, adaptation="quadrature")


def test_the_curve_interval_and_band_are_the_posteriors(fit):
    drawn = artists(plot_fit(fit, 0.8, Figure()).axes[0])
    grid, mean = drawn["posterior mean"].get_data()
    posterior = fit.predict(grid)
    interval = edges(drawn["80% pointwise interval"], grid)
    band = edges(drawn["80% simultaneous band"], grid)
    np.testing.assert_array_equal(drawn["data"].get_data(), (fit.x, fit.y))
    np.testing.assert_allclose(mean, posterior.mean)
    np.testing.assert_allclose(interval, posterior.interval(0.8))
    assert np.all((band[0] < interval[0]) & (interval[1] < band[1]))


def test_each_expert_shows_its_scale_over_its_cell(fit):
    lines, region = plot_fit(fit, 0.8, Figure()).axes[1].collections
    lower, median, upper = fit.quantiles("a", [0.1, 0.5, 0.9])
    np.testing.assert_allclose(np.array(lines.get_segments())[:, 0, 1], median)
    corners = np.array([path.get_extents().get_points() for path in region.get_paths()])
    np.testing.assert_allclose(corners[:, :, 1], np.column_stack([lower, upper]))
    np.testing.assert_allclose(corners[:, :, 0], np.clip(fit.cells, fit.x.min(), fit.x.max()))


def test_pyplot_holds_the_figure_only_when_none_is_given(fit):
    matplotlib.use("agg")
    before = plt.get_fignums()
    plot_fit(fit, figure=Figure())
    with pytest.raises(hbgp.InputError, match="level"):
        fit.plot(level=95)
    assert plt.get_fignums() == before
    figure = fit.plot()
    assert plt.gcf() is figure
    plt.close(figure)


def test_dates_are_on_the_axis_and_names_are_not_mathtext():
    days = pd.Series(pd.date_range("2001-01-01", periods=200, freq="30D"), name=r"$\oops$")
    x, y = curve(200)
    fit = hbgp.fit(days, y[np.argsort(x)], experts=1, adaptation="mmle")
    figure = plot_fit(fit, figure=Figure())
    figure.draw_without_rendering()
    top, bottom = figure.axes
    np.testing.assert_allclose(artists(top)["data"].get_xdata(), mdates.date2num(days))
    assert "2010" in [label.get_text() for label in bottom.get_xticklabels()]
    assert bottom.get_xlabel() == days.name


def test_a_long_rough_series_keeps_every_row_and_every_wiggle():
    priors = {"a": 600, "amplitude": 3, "noise_sd": 0.1}
    fit = hbgp.fit(*curve(40_000, frequency=3000), experts=1, priors=priors)
    top = plot_fit(fit, figure=Figure()).axes[0]
    assert top.images[0].get_array().sum() == 40_000
    between = np.linspace(0.01, 0.99, 3001)
    drawn = np.interp(between, *artists(top)["posterior mean"].get_data())
    # A tenth of the amplitude; a grid that ignored a would miss by a quarter.
    assert np.abs(drawn - fit.predict(between).mean).max() < 0.1
