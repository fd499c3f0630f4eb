"""Adaptation of glued experts with integrated Brownian motion and the hyperprior g."""

from pathlib import Path

from matplotlib.figure import Figure

import hbgp
from hbgp.studies import Spec
from hbgp.studies.replication import simulate
from reports import building, rates


def build(out_dir: Path) -> None:
    """Write ``chapter4.md`` with its results and figures."""
    study, local = (building.study(name, out_dir) for name in ("chapter4", "chapter4_local"))
    building.save_figure(rates.plot_by_n(study.results), out_dir, "chapter4")
    building.save_figure(_plot_scales(local.spec), out_dir, "chapter4_local")
    exponents = rates.exponents(study.results)
    building.write_page("chapter4", out_dir, study=study, local=local, exponents=exponents)


def _plot_scales(spec: Spec) -> Figure:
    """Draw each method's fit of the first data set, above the posterior of each expert's a."""
    figure = Figure(figsize=(10, 6), layout="constrained")
    grid = figure.subplots(2, len(spec.truths), sharex=True, squeeze=False)
    n = spec.n[-1]
    for (top, bottom), truth in zip(grid.T, spec.truths, strict=True):
        data = simulate(spec, truth, n, 0)
        x = data.x_new[: spec.grid]
        for index, method in enumerate(spec.methods):
            experts, color = method.expert_count(spec.experts[0], n), f"C{index}"
            fit = hbgp.fit(data.x, data.y, **method.keywords, experts=experts, progress=False)
            top.plot(x, fit.predict(x).mean, color=color, linewidth=1, label=method.name)
            lower, median, upper = fit.quantiles("a", [0.025, 0.5, 0.975]).repeat(2, axis=1)
            bottom.plot(fit.cells.ravel(), median, color=color)
            bottom.fill_between(fit.cells.ravel(), lower, upper, color=color, alpha=0.25, lw=0)
        top.plot(x, data.f_new[: spec.grid], color="black", linewidth=0.7, label="truth")
        top.set_title(truth.name)
        bottom.set(xlabel="x", yscale="log")
    grid[0, 0].set_ylabel("posterior mean")
    grid[1, 0].set_ylabel("a: median and 95% interval")
    figure.legend(*top.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
