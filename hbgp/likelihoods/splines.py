"""Cubic smoothing splines on a few knots, with their Gaussian uncertainty."""

import numpy as np
import scipy.linalg
from scipy.interpolate import BSpline

DEGREE = 3


def basis(knots: np.ndarray) -> BSpline:
    """All the B-splines on increasing `knots`, as one function with a column for each."""
    return BSpline(np.pad(knots, DEGREE, "edge"), np.eye(len(knots) + DEGREE - 1), DEGREE)


class Smoother:
    """Fits curves to values at the same `x`, with a penalty on the squared second derivative."""

    def __init__(self, knots: np.ndarray, x: np.ndarray) -> None:
        unit = (knots - knots[0]) / np.ptp(knots)
        splines, widths = basis(unit), np.diff(unit)
        self.design = BSpline.design_matrix((x - knots[0]) / np.ptp(knots), splines.t, DEGREE)
        # Two Gauss points in each interval integrate the square of a straight line exactly.
        points = unit[:-1, None] + widths[:, None] * (1 + np.array([-1, 1]) / np.sqrt(3)) / 2
        bends = splines(points.ravel(), 2)
        self._penalty = (bends.T * np.repeat(widths, 2)) @ bends

    def __call__(self, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """The mean of the coefficients in the first row, and below it a root of their covariance.

        Both are averaged over the strength of the penalty, weighted by its evidence.
        """
        weighted = self.design.T.multiply(precision).tocsr()
        gram = (weighted @ self.design).toarray()
        penalty = self._penalty * gram.trace() / self._penalty.trace()
        roughness, axes = scipy.linalg.eigh(penalty, gram + penalty)
        roughness = np.r_[0, 0, np.clip(roughness[2:], 1e-14, 1)]  # straight lines are free
        strengths = np.geomspace(1e-8, 10 / roughness[2], 60)
        precisions = 1 - roughness + strengths[:, None] * roughness
        projected = axes.T @ (weighted @ y)
        means = projected / precisions
        log_evidence = means @ projected - np.log(precisions).sum(axis=1)
        log_evidence = (log_evidence + (len(axes) - 2) * np.log(strengths)) / 2
        weights = np.exp(np.maximum(log_evidence - log_evidence.max(), -100.0))
        weights /= weights.sum()
        mean = weights @ means
        covariance = np.diag(weights @ (1 / precisions))
        covariance += ((means - mean).T * weights) @ (means - mean)
        return np.asarray(np.vstack([mean, np.linalg.cholesky(covariance).T]) @ axes.T)
