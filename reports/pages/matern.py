"""The Matérn rows of Figure 2.2 and Tables 2.1-2.3."""

from pathlib import Path

import pandas as pd

from reports import building, tables


def build(out_dir: Path) -> None:
    """Write ``matern.md`` with its results and figure."""
    main = building.study("matern", out_dir)
    # A search over the regularity meets rough dense kernels, whose cost is cubic in the rows.
    quick = main.spec.methods[1:]
    changes = {"n": (5000, 10_000, 200_000), "methods": quick, "baseline": quick[0].name}
    large = building.study("matern", out_dir, "matern_large", replications=3, **changes)
    figure = building.plot_by_size("matern", main.spec.n, (0.25, 0.5))
    building.save_figure(figure, out_dir, "figure_2_2_matern")
    compared = {
        "2.1": tables.compare(main.results, "2.1"),
        "2.2": tables.compare(building.width_at(main, main.spec.points), "2.2"),
        "2.3": tables.compare(pd.concat([main.results, large.results]), "2.3"),
    }
    building.write_page("matern", out_dir, main=main, large=large, table=compared)
