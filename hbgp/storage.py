"""Fits as netCDF files: ArviZ's groups, and a group `hbgp` with the rest. They hold no code."""

import io
import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from hbgp import aggregation, kernels, likelihoods
from hbgp.adaptation.diagnostics import Diagnostics
from hbgp.adaptation.nuts import Sampling
from hbgp.adaptation.schemes import Adapted, LatentDraws
from hbgp.atomic import atomic_path
from hbgp.errors import InputError
from hbgp.export import to_tree
from hbgp.inputs import Axes, Axis, Data
from hbgp.layout import NoiseCurve
from hbgp.metric import Frame, Metric
from hbgp.nodes import Nodes
from hbgp.options import Settings
from hbgp.partitions import Partition
from hbgp.record import Record

FORMAT_VERSION = 2
_VERSION_KEY = "hbgp_format_version"
_EXTRA = "extra_"
_PARTS: dict[str, Mapping[str, Any]] = {
    "kernel": kernels.SHORTHANDS,
    "likelihood": likelihoods.SHORTHANDS,
    "rule": aggregation.SHORTHANDS,
}


def write(record: Record, path: str | os.PathLike[str]) -> None:
    """Save `record`; an existing file is replaced only once the new one is whole."""
    data, partition, settings = record.data, record.partition, asdict(record.settings)
    for name in _PARTS:
        kind = type(getattr(record.settings, name))
        own = _known(name).get(kind.__name__) is not kind
        if own and name != "likelihood":
            raise InputError(f"a fit with your own {name}, {kind.__name__}, cannot be saved")
        settings[name] = None if own else [kind.__name__, settings[name]]
    description: dict[str, Any] = {
        "settings": settings,
        "axis": asdict(data.axis),
        "y_name": data.y_name,
        "dropped": data.dropped,
        "copies": data.copies,
        "observations": data.observations,
        "scores": list(record.scores.items()),
    }
    placed = ("expert", "input")[: partition.centers.ndim]
    checks = [asdict(part.diagnostics) for part in record.adapted]
    variables: dict[str, Any] = {
        "cells": ((*placed, "end"), partition.cells),
        "centers": (placed, partition.centers),
        "level": ("group", record.levels),
        "node_count": ("group", [len(part.nodes) for part in record.adapted]),
        "log_values": (("node", "name"), np.vstack([p.nodes.points for p in record.adapted])),
        "weight": ("node", np.concatenate([part.nodes.weights for part in record.adapted])),
        **{name: ("group", [check[name] for check in checks]) for name in checks[0]},
    }
    if partition.owner is not None:
        variables["owner"] = ("sorted_row", partition.owner)
    if partition.shares is not None:
        variables |= {
            "halos": (("expert", "end"), partition.halos),
            "shares": ("expert", partition.shares),
        }
    if frame := record.frame:
        description["frame"] = {"m": frame.m, "tiled": frame.tiled}
        variables |= {
            "metric_origin": ("coordinate", frame.metric.origin),
            "metric_bends": (("bend", "coordinate"), frame.metric.bends),
            "metric_matrix": (("coordinate", "direction"), frame.metric.matrix),
        }
        description["frame"]["cuts"] = np.asarray(frame.cuts).tolist()
    if record.noise:
        variables |= {f"noise_{name}": ("knot", v) for name, v in asdict(record.noise).items()}
    if data.weight is not None:
        variables["row_weight"] = ("row", data.weight)
    for name, values in data.extras.items():
        variables[_EXTRA + name] = ([f"{name}_{i}" for i in range(values.ndim)], values)
    tree = to_tree(record)
    text = json.dumps(description, default=lambda number: number.item())
    attributes = {"description": text, "checksum": zlib.crc32(text.encode())}
    tree["hbgp"] = xr.DataTree(xr.Dataset(variables, attrs=attributes))
    for k, part in enumerate(record.adapted):
        if part.latent:
            x, precision, center, values = part.latent
            sites = {
                "x": (("site", "coordinate")[: x.ndim], x),
                "precision": ("site", precision),
                "center": ("one", center),
            }
            tree[f"hbgp_f_{k}"] = xr.DataTree(
                xr.Dataset(sites | {"values": (("node", "site"), values)})
            )
    tree.attrs[_VERSION_KEY] = FORMAT_VERSION
    # Checksums turn a damaged file into an error, where it would otherwise give wrong numbers.
    encoding = {
        node.path: {name: {"fletcher32": True} for name in node.data_vars}
        for node in tree.children.values()
    }
    if not Path(path).parent.is_dir() or Path(path).is_dir():
        raise InputError(f"cannot save to {path}: it must name a file in a folder that exists")
    # HDF5 can crash the process if the disk fills up under it.
    tree.to_netcdf(whole := io.BytesIO(), engine="h5netcdf", encoding=encoding)  # type: ignore[call-overload]
    with atomic_path(path) as temporary:
        temporary.write_bytes(whole.getbuffer())


def read(path: str | os.PathLike[str], likelihood: likelihoods.Likelihood | None) -> Record:
    """Load what `write` saved, or raise `InputError`."""
    if not Path(path).is_file():
        raise InputError(f"cannot load {path}: there is no such file")
    try:
        with xr.open_datatree(Path(path), engine="h5netcdf", phony_dims="access") as tree:
            version = tree.attrs.get(_VERSION_KEY)
            if version is None:
                raise InputError(f"{path} is a netCDF file, but not a fit saved by hbgp")
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this hbgp reads up to "
                    f"{FORMAT_VERSION}; upgrade hbgp"
                )
            return _record(tree, likelihood)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a fit saved by hbgp") from error


def _known(name: str) -> dict[str, type]:
    return {type(part).__name__: type(part) for part in _PARTS[name].values()}


def _record(tree: xr.DataTree, likelihood: likelihoods.Likelihood | None) -> Record:
    def arrays(group: str) -> dict[Any, np.ndarray]:
        return {name: value.to_numpy() for name, value in tree[group].data_vars.items()}

    text = tree["hbgp"].attrs["description"]
    if tree.attrs[_VERSION_KEY] > 1 and zlib.crc32(text.encode()) != tree["hbgp"].attrs["checksum"]:
        raise ValueError("the description fails its checksum")
    stored, description = arrays("hbgp"), json.loads(text)
    settings, frame = description["settings"], description.get("frame")
    for name in _PARTS:
        if settings[name] is not None:
            kind, fields = settings[name]
            settings[name] = _known(name)[kind](**fields)
    if (settings["likelihood"] is None) != isinstance(likelihood, likelihoods.Likelihood):
        raise InputError("load takes likelihood= for a fit with a Custom one, and for no other")
    settings["likelihood"] = likelihood or settings["likelihood"]
    settings["sampling"] = Sampling(**settings["sampling"])
    if isinstance(settings.get("scales"), list):
        settings["scales"] = tuple(settings["scales"])
    if frame:
        sphere = settings["geometry"] == "sphere"
        metric = Metric(
            stored["metric_origin"], stored["metric_matrix"], sphere, stored["metric_bends"]
        )
        frame = Frame(metric, frame["m"], np.reshape(frame["cuts"], (-1, 3)), frame["tiled"])
    statistics = arrays("expert_stats") if "expert_stats" in tree.children else {}
    ends = np.cumsum(stored["node_count"])
    checks = stored.keys() & asdict(Diagnostics())  # an older file lacks the newer checks
    adapted = [
        Adapted(
            Nodes(stored["log_values"][start:stop], stored["weight"][start:stop]),
            Diagnostics(**{name: stored[name][k].item() for name in checks}),
            {name: values[..., k] for name, values in statistics.items()},
            LatentDraws(**arrays(f"hbgp_f_{k}")) if f"hbgp_f_{k}" in tree.children else None,
        )
        for k, (start, stop) in enumerate(zip(ends - stored["node_count"], ends, strict=True))
    ]
    data = Data(
        arrays("constant_data")["x"],
        arrays("observed_data")["y"],
        _axis(description["axis"]),
        description["y_name"],
        description["dropped"],
        stored.get("row_weight"),
        description["observations"],
        arrays("constant_data").get("second"),
        {name.removeprefix(_EXTRA): stored[name] for name in stored if name.startswith(_EXTRA)},
        description.get("copies", 0),
    )
    return Record(
        data,
        Settings(**settings),
        Partition(
            stored["cells"], stored["centers"], *map(stored.get, ("owner", "halos", "shares"))
        ),
        stored["level"].tolist(),
        adapted,
        dict(description["scores"]),
        NoiseCurve(stored["noise_x"], stored["noise_log_variance"])
        if "noise_x" in stored
        else None,
        frame,
    )


def _axis(fields: dict[str, Any]) -> Axis:
    common = fields["name"], fields["is_time"], tuple(fields["columns"])
    return (
        Axes(*common, tuple(map(_axis, fields["inputs"]))) if "inputs" in fields else Axis(*common)
    )
