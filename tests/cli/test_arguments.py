"""Paths may stand anywhere on a command line, although --x takes several words."""

import pytest

from hbgp.cli.arguments import parse_arguments


@pytest.mark.parametrize(
    ("line", "x"),
    [
        ("fit new.csv --x a b --y y", "ab"),
        ("fit --x a new.csv --y y", "a"),
        ("fit --x=a new.csv --y y", "a"),
        ("fit --y y --x a b new.csv", "ab"),
        ("fit --x a b --y y new.csv", "ab"),
        ("fit new.csv --x a --x b --y y", "ab"),
        ("predict fit.nc --x a b new.csv", "ab"),
        ("predict --x a fit.nc new.csv", "a"),
        ("predict --x a b fit.nc --level 0.5 new.csv", "ab"),
    ],
)
def test_paths_are_told_from_input_names(line, x):
    arguments = parse_arguments([*line.split(), "--out", "o"])
    assert (arguments.x, str(arguments.file)) == (list(x), "new.csv")
    assert str(getattr(arguments, "fit", "fit.nc")) == "fit.nc"


def test_a_grid_needs_no_file():
    arguments = parse_arguments(["predict", "--x", "a", "b", "fit.nc", "--grid=3", "--out=o"])
    assert (arguments.x, str(arguments.fit), arguments.file) == (["a", "b"], "fit.nc", None)
