"""The rate that the concentration function predicts, beside the measured one."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hbgp import sequence
from hbgp.csv_output import write_csv
from hbgp.hyperpriors import Oracle
from hbgp.sequence.evidence import DECAYS
from hbgp.studies import intervals
from reports import building, concentration, rates, tables

REPLICATIONS = 20
SIZES = tuple(10**power for power in range(2, 8))
SMOOTHNESS = 1.0
_INDEX = np.arange(1.0, 20_001)
TRUTH = _INDEX ** (-0.5 - SMOOTHNESS) * np.sin(_INDEX)
#: Each prior's decay, its hyperparameter, and its exponent in theory.
PRIORS: dict[str, tuple[str, Any, float]] = {
    "polynomial, too rough": ("polynomial", 0.5, rates.known_exponent(0.5, SMOOTHNESS)),
    "polynomial, matched": ("polynomial", 1.0, rates.known_exponent(1.0, SMOOTHNESS)),
    "polynomial, too smooth": ("polynomial", 2.0, rates.known_exponent(2.0, SMOOTHNESS)),
    "exponential, fixed": ("exponential", 1.0, 0.0),
    "exponential, rescaled": (
        "exponential",
        Oracle(SMOOTHNESS),
        rates.known_exponent(SMOOTHNESS, SMOOTHNESS),
    ),
}


def build(out_dir: Path) -> None:
    """Write ``concentration.md`` with its results and figure."""
    rows = [[name, n, *row] for name in PRIORS for n in SIZES for row in radii(name, n)]
    results = pd.DataFrame(rows, columns=["method", "n", "metric", "value", "lower", "upper"])
    (out_dir / "results" / "concentration").mkdir(parents=True, exist_ok=True)
    write_csv(results.round(6), out_dir / "results" / "concentration" / "results.csv")
    building.save_figure(_plot(results), out_dir, "concentration")
    wide = results.pivot(index=["method", "n"], columns="metric", values="value")
    building.write_page(
        "concentration",
        out_dir,
        exponents={
            metric: rates.exponents(results.assign(truth=""), metric).set_index("method")
            for metric in ("predicted_radius", "measured_radius")
        },
        ratios=wide["predicted_radius"] / wide["measured_radius"],
        shares=wide["decentring_share"],
        theory={name: prior[2] for name, prior in PRIORS.items()},
        sizes=SIZES,
        terms=len(TRUTH),
        replications=REPLICATIONS,
    )


def radii(name: str, n: int) -> list[list[Any]]:
    """Return the predicted radius, the decentring term's share in it, and the measured radius."""
    kind, given, _ = PRIORS[name]
    decay = DECAYS[kind]
    value = decay.oracle(given, n) if isinstance(given, Oracle) else given
    variances, tail = decay.variances(_INDEX, value), decay.tail(len(_INDEX), value, np.ones(1))[0]
    predicted = concentration.predicted_radius(variances, TRUTH, n, tail)
    share = concentration.decentring(variances, TRUTH, predicted) / (n * predicted**2)
    measured = []
    for replication in range(REPLICATIONS):
        noise = np.random.default_rng([n, replication]).standard_normal(len(TRUTH))
        y, priors = TRUTH + noise / math.sqrt(n), {decay.parameter: value}
        posterior = sequence.fit(y, n, decay=kind, priors=priors, adaptation="fixed")
        measured.append(math.sqrt(np.sum((posterior.mean - TRUTH) ** 2 + posterior.sd**2) + tail))
    return [
        ["predicted_radius", *[predicted] * 3],
        ["decentring_share", *[share] * 3],
        ["measured_radius", *intervals.mean(np.array(measured))],
    ]


def _plot(results: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(PRIORS), sharey=True), PRIORS, strict=True):
        predicted = tables.select(results, method=name, metric="predicted_radius")
        measured = tables.select(results, method=name, metric="measured_radius")
        bars = (measured[["lower", "upper"]].T - measured["value"]).abs()
        axes.plot(predicted["n"], predicted["value"], color="black", label="predicted")
        axes.errorbar(measured["n"], measured["value"], bars, fmt="o", ms=4, label="measured")
        axes.set(xscale="log", yscale="log", xlabel="n")
        axes.set_title(name, fontsize=10)
    figure.axes[0].set_ylabel("L2 radius")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
