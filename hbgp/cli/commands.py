"""What each command does. Files and columns are checked before anything imports JAX."""

import json
import os
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import fields
from importlib.resources import as_file, files
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import pandas as pd

import hbgp
from hbgp.atomic import atomic_path
from hbgp.cli.arguments import parse_arguments
from hbgp.cli.cluster import connect
from hbgp.cli.grid import check_grid, grid
from hbgp.cli.reading import FileOptions, label, read_data
from hbgp.cli.table import source
from hbgp.csv_output import write_csv
from hbgp.errors import InputError
from hbgp.tables import prediction_table

if TYPE_CHECKING:
    from hbgp.result import Fit

_MODEL_OPTIONS = (
    *("kernel", "experts", "adaptation", "aggregation", "partition", "mean", "noise", "pooling"),
    *("chains", "warmup", "draws", "seed", "workers", "likelihood", "geometry", "scales"),
)
_FIXABLE = ("a", "amplitude", "noise_sd")
_LINKS = {
    "bernoulli": ("log odds", "probability"),
    "probit": ("normal score", "probability"),
    "poisson": ("log rate", "rate"),
}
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
        fit(parse_arguments(line), credit=credit)
    print("For your own data: hbgp fit FILE --x COL --y COL --out DIR")


def fit(arguments: Namespace, credit: str | None = None) -> None:
    """Fit a file, and write the predictions at its rows, the fit and the report."""
    outputs = [arguments.out / name for name in ("predictions.csv", "fit.nc", "report.html")]
    _check_paths(outputs, [arguments.file])
    with connect(arguments.scheduler) as client:
        data = read_data(arguments.file, arguments.x, arguments.y, _file_options(arguments))
        x, y = data.iloc[:, :-1], data.iloc[:, -1]
        dropped = int(data.isna().any(axis="columns").sum())
        rows = f"{len(x):,} rows of {label(Path(arguments.file.absolute().name))}"
        rows += f", of which {dropped:,} lack a value and are left out" if dropped else ""
        print(f"Read {rows}.", flush=True)

        given = vars(arguments)
        result = hbgp.fit(
            x,
            y,
            priors={name: given[name] for name in _FIXABLE if name in given},
            missing="drop" if arguments.drop_missing else "raise",
            executor=client,
            checkpoint=arguments.checkpoint,
            **{name: given[name] for name in _MODEL_OPTIONS if name in given},
        )
        print(f"\n{result.summary()}\n", flush=True)
        predictions = _predictions(result, x[[axis.name for axis in result.inputs]], x, arguments)

        from hbgp.reporting.fit import write_report

        arguments.out.mkdir(parents=True, exist_ok=True)
        # All three are complete before any is replaced, so a failure cannot mix two fits.
        with ExitStack() as stack:
            table, saved, report = (stack.enter_context(atomic_path(path)) for path in outputs)
            write_csv(predictions, table)
            result.save(saved)
            write_report(result, report, level=arguments.level, source=credit or f"From {rows}.")
    print("Wrote", ", ".join(map(str, outputs)))
    if arguments.target == "f" and given.get("likelihood") in _LINKS:
        latent, response = _LINKS[arguments.likelihood]
        print(f"The predictions are of f, the {latent}; --target response gives the {response}.")


def predict(arguments: Namespace) -> None:
    """Write the predictions of a saved fit at the rows of a file, or on a grid."""
    if arguments.file and arguments.grid:
        raise InputError("give either a FILE of new inputs or --grid N")
    if arguments.file and (arguments.start or arguments.stop):
        raise InputError("--start and --stop go with --grid, not with a file")
    inputs = [path for path in (arguments.fit, arguments.file) if path]
    output = arguments.out
    if output.suffix.lower() != ".csv":
        output /= "predictions.csv"
    _check_paths([output], inputs)
    saved = _saved_inputs(arguments.fit)
    names = arguments.x or saved
    if len(names) != len(saved):
        raise InputError(f"--x needs one column for each of the fit's inputs, in order: {saved}")

    if arguments.file:
        x = read_data(arguments.file, names, None, _file_options(arguments))
        if not x.notna().all(axis="columns").any():
            raise InputError(f"{label(arguments.file)}: no row has a value for every input")
        result = hbgp.load(arguments.fit)
    else:
        check_grid(names, arguments.grid)
        result = hbgp.load(arguments.fit)
        x = grid(result, arguments.grid, arguments.start, arguments.stop)
        x = x.set_axis(names, axis="columns")
    predictions = _predictions(result, x, x, arguments)
    output.parent.mkdir(parents=True, exist_ok=True)
    write_csv(predictions, output)
    lacking = x.isna().any(axis="columns").sum()
    empty = f", {lacking:,} of them empty for lack of an input" if lacking else ""
    print(f"Wrote {output}: {len(x):,} rows{empty}")


def study(arguments: Namespace) -> None:
    """Run a study, and write its results and its report."""
    arguments.spec.open("rb").close()
    outputs = [arguments.out / "results.csv", arguments.out / "report.html"]
    _check_paths(outputs, [arguments.spec])
    with connect(arguments.scheduler) as client:
        result = hbgp.studies.run(
            arguments.spec, out=arguments.out, workers=arguments.workers, executor=client
        )

    from hbgp.reporting.study import write_report

    write_report(result, outputs[1])
    print("Wrote", ", ".join(map(str, outputs)))


def _file_options(arguments: Namespace) -> FileOptions:
    return FileOptions(**{f.name: getattr(arguments, f.name) for f in fields(FileOptions)})


def _check_paths(outputs: list[Path], inputs: list[Path]) -> None:
    """Refuse, before any long work, absent inputs, and outputs that are inputs or unwritable."""
    given = [os.stat(source(path)) for path in inputs]
    for output in outputs:
        if output.exists() and any(os.path.samestat(output.stat(), file) for file in given):
            raise InputError(f"{output} is an input and would be overwritten; choose another --out")
        if any(output.resolve().is_relative_to(path.resolve()) for path in inputs if path.is_dir()):
            raise InputError(f"{output} would lie among the Parquet files; choose another --out")
        if output.is_dir():
            raise InputError(f"{output} is a folder, not a file; choose another --out")
    folder = next(parent for parent in outputs[0].absolute().parents if parent.exists())
    try:
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"--out: cannot write in {folder}: {error.strerror}") from None


def _saved_inputs(path: Path) -> list[str]:
    """Return the names of a saved fit's inputs, without the wait for JAX of `hbgp.load`."""
    import h5py

    try:
        with h5py.File(path) as file:
            axis = json.loads(file["hbgp"].attrs["description"])["axis"]
            names = [str(one["name"]) for one in axis.get("inputs", [axis])]
            paired = "second" in file["constant_data"]
    except (OSError, LookupError, ValueError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged, or is not a fit saved by hbgp") from None
    if paired:
        raise InputError(_TWO_INPUTS)
    return names


def _predictions(
    result: "Fit", x: pd.DataFrame, shown: pd.DataFrame, arguments: Namespace
) -> pd.DataFrame:
    """Return `shown` beside the predictions at x, which are empty where an input is missing.

    x has a column for each of the fit's inputs, in their order and under any names.
    """
    for name, axis in zip(x, result.inputs, strict=True):
        if (x[name].dtype.kind == "M") != axis.is_time:
            kind = "dates (see --date-format)" if axis.is_time else "numbers"
            raise InputError(f"column {name!r} must hold {kind}, as the fit's {axis.name!r} does")
    known = x.notna().all(axis="columns").to_numpy()
    points = x[known].set_axis([axis.name for axis in result.inputs], axis="columns")
    posterior = result.predict(points, target=arguments.target)
    return prediction_table(shown, posterior, arguments.level, known)
