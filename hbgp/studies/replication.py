"""One simulated data set, fitted and scored by every method."""

import time
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import hbgp
from hbgp import options
from hbgp.errors import ConvergenceWarning
from hbgp.studies.identity import digest
from hbgp.studies.scores import Answer, positive_band, score
from hbgp.studies.spec import Method, Spec
from hbgp.studies.truths import Truth

DIAGNOSTICS = ("max_r_hat", "min_ess", "divergences", "retries", "evidence_error")


@dataclass(frozen=True)
class DataSet:
    """Simulated data, the points at which fits are scored, the truth there, and a seed to fit.

    A sample has no y. For a sample or a chain `f_new` is the density, and a chain's `queries` pair
    each of `x_new` with a next state; otherwise they are `x_new`.
    """

    x: np.ndarray
    y: np.ndarray | None
    x_new: np.ndarray
    f_new: np.ndarray
    seed: int
    queries: np.ndarray


def simulate(spec: Spec, truth: Truth, n: int, replication: int) -> DataSet:
    """Draw a data set. It depends on neither the methods nor the other settings of the study."""
    rng = np.random.default_rng([spec.seed, zlib.crc32(truth.name.encode()), n, replication])
    seed = int(rng.integers(2**31))
    x_new = np.append(spec.grid_points(truth), spec.points)
    x, y, queries, f_new = spec.design.draw(truth, n, x_new, rng)
    return DataSet(x, y, x_new, f_new, seed, queries)


def replicate(spec: Spec, truth: Truth, n: int, replication: int) -> list[dict[str, Any]]:
    """Return one record for each number of experts and method, in the spec's order.

    The records of replication 0 also hold the curves that the report draws.
    """
    data = simulate(spec, truth, n, replication)
    bench = _Bench(spec, truth, data)
    records = []
    for rule in spec.experts:
        for method in spec.methods:
            record: dict[str, Any] = {"truth": truth.name, "n": n, "experts": rule}
            record |= {"method": method.name, "replication": replication}
            try:
                outcome, answer = bench.evaluate(method, rule)
            except Exception as error:
                # One fit in thousands must not end the study; it is counted and shown instead.
                outcome = {"ok": False, "error": f"{type(error).__name__}: {error}", "warning": ""}
            else:
                if replication == 0:
                    curves = {"x": data.x_new, "f": data.f_new, "mean": answer.mean}
                    curves |= {"lower": answer.lower, "upper": answer.upper}
                    record["example"] = {k: v[: spec.grid].tolist() for k, v in curves.items()}
            records.append(record | outcome)
    return records


@dataclass
class _Account:
    """The CPU time and the convergence warnings of the steps behind one posterior."""

    seconds: float = 0.0
    warning: str = ""

    @contextmanager
    def step(self, timed: bool = True) -> Iterator[None]:
        start = time.process_time()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            yield
        self.seconds += timed * (time.process_time() - start)
        for warning in caught:
            if issubclass(warning.category, ConvergenceWarning):
                self.warning = self.warning or str(warning.message)
            else:
                warnings.warn(warning.message, stacklevel=3)


@dataclass
class _Bench:
    """Fits one data set, doing once whatever several methods share and charging each for it."""

    spec: Spec
    truth: Truth
    data: DataSet
    fits: dict[Any, tuple[hbgp.Fit, dict[str, Any], _Account]] = field(default_factory=dict)
    answers: dict[str, tuple[dict[str, Any], Answer]] = field(default_factory=dict)

    def evaluate(self, method: Method, rule: str) -> tuple[dict[str, Any], Answer]:
        n = len(self.data.x)
        keywords = self.spec.keywords(method, self.truth) | {
            "experts": method.expert_count(rule, n)
        }
        key = digest(keywords)
        if key not in self.answers:
            self.answers[key] = self._answer(keywords)
        facts, answer = self.answers[key]
        answer = answer.inflated(method.inflation(n))
        scores = score(answer, self.data.f_new, self.spec.points, self.spec.level)
        if not np.isfinite(list(scores.values())).all():
            raise FloatingPointError("the posterior is not finite")
        return facts | scores, answer

    def _answer(self, keywords: dict[str, Any]) -> tuple[dict[str, Any], Answer]:
        fit, facts, account = self._fit(keywords)
        with account.step():
            posterior = fit.predict(self.data.queries, self.spec.design.target)
            lower, upper = posterior.interval(self.spec.level)
        paths = band = None
        if self.spec.paths and posterior.has_paths:
            with account.step(timed=False):
                paths = posterior.draws(self.spec.paths)[:, : self.spec.grid]
            if self.spec.design.target == "response":
                band = positive_band(paths, self.spec.level)
        status = {"ok": not account.warning, "error": "", "warning": account.warning}
        answer = Answer(posterior.mean, posterior.sd, lower, upper, paths, band)
        return status | facts | {"seconds": account.seconds}, answer

    def _fit(self, keywords: dict[str, Any]) -> tuple[hbgp.Fit, dict[str, Any], _Account]:
        settings = options.resolve(**keywords).settings
        rule, data = settings.rule, self.data
        # The automatic count of experts is chosen by the rule's own score.
        stage = rule if settings.experts == "auto" else rule.local_stage
        key = (stage, digest(keywords | {"aggregation": None, "partition": settings.partition}))
        if key not in self.fits:
            account = _Account()
            with account.step():
                fit = hbgp.fit(
                    data.x, data.y, **keywords, seed=data.seed, progress=False, workers=1
                )
                # Experts finish preparing at their first prediction, which is shared work too.
                centers = fit.cells.mean(axis=1)
                fit.predict(centers if data.queries.ndim == 1 else np.c_[centers, centers])
            summary = fit.summary()
            facts = {name: float(getattr(summary, name)) for name in DIAGNOSTICS}
            self.fits[key] = fit, facts | {"expert_count": fit.n_experts}, account
        fit, facts, account = self.fits[key]
        return fit.with_aggregation(rule), facts, replace(account)
