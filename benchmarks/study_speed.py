"""An empirical Bayes coverage study by hbgp, beside the same loop over scikit-learn's GP.

Both see the same data sets, maximise the evidence of one zero-mean squared exponential GP over the
same ranges, and score the mean and the 95% intervals on the same grid, with the same number of
processes. scikit-learn climbs once, from near the optimum and without restarts, its fastest use.
"""

import argparse
import time
import warnings

import joblib
import numpy as np
import numpyro.distributions as dist
from scipy import special
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from threadpoolctl import threadpool_limits

from benchmarks import harness
from hbgp import studies
from hbgp.studies.replication import simulate

RANGES = {"a": (0.5, 500.0), "amplitude": (0.01, 10.0), "noise_sd": (0.01, 10.0)}
METRICS = {"l2_error": "L2 error", "pointwise_coverage": "Pointwise coverage"}


def scikit_learn(spec: studies.Spec, replication: int) -> tuple[float, float]:
    """Return the L2 error and the pointwise coverage on one data set of the study."""
    data = simulate(spec, spec.truths[0], spec.n[0], replication)
    signal = ConstantKernel(0.2**2, np.square(RANGES["amplitude"])) * RBF(
        0.1, 1 / np.flip(RANGES["a"])
    )
    peer = GaussianProcessRegressor(signal + WhiteKernel(1.0, np.square(RANGES["noise_sd"])))
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        peer.fit(data.x[:, None], data.y)
        mean, sd = peer.predict(data.x_new[:, None], return_std=True)
    latent_sd = np.sqrt(sd**2 - peer.kernel_.k2.noise_level)
    miss = np.abs(mean - data.f_new)
    return np.sqrt(np.mean(miss**2)), np.mean(miss < special.ndtri(0.975) * latent_sd)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--replications", type=int, default=100)
    parser.add_argument("--workers", type=int, default=1, help="processes on each side")
    arguments = parser.parse_args()
    priors = {name: dist.Uniform(*bounds) for name, bounds in RANGES.items()}
    method = {
        "name": "mmle",
        "kernel": "se",
        "mean": "zero",
        "adaptation": "mmle",
        "priors": priors,
    }
    spec = studies.read_spec(
        {
            "truths": ["theta0"],
            "n": [arguments.rows],
            "replications": arguments.replications,
            "paths": 0,
            "methods": [method],
        }
    )

    start = time.perf_counter()
    ours = studies.run(spec, workers=arguments.workers, progress=False).replications
    middle = time.perf_counter()
    loop = (joblib.delayed(scikit_learn)(spec, index) for index in range(spec.replications))
    theirs = np.array(joblib.Parallel(arguments.workers)(loop))
    end = time.perf_counter()

    sides = {
        "hbgp": (middle - start, ours[list(METRICS)].to_numpy()),
        "scikit-learn": (end - middle, theirs),
    }
    harness.print_table(
        {"Tool": tool, "Study, s": seconds, "Times faster": (end - middle) / seconds}
        | dict(zip(METRICS.values(), scores.mean(axis=0), strict=True))
        for tool, (seconds, scores) in sides.items()
    )
    harness.print_machine("scikit-learn")


if __name__ == "__main__":
    main()
