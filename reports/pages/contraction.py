"""Measured rates of contraction against theory, in three settings."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from hbgp import likelihoods
from reports import building, rates, tables

SMOOTHNESS = 1.5
_SETTINGS = {"regression": "gaussian", "classification": "bernoulli", "density": "density"}
_UNSCALED = ("matched", "too rough", "too smooth")


def build(out_dir: Path) -> None:
    """Write ``contraction.md`` with its results and figure."""
    studies = {
        setting: building.study(
            "contraction",
            out_dir,
            f"contraction_{setting}",
            likelihood=likelihoods.SHORTHANDS[name],
        )
        for setting, name in _SETTINGS.items()
    }
    spec = studies["regression"].spec
    theory = {
        method.name: rates.known_exponent(
            method.keywords["kernel"].nu if method.name in _UNSCALED else SMOOTHNESS, SMOOTHNESS
        )
        for method in spec.methods
    }
    results = pd.concat(study.results.assign(truth=name) for name, study in studies.items())
    building.save_figure(_plot(results, theory), out_dir, "contraction")
    exponents = {
        metric: rates.exponents(results, metric) for metric in ("l2_error", "interval_width")
    }
    context = {"studies": studies, "spec": spec, "results": results, "theory": theory}
    context["diagnostics"] = pd.concat(study.diagnostics for study in studies.values())
    building.write_page("contraction", out_dir, exponents=exponents, **context)


def _plot(results: pd.DataFrame, theory: dict[str, float]) -> Figure:
    """Draw the error against n: fixed priors above, rescaled and adaptive ones below."""
    figure = Figure(figsize=(10, 7), layout="constrained")
    grid = figure.subplots(2, len(_SETTINGS), sharex=True, sharey="col")
    for column, setting in zip(grid.T, _SETTINGS, strict=True):
        for index, (method, exponent) in enumerate(theory.items()):
            rows = tables.select(results, truth=setting, method=method, metric="l2_error")
            axes, color = column[int(method not in _UNSCALED)], f"C{index}"
            bars = (rows[["lower", "upper"]].T - rows["value"]).abs()
            axes.errorbar(rows["n"], rows["value"], bars, fmt="o", ms=4, color=color, label=method)
            scale = (rows["value"] * rows["n"] ** exponent).prod() ** (1 / len(rows))
            axes.plot(rows["n"], scale * rows["n"] ** -exponent, color=color, linewidth=0.9)
        column[0].set(title=setting, xscale="log", yscale="log")
        column[1].set_xlabel("n")
    for axes in grid[:, 0]:
        axes.set_ylabel("L2 error")
        axes.legend(frameon=False, fontsize=9)
    return figure
