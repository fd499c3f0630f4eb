import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest

import hbgp

rng = np.random.default_rng(0)
X = rng.uniform(size=150)
Y = np.sin(6 * X) + 0.1 * rng.normal(size=len(X))


@pytest.fixture(scope="module")
def fit():
    return hbgp.fit(X, Y, experts=2)


def test_arviz_agrees_with_the_summary(fit):
    data, summary = fit.to_arviz(), fit.summary()
    assert dict(data.posterior["a"].sizes) == {"chain": 4, "draw": 500, "expert": 2}
    table = az.summary(data, round_to="none")
    assert len(table) == 6
    assert table["r_hat"].max() == pytest.approx(summary.max_r_hat, abs=2e-3)
    medians = np.median(data.posterior["noise_sd"], axis=(0, 1))
    np.testing.assert_allclose(medians, [row["noise_sd"] for row in summary.experts], rtol=1e-3)
    np.testing.assert_array_equal(data.observed_data["y"], Y)


def test_the_joint_chain_sums_the_experts(fit):
    each = [fit.to_arviz(expert=k).sample_stats["energy"].to_numpy() for k in range(2)]
    np.testing.assert_allclose(fit.to_arviz().sample_stats["energy"], sum(each))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("plot", ["plot_trace", "plot_rank", "plot_pair", "plot_energy"])
def test_arviz_plots_draw_something(fit, plot):
    plt.switch_backend("agg")
    getattr(az, plot)(fit.to_arviz())
    assert any(axes.has_data() for axes in plt.gcf().axes)
    plt.close("all")
