"""The picture of a transition density: a heat map, and slices through it at a few states."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

if TYPE_CHECKING:
    from hbgp.result import Fit

#: The quantile of the states at which each slice is taken, and its colour.
_SLICES = {0.1: "#2b8a3e", 0.5: "#9c36b5", 0.9: "#e67700"}
_MOST_MARKERS = 1500
_MAP = (70, 101)


def draw_transition(fit: "Fit", level: float, heat: Axes, slices: Axes) -> None:
    """Draw the mean density on `heat`, and on `slices`, which shares its y axis, intervals."""
    assert fit.transitions is not None
    states, following = fit.transitions.T
    # Against the next state, a near random walk would be a thin diagonal line.
    walk = np.std(following - states) < np.std(following) / 2
    observed = following - walk * states
    low, high = np.quantile(observed, [0.01, 0.99])
    x = np.linspace(states.min(), states.max(), _MAP[0])
    y = np.linspace(low - (high - low) / 10, high + (high - low) / 10, _MAP[1])

    across, up = (values.ravel() for values in np.meshgrid(x, y))
    mean = fit.predict(np.column_stack([across, up + walk * across]), "response").mean
    image = heat.pcolormesh(x, y, mean.reshape(len(y), -1), cmap="Blues", norm=PowerNorm(0.5, 0))
    heat.figure.colorbar(image, ax=slices, label="posterior mean density")
    stride = len(states) // _MOST_MARKERS + 1
    label = "transitions" if stride == 1 else f"one transition in {stride}"
    heat.plot(states[::stride], observed[::stride], "k.", ms=2.5, mew=0, alpha=0.4, label=label)

    fine = np.linspace(y[0], y[-1], 400)
    for probability, color in _SLICES.items():
        state = np.quantile(states, probability)
        post = fit.predict(
            np.column_stack([np.full(len(fine), state), fine + walk * state]), "response"
        )
        heat.axvline(state, color=color, linestyle="--", linewidth=1)
        slices.plot(post.mean, fine, color=color, linewidth=1.1, label=f"from {state:.4g}")
        slices.fill_betweenx(fine, *post.interval(level), color=color, alpha=0.3, linewidth=0)
    heat.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    heat.set_ylabel(
        f"change in {fit.x_name}" if walk else fit.y_name, parse_math=False, usetex=False
    )
    slices.set_xlim(left=0)
    slices.set_xlabel(f"density, with {100 * level:.10g}% intervals")
    slices.tick_params(labelleft=False)
    slices.legend(frameon=False)
    slices.spines[["top", "right"]].set_visible(False)
