"""Counts with a Poisson likelihood: British coal-mining disasters in each year (Jarrett 1979)."""

import gallery
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from hbgp.blocks import GaussianProcess, gaussian_process


def model(gp: GaussianProcess, counts: np.ndarray) -> None:
    log_rate = gp.sample()
    numpyro.sample("counts", dist.Poisson(jnp.exp(log_rate)), obs=counts)


def main() -> dict[str, np.ndarray]:
    year, counts = gallery.read("coal_yearly").to_numpy().T
    gp = gaussian_process(year, constant_sd=3.0, precision=counts)
    samples = gallery.run_nuts(model, gp, counts)
    grid = np.arange(1851, 1976)  # the data end in 1962
    rate = np.exp(gp.predict(samples, grid))

    axes = gallery.new_axes("year", "disasters a year")
    axes.plot(year, counts, ".", color="gray", label="data")
    gallery.draw_curve(axes, grid, rate)
    gallery.save(axes, "counts")
    return {"x": grid, "draws": rate}


if __name__ == "__main__":
    main()
