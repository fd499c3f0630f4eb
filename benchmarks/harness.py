"""Simulating a data set, timing a process, and printing a table."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from hbgp.studies import TRUTHS

ROOT = Path(__file__).parents[1]
GRID = (np.arange(500) + 0.5) / 500
TRUTH = TRUTHS["theta0"].function
LIKELIHOODS = ("gaussian", "bernoulli", "poisson")


def write_data(path: Path, n: int, seed: int, likelihood: str = "gaussian") -> None:
    """Save the grid, and n rows at uniform x: the truth plus standard noise, labels or counts."""
    rng = np.random.default_rng([seed, n])
    x = rng.uniform(size=n)
    observe = {
        "gaussian": lambda f: f + rng.standard_normal(n),
        "bernoulli": lambda f: (f + rng.logistic(size=n) > 0).astype(int),
        "poisson": lambda f: rng.poisson(np.exp(f)),
    }
    np.savez(path, x=x, y=observe[likelihood](TRUTH(x)), grid=GRID, likelihood=likelihood)


def l2_error(mean: Any, grid: Any = GRID) -> float:
    """Return the root-mean-square distance from `mean` to the truth."""
    return float(np.sqrt(np.mean((np.asarray(mean) - TRUTH(np.asarray(grid))) ** 2)))


def run_module(module: str, *arguments: object, cache: Path) -> dict[str, Any]:
    """Run ``python -m module`` with every compilation cache under `cache`.

    Returns its `output`, the clock time at which it `started`, its `seconds` and its `peak_mb`.
    """
    environment = os.environ | {
        "HBGP_CACHE_DIR": str(cache / "hbgp"),
        "NUMBA_CACHE_DIR": str(cache / "numba"),
        "PYTENSOR_FLAGS": f"base_compiledir={cache / 'pytensor'}",
    }
    command, started = [sys.executable, "-m", module, *map(str, arguments)], time.time()
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        output = "".join(process.stdout or ())
        # Unlike `wait`, this gives the peak memory of the one child.
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return {
        "output": output,
        "started": started,
        "seconds": time.time() - started,
        "peak_mb": peak_mb,
    }


def run_contestant(name: str, data: Path, *arguments: object, cache: Path) -> dict[str, Any]:
    """Return a contestant's report, with its `error` and the `process` time to its first answer."""
    run = run_module(f"benchmarks.contestants.{name}", data, *arguments, cache=cache)
    report = run | json.loads(run["output"].splitlines()[-1])
    return report | {
        "process": report["answered"] - run["started"],
        "error": l2_error(report["mean"]),
    }


def print_table(rows: Iterable[Mapping[str, object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready; the first row's keys head it."""
    for index, row in enumerate(rows):
        if index == 0:
            print("\n| " + " | ".join(row) + " |\n|" + "---|" * len(row))
        print("| " + " | ".join(map(_cell, row.values())) + " |", flush=True)


def print_machine(*packages: str) -> None:
    """Print what the figures were measured on."""
    versions = ", ".join(
        f"{name} {version(name)}" for name in ("hbgp", "jax", "numpyro", *packages)
    )
    machine = f"{joblib.cpu_count()} {platform.machine()} cores"
    print(f"\n{machine}, Python {platform.python_version()}, {versions}")


def _cell(value: object) -> str:
    if isinstance(value, str):
        return value
    return format(value, ",.0f" if isinstance(value, int) or abs(value) >= 100 else "#.3g")
