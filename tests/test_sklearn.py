"""The estimators keep scikit-learn's contract, and agree with its own models."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import penopt as po
from penopt.sklearn import (
    PenalizedClassifier,
    PenalizedClassifierCV,
    PenalizedRegressor,
    PenalizedRegressorCV,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 5))
Y = 2 + X @ [3, -2, 0, 0, 1] + RNG.normal(size=90)
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y + RNG.normal(size=90), [0, 4])]
WEIGHTS = RNG.uniform(0.5, 2, 90)
TIGHT = {"tol": 1e-12, "max_iter": 100_000}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "kind", [PenalizedRegressor, PenalizedClassifier, PenalizedRegressorCV, PenalizedClassifierCV]
)
def test_check_estimator_with_default_arguments(kind):
    check_estimator(kind())


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_both_forms_match_the_elastic_net(container):
    peer = linear_model.ElasticNet(0.2, l1_ratio=0.7, **TIGHT).fit(X, Y, WEIGHTS)
    penalty = po.ElasticNet(0.7)
    for strength in ({"lam": 0.2}, {"r": penalty.value(peer.coef_)}):
        model = PenalizedRegressor(penalty, **strength).fit(container(X), Y, WEIGHTS)
        assert model.predict(container(X)) == pytest.approx(peer.predict(X), abs=1e-8)
        assert model.lam_ == pytest.approx(0.2, rel=1e-7)


def test_poisson_predictions_are_rates():
    counts = np.round(np.exp(Y / 5))
    peer = linear_model.PoissonRegressor(alpha=0.1, solver="newton-cholesky", **TIGHT)
    model = PenalizedRegressor(po.Ridge(), lam=0.1, loss=po.Poisson()).fit(X, counts)
    assert model.predict(X) == pytest.approx(peer.fit(X, counts).predict(X), rel=1e-7)


@pytest.mark.parametrize("labels", [LABELS, np.where(LABELS == "top", "yes", "no")])
def test_the_classifier_matches_one_against_the_rest(labels):
    logistic = linear_model.LogisticRegression(C=1 / (90 * 0.05), solver="newton-cholesky", **TIGHT)
    peer = OneVsRestClassifier(logistic).fit(X, labels)
    model = PenalizedClassifier(po.Ridge(), lam=0.05).fit(X, labels)
    assert model.predict_proba(X) == pytest.approx(peer.predict_proba(X), abs=1e-7)
    assert list(model.predict(X)) == list(peer.predict(X))


def test_cross_validation_matches_lasso_cv():
    grid, groups = np.geomspace(1, 1e-3, 15), np.arange(90) // 10
    splits = list(GroupKFold(3).split(X, Y, groups))
    peer = linear_model.LassoCV(alphas=grid, cv=splits, **TIGHT).fit(X, Y)
    model = PenalizedRegressorCV(lam=grid, cv=GroupKFold(3)).fit(X, Y, groups=groups)
    assert model.lam_ == peer.alpha_
    assert model.cv_results_["mean"] == pytest.approx(peer.mse_path_.mean(axis=1) / 2, rel=1e-7)


def test_each_class_chooses_its_own_budget():
    model = PenalizedClassifierCV(r=[0.01, 3.0], cv=3).fit(X, LABELS)
    assert model.r_[[0, 2]] == pytest.approx(3.0)
    assert len(model.cv_results_["mean"]) == 3


def test_a_grid_search_over_penalties_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), PenalizedRegressor())
    penalties = [po.Lasso(), po.GroupLasso([[0, 1], [2, 3], [4]])]
    grid = {"penalizedregressor__penalty": penalties, "penalizedregressor__r": [0.1, 7.0]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, Y)
    assert search.best_params_["penalizedregressor__r"] == 7.0
    assert search.best_score_ > 0.85


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(frame):
    table = frame(dict(zip("abcde", X.T, strict=True)))
    model = PenalizedRegressor().fit(table, Y)
    assert list(model.feature_names_in_) == list("abcde")
    assert model.predict(table[list("edcba")]) == pytest.approx(X @ model.coef_ + model.intercept_)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table[list("abcd")])
    with pytest.raises(po.InputError, match="'day'"):
        model.fit(frame({"a": Y, "day": np.arange(90).astype("datetime64[D]")}), Y)


@pytest.mark.parametrize("model", [PenalizedRegressor(r=1.0), PenalizedRegressorCV(size=5)])
def test_a_pickle_holds_no_training_data(model):
    model = clone(model).fit(np.tile(X, (50, 1)), np.tile(Y, 50))
    stored = pickle.dumps(model)
    assert len(stored) < 3000
    assert np.array_equal(pickle.loads(stored).predict(X), model.predict(X))


def test_lam_and_r_together_are_refused():
    with pytest.raises(po.InputError, match="exactly one"):
        PenalizedRegressor(lam=0.1, r=1.0).fit(X, Y)
