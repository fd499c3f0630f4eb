"""The stage above the experts: from a survey to their metric, kernels and hyperpriors."""

import math
from typing import Any, NamedTuple

import numpy as np

from hbgp.errors import InputError
from hbgp.kernels import Automatic
from hbgp.memory import pieces
from hbgp.metric import Metric, bend, bulk_variances, embed
from hbgp.parallel import Executor
from hbgp.solvers.batched import Points
from hbgp.surface.cloud import Rows
from hbgp.surface.starts import bends
from hbgp.surface.survey import Survey

_MOST_SURVEYED = 2**18
#: The automatic kernels but the line.
_PLACES = (1, 2, 3)
#: Least squares overrates what labels and counts say, so their scales are held closer together.
_OWN_SDS = (1.5, 0.5)


class Shared(NamedTuple):
    """What the survey found, as arrays that a checkpoint can hold."""

    origin: np.ndarray
    matrix: np.ndarray
    bends: np.ndarray
    #: For each kernel that has a chance, the best first: its place among the automatic ones, or 0,
    #: and typical values of a, the amplitude and noise_sd. They are NaN if there was no survey.
    places: np.ndarray
    typical: np.ndarray

    def metric(self, sphere: bool) -> Metric:
        return Metric(self.origin, self.matrix, sphere, self.bends)


def share(rows: Rows, run: Executor) -> Shared:
    """Survey the rows, if the settings leave anything to learn from them all."""
    settings, x = rows.settings, rows.data.x
    sphere, automatic = settings.geometry == "sphere", isinstance(settings.kernel, Automatic)
    parts = (embed(x[piece], sphere) for piece in pieces(len(x)))
    ends = np.vstack([end for part in parts for end in (part.min(axis=0), part.max(axis=0))])
    origin, ranges = ends.min(axis=0), np.ptp(ends, axis=0)
    if sphere:
        ranges[:3] = ranges[:3].max()
    if not ranges.all():
        raise InputError("x has a single place on the sphere; it needs at least two")
    learned = settings.scales == "learned"
    scales = 1 / ranges if learned else _given(settings.scales, ranges, sphere)
    if not np.all((scales * ranges > 1e-30) & (scales * ranges < 1e30)):
        raise InputError("scales times the inputs' ranges must lie between 1e-30 and 1e30")
    straight = np.zeros((3, len(origin)))
    if not (learned or automatic or settings.pooling):
        return Shared(origin, np.diag(scales), straight, np.zeros(1, int), np.full((1, 3), np.nan))

    # The points are in random order, so the first are a sample.
    distinct, some, latent = rows.distinct, slice(_MOST_SURVEYED), settings.latent
    z = embed(x[distinct.row[some]], sphere) - origin
    labels = np.arange(len(origin)) * learned
    labels = np.maximum(labels - 2 * sphere, 0)
    skewed = bends(z) * (np.bincount(labels)[labels] == 1) * settings.kernel.stationary
    forms, versions, sds = [straight, skewed][: 1 + skewed.any()], [], []
    for form in forms:
        own = bend(z, form) * scales
        sd = np.sqrt(np.bincount(labels, bulk_variances(own)) / np.bincount(labels))[labels]
        sds.append(np.where(sd > 0, sd, 1.0))
        versions.append(own / sds[-1])
    y, weight, count = distinct.y[some], distinct.weight[some], distinct.count[some]
    scatter, floor = distinct.scatter[some], rows.noise_floor**2
    if latent:  # least squares serves for a metric, given that such data are never free of noise
        y = np.sqrt(y) if latent.linear_range == (0, math.inf) else latent.steadied(y)
        scatter, count = 0 * scatter, np.ones(len(y))
        floor = 0.01 * float(np.mean(weight * (y - y.mean()) ** 2)) + 1e-100
    size = float(np.std(y)) or rows.y_scale
    points = [Points(one, weight, y / size, 0.0, int(count.sum())) for one in versions]
    survey = Survey(
        points,
        count,
        scatter / size**2,
        labels,
        floor / size**2,
        _OWN_SDS[bool(latent)],
        rows.rng("sv"),
        run,
    )
    named = settings.kernel if settings.kernel.stationary else Automatic.SINGLE
    places = {Automatic.CHOICES[k - 1].kernel: k for k in _PLACES} if automatic else {named: 0}
    guesses = survey.best(list(places))
    best = guesses[0]
    unit = best.log_scales.mean() if learned else math.log(sds[0][0])
    typical = [
        (
            math.exp(one.log_scales.mean() - unit),
            size * one.noise_sd * math.exp(one.log_ratio / 2),
            size * one.noise_sd,
        )
        for one in guesses
    ]
    matrix = (scales / sds[best.version])[:, None] * best.matrix if learned else np.diag(scales)
    chosen = np.array([places[one.kernel] for one in guesses])
    return Shared(origin, matrix, forms[best.version], chosen, np.array(typical))


def _given(scales: Any, ranges: np.ndarray, sphere: bool) -> np.ndarray:
    if isinstance(scales, str):
        return 1 / ranges if scales == "range" else np.ones(len(ranges))
    return np.array(scales[:1] * sphere + scales)
