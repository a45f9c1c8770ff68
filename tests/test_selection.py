"""Cross-validation against scikit-learn and against folds refitted by hand."""

import pickle
import subprocess
import sys

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model, model_selection, pipeline, preprocessing

import penopt as po
from penopt.selection import leave_one_out, read_splits

rng = np.random.default_rng(0)
X = rng.normal(size=(47, 6)) * [1, 2, 5, 0.5, 1, 1] + 3
y = X[:, :3] @ [1.5, -1.0, 0.2] + rng.normal(size=47)
labels = y > np.quantile(y, 0.7)
LAMS = np.array([0.01, 1.0, 0.1, 0.3, 3.0])


def listed(splits):
    return [(train.tolist(), test.tolist()) for train, test in splits]


@pytest.mark.parametrize("folds", [2, 5, 7])
def test_a_number_of_folds_splits_as_scikit_learn_does(folds):
    assert listed(read_splits(folds, X, y)) == listed(model_selection.KFold(folds).split(X))
    theirs = model_selection.StratifiedKFold(folds).split(X, labels)
    assert listed(read_splits(folds, X, labels, stratify=True)) == listed(theirs)


def test_groups_stay_together():
    groups = np.array(list("abcdefg"))[np.arange(47) % 7]
    for cv, folds in ((3, 3), ("loo", 7), (model_selection.GroupKFold(4), 4)):
        splits = read_splits(cv, X, y, groups)
        assert len(splits) == folds
        assert sorted(np.concatenate([test for _, test in splits])) == list(range(47))
        assert all(set(groups[train]).isdisjoint(groups[test]) for train, test in splits)


@pytest.mark.parametrize("size, window, gap", [(None, None, 0), (4, 10, 2), (1, None, 3)])
def test_walk_forward(size, window, gap):
    theirs = model_selection.TimeSeriesSplit(4, test_size=size, max_train_size=window, gap=gap)
    assert listed(po.WalkForward(4, size, window, gap).split(X)) == listed(theirs.split(X))


def test_lasso_matches_lassocv():
    theirs = linear_model.LassoCV(alphas=LAMS, cv=5, tol=1e-13).fit(X, y)
    result, order = po.Problem(X, y).cross_validate(lam=LAMS), np.argsort(-LAMS)
    losses = theirs.mse_path_.T / 2
    assert result.fold_loss[:, order] == pytest.approx(losses)
    assert result.se[order] == pytest.approx(losses.std(axis=0, ddof=1) / np.sqrt(5))
    assert result.strength_min == theirs.alpha_
    assert result.best.coef == pytest.approx(theirs.coef_)
    assert result.to_frame()["mean"].to_numpy()[order] == pytest.approx(losses.mean(axis=0))


def test_scaling_is_learnt_inside_each_fold():
    scaled = pipeline.make_pipeline(
        preprocessing.StandardScaler(), linear_model.Lasso(0.3, tol=1e-13)
    )
    cv = po.WalkForward(3)
    theirs = model_selection.cross_val_score(scaled, X, y, cv=cv, scoring="neg_mean_squared_error")
    for matrix in (X, sparse.csr_array(X), pd.DataFrame(X)):
        result = po.Problem(matrix, y, standardize=True).cross_validate(cv, lam=[0.3])
        assert result.fold_loss[:, 0] == pytest.approx(-theirs / 2)


@pytest.mark.parametrize("over", ["lam", "r"])
def test_one_standard_error_rule(over):
    result = po.Problem(X, y).cross_validate(over=over, rule="1se", size=30)
    within = result.grid[result.mean <= result.mean.min() + result.se[result.mean.argmin()]]
    assert result.best.strength == (within.max() if over == "lam" else within.min())
    assert result.best.form == over and result.strength_1se != result.strength_min
    assert "1se (best)" in repr(pickle.loads(pickle.dumps(result)))


CASES = {
    "l0": ({"penalty": po.L0()}, {"r": [1, 3]}, y, lambda y, eta: (y - eta) ** 2 / 2),
    "lq": ({"penalty": po.Lq(0.5)}, {"lam": [0.1]}, y, lambda y, eta: (y - eta) ** 2 / 2),
    "custom": ({"penalty": po.Custom(cp.norm2)}, {"r": [1]}, y, lambda y, eta: (y - eta) ** 2 / 2),
    "logistic": (
        {"loss": po.Logistic()}, {"lam": [0.05, 0.01]}, labels,
        lambda y, eta: np.logaddexp(0, eta) - y * eta,
    ),
    "bounded median": (
        {"loss": po.Quantile(0.5), "constraints": [po.Bounds(0)]}, {"lam": [0.05]}, y,
        lambda y, eta: np.abs(y - eta) / 2,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_weighted_folds_match_a_loop(name):
    parts, grid, target, loss = CASES[name]
    ((over, strengths),), weights = grid.items(), 0.5 + np.arange(47) % 3
    result = po.Problem(X, target, sample_weight=weights, **parts).cross_validate(2, **grid)
    splitter = model_selection.StratifiedKFold if name == "logistic" else model_selection.KFold
    for found, (train, test) in zip(result.fold_loss, splitter(2).split(X, target), strict=True):
        problem = po.Problem(X[train], target[train], sample_weight=weights[train], **parts)
        etas = [problem.solve(**{over: at}).predict(X[test]) for at in strengths]
        means = [np.average(loss(target[test], eta), weights=weights[test]) for eta in etas]
        assert found == pytest.approx(means)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, np.arange(12.0) % 4], ids=["plain", "weighted"])
@pytest.mark.parametrize("p", [4, 11, 30])
def test_ridge_leave_one_out_formula_matches_refitting(p, weights, intercept):
    A, factors = np.random.default_rng(p).normal(size=(12, p)) + 1, np.linspace(0.5, 2, p)
    problem = po.Problem(
        A, y[:12], po.Ridge(factors), 3 * po.Squared(), intercept=intercept, sample_weight=weights
    )
    assert leave_one_out.ridge_losses(problem, LAMS) is not None
    quick, slow = (problem.cross_validate(cv, lam=LAMS) for cv in ("loo", 12))
    assert quick.fold_loss == pytest.approx(slow.fold_loss, rel=1e-8)
    assert quick.mean == pytest.approx(slow.mean)


def test_leave_one_out_refits_where_the_formula_fails():
    lonely = np.column_stack([X[:12], np.arange(12) == 0])  # row 0 has leverage 1
    for problem, lam in (
        (po.Problem(lonely, y[:12], po.Ridge()), 0.0),
        (po.Problem(X[:12], y[:12], po.Ridge(), standardize=True), 0.1),
    ):
        quick, slow = (problem.cross_validate(cv, lam=[lam]) for cv in ("loo", 12))
        assert quick.mean == pytest.approx(slow.mean)


def test_a_strength_with_no_solution_in_a_fold_is_never_chosen():
    problem = po.Problem(X, y, constraints=[po.Bounds(0.1)])
    result = problem.cross_validate(r=[0.1, 2.0])
    assert result.mean[0] == np.inf and result.best.strength == 2
    with pytest.raises(po.InfeasibleError, match="fold"):
        problem.cross_validate(r=[0.1])


def test_workers_give_the_serial_answer():
    from distributed import Client

    problem = po.Problem(X, y, po.Custom(lambda beta: cp.norm1(beta)))
    serial = problem.cross_validate(2, lam=[0.1]).fold_loss
    with joblib.parallel_config(backend="threading"):
        assert problem.cross_validate(2, lam=[0.1], n_jobs=2).fold_loss == pytest.approx(serial)
    with Client(processes=False, dashboard_address=None), joblib.parallel_config(backend="dask"):
        assert problem.cross_validate(2, lam=[0.1]).fold_loss == pytest.approx(serial)


def test_a_serial_run_imports_neither_joblib_nor_scikit_learn():
    code = (
        "import sys, numpy, penopt; penopt.Problem(numpy.eye(6), range(6)).cross_validate(size=3);"
        "sys.exit('joblib' in sys.modules or 'sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "options, message",
    [
        ({"cv": 1}, "at least 2"), ({"cv": 48}, "only 47"), ({"cv": "five"}, "number of folds"),
        ({"cv": 2.5}, "number of folds"), ({"cv": iter([])}, "no splits"),
        ({"cv": [([0, 1], [1, 2])]}, "row 1"), ({"cv": [([0], [47])]}, "0 to 46"),
        ({"cv": [([], [1])]}, "empty"), ({"cv": [1, 2]}, "not a pair"),
        ({"cv": po.WalkForward(5, 10)}, "Lower n_splits"), ({"groups": [1, 2]}, "one label"),
        ({"cv": po.WalkForward(1), "rule": "1se"}, "two splits"), ({"rule": "max"}, "rule"),
        ({"over": "delta"}, "over"), ({"over": "lam", "r": [1]}, "needs its grid"),
        ({"lam": [1], "r": [1]}, "only one"), ({"n_jobs": 0}, "n_jobs"), ({"lam": [-1]}, "lam"),
    ],
)  # fmt: skip
def test_bad_options(options, message):
    with pytest.raises(po.InputError, match=message):
        po.Problem(X, y).cross_validate(**options)
