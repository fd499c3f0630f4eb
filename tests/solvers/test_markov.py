from fractions import Fraction

import numpy as np

from hbgp.kernels import IntegratedBrownian, Matern
from hbgp.solvers import MarkovSolver, markov
from hbgp.solvers.compression import merge_ties


def test_noise_free_data_against_exact_rational_arithmetic():
    rng = np.random.default_rng(0)
    x = np.sort(rng.integers(7000, 9000, 14)) / 2**13
    y, grid, ratio = np.sin(6 * x), np.array([0.5, x[3], 1.0, 1.25]), 10**14

    def cov(s, t):
        low, high = sorted([Fraction(s), Fraction(t)])
        return ratio * (100 * (1 + low * high) + low**2 * (3 * high - low) / 6)

    system = np.array([[cov(s, t) + (s == t) for t in x] for s in x], object)
    cross = np.array([[cov(s, t) for t in grid] for s in x], object)
    solved = np.hstack([system, cross])
    for k in range(len(x)):
        row = solved[k] / solved[k, k]
        solved -= np.outer(solved[:, k], row)
        solved[k] = row
    gain = solved[:, len(x) :]
    mean = np.array([Fraction(value) for value in y]) @ gain
    variance = np.array([cov(t, t) for t in grid]) - np.sum(gain * cross, axis=0)

    solver = MarkovSolver(IntegratedBrownian(1), merge_ties(x, y), False)
    means, variances = solver.moments(np.ones(1), np.array([float(ratio)]), grid)
    np.testing.assert_allclose(means[0], mean.astype(float), atol=1e-10)
    np.testing.assert_allclose(variances[0], variance.astype(float), rtol=1e-7)


def test_recomputing_transitions_to_save_memory_changes_nothing(monkeypatch):
    x = np.linspace(0, 1, 500)
    solver = MarkovSolver(Matern(2.5), merge_ties(x, np.sin(9 * x)), True)
    kept = solver.moments(np.array([3.0]), np.array([5.0]), x[::7])
    monkeypatch.setattr(markov, "_KEPT_BLOCKS", 2)
    np.testing.assert_array_equal(solver.moments(np.array([3.0]), np.array([5.0]), x[::7]), kept)
