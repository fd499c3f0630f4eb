"""Time and peak memory with eight inputs and up to millions of simulated rows.

Each run is a new process with a warm compilation cache. It makes its data, fits them, and predicts
a mean and an interval at one new point for every 50 rows. The thesis's way is a scikit-learn GP on
each cell, timed on a sample of cells in one thread, and credited with every core.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

import hbgp
from benchmarks import harness

NOISE_SD = 0.1


def truth(x: np.ndarray) -> np.ndarray:
    """Every input matters, most of them through interactions."""
    waves = np.sin(6 * x[:, 0] * x[:, 1]) + np.cos(4 * x[:, 2] + 3 * x[:, 3]) * x[:, 4]
    return waves + x[:, 5] * x[:, 6] + x[:, 7] ** 2


def simulate(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(n)
    x = rng.uniform(size=(n, 8))
    return x, truth(x) + NOISE_SD * rng.standard_normal(n), rng.uniform(size=(n // 50, 8))


def run(n: int, adaptation: str, workers: int) -> dict[str, Any]:
    """One fit and its predictions, in this process."""
    x, y, new = simulate(n)
    started = time.perf_counter()
    fit = hbgp.fit(x, y, adaptation=adaptation, workers=workers)
    fitted = time.perf_counter()
    posterior = fit.predict(new)
    lower, upper = posterior.interval()
    return {
        "Fit, s": fitted - started,
        "Predict, s": time.perf_counter() - fitted,
        "RMSE of f": np.sqrt(np.mean((posterior.mean - truth(new)) ** 2)),
        "Coverage of f": np.mean((lower < truth(new)) & (truth(new) < upper)),
        "Experts": fit.n_experts,
        "Checks": "pass" if fit.summary().ok else "fail",
    }


def cell_by_cell(n: int, depth: int, sampled: int) -> dict[str, Any]:
    """scikit-learn on some of ``2**depth`` equal cells, with a scale for each input."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    x, y, new = simulate(n)
    counts = 2 ** np.bincount(np.arange(depth) % 8, minlength=8)
    cell, new_cell = (np.ravel_multi_index((v * counts).astype(int).T, counts) for v in (x, new))
    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(8)) + kernels.WhiteKernel(0.1)
    started, errors = time.perf_counter(), []
    for k in np.random.default_rng(0).choice(2**depth, sampled, replace=False):
        with threadpool_limits(1):
            model = GaussianProcessRegressor(kernel, normalize_y=True).fit(
                x[cell == k], y[cell == k]
            )
            mean, _ = model.predict(new[new_cell == k], return_std=True)
        errors += [*(mean - truth(new[new_cell == k]))]
    return {
        "n": n,
        "Cells": 2**depth,
        "Timed": sampled,
        "All cells, s": (time.perf_counter() - started) / sampled * 2**depth / joblib.cpu_count(),
        "RMSE of f": np.sqrt(np.mean(np.square(errors))),
    }


def runs(n: int) -> Iterator[dict[str, Any]]:
    cases = [(n // 10, "quadrature", 1)]
    cases += [(size, scheme, 2) for scheme in ("quadrature", "nuts") for size in (n // 10, n)]
    with TemporaryDirectory() as name:
        harness.run_module("benchmarks.millions", "--one", 20_000, "nuts", 2, cache=Path(name))
        for case in cases:
            child = harness.run_module("benchmarks.millions", "--one", *case, cache=Path(name))
            row = dict(zip(("n", "Adaptation", "Workers"), case, strict=True))
            yield row | json.loads(child["output"]) | {"Peak, MB": child["peak_mb"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--one", nargs=3, metavar=("N", "ADAPTATION", "WORKERS"), help="one run")
    arguments = parser.parse_args()
    if arguments.one:
        n, adaptation, workers = arguments.one
        print(json.dumps(run(int(n), adaptation, int(workers))))
        return
    harness.print_table(runs(arguments.rows))
    # Cells of about 300 rows, as hbgp's tiles have, and of about 1,200.
    depth = round(np.log2(arguments.rows / 300))
    harness.print_table(cell_by_cell(arguments.rows, *one) for one in [(depth, 40), (depth - 2, 4)])
    harness.print_machine("scikit-learn")


if __name__ == "__main__":
    main()
