"""`hbgp.fit` as scikit-learn estimators. They need the extra `sklearn`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hbgp import fitting
from hbgp.errors import InputError, require_choice

if TYPE_CHECKING:
    from hbgp.aggregation import Rule
    from hbgp.kernels import Kernel
    from hbgp.result import Fit

__all__ = ["HBGPClassifier", "HBGPRegressor"]

# Estimators are compared by identity, and scikit-learn prints only the changed parameters.
_OPTIONS = {"kw_only": True, "eq": False, "repr": False}


@dataclass(**_OPTIONS)
class _Estimator(BaseEstimator):
    kernel: "str | Kernel" = "auto"
    priors: Mapping[str, Any] | None = None
    mean: str = "constant"
    adaptation: str = "nuts"
    experts: int | str = "auto"
    aggregation: "str | Rule" = "blend"
    partition: str | None = None
    scales: str | Sequence[float] = "auto"
    geometry: str = "flat"
    chains: int = 4
    warmup: int = 500
    draws: int = 500
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None

    def _fit(self, x: np.ndarray, y: np.ndarray) -> "Fit":
        options = self.get_params(deep=False)
        seed, jobs = options.pop("random_state"), options.pop("n_jobs")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        workers = effective_n_jobs(jobs)
        return fitting.fit(self._named(x), y, seed=seed, workers=workers, progress=False, **options)

    def _points(self, x: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self._named(validate_data(self, x, reset=False))

    def _named(self, x: np.ndarray) -> pd.DataFrame:
        numbered = [f"x[{j}]" for j in range(x.shape[1])]
        return pd.DataFrame(x, columns=getattr(self, "feature_names_in_", numbered), copy=False)


@dataclass(**_OPTIONS)
class HBGPRegressor(RegressorMixin, _Estimator):
    """Gaussian-process regression by local experts, with Gaussian noise.

    Parameters
    ----------
    kernel, priors, mean, adaptation, experts, aggregation, partition, pooling, noise
        As in `hbgp.fit`, with the same defaults.
    scales, geometry, chains, warmup, draws
        Likewise.
    random_state
        The `seed` of `hbgp.fit`, or a `RandomState` to draw it from; None uses NumPy's global one.
    n_jobs
        How many threads to use: None for one, as in scikit-learn, and -1 for one on each core.

    Attributes
    ----------
    fit_
        The `hbgp.Fit`, for its intervals, paths, summary and plots.
    """

    pooling: bool | str = "auto"
    noise: str = "auto"

    def fit(self, X: Any, y: Any) -> Self:
        """Fit numbers y, as (n,), against X, as (n, d)."""
        x, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=3)
        self.fit_ = self._fit(x, y)
        return self

    def predict(
        self, X: Any, return_std: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The posterior mean of f, and with `return_std` its sd, which leaves out the noise."""
        points = self._points(X)
        posterior = self.fit_.predict(points)
        return (posterior.mean, posterior.sd) if return_std else posterior.mean


@dataclass(**_OPTIONS)
class HBGPClassifier(ClassifierMixin, _Estimator):
    """Gaussian-process classification. More than two classes are fitted one against the rest.

    Parameters
    ----------
    likelihood
        "bernoulli" for the logistic link, or "probit".
    kernel, priors, mean, adaptation, experts, aggregation, partition
        As in `hbgp.fit`, with the same defaults.
    scales, geometry, chains, warmup, draws
        Likewise.
    random_state, n_jobs
        As in `HBGPRegressor`.

    Attributes
    ----------
    classes_
        The labels, sorted.
    fits_
        A `hbgp.Fit` for each class; with two classes, for the second only.
    """

    likelihood: str = "bernoulli"

    def fit(self, X: Any, y: Any) -> Self:
        """Fit labels y, as (n,), against X, as (n, d)."""
        require_choice("likelihood", self.likelihood, ("bernoulli", "probit"))
        x, y = validate_data(self, X, y, ensure_min_samples=3)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y has only one class; it needs at least two")
        modelled = [1] if len(classes) == 2 else range(len(classes))
        self.classes_, self.fits_ = classes, [self._fit(x, codes == k) for k in modelled]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Posterior mean probabilities, as (n, classes). Each row is scaled to sum to 1."""
        points = self._points(X)
        means = np.column_stack([fit.predict(points, "response").mean for fit in self.fits_])
        if len(self.fits_) == 1:
            return np.hstack([1 - means, means])
        return np.asarray(means / means.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])
