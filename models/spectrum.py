"""A spectral density by Whittle's likelihood: yearly sunspot numbers, 1700 to 1988 (R datasets).

At the Fourier frequencies, the periodogram is nearly independent and exponential about the
spectrum.
"""

import gallery
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.signal import periodogram

from hbgp.blocks import GaussianProcess, gaussian_process


def model(gp: GaussianProcess, power: np.ndarray) -> None:
    log_spectrum = gp.sample()
    numpyro.sample("power", dist.Exponential(jnp.exp(-log_spectrum)), obs=power)


def main() -> dict[str, np.ndarray]:
    # The series has an odd length, so only the ordinate at frequency 0 has another law.
    frequency, power = np.array(periodogram(gallery.read("sunspots_yearly").sunspots))[:, 1:]
    gp = gaussian_process(frequency, constant_sd=10.0, knots=48, precision=1.0)
    spectrum = np.exp(gp.predict(gallery.run_nuts(model, gp, power), frequency))

    axes = gallery.new_axes("cycles a year", "spectral density")
    axes.semilogy(frequency, power, ".", color="gray", label="periodogram")
    gallery.draw_curve(axes, frequency, spectrum)
    gallery.save(axes, "spectrum")
    return {"x": frequency, "draws": spectrum}


if __name__ == "__main__":
    main()
