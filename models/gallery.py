"""What the models of this folder share: reading their data, running NUTS and drawing a curve."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import numpyro
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer import MCMC, NUTS, init_to_median

numpyro.enable_x64()


def read(name: str) -> pd.DataFrame:
    """A public data set, from the folder that HBGP_DATA_DIR names."""
    path = Path(os.environ.get("HBGP_DATA_DIR", ""), "classics", f"{name}.csv")
    if "HBGP_DATA_DIR" not in os.environ or not path.is_file():
        sys.exit(f"Set HBGP_DATA_DIR to a folder with classics/{name}.csv; see models/README.md.")
    return pd.read_csv(path)


def run_nuts(model: Callable[..., None], *arguments: Any) -> dict[str, np.ndarray]:
    """Run two chains, print their diagnostics, and return the draws."""
    kernel = NUTS(model, target_accept_prob=0.95, init_strategy=init_to_median)
    mcmc = MCMC(
        kernel,
        num_warmup=300,
        num_samples=750,
        num_chains=2,
        chain_method=lambda chain: lambda starts: jax.lax.map(chain, starts),  # compiles once
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), *arguments)
    chains = jax.device_get(mcmc.get_samples(group_by_chain=True))
    divergences = int(mcmc.get_extra_fields()["diverging"].sum())
    r_hat = max(split_gelman_rubin(draws).max() for draws in chains.values())
    ess = min(effective_sample_size(draws).min() for draws in chains.values())
    print(f"largest R-hat {r_hat:.3f}, smallest ESS {ess:.0f}, divergences {divergences}")
    return {name: np.concatenate(draws) for name, draws in chains.items()}


def new_axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(6, 3), dpi=80, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def draw_curve(axes: Axes, x: np.ndarray, draws: np.ndarray) -> None:
    lower, median, upper = np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
    axes.plot(x, median, color="C0", label="median")
    axes.fill_between(x, lower, upper, color="C0", alpha=0.25, lw=0, label="95% interval")


def save(axes: Axes, name: str) -> None:
    """Write `name`.png in the current folder."""
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize="small")
    axes.figure.savefig(f"{name}.png")
