import numpy as np
import pytest
from scipy import stats

from hbgp.studies import read_spec
from hbgp.studies.result import summarize

SPEC = read_spec({"truths": "smooth", "n": 50, "methods": [{"name": "old"}, {"name": "new"}]})
SETTING = {"truth": "smooth", "n": 50, "experts": "1", "error": ""}


def test_differences_are_paired_and_failed_fits_stay_in():
    rng = np.random.default_rng(0)
    errors = {"old": rng.uniform(1, 9, 30)}
    errors["new"] = errors["old"] + rng.normal(0.1, 0.01, 30)
    records = [
        SETTING
        | {"method": method, "replication": index, "l2_error": errors[method][index]}
        | {"ball_coverage": float(index >= misses), "ok": index >= failures}
        for index in range(30)
        for method, misses, failures in [("old", 9, 0), ("new", 3, 2)]
    ]
    result = summarize(SPEC, records)
    gaps = result.differences.set_index("metric")
    paired = stats.ttest_rel(errors["new"], errors["old"]).confidence_interval()
    assert gaps.loc["l2_error", ["lower", "upper"]].tolist() == pytest.approx(paired, rel=1e-5)
    assert gaps.loc["ball_coverage", ["value", "failed"]].tolist() == [0.2, 2]
    new = result.results.set_index(["method", "metric"]).loc["new", "l2_error"]
    assert new["value"] == pytest.approx(errors["new"].mean(), rel=1e-5)
    assert (new["replications"], new["failed"], result.failed) == (30, 2, 2)
