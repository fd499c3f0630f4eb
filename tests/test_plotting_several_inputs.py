"""Maps and effect plots show the posterior at the places that their axes claim."""

import matplotlib.dates as mdates
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import hbgp
from hbgp.plotting import plot_fit
from hbgp.reporting.fit import write_report

QUICK = {"kernel": "se", "adaptation": "mmle"}
AWKWARD = r"<b>$\oops$"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    u, w = rng.uniform(size=(2, 150))
    days, east = rng.integers(0, 900, 150), rng.uniform(160, 220, 150)
    table = pd.DataFrame({"idle": w, "day": np.datetime64("2020-01-01") + days, AWKWARD: u})
    table["y"] = np.sin(9 * u) + (days / 600) ** 2 + 0.05 * rng.normal(size=150)
    return table.assign(lon=(east + 180) % 360 - 180, lat=40 + 40 * u)


@pytest.fixture(scope="module")
def three(table):
    return hbgp.fit(table.iloc[:, :3], table["y"].rename(AWKWARD), experts=1, **QUICK)


@pytest.fixture(scope="module")
def globe(table):
    return hbgp.fit(table[["lon", "lat"]], table["y"], geometry="sphere", experts=2, **QUICK)


@pytest.fixture(scope="module")
def held(three, table):
    distances = np.square((three.x - np.median(three.x, axis=0)) / three.x.std(axis=0))
    return table.iloc[distances.sum(axis=1).argmin(), :3].to_dict()


def drawn(fit, **options):
    figure = plot_fit(fit, figure=Figure(), **options)
    figure.draw_without_rendering()
    return figure


def pixels(axes):
    """Return the place and the value of some of a map's pixels."""
    mesh = axes.collections[0]
    corners = np.asarray(mesh.get_coordinates())
    centres = (corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2) / 2
    return *centres[::97].T, mesh.get_array().ravel()[::97]


def times(numbers):
    return pd.DatetimeIndex(mdates.num2date(numbers)).tz_localize(None)


def test_maps_cross_the_date_line_true_to_scale(globe):
    data, mean, sd, scale = drawn(globe).axes[:4]
    lon, lat, _ = pixels(mean)
    points = np.c_[(lon + 180) % 360 - 180, lat]
    posterior = globe.predict(points)
    np.testing.assert_allclose(pixels(mean)[2], posterior.mean, atol=1e-6)
    np.testing.assert_allclose(pixels(sd)[2], posterior.sd, rtol=1e-6)
    np.testing.assert_allclose(pixels(scale)[2], globe.local_scale(points))
    assert 55 < np.ptp(mean.get_xlim()) < 61
    assert np.ptp(data.collections[0].get_offsets()[:, 0]) < 60
    assert {"170", "\N{MINUS SIGN}160"} & {label.get_text() for label in sd.get_xticklabels()}
    assert mean.get_box_aspect() == pytest.approx(40 / (60 * np.cos(np.radians(60))), rel=0.05)


def test_many_rows_are_binned_into_their_means(globe, monkeypatch):
    monkeypatch.setattr("hbgp.map_plot._MOST_MARKERS", 100)
    mesh = drawn(globe).axes[0].collections[0]
    top = globe.x[:, 1] > mesh.get_coordinates()[-2, 0, 1]
    assert globe.y[top].min() < mesh.get_array()[-1].mean() < globe.y[top].max()
    assert mesh.get_array()[-1].mean() == pytest.approx(globe.y[top].mean(), abs=0.2)


def test_a_map_of_two_chosen_inputs_holds_the_third(three, held):
    figure = drawn(three, inputs=[AWKWARD, "day"])
    u, days, mean = pixels(figure.axes[1])
    points = pd.DataFrame(held | {AWKWARD: u, "day": times(days)})
    np.testing.assert_allclose(mean, three.predict(points).mean, atol=1e-6)
    assert f"idle = {held['idle']:.4g}" in " ".join(figure.get_suptitle().split())
    assert "2021" in [label.get_text() for label in figure.axes[0].get_yticklabels()]


def test_effects_run_through_the_held_row_in_order_of_relevance(three, held):
    *panels, bars = drawn(three, level=0.8).axes
    names = [AWKWARD, "day", "idle"]
    assert [axes.get_xlabel() for axes in panels] == names
    assert [label.get_text() for label in bars.get_yticklabels()] == names
    assert [bar.get_width() for bar in bars.patches] == [three.relevance[name] for name in names]
    for axes, name in zip(panels, names, strict=True):
        grid, mean = axes.lines[0].get_data()
        posterior = three.predict(
            pd.DataFrame(held | {name: times(grid) if name == "day" else grid})
        )
        edges = pd.DataFrame(axes.collections[0].get_paths()[0].vertices).groupby(0)[1]
        np.testing.assert_allclose(mean, posterior.mean, atol=1e-6)
        np.testing.assert_allclose([edges.min(), edges.max()], posterior.interval(0.8), atol=1e-6)


@pytest.mark.parametrize("inputs", ["lat", ["lat"]])
def test_one_name_gives_one_effect(globe, inputs):
    (axes,) = drawn(globe, inputs=inputs).axes
    assert axes.get_xlabel() == "lat"


@pytest.mark.parametrize("inputs", [[], ["lat", "lat"], ["height"], 3])
def test_bad_inputs_are_refused(globe, inputs):
    with pytest.raises(hbgp.InputError, match="inputs"):
        globe.plot(inputs=inputs)


def test_reports_list_the_scales_and_describe_their_own_picture(three, globe, tmp_path):
    write_report(three, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert f"{three.scales['day']:.3g} per day" in page
    assert "Each panel moves one input" in page
    assert "lower panel" not in page

    write_report(globe, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<h1>y against" in page
    assert page.count(f"{globe.scales['lon']:.3g} per km") == 2
    assert "Each panel" not in page


def test_a_density_is_shown_beside_its_histogram_where_the_sample_lies():
    sample = np.random.default_rng(0).normal([0, 50], [1, 10], size=(300, 2))
    data, mean = drawn(hbgp.fit(sample, likelihood="density", **QUICK)).axes[:2]
    for axes in data, mean:
        corners = np.asarray(axes.collections[0].get_coordinates())
        areas = np.outer(np.diff(corners[:, 0, 1]), np.diff(corners[0, :, 0]))
        assert np.sum(areas * axes.collections[0].get_array()) == pytest.approx(1, abs=0.05)
    assert np.ptp(mean.get_xlim()) < 1.2 * np.ptp(sample[:, 0])
