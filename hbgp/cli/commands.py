"""What each command does. Files and columns are checked before anything imports JAX."""

import json
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import fields
from importlib.resources import as_file, files
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import hbgp
from hbgp.atomic import atomic_path
from hbgp.cli.arguments import build_parser
from hbgp.cli.reading import FileOptions, read_data
from hbgp.csv_output import write_csv
from hbgp.errors import InputError

if TYPE_CHECKING:
    from hbgp.result import Fit

_MODEL_OPTIONS = (
    *("kernel", "experts", "adaptation", "aggregation", "partition", "mean"),
    *("chains", "warmup", "draws", "seed", "workers"),
)
_FIXABLE = ("a", "amplitude", "noise_sd")
_TWO_INPUTS = (
    "this fit is a transition density, which takes two inputs; in Python, use "
    "hbgp.load(path).predict(np.c_[state, next_state], 'response')"
)


def demo(arguments: Namespace) -> None:
    """Run `fit` on the data that ships with the package."""
    data = files("hbgp.cli") / "data"
    credit = " ".join((data / "CREDIT.txt").read_text(encoding="utf-8").split())
    print(credit)
    with as_file(data / "treasury_bills.csv") as path:
        line = ["fit", str(path), "--x=quarter", "--y=interest_rate", f"--out={arguments.out}"]
        fit(build_parser().parse_args(line), source=credit)
    print("For your own data: hbgp fit FILE --x COL --y COL --out DIR")


def fit(arguments: Namespace, source: str | None = None) -> None:
    """Fit a file, and write the predictions at its rows, the fit and the report."""
    x, y = read_data(arguments.file, [arguments.x, arguments.y], _file_options(arguments))
    outputs = [arguments.out / name for name in ("predictions.csv", "fit.nc", "report.html")]
    _check_outputs(outputs, [arguments.file])
    dropped = int((x.isna() | y.isna()).sum())
    rows = f"{len(x):,} rows of {arguments.file.name}"
    rows += f", of which {dropped:,} lack a value and are left out" if dropped else ""
    print(f"Read {rows}.", flush=True)

    given = vars(arguments)
    result = hbgp.fit(
        x,
        y,
        priors={name: given[name] for name in _FIXABLE if name in given},
        missing="drop" if arguments.drop_missing else "raise",
        **{name: given[name] for name in _MODEL_OPTIONS if name in given},
    )
    print(f"\n{result.summary()}\n", flush=True)

    from hbgp.reporting.fit import write_report

    arguments.out.mkdir(parents=True, exist_ok=True)
    # All three are complete before any is replaced, so a failure cannot mix two fits.
    with ExitStack() as stack:
        table, saved, report = (stack.enter_context(atomic_path(path)) for path in outputs)
        write_csv(_predictions(result, x, arguments), table)
        result.save(saved)
        write_report(result, report, level=arguments.level, source=source or f"From {rows}.")
    print("Wrote", ", ".join(map(str, outputs)))


def predict(arguments: Namespace) -> None:
    """Write the predictions of a saved fit at the rows of a file, or on a grid."""
    if bool(arguments.file) == bool(arguments.grid):
        raise InputError("give either a FILE of new inputs or --grid N")
    if arguments.file and (arguments.start or arguments.stop):
        raise InputError("--start and --stop go with --grid, not with a file")
    inputs = [path for path in (arguments.fit, arguments.file) if path]
    for path in inputs:
        path.open("rb").close()
    output = arguments.out
    if output.suffix.lower() != ".csv":
        output /= "predictions.csv"
    _check_outputs([output], inputs)

    if arguments.file:
        name = arguments.x or _saved_x_name(arguments.fit)
        (x,) = read_data(arguments.file, [name], _file_options(arguments))
        result = hbgp.load(arguments.fit)
    else:
        result = hbgp.load(arguments.fit)
        start = _grid_end(result, "--start", arguments.start, result.x.min())
        stop = _grid_end(result, "--stop", arguments.stop, result.x.max())
        grid = result.axis.decode(np.linspace(start, stop, arguments.grid))
        x = pd.Series(grid, name=arguments.x or result.x_name)
    predictions = _predictions(result, x, arguments)
    output.parent.mkdir(parents=True, exist_ok=True)
    write_csv(predictions, output)
    empty = f", {x.isna().sum():,} of them empty for lack of an input" if x.hasnans else ""
    print(f"Wrote {output}: {len(x):,} rows{empty}")


def study(arguments: Namespace) -> None:
    """Run a study, and write its results and its report."""
    arguments.spec.open("rb").close()
    outputs = [arguments.out / "results.csv", arguments.out / "report.html"]
    _check_outputs(outputs, [arguments.spec])

    from hbgp.reporting.study import write_report

    result = hbgp.studies.run(arguments.spec, out=arguments.out, workers=arguments.workers)
    write_report(result, outputs[1])
    print("Wrote", ", ".join(map(str, outputs)))


def _file_options(arguments: Namespace) -> FileOptions:
    return FileOptions(**{f.name: getattr(arguments, f.name) for f in fields(FileOptions)})


def _check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    """Refuse, before any long work, outputs that are inputs or that cannot be written."""
    for output in outputs:
        if output.exists() and any(map(output.samefile, inputs)):
            raise InputError(f"{output} is an input and would be overwritten; choose another --out")
        if output.is_dir():
            raise InputError(f"{output} is a folder, not a file; choose another --out")
    folder = next(parent for parent in outputs[0].absolute().parents if parent.exists())
    try:
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"--out: cannot write in {folder}: {error.strerror}") from None


def _saved_x_name(path: Path) -> str:
    """Return the name of a saved fit's x, without the wait for JAX that `hbgp.load` brings."""
    import h5py

    try:
        with h5py.File(path) as file:
            name = str(json.loads(file["hbgp"].attrs["description"])["axis"]["name"])
            paired = "second" in file["constant_data"]
    except (OSError, LookupError, ValueError, TypeError):
        raise InputError(f"{path} is damaged, or is not a fit saved by hbgp") from None
    if paired:
        raise InputError(_TWO_INPUTS)
    return name


def _grid_end(result: "Fit", option: str, text: str | None, default: float) -> float:
    if text is None:
        return default
    try:
        value: Any = (
            pd.to_datetime([text], format="ISO8601") if result.axis.is_time else [float(text)]
        )
        return float(result.axis.encode(value)[0])
    except ValueError:
        kind = "a date such as 2024-01-31" if result.axis.is_time else "a number"
        raise InputError(f"{option} {text!r} is not {kind}, as the fit's x is") from None


def _predictions(result: "Fit", x: pd.Series, arguments: Namespace) -> pd.DataFrame:
    """Return one row for each value of x, empty where x is missing."""
    if result.transitions is not None:
        raise InputError(_TWO_INPUTS)
    if (x.dtype.kind == "M") != result.axis.is_time:
        kind = "dates (see --date-format)" if result.axis.is_time else "numbers"
        raise InputError(f"column {x.name!r} must hold {kind}, as the fit's x does")
    known = x.dropna()
    posterior = result.predict(known, target=arguments.target)
    lower, upper = posterior.interval(arguments.level)
    columns = {"mean": posterior.mean, "sd": posterior.sd, "lower": lower, "upper": upper}
    table = pd.DataFrame(columns, index=known.index).reindex(x.index)
    table.insert(0, f"x_{x.name}" if x.name in columns else x.name, x)
    return table
