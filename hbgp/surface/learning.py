"""From rows with several inputs to each expert's posterior of its hyperparameters."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpyro.distributions import LogNormal

from hbgp.adaptation import regularity
from hbgp.adaptation.schemes import PLUG_IN, Adapted, Job, adapt
from hbgp.dispatch import Dispatcher
from hbgp.errors import InputError
from hbgp.hyperpriors import ModelWeights, Oracle, RateAdaptive
from hbgp.inputs import Data
from hbgp.memory import require_memory
from hbgp.metric import Frame, require_degrees
from hbgp.options import MOST_EXPERTS, Options, Settings
from hbgp.partitions import Partition
from hbgp.priors import PriorBinder
from hbgp.record import Record
from hbgp.solvers.batched import PointLadder
from hbgp.surface.cloud import Cloud, Rows, capacity, sizes
from hbgp.surface.shared import Shared, share
from hbgp.surface.windows import Windows
from hbgp.survey.screening import LEAST_WEIGHT

#: Up to this many points, a latent f is sampled by one expert.
_MOST_SAMPLED = 128
#: The points in a block of the evidence: in a small fit, and from `_LARGE` points on.
_BLOCKS, _LARGE, _LARGE_LATENT = (256, 128), 10_000, 600
#: The points in the rim of a tiled cell, over the root of those inside it.
_RIM = 10
#: How far the experts' log a, amplitude and noise_sd stray from the survey's, if they are pooled.
_POOLED_SDS = {"a": 0.5, "amplitude": 1.0, "noise_sd": 1.0}


@dataclass(frozen=True)
class Task:
    """All that one expert needs, which is little enough to send to another machine."""

    ladders: tuple[PointLadder, ...]
    #: By the place of each automatic kernel, or by 0 for a named one.
    binders: dict[int, PriorBinder]
    m: int
    kernel_scale: float
    job: Job


def fit_surface(data: Data, options: Options, dispatch: Dispatcher) -> tuple[Record, Cloud]:
    """The record of a fit with several inputs, and its cloud."""
    settings, sphere = _settled(options, data), options.settings.geometry == "sphere"
    rows = Rows.of(data, settings)
    m, tiled = _count(settings, len(rows.distinct))
    _require_room(settings, data, len(rows.distinct), m, tiled)
    shared = Shared(**dispatch.remember("survey", lambda: share(rows, dispatch.run)._asdict()))
    cloud = Cloud.of(rows, Frame(shared.metric(sphere), m, None, tiled))
    windows, m = Windows(cloud), len(cloud.members)
    if not tiled:
        _require_small(settings, max(map(len, cloud.members)), len(cloud.z), m)
    binders = _binders(rows, options.priors, shared, m, tiled)
    everyone = settings.rule.local_stage.shared

    def task(k: int) -> Task:
        own = range(m) if everyone else [k]
        ladders = _blocks(windows, k) if tiled else [window(windows, j) for j in own]
        job = Job(settings.adaptation, len(data.y), settings.sampling, rows.rng("adapt", k))
        if (everyone or m == 1) and dispatch.local:
            job = replace(job, map_chains=dispatch.run)
        scale = rows.kernel_scale(cloud.members)
        return Task(tuple(ladders), binders, m, scale, replace(job, sample_f=not tiled))

    adapted = dispatch.experts(_learn, task, 1 if everyone else m, settings.adaptation)
    own = (data.x[rows.distinct.row[cloud.tree.order[points]]] for points in cloud.members)
    described = np.array([(x.min(axis=0), x.max(axis=0), x.mean(axis=0)) for x in own])
    partition = Partition(described[:, :2].swapaxes(1, 2), described[:, 2], cloud.owner)
    levels = [0] * len(adapted)
    return Record(data, settings, partition, levels, adapted, {}, None, cloud.frame), cloud


def window(windows: Windows, k: int) -> PointLadder:
    """What an expert sees that is not tiled: its cell, and with overlap as many points again."""
    cloud, settings = windows.cloud, windows.cloud.rows.settings
    points = cloud.members[k]
    if settings.rule.local_stage.overlap:
        points = windows.near(cloud.tree.experts[k], windows.size(k))
    return cloud.ladder(cloud.points(points))


def _learn(task: Task) -> Adapted:
    width = max(one.sites.positions[-1] for one in task.ladders)
    finest = max(one.sites.finest_scale() for one in task.ladders[:8])
    bound = {place: binder(task.m, width, finest) for place, binder in task.binders.items()}
    if 0 in bound:
        binder = task.binders[0]
        members = regularity.members(task.ladders, bound[0], task.kernel_scale, binder, binder.n)
        return adapt(members, task.job)
    flat = task.job.scheme in PLUG_IN
    members = regularity.over_places(task.ladders, bound, task.kernel_scale, LEAST_WEIGHT, flat)
    return adapt(members, task.job)


def _settled(options: Options, data: Data) -> Settings:
    """The settings, with all that depends on having several inputs checked and decided."""
    settings, priors, d = options.settings, options.priors, data.x.shape[1]
    for name, given in priors.items():
        if isinstance(given, RateAdaptive | Oracle | ModelWeights):
            raise InputError(
                f"priors[{name!r}]: {type(given).__name__} rests on rates for one input, and x has "
                f"{d}; give a distribution or a number"
            )
    if settings.noise == "varying":
        raise InputError(
            "noise='varying' is a curve along one input; with several, leave it out, and each "
            "expert has a noise level of its own"
        )
    scales, kernel = settings.scales, settings.kernel
    if settings.geometry == "sphere":
        require_degrees("x", data.x)
        if not kernel.stationary:
            raise InputError(f"geometry='sphere' needs a kernel of the distance, not {kernel}")
    if isinstance(scales, dict):
        if absent := [one.name for one in data.axis.each if one.name not in scales]:
            raise InputError(f"scales has no value for {absent}")
        scales = tuple(scales[one.name] for one in data.axis.each)
    if not isinstance(scales, str):
        columns = data.axis.columns
        if len(scales) == len(columns):
            scales = tuple(scales[columns.index(one.name)] for one in data.axis.each)
        elif len(scales) != d:
            raise InputError(f"scales has {len(scales)} values, but x has {len(columns)} columns")
        if settings.geometry == "sphere" and scales[0] != scales[1]:
            raise InputError("scales must be equal for longitude and latitude on the sphere")
    elif scales == "auto":
        scales = "equal" if "a" in priors else "learned" if kernel.stationary else "range"
    return replace(settings, scales=scales, noise="constant")


def _count(settings: Settings, points: int) -> tuple[int, bool]:
    """How many experts to have, and whether they are tiled."""
    if not isinstance(settings.experts, str):
        return settings.experts, False
    tile, whole = (_MOST_SAMPLED,) * 2 if settings.latent else sizes(settings)
    if points <= whole:
        return 1, False
    if not settings.rule.local_stage.overlap:
        return min(-(-points // tile), MOST_EXPERTS), False
    # Each expert's hyperparameters then sharpen as the rows grow, and NUTS stays a small cost.
    wanted = min(math.sqrt(points) / 6, points / (1000 if settings.latent else 400))
    return 2 ** max(round(math.log2(wanted)), 0), True


def _require_small(settings: Settings, largest: int, points: int, m: int) -> None:
    if largest > capacity(settings):
        enough = math.ceil(1.1 * m * largest / capacity(settings))
        more = f"at least {enough:,} experts, or " * (enough <= MOST_EXPERTS)
        raise InputError(
            f"{m:,} expert(s) are too few for {points:,} distinct points with several inputs: one "
            f"would hold {largest:,}, and the limit is {capacity(settings):,}. Use {more}"
            "experts='auto' with aggregation='blend', which has no such limit"
        )


def _require_room(settings: Settings, data: Data, points: int, m: int, tiled: bool) -> None:
    if not tiled:
        _require_small(settings, -(-points // m), points, m)
    elif settings.mean == "zero" and not settings.latent and abs(data.y.mean()) > 5 * data.y.std():
        # The amplitude would have to hold the level, and f would be far too smooth between cells.
        raise InputError(
            f"mean='zero' does not suit y, whose mean {data.y.mean():g} is over 5 sds from zero; "
            "use mean='constant', or subtract the level"
        )
    sampled = 2 * points / m if settings.latent and not tiled else 0
    require_memory(settings.memory(len(data.y), m, sampled))


def _binders(
    rows: Rows, priors: dict[str, Any], shared: Shared, m: int, tiled: bool
) -> dict[int, PriorBinder]:
    """Each kernel's priors: the user's, else centred on the survey if that is wanted."""
    settings, binders = rows.settings, {}
    sds = {"a": 1.0} if settings.scales == "learned" else {}
    sds = _POOLED_SDS if settings.pooling and m > 1 else sds
    if settings.mean == "zero":  # the survey saw only contrasts, and f must also hold the level
        sds = {name: 1.0 for name in sds if name != "amplitude"}
    noise = None if settings.latent else rows.noise_scale
    count = 1 if tiled else None
    for place, typical in zip(shared.places[:count].tolist(), shared.typical, strict=False):
        given = {
            name: LogNormal(math.log(median), sds[name], validate_args=False)
            for name, median in zip(_POOLED_SDS, typical, strict=True)
            if name in sds and settings.kernel.stationary
        }
        scales = len(rows.data.y), 1.0, rows.y_scale, noise, settings.adaptation in PLUG_IN
        binders[place] = PriorBinder(given | priors, settings.kernel, *scales)
    return binders


def _blocks(windows: Windows, k: int) -> list[PointLadder]:
    """An expert's cell and the rim where it has a say, in blocks: a few wide, the rest tight."""
    cloud, own = windows.cloud, len(windows.cloud.members[k])
    points = windows.near(cloud.tree.experts[k], own + round(_RIM * math.sqrt(own)))
    latent = cloud.rows.settings.latent
    size = _BLOCKS[len(cloud.z) >= (_LARGE_LATENT if latent else _LARGE)]
    points = points[np.argsort(cloud.tree.order[points])]  # back in random order
    count, blocks = -(-len(points) // size), []
    layers = [n for n in (1, 4, 16) if 4 * n <= count]
    ends = np.cumsum(layers) * len(points) // count
    for layer, n in zip(np.split(points, ends), [*layers, count - sum(layers)], strict=True):
        blocks += _cut(cloud.z, layer, n)
    if latent:
        first, *others = (cloud.ladder(cloud.points(block)) for block in blocks)
        return [first, *(replace(one, constant=True) for one in others)]
    starts = tuple(np.cumsum([len(block) for block in blocks[:-1]]).tolist())
    return [cloud.ladder(cloud.points(np.concatenate(blocks)), starts)]


def _cut(z: np.ndarray, points: np.ndarray, count: int) -> list[np.ndarray]:
    """Equal, compact blocks. Unlike cells they may part tied values."""
    if count == 1:
        return [points]
    order = np.argsort(z[points, z[points].var(axis=0).argmax()], kind="stable")
    lower, upper = np.split(points[order], [len(points) * (count // 2) // count])
    return _cut(z, lower, count // 2) + _cut(z, upper, count - count // 2)
