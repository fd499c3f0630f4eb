"""Density estimation, ``p = exp(f) / ∫ exp(f)``: how long Old Faithful erupts.

The data are from Azzalini and Bowman (1990). Counts in narrow bins stand for them.
"""

import gallery
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import softmax

from hbgp.blocks import GaussianProcess, gaussian_process


def model(gp: GaussianProcess, counts: np.ndarray) -> None:
    numpyro.sample("counts", dist.Multinomial(int(counts.sum()), logits=gp.sample()), obs=counts)


def main() -> dict[str, np.ndarray]:
    minutes = gallery.read("faithful").eruptions.to_numpy()
    counts, edges = np.histogram(minutes, 150, range=(1.0, 6.0))
    centers = (edges[1:] + edges[:-1]) / 2
    # The constant cancels from p. It is there to take up the level, which the data cannot fix.
    gp = gaussian_process(centers, constant_sd=10.0, knots=48, precision=counts)
    f = gp.predict(gallery.run_nuts(model, gp, counts), centers)
    density = softmax(f, axis=1) / np.diff(edges)

    axes = gallery.new_axes("length of an eruption, in minutes", "density")
    axes.hist(minutes, edges[::5], density=True, color="lightgray", label="data")
    gallery.draw_curve(axes, centers, density)
    gallery.save(axes, "density")
    return {"x": centers, "draws": density}


if __name__ == "__main__":
    main()
