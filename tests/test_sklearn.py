"""The estimators, in scikit-learn's tools and against `hbgp.fit`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import hbgp
from hbgp.sklearn import HBGPClassifier, HBGPRegressor

QUICK = {"kernel": "se", "adaptation": "mmle", "experts": 1}
X = np.random.default_rng(0).uniform(size=(90, 1))
F = np.sin(6 * X[:, 0])
Y = F + 0.1 * np.random.default_rng(1).normal(size=90)
NEW = np.array([[0.85], [0.15], [0.5]])

# The quick ones among scikit-learn's checks. docs/tables.md has the command that runs them all.
CHECKS = [
    "check_estimator_cloneable",
    "check_valid_tag_types",
    "check_estimator_repr",
    "check_mixin_order",
    "check_parameters_default_constructible",
    "check_no_attributes_set_in_init",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_get_params_invariance",
    "check_set_params",
    "check_estimators_unfitted",
    "check_complex_data",
    "check_estimators_empty_data_messages",
    "check_estimator_sparse_tag",
    "check_supervised_y_no_nan",
    "check_requires_y_none",
    "check_fit1d",
    "check_fit2d_1sample",
    "check_fit2d_predict1d",
    "check_dont_overwrite_parameters",
    "check_dict_unchanged",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("kind", [HBGPRegressor, HBGPClassifier])
def test_scikit_learns_check(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind(**QUICK, scales="equal"))


def test_the_regressor_is_hbgp_fit_also_once_pickled():
    options = QUICK | {"experts": 2, "aggregation": "naive", "priors": {"noise_sd": 0.1}}
    expected = hbgp.fit(X, Y, **options, seed=7).predict(NEW)
    model = clone(HBGPRegressor(**options, random_state=7)).fit(X, Y)
    np.testing.assert_allclose(model.predict(NEW), expected.mean)
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(restored.predict(NEW, return_std=True), [expected.mean, expected.sd])


def test_a_search_over_a_pipeline_finds_the_better_prior():
    pipeline = make_pipeline(StandardScaler(), HBGPRegressor(**QUICK, random_state=None))
    grid = {"hbgpregressor__priors": [{"a": 1e-3, "amplitude": 1.0}, None]}
    search = GridSearchCV(pipeline, grid, cv=KFold(2), error_score="raise").fit(X, Y)
    assert search.best_index_ == 1
    assert search.score(X, F) > 0.99


def test_names_reach_the_fit_and_a_constant_column_is_ignored():
    table = pd.DataFrame({"one": 1.0, "dose": X[:, 0]})
    named, plain = (HBGPRegressor(**QUICK).fit(x, Y) for x in (table, table.to_numpy()))
    assert named.fit_.x_name == "dose"
    np.testing.assert_allclose(named.predict(table), plain.predict(table.to_numpy()))
    with pytest.raises(ValueError, match="same order"):
        named.predict(table[["dose", "one"]])


def test_two_classes_give_the_probability_of_hbgp_fit():
    model = HBGPClassifier(**QUICK, likelihood="probit").fit(X, np.where(Y > 0, "up", "down"))
    expected = hbgp.fit(X, Y > 0, **QUICK, likelihood="probit").predict(NEW, "response").mean
    np.testing.assert_allclose(model.predict_proba(NEW), np.c_[1 - expected, expected])
    assert list(pickle.loads(pickle.dumps(model)).predict(NEW[:2])) == ["down", "up"]


def test_three_classes_are_each_fitted_against_the_rest():
    model = HBGPClassifier(**QUICK).fit(X, np.array([30, -5, 7])[(3 * X[:, 0]).astype(int)])
    assert list(model.classes_) == [-5, 7, 30]
    assert list(model.predict(NEW)) == [7, 30, -5]
    np.testing.assert_allclose(model.predict_proba(NEW).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, np.ones(90), "one class"),
        ({}, Y, "continuous"),
        ({"likelihood": "poisson"}, Y > 0, "probit"),
    ],
)
def test_the_classifier_refuses_what_is_not_classification(options, y, message):
    with pytest.raises(ValueError, match=message):
        HBGPClassifier(**options).fit(X, y)
