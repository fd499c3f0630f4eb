"""The HTML report of a simulation study."""

import math
import os
from typing import TYPE_CHECKING, Any

from hbgp.atomic import atomic_path
from hbgp.reporting.page import embed, render
from hbgp.reporting.study_plots import metric_label, plot_estimates, plot_examples
from hbgp.studies.result import StudyResult

if TYPE_CHECKING:
    import pandas as pd

_PLOTTED = ("pointwise_coverage", "ball_coverage", "band_coverage", "l2_error", "interval_score")
_LISTED_FAILURES = 200


def write_report(result: StudyResult, path: str | os.PathLike[str]) -> None:
    """Write one self-contained page with the plots, tables and failed fits of a study.

    Parameters
    ----------
    result
        What `hbgp.studies.run` returned.
    path
        The HTML file to write.
    """
    fits = result.replications
    page = render(
        "study.html",
        result=result,
        spec=result.spec,
        sections=[_section(result, truth.name) for truth in result.spec.truths],
        diagnostics=result.diagnostics.to_dict("records"),
        failures=fits[~fits["ok"]].head(_LISTED_FAILURES).to_dict("records"),
        errors=int(result.diagnostics["errors"].sum()),
        number=_number,
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _section(result: StudyResult, truth: str) -> dict[str, Any]:
    results, differences, examples = (
        table[table["truth"] == truth]
        for table in (result.results, result.differences, result.examples)
    )
    methods = [method.name for method in result.spec.methods]
    nominal = {metric: result.spec.level for metric in _PLOTTED if "coverage" in metric}
    setting = {"n": max(result.spec.n), "experts": result.spec.experts[-1]}
    shown = examples[(examples["n"] == setting["n"]) & (examples["experts"] == setting["experts"])]
    panels = dict(list(shown.groupby("method", sort=False)))
    return {
        "truth": truth,
        "results": _estimates(results, methods, nominal),
        "differences": _estimates(differences, methods, dict.fromkeys(_PLOTTED, 0.0)),
        "example": embed(plot_examples(panels, min(3, len(panels)))) if panels else None,
        "example_setting": setting,
    }


def _estimates(
    table: "pd.DataFrame", methods: list[str], references: dict[str, float]
) -> dict[str, Any] | None:
    if table.empty:
        return None
    metrics = list(table["metric"].unique())
    rows = [
        {"labels": labels, "failed": group["failed"].iloc[0]}
        | {"cells": group.set_index("metric").reindex(metrics).to_dict("records")}
        for labels, group in table.groupby(["n", "experts", "method"], sort=False)
    ]
    plot = plot_estimates(
        table, methods, [metric for metric in _PLOTTED if metric in metrics], references
    )
    return {"plot": embed(plot), "metrics": list(map(metric_label, metrics)), "rows": rows}


def _number(value: float, digits: int = 3) -> str:
    if math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.{digits}g}"
