"""The stage above the experts: from a survey to their layout, priors and partition."""

import math
from dataclasses import replace

import numpy as np

from hbgp.errors import InputError
from hbgp.kernels.automatic import Automatic
from hbgp.layout import NOISE_FLOOR, Layout
from hbgp.parallel import Executor
from hbgp.partitions import Partition
from hbgp.priors import PriorBinder
from hbgp.survey.noise import FEWEST_ROWS, noise_curve
from hbgp.survey.tree import survey

#: Residuals this near the noise floor are errors of approximation, and say nothing of the noise.
_NOISE_FREE = 100 * NOISE_FLOOR


def share(
    layout: Layout, priors: PriorBinder, run: Executor
) -> tuple[Layout, PriorBinder, Partition | None]:
    """The layout with its noise curve, the pooled priors, and the tree if the settings want it."""
    settings = layout.settings
    wants_tree = (
        isinstance(settings.kernel, Automatic)
        and (settings.experts, settings.partition) == ("auto", "equal_count")
        and settings.rule.local_stage.overlap
    )
    if not (wants_tree or settings.pooling or settings.noise != "constant"):
        return layout, priors, None
    if settings.noise == "varying" and len(layout.x) < FEWEST_ROWS:
        raise InputError(f"noise='varying' needs {FEWEST_ROWS} rows, but there are {len(layout.x)}")
    partition, x, squares = survey(layout, priors, run)
    noisy = squares.mean() > (_NOISE_FREE * layout.noise_scale) ** 2
    if noisy and settings.noise != "constant":
        least = _rounding_variance(layout)
        curve = noise_curve(x, squares, least, forced=settings.noise == "varying")
        if curve is not None:  # the first residuals came from fits that weighted the rows wrongly
            partition, x, squares = survey(layout.with_noise(curve), priors, run)
            squares = squares * curve(x)
            curve = noise_curve(x, squares, least, forced=True) or curve
            layout, squares = layout.with_noise(curve), squares / curve(x)
    if noisy and settings.pooling:
        priors = replace(priors, pooled_noise=math.sqrt(squares.mean()))
    return layout, priors, partition if wants_tree else None


def _rounding_variance(layout: Layout) -> float:
    """That of y's finest step. A run of equal counts or rounded values is not free of noise."""
    _, y, weight = layout.take(slice(None))
    return float(np.diff(np.unique(y)).min() ** 2 / 12 * weight.min())
