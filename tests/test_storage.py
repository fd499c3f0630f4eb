from dataclasses import dataclass
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hbgp

rng = np.random.default_rng(0)
X = rng.uniform(size=150)
Y = np.sin(6 * X) + 0.1 * rng.normal(size=len(X))
GRID = np.linspace(-0.1, 1.1, 30)


@pytest.mark.parametrize(
    "options",
    [
        {"experts": 3},
        {"noise": "varying"},
        {"adaptation": "quadrature", "seed": 2**70},
        {"adaptation": "mmle", "aggregation": "barycenter", "experts": 3, "kernel": "se"},
        {"aggregation": "rbcm", "experts": 3},
        {
            "adaptation": "modified_mmle",
            "aggregation": hbgp.aggregation.Exponential(rho=2.0),
            "kernel": hbgp.kernels.IntegratedBrownian(1, release=3.0),
            "mean": "zero",
            "experts": 2,
        },
    ],
)
def test_a_loaded_fit_is_the_saved_one(options, tmp_path):
    fit = hbgp.fit(X, Y, **options)
    fit.save(tmp_path / "fit.nc")
    loaded = hbgp.load(tmp_path / "fit.nc")
    assert str(loaded.summary()) == str(fit.summary())
    before, after = fit.predict(GRID, "y"), loaded.predict(GRID, "y")
    np.testing.assert_array_equal(after.mean, before.mean)
    np.testing.assert_array_equal(after.interval(), before.interval())
    if before.has_paths:
        np.testing.assert_array_equal(after.draws(3), before.draws(3))
    posterior = az.from_netcdf(str(tmp_path / "fit.nc")).posterior
    np.testing.assert_array_equal(posterior["a"], loaded.to_arviz().posterior["a"])


def test_format_version_1_still_opens():
    folder = Path(__file__).parent / "saved"
    fit, expected = hbgp.load(folder / "version_1.nc"), pd.read_csv(folder / "version_1.csv")
    post = fit.predict(pd.to_datetime(expected["day"]))
    assert (fit.x_name, fit.y_name, fit.n_experts) == ("day", "level", 2)
    np.testing.assert_allclose(post.mean, expected["mean"], atol=0.05 * expected["sd"].min())
    np.testing.assert_allclose(post.sd, expected["sd"], rtol=0.05)


@pytest.mark.parametrize(("name", "target"), [("tree", "y"), ("counts", "f")])
def test_a_tree_with_varying_noise_and_a_latent_fit_of_version_1_still_open(name, target):
    path = Path(__file__).parent / "saved" / f"version_1_{name}.nc"
    expected = pd.read_csv(path.with_suffix(".csv"))
    post = hbgp.load(path).predict(expected["x"], target)
    np.testing.assert_allclose(post.mean, expected["mean"], atol=0.05 * expected["sd"].min())
    np.testing.assert_allclose(post.sd, expected["sd"], rtol=0.05)


def test_a_tiled_surface_of_version_2_still_opens():
    path = Path(__file__).parent / "saved" / "version_2_surface.nc"
    expected = pd.read_csv(path.with_suffix(".csv"), parse_dates=["day"])
    post = hbgp.load(path).predict(expected, "y")
    np.testing.assert_allclose(post.mean, expected["mean"], atol=0.05 * expected["sd"].min())
    np.testing.assert_allclose(post.sd, expected["sd"], rtol=0.05)


@pytest.fixture
def saved(tmp_path):
    hbgp.fit(X, Y, adaptation="mmle", experts=1).save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def truncate(path):
    path.write_bytes(path.read_bytes()[:5000])


def flip_a_bit_of_y(path):
    content = bytearray(path.read_bytes())
    content[content.index(Y[:4].tobytes()) + 6] ^= 1
    path.write_bytes(content)


def name_a_function(path):
    with h5py.File(path, "r+") as file:
        text = file["hbgp"].attrs["description"]
        file["hbgp"].attrs["description"] = text.replace('"Automatic"', '"eval"')


def change_the_description(path):
    path.write_bytes(path.read_bytes().replace(b'"seed": 0', b'"seed": 1'))


def claim_a_later_version(path):
    with h5py.File(path, "r+") as file:
        file.attrs["hbgp_format_version"] = 99


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (Path.unlink, "no such file"),
        (lambda path: path.write_text("x,y\n1,2\n"), "damaged, or is not"),
        (lambda path: xr.Dataset({"v": 1}).to_netcdf(path, engine="h5netcdf"), "not a fit"),
        (truncate, "damaged"),
        (flip_a_bit_of_y, "damaged"),
        (name_a_function, "damaged"),
        (change_the_description, "damaged"),
        (claim_a_later_version, "upgrade hbgp"),
    ],
)
def test_a_bad_file_is_refused(saved, damage, words):
    damage(saved)
    with pytest.raises(hbgp.InputError, match=words):
        hbgp.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def fail(path, contents):
        path.write_text("half")
        raise OSError("disk full")

    before, fit = saved.read_bytes(), hbgp.load(saved)
    monkeypatch.setattr(Path, "write_bytes", fail)
    with pytest.raises(OSError, match="disk full"):
        fit.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_users_own_kernel_fits_but_is_not_saved(tmp_path):
    @dataclass(frozen=True)
    class Cauchy(hbgp.kernels.Kernel):
        def cov(self, x1, x2, a):
            return 1 / (1 + (a * (x1 - x2)) ** 2)

    fit = hbgp.fit(X, Y, kernel=Cauchy(), adaptation="quadrature", experts=1)
    assert np.abs(fit.predict(X).mean - np.sin(6 * X)).max() < 0.1
    with pytest.raises(hbgp.InputError, match="Cauchy"):
        fit.save(tmp_path / "fit.nc")
