"""The posterior in ArviZ's layout."""

from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from hbgp.kernels import Automatic
from hbgp.nodes import COLUMNS
from hbgp.record import Record

_DIMENSIONS = ("chain", "draw", "expert")
_TYPES = {"diverging": bool, "n_steps": int}
#: How each statistic of independent chains gives that of their joint chain.
_JOINT: dict[str, Any] = {
    "lp": np.sum,
    "energy": np.sum,
    "acceptance_rate": np.mean,
    "step_size": np.min,
    "n_steps": np.max,
    "diverging": np.any,
}


def to_tree(record: Record, expert: int | None = None) -> xr.DataTree:
    """ArviZ's groups. Quadrature is resampled into draws, and an estimate is a single draw."""
    sampling, data = record.settings.sampling, record.data
    experts = np.arange(len(record.partition)) if expert is None else np.array([expert])
    groups = [record.group(int(k)) for k in experts]
    parts = {group: record.adapted[group] for group in groups}
    sampled = bool(record.adapted[0].statistics)
    shape = (
        (sampling.chains, sampling.draws)
        if max(len(part.nodes) for part in record.adapted) > 1
        else (1, 1)
    )
    rng = np.random.default_rng(record.settings.seed)
    nodes = {group: record.nodes(group) for group in parts}
    points = {
        group: own.points if sampled else own.resample(shape[0] * shape[1], rng)
        for group, own in nodes.items()
    }
    draws = np.exp(np.stack([points[group] for group in groups], axis=1))
    draws = draws.reshape(*shape, *draws.shape[1:])
    coords = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}

    def dataset(variables: dict[str, np.ndarray], **more: np.ndarray) -> xr.Dataset:
        named = {name: (_DIMENSIONS[: value.ndim], value) for name, value in variables.items()}
        return xr.Dataset(named, coords | more, {"inference_library": "numpyro"} if sampled else {})

    tree = {
        "posterior": dataset(
            {name: draws[..., COLUMNS.index(name)] for name in record.settings.prior_texts},
            expert=experts,
        ),
        "observed_data": xr.Dataset({"y": ("row", data.y)}),
        "constant_data": xr.Dataset({"x": (("row", "input")[: data.x.ndim], data.x)}),
    }
    if isinstance(record.settings.kernel, Automatic):
        # Kept out of the posterior, where ArviZ would take a label for a stuck parameter.
        chosen = np.stack([Automatic.indices(points[group][:, 3]) for group in groups], axis=1)
        tree["kernels"] = dataset({"kernel": chosen.reshape(*shape, -1)}, expert=experts)
        tree["kernels"].attrs["names"] = [choice.name for choice in Automatic.CHOICES]
    if record.frame:
        tree["constant_data"]["scales"] = ("input", record.frame.metric.scales())
        tree["constant_data"].coords["input"] = [axis.name for axis in data.axis.each]
    if data.second is not None:
        tree["constant_data"]["second"] = ("row", data.second)
    if sampled:
        own: dict[str, np.ndarray] = {
            name: np.stack([part.statistics[name] for part in parts.values()], axis=2).astype(
                _TYPES.get(name, float)
            )
            for name in _JOINT
        }
        tree["sample_stats"] = dataset({name: _JOINT[name](own[name], axis=2) for name in own})
        tree["expert_stats"] = dataset(own, expert=experts[: len(parts)])
    return xr.DataTree.from_dict(tree)


def for_arviz(tree: xr.DataTree) -> Any:
    """The tree as the installed ArviZ wants it. This is the one place where its versions differ."""
    if version("arviz").startswith("0."):
        import arviz

        return arviz.from_datatree(tree)
    return tree
