"""The estimators keep scikit-learn's contract, and agree with its own models."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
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
    model = PenalizedClassifier(po.Ridge(), lam=0.05, multi_class="ovr").fit(X, labels)
    assert model.predict_proba(X) == pytest.approx(peer.predict_proba(X), abs=1e-7)
    assert list(model.predict(X)) == list(peer.predict(X))


@pytest.mark.parametrize("class_weight", [None, "balanced", {"low": 3.0}])
def test_the_classifier_is_multinomial(class_weight):
    total = compute_sample_weight(class_weight, LABELS).sum()
    options = {"solver": "newton-cholesky", "class_weight": class_weight} | TIGHT
    peer = linear_model.LogisticRegression(C=1 / (total * 0.05), **options).fit(X, LABELS)
    model = PenalizedClassifier(po.Ridge(), lam=0.05, class_weight=class_weight).fit(X, LABELS)
    assert model.coef_ == pytest.approx(peer.coef_, abs=1e-7)
    assert model.predict_proba(X) == pytest.approx(peer.predict_proba(X), abs=1e-7)


def test_a_class_with_no_weight_is_left_out():
    labels = np.where(np.arange(90) < 9, "none", LABELS)
    model = PenalizedClassifier(class_weight={"none": 0}).fit(X, labels)
    assert model.coef_ == pytest.approx(PenalizedClassifier().fit(X[9:], LABELS[9:]).coef_)


def test_several_responses_match_the_multi_task_lasso():
    responses, grid = np.c_[Y, Y * WEIGHTS], [1.0, 0.3, 0.1, 0.01]
    peer = linear_model.MultiTaskLassoCV(alphas=grid, cv=3, **TIGHT).fit(X, responses)
    model = PenalizedRegressorCV(po.L21(), lam=grid, cv=3).fit(X, responses)
    assert model.lam_ == peer.alpha_ and model.coef_ == pytest.approx(peer.coef_, abs=1e-8)
    assert model.predict(X) == pytest.approx(peer.predict(X), abs=1e-7)


def test_cross_validation_matches_lasso_cv():
    grid, groups = np.geomspace(1, 1e-3, 15), np.arange(90) // 10
    splits = list(GroupKFold(3).split(X, Y, groups))
    peer = linear_model.LassoCV(alphas=grid, cv=splits, **TIGHT).fit(X, Y)
    model = PenalizedRegressorCV(lam=grid, cv=GroupKFold(3)).fit(X, Y, groups=groups)
    assert model.lam_ == peer.alpha_
    assert model.cv_results_["mean"] == pytest.approx(peer.mse_path_.mean(axis=1) / 2, rel=1e-7)


def test_each_class_chooses_its_own_budget():
    model = PenalizedClassifierCV(r=[0.01, 3.0], cv=3, multi_class="ovr").fit(X, LABELS)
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


@pytest.mark.parametrize(
    ("frame", "names"), [(pd.DataFrame, range(5)), (pl.DataFrame, "abcde"), (pa.table, "abcde")]
)
def test_every_kind_of_frame_is_reordered(frame, names):
    columns = list(zip(names, X.T, strict=True))
    model = PenalizedRegressor(lam=0.1).fit(frame(dict(columns)), Y)
    peer = linear_model.Lasso(0.1, **TIGHT).fit(X, Y)
    assert model.predict(frame(dict(columns[::-1]))) == pytest.approx(peer.predict(X))


def test_masks_and_misordered_rows_are_refused():
    model, masked = PenalizedRegressor().fit(X, Y), np.ma.masked_greater(X, 2)
    for call in (
        lambda: model.predict(masked),
        lambda: model.fit(masked, Y),
        lambda: model.fit(X, np.ma.masked_greater(Y, 5)),
        lambda: PenalizedClassifier().fit(X, np.ma.masked_equal(LABELS, "mid")),
    ):
        with pytest.raises(po.InputError, match="masked"):
            call()
    with pytest.raises(po.InputError, match="different orders"):
        model.fit(pd.DataFrame(X), pd.Series(Y).sort_values())


def test_select_from_model_keeps_every_non_zero_of_a_lasso():
    kept = linear_model.Lasso(0.05, **TIGHT).fit(X, Y).coef_ != 0
    for model in (PenalizedRegressor(lam=0.05), PenalizedRegressorCV(po.Lasso(), lam=[0.05])):
        assert list(SelectFromModel(model).fit(X, Y).get_support()) == list(kept)


def test_groups_are_routed_to_the_splitter():
    grid, groups, inner = np.geomspace(1, 1e-3, 15), np.arange(90) % 9, GroupKFold(3)
    options = {"cv": GroupKFold(3), "params": {"groups": groups}}
    with sklearn.config_context(enable_metadata_routing=True):
        ours = cross_validate(PenalizedRegressorCV(lam=grid, cv=inner), X, Y, **options)
        peer = cross_validate(linear_model.LassoCV(alphas=grid, cv=inner, **TIGHT), X, Y, **options)
    assert ours["test_score"] == pytest.approx(peer["test_score"])


def test_scoring_is_passed_on(monkeypatch):
    seen, search = [], po.Problem.cross_validate

    def spy(self, cv, **options):
        seen.append(options.pop("scoring", "absent"))
        return search(self, cv, **options)

    monkeypatch.setattr(po.Problem, "cross_validate", spy)
    PenalizedRegressorCV(size=3).fit(X, Y)
    PenalizedClassifierCV(size=3, scoring=max).fit(X, Y > 2)
    assert seen == ["absent", max]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickles_of_version_0_1_load_and_predict():
    # The regressors fit y = 1 + 2a − 3b exactly; the classifier's label is "high" for a > 4.
    stored = pickle.loads((Path(__file__).parent / "data/estimators_0_1_0.pickle").read_bytes())
    new = pd.DataFrame({"b": [1.0, 0.0], "a": [0.0, 10.0]})
    assert stored["regressor"].predict(new) == pytest.approx([-2, 21])
    assert stored["cv"].predict(new[["a", "b"]].to_numpy()) == pytest.approx([-2, 21])
    assert list(stored["classifier"].predict(new)) == ["low", "high"]
    assert clone(stored["cv"]).fit(X, Y).coef_.shape == (5,)


def test_lam_and_r_together_are_refused():
    with pytest.raises(po.InputError, match="exactly one"):
        PenalizedRegressor(lam=0.1, r=1.0).fit(X, Y)


def test_a_criterion_chooses_as_lasso_lars_ic_does():
    ours = PenalizedRegressor(criterion="bic", noise_variance=2.0).fit(X, Y)
    peer = linear_model.LassoLarsIC("bic", noise_variance=2.0).fit(X, Y)
    assert ours.lam_ == pytest.approx(peer.alpha_) and ours.coef_ == pytest.approx(peer.coef_)
    with pytest.warns(UserWarning, match="no interior optimum"):
        PenalizedRegressor(criterion="aic", noise_variance=1e9).fit(X, Y)
    with pytest.raises(po.InputError, match="Leave lam and r out"):
        PenalizedClassifier(lam=0.1, criterion="alo").fit(X, LABELS)


def test_an_estimator_pickled_without_a_criterion_still_fits():
    old = PenalizedClassifier(lam=0.1)
    del old.criterion, old.noise_variance, old.class_weight, old.multi_class
    assert old.multi_class == "ovr"
    assert clone(pickle.loads(pickle.dumps(old))).fit(X, LABELS).lam_.tolist() == [0.1] * 3
