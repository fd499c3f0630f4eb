"""The drift of a diffusion, ``dX = f(X) dt + s(X) dW``: the daily one-year US Treasury yield.

The data are the Federal Reserve's. The likelihood is that of Euler's scheme, and a second GP
is log s, since the yield moves far more when it is high.
"""

import gallery
import jax.numpy as jnp
import numpy as np
import numpyro

from hbgp.blocks import GaussianProcess, gaussian_process

STEP = 1 / 250  # a business day, in years


def model(drift: GaussianProcess, log_volatility: GaussianProcess, sums: np.ndarray) -> None:
    days, total, squares = sums
    mean, variance = drift.sample() * STEP, jnp.exp(2 * log_volatility.sample()) * STEP
    scatter = squares - 2 * mean * total + days * mean**2
    numpyro.factor("changes", -0.5 * jnp.sum(days * jnp.log(variance) + scatter / variance))


def main() -> dict[str, np.ndarray]:
    path = gallery.read("treasury_yields_daily").tcm1yd.to_numpy()
    # The changes from one level matter only through their number, sum and sum of squares.
    level, group = np.unique(path[:-1], return_inverse=True)
    sums = np.array([np.bincount(group, np.diff(path) ** k) for k in range(3)])
    drift = gaussian_process(level, knots=16, precision=sums[0] * STEP, name="drift")
    # Daily changes have heavy tails, which a volatility free to be rough would chase.
    log_volatility = gaussian_process(
        level, "se", a=0.2, amplitude=1.0, knots=16, precision=2 * sums[0], name="log_volatility"
    )
    grid = np.linspace(level.min(), level.max(), 100)
    f = drift.predict(gallery.run_nuts(model, drift, log_volatility, sums), grid)

    axes = gallery.new_axes("yield, in percent", "drift, in points a year")
    axes.axhline(0, color="gray", lw=0.8)
    gallery.draw_curve(axes, grid, f)
    gallery.save(axes, "drift")
    return {"x": grid, "draws": f}


if __name__ == "__main__":
    main()
