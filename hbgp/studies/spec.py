"""The description of a study, read from TOML or from a dictionary with the same keys."""

import math
import os
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hbgp import aggregation, options
from hbgp.errors import InputError
from hbgp.likelihoods import Gaussian, Likelihood
from hbgp.partitions import FEWEST_SITES
from hbgp.studies import designs, fields
from hbgp.studies.truths import PriorDraw, Truth

_REHEARSED_ROWS = 500


@dataclass(frozen=True)
class Method:
    """One way to fit the data.

    Attributes
    ----------
    name
        Its label in the results.
    keywords
        What it passes to `hbgp.fit`.
    experts
        Its own rule for the number of experts, or None to follow the study's.
    inflate
        The factor on its credible sets: a number, "log n" or "(log n)^1.5".
    """

    name: str
    keywords: dict[str, Any]
    experts: str | None = None
    inflate: float | str = 1.0

    def expert_count(self, study_rule: str, n: int) -> int | str:
        """Return the `experts` that this method passes to `hbgp.fit` for n rows."""
        return fields.expert_count(self.experts or study_rule, n)

    def inflation(self, n: int) -> float:
        """Return the factor on the credible sets for n rows."""
        if isinstance(self.inflate, str):
            return math.log(n) ** fields.LOG_POWERS[self.inflate]
        return self.inflate


@dataclass(frozen=True)
class Spec:
    """A checked study, as `read_spec` returns it. ``docs/studies.md`` describes each field."""

    truths: tuple[Truth, ...]
    n: tuple[int, ...]
    methods: tuple[Method, ...]
    experts: tuple[str, ...] = ("1",)
    title: str = "Coverage study"
    noise_sd: float = 1.0
    replications: int = 100
    seed: int = 0
    level: float = 0.95
    # A prime, so that the grid meets equal cells at every offset from their borders.
    grid: int = 199
    paths: int = 1000
    points: tuple[float, ...] = ()
    baseline: str = ""
    likelihood: Likelihood = field(default_factory=Gaussian)

    @property
    def design(self) -> designs.Design:
        """How the data are made."""
        return designs.kind(self.likelihood)(self.likelihood, self.noise_sd)

    def keywords(self, method: Method, truth: Truth) -> dict[str, Any]:
        """Return what a method passes to `hbgp.fit` for data from a truth, but for `experts`."""
        return {"likelihood": self.design.likelihood_on(truth.domain)} | method.keywords

    def grid_points(self, truth: Truth) -> np.ndarray:
        """Return the midpoints of `grid` equal parts of a truth's domain."""
        low, high = truth.domain
        return low + (high - low) * (np.arange(self.grid) + 0.5) / self.grid


def read_spec(source: Spec | Mapping[str, Any] | str | os.PathLike[str]) -> Spec:
    """Read and check a study, without fitting anything.

    Parameters
    ----------
    source
        The path of a TOML file, or a dictionary with the same keys. A dictionary may also hold
        functions as truths, and the objects that `hbgp.fit` takes.

    Raises
    ------
    InputError
        With one line for each mistake.
    """
    if isinstance(source, Spec):
        return source
    if isinstance(source, Mapping):
        return _parse(dict(source), Path(), "the spec")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"the spec must be a path or a dictionary, got {source!r}")
    path = Path(source)
    try:
        entries = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path} as TOML: {error}") from None
    return _parse(entries, path.parent, str(path))


@dataclass
class _Mistakes:
    """Runs readers and keeps their complaints, so that one pass names them all."""

    lines: list[str] = field(default_factory=list)

    def read(self, where: str, reader: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return reader(*arguments)
        except InputError as error:
            self.lines.append(f"{where}: {error}")
            return None

    def read_table(
        self, where: str, entries: Any, readers: Mapping[str, Callable[[Any], Any]]
    ) -> dict[str, Any]:
        entries = self.read(where, fields.mapping, entries) or {}
        values = {
            key: self.read(f"{where}, {key}".removeprefix("spec, "), readers[key], value)
            for key, value in entries.items()
            if self.read(where, fields.known, key, readers, "key")
        }
        return {key: value for key, value in values.items() if value is not None}

    def read_list(self, where: str, reader: Callable[[Any], Any], entries: Any) -> tuple[Any, ...]:
        if not isinstance(entries, list | tuple | range | np.ndarray):
            entries = [entries]
        if len(entries) == 0 and where != "points":
            self.lines.append(f"{where}: give at least one")
        values = [value for e in entries if (value := self.read(where, reader, e)) is not None]
        labels = Counter(getattr(value, "name", value) for value in values)
        self.lines += [f"{where}: {k!r} occurs more than once" for k in labels if labels[k] > 1]
        return tuple(values)


def _parse(entries: dict[str, Any], folder: Path, origin: str) -> Spec:
    mistakes = _Mistakes()
    defaults = _method_entries("defaults", entries.get("defaults", {}), mistakes)
    lists: dict[str, Callable[[Any], Any]] = {
        "truths": partial(fields.truth, folder=folder),
        "n": partial(fields.whole, low=3, high=10**8),
        "methods": partial(_method, defaults, mistakes),
        "experts": fields.expert_rule,
        "points": fields.finite,
    }
    readers: dict[str, Callable[[Any], Any]] = {
        **{key: partial(mistakes.read_list, key, reader) for key, reader in lists.items()},
        "title": fields.text,
        "baseline": fields.text,
        "likelihood": fields.likelihood,
        "noise_sd": fields.positive,
        "level": partial(fields.positive, below=1),
        "replications": partial(fields.whole, low=1, high=10**6),
        "seed": partial(fields.whole, low=0, high=2**32 - 1),
        "grid": partial(fields.whole, low=2, high=10**4),
        "paths": partial(fields.whole, low=0, high=10**4),
        "defaults": lambda _: None,
    }
    values = mistakes.read_table("spec", entries, readers)
    for key in ("truths", "n", "methods"):
        values.setdefault(key, mistakes.read_list(key, str, []) if key not in entries else ())
    if values["methods"]:
        values.setdefault("baseline", values["methods"][0].name)
    spec = Spec(**values)
    _check_combinations(spec, mistakes)
    # Checks against a likelihood that was not the one meant would only mislead.
    if ("likelihood" in values) == ("likelihood" in entries):
        _check_design(spec, "noise_sd" in values, mistakes)
    if lines := list(dict.fromkeys(mistakes.lines)):
        if len(lines) == 1:
            raise InputError(f"{origin}: {lines[0]}")
        raise InputError("\n- ".join([f"{origin} has {len(lines)} mistakes:", *lines]))
    return spec


def _method_entries(where: str, entries: Any, mistakes: _Mistakes) -> dict[str, Any]:
    priors = dict.fromkeys(("a", "amplitude", "noise_sd", "regularity"), fields.prior)
    judged_by_fit = (
        "mean",
        "adaptation",
        "partition",
        "pooling",
        "noise",
        "chains",
        "warmup",
        "draws",
    )
    readers: dict[str, Callable[[Any], Any]] = {
        "name": fields.text,
        "experts": fields.expert_rule,
        "inflate": fields.inflation,
        "kernel": fields.kernel,
        "likelihood": fields.likelihood,
        "aggregation": partial(fields.part, shorthands=aggregation.SHORTHANDS, what="aggregation"),
        "priors": partial(mistakes.read_table, f"{where}, priors", readers=priors),
        **dict.fromkeys(judged_by_fit, lambda value: value),
    }
    return mistakes.read_table(where, entries, readers)


def _method(defaults: dict[str, Any], mistakes: _Mistakes, entries: Any) -> Method:
    entries = fields.mapping(entries)
    if "name" not in entries:
        raise InputError(f"each method needs a name; this one has {entries}")
    own = _method_entries(f"method {entries['name']!r}", entries, mistakes)
    priors = defaults.get("priors", {}) | own.get("priors", {})
    keywords = defaults | own | {"name": str(entries["name"]), "priors": priors}
    extras = {key: keywords.pop(key) for key in ("name", "experts", "inflate") if key in keywords}
    return Method(keywords=keywords, **extras)


def _check_combinations(spec: Spec, mistakes: _Mistakes) -> None:
    if spec.methods:
        names = [method.name for method in spec.methods]
        mistakes.read("baseline", fields.known, spec.baseline, names, "method")
    if 0 < spec.paths * (1 - spec.level) < 4.999:
        mistakes.lines.append(
            f"paths: {spec.paths} leave fewer than 5 outside a set of level {spec.level:g}; "
            "give more, or 0 to skip balls and bands"
        )
    for truth in spec.truths:
        low, high = truth.domain
        if outside := [point for point in spec.points if not low <= point <= high]:
            mistakes.lines.append(f"points: {outside} lie outside the domain of {truth.name!r}")
        drawn_at_rows = isinstance(truth, PriorDraw) and isinstance(spec.design, designs.Rows)
        if drawn_at_rows and max(spec.n, default=0) > PriorDraw.MAX_ROWS:
            mistakes.lines.append(f"n: a draw from the prior allows {PriorDraw.MAX_ROWS:,} at most")
    for method in spec.methods:
        where = f"method {method.name!r}"
        keywords = {"likelihood": spec.likelihood, **method.keywords}
        for rule in spec.experts or ("1",):
            for n in spec.n or (10**8,):
                count = method.expert_count(rule, n)
                mistakes.read(where, partial(options.resolve, **keywords, experts=count))
                if isinstance(count, int) and count * FEWEST_SITES > spec.design.rows(n):
                    mistakes.lines.append(f"experts: {count} are too many for n = {n}")


def _check_design(spec: Spec, noise_sd_given: bool, mistakes: _Mistakes) -> None:
    design = spec.design
    if noise_sd_given and not design.uses_noise_sd:
        mistakes.lines.append(f"noise_sd: data from {spec.likelihood} have no such noise")
    suited = []
    for method in spec.methods:
        if design.admits(own := method.keywords.get("likelihood", spec.likelihood)):
            suited.append(method)
        else:
            mistakes.lines.append(
                f"method {method.name!r}: {own} does not estimate the f behind data from "
                f"{spec.likelihood}; the key likelihood at the top of the spec makes the data"
            )
    for truth in spec.truths:
        mistakes.read(f"likelihood, for the truth {truth.name!r}", _rehearse, spec, truth, suited)


def _rehearse(spec: Spec, truth: Truth, methods: list[Method]) -> None:
    """Simulate a small data set, and have each method's likelihood read it."""
    spec.design.likelihood_on(truth.domain)
    readers = {spec.keywords(method, truth)["likelihood"] for method in methods}
    if readers <= {Gaussian()} and spec.likelihood == Gaussian():
        return
    n, rng = min([*spec.n, _REHEARSED_ROWS]), np.random.default_rng(0)
    try:
        with np.errstate(over="raise"):
            x, y, _, _ = spec.design.draw(truth, n, np.empty(0), rng)
        for likelihood in readers:
            likelihood.rows(x, y, None, False)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot simulate data: {error!r}") from error
