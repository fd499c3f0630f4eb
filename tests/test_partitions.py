import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hbgp import partitions


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    values=st.lists(st.floats(0, 1e6) | st.sampled_from([1.0, 2.0]), min_size=3, max_size=200),
    m=st.integers(1, 50),
    kind=st.sampled_from(["equal_count", "equal_width"]),
)
def test_cells_share_out_the_rows_and_windows_hold_their_cells(values, m, kind):
    x = np.sort([-1.0, *values])
    partition = partitions.SHORTHANDS[kind](x, m, None)
    cells, windows = partition.rows(x, overlap=False), partition.rows(x, overlap=True)
    assert len(partition) <= m
    np.testing.assert_array_equal(np.concatenate([x[cell] for cell in cells]), x)
    for cell, window in zip(cells, windows, strict=True):
        assert len(np.unique(x[cell])) >= min(3, len(np.unique(x)))
        assert window.start <= cell.start
        assert cell.stop <= window.stop
