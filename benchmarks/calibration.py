"""Simulation-based calibration of one expert under NUTS.

Each replication draws a, amplitude, noise_sd and f from the prior with the tests' dense NumPy
kernels, simulates data, and ranks the drawn value among posterior draws. If the posterior is right,
every rank is uniform. A posterior that ignored the data would pass that too, so two quantities that
involve the data are ranked as well: the evidence and the squared residuals. Fits that fail their
diagnostics are counted and kept. The exit status is 1 if a Kolmogorov-Smirnov test rejects
uniformity, at level 0.01 over all quantities together.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
from matplotlib.figure import Figure
from scipy import stats
from threadpoolctl import threadpool_limits
from tqdm.auto import trange

import hbgp
from benchmarks import harness
from hbgp.atomic import atomic_path
from tests import oracles

#: The median and the log sd of each log-normal prior.
PRIORS = {"a": (6.0, 0.8), "amplitude": (1.0, 0.7), "noise_sd": (0.2, 1.0)}
POINTS = np.array([0.0, 0.5, 1.1])
QUANTITIES = [*PRIORS, *(f"f({point:g})" for point in POINTS), "log evidence", "squared residuals"]
LEVEL = 0.01 / len(QUANTITIES)
# One draw in 20 is kept, which leaves them all but independent.
THINNING = 20


def replicate(kernel_name: str, n: int, seed: int) -> tuple[np.ndarray, bool]:
    """Return each quantity's rank, scaled to (0, 1), and whether the fit passed its checks."""
    rng, kernel = np.random.default_rng(seed), oracles.KERNELS[kernel_name]
    true = np.array([rng.lognormal(np.log(middle), sd) for middle, sd in PRIORS.values()])
    x = rng.uniform(size=n)
    points = np.r_[POINTS, x]
    covariance = true[1] ** 2 * kernel(points, points, true[0])
    f = rng.multivariate_normal(np.zeros(len(points)), covariance, method="eigh")
    y = f[len(POINTS) :] + true[2] * rng.standard_normal(n)

    priors = {name: dist.LogNormal(np.log(middle), sd) for name, (middle, sd) in PRIORS.items()}
    fit = hbgp.fit(
        x, y, kernel=kernel_name, mean="zero", priors=priors, experts=1, seed=seed, progress=False
    )
    posterior = fit.to_arviz().posterior
    drawn = np.transpose([posterior[name].to_numpy().ravel()[::THINNING] for name in PRIORS])

    values, paths = np.vstack([true, drawn]), np.vstack([f, fit.predict(points).draws(len(drawn))])
    evidence = [oracles.log_evidence(kernel, x, y, *value, mean="zero") for value in values]
    residuals = np.sum((y - paths[:, len(POINTS) :]) ** 2, axis=1)
    table = np.c_[values, paths[:, : len(POINTS)], evidence, residuals]
    # The jitter turns a uniform whole number into a uniform real one, as the test assumes.
    ranks = np.sum(table[1:] < table[0], axis=0) + rng.uniform(size=len(QUANTITIES))
    return ranks / len(table), fit.summary().ok


def plot(ranks: np.ndarray) -> Figure:
    """Draw each quantity's empirical distribution minus the uniform, inside the test's band."""
    count = len(ranks)
    limit = stats.kstwo(count).isf(LEVEL)
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    panels = figure.subplots(2, 4, sharex=True, sharey=True).flat
    for axes, name, ordered in zip(panels, QUANTITIES, np.sort(ranks, axis=0).T, strict=True):
        axes.axhspan(-limit, limit, color="0.9")
        axes.axhline(0, color="0.6", linewidth=0.8)
        axes.plot(ordered, np.arange(1, count + 1) / count - ordered)
        axes.set(title=name, xlim=(0, 1))
    figure.supxlabel(f"Rank of the true value among the draws, {count:,} replications")
    figure.supylabel("Empirical minus uniform CDF")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=3000)
    parser.add_argument("--rows", type=int, default=50)
    parser.add_argument("--kernel", choices=oracles.KERNELS, default="matern52")
    parser.add_argument("--figure", type=Path, default=harness.ROOT / "benchmarks/calibration.png")
    arguments = parser.parse_args()
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=hbgp.ConvergenceWarning),
    ):
        runs = [
            replicate(arguments.kernel, arguments.rows, seed)
            for seed in trange(arguments.replications, disable=None)
        ]
    ranks, passed = map(np.array, zip(*runs, strict=True))
    p_values = stats.kstest(ranks, "uniform", axis=0).pvalue
    harness.print_table(
        {
            "Quantity": name,
            "Mean rank": column.mean(),
            "In the central 90%": np.mean(np.abs(column - 0.5) < 0.45),
            "p-value": p_value,
            "Uniform": "yes" if p_value > LEVEL else "no",
        }
        for name, column, p_value in zip(QUANTITIES, ranks.T, p_values, strict=True)
    )
    print(f"\n{np.sum(~passed)} of {len(passed):,} fits failed their diagnostics.")
    with atomic_path(arguments.figure) as path:
        plot(ranks).savefig(path, dpi=100)
    sys.exit(int(p_values.min() <= LEVEL))


if __name__ == "__main__":
    main()
