"""Naive and corrected averages of experts on a random partition."""

from pathlib import Path

from reports import building, rates


def build(out_dir: Path) -> None:
    """Write ``chapter3.md`` with its results and figure."""
    study = building.study("chapter3", out_dir)
    building.save_figure(rates.plot_by_n(study.results), out_dir, "chapter3")
    building.write_page("chapter3", out_dir, study=study, exponents=rates.exponents(study.results))
