"""Weighted sets of hyperparameters: what every adaptation scheme returns."""

from dataclasses import dataclass

import numpy as np

NAMES = ("a", "amplitude", "noise_sd")
#: The columns of nodes that include a learned regularity.
COLUMNS = (*NAMES, "regularity")

_TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], float)


@dataclass(frozen=True)
class Nodes:
    """Points, one a row, with weights that sum to 1.

    Unless stated otherwise, the columns are the logarithms of a, amplitude and noise_sd.
    """

    points: np.ndarray
    weights: np.ndarray

    @classmethod
    def equal(cls, points: np.ndarray) -> "Nodes":
        return cls(points, np.full(len(points), 1 / len(points)))

    def __len__(self) -> int:
        return len(self.weights)

    def mean(self) -> np.ndarray:
        return self.weights @ self.points

    def covariance(self) -> np.ndarray:
        centered = self.points - self.mean()
        return (centered.T * self.weights) @ centered

    def quantiles(self, column: int, probabilities: np.ndarray) -> np.ndarray:
        values, position = np.unique(self.points[:, column], return_inverse=True)
        weights = np.bincount(position, self.weights)
        return np.interp(probabilities, np.cumsum(weights) - weights / 2, values)

    def resample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` points by systematic resampling, in random order."""
        return rng.permutation(self.spread(count, rng.uniform()))

    def spread(self, count: int, offset: float = 0.5) -> np.ndarray:
        """`count` points at even steps of the cumulative weight."""
        targets = (np.arange(count) + offset) / count
        return self.points[np.searchsorted(np.cumsum(self.weights)[:-1], targets)]

    def typical(self) -> np.ndarray:
        """The heavier half's centre, which lies within one mode, as the mean need not."""
        weights, means, _ = self.clusters(self.labels(1))
        return np.asarray(means[weights.argmax()])

    def labels(self, depth: int, tilt: float = 0.0) -> np.ndarray:
        """Each point's cluster, after `depth` rounds of cuts across the clusters' longest axes.

        A cut at the mean separates distant modes early, however unequal their mass. In placing
        the cuts a point counts ``exp(tilt * distance from the centre)`` times, which gives the
        tails smaller clusters.
        """
        points, features = self._features
        features = features * np.exp(tilt * np.minimum(np.linalg.norm(points, axis=0), 6.0))
        labels = np.zeros(len(self), int)
        for _ in range(depth):
            _, means, covariances = self._moments(labels, features)
            axes = np.linalg.eigh(covariances)[1][:, :, -1]
            along = np.einsum("ij,ji->i", axes[labels], points)
            labels = 2 * labels + (along > np.sum(axes * means, axis=1)[labels])
        return np.unique(labels, return_inverse=True)[1]

    def clusters(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weight, mean and covariance of each cluster."""
        weights, means, covariances = self._moments(labels, self._features[1])
        return weights, means + self.mean(), covariances

    def condense(self, depth: int) -> "Nodes":
        """At most ``4 * 2**depth`` nodes, four for each cluster.

        They keep its covariance, and its means of log a, amplitude² and noise_sd². Those of the
        squares set the variance of f, and matching the logarithms would leave them too low.
        """
        if len(self) <= 4 * 2**depth:
            return self
        cluster = self.labels(depth, tilt=1.0)
        weights, means, covariances = self.clusters(cluster)
        variances, axes = np.linalg.eigh(covariances)
        scales = np.sqrt(np.where(variances > 1e-14, variances, 0.0))
        offsets = np.einsum("kij,kj,pj->kpi", axes, scales, _TETRAHEDRON)
        for column in (1, 2):
            squares = np.exp(2 * (self.points[:, column] - means[cluster, column]))
            wanted = np.bincount(cluster, self.weights * squares) / weights
            means[:, column] += np.log(wanted / np.exp(2 * offsets[..., column]).mean(axis=1)) / 2
        return Nodes((means[:, None] + offsets).reshape(-1, 3), np.repeat(weights / 4, 4))

    @property
    def _features(self) -> tuple[np.ndarray, np.ndarray]:
        """The centred points as columns, and the weighted monomials of degree up to 2."""
        points = (self.points - self.mean()).T
        products = (points[:, None] * points).reshape(-1, len(self))
        return points, np.vstack([np.ones(len(self)), points, products]) * self.weights

    def _moments(self, labels: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, ...]:
        size = self.points.shape[1]
        sums = np.array([np.bincount(labels, row) for row in features]).T
        averages = sums[:, 1:] / np.maximum(sums[:, :1], 1e-300)
        means, squares = averages[:, :size], averages[:, size:].reshape(-1, size, size)
        return sums[:, 0], means, squares - means[:, :, None] * means[:, None]
