"""How each setting turns a true f into data, and which target its fits are scored on."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from hbgp import likelihoods
from hbgp.errors import InputError
from hbgp.likelihoods import Likelihood
from hbgp.studies.truths import Truth

Domain = tuple[float, float]

#: A series is the start of a periodic one this many times as long, so its ends are unrelated.
_PERIODS = 4
#: Steps of the simulated diffusion for each one observed, so that a fit meets Euler's bias.
_SUBSTEPS = 8
#: A chain's shocks are two equal normals of this sd, placed to have variance 1 together. With
#: one mode the fit's pilot would find the shape, and leave nothing to the Gaussian process.
_MODE_SD = 0.6
_MODES = np.array([-0.8, 0.8])
#: How often the scored next states sweep to and fro while the state crosses the domain.
_SWEEPS = 7


class Drawn(NamedTuple):
    """x and y as `hbgp.fit` takes them, points as `Fit.predict` does, and the true target there."""

    x: np.ndarray
    y: np.ndarray | None
    queries: np.ndarray
    target: np.ndarray


@dataclass(frozen=True)
class Design(ABC):
    """The way in which a study's `likelihood` makes data."""

    likelihood: Any
    noise_sd: float

    #: What `Fit.predict` is asked for.
    target: ClassVar[str] = "f"
    uses_noise_sd: ClassVar[bool] = False

    @abstractmethod
    def draw(self, truth: Truth, n: int, x_new: np.ndarray, rng: np.random.Generator) -> Drawn:
        """Simulate one data set."""

    @property
    @abstractmethod
    def description(self) -> str:
        """A data set, in a few words."""

    def likelihood_on(self, domain: Domain) -> Likelihood:
        """Return the likelihood of a method that names none, or refuse an unsuitable domain."""
        return self.likelihood

    def admits(self, other: Likelihood) -> bool:
        """Whether a fit under another likelihood takes these data and estimates the same f."""
        return type(other) is type(self.likelihood)

    def rows(self, n: int) -> int:
        """Return how many rows, at most, the experts have to share."""
        return n


class Rows(Design):
    """One observation at each of n uniform points: a label, a count, or the user's own kind."""

    def draw(self, truth: Truth, n: int, x_new: np.ndarray, rng: np.random.Generator) -> Drawn:
        x = rng.uniform(*truth.domain, n)
        f = truth.values(np.append(x, x_new), rng)
        return Drawn(x, self.likelihood.simulate(f[:n], np.ones(n), rng), x_new, f[n:])

    @property
    def description(self) -> str:
        return f"n uniform points, with observations from {self.likelihood}"

    def admits(self, other: Likelihood) -> bool:
        # Only its author knows what f means to a Custom likelihood.
        custom = likelihoods.Custom in (type(other), type(self.likelihood))
        return other == self.likelihood or (custom and issubclass(kind(other), Rows))


class NoisyRows(Rows):
    """f plus Gaussian noise, at n uniform points."""

    uses_noise_sd = True

    def draw(self, truth: Truth, n: int, x_new: np.ndarray, rng: np.random.Generator) -> Drawn:
        x, noise = rng.uniform(*truth.domain, n), self.noise_sd * rng.standard_normal(n)
        f = truth.values(np.append(x, x_new), rng)
        return Drawn(x, f[:n] + noise, x_new, f[n:])

    @property
    def description(self) -> str:
        return f"n uniform points, Gaussian noise with sd {self.noise_sd:g}"


class Sample(Design):
    """n values from the density proportional to exp(f) on the domain."""

    # The data say nothing of a constant in f.
    target = "response"

    def draw(self, truth: Truth, n: int, x_new: np.ndarray, rng: np.random.Generator) -> Drawn:
        mesh, f, f_new = _tabulate(truth, x_new, rng)
        width = mesh[1] - mesh[0]
        x = rng.choice(mesh, n, p=special.softmax(f)) + width * rng.uniform(-0.5, 0.5, n)
        density = np.exp(f_new - special.logsumexp(f)) / width
        return Drawn(np.clip(x, *truth.domain), None, x_new, density)

    @property
    def description(self) -> str:
        return "n values from the density proportional to exp(f), on which the fits are scored"

    def likelihood_on(self, domain: Domain) -> Likelihood:
        low, high = self.likelihood.support
        if low > domain[0] or high < domain[1]:
            raise InputError(f"the support {(low, high)} must hold the truth's domain {domain}")
        unstated = self.likelihood == likelihoods.Density()
        return likelihoods.Density(domain) if unstated else self.likelihood


class StationarySeries(Design):
    """A Gaussian series with the spectral density exp(f). The domain is its range of frequency."""

    def draw(self, truth: Truth, n: int, x_new: np.ndarray, rng: np.random.Generator) -> Drawn:
        mesh, f, f_new = _tabulate(truth, x_new, rng)
        step, length = 0.5 / truth.domain[1], _PERIODS * n
        power = np.exp(np.interp(np.fft.rfftfreq(length, step), mesh, f)) / (2 * step)
        series = np.fft.irfft(np.sqrt(power) * np.fft.rfft(rng.standard_normal(length)))
        return Drawn(step * np.arange(n), series[:n], x_new, f_new)

    @property
    def description(self) -> str:
        return "n values of a stationary Gaussian series with the spectral density exp(f)"

    def likelihood_on(self, domain: Domain) -> Likelihood:
        if domain[0] != 0:
            raise InputError(f"a spectrum's domain must start at frequency 0, not {domain[0]:g}")
        step = 0.5 / domain[1]
        if self.likelihood != likelihoods.Spectrum() and not np.isclose(self.likelihood.step, step):
            raise InputError(f"frequencies up to {domain[1]:g} imply step = {step:g}; leave it out")
        return self.likelihood

    def rows(self, n: int) -> int:
        return (n - 1) // 2


class Diffusion(Design):
    """A path of ``dX = f(X) dt + noise_sd dW`` from a uniform start, seen at n even times."""

    uses_noise_sd = True

    def draw(self, truth: Truth, n: int, x_new: np.ndarray, rng: np.random.Generator) -> Drawn:
        mesh, f, f_new = _tabulate(truth, x_new, rng)
        (low, high), step = truth.domain, self.likelihood.step / _SUBSTEPS
        # Few truths hold the path by themselves. This pull gives excursions of a quarter domain.
        pull = 8 * (self.noise_sd / (high - low)) ** 2
        drifts, cells = f.tolist(), len(mesh) / (high - low)
        state, path = rng.uniform(low, high), np.empty(n)
        for i in range(n):
            path[i] = state
            for shock in rng.normal(0, self.noise_sd * math.sqrt(step), _SUBSTEPS).tolist():
                inside = min(max(state, low), high)
                drift = drifts[min(int((inside - low) * cells), len(drifts) - 1)]
                state += step * (drift + pull * (inside - state)) + shock
        return Drawn(self.likelihood.step * np.arange(n), path, x_new, f_new)

    @property
    def description(self) -> str:
        return (
            f"n values, {self.likelihood.step:g} apart in time, of a diffusion with the drift f "
            f"and the volatility {self.noise_sd:g}"
        )

    def likelihood_on(self, domain: Domain) -> Likelihood:
        longest = ((domain[1] - domain[0]) / (4 * self.noise_sd)) ** 2
        if self.likelihood.step > longest:
            raise InputError(
                f"in a step of {self.likelihood.step:g} the noise crosses over a quarter of the "
                f"domain; give a step well below {longest:.3g}, or a smaller noise_sd"
            )
        return self.likelihood

    def rows(self, n: int) -> int:
        return n - 1


class Chain(Design):
    """n states of ``next = f(state) + noise_sd * shock``, with f level beyond the domain."""

    target = "response"
    uses_noise_sd = True

    def draw(self, truth: Truth, n: int, x_new: np.ndarray, rng: np.random.Generator) -> Drawn:
        mesh, f, f_new = _tabulate(truth, x_new, rng)
        (low, high), path = truth.domain, np.empty(n)
        state = rng.uniform(low, high)
        for i, shock in enumerate(rng.normal(rng.choice(_MODES, n), _MODE_SD)):
            path[i], state = state, float(np.interp(state, mesh, f) + self.noise_sd * shock)
        # A zigzag spreads one point for each state evenly over two sd on either side of f.
        shocks = 8 * np.abs(_SWEEPS * (x_new - low) / (high - low) % 1 - 0.5) - 2
        heights = np.exp(-(((shocks[:, None] - _MODES) / _MODE_SD) ** 2) / 2).mean(axis=1)
        density = heights / (math.sqrt(2 * math.pi) * _MODE_SD * self.noise_sd)
        pairs = np.column_stack([x_new, f_new + self.noise_sd * shocks])
        return Drawn(np.arange(float(n)), path, pairs, density)

    @property
    def description(self) -> str:
        return (
            f"n states of a chain that moves to f plus bimodal noise with sd {self.noise_sd:g}, "
            "scored on its transition density"
        )

    def rows(self, n: int) -> int:
        # Experts share the bins of the state.
        return min(int(2 * math.sqrt(n - 1)), 512)


_DESIGNS: dict[type[Likelihood], type[Design]] = {
    likelihoods.Gaussian: NoisyRows,
    likelihoods.Bernoulli: Rows,
    likelihoods.Poisson: Rows,
    likelihoods.Custom: Rows,
    likelihoods.Density: Sample,
    likelihoods.Spectrum: StationarySeries,
    likelihoods.Drift: Diffusion,
    likelihoods.Transition: Chain,
}


def kind(likelihood: Likelihood) -> type[Design]:
    """Return the class of design that makes data under a likelihood."""
    for known, design in _DESIGNS.items():
        if isinstance(likelihood, known):
            return design
    raise InputError(f"a study cannot simulate {likelihood}; write it as a likelihoods.Custom")


def _tabulate(
    truth: Truth, x_new: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the midpoints of fine cells of the domain, f there, and the same f at `x_new`."""
    low, high = truth.domain
    mesh = low + (high - low) * (np.arange(truth.CELLS) + 0.5) / truth.CELLS
    f = truth.values(np.append(mesh, x_new), rng)
    return mesh, f[: len(mesh)], f[len(mesh) :]
