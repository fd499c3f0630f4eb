"""Fits, studies and input on real worker processes, which listen on loopback only."""

import os
import time
from contextlib import closing, contextmanager

import dask
import dask.dataframe as dd
import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

import hbgp
from hbgp import InputError, cluster
from hbgp.dispatch import dispatcher
from hbgp.frames import localise
from hbgp.likelihoods import Custom


@contextmanager
def connect(workers, **options):
    options |= {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # Without a dashboard the scheduler still serves HTTP, by default on a port that may be taken.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    local = LocalCluster(n_workers=workers, **options)
    with local, Client(local, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def client():
    with connect(2, memory_limit=0, env={"OPENBLAS_NUM_THREADS": "2"}) as client:
        yield client


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def task_count(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def data(inputs):
    rng = np.random.default_rng(inputs)
    x = pd.DataFrame(rng.uniform(size=(240, inputs))).add_prefix("x")
    return x, (np.sin(6 * x["x0"]) + 0.2 * rng.normal(size=len(x))).rename("y")


def assert_same(one, other, x):
    np.testing.assert_array_equal(one.predict(x[:20]).draws(5), other.predict(x[:20]).draws(5))


def test_a_fit_is_as_on_threads_though_a_worker_is_killed(client, tmp_path, monkeypatch):
    calls = cluster.calls

    def deadly(client, function, task_of, keys, **options):
        def work(numbered):
            if numbered[0] == 3 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").write_text(str(os.getpid()))
                psutil.Process().kill()
            return function(numbered[1])

        return calls(client, work, lambda k: (k, task_of(k)), keys, **options)

    monkeypatch.setattr(cluster, "calls", deadly)
    x, y = data(1)
    options = {"kernel": "matern52", "experts": 6, "chains": 2}
    fit = hbgp.fit(x, y, **options, executor=client, checkpoint=tmp_path)
    assert not psutil.pid_exists(int((tmp_path / "killed").read_text()))
    assert_same(fit, hbgp.fit(x, y, **options), x)
    # What the cluster finished, threads need not do again.
    monkeypatch.setattr("hbgp.fitting.adapt", pytest.fail)
    assert_same(fit, hbgp.fit(x, y, **options, checkpoint=tmp_path), x)
    client.wait_for_workers(2, timeout=60)


def test_a_fit_of_parquet_with_several_inputs_is_as_in_memory(client, tmp_path):
    x, y = data(2)
    dd.from_pandas(x.assign(y=y), npartitions=5).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    options = {"kernel": "matern52", "experts": 4, "adaptation": "quadrature"}
    fit = hbgp.fit(table[list(x)], table["y"], **options, executor=client)
    assert_same(fit, hbgp.fit(x, y, **options), x)


def test_a_study_is_as_without_a_cluster(client, monkeypatch):
    spec = {
        "truths": [lambda x: np.sin(5 * x)],
        "n": 60,
        "replications": 5,
        "grid": 23,
        "paths": 100,
        "methods": [{"name": "plain", "kernel": "matern52", "adaptation": "quadrature"}],
    }
    here = hbgp.studies.run(spec, workers=1)
    monkeypatch.setattr("hbgp.studies.runner.replicate", pytest.fail)
    there = hbgp.studies.run(spec, executor=client)
    pd.testing.assert_frame_equal(*(r.replications.drop(columns="seconds") for r in (here, there)))
    pd.testing.assert_frame_equal(*(r.results.query("metric != 'seconds'") for r in (here, there)))


def test_only_a_few_tasks_exist_at_once(client):
    made, done = [], {}
    for k, result in cluster.calls(client, abs, lambda k: made.append(k) or -k, range(40)):
        assert len(made) - len(done) <= 4
        done[k] = result
    assert done == {k: k for k in range(40)}
    until(lambda: task_count(client) == 0)


def test_a_task_arrives_unchanged_and_has_one_blas_thread(client):
    with jax.enable_x64(True):
        prior = dist.Gamma(jax.numpy.array(0.1), 1.0)
    custom = Custom(lambda f: dist.Normal(f))

    def inspect(task):
        blas = {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}
        vars(task[1]).setdefault("mark", time.time())
        return task[0].concentration.item(), blas, task[1].mark, len(task[2])

    large = np.zeros(2_000_000)
    with dispatcher(1, False, client, None, {}) as dispatch:
        results = dispatch.experts(inspect, lambda k: (prior, custom, large), 5, "")
    assert all((a, blas, n) == (0.1, {1}, len(large)) for a, blas, _, n in results)
    assert len({mark for _, _, mark, _ in results}) <= 2


@pytest.mark.parametrize("error", [InputError, TimeoutError])
def test_an_error_reaches_the_caller_and_cancels_the_rest(client, error):
    def work(k):
        if k == 0:
            raise error("row 7 is wrong")
        time.sleep(0.2)

    with pytest.raises(error, match="row 7 is wrong") as caught:
        list(cluster.calls(client, work, int, range(1000)))
    until(lambda: task_count(client) == 0)
    assert caught.traceback  # still held, as in a notebook, and with it the futures


def test_an_interrupt_cancels_the_rest(client):
    with closing(cluster.calls(client, time.sleep, lambda k: 0.1, range(1000))) as results:
        next(results)
        assert task_count(client)
    until(lambda: task_count(client) == 0)


def test_a_worker_with_another_version_is_refused(client, monkeypatch):
    monkeypatch.setattr(cluster, "_version", lambda: "0.0.0")
    with pytest.raises(InputError, match="install the same version"):
        list(cluster.calls(client, abs, int, [1]))


def test_a_cluster_without_workers_and_a_closed_client_are_refused(monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0.5)
    with connect(0) as client, pytest.raises(InputError, match="no worker"):
        list(cluster.calls(client, abs, int, [1]))
    with pytest.raises(InputError, match="executor is a Client that is closed"):
        cluster.require_client(client)


def test_shuffled_rows_stay_matched_and_are_read_once(client, tmp_path):
    def partition(i):
        (tmp_path / str(i)).touch(exist_ok=False)
        a = np.arange(100.0 * i, 100 * i + 100)
        return pd.DataFrame({"a": a, "y": 2 * a})

    meta = {"a": float, "y": float}
    table = dd.from_map(partition, range(12), meta=meta).shuffle("a", ignore_index=True)
    x, y, _ = localise(table[["a"]], table["y"], None, client)
    np.testing.assert_array_equal(np.sort(x["a"]), np.arange(1200))
    np.testing.assert_array_equal(y, 2 * x["a"])


def test_parquet_larger_than_the_only_worker_is_read(tmp_path):
    limit, files, rows = 350e6, 60, 100_000
    for i in range(files):
        part = pd.DataFrame(np.full((rows, 8), float(i)), columns=list("abcdefgy"))
        part.to_parquet(tmp_path / f"{i:02}.parquet")
    table = dd.read_parquet(tmp_path)
    # The worker may neither spill to disk nor die: it is killed near its limit, and that fails.
    strict = {f"distributed.worker.memory.{name}": False for name in ("target", "spill", "pause")}
    strict["distributed.scheduler.allowed-failures"] = 0
    with dask.config.set(strict), connect(1, memory_limit=limit) as client:
        before = client.run(os.getpid)
        x, y, _ = localise(table[list("abcdefg")], table["y"], None, client)
        assert client.run(os.getpid) == before
    assert x.memory_usage().sum() + y.nbytes > limit
    for column in (x["a"], x["g"], y):
        assert np.array_equal(column, np.repeat(np.arange(files), rows))
