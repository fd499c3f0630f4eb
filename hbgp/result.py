"""The fitted model."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hbgp.adaptation.schemes import PLUG_IN
from hbgp.aggregation import Rule
from hbgp.aggregation.base import Local
from hbgp.display import fit_html
from hbgp.errors import InputError, require_choice, require_count
from hbgp.experts import expert_for
from hbgp.inputs import Axis, read_exposure, read_pairs, require_finite
from hbgp.layout import Layout
from hbgp.likelihoods import Likelihood, Transition
from hbgp.nodes import COLUMNS
from hbgp.options import as_rule
from hbgp.prediction import LatentPosterior, Posterior
from hbgp.record import Record
from hbgp.responses import DensityGrid, transformed
from hbgp.summary import Summary, summarise
from hbgp.tables import Points
from hbgp.transitions import TransitionGrid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hbgp.audit import Audit

#: How many ranges of the data a new x may lie away from them.
FARTHEST = 1e12
_STATES = Axis.named("state"), Axis.named("next_state")
_SUBJECTS = {"f": "f", "response": "the response", "y": "a new observation"}


class Fit:
    """What `hbgp.fit` and `hbgp.load` return.

    Attributes
    ----------
    x, y
        The rows that were fitted, as floats in the caller's order; times are days since 1970.
        With exposure y is the rate, and for a sample or a series the rows are its bins,
        periodogram or increments. For a transition density they are the cells of a grid: x is
        the state, and y the count over the one that the pilot expects.
    transitions
        For a transition density, the observed states and next states as (n, 2); otherwise None.
    weight
        Each row's exposure, or the like, or None.
    likelihood, names
        The setting, and the names of its hyperparameters.
    x_name, y_name
        Their names, taken from a Series or a DataFrame.
    axis, inputs
        Converts between those floats and the caller's x, by `encode` and `decode`; and the same
        for each input. A fit with several is a `SurfaceFit`, which also has their scales.
    n_experts, cells, centers, shares
        m; each expert's cell, as (m, 2); its centre; and its say, which is below 1 where cells of
        several widths are averaged.
    """

    def __init__(
        self,
        record: Record,
        workers: int | None = None,
        layout: Layout | None = None,
        priors: dict[str, Any] | None = None,
    ) -> None:
        data, partition = record.data, record.partition
        self._record, self._workers, self._priors = record, workers, priors
        self._layout = layout or Layout.of(data, record.settings).with_noise(record.noise)
        self.x, self.y, self.axis = data.x, data.y, data.axis
        self.weight, self.likelihood = data.weight, record.settings.likelihood
        self.transitions = data.extras.get("transitions")
        self.names = tuple(record.settings.prior_texts)
        self.x_name, self.y_name = data.axis.name, data.y_name
        self.inputs, self.geometry = data.axis.each, record.settings.geometry
        origin = 0.0 if record.frame else self._layout.origin
        self.n_experts, self.cells = len(partition), partition.cells + origin
        self.centers = partition.centers + origin
        self.shares = np.ones(len(partition)) if partition.shares is None else partition.shares

    def __repr__(self) -> str:
        return f"<Fit of {len(self.y):,} rows by {self.n_experts} expert(s); see summary()>"

    def _repr_html_(self) -> str:
        return fit_html(self)

    def predict(
        self, x_new: Any, target: str = "f", paths: int = 2000, exposure: Any = None
    ) -> Posterior:
        """The posterior at `x_new`.

        Parameters
        ----------
        x_new
            Points of the same kind as x, in any order. For a transition density, rows of the
            state and the next state.
        target
            "f" for the curve; "response" for the mean, probability, rate or density that it gives;
            "y" for a new observation. For a transition density, f is the log of its ratio to the
            pilot's, before it is normalised.
        paths
            How many joint paths the result's `band` and `ball` rest on.
        exposure
            For counts: it multiplies the response and y. By default 1.
        """
        noisy = require_choice("target", target, ("f", "response", "y")) == "y"
        if noisy and not self.likelihood.predicts_y:
            raise InputError(
                f"likelihood={self.likelihood} has no new y at a given x; use 'response'"
            )
        if exposure is not None and (target == "f" or not self.likelihood.takes_exposure):
            raise InputError("exposure applies to counts, with target='response' or 'y'")
        paths = require_count("paths", paths, 20, 1_000_000)
        x = self._points(x_new)
        posterior = self._posterior(x, target, paths, exposure)
        axes = _STATES if isinstance(self.likelihood, Transition) else self.inputs
        posterior._given, posterior._subject = Points.of(axes, x, x_new), _SUBJECTS[target]
        return posterior

    def _posterior(self, x: np.ndarray, target: str, paths: int, exposure: Any) -> Posterior:
        layout, noisy = self._layout, target == "y"
        if isinstance(self.likelihood, Transition):
            grid = self._transitions
            return self._latent(grid.points(x), paths) if target == "f" else grid.at(x, paths)
        latent = layout.settings.latent
        if latent is None or target == "f":
            return self._latent(x, paths, noisy)
        if latent.normalised:
            return self._density.at(x, paths)
        exposures = read_exposure(1.0 if exposure is None else exposure, len(x))
        require_finite("exposure", exposures, "remove them")
        return transformed(self._latent, latent, x, exposures, noisy, paths, layout)

    def noise_sd(self, x_new: Any) -> np.ndarray:
        """The noise's posterior root mean square at `x_new`; for a drift, the volatility."""
        if "noise_sd" not in self.names:
            raise InputError(f"likelihood={self.likelihood} has no noise_sd")
        x = self._points(x_new)
        f, y = (self._latent(x, 1, noisy).sd for noisy in (False, True))
        return np.sqrt(np.maximum(y**2 - f**2, 0.0))

    def quantiles(self, name: str, probabilities: Any) -> np.ndarray:
        """Posterior quantiles of one of `names`, as (probabilities, experts)."""
        column, record = COLUMNS.index(require_choice("name", name, self.names)), self._record
        probabilities = np.atleast_1d(np.asarray(probabilities, float))
        if not np.all((probabilities >= 0) & (probabilities <= 1)):
            raise InputError(f"probabilities must lie between 0 and 1, not {probabilities}")
        nodes = map(record.nodes, range(self.n_experts))
        return np.exp([one.quantiles(column, probabilities) for one in nodes]).T

    def expert_rows(self) -> list[np.ndarray]:
        """The rows of `x` and `y` that each expert saw."""
        layout = self._layout
        return [np.sort(layout.order[rows]) for rows in layout.rows(self._record.partition)]

    def with_aggregation(self, aggregation: str | Rule) -> "Fit":
        """The same experts, joined by another rule that fits them in the same way."""
        settings = self._record.settings
        rule = as_rule(aggregation, settings.partition, settings.adaptation in PLUG_IN)
        if rule.local_stage != settings.rule.local_stage:
            raise InputError(
                f"aggregation={aggregation!r} needs other experts than {settings.rule}; fit again"
            )
        other = self._rejoined(replace(self._record, settings=replace(settings, rule=rule)))
        other._experts = self._experts
        return other

    def check_coverage(
        self,
        replications: int = 25,
        level: float = 0.95,
        seed: int = 0,
        progress: bool | None = None,
    ) -> "Audit":
        """Measure how often the credible sets hold the truth, at this fit's own x and noise.

        Data are simulated from posterior paths, and from rougher curves that fit the data as
        well, and are fitted with this fit's settings by quadrature. Print the result, or plot it.

        Parameters
        ----------
        replications
            Data sets for each of the two kinds of truth. Each costs about as much as the fit.
        level
            The probability of the sets.
        seed, progress
            As in `hbgp.fit`.
        """
        from hbgp.audit import audit

        return audit(self, replications, level, seed, progress)

    def summary(self) -> Summary:
        """What was fitted, the diagnostics of each expert, and a verdict."""
        medians = {name: self.quantiles(name, 0.5)[0] for name in self.names}
        return summarise(self._record, self.cells, self._row_counts(), medians)

    def to_arviz(self, expert: int | None = None) -> Any:
        """The draws, as an `InferenceData` on ArviZ 0.23 and an `xarray.DataTree` on 1.x.

        The posterior has dimensions (chain, draw, expert). The experts are independent, so
        `sample_stats` describes their joint chain; the group `expert_stats` has each one's own.
        Give `expert` for that one alone.
        """
        from hbgp.export import for_arviz, to_tree

        if expert is not None:
            require_count("expert", expert, 0, self.n_experts - 1)
        return for_arviz(to_tree(self._record, expert))

    def plot(self, level: float = 0.95, inputs: Sequence[str] | None = None) -> "Figure":
        """The data, the mean and the credible sets, and under them the local scale along x.

        Two inputs give maps, and more give the effect of each. `inputs` names one or two to show.
        """
        from hbgp.plotting import plot_fit

        return plot_fit(self, level, inputs=inputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its data, to a netCDF file that `hbgp.load` and ArviZ read."""
        from hbgp.storage import write

        write(self._record, path)

    def _row_counts(self) -> list[int]:
        return [self._layout.x[rows].size for rows in self._layout.rows(self._record.partition)]

    def _rejoined(self, record: Record) -> "Fit":
        layout = replace(self._layout, settings=record.settings)
        return Fit(record, self._workers, layout, self._priors)

    def _points(self, x_new: Any) -> np.ndarray:
        layout, paired = self._layout, isinstance(self.likelihood, Transition)
        x = read_pairs(x_new, "state, next_state") if paired else self.axis.encode(x_new)
        if not len(x):
            raise InputError("x_new is empty; give at least one point")
        if np.abs(x - layout.origin).max() > FARTHEST * layout.x[-1]:
            raise InputError(f"x_new lies over {FARTHEST:g} ranges of x away; check its units")
        return x

    def _latent(self, x: np.ndarray, paths: int, noisy: bool = False) -> LatentPosterior:
        partition = self._record.partition
        return LatentPosterior(
            self._layout, partition, self._experts, x, noisy, paths, self._workers
        )

    @cached_property
    def _density(self) -> DensityGrid:
        return DensityGrid.of(self._latent, self._record.data, self._layout)

    @cached_property
    def _transitions(self) -> TransitionGrid:
        return TransitionGrid(self._latent, self._record, self._layout)

    @cached_property
    def _experts(self) -> list[Local]:
        record, scale = self._record, self._layout.kernel_scale(self._record.partition)
        return [
            expert_for(
                ladder, record.levels[record.group(k)], scale, record.predictive(k), self.shares[k]
            )
            for k, ladder in enumerate(self._layout.ladders(record.partition))
        ]


def load(path: str | os.PathLike[str], likelihood: Likelihood | None = None) -> Fit:
    """Read a fit that `Fit.save` wrote. The file holds data only, and nothing in it is run.

    So a fit with a `Custom` likelihood needs that `likelihood` again.
    """
    from hbgp.storage import read
    from hbgp.surface_result import SurfaceFit

    record = read(path, likelihood)
    return SurfaceFit(record) if record.frame else Fit(record)
