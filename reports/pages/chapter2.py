"""Figures 2.2 and 2.4, and Tables 2.1-2.3 and 2.7-2.9."""

from pathlib import Path

import pandas as pd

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
        building.save_figure(building.plot_by_size("chapter2", sizes, zoom), out_dir, name)
    results = pd.concat([main.results, large.results])
    compared = {name: tables.compare(results, name) for name in ("2.1", "2.3", "2.7", "2.9")}
    for name, points in _WIDTH_POINTS.items():
        compared[name] = tables.compare(building.width_at(main, points), name)
    compared["2.2 on the grid"] = tables.compare(results, "2.2")
    building.write_page("chapter2", out_dir, main=main, large=large, table=compared)
