"""The steps that every page shares: run a study, save a figure, fill in the text."""

import dataclasses
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from hbgp import studies
from hbgp.atomic import atomic_path
from hbgp.reporting.study_plots import plot_estimates, plot_examples
from hbgp.studies.result import summarize
from reports import tables

FOLDER = Path(__file__).parent
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FOLDER / "templates"),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
)


def load_spec(name: str, **changes: Any) -> studies.Spec:
    """Read ``specs/NAME.toml``, and replace some of its fields."""
    return dataclasses.replace(studies.read_spec(FOLDER / "specs" / f"{name}.toml"), **changes)


def study(name: str, out_dir: Path, folder: str = "", **changes: Any) -> studies.StudyResult:
    """Run or resume a spec, keeping its tables in ``results/NAME`` or ``results/FOLDER``."""
    return studies.run(load_spec(name, **changes), out=out_dir / "results" / (folder or name))


def stored(name: str) -> pd.DataFrame:
    """Read scores that `benchmarks.surfaces` stored."""
    return pd.read_csv(FOLDER / "results" / "surfaces" / f"{name}.csv")


def curves(name: str, **changes: Any) -> pd.DataFrame:
    """Fit the first data set of a spec, on a grid fine enough to draw."""
    spec = load_spec(name, replications=1, grid=800, paths=0, **changes)
    return studies.run(spec, workers=1, progress=False).examples


def plot_by_size(
    name: str, sizes: tuple[int, ...], zoom: tuple[float, float] = (0, 1), **changes: Any
) -> Figure:
    """Draw the first data set of a spec, with a row for each method and a column for each n."""
    shown = curves(name, n=sizes, **changes)
    shown = shown[shown["x"].between(*zoom)]
    panels = {
        f"{method}, n = {n:,}": tables.select(shown, method=method, n=n)
        for method in shown["method"].unique()
        for n in sizes
    }
    return plot_examples(panels, len(sizes))


def width_at(result: studies.StudyResult, points: tuple[float, ...]) -> pd.DataFrame:
    """Return results whose interval width is the average over `points`, not over the grid."""
    fits = result.replications
    fits = fits.assign(interval_width=fits[[f"width_at_{x}" for x in points]].mean(axis=1))
    return summarize(result.spec, fits.to_dict("records")).results


def save_figure(figure: Figure, out_dir: Path, name: str) -> None:
    """Write ``figures/NAME.png``."""
    (out_dir / "figures").mkdir(parents=True, exist_ok=True)
    with atomic_path(out_dir / "figures" / f"{name}.png") as temporary:
        figure.savefig(temporary, dpi=100)


def write_page(name: str, out_dir: Path, **context: Any) -> None:
    """Fill in ``templates/NAME.md``, which can call the functions of `reports.tables`."""
    text = _TEMPLATES.get_template(f"{name}.md").render(tables=tables, **context)
    with atomic_path(out_dir / f"{name}.md") as temporary:
        temporary.write_text(text, encoding="utf-8")


def build_comparison(name: str, out_dir: Path) -> None:
    """Build a page that rests on one study and one plot of its coverage and error."""
    result = study(name, out_dir)
    metrics = ["pointwise_coverage", "ball_coverage", "band_coverage", "l2_error", "interval_score"]
    nominal = dict.fromkeys(metrics[:3], result.spec.level)
    methods = [method.name for method in result.spec.methods]
    save_figure(plot_estimates(result.results, methods, metrics, nominal), out_dir, name)
    write_page(name, out_dir, study=result)
