"""Cells tile the space, and windows count each row once, for any ties and scales."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hbgp import options
from hbgp.inputs import read_data
from hbgp.kernels import SquaredExponential
from hbgp.metric import Frame, Metric
from hbgp.surface.cloud import Cloud, Rows
from hbgp.surface.windows import Windows


def cloud_of(x, m, aggregation="blend", cuts=None):
    data = read_data(x, np.arange(len(x)) % 7, False)
    rows = Rows.of(data, options.resolve(aggregation=aggregation).settings)
    metric = Metric(np.zeros(x.shape[1]), np.eye(x.shape[1]), False, np.zeros((3, x.shape[1])))
    return Cloud.of(rows, Frame(metric, m, cuts, aggregation == "blend"))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 1000),
    st.integers(20, 2000),
    st.lists(st.sampled_from([2, 5, 10**9]), min_size=2, max_size=4),
    st.integers(1, 20),
    st.sampled_from(["blend", "glue"]),
)
def test_cells_tile_the_space_and_grow_again_from_their_cuts(seed, n, levels, m, aggregation):
    rng = np.random.default_rng(seed)
    x = (rng.integers(levels, size=(n, len(levels))) / levels) ** 3
    cloud = cloud_of(x, m, aggregation)
    assert len(cloud.z) == len(np.unique(x, axis=0))
    assert len(cloud.members) <= m
    own = cloud.cells.near(cloud.z, np.zeros(len(cloud.cells)))
    assert [list(own[k]) for k in range(len(own))] == [list(one) for one in cloud.members]

    new, tiles = rng.normal(0.3, 0.5, (200, len(levels))), cloud.tiles
    reach = rng.uniform(0, 0.3, len(tiles))
    found = tiles.near(new, reach)
    gaps = np.array([tiles.outside(k, new) for k in range(len(tiles))])
    assert np.all(np.sum(gaps == 0, axis=0) == 1)
    for k in range(len(tiles)):
        assert list(found.get(k, [])) == list(np.flatnonzero(gaps[k] <= reach[k]))
    again = cloud_of(x[::-1], m, aggregation, cloud.frame.cuts)
    np.testing.assert_array_equal(again.z, cloud.z)


def test_a_window_with_its_coarse_level_counts_each_row_once():
    cloud = cloud_of(np.random.default_rng(0).uniform(size=(6000, 2)), 4)
    windows, whole = Windows(cloud), cloud.points(np.arange(6000))
    for k, node in enumerate(cloud.tiles.nodes):
        window = windows.with_coarse(node, SquaredExponential(), 1e-3, 1.0)
        for name in "xy":
            total = window.weight @ getattr(window, name)
            np.testing.assert_allclose(total, getattr(whole, name).sum(axis=0), atol=1e-4)
        gaps = cloud.tiles.outside(k, cloud.z)
        assert gaps[windows.near(node, 700)].max() == np.sort(gaps)[699]
