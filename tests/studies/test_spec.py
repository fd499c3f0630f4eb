import contextlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hbgp import InputError, aggregation, kernels
from hbgp.studies import Curve, read_spec

VALID = {
    "truths": ["smooth"],
    "n": [100],
    "defaults": {"kernel": "se"},
    "methods": [{"name": "one"}],
}


def method(**entries):
    return {"methods": [{"name": "one", **entries}]}


def test_a_file_gives_methods_their_defaults(tmp_path):
    (tmp_path / "river.csv").write_text("x,f\n0,0\n2,1\n")
    (tmp_path / "spec.toml").write_text("""
        truths = ["theta0", { table = "river.csv" }, { smoothness = 2 }]
        n = 1000
        experts = [4, "n/100", "n^(1/3)", "auto"]
        [defaults]
        kernel = { name = "integrated_brownian", order = 2 }
        priors = { a = { family = "uniform", low = 1, high = 9 }, noise_sd = 2 }
        [[methods]]
        name = "first"
        priors.noise_sd = 3
        inflate = "(log n)^1.5"
        [[methods]]
        name = "second"
        experts = 2
        aggregation = { name = "exponential", rho = 3 }
    """)
    spec = read_spec(tmp_path / "spec.toml")
    first, second = spec.methods
    assert [truth.name for truth in spec.truths] == ["theta0", "river", "smoothness 2"]
    assert [first.expert_count(rule, 8000) for rule in spec.experts] == [4, 80, 20, "auto"]
    assert second.expert_count("n/100", 8000) == 2
    assert first.inflation(1000) == pytest.approx(18.155, abs=1e-3)
    assert first.keywords["kernel"] == kernels.IntegratedBrownian(order=2)
    assert second.keywords["aggregation"] == aggregation.Exponential(rho=3)
    assert [m.keywords["priors"]["noise_sd"] for m in spec.methods] == [3, 2]
    assert first.keywords["priors"]["a"].high == 9
    assert spec.baseline == "first"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"replication": 5}, "did you mean 'replications'"),
        ({"truths": ["dopler"]}, "did you mean 'doppler'"),
        ({"truths": ["os.getcwd"]}, "unknown truth"),
        ({"truths": [{"table": "absent.csv"}]}, "absent.csv"),
        ({"truths": [{"formula": "x"}]}, "formula"),
        ({"truths": [lambda x: 1 / 0]}, "ZeroDivisionError"),
        ({"truths": [lambda x: x[:3]]}, "one finite value"),
        ({"truths": [Curve("backwards", np.sin, (1, 0))]}, "domain"),
        ({"truths": [np.sin, np.sin]}, "'sin' occurs more than once"),
        ({"truths": [{"kernel": "se", "a": 1, "amplitude": 1}], "n": 10**5}, "5,000"),
        ({"truths": []}, "truths: give at least one"),
        ({"n": [100.5]}, "n: .* whole number"),
        ({"experts": [90]}, "90 are too many for n = 100"),
        ({"experts": ["n/0"]}, "experts: expected"),
        ({"level": 95}, "level"),
        ({"noise_sd": float("nan")}, "noise_sd"),
        ({"paths": 20}, "paths"),
        ({"points": [1.5]}, "outside the domain"),
        ({"baseline": "two"}, "baseline"),
        ({"methods": [{"adaptation": "mmle"}]}, "needs a name"),
        ({"methods": [{"name": "one"}, {"name": "one"}]}, "more than once"),
        (method(adaptation="nust"), "method 'one'.*adaptation"),
        (method(seed=1), "unknown key 'seed'"),
        (method(inflate="sqrt n"), "inflation"),
        (method(aggregation="barycenter", experts=4), "method 'one'.*barycent"),
        (method(priors={"b": 1}), "unknown key 'b'"),
        (method(priors={"a": {"family": "eval"}}), "unknown family"),
        (method(priors={"a": {"family": "gamma", "rate": 1}}), "needs concentration"),
        (method(priors={"a": {"family": "half_normal", "scale": -1}}), "half_normal"),
        (method(priors={"a": {"family": "half_normal", "scale": "1"}}), "must be a number"),
        (method(priors={"a": {"family": "uniform", "low": 5, "high": 1}}), "method 'one'"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(InputError, match=message):
        read_spec(VALID | change)


def test_all_mistakes_are_named_at_once():
    with pytest.raises(InputError, match="has 4 mistakes") as caught:
        read_spec({"truths": ["dopler"], "seed": -1} | method(kernel="es"))
    places = {line.split(":")[0] for line in str(caught.value).splitlines()[1:]}
    assert places == {"- truths", "- seed", "- n", "- method 'one'"}


@pytest.mark.parametrize("content", [b"n = [", b"\xff\xfe", None])
def test_an_unreadable_file_is_named(tmp_path, content):
    if content:
        (tmp_path / "spec.toml").write_bytes(content)
    with pytest.raises(InputError, match=r"spec\.toml"):
        read_spec(tmp_path / "spec.toml")


WORDS = st.sampled_from(
    [
        *("truths", "n", "methods", "experts", "defaults", "points", "baseline", "level", "name"),
        *("kernel", "priors", "a", "amplitude", "family", "gamma", "rate", "table", "smoothness"),
        *("adaptation", "aggregation", "partition", "inflate", "chains", "mean", "se", "glue"),
    ]
)
VALUES = st.recursive(
    WORDS | st.booleans() | st.integers(-2, 200) | st.floats(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(WORDS, VALUES, st.booleans())
def test_any_value_is_read_or_refused(key, value, in_method):
    with contextlib.suppress(InputError):
        read_spec(VALID | (method(**{key: value}) if in_method else {key: value}))


def test_the_shipped_specs_are_valid():
    paths = list((Path(__file__).parents[2] / "reports" / "specs").glob("*.toml"))
    assert "quick" in [path.stem for path in paths]
    for path in paths:
        read_spec(path)
