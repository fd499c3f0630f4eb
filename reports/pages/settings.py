"""Every setting recovers a planted truth: coverage by quadrature and by NUTS."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
import pandas as pd
from matplotlib.figure import Figure

from hbgp import likelihoods
from hbgp.studies import Curve, StudyResult
from reports import building, tables

_GAMMA = likelihoods.Custom(lambda f: dist.Gamma(5.0, 5 * jnp.exp(-f)))
_DRIFT = {"likelihood": likelihoods.Drift(step=0.005), "n": (20_000,)}
_DOUBLE_WELL = Curve("double well", lambda x: 2 * x * (1 - x**2), (-1.5, 1.5))
#: How each setting changes the spec.
SETTINGS: dict[str, dict[str, Any]] = {
    "gaussian": {},
    "bernoulli": {"likelihood": likelihoods.Bernoulli()},
    "probit": {"likelihood": likelihoods.Bernoulli("probit")},
    "poisson": {"likelihood": likelihoods.Poisson()},
    "custom": {"likelihood": _GAMMA, "n": (50,)},
    "density": {"likelihood": likelihoods.Density()},
    "spectrum": {"likelihood": likelihoods.Spectrum()},
    "drift": _DRIFT,
    "drift, double well": _DRIFT | {"truths": (_DOUBLE_WELL,)},
    "transition": {"likelihood": likelihoods.Transition(), "noise_sd": 0.5},
}
#: Fewer data sets where a fit is slow.
_NUTS_REPLICATIONS = {
    **dict.fromkeys(("gaussian", "density", "spectrum", "drift", "drift, double well"), 20),
    **dict.fromkeys(("bernoulli", "poisson"), 10),
    **dict.fromkeys(("probit", "custom", "transition"), 4),
}


def build(out_dir: Path) -> None:
    """Write ``settings.md`` with its results and figure."""
    spec = building.load_spec("settings")
    (quadrature,) = spec.methods
    nuts = replace(quadrature, name="NUTS", keywords=quadrature.keywords | {"adaptation": "nuts"})
    studies: dict[tuple[str, str], StudyResult] = {}
    for name, changes in SETTINGS.items():
        for method, count in ((quadrature, spec.replications), (nuts, _NUTS_REPLICATIONS[name])):
            own = {"methods": (method,), "baseline": method.name, "replications": count}
            folder = f"settings/{name.split()[-1]}_{method.name.lower()}"
            studies[name, method.name] = building.study(
                "settings", out_dir, folder, **changes, **own
            )
    examples = {name: studies[name, "NUTS"].examples for name in SETTINGS}
    building.save_figure(_plot(examples), out_dir, "settings")
    results = pd.concat(study.results.assign(setting=name) for (name, _), study in studies.items())
    results = results.rename(columns={"replications": "data sets"})
    results["data sets"] = results.groupby(["setting", "method"])["data sets"].transform("max")
    context = {"studies": studies, "results": results, "paired": _paired(studies)}
    by_method = {key: [studies[name, key] for name in SETTINGS] for key in ("quadrature", "NUTS")}
    building.write_page("settings", out_dir, by_method=by_method, **context)


def _paired(studies: dict[tuple[str, str], StudyResult]) -> str:
    """Return a table of NUTS over quadrature, on the data sets that both fitted."""
    metrics, rows = ["l2_error", "interval_width", "ball_radius"], []
    for name in SETTINGS:
        sampled, summed = (studies[name, key].replications for key in ("NUTS", "quadrature"))
        ratios = (sampled[metrics] / summed[metrics]).dropna().mean()
        seconds = (fits["seconds"].median() for fits in (summed, sampled))
        rows.append([name, *(f"{value:.2f}" for value in (*ratios, *seconds))])
    header = ["L2 error", "interval width", "ball radius", "seconds, quadrature", "seconds, NUTS"]
    return tables.markdown(["setting", *header], rows)


def _plot(examples: dict[str, pd.DataFrame]) -> Figure:
    figure = Figure(figsize=(10, 8), layout="constrained")
    grid = figure.subplot_mosaic("abc;def;ghi;jjj").values()
    for axes, (name, curves) in zip(grid, examples.items(), strict=True):
        axes.fill_between(curves["x"], curves["lower"], curves["upper"], alpha=0.3, linewidth=0)
        axes.plot(curves["x"], curves["f"], color="black", linewidth=0.9)
        axes.plot(curves["x"], curves["mean"], color="C0", linewidth=1.1)
        axes.set_title(name, fontsize=10)
        axes.margins(x=0)
    return figure
