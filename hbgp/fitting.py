"""`fit`: from rows to a posterior."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from hbgp.adaptation.regularity import Member
from hbgp.adaptation.schemes import PLUG_IN, Adapted, Job, adapt
from hbgp.aggregation import Rule
from hbgp.candidates import choose
from hbgp.dispatch import Dispatcher, dispatcher
from hbgp.errors import ConvergenceWarning, InputError
from hbgp.frames import localise
from hbgp.inputs import Data
from hbgp.kernels import Automatic, Kernel
from hbgp.layout import Layout
from hbgp.likelihoods import Gaussian, Likelihood
from hbgp.memory import require_memory
from hbgp.options import Options, resolve
from hbgp.priors import PriorBinder
from hbgp.record import Record
from hbgp.result import Fit
from hbgp.surface.learning import fit_surface
from hbgp.surface_result import SurfaceFit
from hbgp.survey.shared import share
from hbgp.ties import without_copies


def fit(
    x: Any,
    y: Any = None,
    *,
    kernel: str | Kernel = "auto",
    priors: Mapping[str, Any] | None = None,
    mean: str = "constant",
    likelihood: str | Likelihood = "gaussian",
    exposure: Any = None,
    adaptation: str = "nuts",
    experts: int | str = "auto",
    aggregation: str | Rule = "blend",
    partition: str | None = None,
    pooling: bool | str = "auto",
    noise: str = "auto",
    scales: str | Sequence[float] | Mapping[str, float] = "auto",
    geometry: str = "flat",
    chains: int = 4,
    warmup: int = 500,
    draws: int = 500,
    seed: int = 0,
    progress: bool | None = None,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    missing: str = "raise",
) -> Fit:
    """Fit a curve or a surface f, with a Gaussian-process prior in each of m local experts.

    Parameters
    ----------
    x, y
        The inputs, as (n,) or (n, d), and the observations: arrays, lists, Series or DataFrames,
        of pandas or of Dask, matched by position.
        x may hold datetimes, and is then measured in days. A sample or a series needs no y.
    kernel
        A kernel from `hbgp.kernels`, or its shorthand. A named kernel gives the textbook model.
        "auto" averages rough and smooth kernels in each expert, and turns on `pooling` and `noise`.
    priors
        For any of "a", "amplitude" and "noise_sd": a NumPyro distribution in the data's units, or
        a number that fixes the value. Under MMLE a distribution's support is the search range.
        "regularity" likewise frees the kernel's nu, Hurst index or alpha.
    mean
        "constant", which has a vague prior and is integrated out, or "zero".
    likelihood
        A setting from `hbgp.likelihoods`, or its shorthand: "gaussian", "bernoulli", "probit",
        "poisson", "density", "spectrum", "drift" or "transition".
    exposure
        For counts: the time, area or population behind each.
    adaptation
        How the hyperparameters are learned: "nuts" or "quadrature" for their posterior, "mmle" or
        "modified_mmle" for an estimate, or "fixed".
    experts
        How many, or "auto" to go by the leave-one-out score, which with the default kernel
        averages over wide and narrow experts along x. 1 is the ordinary GP.
    aggregation
        A rule from `hbgp.aggregation`, or its shorthand.
    partition
        "equal_count", "equal_width" or "random". By default, the rule's usual one.
    pooling
        Whether the experts' hyperpriors on noise_sd are centred on the noise of all the rows.
    noise
        "constant" within each expert, "varying" along x, or "auto" to let the residuals decide.
    scales
        For several inputs, the inverse length of each, which a multiplies: "learned"; "equal",
        for 1 in the data's units; "range", for 1 over its range; or a number for each. "auto"
        learns them, but is "equal" given a prior for a, and "range" for a tensor-product kernel.
    geometry
        "sphere" if the first two inputs are longitude and latitude, in degrees.
    chains, warmup, draws
        NUTS runs `chains` chains for each expert, each of `warmup` and then `draws` iterations.
    seed
        Determines every random result, whatever the number of workers.
    progress
        Whether to show a progress bar. By default, on a terminal or in a notebook.
    workers
        How many threads to use. By default, one for each core.
    executor
        A `dask.distributed.Client`, whose workers then fit the experts.
    checkpoint
        A folder that keeps finished experts, so that the same call resumes a fit that was killed.
    missing
        "raise" refuses rows with a missing or infinite value; "drop" drops and counts them.

    Raises
    ------
    InputError
        For bad data or options.

    Warns
    -----
    ConvergenceWarning
        If an expert still fails a check after its retries.
    """
    keywords = {key: value for key, value in locals().items() if key not in ("x", "y", "exposure")}
    options = resolve(**keywords)
    settings = options.settings
    if exposure is not None and not settings.likelihood.takes_exposure:
        raise InputError(f"exposure has no meaning for likelihood={settings.likelihood}")
    x, y, exposure = localise(x, y, exposure, executor)
    data = settings.likelihood.rows(x, y, exposure, options.drop_missing)
    textbook = not isinstance(settings.kernel, Automatic) or "noise_sd" in options.priors
    if settings.likelihood == Gaussian() and not textbook:
        data = without_copies(data)
    result = fit_rows(data, options)
    if any(part.diagnostics.problems for part in result._record.adapted):
        warnings.warn(result.summary().verdict, ConvergenceWarning, stacklevel=2)
    return result


def fit_rows(data: Data, options: Options) -> Fit:
    """`fit`, for rows and options that have been checked."""
    settings = options.settings
    if data.x.ndim == 1 and (settings.geometry != "flat" or settings.scales != "auto"):
        raise InputError(
            f"geometry and scales need several inputs, and only {data.axis.name!r} varies; leave "
            "them out, and along a parallel give longitudes without a jump, such as 170 to 190"
        )
    if settings.geometry == "sphere" and data.axis.each[1].name != data.axis.columns[1]:
        raise InputError(
            "geometry='sphere' needs longitude and latitude to vary, as columns 1 and 2"
        )
    identity = {"data": data, "settings": settings, "priors": options.priors}
    given = options.workers, options.progress, options.executor, options.checkpoint
    with dispatcher(*given, identity) as dispatch:
        if data.x.ndim == 1:
            record, layout = _fit_curve(data, options, dispatch)
            return Fit(record, options.workers, layout, options.priors)
        record, cloud = fit_surface(data, options, dispatch)
        return SurfaceFit(record, options.workers, cloud, options.priors)


def _fit_curve(data: Data, options: Options, dispatch: Dispatcher) -> tuple[Record, Layout]:
    x_range, n = float(data.x.max() - data.x.min()), data.observations or len(data.x)
    settings = replace(options.settings, kernel=options.settings.kernel.bind(x_range))
    m = 1 if isinstance(settings.experts, str) else min(settings.experts, len(data.x))
    require_memory(settings.memory(len(data.x), m))
    layout = Layout.of(data, settings)
    scales = x_range, layout.y_scale, None if settings.latent else layout.noise_scale
    binder = PriorBinder(
        options.priors, settings.kernel, n, *scales, settings.adaptation in PLUG_IN
    )
    layout, binder, tree = share(layout, binder, dispatch.run)
    candidate, scores = choose(layout, binder, tree, dispatch.run)
    tables = candidate.tables

    def task(k: int) -> tuple[list[Member], Job]:
        map_chains = dispatch.run if len(tables) == 1 and dispatch.local else map
        rng = layout.rng("adapt", k)
        return tables[k], Job(settings.adaptation, n, settings.sampling, rng, map_chains)

    adapted = dispatch.experts(_adapt, task, len(tables), settings.adaptation)
    levels = [max(member.resolved.level for member in members) for members in tables]
    return Record(
        data, settings, candidate.partition, levels, adapted, scores, layout.noise
    ), layout


def _adapt(task: tuple[list[Member], Job]) -> Adapted:
    return adapt(*task)
