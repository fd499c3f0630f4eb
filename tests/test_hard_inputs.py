"""Inputs that have broken other GP libraries, or that follow from splitting data into cells."""

import gc
import re
import subprocess
import sys
import tracemalloc
import warnings
from contextlib import contextmanager

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import hbgp
from tests import oracles

GRID = np.linspace(0, 1, 101)


def truth(t):
    return np.sin(6 * t)


def sample(n, f=truth, noise_sd=0.1, seed=0, design=None):
    random = np.random.default_rng(seed)
    x = random.uniform(size=n) if design is None else design(random, n)
    return x, f(x) + noise_sd * random.normal(size=n)


X, Y = sample(200)


@pytest.fixture(scope="module")
def base():
    return hbgp.fit(X, Y)


@pytest.fixture(scope="module")
def summed():
    """The base fit without Monte Carlo error, for tests of invariance."""
    return hbgp.fit(X, Y, adaptation="quadrature")


@pytest.fixture(scope="module")
def split():
    return hbgp.fit(X, Y, kernel="matern52", experts=4)


def median(fit, name):
    return fit.quantiles(name, [0.5])[0]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def assert_same(post, reference, scale=1.0, shift=0.0, tolerance=0.01):
    error = np.abs((post.mean - shift) / scale - reference.mean) / reference.sd
    np.testing.assert_array_less(error, tolerance)
    np.testing.assert_allclose(post.sd / scale, reference.sd, rtol=tolerance)


def against_dense(x, y, new, **grid):
    """An undistributed fit, and the exact posterior under the same priors."""
    priors = {"a": (3.0, 1.0), "amplitude": (1.0, 1.0), "noise_sd": (0.1, 1.5)}
    ours = {name: dist.LogNormal(np.log(middle), sd) for name, (middle, sd) in priors.items()}
    theirs = {name: stats.lognorm(sd, scale=middle) for name, (middle, sd) in priors.items()}
    exact = oracles.grid_posterior(oracles.KERNELS["matern52"], x, y, new, theirs, **grid)
    return hbgp.fit(x, y, kernel="matern52", priors=ours, experts=1), exact


@contextmanager
def compilations():
    """Collect one entry for each program that JAX builds inside the block."""
    seen = []

    def listen(event, duration, **_):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize("experts", ["auto", 1, 8])
def test_tied_inputs(experts):
    sites = np.linspace(0, 1, 5)
    x, y = sample(2000, design=lambda _, n: np.repeat(sites, n // 5))
    fit = hbgp.fit(x, y, experts=experts)
    assert fit.n_experts <= 5
    np.testing.assert_allclose(median(fit, "noise_sd"), 0.1, rtol=0.15)
    at, between = fit.predict(sites), fit.predict(sites[:-1] + 0.125)
    np.testing.assert_allclose(at.sd, 0.005, rtol=0.15)
    np.testing.assert_allclose(at.mean, truth(sites), atol=4 * 0.005)
    assert between.sd.min() > 2 * at.sd.max()


def test_no_noise():
    fit = hbgp.fit(X, truth(X))
    np.testing.assert_allclose(fit.predict(X).mean, truth(X), atol=1e-3)
    post = fit.predict(GRID)
    assert np.all((post.sd > 0) & (post.sd < 0.01))
    np.testing.assert_allclose(post.mean, truth(GRID), atol=0.01)


def test_precise_data():
    # At 2,000 rows each node in a costs a second, so the grid is laid out in advance; the trapezoid
    # rule needs only one node for each sd.
    ranges = {"a": (0.15, 3), "amplitude": (0.2, 200), "noise_sd": (0.0045, 0.0055)}
    fit, exact = against_dense(
        *sample(2000, noise_sd=0.005), GRID, ranges=ranges, size=(12, 80, 20), zooms=0
    )
    summary = fit.summary()
    assert summary.divergences == 0
    error = 4.5 / np.sqrt(summary.min_ess)
    for name in oracles.NAMES:
        assert exact.marginal(name)[[0, -1]].max() < 0.002
        center, sd = exact.log_moments(name)
        logs = np.log(fit.to_arviz().posterior[name].to_numpy())
        assert logs.mean() == pytest.approx(center, abs=error * sd)
        assert logs.std() == pytest.approx(sd, rel=error)
    assert_same(fit.predict(GRID), exact, tolerance=error / 2)


@pytest.mark.parametrize("kernel", ["auto", "se"])
def test_fine_grid(kernel):
    points = np.linspace(0, 1, 1900)
    post = hbgp.fit(X, Y, kernel=kernel).predict(np.r_[points, points[::19]])
    paths = post.draws(200)
    np.testing.assert_allclose(paths[:, 1900:], paths[:, :1900:19], atol=1e-10, equal_nan=False)
    np.testing.assert_allclose(paths.std(axis=0), post.sd, rtol=4.5 / np.sqrt(2 * 200))


def test_float32():
    x, y, new = (values.astype(np.float32) for values in (X, Y, GRID))
    with jax.enable_x64(False):
        post = hbgp.fit(x, y).predict(new)
        assert jax.numpy.ones(1).dtype == np.float32
    assert not jax.config.jax_enable_x64
    assert post.mean.dtype == post.sd.dtype == np.float64
    with jax.enable_x64(True):
        reference = hbgp.fit(x.astype(float), y.astype(float)).predict(new.astype(float))
        assert jax.numpy.ones(1).dtype == np.float64
    assert_same(post, reference, tolerance=1e-9)


@pytest.mark.parametrize(
    ("move", "stretch"),
    [
        pytest.param(lambda t: 1.7e9 + 60 * t, 60, id="epoch"),
        pytest.param(lambda t: 1e-12 * t, 1e-12, id="tiny"),
        pytest.param(
            lambda t: pd.Timestamp("2020-01-01") + pd.to_timedelta(30 * t, unit="D"),
            30,
            id="datetimes",
        ),
    ],
)
def test_units_of_x(summed, move, stretch):
    fit = hbgp.fit(move(X), Y, adaptation="quadrature")
    assert_same(fit.predict(move(GRID)), summed.predict(GRID))
    np.testing.assert_allclose(median(fit, "a") * stretch, median(summed, "a"), rtol=0.01)


@pytest.mark.parametrize("adaptation", ["quadrature", "nuts"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (5e4, 1e7)])
def test_units_of_y(summed, scale, shift, adaptation):
    fit = hbgp.fit(X, scale * Y + shift, adaptation=adaptation)
    tolerance = 4.5 / np.sqrt(fit.summary().min_ess) if adaptation == "nuts" else 0.01
    assert_same(fit.predict(GRID), summed.predict(GRID), scale, shift, tolerance)
    for name in ("amplitude", "noise_sd"):
        low, middle, high = summed.quantiles(name, [0.16, 0.5, 0.84])
        assert np.all(np.abs(median(fit, name) / scale - middle) < tolerance * (high - low))


def test_constant_y_is_refused():
    with pytest.raises(hbgp.InputError, match="constant"):
        hbgp.fit(X, np.full(200, 0.1))


@pytest.mark.parametrize("experts", ["auto", 4])
def test_y_constant_on_half_the_domain(experts):
    post = hbgp.fit(X, np.where(X < 0.5, 0.0, Y), experts=experts).predict(GRID)
    assert np.all((post.sd > 0) & (post.sd < 0.2))
    assert np.abs(post.mean[GRID < 0.4]).max() < 0.05
    assert rms((post.mean - truth(GRID))[GRID > 0.6]) < 0.06


def test_constant_column_is_named_and_ignored(base):
    def frame(t):
        return pd.DataFrame({"batch": 1.0, "time": t})

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = hbgp.fit(frame(X), Y)
    assert "batch" in f"{fit.summary()} {[str(warning.message) for warning in caught]}"
    assert_same(fit.predict(frame(GRID)), base.predict(GRID), tolerance=1e-9)


@pytest.mark.parametrize(("name", "bad"), [("y", np.nan), ("x", np.inf)])
def test_missing_or_infinite(name, bad):
    rows, data = [17, 42, 133], {"x": X.copy(), "y": Y.copy()}
    data[name][rows] = bad
    # No other test uses 123 draws, so reaching the sampler would compile.
    with compilations() as seen, pytest.raises(hbgp.InputError) as error:
        hbgp.fit(**data, draws=123)
    assert not seen
    assert {name, "3", "17", "42", "133"} <= set(re.findall(r"\w+", str(error.value)))

    fit = hbgp.fit(**data, missing="drop")
    assert re.search(r"\b3\b.*drop|drop.*\b3\b", str(fit.summary()), re.IGNORECASE)
    reference = hbgp.fit(np.delete(X, rows), np.delete(Y, rows))
    assert_same(fit.predict(GRID), reference.predict(GRID), tolerance=1e-9)


def test_columns_and_lists_are_the_same_as_vectors(base):
    for x, y in [(X, Y[:, None]), (X[:, None], Y), (list(X), list(Y))]:
        assert_same(hbgp.fit(x, y).predict(GRID[:, None]), base.predict(GRID), tolerance=1e-9)


def test_lengths_that_differ():
    with pytest.raises(hbgp.InputError, match=r"200.*199|199.*200"):
        hbgp.fit(X, Y[:-1])


@pytest.mark.parametrize("n", [0, 1, 2])
def test_too_few_rows(n):
    with pytest.raises(hbgp.InputError, match="rows"):
        hbgp.fit(X[:n], Y[:n])


def test_row_order():
    order = np.random.default_rng(1).permutation(200)
    fit, shuffled = (
        hbgp.fit(X[rows], Y[rows], adaptation="quadrature", experts=3)
        for rows in (slice(None), order)
    )
    np.testing.assert_array_equal(shuffled.x, X[order])
    np.testing.assert_array_equal(shuffled.y, Y[order])
    forward, backward = fit.predict(GRID), shuffled.predict(GRID[::-1])
    np.testing.assert_allclose(backward.mean[::-1], forward.mean, atol=1e-6)
    np.testing.assert_allclose(np.flip(backward.interval(0.9), 1), forward.interval(0.9), atol=1e-6)
    error = backward.draws(400).mean(axis=0) - backward.mean
    np.testing.assert_array_less(np.abs(error), 4.5 * backward.sd / np.sqrt(400))


@pytest.mark.parametrize(
    "options",
    [
        {"adaptation": "quadrature"},
        {"adaptation": "mmle"},
        {"adaptation": "mmle", "kernel": "se", "experts": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(5))
def test_all_noise_optimum(seed, options):
    x, y = sample(300, lambda t: np.sin(40 * np.pi * t), seed=seed)
    fit = hbgp.fit(x, y, seed=seed, **options)
    # Calling it all noise would give an error of 0.7, and a noise sd of as much.
    assert rms(fit.predict(x).mean - np.sin(40 * np.pi * x)) < 0.1
    assert median(fit, "noise_sd").max() < 0.2


@pytest.mark.parametrize("experts", ["auto", 1])
def test_fine_structure(experts):
    x, y = sample(5000, lambda t: np.sin(200 * t))
    fit, new = hbgp.fit(x, y, experts=experts), np.linspace(0, 1, 2001)
    post = fit.predict(new)
    assert rms(post.mean - np.sin(200 * new)) < 0.03
    assert np.mean(np.abs(post.mean - np.sin(200 * new)) < 1.96 * post.sd) > 0.9
    assert np.median(median(fit, "noise_sd")) == pytest.approx(0.1, rel=0.05)


def test_prediction_batch(base, split):
    for fit in (base, split):
        alone, among = fit.predict([0.3]), fit.predict(np.r_[0.3, np.linspace(-1, 5, 999)])
        assert among.mean[0] == pytest.approx(alone.mean[0], rel=1e-8)
        assert among.sd[0] == pytest.approx(alone.sd[0], rel=1e-8)


@pytest.mark.parametrize("kernel", ["auto", "se", "matern12", "integrated_brownian"])
@pytest.mark.parametrize("experts", [1, 4])
def test_extrapolation(kernel, experts):
    fit = hbgp.fit(X, Y, kernel=kernel, experts=experts, adaptation="quadrature")
    distances = np.array([0, 0.1, 0.5, 2, 99])
    for new, edge in [(1 + distances, -1), (-distances, 0)]:
        post = fit.predict(new)
        assert np.all(np.isfinite(post.mean))
        # The constant is uncertain too, so the sd may level off a little below its peak.
        assert np.all(post.sd[1:] > 0.98 * post.sd[:-1])
        assert post.sd[-1] > median(fit, "amplitude")[edge]
    if kernel != "integrated_brownian":
        assert np.ptp(fit.predict(1e4 + GRID).mean) < 1e-3


def test_gap():
    x, y = sample(
        200, design=lambda random, n: random.uniform(0, 0.2, n) + 0.8 * (np.arange(n) % 2)
    )
    fit, exact = against_dense(x, y, GRID, size=40, zooms=1)
    assert_same(fit.predict(GRID), exact, tolerance=4.5 / np.sqrt(fit.summary().min_ess))
    for experts in ("auto", 4):
        post = hbgp.fit(x, y, experts=experts).predict(GRID)
        assert 0.3 < GRID[post.sd.argmax()] < 0.7
        assert 0.5 < post.sd.max() / exact.sd.max() < 2
        np.testing.assert_array_less(np.abs(post.mean - exact.mean), 2 * exact.sd)


def test_no_jump_at_the_seams(split):
    post = split.predict(np.linspace(0, 1, 20_001))
    # A slope of 6 moves 0.0003 between neighbours; glued experts jump by about the sd, 0.02.
    for curve in (post.mean, post.sd, *post.interval(0.95), *post.draws(20)):
        assert np.abs(np.diff(curve)).max() < 0.002


def test_no_dip_in_coverage_at_the_seams():
    replications, hits = 60, []
    for seed in range(replications):
        fit = hbgp.fit(
            *sample(200, seed=seed), kernel="matern52", experts=4, adaptation="quadrature"
        )
        borders = fit.cells[1:, 0]
        lower, upper = fit.predict(borders).interval(0.9)
        hits.extend((lower < truth(borders)) & (truth(borders) < upper))
    assert stats.binomtest(sum(hits), len(hits), 0.9, alternative="less").pvalue > 0.001


def test_flat_beside_rough():
    def f(t):
        return (t > 0.5) * np.sin(80 * t)

    new = np.linspace(0, 1, 2001)
    post = hbgp.fit(*sample(4000, f)).predict(new)
    error, beside = post.mean - f(new), (new > 0.51) & (new < 0.6)
    assert rms(error[beside]) < 0.03
    assert np.polyfit(f(new[beside]), post.mean[beside], 1)[0] == pytest.approx(1, abs=0.03)
    assert rms(error[new < 0.4]) < rms(error[new > 0.6]) / 1.5


@pytest.mark.parametrize("experts", ["auto", 16])
def test_uneven_design(experts):
    x, y = sample(
        5000, lambda t: np.sin(np.log(t)), design=lambda random, n: random.lognormal(0, 3, n)
    )
    fit = hbgp.fit(x, y, experts=experts, adaptation="quadrature")
    counts = [len(rows) for rows in fit.expert_rows()]
    assert min(counts) >= 10
    assert max(counts) <= (len(x) / 2 if experts == "auto" else 3 * min(counts))
    assert rms(fit.predict(x).mean - np.sin(np.log(x))) < 0.05


@pytest.mark.parametrize("experts", [1, 4])
def test_noise_is_added_once(experts):
    fit = hbgp.fit(*sample(2000, noise_sd=1), experts=experts)
    x, y = sample(5000, noise_sd=1, seed=1)
    latent, observed = fit.predict(x), fit.predict(x, target="y")
    lower, upper = observed.interval(0.95)
    # 0.015 is three standard errors, from the fitted noise sd and the 5,000 new rows together.
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.95, abs=0.015)
    assert np.mean(observed.sd**2 - latent.sd**2) == pytest.approx(1, abs=4 * np.sqrt(2 / 2000))
    assert rms(latent.sd) < 0.15
    np.testing.assert_array_equal(fit.predict(x, target="response").sd, latent.sd)


def test_many_predictions(split):
    new = np.linspace(0, 1, 1_000_001)
    tracemalloc.start()
    try:
        post = split.predict(new)
        mean, sd = post.mean, post.sd
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # One unchunked matrix of points by an expert's rows would take 800 MB.
    assert peak < 400e6
    few = split.predict(new[::997])
    np.testing.assert_allclose([mean[::997], sd[::997]], [few.mean, few.sd], atol=1e-7)


def test_many_predictions_keep_jumps_kinks_and_a_lone_row():
    priors = {"a": 3000.0, "amplitude": 1.0, "noise_sd": 0.1}
    model = {"kernel": "matern12", "priors": priors, "experts": 2, "aggregation": "glue"}
    fit = hbgp.fit(np.r_[X[:50], 33.3, 60 + X[50:99]], Y[:100], **model)
    new = np.linspace(0, 61, 120_000)
    many = fit.predict(new)
    parts = [fit.predict(part) for part in np.split(new, 5)]
    np.testing.assert_allclose(many.mean, np.hstack([part.mean for part in parts]), atol=1e-4)
    ends = np.hstack([part.interval() for part in parts])
    np.testing.assert_allclose(many.interval(), ends, atol=0.005)


def test_many_predictions_keep_a_spike_among_zeros():
    x, new = np.arange(20_000.0), np.arange(40_000) / 2
    priors = {"a": 0.2, "amplitude": 0.1, "noise_sd": 1e-3}
    fit = hbgp.fit(x, 1.0 * (abs(x - 7779) < 3), kernel="matern12", priors=priors, experts=1)
    many, few = fit.predict(new), fit.predict(new[15_000:16_000])
    assert few.mean.max() > 0.99
    np.testing.assert_allclose(many.mean[15_000:16_000], few.mean, atol=1e-6)
    assert many.sd.min() > 0


@pytest.mark.filterwarnings("ignore::hbgp.ConvergenceWarning")
def test_refits_level_off():
    def refit(seeds):
        for seed in seeds:
            n = np.random.default_rng(seed).integers(100, 401)
            assert (
                hbgp.fit(
                    *sample(n, seed=seed),
                    kernel="matern52",
                    experts=1,
                    chains=2,
                    warmup=100,
                    draws=100,
                )
                .predict(GRID)
                .sd.min()
                > 0
            )
        gc.collect()
        return sys.getallocatedblocks(), sum(array.nbytes for array in jax.live_arrays())

    with compilations() as early:
        blocks, device_bytes = refit(range(20))
    with compilations() as late:
        later_blocks, later_device_bytes = refit(range(20, 60))
    assert early
    assert not late
    assert later_device_bytes <= device_bytes
    # A fit that stayed alive would keep hundreds of objects.
    assert later_blocks - blocks < 40 * 50


def test_experts_with_identical_data_draw_independently():
    x = np.linspace(0, 1, 128)
    y = sample(128, design=lambda *_: x)[1]
    fit = hbgp.fit(np.r_[x, x + 2], np.r_[y, y], experts=2, aggregation="glue")
    logs = np.log(fit.to_arviz().posterior["a"].to_numpy()).reshape(-1, 2)
    assert abs(np.corrcoef(logs.T)[0, 1]) < 4.5 / np.sqrt(fit.summary().min_ess)
    paths = fit.predict([0.5, 2.5]).draws(2000)
    assert abs(np.corrcoef(paths.T)[0, 1]) < 4.5 / np.sqrt(2000)


def test_one_seed_gives_one_result_for_any_worker_count():
    def run(**options):
        post = hbgp.fit(X, Y, experts=4, **options).predict(GRID)
        return np.vstack([post.mean, post.sd, post.draws(5), *post.band(0.9)])

    state = np.random.get_state()  # noqa: NPY002
    serial = run(seed=7, workers=1)
    np.testing.assert_array_equal(run(seed=7, workers=3), serial)
    assert np.all(run(seed=8) != serial)
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


RELOAD = """
import sys, numpy as np, hbgp
import dask.array, distributed  # xarray imports them, and they unpickle their own operators
sys.addaudithook(lambda event, _: sys.exit("unpickled") if event == "pickle.find_class" else None)
post = hbgp.load("fit.nc").predict(np.linspace(0, 1, 101))
np.save("reloaded.npy", np.vstack([post.mean, post.sd, *post.interval(0.9), post.draws(3, seed=1)]))
"""


def test_reload_in_a_new_process(split, tmp_path):
    split.save(tmp_path / "fit.nc")
    subprocess.run([sys.executable, "-c", RELOAD], cwd=tmp_path, check=True)
    post = split.predict(GRID)
    expected = np.vstack([post.mean, post.sd, *post.interval(0.9), post.draws(3, seed=1)])
    np.testing.assert_allclose(np.load(tmp_path / "reloaded.npy"), expected, atol=1e-9)
