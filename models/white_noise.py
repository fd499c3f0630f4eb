"""Signal in white noise: the path of ``dY = f(t) dt + dW / sqrt(n)``, simulated."""

import gallery
import numpy as np
import numpyro
import numpyro.distributions as dist

from hbgp.blocks import GaussianProcess, gaussian_process

N = 2000
STEPS = 500


def truth(t: np.ndarray) -> np.ndarray:
    return np.cos(4.5 * np.pi * t**2) * (1 - t / 2)


def model(gp: GaussianProcess, increments: np.ndarray) -> None:
    f = gp.sample()
    numpyro.sample("increments", dist.Normal(f / STEPS, (N * STEPS) ** -0.5), obs=increments)


def main() -> dict[str, np.ndarray]:
    t = (np.arange(STEPS) + 0.5) / STEPS
    increments = np.random.default_rng(0).normal(truth(t) / STEPS, (N * STEPS) ** -0.5)
    gp = gaussian_process(
        t,
        "exponential_series",
        a=dist.Exponential(0.1),
        amplitude=1.0,
        knots=24,
        precision=N / STEPS,
    )
    grid = t[::5]
    f = gp.predict(gallery.run_nuts(model, gp, increments), grid)

    axes = gallery.new_axes("t", "f")
    axes.plot(grid, truth(grid), "k--", label="truth")
    gallery.draw_curve(axes, grid, f)
    gallery.save(axes, "white_noise")
    return {"x": grid, "draws": f}


if __name__ == "__main__":
    main()
