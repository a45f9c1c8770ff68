"""MCP, SCAD and a non-convex Custom, against ncvreg, closed forms and their own conditions."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from reference import dataset, expected, needs_reference, relative_error
from samples import regression
from scipy import sparse

import penopt as po
from penopt.nonconvex import continuation
from penopt.sklearn import PenalizedRegressor

X, y = regression(n=60, p=8)


def rho(kind, t, level, gamma):
    """Return the textbook's value and slope."""
    if kind is po.MCP:
        value = np.where(t < gamma * level, level * t - t**2 / (2 * gamma), gamma * level**2 / 2)
        return value, np.maximum(level - t / gamma, 0)
    middle = (2 * gamma * level * t - t**2 - level**2) / (2 * (gamma - 1))
    value = np.where(t < gamma * level, middle, (gamma + 1) * level**2 / 2)
    slope = np.where(t < level, level, np.maximum(gamma * level - t, 0) / (gamma - 1))
    return np.where(t < level, level * t, value), slope


def violation(kind, X, errors, coef, level, shares=None):
    """Return the worst violation of stationarity, for columns and errors of unit size."""
    theta = errors * (1 / len(errors) if shares is None else shares / shares.sum())
    descent, slopes = theta @ (X - X.mean(axis=0)), rho(kind, abs(coef), level, kind().gamma)[1]
    off = np.where(coef != 0, abs(descent - np.sign(coef) * slopes), abs(descent) - level)
    return max((off / X.std(axis=0)).max(), abs(theta.sum())) / errors.std()


def hard_threshold(v, step):
    return v * (v**2 > 2 * step)


@needs_reference
@pytest.mark.parametrize("case", expected("ncvreg_mcp_scad")["cases"], ids=lambda c: c["data"])
def test_ncvreg_from_its_own_arguments(case):
    arguments = (case[name] for name in ("penalty", "gamma", "alpha", "penalty_factor"))
    fit = po.conventions.ncvreg(*dataset(case), *arguments).solve(lam=case["lambda"])
    assert relative_error(fit.coef, case["coef"]) < 1e-8
    assert np.array_equal(fit.coef == 0, np.equal(case["coef"], 0))
    assert fit.intercept == pytest.approx(case["intercept"], rel=1e-8)
    assert fit.objective == pytest.approx(case["objective"], rel=1e-10)
    assert fit.r * case["lambda"] == pytest.approx(case["penalty_term"], rel=1e-8)
    assert fit.is_global and fit.guarantee == "global" and fit.gap <= 1e-10
    assert fit.lower_bound <= case["objective"]


@pytest.mark.parametrize("kind", [po.MCP, po.SCAD])
@pytest.mark.parametrize("factor", [1.0, 0.5])
def test_orthogonal_columns_reach_the_global_minimum(kind, factor):
    targets, grid = np.array([3.0, -1.5, 1.0, 0.6, -0.3, 0.05]), np.linspace(-4, 4, 80_001)
    problem = po.Problem(6**0.5 * np.eye(6), 6**0.5 * targets, factor * kind(4), intercept=False)
    path = problem.path(lam=[0.1, 1.0, 0.4, 0.1])
    for k, lam in enumerate(path.lam):
        values = (grid - targets[:, None]) ** 2 / 2 + factor * rho(kind, abs(grid), lam, 4)[0]
        assert path.coef[k] == pytest.approx(grid[values.argmin(axis=1)], abs=1e-4)
        assert path[k].is_global and path[k].lower_bound <= values.min(axis=1).sum()
        assert path[k].objective == pytest.approx(values.min(axis=1).sum(), abs=1e-7)


@pytest.mark.parametrize("kind", [po.MCP, po.SCAD])
@pytest.mark.parametrize("data", ["raw", "wide", "duplicates", "sparse", "weights"])
def test_a_path_is_stationary_on_all_columns(kind, data):
    A, b = regression(n=40, p=150 if data in ("wide", "sparse") else 12)
    rng, shares, weights = np.random.default_rng(1), None, np.ones(A.shape[1])
    if data == "raw":
        A = (A + 100) * np.logspace(-4, 4, 12)
    elif data == "duplicates":
        A[:, 6:] = A[:, :6]
    elif data == "sparse":
        A = A * (rng.random(A.shape) < 0.4)
    elif data == "weights":
        shares, weights = rng.uniform(0.1, 3, 40), np.linspace(0, 2, 12)
    stored = sparse.csc_array(A) if data == "sparse" else A
    path = po.Problem(stored, b, kind(weights=weights), sample_weight=shares).path(size=12)
    for lam, coef, intercept in zip(path.lam, path.coef, path.intercept, strict=True):
        assert violation(kind, A, b - A @ coef - intercept, coef, lam * weights, shares) < 1e-9
        assert data != "duplicates" or not np.any(coef[:6] * coef[6:])
    assert not path.coef[0, weights > 0].any() and path.coef[1].any()
    if data != "weights":
        assert path[5].guarantee == "stationary" and not path[5].is_global
        assert math.isnan(path[5].gap) and path[5].lower_bound == -math.inf


@pytest.mark.parametrize("name", ["logistic", "poisson", "huber"])
def test_smooth_losses(name):
    A, b = regression(n=120, p=8, loss=name)
    loss = {"logistic": po.Logistic(), "poisson": po.Poisson(), "huber": po.Huber(0.5)}[name]
    problem = po.Problem(A, b, po.MCP(), loss)
    fit = problem.solve(lam=(lam := 0.2 * problem.lam_max))
    errors = b - fit.predict_mean(A)
    errors = errors.clip(-0.5, 0.5) if name == "huber" else errors
    assert fit.coef.any() and violation(po.MCP, A, errors, fit.coef, lam) < 1e-9


def test_a_robust_loss_that_fits_exactly():
    A, b = regression(n=6, p=30)
    fit = po.Problem(A, b, po.SCAD(), po.Huber(0.3)).solve(lam=1e-4)
    assert fit.predict(A) == pytest.approx(b, abs=1e-9)


def test_separated_data_ends_the_default_path_and_refuses_a_solve():
    problem = po.Problem(X, X[:, 0] + X[:, 1] > 2, po.MCP(30), po.Logistic(), standardize=True)
    assert 1 < len(problem.path(size=20).lam) < 20
    with pytest.raises(po.UnboundedError, match="separate the data"):
        problem.solve(lam=1e-4)


def test_the_ends_and_lam_max():
    problem, centred = po.Problem(X, y, po.SCAD()), X - X.mean(axis=0)
    assert problem.lam_max == pytest.approx(abs(y @ centred).max() / len(y))
    path = problem.path(lam=[0, math.inf, problem.lam_max, 0.999 * problem.lam_max])
    assert path.coef[0] == pytest.approx(np.linalg.lstsq(centred, y)[0])
    assert np.count_nonzero(path.coef, axis=1).tolist() == [8, 0, 0, 1]


def test_a_solve_lies_on_the_default_path():
    problem = po.Problem(*regression(n=30, p=80), po.MCP(), standardize=True)
    path = problem.path()
    assert problem.solve(lam=path.lam[90]).coef == pytest.approx(path.coef[90], abs=1e-9)


def test_weights_by_label_and_an_infinite_one():
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    weights = pd.Series([np.inf, 0, *[1.0] * 6], frame.columns)[::-1]
    fit = po.Problem(frame, y, po.MCP(weights=weights)).solve(lam=0.2)
    rest = po.Problem(X[:, 1:], y, po.MCP(weights=[0] + [1] * 6)).solve(lam=0.2)
    assert fit.coef == pytest.approx([0, *rest.coef])


def test_cross_validation_and_the_estimator():
    best = po.Problem(X, y, po.MCP()).cross_validate(3, size=15).best
    assert best.coef[:3].all()
    estimator = PenalizedRegressor(po.MCP(), lam=best.strength).fit(X, y)
    assert pickle.loads(pickle.dumps(estimator)).coef_ == pytest.approx(best.coef)


def test_a_fixture_keeps_the_ridge_term_and_the_guarantee(tmp_path):
    problem = po.conventions.ncvreg(X, y, "SCAD", alpha=0.2)
    written = po.export(problem, tmp_path / "f.json", lam=1.0)
    fixture = po.load_fixture(tmp_path / "f.json")
    assert fixture.is_global and fixture.problem.solve(lam=1.0).coef == pytest.approx(written.coef)


def test_a_wrong_answer_is_not_returned(monkeypatch):
    monkeypatch.setattr(continuation, "minimize", lambda quadratic, shape, coef, run: coef)
    monkeypatch.setattr(continuation.Descent, "solve", lambda self, shape, start: start)
    with pytest.raises(po.NotConvergedError, match="No stationary point"):
        po.Problem(X, y, po.MCP()).solve(lam=0.1)


@pytest.mark.parametrize("kind", [po.MCP, po.SCAD])
def test_the_lower_bound_holds_from_a_wrong_point(kind, monkeypatch):
    problem = po.Problem(X * np.arange(1, 9), y, kind(30) + 0.1 * po.Ridge())
    exact, descend = problem.solve(lam=0.1), continuation.minimize
    monkeypatch.setattr(continuation, "minimize", lambda *given: 1.001 * descend(*given))
    loose = problem.solve(lam=0.1, tol=1e-2)
    assert loose.is_global and loose.lower_bound <= exact.objective < loose.objective


def test_what_does_not_apply_says_why():
    problem = po.Problem(X, y, po.MCP())
    calls = [
        lambda: problem.solve(r=1), lambda: problem.path(delta=[1]), lambda: problem.lam_for(1),
        lambda: problem.r_for(1), lambda: problem.cross_validate(over="r", size=3),
    ]  # fmt: skip
    for call in calls:
        with pytest.raises(po.InputError, match="shape moves with lam"):
            call()
    with pytest.raises(po.InputError, match="smooth loss"):
        po.Problem(X, y, po.MCP(), po.Quantile())
    with pytest.raises(po.InputError, match="gamma above 2"):
        po.SCAD(2)


def test_a_custom_count_gives_least_squares_on_its_support():
    penalty = po.Custom(value=np.count_nonzero, prox=hard_threshold, convex=False)
    fit = po.Problem(X, y, penalty).solve(lam=0.03)
    used = (X - X.mean(axis=0))[:, fit.coef != 0]
    assert fit.coef[fit.coef != 0] == pytest.approx(np.linalg.lstsq(used, y)[0], rel=1e-9)
    assert 0 < fit.r == used.shape[1] < 8 and fit.guarantee == "stationary" and not fit.is_global


@pytest.mark.parametrize("name", ["squared", "logistic"])
def test_a_custom_group_norm_reaches_the_convex_optimum(name):
    def value(beta):
        return np.linalg.norm(beta.reshape(4, 2), axis=1).sum()

    def prox(v, step):
        norms = np.linalg.norm(v.reshape(4, 2), axis=1).repeat(2)
        return v * (1 - step / np.maximum(norms, step))

    data, loss = regression(n=60, p=8, loss=name), getattr(po, name.title())()
    groups = po.GroupLasso(np.arange(8).reshape(4, 2).tolist(), np.ones(4))
    fit = po.Problem(*data, po.Custom(value=value, prox=prox, convex=False), loss).solve(lam=0.05)
    assert fit.coef == pytest.approx(po.Problem(*data, groups, loss).solve(lam=0.05).coef, abs=1e-7)


@pytest.mark.parametrize(
    "prox",
    [lambda v, t: np.sign(v) * np.maximum(abs(v) - 2 * t, 0), lambda v, t: v, lambda v, t: 0],
)
def test_a_prox_that_does_not_suit_the_value_is_refused(prox):
    penalty = po.Custom(value=lambda b: abs(b).sum(), prox=prox, convex=False)
    with pytest.raises(po.InputError, match="prox"):
        po.Problem(X, y, penalty).solve(lam=0.1)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"value": sum, "prox": max}, {"value": sum, "convex": False}, {"expr": sum, "value": sum},
     {"expr": sum, "value": sum, "prox": max, "convex": False}],
)  # fmt: skip
def test_bad_combinations_of_custom_arguments(arguments):
    with pytest.raises(po.InputError, match="expr"):
        po.Custom(**arguments)


def test_no_single_column_can_lower_the_objective_of_lq():
    A, b = regression(n=25, p=50, seed=3)
    fit = po.Problem(A, b, po.Lq(0.3)).solve(lam=0.02)
    errors = b - fit.predict(A)
    for x in (A - A.mean(axis=0)).T[fit.coef == 0]:
        slope, bend = abs(x @ errors) / 25, x @ x / 25
        t = np.linspace(0, slope / bend, 1000)
        assert np.min(bend * t**2 / 2 - slope * t + 0.02 * t**0.3) > -1e-12
