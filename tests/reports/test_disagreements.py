"""Where a page disagrees with the thesis, scikit-learn sides with the page."""

import numpy as np
from sklearn import gaussian_process
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

from hbgp.studies import run
from hbgp.studies.replication import simulate
from reports.building import load_spec

N = 200


def first_data_set(name, method):
    chosen = tuple(one for one in load_spec(name).methods if one.name == method)
    spec = load_spec(name, n=(N,), replications=1, methods=chosen, baseline=method)
    row, data = run(spec, workers=1).replications.iloc[0], simulate(spec, spec.truths[0], N, 0)
    widths = [row[f"width_at_{x}"] for x in spec.points]
    return data.x[:, None], data.y, np.array(spec.points)[:, None], widths


def test_widths_under_a_matern_of_order_ten():
    x, y, points, widths = first_data_set("matern", "Matérn 10, MMLE of a")
    kernel = ConstantKernel() * Matern(0.2, (1 / 200, 1), nu=10) + WhiteKernel(0.25)
    peer = gaussian_process.GaussianProcessRegressor(kernel).fit(x, y)
    variance = peer.predict(points, return_std=True)[1] ** 2 - peer.kernel_.k2.noise_level
    np.testing.assert_allclose(widths, 3.92 * np.sqrt(variance), rtol=0.02)


def test_widths_in_classification():
    x, y, points, widths = first_data_set("classification", "MMLE")
    kernel = ConstantKernel() * RBF(0.2, (1 / 200, 1))
    peer = gaussian_process.GaussianProcessClassifier(kernel).fit(x, y)
    variance = peer.latent_mean_and_variance(points)[1]
    np.testing.assert_allclose(widths, 3.92 * np.sqrt(variance), rtol=0.02)
