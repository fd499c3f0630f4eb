"""Figures 5.1-5.2 and Tables 5.1-5.8."""

import math
from pathlib import Path

import pandas as pd

from hbgp.reporting.study_plots import plot_examples
from reports import building, tables

# The thesis does not state the unit of its norms; the page explains how this one is inferred.
UNIT = math.sqrt(100_000)
_SCHEMES = ("fixed", "mmle", "hierarchical")
_STUDIES = (*_SCHEMES, "constant", "floor")
_FIGURE_SETTINGS = ((1000, 10), (5000, 15), (10000, 20))
_TABLES = {"fixed": ("5.1", "5.2", "5.3", "5.4"), "mmle": ("5.5", "5.6", "5.7", "5.8")}


def build(out_dir: Path) -> None:
    """Write ``chapter5.md`` with its results and figures."""
    studies = {name: building.study(f"chapter5_{name}", out_dir) for name in _STUDIES}
    for scheme in _SCHEMES:
        panels = {}
        for n, m in _FIGURE_SETTINGS:
            curves = building.curves(f"chapter5_{scheme}", n=(n,), experts=(str(m),))
            for method, rows in curves.groupby("method", sort=False):
                panels[f"{method}\nn = {n:,}" + ("" if "one" in method else f", m = {m}")] = rows
        figure = plot_examples(panels, len(panels) // len(_FIGURE_SETTINGS))
        building.save_figure(figure, out_dir, f"chapter5_{scheme}")
    results = {name: _in_thesis_units(study.results) for name, study in studies.items()}
    compared: dict[str, pd.DataFrame] = {}
    for scheme, names in _TABLES.items():
        both = pd.concat([results[scheme], results["hierarchical"]])
        # One GP does not depend on m, so the thesis lists it in the first block only.
        both = both[(both["experts"] == "10") | ~both["method"].str.startswith("one GP")]
        both = pd.concat(rows for _, rows in both.groupby("experts", sort=False))
        compared |= {name: tables.compare(both, name) for name in names}
    building.write_page("chapter5", out_dir, studies=studies, results=results, table=compared)


def _in_thesis_units(results: pd.DataFrame) -> pd.DataFrame:
    scaled = results.copy()
    norms = scaled["metric"].isin(["l2_error", "ball_radius"])
    scaled.loc[norms, ["value", "lower", "upper"]] *= UNIT
    return scaled
