import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import hbgp
from hbgp.reporting.fit import write_report

AWKWARD = r"<script>alert(1)</script> $\frac$ & co"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())


def fit_curve(**options):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=200)
    y = pd.Series(np.sin(6 * x) + 0.1 * rng.normal(size=200), name=AWKWARD)
    return hbgp.fit(x, y, experts=2, **options)


@pytest.fixture(scope="module")
def fit():
    return fit_curve()


def test_the_page_is_self_contained_and_keeps_names_as_text(fit, tmp_path):
    write_report(fit, tmp_path / "r.html", level=0.8, source=AWKWARD)
    page, summary = Page(tmp_path / "r.html"), fit.summary()
    links = [tag[key] for _, tag in page.tags for key in ("src", "href") if key in tag]
    assert [link[:15] for link in links] == ["data:image/png;"]
    assert "script" not in dict(page.tags)
    assert AWKWARD in page.texts
    assert summary.verdict in page.texts
    assert set(summary.facts.values()) <= set(page.texts)
    assert f"{summary.experts[1]['r_hat']:.3f}" in page.texts
    assert page.texts.count("passed") == 2
    assert "probability 80%" in " ".join(page.texts)


def test_a_failed_expert_is_marked(fit, tmp_path, monkeypatch):
    summary = fit.summary()
    experts = [summary.experts[0], {**summary.experts[1], "ok": False}]
    monkeypatch.setattr(type(fit), "summary", lambda _: replace(summary, experts=experts))
    write_report(fit, tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert [text for text in page.texts if text in ("passed", "failed")] == ["passed", "failed"]


def test_without_sampling_or_paths_the_page_claims_neither(tmp_path):
    write_report(fit_curve(adaptation="mmle", aggregation="poe"), tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert not {"R-hat", "worst R-hat"} & set(page.texts)
    assert not re.search(r"\b(nan|band)\b", " ".join(page.texts))
