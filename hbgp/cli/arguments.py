"""The options of each command."""

import argparse
from pathlib import Path
from typing import NoReturn

import hbgp
from hbgp.errors import InputError

_LARGEST = 50_000_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. A model option that is not given is absent, so `hbgp.fit` decides."""
    parser = _Parser(prog="hbgp", description=hbgp.__doc__, epilog="A first try: hbgp demo")
    parser.add_argument("--version", action="version", version=f"hbgp {hbgp.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    demo = command("demo", "Fit a small real data set and write its report.")
    demo.add_argument(
        "--out", type=Path, default="hbgp-demo", metavar="DIR", help="default: %(default)s"
    )

    fit = command("fit", "Fit one column of a CSV file against another.")
    fit.add_argument("file", type=Path, metavar="FILE", help="a table with column names")
    fit.add_argument("--x", required=True, metavar="COL", help="the input: numbers or dates")
    fit.add_argument("--y", required=True, metavar="COL", help="the response")
    _add_folder(fit, "predictions.csv, fit.nc and report.html")
    _add_model_options(fit)
    _add_prediction_options(fit)
    _add_file_options(fit)

    predict = command("predict", "Predict from a saved fit, at the rows of a file or on a grid.")
    predict.add_argument("fit", type=Path, metavar="FIT.nc", help="written by `hbgp fit`")
    predict.usage = "%(prog)s FIT.nc (FILE | --grid N) --out PATH [options]"
    # With nargs="?", Python 3.11 would miss a file that comes after an option.
    file = predict.add_argument("file", type=Path, metavar="FILE", help="a table of new inputs")
    file.required = False
    predict.add_argument("--grid", type=_count, metavar="N", help="N evenly spaced points instead")
    predict.add_argument("--x", metavar="COL", help="the input column (default: the fit's)")
    predict.add_argument("--start", help="first point of the grid (default: the smallest x)")
    predict.add_argument("--stop", help="last point of the grid (default: the largest x)")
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
    return parser


def _add_folder(parser: argparse.ArgumentParser, contents: str) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help=f"folder for {contents}"
    )


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model", argument_default=argparse.SUPPRESS).add_argument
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
    add("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16 (default: UTF-8)")


def _count(text: str) -> int:
    if not text.strip().isdecimal() or not 1 <= int(text) <= _LARGEST:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {_LARGEST:,}")
    return int(text)


def _experts(text: str) -> int | str:
    return text if text == "auto" else _count(text)


def _lines(text: str) -> tuple[int, ...]:
    return tuple(map(_count, text.split(",")))


def _level(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not between 0 and 1; write 95% as 0.95")
