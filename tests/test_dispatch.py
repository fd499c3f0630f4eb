import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import hbgp
from hbgp import InputError
from hbgp.adaptation.diagnostics import Diagnostics
from hbgp.adaptation.schemes import Adapted, LatentDraws
from hbgp.checkpoint import FILE_NAME
from hbgp.dispatch import dispatcher
from hbgp.identity import digest
from hbgp.inputs import Axis, Data
from hbgp.nodes import Nodes
from hbgp.parallel import one_blas_thread

DATA = Data(np.arange(5.0), np.ones(5), Axis(), "y", 0)
IDENTITY = {"data": DATA, "priors": {"a": dist.Gamma(2, 1)}}


def learn(k):
    rng = np.random.default_rng(k)
    latent = LatentDraws(*(rng.normal(size=shape) for shape in [(3, 2), 3, 1, (4, 3)]))
    return Adapted(
        Nodes.equal(rng.normal(size=(4, 3))),
        Diagnostics(rng.uniform(), divergences=k, coarse=bool(k)),
        {"diverging": rng.uniform(size=(2, 2)) < 0.5} if k else {},
        latent if k % 2 else None,
    )


def run(folder, function=learn, identity=IDENTITY, workers=1):
    """The results of four experts, and those among them that had to be computed."""
    asked = []
    with dispatcher(workers, False, None, folder, identity) as dispatch:
        return dispatch.experts(function, lambda k: asked.append(k) or k, 4, "nuts"), asked


def assert_as_computed(results):
    with np.printoptions(floatmode="unique"):
        assert repr(results) == repr([learn(k) for k in range(4)])


@pytest.mark.parametrize("workers", [1, 2])
def test_stored_experts_come_back_exactly(tmp_path, workers):
    assert sorted(run(tmp_path, workers=workers)[1]) == [0, 1, 2, 3]
    results, asked = run(tmp_path)
    assert asked == []
    assert_as_computed(results)


def test_an_interrupted_run_goes_on_where_it_stopped(tmp_path):
    def interrupted(k):
        if k == 2:
            raise KeyboardInterrupt
        return learn(k)

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, interrupted)
    results, asked = run(tmp_path)
    assert asked == [2, 3]
    assert_as_computed(results)


def test_two_rounds_with_one_label_are_kept_apart(tmp_path):
    for _ in range(2):
        with dispatcher(1, False, None, tmp_path, {}) as dispatch:
            rounds = [dispatch.experts(learn, lambda k, i=i: i, 1, "nuts") for i in (3, 5)]
        assert [one[0].diagnostics.divergences for one in rounds] == [3, 5]


def test_arrays_are_remembered_and_objects_never_pickled(tmp_path):
    arrays = {"file": np.eye(2), "count": np.array(3), "none": np.empty((0, 2), np.int32)}
    for compute in (lambda: arrays, pytest.fail):
        with dispatcher(1, False, None, tmp_path, {}) as dispatch:
            assert repr(dispatch.remember("survey", compute)) == repr(arrays)
            with pytest.raises(ValueError, match="pickle"):
                dispatch.remember("other", lambda: {"code": np.array(print)})


def test_a_damaged_expert_is_computed_again(tmp_path):
    run(tmp_path)
    content = (tmp_path / FILE_NAME).read_bytes()
    damaged = content.replace(learn(2).nodes.points[0, 0].tobytes(), bytes(8))
    (tmp_path / FILE_NAME).write_bytes(damaged)
    results, asked = run(tmp_path)
    assert asked == [2]
    assert_as_computed(results)
    assert run(tmp_path)[1] == []


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"data": replace(DATA, y=np.nextafter(DATA.y, [1, 1, 1, 1, 2]))}, "data.y"),
        ({"priors": {"a": dist.Gamma(2, 3)}}, "priors"),
        ({"seed": 1}, "seed"),
    ],
)
def test_the_checkpoint_of_another_fit_is_refused_and_kept(tmp_path, change, part):
    run(tmp_path)
    with pytest.raises(InputError, match=f"differs in: {part}\\. "):
        run(tmp_path, identity=IDENTITY | change)
    assert run(tmp_path)[1] == []


def test_foreign_files_are_left_alone(tmp_path):
    path = tmp_path / FILE_NAME
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE addresses (town TEXT)")
    for content in (path.read_bytes(), b"This is not a database."):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"cannot use .* as a checkpoint"):
            run(tmp_path)
        assert path.read_bytes() == content
    for folder in (path, True):
        with pytest.raises(InputError, match="checkpoint: cannot make the folder"):
            run(folder)


def test_arrays_are_known_by_their_values_not_their_layout():
    values = np.random.default_rng(0).normal(size=(200_000, 3))
    changed = values.copy()
    changed[-1, -1] += 1
    assert digest(values) == digest(np.asfortranarray(values))
    assert len({digest(v) for v in (values, changed, values.reshape(-1, 2))}) == 3


@pytest.mark.parametrize("client", ["tcp://127.0.0.1:8786", 4, False])
def test_only_a_client_is_an_executor(tmp_path, client):
    refusal = pytest.raises(InputError, match="executor must be")
    with refusal, dispatcher(1, False, client, tmp_path / "folder", {}):
        pass
    assert not (tmp_path / "folder").exists()


def test_blas_keeps_to_one_thread_until_the_last_user_leaves():
    def threads():
        return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() == {1}
        assert threads() == {2}


X = np.linspace(0, 1, 240)
OPTIONS = {"kernel": "matern52", "experts": 6, "chains": 2, "workers": 1}


def fit(folder):
    y = np.sin(6 * X) + 0.2 * np.random.default_rng(0).normal(size=len(X))
    return hbgp.fit(X, y, **OPTIONS, checkpoint=folder)


def count_calls(patch, before=lambda count: None):
    import hbgp.fitting

    adapt, calls = hbgp.fitting.adapt, []

    def counted(*arguments):
        before(len(calls))
        calls.append(None)
        return adapt(*arguments)

    patch(hbgp.fitting, "adapt", counted)
    return calls


def test_a_killed_fit_resumes_with_identical_results(tmp_path, monkeypatch):
    with subprocess.Popen([sys.executable, __file__, tmp_path], stdout=subprocess.PIPE) as process:
        said = process.stdout.readline()
        process.kill()
    assert said.strip() == b"halfway"
    calls = count_calls(monkeypatch.setattr)
    resumed = fit(tmp_path)
    assert len(calls) == 2
    whole = fit(None)
    np.testing.assert_array_equal(resumed.predict(X).draws(5), whole.predict(X).draws(5))
    assert str(resumed.summary()) == str(whole.summary())


def wait_to_be_killed(count):
    if count == 4:
        print("halfway", flush=True)
        threading.Event().wait(120)


if __name__ == "__main__":
    count_calls(setattr, wait_to_be_killed)
    fit(sys.argv[1])
