"""Figure 2.3 and Tables 2.4-2.6."""

from pathlib import Path

import pandas as pd

from reports import building, tables

_NAME = "classification"


def build(out_dir: Path) -> None:
    """Write ``classification.md`` with its results and figure."""
    main, bayes = (building.study(name, out_dir) for name in (_NAME, f"{_NAME}_hierarchical"))
    methods = main.spec.methods + bayes.spec.methods
    changes = {"n": (1000, 5000), "replications": 3, "methods": methods}
    large = building.study(_NAME, out_dir, f"{_NAME}_large", **changes)
    drawn = tuple(method for method in methods if "Matérn" not in method.name)
    figure = building.plot_by_size(_NAME, (100, 500, 1000, 2000), methods=drawn)
    building.save_figure(figure, out_dir, "figure_2_3")
    results = pd.concat(building.width_at(study, study.spec.points) for study in (main, bayes))
    results = pd.concat([results, tables.select(large.results, metric="seconds")])
    results = pd.concat(rows for _, rows in results.groupby("n", sort=False))
    compared = {name: tables.compare(results, name) for name in ("2.4", "2.5", "2.6")}
    context = {"main": main, "bayes": bayes, "large": large, "results": results}
    building.write_page(_NAME, out_dir, table=compared, **context)
