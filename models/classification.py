"""Binary classification with a logit link: did Old Faithful erupt for long, given the wait after?

The data are from Azzalini and Bowman (1990). The two classes are all but separated.
"""

import gallery
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import expit

from hbgp.blocks import GaussianProcess, gaussian_process


def model(gp: GaussianProcess, labels: np.ndarray) -> None:
    numpyro.sample("labels", dist.Bernoulli(logits=gp.sample()), obs=labels)


def main() -> dict[str, np.ndarray]:
    table = gallery.read("faithful")
    waiting, labels = table.waiting.to_numpy(), (table.eruptions > 3).to_numpy(int)
    gp = gaussian_process(waiting, amplitude=dist.LogNormal(1.0, 0.7), precision=0.01)
    grid = np.linspace(43, 96, 107)
    probability = expit(gp.predict(gallery.run_nuts(model, gp, labels), grid))

    axes = gallery.new_axes("minutes until the next eruption", "P(eruption lasted over 3 minutes)")
    axes.plot(waiting, labels, "|", color="gray", label="data")
    gallery.draw_curve(axes, grid, probability)
    gallery.save(axes, "classification")
    return {"x": grid, "draws": probability}


if __name__ == "__main__":
    main()
