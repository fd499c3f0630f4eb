"""The options of each command."""

import argparse
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NoReturn

import hbgp
from hbgp.errors import InputError

LARGEST = 50_000_000
_FORMATS = "CSV, .xlsx, .parquet, a folder of Parquet files, or - for CSV on standard input"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. A model option that is not given is absent, so `hbgp.fit` decides."""
    parser, words = _build_parser(), list(argv)
    arguments = parser.parse_args(words)
    if (absent := _absent_paths(arguments)) and "--x" in words:
        # --x takes every word up to the next option, so it gives back the paths among them.
        start = words.index("--x")
        taken = list(takewhile(lambda word: word == "-" or word[:1] != "-", words[start + 1 :]))
        if names := taken[: max(len(taken) - len(absent), 1)]:
            words[start : start + 1 + len(names)] = [f"--x={name}" for name in names]
        arguments = parser.parse_args(words)
    if absent := _absent_paths(arguments):
        raise InputError(f"{absent[0]}; see `hbgp {arguments.command} --help`")
    return arguments


def _absent_paths(arguments: argparse.Namespace) -> list[str]:
    """Return a complaint for each path that the command needs and lacks."""
    if arguments.command == "fit":
        return [] if arguments.file else ["the FILE to fit is required"]
    if arguments.command != "predict":
        return []
    needs = {
        "the saved fit, FIT.nc, is required": arguments.fit,
        "give either a FILE of new inputs or --grid N": arguments.file or arguments.grid,
    }
    return [complaint for complaint, given in needs.items() if not given]


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="hbgp", description=hbgp.__doc__, epilog="A first try: hbgp demo")
    parser.add_argument("--version", action="version", version=f"hbgp {hbgp.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    demo = command("demo", "Fit a small real data set and write its report.")
    demo.add_argument(
        "--out", type=Path, default="hbgp-demo", metavar="DIR", help="default: %(default)s"
    )

    fit = command("fit", "Fit one column of a table against one or more others.")
    fit.usage = "%(prog)s FILE --x COL [COL ...] --y COL --out DIR [options]"
    _add_path(fit, "file", "FILE", f"the table: {_FORMATS}")
    _add_inputs(fit, "the inputs: numbers or dates", required=True)
    fit.add_argument("--y", required=True, metavar="COL", help="the response")
    _add_folder(fit, "predictions.csv, fit.nc and report.html")
    fit.add_argument(
        "--checkpoint", type=Path, metavar="DIR", help="a folder from which a stopped fit resumes"
    )
    _add_scheduler(fit)
    _add_model_options(fit)
    _add_prediction_options(fit)
    _add_file_options(fit)

    predict = command("predict", "Predict from a saved fit, at the rows of a file or on a grid.")
    predict.usage = "%(prog)s FIT.nc (FILE | --grid N) --out PATH [options]"
    _add_path(predict, "fit", "FIT.nc", "written by `hbgp fit`")
    _add_path(predict, "file", "FILE", f"new inputs: {_FORMATS}")
    predict.add_argument(
        "--grid", type=_count, metavar="N", help="N evenly spaced points, or N by N for two inputs"
    )
    _add_inputs(predict, "the input columns, in the fit's order (default: its names)", False)
    predict.add_argument("--start", help="the grid's first point: X or X,X (default: smallest x)")
    predict.add_argument("--stop", help="the grid's last point: X or X,X (default: largest x)")
    predict.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="PATH",
        help="a file that ends in .csv, or a folder for predictions.csv",
    )
    _add_prediction_options(predict)
    _add_file_options(predict)

    study = command("study", "Compare methods by simulation, as a TOML file specifies.")
    study.add_argument("spec", type=Path, metavar="SPEC.toml", help="the study's specification")
    _add_folder(study, "results.csv and report.html; a stopped study resumes from it")
    study.add_argument("--workers", type=_count, metavar="N", help="processes (default: all cores)")
    _add_scheduler(study)
    return parser


def _add_path(parser: argparse.ArgumentParser, name: str, metavar: str, meaning: str) -> None:
    # With nargs="?", Python 3.11 would miss a path that comes after an option.
    parser.add_argument(name, type=Path, metavar=metavar, help=meaning).required = False


def _add_inputs(parser: argparse.ArgumentParser, meaning: str, required: bool) -> None:
    parser.add_argument(
        "--x", nargs="+", action="extend", required=required, metavar="COL", help=meaning
    )


def _add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="work on a Dask cluster, such as tcp://host:8786"
    )


def _add_folder(parser: argparse.ArgumentParser, contents: str) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help=f"folder for {contents}"
    )


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model", argument_default=argparse.SUPPRESS).add_argument
    add(
        "--likelihood",
        choices=["gaussian", "bernoulli", "probit", "poisson"],
        help="for numbers (default), labels 0 and 1 by either link, or counts",
    )
    add(
        "--geometry",
        choices=["flat", "sphere"],
        help="sphere: the first two inputs are longitude and latitude in degrees (default: flat)",
    )
    add("--scales", type=_scales, help="auto (default), learned, equal, or one for each input: 1,5")
    add("--kernel", help="auto (default), se, matern12, matern32, matern52, integrated_brownian")
    add("--experts", type=_experts, metavar="N", help="auto (default) or a count; 1 is a plain GP")
    add("--adaptation", help="nuts (default), quadrature, mmle, modified_mmle, fixed")
    add(
        "--aggregation",
        help="blend (default), glue, exponential, inverse_variance, naive, consensus, "
        "barycenter, poe, gpoe, bcm, rbcm",
    )
    add("--partition", help="equal_count, equal_width, random (default: the aggregation's own)")
    add("--noise", help="auto (default), constant within each expert, or varying along x")
    add("--pooling", action=argparse.BooleanOptionalAction, help="share a hyperprior on the noise")
    add("--mean", help="constant (default) or zero")
    add("--a", type=float, metavar="VALUE", help="fix the scale a, an inverse length")
    add("--amplitude", type=float, metavar="VALUE", help="fix the amplitude")
    add("--noise-sd", type=float, metavar="VALUE", help="fix the noise's standard deviation")
    add("--chains", type=int, metavar="N", help="NUTS chains for each expert")
    add("--warmup", type=int, metavar="N", help="warm-up iterations of each chain")
    add("--draws", type=int, metavar="N", help="draws kept from each chain")
    add("--seed", type=int, metavar="N", help="one seed gives one result")
    add("--workers", type=_count, metavar="N", help="threads (default: all cores)")


def _add_prediction_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("predictions").add_argument
    add(
        "--target",
        choices=["f", "response", "y"],
        default="f",
        help="f, the curve (default); response, the mean that it gives; or y, a new observation",
    )
    add("--level", type=_level, default=0.95, help="probability of the intervals (default: 0.95)")


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    add("--drop-missing", action="store_true", help="leave out, and count, rows that lack a value")
    add("--decimal", choices=["point", "comma"], help="the decimal mark, where 1,234 is ambiguous")
    add(
        "--date-format",
        metavar="FORMAT",
        help="such as %%d/%%m/%%Y; excel: serial days; none: numbers",
    )
    add(
        "--skip-lines",
        type=_lines,
        default=(),
        metavar="N,N",
        help="lines to ignore, such as units or totals; the first line is 1",
    )
    add("--sheet", metavar="NAME", help="the sheet of an Excel file, if several hold data")
    add("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16 (default: UTF-8)")


def _count(text: str) -> int:
    if not text.strip().isdecimal() or not 1 <= int(text) <= LARGEST:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {LARGEST:,}")
    return int(text)


def _experts(text: str) -> int | str:
    return text if text == "auto" else _count(text)


def _scales(text: str) -> str | tuple[float, ...]:
    if text in ("auto", "learned", "equal"):
        return text
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        message = f"{text!r} is not auto, learned, equal, or numbers with commas between them"
        raise argparse.ArgumentTypeError(message) from None


def _lines(text: str) -> tuple[int, ...]:
    return tuple(map(_count, text.split(",")))


def _level(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not between 0 and 1; write 95% as 0.95")
