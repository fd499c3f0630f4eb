"""The satellite competition, from the scores that `benchmarks.surfaces` stored."""

from pathlib import Path

from reports import building


def build(out_dir: Path) -> None:
    """Write ``satellite.md``. It fits nothing, since the data and the peer are not hbgp's own."""
    building.write_page("satellite", out_dir, scores=building.stored("satellite").set_index("tool"))
