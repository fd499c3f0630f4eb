"""The tables that sum up the records of a study."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hbgp.csv_output import write_csv
from hbgp.studies import intervals
from hbgp.studies.replication import DIAGNOSTICS
from hbgp.studies.spec import Spec

if TYPE_CHECKING:
    import pandas as pd

SETTING = ["truth", "n", "experts"]
_LABELS = [*SETTING, "method"]
_ESTIMATE = ["metric", "value", "lower", "upper", "replications", "failed"]
_NOT_METRICS = {*_LABELS, *DIAGNOSTICS, "replication", "ok", "error", "warning"}
_TABLES = ("results", "differences", "diagnostics", "replications", "examples")


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult:
    """What a study found. Every table starts with the columns truth, n, experts and method.

    Attributes
    ----------
    spec
        The study.
    results
        A row for each `metric`: its `value`, a 95% Monte Carlo interval from `lower` to `upper`,
        the number of `replications` behind it, and how many `failed`.
    differences
        The same for each method minus the spec's baseline, paired by data set.
    diagnostics
        The worst diagnostics over the replications, with the counts of failures and errors.
    replications
        The scores and diagnostics of every single fit.
    examples
        The truth, mean and pointwise interval on the grid, in the first replication.
    """

    spec: Spec
    results: "pd.DataFrame"
    differences: "pd.DataFrame"
    diagnostics: "pd.DataFrame"
    replications: "pd.DataFrame"
    examples: "pd.DataFrame"

    @property
    def failed(self) -> int:
        """The number of fits that failed their diagnostics or raised an error."""
        return int((~self.replications["ok"]).sum())

    def __repr__(self) -> str:
        return f"<{self.spec.title}: {len(self.replications):,} fits, {self.failed:,} failed>"


def summarize(spec: Spec, records: list[dict[str, Any]]) -> StudyResult:
    """Build every table from the records of all replications, in the spec's order."""
    import pandas as pd

    examples = [
        [*(record[label] for label in _LABELS), *point]
        for record in records
        for point in zip(*record.get("example", {}).values(), strict=True)
    ]
    fits = pd.DataFrame(records).drop(columns="example", errors="ignore")
    fits = fits.reindex(columns=list(dict.fromkeys([*fits.columns, *DIAGNOSTICS])))
    metrics = [column for column in fits.columns if column not in _NOT_METRICS]
    groups = dict(list(fits.groupby(_LABELS, sort=False)))
    results, differences = [], []
    for labels, own in groups.items():
        other = groups[(*labels[:-1], spec.baseline)]
        own_ok, other_ok = own["ok"].to_numpy(), other["ok"].to_numpy()
        for metric in metrics:
            values = _values(own, metric)
            if estimate := _estimate(metric, values, paired=False):
                results.append([*labels, metric, *estimate, np.sum(~own_ok)])
            gaps = values - _values(other, metric)
            if own is not other and (estimate := _estimate(metric, gaps, paired=True)):
                failed = np.sum(~(own_ok & other_ok))
                differences.append([*labels, spec.baseline, metric, *estimate, failed])
    diagnostics = fits.groupby(_LABELS, sort=False, as_index=False).agg(
        replications=("ok", "size"),
        failed=("ok", lambda ok: int((~ok).sum())),
        errors=("error", lambda errors: int((errors != "").sum())),
        max_r_hat=("max_r_hat", "max"),
        min_ess=("min_ess", "min"),
        divergences=("divergences", "sum"),
        retries=("retries", "sum"),
        evidence_error=("evidence_error", "max"),
    )
    return StudyResult(
        spec,
        pd.DataFrame(results, columns=[*_LABELS, *_ESTIMATE]),
        pd.DataFrame(differences, columns=[*_LABELS, "baseline", *_ESTIMATE]),
        diagnostics,
        fits,
        pd.DataFrame(examples, columns=[*_LABELS, "x", "f", "mean", "lower", "upper"]),
    )


def write_tables(result: StudyResult, folder: Path) -> None:
    """Write each table to a CSV file of its name."""
    for name in _TABLES:
        write_csv(getattr(result, name), folder / f"{name}.csv")


def _values(fits: "pd.DataFrame", metric: str) -> np.ndarray:
    values = fits[metric].to_numpy(dtype=float)
    if "coverage" in metric and not np.isnan(values).all():
        # A fit that raised an error gave no set, so it did not cover.
        return np.nan_to_num(values, nan=0.0)
    return values


def _estimate(metric: str, values: np.ndarray, paired: bool) -> tuple[float, ...]:
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return ()
    if metric == "seconds":
        # The first fit in each process also compiles, which would swamp a mean.
        estimate = intervals.median(values)
    elif metric == "pointwise_coverage":
        estimate = tuple(np.clip(intervals.mean(values), -1 if paired else 0, 1))
    elif "coverage" in metric:
        estimate = (intervals.proportion_difference if paired else intervals.proportion)(values)
    else:
        estimate = intervals.mean(values)
    return (*(float(f"{number:.6g}") for number in estimate), len(values))
