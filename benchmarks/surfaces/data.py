"""The public data sets, split into training and test rows. They are read from HBGP_DATA_DIR."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


class Split(NamedTuple):
    x: pd.DataFrame
    y: np.ndarray
    x_test: pd.DataFrame
    y_test: np.ndarray


def satellite() -> Split:
    """The competition's own split."""
    table = _read("large/heaton_satellite.csv.gz")
    part = table.pop("split")
    return _split(table, "temp", part == "train", part == "test")


def folded(name: str) -> Split:
    """The first fold is held out, and y is in units of its sd."""
    table = _read(f"large/{name}.csv.gz")
    fold = table.pop("fold")
    test = fold == fold.min()
    return _split(table.assign(y=table["y"] / table["y"].std()), "y", ~test, test)


def flights(rows: int = 70_000, tests: int = 100_000) -> Split:
    """Disjoint random samples, by default of the thesis's smallest sizes."""
    table = _read("large/nycflights13_delays.csv.gz")
    place = np.random.default_rng(0).permutation(len(table))
    return _split(table, "arr_delay", place < rows, place >= len(table) - tests)


def ripley() -> Split:
    table = _read("classics/ripley_synth.csv")
    train = table.pop("split") == "train"
    return _split(table, "yc", train, ~train)


def banana(seed: int) -> Split:
    """400 training rows, as is usual for it."""
    return _sampled(_read("classics/banana.csv"), "y", 400, seed)


def breast_cancer(seed: int) -> Split:
    """Wolberg, Street and Mangasarian's 569 tumours and 30 measurements, from scikit-learn."""
    from sklearn.datasets import load_breast_cancer

    return _sampled(load_breast_cancer(as_frame=True).frame, "target", 400, seed)


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["HBGP_DATA_DIR"], name))


def _sampled(table: pd.DataFrame, y: str, rows: int, seed: int) -> Split:
    train = np.random.default_rng(seed).permutation(len(table)) < rows
    return _split(table, y, train, ~train)


def _split(table: pd.DataFrame, y: str, train: np.ndarray, test: np.ndarray) -> Split:
    x, values = table.drop(columns=y), table[y].to_numpy(float)
    return Split(x[train], values[train], x[test], values[test])
