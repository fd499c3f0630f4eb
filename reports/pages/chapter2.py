"""Figures 2.2 and 2.4, and Tables 2.1-2.3 and 2.7-2.9."""

from pathlib import Path

import pandas as pd

from hbgp.reporting.study_plots import plot_examples
from hbgp.studies.result import StudyResult, summarize
from reports import building, tables

_FIGURES = {
    "figure_2_2": ((100, 500, 1000, 2000), (0.25, 0.5)),
    "figure_2_4": ((500, 1000, 5000, 10000), (0.5, 0.75)),
}
_WIDTH_POINTS = {"2.2": (0.25, 0.3188, 0.75), "2.8": (0.25, 0.6474, 0.75)}


def build(out_dir: Path) -> None:
    """Write ``chapter2.md`` with its results and figures."""
    main = building.study("chapter2", out_dir)
    large = building.study("chapter2", out_dir, "chapter2_large", n=(200_000,), replications=10)
    for name, (sizes, zoom) in _FIGURES.items():
        curves = building.curves("chapter2", n=sizes)
        curves = curves[curves["x"].between(*zoom)]
        panels = {
            f"{method}, n = {n:,}": tables.select(curves, method=method, n=n)
            for method in curves["method"].unique()
            for n in sizes
        }
        building.save_figure(plot_examples(panels, len(sizes)), out_dir, name)
    results = pd.concat([main.results, large.results])
    compared = {name: tables.compare(results, name) for name in ("2.1", "2.3", "2.7", "2.9")}
    for name, points in _WIDTH_POINTS.items():
        compared[name] = tables.compare(_mean_width(main, points), name)
    compared["2.2 on the grid"] = tables.compare(results, "2.2")
    building.write_page("chapter2", out_dir, main=main, large=large, table=compared)


def _mean_width(study: StudyResult, points: tuple[float, ...]) -> pd.DataFrame:
    """Return results whose interval width is the average over `points`, not over the grid."""
    fits = study.replications
    fits = fits.assign(interval_width=fits[[f"width_at_{x}" for x in points]].mean(axis=1))
    return summarize(study.spec, fits.to_dict("records")).results
