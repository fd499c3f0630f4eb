import numpy as np
import pytest
from scipy import optimize, special, stats

from reports.concentration import decentring, predicted_radius, small_ball

INDEX = np.arange(1.0, 5001)


@pytest.mark.parametrize("square", [1e-6, 0.5, 8.0, 19.9999, 20.0, 35.0])
def test_small_ball_of_equal_variances_is_chi_squared(square):
    exact = -stats.chi2.logcdf(square, 20)
    assert small_ball(np.full(20, 3.0), np.sqrt(3 * square)) == pytest.approx(exact, abs=0.01)


# A saddlepoint is poorest where one or two terms dominate, as they do in a large ball.
@pytest.mark.parametrize(("radius", "nats"), [(0.02, 0.02), (0.1, 0.02), (0.3, 0.1)])
def test_small_ball_of_brownian_motion(radius, nats):
    # The first term of Cameron and Martin's series; the next is below exp(-3 / radius²) times it.
    exact = -np.log(2 * np.sqrt(2)) - special.log_ndtr(-0.5 / radius)
    variances = (np.pi * (INDEX - 0.5)) ** -2
    found = small_ball(variances, radius, tail=0.5 - variances.sum())
    assert found == pytest.approx(exact, abs=nats)


@pytest.mark.parametrize("radius", [0.05, 0.3, 0.9])
def test_decentring_against_a_constrained_optimiser(radius):
    sd, truth = INDEX[:8] ** -1.5, np.sin(INDEX[:8]) / INDEX[:8]
    inside = {"type": "ineq", "fun": lambda z: radius**2 - np.sum((sd * z - truth) ** 2)}
    best = optimize.minimize(lambda z: z @ z, truth / sd, constraints=inside, tol=1e-10)
    assert decentring(sd**2, truth, radius) == pytest.approx(best.fun, rel=1e-4)


def test_decentring_of_a_truth_that_is_near_zero_or_out_of_reach():
    assert decentring(np.ones(2), np.array([0.3, 0.4]), 0.6) == 0
    assert decentring(np.array([1.0, 0.0]), np.array([0.3, 0.4]), 0.39) == np.inf


@pytest.mark.parametrize(("regularity", "exponent"), [(0.75, 0.3), (1, 1 / 3), (2, 0.2)])
def test_the_predicted_rate_tends_to_the_known_one(regularity, exponent):
    power = 1 + 2 * regularity
    variances, tail = INDEX**-power, special.zeta(power, len(INDEX) + 1)
    small, large = (predicted_radius(variances, INDEX**-1.5, n, tail) for n in (1e6, 1e7))
    assert np.log10(small / large) == pytest.approx(exponent, abs=0.015)
