"""Hierarchical Bayes by NUTS against empirical Bayes."""

from pathlib import Path

from reports import building


def build(out_dir: Path) -> None:
    """Write ``headline.md`` with its results and figure."""
    building.build_comparison("headline", out_dir)
