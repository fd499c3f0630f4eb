import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from hbgp.adaptation.brackets import bracket, log_sum


@settings(derandomize=True, max_examples=100, deadline=None)
@given(center=st.floats(-60, 60), log_sd=st.floats(-7, 2), cut=st.floats(-20, 6))
def test_a_truncated_normal_is_found_and_integrated(center, log_sd, cut):
    normal = stats.norm(center, np.exp(log_sd))
    low = center + cut * normal.std()
    start, bounds = np.array([[max(low, -1)], [max(low, 0) + 1]]), np.array([[low], [300]])
    _, log_masses = bracket(lambda rows, nodes: normal.logpdf(nodes), start, bounds, 32)
    assert abs(log_sum(log_masses)[0] - normal.logsf(low)) < 2e-3
