import base64
from html.parser import HTMLParser

import pytest

import hbgp
from hbgp.reporting.study import write_report
from hbgp.studies import Curve, run

AWKWARD = r"=<script>$\frac$ & _x"
SPEC = {
    "title": AWKWARD,
    "truths": [Curve(AWKWARD, abs)],
    "n": 40,
    "experts": 2,
    "replications": 3,
    "grid": 11,
    "paths": 100,
    "defaults": {"adaptation": "fixed", "priors": {"a": 3, "amplitude": 1, "noise_sd": 1}},
    "methods": [{"name": AWKWARD}, {"name": "_pointwise", "aggregation": "poe"}],
}


class Page(HTMLParser):
    def __init__(self, result, folder):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        write_report(result, folder / "report.html")
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    result = run(SPEC, out=tmp_path, workers=1)
    page = Page(result, tmp_path)
    assert "script" not in page.tags
    assert f"Truth: {AWKWARD}" in page.text
    assert "All 6 fits passed" in page.text
    assert len(page.links) == 3
    for link in page.links:
        assert base64.b64decode(link.removeprefix("data:image/png;base64,"))[1:4] == b"PNG"
    for row in result.results.itertuples():
        assert f"{row.value:.3g}{row.lower:.3g} to" in page.text or row.metric == "seconds"
    assert (tmp_path / "results.csv").read_text().splitlines()[1].startswith("'=")


@pytest.mark.parametrize(("broken", "count"), [({"poe"}, 3), ({"poe", None}, 6)])
def test_failed_fits_are_listed(tmp_path, monkeypatch, broken, count):
    fit = hbgp.fit

    def unreliable(*arguments, **keywords):
        if keywords.get("aggregation") in broken:
            raise MemoryError("<too large>")
        return fit(*arguments, **keywords)

    monkeypatch.setattr(hbgp, "fit", unreliable)
    page = Page(run(SPEC, workers=1), tmp_path)
    assert f"{count} of 6 fits failed" in page.text
    assert page.text.count("MemoryError: <too large>") == count
