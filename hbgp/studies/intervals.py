"""Estimates over replications. Each function returns a value and its 95% Monte Carlo interval."""

import math

import numpy as np
from scipy import special

Estimate = tuple[float, float, float]
_Z = float(special.ndtri(0.975))


def proportion(hits: np.ndarray) -> Estimate:
    """Return the share of ones, with Wilson's interval, which keeps its width at 0 and at 1."""
    count, share = len(hits), float(hits.mean())
    center = (count * share + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(count * share * (1 - share) + _Z**2 / 4) / (count + _Z**2)
    return share, float(np.clip(center - half, 0, share)), float(np.clip(center + half, share, 1))


def proportion_difference(differences: np.ndarray) -> Estimate:
    """Return the mean of paired differences of hits, with Bonett and Price's interval."""
    count = len(differences) + 2
    gains, losses = (np.sum(differences > 0) + 1) / count, (np.sum(differences < 0) + 1) / count
    center = gains - losses
    half = _Z * math.sqrt((gains + losses - center**2) / count)
    return float(differences.mean()), max(center - half, -1.0), min(center + half, 1.0)


def mean(values: np.ndarray) -> Estimate:
    """Return the mean, with Student's interval."""
    count, center = len(values), float(values.mean())
    if count < 2:
        return center, math.nan, math.nan
    half = special.stdtrit(count - 1, 0.975) * values.std(ddof=1) / math.sqrt(count)
    return center, center - half, center + half


def median(values: np.ndarray) -> Estimate:
    """Return the median, with the order statistics that bracket it, given six values or more."""
    ordered, count = np.sort(values), len(values)
    rank = int(np.sum(special.bdtr(np.arange(count), count, 0.5) <= 0.025))
    lower, upper = (ordered[rank - 1], ordered[-rank]) if rank else (math.nan, math.nan)
    return float(np.median(ordered)), lower, upper
