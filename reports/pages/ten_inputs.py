"""Table 2.10: coverage at three points, with ten inputs."""

import math
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import hbgp
from hbgp.csv_output import write_csv
from hbgp.studies import TRUTHS, intervals
from reports import building, tables

SIZES, POINTS, REPLICATIONS, NOISE_SD = (100, 500, 1000), (0.25, 0.3188, 0.75), 20, 0.5
_RANGE = {"a": dist.Uniform(0.1, 20)}
_METHODS: dict[str, dict[str, Any]] = {
    "MMLE": {"kernel": "se", "priors": _RANGE},
    "modified MMLE": {"kernel": "se", "priors": _RANGE, "adaptation": "modified_mmle"},
    "Matérn, MMLE of ν": {"priors": {"a": 1.0, "regularity": dist.Uniform(0.5, 10)}},  # noqa: RUF001
    "Matérn 10, MMLE of a": {"kernel": hbgp.kernels.Matern(10), "priors": _RANGE},
    "hierarchical": {"kernel": "se", "adaptation": "quadrature"},
}


def truth(x: np.ndarray) -> np.ndarray:
    """The product of the one-input truth over the axes."""
    return np.prod(TRUTHS["theta2"].function(x), axis=1)


def build(out_dir: Path) -> None:
    """Write ``ten_inputs.md`` and its results. Finished data sets are kept in ``cache``."""
    folder = out_dir / "results" / "ten_inputs"
    kept = joblib.delayed(joblib.Memory(folder / "cache", verbose=0).cache(replicate))
    done = joblib.Parallel(-1)(kept(n, i) for i in range(REPLICATIONS) for n in SIZES)
    fits = pd.DataFrame([row for rows in done for row in rows])
    rows = []
    for (n, method), group in fits.groupby(["n", "method"], sort=False):
        for metric in group.columns[2:]:
            estimate = intervals.proportion if "coverage" in metric else intervals.median
            rows.append([n, "1", method, metric, *estimate(group[metric].to_numpy()), len(group)])
    columns = ["n", "experts", "method", "metric", "value", "lower", "upper", "replications"]
    results = pd.DataFrame(rows, columns=columns)
    write_csv(results.round(5), folder / "results.csv")
    values = truth(np.repeat(POINTS, 10).reshape(-1, 10))
    building.write_page(
        "ten_inputs",
        out_dir,
        results=results,
        table=tables.compare(results, "2.10"),
        values=dict(zip(POINTS, values, strict=True)),
        largest=np.median(fits["largest"][fits["n"] == max(SIZES)]),
        replications=REPLICATIONS,
    )


def replicate(n: int, replication: int) -> list[dict[str, Any]]:
    """One data set, under every method."""
    rng = np.random.default_rng([n, replication])
    x, new = rng.uniform(size=(n, 10)), np.repeat(POINTS, 10).reshape(-1, 10)
    y, rows = truth(x) + NOISE_SD * rng.standard_normal(n), []
    common = {"mean": "zero", "experts": 1, "scales": "equal", "adaptation": "mmle", "workers": 1}
    for method, options in _METHODS.items():
        posterior = hbgp.fit(x, y, **common | options).predict(new)
        inflated = {"MMLE, inflated by log n": math.log(n)} if method == "MMLE" else {}
        for name, inflate in ({method: 1.0} | inflated).items():
            lower, upper = posterior.interval(0.95, inflate)
            hits = (lower <= truth(new)) & (truth(new) <= upper)
            row = {f"coverage_at_{point}": hit for point, hit in zip(POINTS, hits, strict=True)}
            row |= {"interval_width": np.mean(upper - lower), "largest": np.abs(truth(x)).max()}
            rows.append({"n": n, "method": name} | row)
    return rows
