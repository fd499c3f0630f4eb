"""Posteriors as DataFrames, and the notebook displays."""

from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import hbgp

QUICK = {"kernel": "se", "adaptation": "mmle", "experts": 1}
AWKWARD = "<script>alert(1)</script> & co"
STATISTICS = ["mean", "sd", "lower", "upper"]
DAYS = pd.date_range("2024-01-01", periods=60, name="day")
U = np.random.default_rng(0).uniform(size=60)
Y = np.sin(np.arange(60) / 9) + U + 0.1 * np.random.default_rng(1).normal(size=60)


@pytest.fixture(scope="module")
def dated():
    return hbgp.fit(DAYS, Y, **QUICK)


@pytest.fixture(scope="module")
def awkward():
    x, y = pd.Series(np.arange(60), name=AWKWARD), pd.Series(Y, name=f"y {AWKWARD}")
    return hbgp.fit(x, y, **QUICK | {"experts": 2})


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_series_keeps_its_order_index_and_zone(dated, zone):
    times = pd.to_datetime(["2024-02-03 12:30:01", "2024-01-05 00:00:00"] * 2).tz_localize(zone)
    new = pd.Series(times, index=pd.Index(list("bbac"), name="id"), name="other")
    post = dated.predict(new)
    table = post.to_dataframe(0.8)
    assert list(table) == ["day", *STATISTICS]
    pd.testing.assert_series_equal(table["day"], new.dt.as_unit("us").rename("day"))
    np.testing.assert_array_equal(table[STATISTICS].T, [post.mean, post.sd, *post.interval(0.8)])


@pytest.mark.parametrize("new", [DAYS[5:7], DAYS[5:7].to_numpy(), list(DAYS[5:7].date)])
def test_other_points_are_numbered(dated, new):
    assert dated.predict(new).to_dataframe()["day"].to_dict() == {0: DAYS[5], 1: DAYS[6]}


def test_several_inputs_are_found_by_name_and_do_not_clash():
    data = pd.DataFrame({"sd": U, "x_sd": DAYS.tz_localize("Asia/Tokyo")}, index=np.arange(60) * 2)
    new = data.iloc[[9, 2], ::-1].assign(note="unused")
    post, expected = hbgp.fit(data, Y, **QUICK).predict(new), data.iloc[[9, 2]]
    new.loc[:, "sd"] = 0.0
    table = post.to_dataframe()
    assert list(table) == ["x_x_sd", "x_sd", *STATISTICS]
    assert table["x_x_sd"].to_dict() == expected["sd"].to_dict()
    assert list(map(str, table["x_sd"])) == list(map(str, expected["x_sd"]))
    np.testing.assert_array_equal(table["sd"], post.sd)


def test_a_transition_density_has_both_states():
    series = np.random.default_rng(0).normal(size=200)
    fit = hbgp.fit(series, likelihood="transition", **QUICK)
    table = fit.predict(np.array([[0.0, 0.5], [1.0, -0.25]]), "response").to_dataframe()
    assert table.iloc[:, :2].to_dict("list") == {"state": [0, 1], "next_state": [0.5, -0.25]}


@pytest.mark.parametrize("level", [95, None])
def test_a_bad_level_is_refused(dated, level):
    with pytest.raises(hbgp.InputError, match="level"):
        dated.predict(DAYS).to_dataframe(level)


def test_a_fit_and_its_summary_show_the_facts_as_text(awkward):
    summary = awkward.summary()
    for page in Page(awkward), Page(summary):
        assert "script" not in page.tags
        assert AWKWARD in summary.facts["evidence error"]
        assert {summary.verdict, *summary.facts.values(), *summary.places} <= set(page.texts)
    assert f"Fit of y {AWKWARD} against {AWKWARD}" in Page(awkward).texts


def test_a_long_summary_shows_the_failed_expert_and_counts_the_rest(awkward):
    summary = awkward.summary()
    experts = [summary.experts[0] | {"expert": k, "ok": k != 19} for k in range(20)]
    places = [f"place {k}" for k in range(20)]
    long = replace(summary, experts=experts, places=places, verdict=AWKWARD)
    for text in "place 19", "and 8 more, in summary().experts", AWKWARD:
        assert text in Page(long).texts
        assert text in repr(long)


@pytest.mark.parametrize(("count", "has_intervals"), [(50, True), (5000, False)])
def test_a_posterior_shows_its_ends_as_text(awkward, count, has_intervals):
    index = pd.Index([f"<script>{k}" for k in range(count)], name="<script>")
    post = awkward.predict(pd.Series(np.linspace(0, 59, count), index), "y")
    page = Page(post)
    assert "script" not in page.tags
    assert f"Posterior of a new observation at {count:,} point(s)" in page.texts
    assert {AWKWARD, index[-1], f"{post.mean[-1]:.6f}"} <= set(page.texts)
    assert index[20] not in page.texts
    assert ("lower" in page.texts) == has_intervals
