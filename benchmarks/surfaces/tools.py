"""Each tool, from training rows to predictions at test rows, and the scores of those."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

import hbgp
from benchmarks.surfaces.data import Split

#: Gives the mean and the sd of a new y, or for labels the probability of a 1 and NaN.
Tool = Callable[[Split], tuple[np.ndarray, Any]]


def defaults(split: Split, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    posterior = hbgp.fit(split.x, split.y, **options).predict(split.x_test, "y")
    return posterior.mean, posterior.sd


def gpboost(split: Split) -> tuple[np.ndarray, np.ndarray]:
    """An exponential kernel with a constant mean, by Vecchia's method with 20 neighbours."""
    from gpboost import GPModel

    model = GPModel(
        gp_coords=split.x.to_numpy(),
        cov_function="exponential",
        gp_approx="vecchia",
        num_neighbors=20,
    )
    model.fit(y=split.y, X=np.ones((len(split.y), 1)))
    new = {"gp_coords_pred": split.x_test.to_numpy(), "X_pred": np.ones((len(split.y_test), 1))}
    predicted = model.predict(**new, predict_var=True, predict_response=True)
    return predicted["mu"], np.sqrt(predicted["var"])


def boosting(split: Split, **options: Any) -> tuple[np.ndarray, float]:
    from sklearn.ensemble import HistGradientBoostingRegressor

    model = HistGradientBoostingRegressor(random_state=0, **options)
    return model.fit(split.x, split.y).predict(split.x_test), np.nan


def labels(split: Split) -> tuple[np.ndarray, float]:
    fit = hbgp.fit(split.x, split.y, likelihood="bernoulli")
    return fit.predict(split.x_test, "response").mean, np.nan


def sklearn_labels(split: Split, each_input: bool) -> tuple[np.ndarray, float]:
    """A squared exponential on standardised inputs, with one scale or one for each input."""
    from sklearn.gaussian_process import GaussianProcessClassifier, kernels
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    d = split.x.shape[1]
    kernel = kernels.ConstantKernel() * kernels.RBF(np.full(d if each_input else 1, d**0.5))
    model = make_pipeline(StandardScaler(), GaussianProcessClassifier(kernel))
    return model.fit(split.x, split.y).predict_proba(split.x_test)[:, 1], np.nan


def measure(tool: Tool, split: Split) -> dict[str, float]:
    """The scores of the satellite competition, with the log loss for labels, and the time."""
    started = time.perf_counter()
    mean, sd = tool(split)
    seconds = time.perf_counter() - started
    if np.isin(split.y, (0, 1)).all():
        loss = -np.log(np.where(split.y_test, mean, 1 - mean)).mean()
        return {"log loss": loss, "seconds": seconds}
    return scores(mean, sd, split.y_test) | {"seconds": seconds}


def scores(mean: np.ndarray, sd: Any, y: np.ndarray) -> dict[str, float]:
    """Of normal predictions."""
    error, half = np.abs(y - mean), 1.96 * sd
    z = error / sd
    crps = sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    return {
        "MAE": error.mean(),
        "RMSE": np.sqrt(np.mean(error**2)),
        "CRPS": crps.mean(),
        "interval score": np.mean(2 * half + 40 * np.maximum(error - half, 0)),
        "coverage": np.mean(error <= half) + 0 * np.mean(sd),
    }
