"""Maximising and integrating the evidence over its one hyperparameter."""

import math

import numpy as np
from scipy import ndimage, optimize, special

from hbgp.adaptation.brackets import NEGLIGIBLE
from hbgp.errors import (
    InputError,
)
from hbgp.nodes import Nodes
from hbgp.priors import UNBOUNDED, Prior
from hbgp.sequence.evidence import Evidence

#: The spacing of the first scan, in the logarithm of the hyperparameter.
_SCAN_STEP = 0.1
#: Where the scan of that logarithm ends, if the hyperprior has no bound.
_SCAN_LIMIT = 25.0
#: The most posterior mass that one cell of the quadrature may hold.
_CELL_MASS = 0.05


def bounds_or(prior: Prior, low: float, high: float) -> tuple[float, float]:
    """The prior's bounds, with `low` and `high` standing in for those that it lacks."""
    return (
        prior.low if prior.low > -UNBOUNDED else min(low, prior.high - 1),
        prior.high if prior.high < UNBOUNDED else max(high, prior.low + 1),
    )


def _scan(prior: Prior) -> np.ndarray:
    low, high = bounds_or(prior, -_SCAN_LIMIT, _SCAN_LIMIT)
    return np.linspace(low, high, max(math.ceil((high - low) / _SCAN_STEP), 16))


def _hope(values: np.ndarray) -> np.ndarray:
    """How high a smooth function could be near each of its values: a peak may hide a higher one."""
    drop = values - ndimage.minimum_filter1d(values, 3)
    return values + drop * (values == ndimage.maximum_filter1d(values, 3))


def maximise(evidence: Evidence, prior: Prior) -> float:
    """The logarithm at which the evidence is highest: a scan, then a climb of each likely peak."""
    logs = _scan(prior)
    values = evidence.at_logs(logs)
    candidates = [logs[values.argmax()]]
    for peak in np.flatnonzero(_hope(values) > values.max()):
        bounds = logs[np.clip([peak - 1, peak + 1], 0, len(logs) - 1)]
        climb = optimize.minimize_scalar(lambda log: -evidence(math.exp(log)), bounds=bounds)
        candidates.append(climb.x)
    return float(candidates[evidence.at_logs(np.array(candidates)).argmax()])


def integrate(evidence: Evidence, prior: Prior) -> Nodes:
    """The midpoint rule, on cells that are cut in three wherever there could be mass."""
    edges = _scan(prior)
    logs, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    for remaining in reversed(range(20)):
        density = np.maximum(evidence.at_logs(logs) + prior.log_density(logs), -1e300)
        if density.max() == -1e300:
            raise InputError("priors give no weight to any plausible value")
        weights = special.softmax(density)
        if weights.max() < _CELL_MASS or not remaining:
            break
        kept = ndimage.binary_dilation(_hope(density) >= density.max() - NEGLIGIBLE)
        width /= 3
        logs = (logs[kept, None] + width * np.array([-1, 0, 1])).ravel()
    return as_nodes(logs[weights > 0], weights[weights > 0])


def as_nodes(logs: np.ndarray, weights: np.ndarray) -> Nodes:
    """Nodes of the local model, with the hyperparameter in the place of a."""
    return Nodes(np.pad(logs[:, None], ((0, 0), (0, 2))), weights)
