"""A fit and its diagnostics, in numbers and in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hbgp.adaptation.schemes import PLUG_IN
from hbgp.display import summary_html
from hbgp.kernels import Automatic
from hbgp.likelihoods import Gaussian
from hbgp.options import Settings
from hbgp.record import Record

_SHOWN_EXPERTS = 12
_COLUMNS = {
    "expert": "d",
    "rows": ",d",
    "share": ".2f",
    "kernel": "s",
    "a": ".3g",
    "amplitude": ".3g",
    "noise_sd": ".3g",
    "regularity": ".3g",
    "r_hat": ".3f",
    "ess": ".0f",
    "divergences": "d",
    "retries": "d",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, or read its fields. R-hat and ESS are NaN when nothing was sampled.

    Attributes
    ----------
    ok, verdict
        Whether every expert passed every check, and the same in plain words.
    facts
        What was fitted, and which expert did worst on each check and where, by label.
    experts
        For each expert: its cell, rows, posterior medians and diagnostics.
    places
        Each cell in words.
    """

    ok: bool
    verdict: str
    facts: dict[str, str]
    experts: list[dict[str, Any]]
    max_r_hat: float
    min_ess: float
    divergences: int
    retries: int
    evidence_error: float
    places: list[str]

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        lines = [f"{label:<{width}}  {text}" for label, text in self.facts.items()]
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines += ["", *("  ".join(map(str.rjust, row, widths)) for row in table)]
        if hidden := len(self.experts) - len(table[1:]):
            lines.append(f"and {hidden} more, in summary().experts")
        return "\n".join([*lines, "", self.verdict])

    def _repr_html_(self) -> str:
        return summary_html(self)

    def _table(self) -> list[list[str]]:
        """A header, and a row for each of the experts that did worst."""
        worst = sorted(self.experts, key=lambda row: (row["ok"], -row["retries"]))
        shown = sorted(worst[:_SHOWN_EXPERTS], key=lambda row: row["expert"])
        names = [name for name in _COLUMNS if name in self.experts[0]]
        names = names[:-4] if np.isnan(self.max_r_hat) else names
        return [[*names, "cell"]] + [
            [*(format(row[name], _COLUMNS[name]) for name in names), self.places[row["expert"]]]
            for row in shown
        ]


def summarise(
    record: Record, cells: np.ndarray, rows: list[int], medians: dict[str, np.ndarray]
) -> Summary:
    """Gather the summary, given each expert's cell, row count and posterior medians."""
    checks = [part.diagnostics for part in record.adapted]
    places = _boxes(record) if record.frame else _intervals(record, cells)
    label = "" if record.frame else f"{record.data.axis.name} "

    def where(group: int) -> str:
        shared = len(checks) < len(cells)
        return "all experts" if shared else f"expert {group}, {label}{places[group]}"

    columns = {
        name: np.array([getattr(check, name) for check in checks])
        for name in ("r_hat", "ess", "divergences", "retries", "evidence_error")
    }
    r_hat, ess, divergences, retries, error = columns.values()
    facts = _setup(record)
    if not np.isnan(r_hat).all():
        facts["worst R-hat"] = f"{r_hat.max():.3f} ({where(int(r_hat.argmax()))})"
        facts["least ESS"] = f"{ess.min():.0f} ({where(int(ess.argmin()))})"
        for name, counts in (("divergences", divergences), ("retries", retries)):
            most = f" (most in {where(int(counts.argmax()))})" if counts.any() else ""
            facts[name] = f"{counts.sum()}{most}"
    facts["evidence error"] = f"{error.max():.1g} nats ({where(int(error.argmax()))})"

    failures = [f"{where(k)}: {', '.join(c.problems)}" for k, c in enumerate(checks) if c.problems]
    experts = [
        {"expert": k}
        | ({} if record.frame else {"start": float(cell[0]), "end": float(cell[1])})
        | {"rows": rows[k]}
        | _choices(record, k)
        | {name: float(values[k]) for name, values in medians.items()}
        | {name: values[record.group(k)].item() for name, values in columns.items()}
        | {"ok": not checks[record.group(k)].problems}
        for k, cell in enumerate(cells)
    ]
    return Summary(
        not failures,
        _verdict(record.settings, failures, int(np.sum(retries > 0)), "worst R-hat" in facts),
        facts,
        experts,
        float(r_hat.max()),
        float(ess.min()),
        int(divergences.sum()),
        int(retries.sum()),
        float(error.max()),
        places,
    )


def _intervals(record: Record, cells: np.ndarray) -> list[str]:
    ends = record.data.axis.spell(cells, np.diff(cells).min())
    return [f"from {start} to {end}" for start, end in ends]


def _boxes(record: Record) -> list[str]:
    """Each cell's extent along the two inputs that matter most."""
    relevance, texts = np.array(list(record.scales()[1].values())), []
    for j in np.sort(np.argsort(-relevance)[:2]):
        axis, cells = record.data.axis.each[j], record.partition.cells[:, j]
        ends = axis.spell(cells, np.ptp(cells) / 10 or 1.0)
        texts.append([f"{axis.name} {start} to {end}" for start, end in ends])
    return [", ".join(pair) for pair in zip(*texts, strict=True)]


def _inputs_text(record: Record) -> str:
    """The inputs, those that matter most first."""
    assert record.frame
    (scales, relevance), matrix = record.scales(), record.frame.metric.matrix
    names = sorted(scales, key=lambda name: -relevance[name])
    text = ", ".join(f"{name} {scales[name]:.3g} ({relevance[name]:.2g})" for name in names)
    how = "learned" if record.settings.scales == "learned" else "fixed"
    sheared = ", and shear" * bool(np.count_nonzero(matrix) > len(matrix))
    bent = record.frame.metric.bends[1, record.frame.metric.sphere :] > 0
    logged = ", ".join(name for name, one in zip(scales, bent, strict=True) if one)
    text += f"; on a log scale: {logged}" * bool(logged)
    sphere = "; on the sphere, per km" * record.frame.metric.sphere
    return f"{how} scales (times the sd){sheared}: {text}{sphere}"


def _choices(record: Record, expert: int) -> dict[str, Any]:
    """The expert's share in a tree, and its likeliest automatic kernel with that one's weight."""
    shares = record.partition.shares
    choices: dict[str, Any] = {} if shares is None else {"share": float(shares[expert])}
    if isinstance(record.settings.kernel, Automatic):
        weights = _kernel_weights(record, expert)
        choices["kernel"] = f"{Automatic.CHOICES[weights.argmax()].name} {weights.max():4.0%}"
    return choices


def _kernel_weights(record: Record, expert: int) -> np.ndarray:
    nodes = record.adapted[expert].nodes
    return np.bincount(Automatic.indices(nodes.points[:, 3]), nodes.weights, len(Automatic.CHOICES))


def _kernel_text(record: Record) -> str:
    """The kernel; for the automatic ones, their weights averaged along x."""
    kernel, partition = record.settings.kernel, record.partition
    if not isinstance(kernel, Automatic):
        return str(kernel)
    says = np.ones(len(partition)) if record.frame else np.diff(partition.cells)[:, 0]
    says = says * (1.0 if partition.shares is None else partition.shares)
    weights = np.average([_kernel_weights(record, k) for k in range(len(partition))], 0, says)
    named = [f"{one.name} {w:.0%}" for one, w in zip(kernel.CHOICES, weights, strict=True) if w]
    return f"auto ({', '.join(named)})"


def _noise_text(record: Record) -> str:
    text, data, curve = "one level in each expert", record.data, record.noise
    if curve:
        ends = curve.x[[curve.log_variance.argmin(), curve.log_variance.argmax()]] + data.x.min()
        low, high = data.axis.spell(ends, np.ptp(curve.x) / 10)
        factor = np.exp(np.ptp(curve.log_variance) / 2)
        text = f"varies: its sd is {factor:.3g} times as large at {high} as at {low}"
    return text + "; pooled" * (record.settings.pooling and len(record.partition) > 1)


def _setup(record: Record) -> dict[str, str]:
    data, settings, m = record.data, record.settings, len(record.partition)
    facts = {"rows": f"{data.observations or len(data.y):,}"}
    if data.dropped:
        facts["rows"] += f", after dropping {data.dropped:,} with missing or infinite values"
    if data.copies:
        facts["rows"] += f", not counting {data.copies:,} exact copies of other rows"
    used, tiled = [axis.name for axis in data.axis.each], record.frame and record.frame.tiled
    if ignored := [name for name in data.axis.columns if name not in used]:
        facts["ignored"] = f"{', '.join(ignored)} (constant)"
    if record.frame:
        facts["inputs"] = _inputs_text(record)
    if settings.likelihood != Gaussian():
        approximate = settings.latent and (settings.adaptation != "nuts" or tiled)
        facts["likelihood"] = f"{settings.likelihood}{', by Laplace' * bool(approximate)}"
    facts["kernel"] = f"{_kernel_text(record)}, {settings.mean} mean"
    facts["priors"] = "; ".join(f"{name} {text}" for name, text in settings.prior_texts.items())
    if not settings.latent:
        facts["noise"] = _noise_text(record)
    if data.axis.is_time:
        facts["unit of a"] = "1 / day"
    facts["experts"] = str(m)
    if tiled:
        facts["experts"] += ", predicting tile by tile"
    elif record.partition.shares is not None:
        wide = "wide and narrow ones averaged" if m > 1 else "chosen"
        facts["experts"] += f", {wide} by leave-one-out"
    elif len(record.scores) > 1:
        facts["experts"] += f", chosen by leave-one-out from {', '.join(map(str, record.scores))}"
    elif settings.experts not in ("auto", m):
        facts["experts"] += f", not {settings.experts}: x has too few distinct values for more"
    if m > 1:
        facts["aggregation"] = f"{settings.rule}, {settings.partition} partition"
    facts["adaptation"] = settings.adaptation
    if settings.adaptation == "nuts":
        sampling = settings.sampling
        facts["adaptation"] += (
            f", {sampling.chains} chain(s) of {sampling.warmup} warm-up and {sampling.draws} draws"
        )
    return facts


def _verdict(settings: Settings, failures: list[str], resampled: int, sampled: bool) -> str:
    adaptation = settings.adaptation
    if failures:
        more = f"; and {len(failures) - 3} more" if len(failures) > 3 else ""
        return (
            f"Do not trust this fit where a check failed: {'; '.join(failures[:3])}{more}. "
            "Try more draws, other priors, or another kernel."
        )
    if adaptation in PLUG_IN:
        return (
            "The numerical checks passed. The hyperparameters are plugged in, so the intervals "
            "leave out their uncertainty and may be too narrow."
        )
    method = "the chains converged" if sampled else "the quadrature is accurate"
    retried = f" ({resampled} expert(s) needed a retry)" if resampled else ""
    assumed = (
        "independent Gaussian noise" if settings.likelihood == Gaussian() else "the likelihood"
    )
    return (
        f"All checks passed: {method}{retried}. The intervals include the uncertainty in the "
        f"hyperparameters. They assume {assumed}, and can miss at sharp corners."
    )
