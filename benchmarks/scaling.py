"""Time and peak memory of the defaults as n grows, from Python and from the command line.

A call is a fit, then a mean and an interval at 500 points. The first call includes the imports;
it is timed with an empty compilation cache (cold), then in a new process with that cache (warm).
The command line is ``hbgp fit`` on a CSV file, warm, with all that it writes. Each is one run.
Labels and counts are timed from Python only.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks import harness


def measure(n: int, likelihood: str) -> dict[str, object]:
    """Return the table's row for n rows of data."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        data = folder / "data.npz"
        harness.write_data(data, n, 0, likelihood)
        cold, warm = (harness.run_contestant("defaults", data, cache=folder) for _ in range(2))
        command_line = _command_line(data, folder) if likelihood == "gaussian" else {}
    return {
        "n": n,
        "Experts": warm["experts"],
        "Checks": "pass" if warm["ok"] else "fail",
        "L2 error": warm["error"],
        "First call, cold, s": cold["call"],
        "First call, warm, s": warm["call"],
        "Later call, s": warm["later_call"],
        "Peak, MB": max(cold["peak_mb"], warm["peak_mb"]),
    } | command_line


def _command_line(data: Path, folder: Path) -> dict[str, object]:
    table, out = folder / "data.csv", folder / "out"
    with np.load(data) as arrays:
        pd.DataFrame({"x": arrays["x"], "y": arrays["y"]}).to_csv(table, index=False)
    command = harness.run_module(
        "hbgp", "fit", table, "--x", "x", "--y", "y", "--out", out, cache=folder
    )
    predictions = pd.read_csv(out / "predictions.csv")
    return {
        "Command line, s": command["seconds"],
        "Its peak, MB": command["peak_mb"],
        "Its L2 error": harness.l2_error(predictions["mean"], predictions["x"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**k for k in range(3, 7)])
    parser.add_argument("--likelihood", choices=harness.LIKELIHOODS, default="gaussian")
    arguments = parser.parse_args()
    harness.print_table(measure(n, arguments.likelihood) for n in arguments.sizes)
    harness.print_machine()


if __name__ == "__main__":
    main()
