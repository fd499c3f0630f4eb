"""The report of one fit."""

import math
import os
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from hbgp.atomic import atomic_path
from hbgp.effect_plot import MOST_PANELS, by_relevance
from hbgp.likelihoods import Bernoulli, Density
from hbgp.plotting import plot_fit
from hbgp.reporting.page import embed, render
from hbgp.slices import unwrapped, wrapped
from hbgp.surface_result import SurfaceFit

if TYPE_CHECKING:
    from hbgp.result import Fit

_COLUMNS = {
    "rows": ("Rows", "{:,d}"),
    "share": ("Share", "{:.2f}"),
    "kernel": ("Likeliest kernel", "{}"),
    "a": ("Scale a", "{:.3g}"),
    "amplitude": ("Amplitude", "{:.4g}"),
    "noise_sd": ("Noise sd", "{:.4g}"),
    "regularity": ("Regularity", "{:.3g}"),
    "r_hat": ("R-hat", "{:.3f}"),
    "ess": ("ESS", "{:,.0f}"),
    "divergences": ("Divergences", "{:,d}"),
    "retries": ("Retries", "{:d}"),
    "evidence_error": ("Evidence error", "{:.2g}"),
}
_MOST_EXPERTS = 1000
_SAMPLER_COLUMNS = ("r_hat", "ess", "divergences", "retries")
_MEANINGS = {
    "worst R-hat": "Near 1 when the chains agree with each other.",
    "least ESS": "How many independent draws the chains are worth.",
    "divergences": "Steps at which the sampler lost its way. There should be none.",
    "retries": "Longer or more careful runs after a failed check.",
    "evidence error": "The gap between the tabulated log evidence and the exact one.",
}


def write_report(
    fit: "Fit", path: str | os.PathLike[str], level: float = 0.95, source: str = ""
) -> None:
    """Write one self-contained HTML page with a fit, its diagnostics and a verdict.

    Parameters
    ----------
    fit : Fit
    path : path-like
        The page is written completely or not at all.
    level : float
        Probability of the intervals and the band.
    source : str
        A sentence on where the data come from, shown below the title.
    """
    summary = fit.summary()
    sampled = not math.isnan(summary.max_r_hat)
    shown = summary.experts[0].keys() - (() if sampled else _SAMPLER_COLUMNS)
    columns = {key: column for key, column in _COLUMNS.items() if key in shown}
    figure = plot_fit(fit, level, figure=Figure())
    page = render(
        "fit.html",
        fit=fit,
        summary=summary,
        source=source,
        meanings=_MEANINGS,
        percent=f"{100 * level:.10g}%",
        picture=embed(figure),
        has_band=any("band" in label for label in figure.axes[0].get_legend_handles_labels()[1]),
        columns=columns,
        places=summary.places,
        listed=_listed(summary.experts),
        inputs=_inputs(fit) if isinstance(fit, SurfaceFit) else [],
        panels=MOST_PANELS,
        is_density=isinstance(fit.likelihood, Density),
        is_labels=isinstance(fit.likelihood, Bernoulli),
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _listed(experts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """As many experts as a browser shows with ease, in order, preferring those that failed."""
    worst = sorted(experts, key=lambda row: row["ok"])
    return sorted(worst[:_MOST_EXPERTS], key=lambda row: row["expert"])


def _inputs(fit: SurfaceFit) -> list[dict[str, Any]]:
    """A row for each of several inputs, the most relevant first."""
    rows = []
    for column in by_relevance(fit):
        axis, values = fit.inputs[column], unwrapped(fit, column)
        ends = wrapped(fit, column, np.array([values.min(), values.max()]))
        on_sphere = fit.geometry == "sphere" and column < 2
        rows.append(
            {
                "name": axis.name,
                "range": " to ".join(axis.spell(ends, np.ptp(values) / 10)),
                "scale": fit.scales[axis.name],
                "unit": "km" if on_sphere else "day" if axis.is_time else "unit",
                "relevance": fit.relevance[axis.name],
            }
        )
    return rows
