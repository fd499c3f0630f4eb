"""hbgp beside PyMC's HSGP with nutpie, on the same model, data and cores.

The model is one zero-mean Matérn-5/2 GP with a ~ Gamma(2, rate 0.1), amplitude ~ HalfNormal(1) and
noise_sd ~ HalfNormal(2); both run 2 chains of 500 + 500. Sampling is timed once compiled, from the
data to the ArviZ object, and the ESS is the smallest bulk ESS among these. A whole process lasts
from starting Python to a mean and an interval at 500 points: cold with empty compilation caches,
warm with the caches that the cold process left. Each run has its own data set; figures are medians
over the runs, and divergences are summed. Labels and counts have no noise_sd.
"""

import argparse
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import harness

SIDES = {"hbgp": "same_model_hbgp", "PyMC HSGP + nutpie": "same_model_pymc"}


def measure(contestant: str, n: int, seed: int, likelihood: str) -> dict[str, float]:
    """Run one side cold, then warm, on one data set."""
    with TemporaryDirectory() as folder:
        data = Path(folder, "data.npz")
        harness.write_data(data, n, seed, likelihood)
        cold, warm = (
            harness.run_contestant(contestant, data, seed, cache=Path(folder)) for _ in range(2)
        )
    return {
        "Sampling, s": warm["sampling"],
        "ESS": warm["ess"],
        "ESS/s": warm["ess"] / warm["sampling"],
        "Process, warm, s": warm["process"],
        "Process, cold, s": cold["process"],
        "L2 error": warm["error"],
        "Interval width": warm["width"],
        "Divergences": warm["divergences"],
    }


def compare(n: int, count: int, likelihood: str) -> list[dict[str, Any]]:
    """Return a row for each side. The sides take turns, so that a slow spell hits both."""
    runs = [
        {side: measure(name, n, seed, likelihood) for side, name in SIDES.items()}
        for seed in range(count)
    ]
    return [
        {"n": n, "Tool": side}
        | {
            key: (sum if key == "Divergences" else median)(run[side][key] for run in runs)
            for key in runs[0][side]
        }
        for side in SIDES
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--likelihood", choices=harness.LIKELIHOODS, default="gaussian")
    arguments = parser.parse_args()
    pairs = [compare(n, arguments.runs, arguments.likelihood) for n in arguments.sizes]
    harness.print_table(row for pair in pairs for row in pair)
    harness.print_table(
        {
            "n": ours["n"],
            "ESS/s, times PyMC's": ours["ESS/s"] / theirs["ESS/s"],
            "Warm process, times faster": theirs["Process, warm, s"] / ours["Process, warm, s"],
            "Cold process, times faster": theirs["Process, cold, s"] / ours["Process, cold, s"],
            "L2 error, times PyMC's": ours["L2 error"] / theirs["L2 error"],
        }
        for ours, theirs in pairs
    )
    harness.print_machine("pymc", "nutpie")


if __name__ == "__main__":
    main()
