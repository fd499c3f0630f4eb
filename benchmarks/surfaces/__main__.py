"""Score the defaults on public data with several inputs, beside other tools.

It needs the packages in benchmarks/requirements.txt, and the data in HBGP_DATA_DIR. Each part
prints a table and stores it for the reports. A time covers the fit and the predictions, with any
compiling.
"""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

import hbgp
from benchmarks import harness
from benchmarks.surfaces import data, tools
from hbgp.csv_output import write_csv
from reports import building

RESULTS = building.FOLDER / "results" / "surfaces"
Rows = Iterator[dict[str, Any]]


def satellite() -> Rows:
    split = data.satellite()
    yield {"tool": "hbgp"} | tools.measure(tools.defaults, split)
    yield {"tool": "GPBoost"} | tools.measure(tools.gpboost, split)
    for name, options in {
        "hbgp, seed 1": {"seed": 1},
        "hbgp, seed 2": {"seed": 2},
        "hbgp, on the sphere": {"geometry": "sphere"},
    }.items():
        yield {"tool": name} | tools.measure(partial(tools.defaults, **options), split)
    fit = hbgp.fit(split.x, split.y, adaptation="quadrature")
    building.save_figure(fit.plot(), building.FOLDER, "satellite")


def tables() -> Rows:
    for name in "kin40k", "protein":
        for tool, function in {"hbgp": tools.defaults, "boosting": tools.boosting}.items():
            yield {"data": name, "tool": tool} | tools.measure(function, data.folded(name))


def flights() -> Rows:
    longer = partial(tools.boosting, max_iter=2000)
    compared = {"hbgp": tools.defaults, "boosting": tools.boosting, "boosting, longer": longer}
    for rows in 70_000, 250_000:
        split = data.flights(rows, 20_000)
        for tool, function in compared.items():
            yield {"rows": rows, "tool": tool} | tools.measure(function, split)


def rules() -> Rows:
    """The thesis's methods. Three of them join the same experts, and each is charged for those."""
    split, options = data.flights(70_000, 20_000), {"kernel": "se", "adaptation": "mmle"}

    for same_experts in ["rbcm"], ["consensus"], ["glue", "inverse_variance", "exponential"]:
        started = time.perf_counter()
        fit = hbgp.fit(split.x, split.y, experts=256, aggregation=same_experts[0], **options)
        fitting = time.perf_counter() - started
        for rule in same_experts:
            started = time.perf_counter()
            posterior = fit.with_aggregation(rule).predict(split.x_test, "y")
            seconds = {"seconds": fitting + time.perf_counter() - started}
            yield (
                {"tool": rule} | tools.scores(posterior.mean, posterior.sd, split.y_test) | seconds
            )


def labels() -> Rows:
    splits = {
        "Ripley": [data.ripley()],
        "banana": [*map(data.banana, range(5))],
        "breast cancer": [*map(data.breast_cancer, range(5))],
    }
    compared = {
        "hbgp": tools.labels,
        "scikit-learn, one scale": partial(tools.sklearn_labels, each_input=False),
        "scikit-learn, each input's": partial(tools.sklearn_labels, each_input=True),
    }
    for name, own in splits.items():
        for tool, function in compared.items():
            means = pd.DataFrame(tools.measure(function, split) for split in own).mean()
            yield {"data": name, "splits": len(own), "tool": tool} | means.to_dict()


def main() -> None:
    parts = {part.__name__: part for part in (satellite, tables, flights, rules, labels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in parser.parse_args().parts:
        rows = list(parts[name]())
        harness.print_table(rows)
        write_csv(pd.DataFrame(rows).round(4), RESULTS / f"{name}.csv")
    harness.print_machine("scikit-learn")


if __name__ == "__main__":
    main()
