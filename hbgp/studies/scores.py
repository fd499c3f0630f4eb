"""What one posterior scores against the truth in one replication."""

from dataclasses import dataclass, replace

import numpy as np

from hbgp import credible


@dataclass(frozen=True)
class Answer:
    """A posterior on the grid followed by the named points.

    `paths` covers the grid alone, and is None for a method without joint draws. So does `band`,
    which holds the ends of a band that is not symmetric about the mean.
    """

    mean: np.ndarray
    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    paths: np.ndarray | None
    band: np.ndarray | None = None

    def inflated(self, factor: float) -> "Answer":
        """Stretch the posterior about its mean, and with it every credible set."""
        lower, upper = self.mean + factor * (np.array([self.lower, self.upper]) - self.mean)
        paths, band = self.paths, self.band
        if paths is not None:
            center = self.mean[: paths.shape[1]]
            paths = center + factor * (paths - center)
            band = None if band is None else center + factor * (band - center)
        return replace(self, sd=factor * self.sd, lower=lower, upper=upper, paths=paths, band=band)


def positive_band(paths: np.ndarray, level: float) -> np.ndarray:
    """Return the band that a fit gives for a density, which is symmetric on the log scale."""
    logs = np.log(np.maximum(paths, 1e-300))
    ends = credible.band(logs.mean(axis=0), logs.std(axis=0) + 1e-9, logs, level)
    return np.asarray(np.exp(np.minimum(ends, 300.0)))


def score(
    answer: Answer, truth: np.ndarray, points: tuple[float, ...], level: float
) -> dict[str, float]:
    """Return each metric of one replication. Averages and norms are over the grid."""
    size = len(truth) - len(points)
    width = answer.upper - answer.lower
    miss = np.maximum(np.maximum(answer.lower - truth, truth - answer.upper), 0)
    center, f = answer.mean[:size], truth[:size]
    scores = {
        "l2_error": np.sqrt(np.mean((center - f) ** 2)),
        "interval_score": np.mean((width + 2 / (1 - level) * miss)[:size]),
        "pointwise_coverage": np.mean(miss[:size] == 0),
        "interval_width": np.mean(width[:size]),
    }
    if answer.paths is not None:
        ball = credible.ball(center, answer.paths, level)
        if answer.band is None:
            lower, upper = credible.band(center, answer.sd[:size], answer.paths, level)
        else:
            lower, upper = answer.band
        scores |= {
            "ball_coverage": ball.contains(f),
            "ball_radius": ball.radius,
            "band_coverage": np.all((lower <= f) & (f <= upper)),
            "band_width": np.mean(upper - lower),
        }
    for index, point in enumerate(points, size):
        scores |= {f"coverage_at_{point}": miss[index] == 0, f"width_at_{point}": width[index]}
    return {metric: float(value) for metric, value in scores.items()}
