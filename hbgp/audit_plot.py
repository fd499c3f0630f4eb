"""The picture of a coverage audit."""

from dataclasses import replace
from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

if TYPE_CHECKING:
    from hbgp.audit import Audit

_COLORS = {"posterior": "#1864ab", "rougher": "#d9480f"}


def plot_audit(audit: "Audit") -> Figure:
    """The fitted curve over the coverage at each x."""
    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(10, 6), layout="constrained")
    if audit.x.ndim == 1:
        x, name = audit.axis.decode(audit.x), audit.axis.name
    else:
        order, name = np.argsort(audit.mean), "points, in the order of their mean"
        local = {kind: coverage[order] for kind, coverage in audit.local.items()}
        x, audit = np.arange(len(order)), replace(audit, mean=audit.mean[order], local=local)
    top.plot(x, audit.mean, color="#343a40", label="posterior mean of f")
    for kind, coverage in audit.local.items():
        bottom.plot(x, coverage, color=_COLORS[kind], linewidth=1.1, label=f"{kind} truths")
    bottom.axhline(audit.level, color="0.3", linewidth=0.8, label="nominal")
    bottom.axhline(audit.least, color="0.3", linewidth=0.8, ls=":", label="least by chance")
    bottom.set_ylabel("coverage of the interval")
    bottom.set_xlabel(name, parse_math=False, usetex=False)
    for axes in top, bottom:
        label = "covers too seldom" if axes is top and not audit.trusted.all() else None
        shade = {"color": "#fa5252", "alpha": 0.25, "linewidth": 0, "step": "mid", "label": label}
        axes.fill_between(x, ~audit.trusted, transform=axes.get_xaxis_transform(), **shade)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderpad=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.01)
    return figure
