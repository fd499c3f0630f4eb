"""The white-noise sequence model ``Y_i = θ_i + Z_i / √n``, under Gaussian series priors.

Given its one hyperparameter, everything about this model has a closed form, which makes it the
cleanest place to compare the adaptation schemes.
"""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from scipy import ndimage, optimize, special

from hbgp import hyperpriors, options
from hbgp.adaptation.brackets import NEGLIGIBLE
from hbgp.adaptation.diagnostics import Diagnostics
from hbgp.adaptation.nuts import Target
from hbgp.adaptation.schemes import SCHEMES, Job, sample_until_clean
from hbgp.credible import check_set
from hbgp.errors import (
    ConvergenceWarning,
    InputError,
    require_choice,
    require_count,
    require_positive,
)
from hbgp.nodes import Nodes
from hbgp.priors import UNBOUNDED, Prior, as_prior

__all__ = ["SequenceBall", "SequencePosterior", "fit"]

#: The spacing of the first scan, in the logarithm of the hyperparameter.
_SCAN_STEP = 0.1
#: Where the scan of that logarithm ends, if the hyperprior has no bound.
_SCAN_LIMIT = 25.0
#: The most posterior mass that one cell of the quadrature may hold.
_CELL_MASS = 0.05
#: Keeps the cube of a variance from underflowing.
_LEAST_VARIANCE = 1e-50


@jax.tree_util.register_static
@dataclass(frozen=True)
class _ExponentialDecay:
    """Variances ``exp(-i / a) / a``, the series form of the squared exponential kernel."""

    parameter: ClassVar[str] = "a"

    def variances(self, i: Any, a: Any) -> Any:
        return i.__array_namespace__().exp(-i / a) / a

    def tail(self, terms: int, a: float, power: np.ndarray) -> np.ndarray:
        """The sum of a `power` of the variances past the first `terms`."""
        return np.exp(-power * (terms + 1) / a - power * math.log(a)) / -np.expm1(-power / a)

    def default(self, n: float) -> hyperpriors.PowerGamma:
        return hyperpriors.Gamma(2.0, 0.1, low=1.0, high=n / math.log(n))

    def oracle(self, rule: hyperpriors.Oracle, n: float) -> float:
        return float(rule.constant * n ** (1 / (2 * rule.smoothness + 1)) / math.log(n))


@jax.tree_util.register_static
@dataclass(frozen=True)
class _PolynomialDecay:
    """Variances ``i^(-1 - 2 regularity)``, the series form of the Matérn kernels."""

    parameter: ClassVar[str] = "regularity"

    def variances(self, i: Any, regularity: Any) -> Any:
        return i ** (-1 - 2 * regularity)

    def tail(self, terms: int, regularity: float, power: np.ndarray) -> np.ndarray:
        """The sum of a `power` of the variances past the first `terms`."""
        # The sum is zero in floating point long before SciPy's zeta turns to NaN.
        return special.zeta(np.minimum(power * (1 + 2 * regularity), 1100), terms + 1)

    def default(self, n: float) -> hyperpriors.PowerGamma:
        return hyperpriors.Exponential(1.0, low=0.1, high=10.0)

    def oracle(self, rule: hyperpriors.Oracle, n: float) -> float:
        if rule.constant != 1:
            raise InputError("Oracle: the regularity equals the smoothness, so constant must be 1")
        return rule.smoothness


_Decay = _ExponentialDecay | _PolynomialDecay
_DECAYS: dict[str, _Decay] = {"exponential": _ExponentialDecay(), "polynomial": _PolynomialDecay()}


class _Evidence(NamedTuple):
    """The log marginal likelihood up to a constant, in the form that the local model calls."""

    decay: _Decay
    y: Any
    n: float
    #: 1 for a coordinate that was observed, and 0 for padding.
    observed: Any

    def __call__(self, a: Any, **fixed: Any) -> Any:
        xp = self.y.__array_namespace__()
        total = 1 + self.n * self.decay.variances(xp.arange(1.0, len(self.y) + 1), a)
        return -0.5 * xp.sum(self.observed * (xp.log(total) + self.n * self.y**2 / total))

    def at_logs(self, logs: np.ndarray) -> np.ndarray:
        return np.array([self(value) for value in np.exp(logs)])

    def padded(self) -> "_Evidence":
        """The same evidence at a length that is a power of two, so that NUTS seldom compiles."""
        padding = (0, 2 ** (len(self.y) - 1).bit_length() - len(self.y))
        return self._replace(y=np.pad(self.y, padding), observed=np.pad(self.observed, padding))


@dataclass(frozen=True, eq=False)
class SequenceBall:
    """The sequences within `radius` of `center`, in the Euclidean norm over all coordinates."""

    center: np.ndarray
    radius: float

    def distance(self, theta: Any) -> float:
        """The distance from the centre to `theta`. The shorter of the two continues with zeros."""
        theta = _read_sequence("theta", theta)
        gap = np.pad(theta, (0, max(len(self.center) - len(theta), 0)))
        gap[: len(self.center)] -= self.center
        return float(np.linalg.norm(gap))

    def contains(self, theta: Any) -> bool:
        """Whether `theta` is inside."""
        return self.distance(theta) <= self.radius


@dataclass(frozen=True, eq=False)
class SequencePosterior:
    """The posterior of θ: a mixture, over the hyperparameter, of independent normals.

    Attributes
    ----------
    values, weights
        The hyperparameter's nodes: draws (chain after chain), quadrature cells, or one value.
    support
        The range that was searched or integrated over.
    diagnostics
        R-hat, ESS, divergences and retries of NUTS; `problems` lists the checks that failed.
    """

    values: np.ndarray
    weights: np.ndarray
    support: tuple[float, float]
    diagnostics: Diagnostics
    _evidence: _Evidence

    @cached_property
    def mean(self) -> np.ndarray:
        """The posterior mean of the observed coordinates. That of every later one is zero."""
        return np.asarray(sum(weight * mean for weight, _, mean, _ in self._components()))

    @cached_property
    def sd(self) -> np.ndarray:
        """The posterior sd of the observed coordinates."""
        parts = self._components()
        return np.sqrt(
            sum(
                weight * (variance + (mean - self.mean) ** 2) for weight, _, mean, variance in parts
            )
        )

    def ball(self, level: float = 0.95, inflate: float = 1.0) -> SequenceBall:
        """The ball about the mean that holds a share `level` of the posterior, times `inflate`.

        Coordinates past the observed ones count, with their prior variances. At each node the
        squared distance is a sum of noncentral chi-squares, and is replaced by the shifted gamma
        with the same three cumulants, so the radius has no Monte Carlo error.
        """
        check_set(level, inflate)
        rows, order = [], np.arange(1, 4)
        for weight, value, mean, variance in self._components():
            offset = (mean - self.mean) ** 2
            sums = [np.sum(variance ** (k - 1) * (variance + k * offset)) for k in (1, 2, 3)]
            rows.append([weight, *(sums + self._evidence.decay.tail(len(mean), value, order))])
        weights, first, second, third = np.transpose(rows)
        scale = 2 * third / second
        shape = 2 * second / scale**2
        shift = first - shape * scale

        def excess(square: float) -> float:
            return weights @ special.gammainc(shape, np.maximum(square - shift, 0) / scale) - level

        # Markov's inequality bounds the quantile; the lower end is where the gammas start.
        high = 2 * first.max() / (1 - level)
        square = optimize.brentq(excess, shift.min(), high, xtol=1e-12 * first.min(), maxiter=500)
        return SequenceBall(self.mean, inflate * math.sqrt(max(square, 0.0)))

    def draws(self, count: int, terms: int | None = None, seed: int = 0) -> np.ndarray:
        """Draws of θ as (count, terms); by default, of the observed coordinates."""
        terms = len(self._evidence.y) if terms is None else require_count("terms", terms, 1, 10**8)
        count = require_count("count", count, 1, 10**9 // terms)
        rng = np.random.default_rng(require_count("seed", seed, 0, 2**128))
        result = rng.standard_normal((count, terms))
        for row, value in zip(result, rng.choice(self.values, count, p=self.weights), strict=True):
            mean, variance = self._conditional(value, terms)
            row[:] = mean + np.sqrt(variance) * row
        return result

    def _components(self) -> Iterator[tuple[float, float, np.ndarray, np.ndarray]]:
        """The weight, value, mean and variance at each of a few nodes that stand for them all."""
        nodes = self._condensed
        for weight, value in zip(nodes.weights, np.exp(nodes.points[:, 0]), strict=True):
            yield weight, value, *self._conditional(value, len(self._evidence.y))

    @cached_property
    def _condensed(self) -> Nodes:
        return _nodes(np.log(self.values), self.weights).condense(6)

    def _conditional(self, value: float, terms: int) -> tuple[np.ndarray, np.ndarray]:
        decay, y, n, _ = self._evidence
        variance = np.maximum(decay.variances(np.arange(1.0, terms + 1), value), _LEAST_VARIANCE)
        mean, seen = np.zeros(terms), slice(min(terms, len(y)))
        variance[seen] /= 1 + n * variance[seen]
        mean[seen] = n * variance[seen] * y[seen]
        return mean, variance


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
    y, n = _read_sequence("y", y), require_positive("n", n, below=1e30)
    if n <= 1:
        raise InputError(f"n must be above 1, not {n!r}")
    settings = options.resolve(chains=chains, warmup=warmup, draws=draws, seed=seed).settings
    evidence = _Evidence(_DECAYS[require_choice("decay", decay, _DECAYS)], y, n, np.ones(len(y)))
    prior = _read_prior(
        priors, evidence.decay, n, require_choice("adaptation", adaptation, SCHEMES)
    )

    checks = Diagnostics()
    if prior.fixed:
        nodes = _nodes(np.array([prior.low]), np.ones(1))
    elif prior.distribution is None:
        shift = math.log(math.log(n)) if adaptation == "modified_mmle" else 0.0
        nodes = _nodes(np.array([_maximise(evidence, prior) + shift]), np.ones(1))
    else:
        nodes = _integrate(evidence, prior)
        if adaptation == "nuts":
            # This is the local model with a fixed amplitude and noise, so it shares that sampler.
            held, rng = Prior(0.0, 0.0), np.random.default_rng(seed)
            job = Job(adaptation, len(y), settings.sampling, rng)
            adapted, _ = sample_until_clean(Target((prior, held, held), evidence), nodes, job)
            nodes, checks = adapted.nodes, adapted.diagnostics
    if checks.problems:
        warnings.warn("; ".join(checks.problems), ConvergenceWarning, stacklevel=2)
    support = math.exp(prior.low), math.exp(prior.high)
    return SequencePosterior(np.exp(nodes.points[:, 0]), nodes.weights, support, checks, evidence)


def _read_sequence(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold real numbers") from None
    if array.ndim != 1 or not len(array):
        raise InputError(f"{name} must be a vector of one value or more, not shape {array.shape}")
    if len(bad := np.flatnonzero(~(np.abs(array) < 1e100))):
        raise InputError(
            f"{name} has {len(bad)} missing, infinite or vast values, first at {bad[:5].tolist()}"
        )
    return array


def _read_prior(priors: Mapping[str, Any] | None, decay: _Decay, n: float, scheme: str) -> Prior:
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
    return Prior(*_bounds(prior, default.low, default.high))


def _bounds(prior: Prior, low: float, high: float) -> tuple[float, float]:
    """The prior's bounds, with `low` and `high` standing in for those that it lacks."""
    return (
        prior.low if prior.low > -UNBOUNDED else min(low, prior.high - 1),
        prior.high if prior.high < UNBOUNDED else max(high, prior.low + 1),
    )


def _scan(prior: Prior) -> np.ndarray:
    low, high = _bounds(prior, -_SCAN_LIMIT, _SCAN_LIMIT)
    return np.linspace(low, high, max(math.ceil((high - low) / _SCAN_STEP), 16))


def _hope(values: np.ndarray) -> np.ndarray:
    """How high a smooth function could be near each of its values: a peak may hide a higher one."""
    drop = values - ndimage.minimum_filter1d(values, 3)
    return values + drop * (values == ndimage.maximum_filter1d(values, 3))


def _maximise(evidence: _Evidence, prior: Prior) -> float:
    """The logarithm at which the evidence is highest: a scan, then a climb of each likely peak."""
    logs = _scan(prior)
    values = evidence.at_logs(logs)
    candidates = [logs[values.argmax()]]
    for peak in np.flatnonzero(_hope(values) > values.max()):
        bounds = logs[np.clip([peak - 1, peak + 1], 0, len(logs) - 1)]
        climb = optimize.minimize_scalar(lambda log: -evidence(math.exp(log)), bounds=bounds)
        candidates.append(climb.x)
    return float(candidates[evidence.at_logs(np.array(candidates)).argmax()])


def _integrate(evidence: _Evidence, prior: Prior) -> Nodes:
    """The midpoint rule, on cells that are cut in three wherever there could be mass."""
    edges = _scan(prior)
    logs, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    for remaining in reversed(range(20)):
        density = np.maximum(evidence.at_logs(logs) + prior.log_density(logs), -1e300)
        if density.max() == -1e300:
            raise InputError("priors give no weight to any plausible value")
        weights = special.softmax(density)
        if weights.max() < _CELL_MASS or not remaining:
            break
        kept = ndimage.binary_dilation(_hope(density) >= density.max() - NEGLIGIBLE)
        width /= 3
        logs = (logs[kept, None] + width * np.array([-1, 0, 1])).ravel()
    return _nodes(logs[weights > 0], weights[weights > 0])


def _nodes(logs: np.ndarray, weights: np.ndarray) -> Nodes:
    """Nodes of the local model, with the hyperparameter in the place of a."""
    return Nodes(np.pad(logs[:, None], ((0, 0), (0, 2))), weights)
