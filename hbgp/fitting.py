"""`fit`: from rows to a posterior."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hbgp.adaptation.schemes import PLUG_IN, Adapted, Job, adapt
from hbgp.aggregation import Rule
from hbgp.candidates import choose
from hbgp.errors import ConvergenceWarning, InputError
from hbgp.kernels import Kernel
from hbgp.layout import Layout
from hbgp.likelihoods import Likelihood
from hbgp.options import resolve
from hbgp.parallel import executor
from hbgp.priors import PriorBinder
from hbgp.record import Record
from hbgp.result import Fit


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
    chains: int = 4,
    warmup: int = 500,
    draws: int = 500,
    seed: int = 0,
    progress: bool | None = None,
    workers: int | None = None,
    missing: str = "raise",
) -> Fit:
    """Fit a curve f, with a Gaussian-process prior in each of m local experts.

    Parameters
    ----------
    x, y
        One input and the observations: arrays, lists, Series or DataFrames, matched by position.
        x may hold datetimes, and is then measured in days. A sample or a series needs no y.
    kernel
        A kernel from `hbgp.kernels`, or its shorthand. "auto" is Matérn 5/2.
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
        How many, or "auto" to choose by the leave-one-out score. 1 is the ordinary GP.
    aggregation
        A rule from `hbgp.aggregation`, or its shorthand.
    partition
        "equal_count", "equal_width" or "random". By default, the rule's usual one.
    chains, warmup, draws
        NUTS runs `chains` chains for each expert, each of `warmup` and then `draws` iterations.
    seed
        Determines every random result, whatever the number of workers.
    progress
        Whether to show a progress bar. By default, on a terminal or in a notebook.
    workers
        How many threads to use. By default, one for each core.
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
    data = settings.likelihood.rows(x, y, exposure, options.drop_missing)
    x_range, n = float(data.x.max() - data.x.min()), data.observations or len(data.x)
    settings = replace(settings, kernel=settings.kernel.bind(x_range))
    layout = Layout.of(data, settings)
    scales = x_range, layout.y_scale, None if settings.latent else layout.noise_scale
    binder = PriorBinder(
        options.priors, settings.kernel, n, *scales, settings.adaptation in PLUG_IN
    )

    with executor(options.workers, options.progress) as run:
        candidate, scores = choose(layout, binder, run)
        tables = candidate.tables

        def learn(k: int) -> Adapted:
            rng, map_chains = layout.rng("adapt", k), run if len(tables) == 1 else map
            return adapt(tables[k], Job(settings.adaptation, n, settings.sampling, rng, map_chains))

        adapted = run(learn, range(len(tables)), label=settings.adaptation)

    levels = [max(member.resolved.level for member in members) for members in tables]
    record = Record(data, settings, candidate.partition, levels, adapted, scores)
    result = Fit(record, options.workers, layout)
    if any(part.diagnostics.problems for part in adapted):
        warnings.warn(result.summary().verdict, ConvergenceWarning, stacklevel=2)
    return result
