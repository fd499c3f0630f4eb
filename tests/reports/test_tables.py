import pandas as pd
import pytest

from reports import rates, tables

COLUMNS = ["n", "method", "metric", "value", "lower", "upper"]


def results(rows):
    return pd.DataFrame(rows, columns=COLUMNS).assign(truth="t", experts="1", replications=400)


@pytest.mark.parametrize(
    ("table", "row", "cell"),
    [
        ("2.1", ["coverage_at_0.25", 0.87, 0.83, 0.9], "| 0.84 / 0.87 <sub>0.83, 0.90</sub> |"),
        ("2.1", ["coverage_at_0.25", 0.6, 0.55, 0.65], "| **0.84 / 0.60 <sub>0.55, 0.65</sub>** |"),
        # With a standard error of 0.005 here, the difference has one of 0.0114.
        ("2.2", ["interval_width", 0.42, 0.41, 0.43], "| 0.396 / 0.420 <sub>"),
        ("2.2", ["interval_width", 0.43, 0.42, 0.44], "| **0.396 / 0.430 <sub>"),
    ],
)
def test_only_differences_beyond_monte_carlo_error_are_bold(table, row, cell):
    compared = tables.compare(results([[100, "MMLE", *row], [100, "unprinted", *row]]), table)
    assert cell in tables.side_by_side(compared, row[0])
    assert tables.agreement(compared) == ("0 of 1" if "**" in cell else "1 of 1")


def test_exponent_of_a_power_law():
    rows = [[n, "one", "l2_error", n**-0.4, 0.9 * n**-0.4, 1.1 * n**-0.4] for n in (100, 10_000)]
    fitted = rates.exponents(results(rows)).iloc[0]
    assert fitted["value"] == pytest.approx(0.4)
    assert fitted["upper"] - 0.4 == pytest.approx(0.1 * 2**0.5 / 4.60517)
