import numpy as np
import numpyro.distributions as dist
import pytest

from hbgp import InputError, kernels
from hbgp.studies import truths

RNG = np.random.default_rng(0)
INDEX = np.arange(1.0, truths.SERIES_TERMS + 1)


@pytest.mark.parametrize(
    ("curve", "coefficients"),
    [
        (truths.TRUTHS["theta0"], np.where(INDEX >= 3, INDEX**-1.5 * np.sin(INDEX), 0)),
        (truths.TRUTHS["theta1"], INDEX**-1.5 * np.sin(INDEX)),
        (truths.TRUTHS["theta2"], INDEX**-1.5 * np.cos(INDEX)),
        (truths.series(1.5), INDEX**-2.0 * np.sin(INDEX**2)),
    ],
)
def test_series_equal_their_sums(curve, coefficients):
    t = np.r_[0, 1, 1 / np.pi, np.random.default_rng(1).uniform(size=100)]
    expected = np.sqrt(2) * np.cos(np.pi * np.outer(t, INDEX - 0.5)) @ coefficients
    np.testing.assert_allclose(curve.values(t, RNG), expected, atol=1e-5)


def test_extremes_lie_where_the_thesis_says():
    t = np.linspace(0, 1, 20_001)
    theta0, theta2 = (truths.TRUTHS[name].values(t, RNG) for name in ("theta0", "theta2"))
    assert t[theta2.argmax()] == pytest.approx(0.3188, abs=0.001)
    assert t[theta0.argmin()] == pytest.approx(0.41148, abs=0.01)


@pytest.mark.parametrize(
    ("name", "t", "value"),
    [("blocks", 0.14, -1), ("blocks", 0.9, 0), ("heavisine", 0.5, -2), ("bumps", 0.65, 4.3)],
)
def test_donoho_johnstone_signals(name, t, value):
    assert truths.TRUTHS[name].values(np.array([t]), RNG) == pytest.approx(value, abs=0.01)


def test_prior_draws_have_the_prior_covariance():
    draw = truths.PriorDraw("draw", kernels.Matern(0.5), a=2.0, amplitude=dist.HalfNormal(3.0))
    rng = np.random.default_rng(0)
    paths = np.array([draw.values(np.array([0.1, 0.6]), rng) for _ in range(1500)])
    for products, expected in [(paths[:, 0] ** 2, 9), (paths[:, 0] * paths[:, 1], 9 / np.e)]:
        assert abs(products.mean() - expected) < 4 * products.std() / np.sqrt(len(products))


def test_table_joins_unsorted_rows(tmp_path):
    (tmp_path / "curve.csv").write_text("f,x,note\n4,30,a\n0,10,b\n1,20,c\n")
    curve = truths.table(tmp_path / "curve.csv", "mine")
    assert curve.domain == (10, 30)
    np.testing.assert_allclose(curve.values(np.array([15.0, 25.0]), RNG), [0.5, 2.5])


@pytest.mark.parametrize(
    "content", ["", "x,y\n0,1\n1,2", "x,f\n0,1", "x,f\n0,1\n0,2", "x,f\n0,1\n1,", "x,f\n0,1\n1,a"]
)
def test_bad_tables_are_refused(tmp_path, content):
    (tmp_path / "curve.csv").write_text(content)
    with pytest.raises(InputError, match=r"curve\.csv"):
        truths.table(tmp_path / "curve.csv", "mine")
