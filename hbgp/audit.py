"""The coverage of one fit's credible sets, by simulation at its own design and noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import stats

from hbgp.aggregation.barycenter import MOST_POINTS
from hbgp.errors import InputError, require_count, require_positive
from hbgp.fitting import fit_rows
from hbgp.inputs import Axis, Data
from hbgp.kernels import Matern
from hbgp.options import Options, resolve
from hbgp.parallel import executor
from hbgp.prediction import Posterior
from hbgp.result import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GRID = 199
#: A truth is drawn at this many of the rows' x at most, and is straight between them.
_MOST_KNOTS = 20_000
_PATHS = 500
#: A point is doubtful if a set of the stated level would cover so seldom with less chance.
_CHANCE = 0.005


#: From values at the knots, to those at the rows and at the points that are scored.
Spread = Callable[[np.ndarray], list[np.ndarray]]


class Rate(NamedTuple):
    """A measured coverage, with its 95% Monte Carlo interval."""

    value: float
    lower: float
    upper: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.lower:.2f}-{self.upper:.2f})"


@dataclass(frozen=True, repr=False)
class Audit:
    """What `Fit.check_coverage` returns. Print it, `plot` it, or read its fields.

    The kinds of truth are "posterior", the fit's own paths, and "rougher", paths of a Matérn-1/2
    posterior given the same data.

    Attributes
    ----------
    x, mean
        An even grid over the data, or for several inputs some of the rows, as floats; and the
        fit's mean of f there.
    local
        For each kind, the coverage of the interval at each x.
    coverage
        For each kind, that of "pointwise" intervals averaged over x, the "ball" and the "band".
    failed
        How many refits failed a numerical check. They are counted all the same.
    """

    level: float
    replications: int
    axis: Axis
    x: np.ndarray
    mean: np.ndarray
    local: dict[str, np.ndarray]
    coverage: dict[str, dict[str, Rate]]
    failed: int

    @property
    def least(self) -> float:
        """The least coverage at one point that chance explains."""
        return float(stats.binom.ppf(_CHANCE, self.replications, self.level) / self.replications)

    @property
    def trusted(self) -> np.ndarray:
        """Whether, at each x, the interval covered both kinds of truth as often as it should."""
        return np.min(list(self.local.values()), axis=0) >= self.least - 1e-9

    def plot(self) -> "Figure":
        """The curve, and under it the coverage along x, with the doubtful stretches shaded."""
        from hbgp.audit_plot import plot_audit

        return plot_audit(self)

    def __repr__(self) -> str:
        lines = [
            f"Coverage of {100 * self.level:g}% sets, on {self.replications} truths of each kind",
            f"{'truth':<11}" + "".join(f"{name:<18}" for name in self.coverage["posterior"]),
            *(
                f"{kind:<11}" + "".join(f"{rate!s:<18}" for rate in rates.values())
                for kind, rates in self.coverage.items()
            ),
            "",
            *self._verdict(),
        ]
        return "\n".join(line.rstrip() for line in lines)

    def _verdict(self) -> list[str]:
        lines = [
            f"The {name} sets undercover {kind} truths."
            for kind, rates in self.coverage.items()
            for name, rate in rates.items()
            if rate.upper < self.level
        ]
        flips = np.flatnonzero(np.diff(np.r_[True, self.trusted, True])).reshape(-1, 2)
        if len(flips) and self.x.ndim > 1:
            lines.append(
                f"Intervals covered too seldom at {np.mean(~self.trusted):.0%} of the points."
            )
        elif len(flips):
            texts = self.axis.spell(self.x[flips - np.arange(2)], np.ptp(self.x) / 10)
            shown = ", ".join(f"{a} to {b}" if a != b else str(a) for a, b in texts[:6])
            lines.append(
                f"Intervals covered too seldom on {np.mean(~self.trusted):.0%} of the range, at "
                f"{self.axis.name} {shown}{', and elsewhere' * (len(flips) > 6)}."
            )
        lines = lines or ["No set covered less often than chance explains."]
        return lines + [f"{self.failed} refits failed a numerical check."] * bool(self.failed)


def audit(fit: Fit, replications: int, level: float, seed: int, progress: bool | None) -> Audit:
    """See `Fit.check_coverage`."""
    replications = require_count("replications", replications, 2, 2000)
    require_positive("level", level, below=1)
    require_count("seed", seed, 0, 2**128)
    data, options = fit._record.data, _options(fit)
    most = _MOST_KNOTS if options.settings.rule.pointwise else MOST_POINTS - _GRID
    grid, knots, spread = (_along_line if data.x.ndim == 1 else _at_rows)(data.x, most)
    rough = resolve(
        kernel=Matern(0.5),
        likelihood=fit.likelihood,
        mean=options.settings.mean,
        adaptation="quadrature",
        noise="varying" if fit._record.noise else "constant",
        geometry=fit.geometry,
        workers=fit._workers,
        progress=progress,
    )
    sources = {"posterior": fit, "rougher": fit_rows(data, rough)}
    noise_sd = _noise_sd(fit, knots, spread)

    def predict(source: Fit, x: np.ndarray) -> Posterior:
        return source._latent(x, max(_PATHS, round(10 / (1 - level))))

    def replicate(path: np.ndarray, stream: np.random.SeedSequence) -> np.ndarray:
        f, truth = spread(path)
        refit = fit_rows(_observe(fit, f, noise_sd, np.random.default_rng(stream)), options)
        posterior = predict(refit, grid)
        ends = np.array([posterior.interval(level), posterior.band(level)])
        in_interval, in_band = (ends[:, 0] <= truth) & (truth <= ends[:, 1])
        in_ball = posterior.ball(level).contains(truth)
        return np.r_[in_interval, in_ball, in_band.all(), not refit.summary().ok]

    local, coverage, failed = {}, {}, 0
    with executor(fit._workers, progress) as run:
        for k, (kind, source) in enumerate(sources.items()):
            paths = predict(source, knots).draws(replications, seed)
            streams = np.random.SeedSequence([seed, k]).spawn(replications)
            hits = np.array(run(replicate, paths, streams, label=f"{kind} truths"))
            local[kind], failed = hits[:, :_GRID].mean(axis=0), failed + int(hits[:, -1].sum())
            coverage[kind] = {
                "pointwise": _mean(hits[:, :_GRID].mean(axis=1)),
                "ball": _share(hits[:, -3]),
                "band": _share(hits[:, -2]),
            }
    mean = predict(fit, grid).mean
    return Audit(level, replications, data.axis, grid, mean, local, coverage, failed)


def _along_line(x: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, Spread]:
    """The points at which sets are scored, those at which truths are drawn, and their `Spread`."""
    grid, sites = np.linspace(x.min(), x.max(), _GRID), np.unique(x)
    knots = np.union1d(sites[:: len(sites) // most + 1], grid)
    return grid, knots, lambda path: [np.interp(points, knots, path) for points in (x, grid)]


def _at_rows(x: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, Spread]:
    """With several inputs a grid would lie mostly far from the data, so some rows stand in."""
    knots, site = np.unique(x, axis=0, return_inverse=True)
    if len(knots) > most:
        raise InputError(
            f"check_coverage takes up to {most:,} distinct points with several inputs, and the fit "
            f"has {len(knots):,}; check a fit of a sample"
        )
    chosen = np.resize(np.random.default_rng(0).permutation(len(knots)), _GRID)
    return knots[chosen], knots, lambda path: [path[site], path[chosen]]


def _options(fit: Fit) -> Options:
    """How to fit again, with quadrature for NUTS."""
    settings = fit._record.settings
    if settings.latent and not settings.latent.predicts_y:
        raise InputError(f"check_coverage cannot simulate {settings.likelihood}; use a study")
    if not settings.rule.has_paths:
        raise InputError(f"check_coverage needs joint paths, which {settings.rule} does not give")
    own = [name for name, text in settings.prior_texts.items() if not text.endswith("default")]
    if fit._priors is None and own:
        raise InputError(
            f"check_coverage needs the priors of {' and '.join(own)}, which a file keeps only as "
            "text; call it on the fit that hbgp.fit returns"
        )
    if settings.adaptation == "nuts":
        settings = replace(settings, adaptation="quadrature")
    return Options(settings, fit._priors or {}, progress=False, workers=1, drop_missing=False)


def _noise_sd(fit: Fit, knots: np.ndarray, spread: Spread) -> np.ndarray:
    """At each row, for Gaussian noise."""
    f, y = (fit._latent(knots, _PATHS, noisy).sd for noisy in (False, True))
    variance = spread(np.maximum(y**2 - f**2, 0.0))[0]
    return np.sqrt(variance / (1.0 if fit.weight is None else fit.weight))


def _observe(fit: Fit, f: np.ndarray, noise_sd: np.ndarray, rng: np.random.Generator) -> Data:
    data, latent = fit._record.data, fit._record.settings.latent
    if latent is None:
        return replace(data, y=f + noise_sd * rng.standard_normal(len(f)))
    exposure = np.ones(len(f)) if data.weight is None else data.weight
    return replace(data, y=latent.simulate(f, exposure, rng) / exposure)


def _mean(values: np.ndarray) -> Rate:
    reach = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return Rate(*np.clip(values.mean() + np.array([0, -reach, reach]), 0, 1).tolist())


def _share(hits: np.ndarray) -> Rate:
    ends = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci()
    return Rate(float(hits.mean()), float(ends.low), float(ends.high))
