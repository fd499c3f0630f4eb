"""Statistical settings: how the observations depend on f."""

from hbgp.likelihoods.base import Latent, Likelihood
from hbgp.likelihoods.custom import Custom
from hbgp.likelihoods.density import Density
from hbgp.likelihoods.regression import Bernoulli, Gaussian, Poisson
from hbgp.likelihoods.series import Drift, Spectrum
from hbgp.likelihoods.transition import Transition

__all__ = [
    "SHORTHANDS",
    "Bernoulli",
    "Custom",
    "Density",
    "Drift",
    "Gaussian",
    "Latent",
    "Likelihood",
    "Poisson",
    "Spectrum",
    "Transition",
]

SHORTHANDS: dict[str, Likelihood] = {
    "gaussian": Gaussian(),
    "bernoulli": Bernoulli(),
    "probit": Bernoulli("probit"),
    "poisson": Poisson(),
    "density": Density(),
    "spectrum": Spectrum(),
    "drift": Drift(),
    "transition": Transition(),
}
