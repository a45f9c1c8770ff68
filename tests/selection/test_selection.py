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
from sklearn import linear_model, metrics, model_selection, pipeline, preprocessing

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
    assert leave_one_out.ridge_errors(problem.model, LAMS) is not None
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
        ({"scoring": "accuracy"}, "'auc', 'misclassification', 'mae'"),
        ({"scoring": "auc"}, "labels 0 and 1"), ({"scoring": lambda y, p: np.nan}, "NaN"),
        ({"scoring": lambda y, p: y - p}, "one number"),
    ],
)  # fmt: skip
def test_bad_options(options, message):
    with pytest.raises(po.InputError, match=message):
        po.Problem(X, y).cross_validate(**options)


def fold_predictions(target, lams, weights=None, splitter=model_selection.KFold, **parts):
    """Yield each of three folds' test rows with the predicted means at each λ."""
    for train, test in splitter(3).split(X, target > target.mean()):
        kept = None if weights is None else weights[train]
        problem = po.Problem(X[train], target[train], sample_weight=kept, **parts)
        yield test, [problem.solve(lam=lam).predict_mean(X[test]) for lam in lams]


def test_poisson_folds_are_scored_by_half_the_deviance():
    counts = np.random.default_rng(1).poisson(np.exp(3 + (y - y.mean()) / 3)).astype(float)
    result = po.Problem(X, counts, loss=2 * po.Poisson()).cross_validate(3, lam=LAMS)
    deviances = [
        [metrics.mean_poisson_deviance(counts[test], rates) for rates in predicted]
        for test, predicted in fold_predictions(counts, LAMS, loss=2 * po.Poisson())
    ]
    assert result.fold_loss == pytest.approx(np.array(deviances))
    assert result.se == pytest.approx(np.std(deviances, axis=0, ddof=1) / np.sqrt(3))


def error_rate(y, probability, sample_weight):
    return metrics.zero_one_loss(y, probability > 0.5, sample_weight=sample_weight)


@pytest.mark.parametrize("weights", [None, np.arange(47.0) % 4], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "scoring, peer, pick",
    [
        ("auc", metrics.roc_auc_score, np.max),
        ("misclassification", error_rate, np.min),
        ("mae", metrics.mean_absolute_error, np.min),
        (metrics.brier_score_loss, metrics.brier_score_loss, np.min),
        (metrics.r2_score, metrics.r2_score, np.max),
        (metrics.roc_auc_score, metrics.roc_auc_score, np.max),
    ],
)
def test_scores_are_scikit_learns(scoring, peer, pick, weights):
    problem = po.Problem(X, labels, loss=po.Logistic(), sample_weight=weights)
    result, each = problem.cross_validate(3, lam=LAMS, scoring=scoring), np.ones(47)
    each = each if weights is None else weights
    folds = fold_predictions(
        labels, LAMS, weights, model_selection.StratifiedKFold, loss=po.Logistic()
    )
    expected = np.array(
        [[peer(labels[test], p, sample_weight=each[test]) for p in found] for test, found in folds]
    )
    assert result.fold_loss == pytest.approx(expected)
    means = expected.mean(axis=0)
    assert result.best.strength == LAMS[np.isclose(means, pick(means))].max()
    assert (
        result.strength_1se == LAMS[abs(means - pick(means)) <= result.se[result.index_min]].max()
    )


def test_a_proportion_scores_as_its_positive_and_negative_rows():
    shares = np.random.default_rng(2).integers(0, 5, 47) / 4
    for scoring, peer in (("auc", metrics.roc_auc_score), ("misclassification", error_rate)):
        found = po.Problem(X, shares).cross_validate(3, lam=[0.01], scoring=scoring).fold_loss
        for score, (test, [p]) in zip(found, fold_predictions(shares, [0.01]), strict=True):
            both, sides = np.r_[shares[test], 1 - shares[test]], np.repeat([1, 0], len(test))
            assert score == pytest.approx(peer(sides, np.r_[p, p], sample_weight=both))


def test_ridge_leave_one_out_takes_a_score():
    problem = po.Problem(X, y, po.Ridge(), sample_weight=np.arange(47) % 3)
    quick, slow = (problem.cross_validate(cv, lam=LAMS, scoring="mae") for cv in ("loo", 47))
    assert quick.mean == pytest.approx(slow.mean)


def test_a_score_that_a_fold_cannot_have_is_refused():
    problem = po.Problem(X, labels, loss=po.Logistic(), sample_weight=np.ones(47))
    with pytest.raises(po.InputError, match="both classes"):
        problem.cross_validate("loo", lam=[0.1], scoring="auc")
    with pytest.raises(po.InputError, match="sample_weight"):
        problem.cross_validate(lam=[0.1], scoring=lambda y, prediction: 0.0)


Z, noise = np.split(np.random.default_rng(3).normal(size=(90, 5)), [4], axis=1)
noise, two = noise[:, 0], Z[:, 0] + Z[:, 1]
BEYOND_THE_USUAL_GRID = {
    "ridge, raw columns": (Z * [1e4, 1e-2, 1, 1], two + 0.3 * noise, po.Ridge()),
    "ridge, collinear": (Z[:, :1] + 1e-4 * Z[:, 1:], two + 0.3 * noise, po.Ridge()),
    "elastic net, large y": (Z, 1e3 * (two + 0.3 * noise), po.ElasticNet(0.05)),
    "lasso, a huge useless column": (Z * [1, 1, 1e7, 1], two + 0.3 * noise, po.Lasso()),
    "lasso, a dominant effect": (Z, 1e4 * Z[:, 2] + two + 0.3 * noise, po.Lasso()),
    "subsets, a dominant effect": (Z, 1e4 * Z[:, 2] + two + 0.3 * noise, po.L0()),
    "heavy smoothing": (np.eye(90), np.arange(90) / 30 + noise,
                        po.GeneralizedRidge(np.diff(np.eye(90), 2, axis=0))),
}  # fmt: skip


@pytest.mark.parametrize("size", [10, 40])
@pytest.mark.parametrize("name", BEYOND_THE_USUAL_GRID)
def test_a_default_grid_does_as_well_as_a_vast_one(name, size):
    problem = po.Problem(*BEYOND_THE_USUAL_GRID[name])
    folds = model_selection.KFold(3, shuffle=True, random_state=0)
    lams = np.logspace(-3, 5, 17) if name == "heavy smoothing" else np.logspace(-12, 8, 41)
    vast, default = (
        problem.cross_validate(folds, lam=lams),
        problem.cross_validate(folds, size=size),
    )
    assert default.mean.min() <= 1.01 * vast.mean.min()
    assert np.all(np.diff(default.grid) < 0)


def test_a_grid_of_budgets_grows_too():
    problem = po.Problem(*BEYOND_THE_USUAL_GRID["lasso, a dominant effect"])
    assert problem.cross_validate(over="r", size=20).best.coef[:2] == pytest.approx(1, abs=0.15)


def test_a_ridge_path_runs_from_the_null_fit_to_least_squares():
    design, target, penalty = BEYOND_THE_USUAL_GRID["ridge, collinear"]
    path = po.Problem(design, target, penalty).path(size=5)
    least_squares = linear_model.LinearRegression(tol=0).fit(design, target)
    assert path.coef[-1] == pytest.approx(least_squares.coef_, rel=0.02, abs=100)
    assert path.loss[0] == pytest.approx(target.var() / 2, rel=0.02)


@pytest.mark.parametrize("target", [two + noise, noise], ids=["inside", "null fit"])
def test_the_lassos_grid_stays_its_path_where_growing_gains_nothing(target):
    problem = po.Problem(Z, target)
    top = np.abs(Z.T @ (target - target.mean())).max() / 90
    assert problem.cross_validate().grid == pytest.approx(np.geomspace(top, top / 1000, 100))


def test_a_grid_that_cannot_grow_says_so(monkeypatch):
    problem, path = po.Problem(Z, two), po.Problem.path

    def shallow(self, *, lam, **options):
        if min(lam) < problem.lam_max / 2000:
            raise po.NotConvergedError("too deep")
        return path(self, lam=lam, **options)

    monkeypatch.setattr(po.Problem, "path", shallow)
    with pytest.warns(UserWarning, match="beyond the grid.*too deep"):
        result = problem.cross_validate(size=5)
    assert result.best.strength == pytest.approx(problem.lam_max / 1000)


def test_the_grid_grows_past_a_best_value_that_hides_a_small_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 12)) * [*[1.0] * 11, 1e-5]
    y = X[:, 0] + 2e5 * X[:, -1] + 0.1 * rng.normal(size=100)
    problem = po.Problem(X, y)
    short = problem.cross_validate(lam=problem.path(size=20).lam)
    assert 0 < short.index_min < 19 and short.best.coef[-1] == 0
    assert problem.cross_validate(size=20).best.coef[-1] == pytest.approx(2e5, rel=0.02)


@pytest.mark.parametrize("scoring", [None, "auc", "misclassification"])
def test_proportions_are_weighted_rows_of_zeros_and_ones(scoring):
    from scipy.special import xlogy
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    X, trials = rng.normal(size=(40, 3)), rng.integers(1, 9, 40)
    share = rng.binomial(trials, 1 / (1 + np.exp(-X[:, 0]))) / trials
    rows, labels, counts = (
        np.r_[X, X],
        np.repeat([1, 0], 40),
        np.r_[share, 1 - share] * np.tile(trials, 2),
    )
    grouped = po.Problem(X, share, po.Ridge(), po.Logistic(), sample_weight=trials)
    binary = po.Problem(rows, labels, po.Ridge(), po.Logistic(), sample_weight=counts)
    truth = LogisticRegression(C=1 / (0.1 * trials.sum()), solver="newton-cg", tol=1e-12)
    truth.fit(rows, labels, counts)
    assert grouped.solve(lam=0.1).coef == pytest.approx(truth.coef_[0], abs=1e-8)

    tests = [np.arange(40) % 3 == k for k in range(3)]
    grid = {"lam": [1, 0.1, 0.01], "scoring": scoring}
    own = grouped.cross_validate([(~test, test) for test in tests], **grid)
    other = binary.cross_validate([(np.tile(~t, 2), np.tile(t, 2)) for t in tests], **grid)
    # The deviance is measured from the saturated loss, which is 0 only for zeros and ones.
    entropy = -(xlogy(share, share) + xlogy(1 - share, 1 - share)) * (scoring is None)
    saturated = np.array([[np.average(entropy[t], weights=trials[t])] for t in tests])
    assert own.fold_loss + saturated == pytest.approx(other.fold_loss)
    assert own.best.coef == pytest.approx(other.best.coef)
    assert grouped.cross_validate(3, size=5).best.coef[0] > 0.3
