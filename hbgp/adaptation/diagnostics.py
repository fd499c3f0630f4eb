"""Whether an expert's posterior can be trusted."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri

from hbgp.nodes import Nodes

MOST_R_HAT = 1.01
#: Effective draws needed for each chain; with fewer than 400 draws a chain, a quarter of those.
LEAST_ESS = 100
#: In nats.
MOST_EVIDENCE_ERROR = 0.05
#: In Monte Carlo standard errors.
MOST_MISMATCH = 5.0


@dataclass(frozen=True)
class Diagnostics:
    """One expert's checks. Those of the sampler are NaN or zero when there was no sampling."""

    #: How far the table's evidence strays from a finer, exact one over the posterior, in nats.
    evidence_error: float = 0.0
    r_hat: float = math.nan
    ess: float = math.nan
    ess_needed: float = math.nan
    divergences: int = 0
    #: The largest gap between the means by NUTS and by quadrature.
    mismatch: float = math.nan
    retries: int = 0
    #: Whether the data show detail that the finest grid allowed does not hold.
    coarse: bool = False

    def worst(self, *others: "Diagnostics") -> "Diagnostics":
        """The checks of several runs taken together."""
        values = {key: [getattr(run, key) for run in (self, *others)] for key in vars(self)}
        rules: dict[str, Any] = {"ess": np.fmin, "divergences": np.add, "retries": np.add}
        rules["evidence_error"] = np.maximum  # here NaN is a failure, and must survive
        return Diagnostics(**{k: rules.get(k, np.fmax).reduce(v).item() for k, v in values.items()})

    @property
    def sampler_problems(self) -> list[str]:
        checks = {
            f"R-hat is {self.r_hat:.3f}": self.r_hat > MOST_R_HAT,
            f"the effective sample size is {self.ess:.0f}": self.ess < self.ess_needed,
            f"{self.divergences} draws diverged": self.divergences > 0,
            "NUTS and quadrature disagree": self.mismatch > MOST_MISMATCH,
        }
        return [text for text, failed in checks.items() if failed]

    @property
    def problems(self) -> list[str]:
        """Each failed check, in words."""
        inexact = not self.evidence_error <= MOST_EVIDENCE_ERROR
        text = f"the evidence is off by {self.evidence_error:.2g} nats"
        coarse = ["the data have detail finer than its grid"] * self.coarse
        return self.sampler_problems + [text] * inexact + coarse


def convergence(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank-normalised split R-hat, and the lesser of bulk and tail ESS, for (chain, draw, k).

    These are the definitions of Vehtari et al. (2021), which ArviZ uses. Importing ArviZ would
    take longer than most fits do.
    """
    half, count = draws.shape[1] // 2, draws.shape[2]
    split = np.concatenate([draws[:, :half], draws[:, -half:]])
    low, median, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=(0, 1))
    both = np.concatenate([split, np.abs(split - median)], axis=2)
    scores = np.stack([_normal_scores(column) for column in np.moveaxis(both, 2, 0)], axis=2)
    with np.errstate(all="ignore"):  # a stuck chain has no variance
        r_hat = np.nan_to_num(gelman_rubin(scores), nan=np.inf)
        series = np.concatenate([scores[..., :count], split <= low, split <= high], axis=2)
        ess = np.nan_to_num(effective_sample_size(series), nan=0.0)
    # A negative estimate means strongly antithetic draws, and is capped as Stan caps it.
    cap = split[..., 0].size * math.log10(split[..., 0].size)
    ess = np.where(ess < 0, cap, np.minimum(ess, cap))
    return r_hat.reshape(2, count).max(axis=0), ess.reshape(3, count).min(axis=0)


def mismatch(draws: np.ndarray, ess: np.ndarray, quadrature: Nodes) -> float:
    """The largest gap between the draws' means and the quadrature's, in standard errors."""
    sd = np.sqrt(np.diag(quadrature.covariance()))
    gap = np.abs(draws.mean(axis=(0, 1)) - quadrature.mean())
    # The constant allows for the quadrature's own error, which long chains would otherwise see.
    return float(np.max(gap / (sd * np.sqrt(1 / np.maximum(ess, 1.0) + 1e-4) + 1e-12)))


def _normal_scores(values: np.ndarray) -> np.ndarray:
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return np.asarray(ndtri((ranks - 0.375) / (values.size + 0.25))[position])
