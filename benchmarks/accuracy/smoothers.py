"""Each contestant, as a function from x, y and new x to its answers by name."""

import subprocess
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import hbgp

_Z = 1.959964


class Answer(NamedTuple):
    """f's mean and 95% interval, the sd of a new y, and the time taken."""

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    y_sd: np.ndarray
    seconds: float
    #: The radius of the 95% ball, and the 95% band, where there are joint paths.
    radius: float = np.nan
    band: np.ndarray | None = None

    @classmethod
    def normal(cls, mean: np.ndarray, sd: np.ndarray, noise_sd: float, seconds: float) -> "Answer":
        return cls(mean, mean - _Z * sd, mean + _Z * sd, np.hypot(sd, noise_sd), seconds)


def defaults(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> dict[str, Answer]:
    """Quadrature gives the posterior that NUTS samples, without the Monte Carlo error."""
    start = time.process_time()
    fit = hbgp.fit(x, y, adaptation="quadrature", workers=1, progress=False)
    f = fit.predict(new, paths=400)
    interval, seconds = f.interval(), time.process_time() - start
    sets = f.ball().radius, np.array(f.band())
    return {"hbgp": Answer(f.mean, *interval, fit.predict(new, "y").sd, seconds, *sets)}


def mgcv(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> dict[str, Answer]:
    """The adaptive smoother with k = 40, or 100 from 2,000 rows; and the plain one with k = 100."""
    with TemporaryDirectory() as folder:
        path, process = Path(folder, "data"), _r_process()
        np.r_[len(x), len(new), x, y, new].tofile(path)
        print(path, file=process.stdin, flush=True)
        process.stdout.readline()
        both = np.fromfile(f"{path}.answer").reshape(2, -1)
    return {
        name: Answer.normal(*values[2:].reshape(2, -1), values[1], values[0])
        for name, values in zip(("mgcv adaptive", "mgcv plain"), both, strict=True)
    }


@cache
def _r_process() -> Any:
    command = ["Rscript", str(Path(__file__).with_name("mgcv.R"))]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def scikit_learn(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> dict[str, Answer]:
    """A squared exponential with fitted scale, amplitude and noise, for x in the unit interval."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    start, kernel = time.process_time(), ConstantKernel() * RBF(0.05) + WhiteKernel(0.3)
    with warnings.catch_warnings(action="ignore"):
        model = GaussianProcessRegressor(kernel, normalize_y=True).fit(x[:, None], y)
    mean, y_sd = model.predict(new[:, None], return_std=True)
    noise_sd = np.sqrt(model.kernel_.k2.noise_level) * y.std()
    sd = np.sqrt(np.maximum(y_sd**2 - noise_sd**2, 0))
    return {"scikit-learn": Answer.normal(mean, sd, noise_sd, time.process_time() - start)}


def pymc(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> dict[str, Answer]:
    """A Matérn-5/2 HSGP of 80 basis functions by nutpie, for x in the unit interval."""
    import nutpie

    program, start = _pymc_program(), time.process_time()
    basis = [np.sin(_FREQUENCIES * (t[:, None] - 0.5 + _REACH)) / _REACH**0.5 for t in (x, new)]
    data = program.with_data(basis=basis[0], y=(y - y.mean()) / y.std())
    draws = nutpie.sample(data, chains=2, cores=1, tune=500, draws=500, seed=0, progress_bar=False)
    weights = draws.posterior["weights"].to_numpy().reshape(-1, len(_FREQUENCIES))
    paths = y.mean() + y.std() * weights @ basis[1].T
    y_sd = np.hypot(paths.std(axis=0), y.std() * draws.posterior["noise_sd"].mean().item())
    interval, seconds = np.quantile(paths, [0.025, 0.975], axis=0), time.process_time() - start
    return {"PyMC HSGP": Answer(paths.mean(axis=0), *interval, y_sd, seconds)}


_REACH = 0.75
_FREQUENCIES = np.pi * np.arange(1, 81) / (2 * _REACH)


@cache
def _pymc_program() -> Any:
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        basis, y = pm.Data("basis", np.zeros((2, len(_FREQUENCIES)))), pm.Data("y", np.zeros(2))
        a, amplitude = pm.LogNormal("a", np.log(5), 1.5), pm.HalfNormal("amplitude", 2.0)
        kernel = amplitude**2 * pm.gp.cov.Matern52(1, ls=1 / a)
        root = pm.math.sqrt(kernel.power_spectral_density(_FREQUENCIES[:, None]))
        weights = pm.Deterministic("weights", root * pm.Normal("white", size=len(_FREQUENCIES)))
        noise_sd = pm.HalfNormal("noise_sd", 1.0)
        pm.Normal("observed", pm.math.dot(basis, weights), noise_sd, observed=y, shape=y.shape)
    return nutpie.compile_pymc_model(model)


SMOOTHERS: dict[str, Callable[..., dict[str, Answer]]] = {
    "mgcv": mgcv,
    "hbgp": defaults,
    "scikit-learn": scikit_learn,
    "pymc": pymc,
}
