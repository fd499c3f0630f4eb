"""Fits, summaries and posteriors as HTML for notebooks.

Styles are inline and set no text colour, so they neither reach other cells nor fight a dark theme.
"""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hbgp.prediction import Posterior
    from hbgp.result import Fit
    from hbgp.summary import Summary

#: At more points than this, the intervals take too long for a glance.
_MOST_INTERVALS = 2000
_MOST_NAMES = 4
_CELL = "padding:.2em .6em;vertical-align:top;text-align:"


def fit_html(fit: "Fit") -> str:
    """What was fitted and the verdict, with the experts folded away."""
    names = [axis.name for axis in fit.inputs]
    inputs = ", ".join(names) if len(names) <= _MOST_NAMES else f"{len(names)} inputs"
    return _block(f"Fit of {fit.y_name} against {inputs}", _summary(fit.summary(), folded=True))


def summary_html(summary: "Summary") -> str:
    """The verdict, the facts and the experts."""
    return _block("Summary", _summary(summary, folded=False))


def posterior_html(posterior: "Posterior") -> str:
    """The first and last rows of the posterior's table."""
    count = len(posterior.mean)
    few = count <= _MOST_INTERVALS
    note = (
        "lower and upper are the ends of pointwise 95% intervals. to_dataframe() gives all rows."
        if few
        else "to_dataframe() gives all rows, with intervals."
    )
    table = posterior._table(0.95 if few else None).to_html(max_rows=10, border=0)
    return _block(f"Posterior of {posterior._subject} at {count:,} point(s)", table + _note(note))


def _summary(summary: "Summary", folded: bool) -> str:
    colour = "#2b8a3e" if summary.ok else "#c92a2a"
    style = f"max-width:50em;padding:.5em .8em;border-left:4px solid {colour};background:{colour}22"
    facts = "".join(
        f"<tr>{_cells('th', [label], 'left')}{_cells('td', [text], 'left')}</tr>"
        for label, text in summary.facts.items()
    )
    header, *rows = summary._table()
    experts = f"<tr>{_cells('th', header, 'right')}</tr>" + "".join(
        f"<tr>{_cells('td', row, 'right')}</tr>" for row in rows
    )
    hidden = len(summary.experts) - len(rows)
    return (
        f'<p style="{style}">{escape(summary.verdict)}</p><table>{facts}</table>'
        f'<details{"" if folded else " open"}><summary style="display:list-item;margin:.5em 0">'
        "The experts' posterior medians and checks</summary>"
        f'<table style="white-space:nowrap">{experts}</table>'
        f"{_note(f'and {hidden} more, in summary().experts') if hidden else ''}</details>"
    )


def _cells(tag: str, texts: Sequence[str], side: str) -> str:
    return "".join(f'<{tag} style="{_CELL}{side}">{escape(text)}</{tag}>' for text in texts)


def _note(text: str) -> str:
    return f'<p style="opacity:.7;font-size:.9em">{escape(text)}</p>'


def _block(title: str, body: str) -> str:
    # The classes keep MathJax from typesetting a name with dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">'
        f"<p><strong>{escape(title)}</strong></p>{body}</div>"
    )
