"""Settings whose data are one time series."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from hbgp.errors import InputError, require_positive
from hbgp.inputs import Axis, Data, read_data, read_sample
from hbgp.likelihoods.base import Latent, Likelihood

_SHORTEST = 8
#: Steps within this ratio count as equal, so that calendar months do.
EVEN_STEPS = 1.12


def read_series(x: Any, y: Any, step: float, drop_missing: bool) -> Data:
    """A series in time order: y at the times x, or with no y, x at equal steps."""
    if y is None:
        if drop_missing:
            raise InputError("missing='drop' would close the gaps of a series that has no times")
        values, axis, _ = read_sample(x, False)
        if axis.is_time:
            raise InputError("x holds times; pass the series' values as y")
        data = Data(step * np.arange(len(values)), values, Axis(), axis.name, 0)
    else:
        given = read_data(x, y, drop_missing)
        if given.x.ndim > 1:
            raise InputError(
                f"x must be one column, the times of the series, not {given.axis.name}"
            )
        order = np.argsort(given.x)
        data = Data(given.x[order], given.y[order], given.axis, given.y_name, given.dropped)
    if len(data.y) < _SHORTEST or np.ptp(data.y) == 0:
        raise InputError(f"the series must vary, and have at least {_SHORTEST} values")
    if np.any(np.diff(data.x) == 0):
        raise InputError("x repeats a time; a series has one value at each")
    return data


@dataclass(frozen=True)
class _Series(Likelihood):
    #: The time between values, when the series is given without its times.
    step: float = 1.0
    predicts_y: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require_positive(f"{type(self).__name__}: step", self.step)


def _whittle(y: Any, f: Any) -> Any:
    return -f - y * jnp.exp(-f)


@dataclass(frozen=True)
class Spectrum(_Series, Latent):
    """The spectral density ``exp(f)`` of a stationary series, by Whittle's likelihood.

    It is one-sided and in cycles for each unit of time, so it integrates to the variance.
    """

    def rows(self, x: Any, y: Any, exposure: Any, drop_missing: bool) -> Data:
        series = read_series(x, y, self.step, drop_missing)
        n, steps = len(series.y), np.diff(series.x)
        if steps.max() > EVEN_STEPS * steps.min():
            raise InputError(
                f"a spectrum needs evenly spaced times, but the steps of x run from "
                f"{steps.min():g} to {steps.max():g}"
            )
        inner = slice(1, (n + 1) // 2)
        power = np.abs(np.fft.rfft(series.y - series.y.mean())[inner]) ** 2 * 2 * steps.mean() / n
        if not power.any():
            raise InputError("the series only alternates; it has no spectrum to estimate")
        frequency = np.fft.rfftfreq(n, steps.mean())[inner]
        floor = 1e-24 * power.mean()  # rounding; an exact zero would have no likelihood
        return Data(
            frequency, power + floor, Axis.named("frequency"), "power", series.dropped, None, n
        )

    @property
    def log_density(self) -> Callable[[Any, Any], Any]:
        return _whittle

    def steadied(self, y: np.ndarray) -> np.ndarray:
        return np.log(y)


@dataclass(frozen=True)
class Drift(_Series):
    """The drift f of a diffusion ``dX = f(X) dt + noise_sd dW``, by Euler's approximation.

    The steps must be short beside the time in which the drift changes X.
    """

    def rows(self, x: Any, y: Any, exposure: Any, drop_missing: bool) -> Data:
        series = read_series(x, y, self.step, drop_missing)
        steps, states = np.diff(series.x), series.y[:-1]
        speed = np.diff(series.y) / steps
        if np.ptp(speed) == 0 or np.ptp(states) == 0:
            raise InputError("the series is a straight line; it has no drift to estimate")
        axis = Axis.named(series.y_name)
        return Data(states, speed, axis, "drift", series.dropped, steps, len(series.y))
