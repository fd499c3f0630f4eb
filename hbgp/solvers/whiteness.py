"""Tests of whether a compression left out nothing but noise.

Comparing the evidence at two coarse levels cannot reveal a signal that is finer than both, and
such a signal can be a mode of its own.
"""

import numpy as np
from scipy.special import fdtrc, ndtr

from hbgp.solvers.compression import Sites

_FALSE_ALARM = 0.02


def looks_like_noise(
    x: np.ndarray,
    left_out: np.ndarray,
    size: int,
    noise_floor: float,
    even: bool = True,
    keen: bool = True,
) -> bool:
    """Whether the values that `size` sites left out at `x` are uncorrelated at all finer scales.

    Noise of one variance is `even`, and allows sharper tests than that of counts or labels.
    Unless `keen`, only a signal beyond all doubt counts.
    """
    if not len(left_out):
        return True

    def threshold(dimensions: int) -> float:
        # A false alarm far beyond this level would cost many sites.
        return keen * _FALSE_ALARM * min(4 * size / dimensions, 1.0) ** 2 + 1e-9

    left_out = left_out / noise_floor  # so that no power of the data's units can overflow
    # Neighbouring rows, counting close pairs most. Either sign is a signal.
    total, rows, gaps = left_out @ left_out, len(left_out), np.diff(x)
    closeness = 1 / (1 + (gaps * (2 / gaps.mean())) ** 2)
    products = closeness * _neighbour_products(left_out, size)
    if 2 * ndtr(-abs(_score(products))) < threshold(rows // 2):
        return False

    sums, block = left_out, 1
    while len(sums) >= 8 * size:
        if len(sums) % 2:
            total, rows, sums = total - sums[-1] ** 2 / block, rows - block, sums[:-1]
        sums, block = sums[::2] + sums[1::2], 2 * block
        between, count = sums @ sums / block, len(sums)
        if even:
            chance = _chance(between, count - size, total - between, rows - count, 1.0)
        else:
            chance = ndtr(-_score(_neighbour_products(sums, size)))
        if chance < threshold(count):
            return False
    return True


def adds_only_noise(coarse: Sites, fine: Sites, noise_floor: float) -> bool:
    """Whether `fine` fits the rows no better than its extra sites would by chance."""
    gain, extra = coarse.residual - fine.residual, len(fine) - len(coarse)
    return _chance(gain, extra, fine.residual, fine.rows - len(fine), noise_floor) > _FALSE_ALARM


def _neighbour_products(values: np.ndarray, size: int) -> np.ndarray:
    # Fitting `size` sites makes neighbouring residuals a little anticorrelated; that is undone.
    return np.asarray(values[1:] * values[:-1] + values[1:] ** 2 * size / (len(values) - size))


def _score(products: np.ndarray) -> float:
    """The sum in units of its own sd, which holds however the variance changes along x."""
    return float(products.sum() / np.sqrt(products @ products + len(products)))


def _chance(part: float, part_count: int, rest: float, rest_count: int, floor: float) -> float:
    """The F test of a sum of squares in a part of the dimensions, against that in the rest."""
    if min(part_count, rest_count) < 1:
        return 0.0
    ratio = (max(part, 0.0) / part_count + floor**2) / (max(rest, 0.0) / rest_count + floor**2)
    return float(fdtrc(part_count, rest_count, ratio))
