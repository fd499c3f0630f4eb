"""The white-noise sequence model ``Y_i = θ_i + Z_i / √n``, under Gaussian series priors.

Given its one hyperparameter, everything about this model has a closed form, which makes it the
cleanest place to compare the adaptation schemes.
"""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from hbgp import hyperpriors, options
from hbgp.adaptation.diagnostics import Diagnostics
from hbgp.adaptation.nuts import Target
from hbgp.adaptation.schemes import SCHEMES, Job, Run, sample_until_clean
from hbgp.errors import ConvergenceWarning, InputError, require_choice, require_positive
from hbgp.priors import Prior, as_prior
from hbgp.sequence.evidence import DECAYS, Decay, Evidence
from hbgp.sequence.posterior import SequenceBall, SequencePosterior, read_sequence
from hbgp.sequence.search import as_nodes, bounds_or, integrate, maximise

__all__ = ["SequenceBall", "SequencePosterior", "fit"]


def fit(
    y: Any,
    n: float,
    *,
    decay: str = "exponential",
    priors: Mapping[str, Any] | None = None,
    adaptation: str = "nuts",
    chains: int = 4,
    warmup: int = 500,
    draws: int = 500,
    seed: int = 0,
) -> SequencePosterior:
    """Fit ``Y_i = θ_i + Z_i / √n``, with independent centred normal priors on the θ_i.

    Parameters
    ----------
    y
        The first coordinates of Y. The later θ_i keep their prior.
    n
        The signal-to-noise ratio, above 1.
    decay
        The prior variances: "exponential" is ``exp(-i / a) / a``, and "polynomial" is
        ``i^(-1 - 2 regularity)``.
    priors
        For "a" or "regularity": a NumPyro distribution, a number that fixes the value, or
        `hbgp.hyperpriors.Oracle`. The defaults are Gamma(2, rate 0.1) on [1, n / log n] and
        Exponential(1) on [0.1, 10]. Under MMLE the support is the search range, and the default's
        bound stands in for one that it lacks.
    adaptation
        "nuts" or "quadrature" for the hyperparameter's posterior, "mmle" for the global maximum
        of its evidence, "modified_mmle" for that estimate of a times log n, or "fixed".
    chains, warmup, draws, seed
        The settings of NUTS, as in `hbgp.fit`.

    Raises
    ------
    InputError
        For bad data, or a combination that has no meaning.

    Warns
    -----
    ConvergenceWarning
        If NUTS still fails a check after its retries.
    """
    y, n = read_sequence("y", y), require_positive("n", n, below=1e30)
    if n <= 1:
        raise InputError(f"n must be above 1, not {n!r}")
    settings = options.resolve(chains=chains, warmup=warmup, draws=draws, seed=seed).settings
    evidence = Evidence(DECAYS[require_choice("decay", decay, DECAYS)], y, n, np.ones(len(y)))
    prior = _read_prior(
        priors, evidence.decay, n, require_choice("adaptation", adaptation, SCHEMES)
    )

    checks = Diagnostics()
    if prior.fixed:
        nodes = as_nodes(np.array([prior.low]), np.ones(1))
    elif prior.distribution is None:
        shift = math.log(math.log(n)) if adaptation == "modified_mmle" else 0.0
        nodes = as_nodes(np.array([maximise(evidence, prior) + shift]), np.ones(1))
    else:
        nodes = integrate(evidence, prior)
        if adaptation == "nuts":
            # This is the local model with a fixed amplitude and noise, so it shares that sampler.
            held, rng = Prior(0.0, 0.0), np.random.default_rng(seed)
            job = Job(adaptation, len(y), settings.sampling, rng)
            adapted = sample_until_clean([Run(Target((prior, held, held), evidence), nodes)], job)[
                0
            ]
            nodes, checks = adapted.nodes, adapted.diagnostics
    if checks.problems:
        warnings.warn("; ".join(checks.problems), ConvergenceWarning, stacklevel=2)
    support = math.exp(prior.low), math.exp(prior.high)
    return SequencePosterior(np.exp(nodes.points[:, 0]), nodes.weights, support, checks, evidence)


def _read_prior(priors: Mapping[str, Any] | None, decay: Decay, n: float, scheme: str) -> Prior:
    """The hyperprior under `scheme`: flat on the search range for the two kinds of MMLE."""
    name = decay.parameter
    if not isinstance(priors, Mapping | None) or set(priors or ()) - {name}:
        raise InputError(f"priors must be a dict whose only key is {name!r} for this decay")
    given = (priors or {}).get(name, decay.default(n))
    if isinstance(given, hyperpriors.RateAdaptive):
        raise InputError(f"priors[{name!r}]: RateAdaptive is defined for IntegratedBrownian only")
    prior = as_prior(
        name, decay.oracle(given, n) if isinstance(given, hyperpriors.Oracle) else given
    )
    if scheme == "fixed" and not prior.fixed:
        raise InputError(f"adaptation='fixed' needs a number or an Oracle in priors for {name}")
    if scheme == "modified_mmle" and (prior.fixed or name != "a"):
        reason = "priors fixes it" if name == "a" else "the polynomial decay has no scale"
        raise InputError(f"adaptation='modified_mmle' rescales an estimate of a, but {reason}")
    if scheme not in ("mmle", "modified_mmle"):
        return prior
    default = as_prior(name, decay.default(n))
    return Prior(*bounds_or(prior, default.low, default.high))
