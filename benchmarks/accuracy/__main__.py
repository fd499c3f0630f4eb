"""Compare the defaults with mgcv, scikit-learn's GP and PyMC's HSGP, and write the report.

It needs R with mgcv, the packages in benchmarks/requirements.txt, and the real curves in
HBGP_DATA_DIR. Finished fits are kept in the cache folder; delete it after changing hbgp.
"""

import argparse
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from benchmarks import harness
from benchmarks.accuracy import measure
from benchmarks.accuracy.smoothers import SMOOTHERS
from benchmarks.accuracy.suite import DEVELOPMENT, HELD_OUT, cases
from hbgp.csv_output import write_csv
from reports.pages import smoothers

REPLICATIONS = {100: 3, 1000: 2, 10_000: 1, 100_000: 1}
RESULTS = harness.ROOT / "reports/results/smoothers"


def tasks(smoother: str, truths: list[str]) -> Iterator[tuple[Any, ...]]:
    """The slow peers see only small, even data sets, and the largest n only an even design."""
    for replication, case in product(range(3), cases(truths, list(REPLICATIONS))):
        small = case.n <= 1000 and case.design == "even" and not replication
        wanted = replication < REPLICATIONS[case.n] and (case.n < 10**5 or case.design == "even")
        if wanted and (small or smoother in ("hbgp", "mgcv")):
            yield smoother, case, replication


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=RESULTS / "cache")
    parser.add_argument("--workers", type=int, default=-1)
    arguments = parser.parse_args()

    def run(function: Callable[..., Any], jobs: list[tuple[Any, ...]]) -> pd.DataFrame:
        kept = joblib.delayed(joblib.Memory(arguments.cache, verbose=0).cache(function))
        done = joblib.Parallel(arguments.workers, return_as="generator")(kept(*j) for j in jobs)
        return pd.DataFrame([row for rows in tqdm(done, total=len(jobs)) for row in rows])

    folds = [*product(("mgcv", "hbgp"), measure.CURVES, range(measure.FOLDS))]
    real = run(measure.real, folds)
    truths = [*DEVELOPMENT, *HELD_OUT]
    rows = run(measure.simulated, [job for one in SMOOTHERS for job in tasks(one, truths)])
    covered = rows.groupby(["truth", "tool"])["covered"]
    worst = covered.agg(lambda hits: np.mean([*hits], axis=0).min()).rename("worst_point")
    tables = {"real": real, "simulated": rows.drop(columns="covered")}
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name, table in (tables | {"worst": worst.reset_index()}).items():
        write_csv(table.round(5), RESULTS / f"{name}.csv")
    smoothers.build(harness.ROOT / "reports")


if __name__ == "__main__":
    main()
