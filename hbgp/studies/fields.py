"""Readers for single values of a spec. Each returns the value or raises `InputError`."""

import dataclasses
import difflib
import inspect
import math
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import numpyro.distributions as dist

from hbgp import hyperpriors, kernels, likelihoods
from hbgp.errors import InputError, require_count, require_positive
from hbgp.studies import designs, truths

# A spec file can name these and nothing else, so reading one never runs its author's code.
FAMILIES: dict[str, Callable[..., Any]] = {
    "gamma": hyperpriors.Gamma,
    "inverse_gamma": hyperpriors.InverseGamma,
    "exponential": hyperpriors.Exponential,
    "power_gamma": hyperpriors.PowerGamma,
    "rate_adaptive": hyperpriors.RateAdaptive,
    "oracle": hyperpriors.Oracle,
    "model_weights": hyperpriors.ModelWeights,
    "uniform": lambda low, high: dist.Uniform(low, high, validate_args=True),
    "log_uniform": lambda low, high: dist.LogUniform(low, high, validate_args=True),
    "log_normal": lambda loc, scale: dist.LogNormal(loc, scale, validate_args=True),
    "half_normal": lambda scale: dist.HalfNormal(scale, validate_args=True),
    "half_cauchy": lambda scale: dist.HalfCauchy(scale, validate_args=True),
}
# Drift's own default step of 1 would cross the whole domain of every named truth.
_LIKELIHOODS = likelihoods.SHORTHANDS | {"drift": likelihoods.Drift(step=0.001)}
_KERNELS = kernels.SHORTHANDS | {"matern": kernels.Matern()}
_LISTS = ("values", "mu", "support")
LOG_POWERS = {"log n": 1.0, "(log n)^1.5": 1.5}
_EXPERT_RULE = re.compile(r"n/([1-9]\d{0,8})|n\^\(([1-9]\d?)/([1-9]\d?)\)")

whole = partial(require_count, "the value")
positive = partial(require_positive, "the value")


def known(name: Any, choices: Collection[str], what: str) -> str:
    """Read one of a fixed set of names."""
    if isinstance(name, str) and name in choices:
        return name
    close = difflib.get_close_matches(str(name), list(choices), n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    raise InputError(f"unknown {what} {name!r}; {hint}")


def text(value: Any) -> str:
    """Read a label."""
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise InputError(f"expected one line of text, got {value!r}")
    return value


def finite(value: Any) -> float:
    """Read a number of either sign."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"expected a finite number, got {value!r}")
    return float(value)


def mapping(value: Any) -> dict[str, Any]:
    """Read a table of keys and values."""
    if not isinstance(value, Mapping):
        raise InputError(f"expected a table of keys and values, got {value!r}")
    return dict(value)


def inflation(value: Any) -> float | str:
    """Read the factor on the size of credible sets: a constant, or a power of log n."""
    return known(value, LOG_POWERS, "inflation") if isinstance(value, str) else positive(value)


def expert_rule(value: Any) -> str:
    """Read a number of experts: a count, "auto", or a rule such as "n/100" or "n^(1/3)"."""
    if not isinstance(value, str):
        return str(whole(value, 1, 10**6))
    rule = _EXPERT_RULE.fullmatch(value)
    if value != "auto" and (not rule or (rule[2] and int(rule[2]) >= int(rule[3]))):
        raise InputError(f'expected a count, "auto", or like "n/100" or "n^(1/3)", got {value!r}')
    return value


def expert_count(rule: str, n: int) -> int | str:
    """Apply the result of `expert_rule` to n rows, rounding to the nearest count."""
    if match := _EXPERT_RULE.fullmatch(rule):
        count = n / int(match[1]) if match[1] else n ** (int(match[2]) / int(match[3]))
        return max(1, round(count))
    return rule if rule == "auto" else int(rule)


def prior(value: Any) -> Any:
    """Build the prior that a table describes. Anything else is left for `hbgp.fit` to judge."""
    if not isinstance(value, Mapping):
        return value
    arguments = dict(value)
    family = known(arguments.pop("family", None), FAMILIES, "family")
    return _construct(FAMILIES[family], arguments, family)


def part(value: Any, shorthands: Mapping[str, Any], what: str) -> Any:
    """Build the kernel, rule or likelihood that a table gives by its `name` and its options."""
    if not isinstance(value, Mapping):
        return value
    arguments = dict(value)
    name = known(arguments.pop("name", None), shorthands, what)
    usual = shorthands[name]
    return _construct(type(usual), arguments, name, dataclasses.asdict(usual))


def kernel(value: Any) -> Any:
    """Build the kernel that a table describes. Anything else is left for `hbgp.fit` to judge."""
    return part(value, _KERNELS, "kernel")


def likelihood(value: Any) -> likelihoods.Likelihood:
    """Read a likelihood: its shorthand, a table with its options, or the object."""
    value = part(value, _LIKELIHOODS, "likelihood")
    if not isinstance(value, likelihoods.Likelihood):
        value = _LIKELIHOODS[known(value, _LIKELIHOODS, "likelihood")]
    designs.kind(value)
    return value


def truth(value: Any, folder: Path) -> truths.Truth:
    """Read a truth. The path of a table is relative to `folder`."""
    if isinstance(value, Mapping):
        return _described_truth(dict(value), folder)
    if callable(value):
        value = truths.Curve(getattr(value, "__name__", "function").strip("<>"), value)
    if not isinstance(value, truths.Curve):
        return truths.TRUTHS[known(value, truths.TRUTHS, "truth")]
    text(value.name)
    try:
        low, high = value.domain
        require_positive("the length of the domain", finite(high) - finite(low))
        value.values(np.linspace(low, high, 103)[1:-1], np.random.default_rng(0))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{value.name!r} failed on an array of x: {error!r}") from error
    return value


def _described_truth(entries: dict[str, Any], folder: Path) -> truths.Truth:
    name = text(entries.pop("name")) if "name" in entries else None
    if entries.keys() == {"table"}:
        path = folder / text(entries["table"])
        return truths.table(path, name or path.stem)
    if entries.keys() == {"smoothness"}:
        curve = truths.series(require_positive("smoothness", entries["smoothness"]))
        return dataclasses.replace(curve, name=name or curve.name)
    if entries.keys() == {"kernel", "a", "amplitude"}:
        process = kernel(entries["kernel"])
        if not isinstance(process, kernels.Kernel):
            process = kernels.SHORTHANDS[known(process, kernels.SHORTHANDS, "kernel")]
        priors = (prior(entries[key]) for key in ("a", "amplitude"))
        a, amplitude = (p if isinstance(p, dist.Distribution) else positive(p) for p in priors)
        return truths.PriorDraw(name or "prior draw", process, a, amplitude)
    raise InputError(
        f"a truth has the key table, or smoothness, or kernel, a and amplitude; got {list(entries)}"
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _construct(
    build: Callable[..., Any],
    arguments: dict[str, Any],
    name: str,
    defaults: Mapping[str, Any] | None = None,
) -> Any:
    parameters = inspect.signature(build).parameters
    for key, value in arguments.items():
        known(key, parameters, f"parameter of {name}")
        if key in _LISTS:
            if not isinstance(value, list | tuple) or not all(map(_is_number, value)):
                raise InputError(f"{key} of {name} must be a list of numbers, got {value!r}")
        elif not _is_number(value):
            raise InputError(f"{key} of {name} must be a number, got {value!r}")
    arguments = {**(defaults or {}), **arguments}
    if absent := [k for k, p in parameters.items() if p.default is p.empty and k not in arguments]:
        raise InputError(f"{name} needs {' and '.join(absent)}")
    try:
        return build(**arguments)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
