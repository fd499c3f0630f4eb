"""Markdown tables and single numbers, taken from the results of studies."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import stats

from hbgp.reporting.study_plots import metric_label
from hbgp.studies import StudyResult

THESIS_REPLICATIONS = 100
SIGNIFICANCE = 0.01
_HEADINGS = {"experts": "m"}


def markdown(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """Return a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def number(value: float, metric: str = "") -> str:
    """Format a coverage to two decimals, and anything else to three digits."""
    if "coverage" in metric:
        return f"{value:.2f}"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def plain(table: pd.DataFrame) -> str:
    """Return a data frame as it stands, with three digits, and empty where a value is missing."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return "" if math.isnan(value) else number(value)
        return f"{value:,}" if isinstance(value, int) else str(value)

    return markdown([*table], [[*map(cell, row)] for row in table.itertuples(index=False)])


def select(results: pd.DataFrame, **labels: Any) -> pd.DataFrame:
    """Return the rows whose columns hold the given values, or one of a list of values."""
    for column, wanted in labels.items():
        results = results[results[column].isin(wanted if isinstance(wanted, list) else [wanted])]
    return results


def span(results: pd.DataFrame, metric: str, **labels: Any) -> str:
    """Return the value of a metric, or its range where the labels leave several."""
    values = select(results, metric=metric, **labels)["value"].tolist()
    return " to ".join(dict.fromkeys(number(end(values), metric) for end in (min, max)))


def estimate(row: Any) -> str:
    """Return the value in a row of results, with its Monte Carlo interval."""
    value, lower, upper = (number(v, row.metric) for v in (row.value, row.lower, row.upper))
    return value if row.metric == "seconds" else f"{value} <sub>{lower}, {upper}</sub>"


def estimates(results: pd.DataFrame, rows: list[str], metrics: list[str]) -> str:
    """Return a table of metrics, each with its Monte Carlo interval."""
    chosen = select(results, metric=metrics)
    cells = chosen.assign(cell=[estimate(row) for row in chosen.itertuples()])
    return _grid(cells, rows, "metric", {metric: metric_label(metric) for metric in metrics})


def compare(results: pd.DataFrame, table: str) -> pd.DataFrame:
    """Add a table of the thesis to measured results: `printed`, and whether the two `differ`."""
    printed = pd.read_csv(Path(__file__).with_name("printed.csv"), dtype={"table": str})
    printed = select(printed, table=table).rename(columns={"value": "printed"})
    chosen = select(results, n=list(printed["n"]), metric=list(printed["metric"]))
    both = chosen.merge(printed, how="left", on=["n", "experts", "method", "metric"])
    return both.assign(differ=[_p_value(row) < SIGNIFICANCE for row in both.itertuples()])


def side_by_side(compared: pd.DataFrame, metric: str) -> str:
    """Return one metric of `compare` by n, as "printed / measured", bold where the two differ."""
    chosen = select(compared, metric=metric)
    cells = []
    for row in chosen.itertuples():
        printed = "" if math.isnan(row.printed) else number(row.printed, metric) + " / "
        cells.append(f"**{printed}{estimate(row)}**" if row.differ else printed + estimate(row))
    rows = ["experts", "method"] if chosen["experts"].nunique() > 1 else ["method"]
    return _grid(chosen.assign(cell=cells), rows, "n", {n: f"n = {n:,}" for n in chosen["n"]})


def agreement(compared: pd.DataFrame, **labels: Any) -> str:
    """Return how many printed values agree with the measured ones, as "7 of 9"."""
    differ = select(compared, **labels).dropna(subset="printed")["differ"]
    return f"{(~differ).sum()} of {len(differ)}"


def failures(*results: StudyResult) -> str:
    """Return a sentence that counts the fits that failed."""
    counts = pd.concat(result.diagnostics for result in results)
    total, failed, errors = counts[["replications", "failed", "errors"]].sum()
    if not failed:
        return f"All {total:,} scored fits passed their diagnostics."
    fits = pd.concat(one.replications.assign(kind=repr(one.spec.likelihood)) for one in results)
    raised = fits[fits["error"] != ""]
    sets = len(raised.drop_duplicates(["kind", "truth", "n", "replication"]))
    messages = "; ".join(f"`{message}`" for message in raised["error"].unique())
    text = f"Of {total:,} scored fits, {failed - errors or 'none'} failed a diagnostic."
    if errors:
        text += f" {errors} raised an error, on {sets} of the data sets, and count as not covering"
        text += f" ({messages})."
    return text


def signs(differences: pd.DataFrame, metric: str, **labels: Any) -> str:
    """Return in how many settings a paired difference is clearly below and above zero."""
    rows = select(differences, metric=metric, **labels)
    counts = {"lower": (rows["upper"] < 0).sum(), "higher": (rows["lower"] > 0).sum()}
    found = " and ".join(f"{side} in {count}" for side, count in counts.items() if count)
    return f"{found or 'different in none'} of {len(rows)} settings"


def sampler_checks(diagnostics: pd.DataFrame) -> str:
    """Return a table of the worst NUTS diagnostics in each setting."""
    header = ["truth", "n", "m", "failed", "worst R-hat", "least ESS", "divergences", "retries"]
    rows = [
        [
            *(row.truth, row.n, row.experts, f"{row.failed} of {row.replications}"),
            f"{row.max_r_hat:.3f}",
            *(f"{value:,.0f}" for value in (row.min_ess, row.divergences, row.retries)),
        ]
        for row in diagnostics.dropna(subset="max_r_hat").itertuples()
    ]
    return markdown(header, rows)


def _grid(cells: pd.DataFrame, rows: list[str], column: str, headings: dict[Any, str]) -> str:
    lines = [
        [*labels, *group.set_index(column)["cell"].reindex(list(headings), fill_value="")]
        for labels, group in cells.groupby(rows, sort=False)
    ]
    return markdown([*(_HEADINGS.get(row, row) for row in rows), *headings.values()], lines)


def _p_value(row: Any) -> float:
    """Test printed against measured, allowing for the Monte Carlo error of both."""
    if math.isnan(row.printed) or row.metric == "seconds":
        return math.nan
    if "coverage" in row.metric:
        shares = [(row.printed, THESIS_REPLICATIONS), (row.value, row.replications)]
        counts = [[round(share * total), round((1 - share) * total)] for share, total in shares]
        return stats.fisher_exact(counts).pvalue
    # The thesis gives no spread, so its replications are taken to vary as these do.
    error = (row.upper - row.lower) / (2 * stats.t.ppf(0.975, row.replications - 1))
    error *= math.sqrt(1 + row.replications / THESIS_REPLICATIONS)
    return 2 * stats.norm.sf(abs(row.value - row.printed) / max(error, 1e-12))
