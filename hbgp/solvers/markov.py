"""The exact, linear-time solver for kernels with a state-space form.

Work is cut into blocks of fixed shape, so each recursion compiles once for data of any size.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hbgp.solvers.base import Solver
from hbgp.solvers.kalman import START, backward_block, filter_block, forward_block

_STEPS = 128
#: Transitions beyond this many blocks are computed twice, to bound the memory.
_KEPT_BLOCKS = 320
_LANES = 16
_TABLE_LANES = (8, _LANES)


@dataclass(frozen=True)
class MarkovSolver(Solver):
    """Kalman filtering for the evidence; a backward and a forward pass for moments and paths."""

    coarsest: ClassVar[int] = 124
    comfortable: ClassVar[int] = 16_384
    capacity: ClassVar[int] = 2**31
    cheap_paths: ClassVar[bool] = True

    @property
    def jitter(self) -> float:
        return 1e-16 * self.information / self.sites.rows

    @property
    def costly_entries(self) -> bool:
        return len(self.sites) > 8 * _STEPS

    def terms(self, a: np.ndarray, ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_determinant, gram = self._filter(a[:, None], ratio)
        quadratic = gram[0, 0]
        if self.constant:
            log_determinant = log_determinant + np.log(gram[1, 1])
            quadratic = np.maximum(quadratic - gram[0, 1] ** 2 / gram[1, 1], 0.0)
        return log_determinant, quadratic + self.sites.residual

    def moments(
        self, a: np.ndarray, ratio: np.ndarray, x: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.empty((2, len(a), len(x)))
        for lanes, lane_mean, lane_variance, _ in self._smooth(
            a, ratio, x, 0, np.random.default_rng(0)
        ):
            mean[lanes], variance[lanes] = lane_mean, lane_variance
        return mean, variance

    def paths(
        self,
        a: np.ndarray,
        ratio: np.ndarray,
        noise_sd: np.ndarray,
        x: np.ndarray,
        repeats: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        paths = np.empty((repeats, len(a), len(x)))
        for lanes, mean, _, deviations in self._smooth(a, ratio, x, repeats, rng):
            paths[:, lanes] = mean + noise_sd[lanes, None] * deviations
        return paths

    @cached_property
    def _states(self) -> int:
        form = self.kernel.state_space()
        assert form is not None
        return len(form.shift)

    @cached_property
    def _data_blocks(self) -> list[Any]:
        # For a stationary kernel the first gap is immaterial; otherwise it runs from x = 0.
        sites = self.sites
        return _blocks(np.r_[START, np.diff(sites.x, prepend=0.0)], sites.weight, sites.y, 1)

    def _filter(self, a: np.ndarray, ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_determinant, gram = np.empty(ratio.shape), np.empty((2, 2, *ratio.shape))
        size = self._states
        start = tuple(
            np.zeros((*shape, *_TABLE_LANES)) for shape in [(size, 2), (size, size), (), (2, 2)]
        )
        for rows in _lanes(len(a), _TABLE_LANES[0]):
            for columns in _lanes(ratio.shape[1], _TABLE_LANES[1]):
                cells, carry = (rows[:, None], columns), start
                for block in self._data_blocks:
                    carry = filter_block(self.kernel, carry, block, a[rows], ratio[cells])
                log_determinant[cells], gram[:, :, cells[0], cells[1]] = carry[2:]
        return log_determinant, gram

    def _smooth(
        self,
        a: np.ndarray,
        ratio: np.ndarray,
        x: np.ndarray,
        repeats: int,
        rng: np.random.Generator,
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """For each block of lanes: its indices, and f's mean, variance and centred draws."""
        sites, size = self.sites, self._states
        left, right = x[x < 0][::-1], x[x >= 0]
        points = np.concatenate([sites.x, right])
        order = np.argsort(points, kind="stable")
        blank = np.zeros(len(right))
        main = _blocks(
            np.r_[START, np.diff(points[order], prepend=0.0)],
            np.concatenate([sites.weight, blank])[order],
            np.concatenate([sites.y, blank])[order],
            1,
        )
        wanted = 1 + np.flatnonzero(order >= len(sites))
        mirrored = _blocks(-np.diff(left, prepend=0.0), np.empty(0), np.empty(0), 0)
        flip = ((-1.0) ** np.arange(size))[:, None, None]

        groups = _lanes(len(a), _LANES)
        grams = self._filter(a[groups], ratio[groups])[1][1, ..., None] if self.constant else None
        for i, lanes in enumerate(groups):
            arguments = (a[lanes], ratio[lanes])
            state = (np.zeros((size, 2 + repeats, _LANES)), np.zeros((size, size, _LANES)))
            outputs, origin = self._sweep(main, state, *arguments, rng)
            outputs = outputs[wanted]
            if len(left):
                state = (flip * origin[0], flip * flip.swapaxes(0, 1) * origin[1])
                before = self._sweep(mirrored, state, *arguments, rng)[0]
                outputs = np.concatenate([before[: len(left)][::-1], outputs])
            outputs = outputs.transpose(1, 2, 0)
            mean, ones, deviations, variance = outputs[0], outputs[1], outputs[2:-1], outputs[-1]
            if grams is not None:
                level_sd = grams[1, i] ** -0.5
                effect = level_sd * (1 - ones)
                mean = mean + effect * level_sd * grams[0, i]
                variance = variance + effect**2
                deviations = deviations + effect * rng.standard_normal((repeats, _LANES, 1))
            yield lanes, mean, variance, deviations

    def _sweep(
        self,
        blocks: list[Any],
        state: Any,
        a: np.ndarray,
        ratio: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, Any]:
        """Both passes: the outputs at each step, and the state after the first."""
        size = self._states
        message = np.zeros((size, size + 2, _LANES))
        pending = []
        for i in reversed(range(len(blocks))):
            passed, transition = backward_block(self.kernel, message, blocks[i], a, ratio)
            pending.append((message, transition if i < _KEPT_BLOCKS else None))
            message = passed
        shape = (_STEPS, size, state[0].shape[1] - 2, _LANES)
        outputs, first = [], None
        for block in blocks:
            message, transition = pending.pop()
            if transition is None:
                _, transition = backward_block(self.kernel, message, block, a, ratio)
            normals = rng.standard_normal(shape)
            state, output, begun = forward_block(None, state, transition, normals)
            outputs.append(output)
            first = first or begun
        return np.concatenate(outputs), first


def _lanes(count: int, width: int) -> np.ndarray:
    """Indices in rows of `width`, the last row filled by repeating the last index."""
    return np.minimum(np.arange(-(-count // width) * width), count - 1).reshape(-1, width)


def _blocks(gap: np.ndarray, weight: np.ndarray, y: np.ndarray, skip: int) -> list[Any]:
    """Cut steps into blocks. The first `skip` steps, and the padding, observe nothing."""
    steps = np.zeros((3, -(-len(gap) // _STEPS) * _STEPS))
    steps[0, : len(gap)] = gap
    steps[1:, skip : skip + len(y)] = weight, y
    return list(steps.reshape(3, -1, _STEPS).swapaxes(0, 1).copy())
