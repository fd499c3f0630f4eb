"""The transition density of a Markov chain: the one-year US Treasury yield, month to month.

The data are the Federal Reserve's. The density of a change c from the level x is
``exp(f(x, c)) / ∫ exp(f(x, c)) dc``, on a grid. f is a GP in c, plus one in both with a product
kernel, centred over x.
"""

import gallery
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

from hbgp.blocks import GaussianProcess, gaussian_process

MONTH = 21  # business days


def model(
    common: GaussianProcess, level: GaussianProcess, change: GaussianProcess, counts: np.ndarray
) -> None:
    left, right = level.features(), change.features()
    visits = counts.sum(axis=1)
    left -= visits @ left / visits.sum()  # or it would compete with the common part
    white = numpyro.sample("white", dist.Normal().expand([left.shape[1], right.shape[1]]))
    f = common.sample() + left @ white @ right.T
    mass = numpyro.deterministic("mass", jax.nn.softmax(f, axis=1))
    numpyro.sample("counts", dist.Multinomial(visits, mass), obs=counts)


def main() -> dict[str, np.ndarray]:
    path = gallery.read("treasury_yields_daily").tcm1yd.to_numpy()[::MONTH]
    # Bins that widen outwards resolve the narrow peak and still hold the largest changes.
    levels, warped = np.linspace(2.5, 17.5, 16), np.linspace(-3.6, 3.6, 25)
    changes = 0.3 * np.sinh(warped)
    counts = np.histogram2d(path[:-1], np.diff(path), [levels, changes])[0].astype(int)
    x, c = (levels[1:] + levels[:-1]) / 2, (warped[1:] + warped[:-1]) / 2
    common = gaussian_process(c, "se", constant_sd=10.0, precision=counts.sum(0), name="common")
    level = gaussian_process(x, "se", knots=8, amplitude=1.0, name="level")
    change = gaussian_process(c, "se", knots=12, name="change")
    mass = gallery.run_nuts(model, common, level, change, counts)["mass"]

    axes = gallery.new_axes("yield, in percent", "change over a month, in points")
    density = np.log10(mass.mean(axis=0) / np.diff(changes))
    image = axes.pcolormesh(levels, changes, density.T, cmap="Blues", vmin=-2.5)
    axes.figure.colorbar(image, label="log10 of the mean density")
    axes.plot(path[:-1], np.diff(path), "k.", ms=1.5)
    gallery.save(axes, "transition")
    return {"x": x, "changes": changes, "draws": mass}


if __name__ == "__main__":
    main()
