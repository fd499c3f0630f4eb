"""Rebuild the reports: ``python -m reports [PAGE ...]``."""

import argparse
import time
from importlib import import_module
from pathlib import Path

PAGES = (
    *("sequence", "chapter2", "matern", "classification", "chapter3", "chapter4"),
    *("sensitivity", "headline", "chapter5", "settings", "contraction", "concentration"),
    *("smoothers", "ten_inputs", "satellite", "flights"),
)


def main() -> None:
    """Build the pages named on the command line, or all of them."""
    parser = argparse.ArgumentParser(prog="python -m reports", description=__doc__)
    parser.add_argument("pages", nargs="*", metavar="PAGE", help=f"any of {', '.join(PAGES)}")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).parent,
        help="where to write (default: reports/); finished replications found there are reused",
    )
    arguments = parser.parse_args()
    if unknown := [page for page in arguments.pages if page not in PAGES]:
        parser.error(f"no page {unknown[0]!r}; choose from {', '.join(PAGES)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for page in arguments.pages or PAGES:
        start = time.perf_counter()
        import_module(f"reports.pages.{page}").build(arguments.out)
        print(f"{arguments.out / page}.md: {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
