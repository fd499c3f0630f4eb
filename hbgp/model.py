"""The NumPyro model of one local expert."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpyro
from jax.scipy.linalg import solve_triangular
from numpyro.distributions import Distribution

from hbgp.errors import require_choice
from hbgp.kernels import Kernel
from hbgp.nodes import NAMES

__all__ = ["dense_evidence", "local_model"]


def local_model(evidence: Callable[..., Any], priors: Mapping[str, Any]) -> None:
    """A GP with hyperpriors, and f integrated out.

    Parameters
    ----------
    evidence
        The log marginal likelihood as a function of a, amplitude and noise_sd. `hbgp.fit` passes
        a table; `dense_evidence` makes the plain reference.
    priors
        For each of those names, a NumPyro distribution or a fixed number.
    """
    values = {
        name: numpyro.sample(name, priors[name])
        if isinstance(priors[name], Distribution)
        else priors[name]
        for name in NAMES
    }
    numpyro.factor("evidence", evidence(**values))


def dense_evidence(kernel: Kernel, x: Any, y: Any, mean: str = "constant") -> Callable[..., Any]:
    """The log marginal likelihood by a Cholesky factorisation in JAX: simple, exact and cubic.

    Use it with 64-bit JAX. A `mean` of "constant" has a flat prior and is integrated out.
    """
    constant = require_choice("mean", mean, ("constant", "zero")) == "constant"
    x, y = jnp.asarray(x), jnp.asarray(y)
    x = x - x.min()

    def evidence(a: Any, amplitude: Any, noise_sd: Any) -> Any:
        covariance = amplitude**2 * kernel.cov(x[:, None], x, a) + noise_sd**2 * jnp.eye(len(x))
        factor = jnp.linalg.cholesky(covariance)
        data, ones = solve_triangular(factor, jnp.stack([y, jnp.ones_like(y)], 1), lower=True).T
        log_determinant = 2 * jnp.log(jnp.diag(factor)).sum()
        if constant:
            data = data - ones * (ones @ data) / (ones @ ones)
            log_determinant += jnp.log(ones @ ones)
        return -0.5 * (log_determinant + data @ data + (len(x) - constant) * jnp.log(2 * jnp.pi))

    return evidence
