"""The report of one fit."""

import math
import os
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from hbgp.atomic import atomic_path
from hbgp.plotting import plot_fit
from hbgp.reporting.page import embed, render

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
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
