"""Table 5.9's comparison and other public tables, from what `benchmarks.surfaces` stored."""

from pathlib import Path

from reports import building

_PRINTED = {
    "rbcm": ("rBCM", 27.1),
    "consensus": ("M1", 29.1),
    "glue": ("M2", 25.0),
    "inverse_variance": ("M3", 33.4),
    "exponential": ("M4", 26.6),
}


def build(out_dir: Path) -> None:
    """Write ``flights.md``. It fits nothing, since the data and the peers are not hbgp's own."""
    found = {name: building.stored(name) for name in ("rules", "flights", "labels")}
    names, printed = zip(*map(_PRINTED.get, found["rules"]["tool"]), strict=True)
    found["rules"].insert(1, "in the thesis", names)
    found["rules"].insert(2, "its RMSE, on 2008", printed)
    building.write_page("flights", out_dir, others=building.stored("tables"), **found)
