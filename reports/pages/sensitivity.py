"""How much the hyperprior matters, and how much MMLE's search range."""

from pathlib import Path

from reports import building


def build(out_dir: Path) -> None:
    """Write ``sensitivity.md`` with its results and figure."""
    building.build_comparison("sensitivity", out_dir)
