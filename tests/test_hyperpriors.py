import jax
import numpy as np
import pytest
from scipy import integrate, stats

import hbgp
from hbgp.hyperpriors import Exponential, Gamma, InverseGamma, Oracle, RateAdaptive
from hbgp.kernels import IntegratedBrownian, Matern

# g at order 1 has q = 3/4, and at n = 10,000 and m = 5 it has a rate of D n^(1/4) / m = 2 D.
G = RateAdaptive(p=2, D=0.5).bind(IntegratedBrownian(1), n=10_000, m=5, x_range=10.0)
CASES = [
    (Gamma(2, 0.1), stats.gamma(2, scale=10)),
    (Gamma(2, 0.1, low=1, high=30), stats.gamma(2, scale=10)),
    (Gamma(2, 1.0, low=60), stats.gamma(2)),
    (InverseGamma(3, 4), stats.invgamma(3, scale=4)),
    (InverseGamma(3, 4, low=1, high=5), stats.invgamma(3, scale=4)),
    (Exponential(0.5), stats.expon(scale=2)),
    (Exponential(0.5, high=1), stats.expon(scale=2)),
    (G, stats.gengamma(4, 0.75, scale=0.1)),
]


@pytest.mark.parametrize(("prior", "reference"), CASES)
def test_density_and_draws_match_scipy(prior, reference):
    mass = reference.sf(prior.low) - reference.sf(prior.high)
    with jax.enable_x64(True):
        draws = np.asarray(prior.sample(jax.random.key(0), (4000,)))
        log_density = np.asarray(prior.log_prob(draws))
        assert prior.log_prob(prior.low - 0.1) == -np.inf
    assert prior.support(draws).all()
    np.testing.assert_allclose(log_density, reference.logpdf(draws) - np.log(mass), atol=1e-9)
    assert stats.kstest((reference.sf(prior.low) - reference.sf(draws)) / mass, "uniform")[1] > 1e-3


def test_g_integrates_to_one():
    with jax.enable_x64(True):
        grid = np.linspace(1e-9, 20, 20_001)
        assert integrate.simpson(np.exp(G.log_prob(grid)), x=grid) == pytest.approx(1, abs=1e-5)


def test_the_oracle_scale_follows_the_rate_and_the_units():
    x = np.linspace(0, 50, 729)
    fit = hbgp.fit(x, np.sin(x / 9), kernel=Matern(2.5), priors={"a": Oracle(1, 2)}, experts=2,
                   adaptation="quadrature")  # fmt: skip
    np.testing.assert_allclose(fit.quantiles("a", 0.5), 2 * 729 ** (1.5 / (2.5 * 3)) / 50)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Gamma(0, 1),
        lambda: Gamma(2, 1, low=3, high=2),
        lambda: Exponential(1, low=1e6),
        lambda: RateAdaptive(p=-1),
        lambda: Oracle(0),
    ],
)
def test_bad_parameters_are_refused(make):
    with pytest.raises(hbgp.InputError):
        make()
