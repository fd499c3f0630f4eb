import numpy as np
import numpyro.distributions as dist
import pytest

import hbgp
from hbgp.hyperpriors import RateAdaptive
from hbgp.options import resolve

X = np.linspace(0, 1, 60)
Y = np.sin(6 * X) + 0.1 * np.random.default_rng(0).normal(size=60)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kernel": "rbf"}, "kernel must be one of .*'se'"),
        ({"kernel": hbgp.kernels.Matern}, r"write Matern\(\)"),
        ({"priors": {"lengthscale": 1.0}}, "each key of priors .*'a'"),
        ({"priors": {"a": -1.0}}, r"priors\['a'\] must be a positive number"),
        ({"priors": {"a": "gamma"}}, "NumPyro distribution or a number"),
        ({"priors": {"a": dist.Poisson(3.0)}}, "continuous"),
        ({"priors": {"a": dist.HalfNormal(np.ones(2))}}, "of one number"),
        ({"priors": {"a": dist.Uniform(-2, -1)}}, "no mass on positive values"),
        ({"priors": {"a": dist.Uniform(1e30, 1e31)}}, "check its units"),
        ({"priors": {"a": RateAdaptive()}}, "defined for IntegratedBrownian"),
        ({"priors": [1.0]}, "must be a dict"),
        ({"mean": "linear"}, "mean must be one of"),
        ({"likelihood": "gamma"}, "likelihood must be one of"),
        ({"exposure": 2.0}, "exposure has no meaning"),
        ({"likelihood": "poisson", "priors": {"noise_sd": 1.0}}, "has no noise_sd"),
        ({"likelihood": "poisson", "aggregation": "bcm"}, "needs Gaussian noise"),
        ({"kernel": "se", "priors": {"regularity": 1.0}}, "no regularity"),
        ({"adaptation": "fixed", "priors": {"a": 1}}, "amplitude and noise_sd"),
        ({"adaptation": "modified_mmle", "priors": {"a": 1}}, "fixes a"),
        ({"experts": 0}, "experts"),
        ({"experts": 2.5}, "experts"),
        ({"experts": True}, "experts"),
        ({"aggregation": "glue", "partition": "random"}, "position of its cell"),
        ({"aggregation": "consensus", "partition": "equal_width"}, "whole range"),
        ({"aggregation": "barycenter"}, "joins Gaussian posteriors"),
        ({"noise": "heteroscedastic"}, "noise must be one of"),
        ({"pooling": "yes"}, "pooling must be True, False"),
        ({"pooling": True, "adaptation": "mmle"}, "hyperprior of noise_sd"),
        ({"noise": "varying", "likelihood": "poisson"}, "has a noise_sd"),
        ({"draws": 0}, "draws"),
        ({"seed": -1}, "seed"),
        ({"workers": 0}, "workers"),
    ],
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(hbgp.InputError, match=words):
        hbgp.fit(X, Y, **options)


def test_detail_beyond_the_dense_solver_is_refused_with_the_remedy():
    walk = np.random.default_rng(0).normal(size=20_000).cumsum()
    with pytest.raises(hbgp.InputError, match="Use more experts"):
        hbgp.fit(np.arange(20_000), walk, kernel="se", experts=1)


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda fit: fit.predict([]), "empty"),
        (lambda fit: fit.predict([0.5, np.nan]), "x_new has 1 missing"),
        (lambda fit: fit.predict([1e200]), "check its units"),
        (lambda fit: fit.predict(X, target="mean"), "target"),
        (lambda fit: fit.predict(X).interval(95), "level must be a number between 0 and 1"),
        (lambda fit: fit.predict(X).ball(0.9, inflate=0), "inflate"),
        (lambda fit: fit.predict(X).draws(10**7), "too many"),
        (lambda fit: fit.with_aggregation("glue"), "fit again"),
    ],
)
def test_a_bad_request_is_named(use, words):
    with pytest.raises(hbgp.InputError, match=words):
        use(hbgp.fit(X, Y, adaptation="mmle", experts=1))


def test_the_progress_bar_shows_only_when_asked_for(capsys):
    hbgp.fit(X, Y, adaptation="mmle", experts=2)
    assert capsys.readouterr().err == ""
    hbgp.fit(X, Y, adaptation="mmle", experts=2, progress=True)
    assert "2 experts" in capsys.readouterr().err


def test_resolve_has_the_defaults_of_fit():
    assert resolve.__kwdefaults__ | {"exposure": None} == hbgp.fit.__kwdefaults__
