"""The defaults beside other smoothers, from the scores that `benchmarks.accuracy` stored."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.accuracy.suite import DEVELOPMENT, HELD_OUT
from reports import building, tables

_CASE = ["truth", "n", "noise", "design"]
_RATIOS = {"l2_error": "L2 error", "interval_score": "interval score"}
_COVERAGES = ["pointwise", "ball", "band"]
_MGCV = ["mgcv adaptive", "mgcv plain"]
_TRUTHS = [*DEVELOPMENT, *HELD_OUT]


def build(out_dir: Path) -> None:
    """Write ``smoothers.md`` and its figure. It fits nothing, since the peers need R and PyMC."""
    folder = building.FOLDER / "results" / "smoothers"
    rows, real, worst = (pd.read_csv(folder / f"{n}.csv") for n in ("simulated", "real", "worst"))
    rows["part"] = rows["truth"].map(lambda name: "held out" if name in HELD_OUT else "development")
    ratios, ours = _ratios(rows, "hbgp"), rows[rows["tool"] == "hbgp"]
    by_truth = _summary(ratios, ours, "truth").loc[_TRUTHS]
    worst = worst.pivot_table("worst_point", "truth", "tool")
    by_truth["worst point"], by_truth["mgcv's"] = worst["hbgp"], worst[_MGCV].max(axis=1)
    everything = _summary(ratios.assign(part="all"), ours.assign(part="all"), "part")
    crps = real.pivot_table("crps", "curve", "tool", sort=False)
    crps = crps[["hbgp", *_MGCV]].assign(ratio=crps["hbgp"] / crps[_MGCV].min(axis=1))
    crps["coverage of y"] = real[real["tool"] == "hbgp"].groupby("curve")["coverage"].mean()
    building.save_figure(_plot(ratios), out_dir, "smoothers")
    building.write_page(
        "smoothers",
        out_dir,
        show=_show,
        ratios=ratios,
        by_part=pd.concat([_summary(ratios, ours, "part"), everything]),
        by_size=_summary(ratios, ours, "n"),
        by_truth=by_truth,
        peers=_peers(rows),
        crps=crps,
    )


def _ratios(rows: pd.DataFrame, tool: str) -> pd.DataFrame:
    """For each case, a tool's mean scores over those of mgcv's better smoother on that score."""
    means = rows.pivot_table(list(_RATIOS), ["part", *_CASE], "tool")
    ratios = {
        name: means[key][tool] / means[key][_MGCV].min(axis=1) for key, name in _RATIOS.items()
    }
    return pd.DataFrame(ratios).reset_index()


def _summary(ratios: pd.DataFrame, ours: pd.DataFrame, key: str) -> pd.DataFrame:
    own = ours.assign(**{"radius / error": ours["radius"] / ours["l2_error"]}).groupby(key)
    parts = [ratios.groupby(key)[list(_RATIOS.values())].mean()]
    parts += [own[[*_COVERAGES, "radius / error"]].mean(), own.size().rename("data sets")]
    return pd.concat(parts, axis=1)


def _peers(rows: pd.DataFrame) -> pd.DataFrame:
    """Every tool, on the data sets that all of them fitted."""
    keys = [*_CASE, "replication"]
    shared = rows.merge(rows.loc[rows["tool"] == "PyMC HSGP", keys])
    table = shared.groupby("tool")[["pointwise", "seconds"]].mean()
    ratios = {tool: _ratios(shared, tool)[list(_RATIOS.values())].mean() for tool in table.index}
    return pd.concat([pd.DataFrame(ratios).T, table], axis=1).rename_axis("tool")


def _show(table: pd.DataFrame) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.3f}" if value < 0.1 else f"{value:.2f}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    table = table.reset_index()
    return tables.markdown([*table], [[*map(cell, row)] for row in table.itertuples(index=False)])


def _plot(ratios: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 7), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2, sharey=True), _RATIOS.values(), strict=True):
        means = ratios.pivot_table(name, "truth", "n").loc[_TRUTHS]
        for n, marker in zip(means, "os^D", strict=True):
            axes.plot(means[n], _TRUTHS, marker, markersize=5, label=f"n = {n:,}")
        axes.axvline(1, color="0.3", linewidth=0.8)
        axes.axhspan(len(DEVELOPMENT) - 0.5, len(_TRUTHS) - 0.5, color="0.93", zorder=0)
        axes.set(xlabel=f"{name}, over mgcv's", xlim=(0, None), ylim=(len(_TRUTHS) - 0.5, -0.5))
        axes.grid(axis="y", linewidth=0.4)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
