"""Checking the options of a fit, before any data is touched."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from hbgp import aggregation as rules
from hbgp import kernels, likelihoods, partitions
from hbgp.adaptation.nuts import Sampling
from hbgp.adaptation.schemes import PLUG_IN, SCHEMES
from hbgp.errors import InputError, require_choice, require_count, require_positive
from hbgp.hyperpriors import Oracle
from hbgp.nodes import NAMES
from hbgp.priors import check_priors, describe, is_fixed

MOST_EXPERTS = 10_000
_MOST_DRAWS = 1_000_000

Part = TypeVar("Part")


@dataclass(frozen=True)
class Settings:
    """What a finished fit needs to know of its options. All of it can be saved."""

    kernel: kernels.Kernel
    likelihood: likelihoods.Likelihood
    rule: rules.Rule
    partition: str
    mean: str
    adaptation: str
    experts: int | str
    sampling: Sampling
    seed: int
    #: Each hyperparameter that the model has, with its prior in words.
    prior_texts: dict[str, str]
    pooling: bool = False
    noise: str = "constant"
    #: For several inputs: how their scales are found, or the scales themselves.
    scales: str | tuple[float, ...] | dict[str, float] = "auto"
    geometry: str = "flat"

    def memory(self, rows: int, m: int, sampled_sites: float = 0) -> dict[str, float]:
        """The bytes that a fit needs at least, by how to need fewer."""
        draws = self.sampling.chains * self.sampling.draws * (self.adaptation == "nuts")
        return {
            "use fewer rows": 80.0 * rows,
            "use fewer experts, chains or draws, or adaptation='quadrature'": (
                8.0 * m * draws * (11 + sampled_sites)
            ),
        }

    @property
    def latent(self) -> likelihoods.Latent | None:
        """The likelihood, if f cannot be integrated out under it."""
        return self.likelihood if isinstance(self.likelihood, likelihoods.Latent) else None


@dataclass(frozen=True)
class Options:
    """The checked arguments of `hbgp.fit`."""

    settings: Settings
    priors: dict[str, Any]
    progress: bool | None
    workers: int | None
    drop_missing: bool
    #: A Dask client, and a folder for finished experts.
    executor: Any = None
    checkpoint: str | os.PathLike[str] | None = None


def resolve(
    *,
    kernel: str | kernels.Kernel = "auto",
    priors: Mapping[str, Any] | None = None,
    mean: str = "constant",
    likelihood: str | likelihoods.Likelihood = "gaussian",
    adaptation: str = "nuts",
    experts: int | str = "auto",
    aggregation: str | rules.Rule = "blend",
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
) -> Options:
    """Check the keywords of `hbgp.fit`, and refuse a combination that has no meaning."""
    kernel = _part("kernel", kernel, kernels.Kernel, kernels.SHORTHANDS)
    likelihood = _part("likelihood", likelihood, likelihoods.Likelihood, likelihoods.SHORTHANDS)
    latent = isinstance(likelihood, likelihoods.Latent)
    automatic = isinstance(kernel, kernels.Automatic)
    kernel = kernels.Automatic.SINGLE if automatic else kernel
    priors = check_priors(priors, kernel, latent)
    automatic &= not (latent or "regularity" in priors or isinstance(priors.get("a"), Oracle))
    if "regularity" in priors and is_fixed("regularity", priors, kernel):
        kernel = kernel.with_regularity(float(priors.pop("regularity")))
    require_choice("adaptation", adaptation, SCHEMES)
    names = [*NAMES[: 2 if latent else 3], *["regularity"] * ("regularity" in priors)]
    free = [name for name in names if not is_fixed(name, priors, kernel)]
    if adaptation == "fixed" and free:
        raise InputError(f"adaptation='fixed' needs a number in priors for {' and '.join(free)}")
    if adaptation == "modified_mmle" and "a" not in free:
        raise InputError("adaptation='modified_mmle' rescales an estimate of a, but priors fixes a")
    if not free and not (latent and adaptation == "nuts"):
        adaptation = "fixed"
    rule = as_rule(aggregation, partition, gaussian=adaptation in PLUG_IN)
    if rule.local_stage.shared and (latent or "regularity" in free):
        raise InputError(
            f"aggregation={aggregation!r} multiplies Gaussian experts that have one kernel, so it "
            "needs Gaussian noise and a fixed regularity; use 'blend'"
        )
    if not (isinstance(experts, str) and experts == "auto"):
        experts = require_count("experts, unless 'auto',", experts, 1, MOST_EXPERTS)
    automatic &= adaptation != "fixed" and not rule.local_stage.shared
    pooling, noise = _sharing(pooling, noise, automatic, latent, "noise_sd" in priors, adaptation)
    chains = require_count("chains", chains, 1, 1000)
    settings = Settings(
        kernel=kernels.Automatic() if automatic else kernel,
        likelihood=likelihood,
        rule=rule,
        partition=partition or rule.partitions[0],
        mean=require_choice("mean", mean, ("constant", "zero")),
        adaptation=adaptation,
        experts=experts,
        sampling=Sampling(
            chains,
            require_count("warmup", warmup, 1, _MOST_DRAWS),
            require_count("draws", draws, 8, _MOST_DRAWS // chains),
            # The automatic kernels' wide priors leave long, bent ridges, which need shorter steps.
            0.92 if automatic else Sampling.target_acceptance,
        ),
        seed=require_count("seed", seed, 0, 2**128),
        prior_texts={name: describe(name, priors, kernel) for name in names},
        pooling=pooling,
        noise=noise,
        scales=_scales(scales),
        geometry=require_choice("geometry", geometry, ("flat", "sphere")),
    )
    return Options(
        settings,
        priors,
        progress,
        workers if workers is None else require_count("workers", workers, 1, 1024),
        require_choice("missing", missing, ("raise", "drop")) == "drop",
        executor,
        checkpoint,
    )


def as_rule(aggregation: str | rules.Rule, partition: str | None, gaussian: bool) -> rules.Rule:
    """The rule, if it has a meaning for this partition and for experts that are `gaussian`."""
    rule = _part("aggregation", aggregation, rules.Rule, rules.SHORTHANDS)
    if partition is not None:
        require_choice("partition", partition, partitions.SHORTHANDS)
        if partition not in rule.partitions:
            raise InputError(
                f"aggregation={aggregation!r} has no meaning with partition={partition!r}: "
                f"{rule.partition_reason}; use {' or '.join(map(repr, rule.partitions))}"
            )
    if rule.needs_gaussian_experts and not gaussian:
        raise InputError(
            f"aggregation={aggregation!r} joins Gaussian posteriors, and a hierarchical one is a "
            "mixture; use adaptation='mmle', fix the hyperparameters, or use 'consensus'"
        )
    return rule


def _sharing(
    pooling: bool | str, noise: str, automatic: bool, latent: bool, given: bool, adaptation: str
) -> tuple[bool, str]:
    """`pooling` and `noise`, decided as far as can be without data. `given` is a noise prior."""
    require_choice("noise", noise, ("auto", "constant", "varying"))
    if isinstance(pooling, bool | np.bool_):
        pooling = bool(pooling)
    elif not (isinstance(pooling, str) and pooling == "auto"):
        raise InputError(f"pooling must be True, False or 'auto', not {pooling!r}")
    if latent and (pooling is True or noise == "varying"):
        raise InputError("pooling and varying noise need a likelihood that has a noise_sd")
    can_pool = not given and adaptation not in PLUG_IN
    if pooling is True and not can_pool:
        raise InputError(
            "pooling=True sets the hyperprior of noise_sd, so it needs 'nuts' or 'quadrature' "
            "and no priors['noise_sd']"
        )
    if noise == "auto" and (given or not automatic):
        noise = "constant"
    return pooling is True or (pooling == "auto" and automatic and can_pool), noise


def _scales(scales: Any) -> str | tuple[float, ...] | dict[str, float]:
    if hasattr(scales, "items"):
        return {str(name): require_positive("each of scales", one) for name, one in scales.items()}
    if isinstance(scales, str) or not np.iterable(scales):
        names = ("auto", "learned", "equal", "range")
        return require_choice("scales, unless a list with a number for each input,", scales, names)
    return tuple(require_positive("each of scales", value) for value in scales)


def _part(name: str, value: Any, kind: Any, shorthands: Mapping[str, Part]) -> Part:
    if isinstance(value, kind):
        return value
    if isinstance(value, type) and issubclass(value, kind):
        raise InputError(f"{name} must be an instance: write {value.__name__}()")
    return shorthands[require_choice(name, value, shorthands)]
