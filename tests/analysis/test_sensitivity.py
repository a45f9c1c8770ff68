"""Degrees of freedom, derivatives and refits, against finite differences and other packages."""

import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from reference import dataset, expected, needs_reference, relative_error, table
from samples import LOSSES, PENALTIES, P, regression
from scipy import sparse

import penopt as po

N, STEP = 16, 1e-5
FACED = [name for name in PENALTIES if name != "not compiled"]
LIMITS = [po.Bounds(-0.4, 0.6), po.LinearConstraint(np.ones(P), upper=0.5)]
SETTINGS = {
    "plain": {},
    "limited": {"constraints": LIMITS, "standardize": True, "sample_weight": np.arange(N) % 4},
}


def check_by_differences(X, y, penalty, loss=None, lam=0.15, **options):
    def solve(y, lam):
        return po.Problem(X, y, penalty, loss, **options).solve(lam=lam)

    fit = solve(y, lam)
    slope = (solve(y, lam + STEP).coef - solve(y, lam - STEP).coef) / (2 * STEP)
    np.testing.assert_allclose(fit.dcoef_dlam, slope, atol=1e-6 * (1 + np.abs(slope).max()))
    towards = np.where(y > 0.5, -STEP, STEP) / 10  # stays within the domain of every loss
    moved = [solve(y + step, lam).predict_mean(X) for step in np.diag(towards)]
    leverage = np.diag(moved - fit.predict_mean(X)) / towards
    np.testing.assert_allclose(fit.leverage, leverage, atol=1e-5)
    assert fit.df == pytest.approx(leverage.sum() - options.get("intercept", True), abs=1e-4)


@pytest.mark.parametrize("penalty", FACED)
def test_every_face_matches_finite_differences(penalty):
    check_by_differences(*regression(N), PENALTIES[penalty][0])


@pytest.mark.parametrize("penalty", ["elastic net", "fused", "slope"])
def test_constraints_weights_and_standardizing(penalty):
    check_by_differences(*regression(N), PENALTIES[penalty][0], lam=0.03, **SETTINGS["limited"])


@pytest.mark.parametrize("loss", ["logistic", "poisson", "huber"])
def test_smooth_losses(loss):
    X, y = regression(N, loss=loss)
    check_by_differences(X, y, PENALTIES["group"][0], LOSSES[loss][0], lam=0.04)


@pytest.mark.parametrize("penalty", [po.Ridge(), po.ElasticNet(0.001)])
def test_wide_and_sparse_data(penalty):
    X, y = regression(8, 400)
    check_by_differences(sparse.csc_array(X * (X > 1)), y, penalty, lam=1.0)


@pytest.mark.parametrize("penalty", FACED)
def test_all_forms_and_paths_agree(penalty):
    problem = po.Problem(*regression(), PENALTIES[penalty][0], standardize=True)
    fit = problem.solve(lam=0.15)
    others = problem.solve(r=fit.r), problem.solve(delta=fit.loss), problem.path(lam=[1, 0.15])[1]
    for other in others:
        assert other.df == pytest.approx(fit.df, abs=1e-7)
        np.testing.assert_allclose(other.dcoef_dlam, fit.dcoef_dlam, atol=1e-7)
    free = problem.penalty.null_space(P).shape[1]
    assert problem.solve(lam=np.inf).df == pytest.approx(free)
    assert problem.solve(lam=0).df == P


def differences(case, size):
    if case["kind"] != "fused2d":
        return po.TrendFilter(case["difference_order"])
    rows, columns = (np.eye(side) for side in table(case["data"]).shape)
    across, down = np.diff(columns, axis=0), np.diff(rows, axis=0)
    return po.GeneralizedLasso(np.r_[np.kron(rows, across), np.kron(down, columns)])


@needs_reference
@pytest.mark.parametrize("case", expected("genlasso_df")["cases"])
def test_genlasso(case):
    if regress := case["kind"] == "regression":
        X, y = dataset(case)
    else:
        frame = table(case["data"])
        y = np.ravel(frame[case["target"]] if case.get("target") else frame).astype(float)
        X = np.eye(len(y))
    for design in (X, sparse.csc_array(X)):
        problem = po.Problem(design, y, differences(case, len(y)), intercept=regress)
        assert problem.solve(lam=case["lam"] / len(y)).df == case["df"]


@needs_reference
@pytest.mark.parametrize("case", expected("glmnet_relaxed")["cases"])
def test_glmnet_relaxed(case):
    X, y = dataset(case)
    loss = {"gaussian": po.Squared(), "binomial": po.Logistic()}[case["family"]]
    weights = 1 + np.arange(len(y)) % 3 if case["weighted"] else None
    problem = po.Problem(X, y, loss=loss, standardize=case["standardize"], sample_weight=weights)
    refit = problem.solve(lam=case["lambda"]).refit()
    assert np.flatnonzero(refit.coef).tolist() == case["support_index"]
    assert relative_error(refit.coef, case["refit"]["coef"]) < 1e-12
    assert refit.intercept == pytest.approx(case["refit"]["intercept"], rel=1e-12)


@pytest.mark.parametrize("penalty", ["fused", "slope", "trend", "group"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_refit_is_least_squares_on_the_face(penalty, setting):
    (X, y), options = regression(N), SETTINGS[setting]
    problem = po.Problem(X, y, PENALTIES[penalty][0], **options)
    fit, weights = problem.solve(lam=0.15), options.get("sample_weight", np.ones(N))
    # The fits to slightly different responses span the face.
    nudges = STEP * np.random.default_rng(0).normal(size=(P, N))
    nearby = [po.Problem(X, y + e, problem.penalty, **options).solve(lam=0.15).coef for e in nudges]
    _, singular, right = np.linalg.svd(nearby - fit.coef)
    b, level = cp.Variable(P), cp.Variable()
    rules = [row @ (b - fit.coef) == 0 for row in right[singular < 1e-12]]
    rules += [b >= -0.4, b <= 0.6, cp.sum(b) <= 0.5] if options else []
    truth = cp.Problem(cp.Minimize(weights @ (X @ b + level - y) ** 2 / 2 / weights.sum()), rules)
    assert fit.refit().loss == pytest.approx(truth.solve("CLARABEL"), rel=1e-6)


def test_duplicate_columns_count_once():
    X, y = regression()
    fit = po.Problem(X, y, po.Lasso([0, 0, 1, 1, 1, 1, 1])).solve(lam=0.2)
    twice = po.Problem(np.c_[X[:, 0], X], y, po.Lasso([0, 0, 0, 1, 1, 1, 1, 1])).solve(lam=0.2)
    assert twice.df == fit.df == np.count_nonzero(fit.coef)
    np.testing.assert_allclose(twice.leverage, fit.leverage)
    with pytest.raises(po.InputError, match="dependent"):
        _ = twice.dcoef_dlam


@pytest.mark.parametrize("intercept", [False, True])
def test_a_long_signal_needs_no_dense_matrix(intercept):
    size = 20_000
    y = np.repeat([0.0, 2.0, 1.0, 3.0], size // 4) + np.random.default_rng(0).normal(size=size)
    problem = po.Problem(sparse.eye_array(size), y, po.TrendFilter(1), intercept=intercept)
    fit = problem.solve(lam=1 / size)
    tracemalloc.start()
    df, peak = fit.df, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert df == 1 + np.count_nonzero(np.diff(fit.coef)) - intercept
    assert peak < 1000 * size


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"penalty": PENALTIES["not compiled"][0]}, "face"),
        ({"constraints": lambda b: [cp.norm2(b) <= 1]}, "not linear"),
        ({"loss": po.Quantile()}, "second derivatives"),
        ({"penalty": po.L0()}, "not convex"),
        ({"penalty": po.Lq(0.5)}, "not convex"),
    ],
)
def test_refusals(parts, message):
    problem = po.Problem(*regression(), **parts)
    for ask in (lambda: problem.solve(lam=0.1).df, lambda: problem.select("alo")):
        with pytest.raises(po.InputError, match=message):
            ask()


def test_a_pickled_fit_holds_no_data():
    fit = po.Problem(*regression(2000)).solve(lam=0.1)
    assert fit.leverage.sum() == pytest.approx(fit.df + 1)
    assert len(saved := pickle.dumps(fit)) < 2000
    with pytest.raises(po.InputError, match="training data"):
        pickle.loads(saved).refit()
