"""The white-noise sequence model: Figure 2.1, and the coverage of its credible balls."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hbgp import sequence
from hbgp.csv_output import write_csv
from hbgp.studies import intervals
from reports import building

REPLICATIONS = 200
OBSERVED = 1000
FIGURE_SIZES = (100, 500, 1000, 5000)
TABLE_SIZES = (100, 1000, 5000, 100_000)
_INDEX = np.arange(1.0, 20_001)
TRUTH = _INDEX**-1.5 * np.sin(_INDEX)


def build(out_dir: Path) -> None:
    """Write ``sequence.md`` with its results and its figure."""
    results = coverage()
    (out_dir / "results" / "sequence").mkdir(parents=True, exist_ok=True)
    write_csv(results, out_dir / "results" / "sequence" / "results.csv")
    figure, checks = credible_sets()
    building.save_figure(figure, out_dir, "figure_2_1")
    facts = {"replications": REPLICATIONS, "observed": OBSERVED, "terms": len(TRUTH)}
    building.write_page("sequence", out_dir, results=results, checks=checks, **facts)


def methods(
    n: int, replication: int, hierarchical: str
) -> Iterator[tuple[str, sequence.SequencePosterior, float]]:
    """Yield each method's name, posterior and inflation, all on the same data set."""
    noise = np.random.default_rng([n, replication]).standard_normal(OBSERVED)
    y = TRUTH[:OBSERVED] + noise / math.sqrt(n)
    plain = sequence.fit(y, n, adaptation="mmle")
    yield "MMLE", plain, 1.0
    yield "MMLE, inflated by log n", plain, math.log(n)
    yield "modified MMLE", sequence.fit(y, n, adaptation="modified_mmle"), 1.0
    yield "polynomial decay, MMLE", sequence.fit(y, n, decay="polynomial", adaptation="mmle"), 1.0
    yield "hierarchical", sequence.fit(y, n, adaptation=hierarchical), 1.0


def coverage() -> pd.DataFrame:
    """Return the coverage, radius and error of each method, with Monte Carlo intervals."""
    scores = []
    for n in TABLE_SIZES:
        for replication in range(REPLICATIONS):
            for method, posterior, inflate in methods(n, replication, "quadrature"):
                ball = posterior.ball(0.95, inflate)
                scores.append([n, method, ball.radius, ball.distance(TRUTH)])
    fits = pd.DataFrame(scores, columns=["n", "method", "radius", "error"])
    rows = [
        [*labels, metric, *estimate]
        for labels, own in fits.groupby(["n", "method"], sort=False)
        for metric, estimate in {
            "ball_coverage": intervals.proportion((own["error"] <= own["radius"]).to_numpy()),
            "ball_radius": intervals.mean(own["radius"].to_numpy()),
            "l2_error": intervals.mean(own["error"].to_numpy()),
        }.items()
    ]
    return pd.DataFrame(rows, columns=["n", "method", "metric", "value", "lower", "upper"]).round(6)


def credible_sets() -> tuple[Figure, list[Any]]:
    """Draw the first data set of each n, and return the diagnostics of its NUTS run too."""
    t = np.linspace(0.25, 0.4, 301)
    basis = math.sqrt(2) * np.cos(np.pi * np.outer(_INDEX - 0.5, t))
    figure, checks = Figure(figsize=(10, 10), layout="constrained"), []
    grid = figure.subplots(5, len(FIGURE_SIZES), sharex=True, sharey="row")
    for column, n in zip(grid.T, FIGURE_SIZES, strict=True):
        for axes, (method, posterior, inflate) in zip(column, methods(n, 0, "nuts"), strict=True):
            gaps = posterior.draws(2000) - posterior.mean
            closest = gaps[np.argsort(np.linalg.norm(gaps, axis=1))[:1900]]
            center, spread = posterior.mean @ basis[:OBSERVED], inflate * closest @ basis[:OBSERVED]
            axes.fill_between(t, center + spread.min(0), center + spread.max(0), alpha=0.3, lw=0)
            axes.plot(t, TRUTH @ basis, color="black", linewidth=0.9)
            axes.plot(t, center, color="C0", linewidth=1.1)
            axes.set_title(f"{method}, n = {n:,}", fontsize=8)
            axes.tick_params(labelsize=7)
            axes.margins(x=0)
        checks.append(posterior.diagnostics)
    return figure, checks
