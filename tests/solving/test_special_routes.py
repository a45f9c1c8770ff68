"""Bounds, non-smooth losses, trend filters and norms with ridge, at sizes that have own routes."""

import cvxpy as cp
import numpy as np
import pytest
from samples import LOSSES, by_hand, lasso_violation
from scipy import optimize, sparse

import penopt as po
from penopt.native.splitting import Splitting
from penopt.testing import check_penalty


def data(n, p, loss="squared"):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + 0.5
    eta = X[:, 10:20].sum(axis=1) - 2 * X[:, 40:45].sum(axis=1)
    y = eta + 2 * rng.normal(size=n)
    return X, 1.0 * (y > np.median(y)) if loss == "logistic" else y


def assert_as_good_as_by_hand(X, y, fit, penalty, loss, constraints=lambda b: []):
    best, _ = by_hand(X, y, penalty, LOSSES[loss][1], fit.strength, constraints)
    own = LOSSES[loss][1](y, cp.Constant(fit.predict(X))) + fit.strength * penalty(fit.coef)
    assert own.value == pytest.approx(best, rel=1e-7)


@pytest.fixture
def no_splitting(monkeypatch):
    monkeypatch.delattr(Splitting, "solve")


@pytest.fixture
def only_the_finish(monkeypatch):
    monkeypatch.delattr(Splitting, "_minimize")


@pytest.mark.usefixtures("no_splitting")
@pytest.mark.parametrize("loss", ["squared", "logistic", "huber"])
@pytest.mark.parametrize(("lower", "upper"), [(0, np.inf), (-0.2, 0.3), (0.001, 0.3)])
def test_the_elastic_net_within_bounds(lower, upper, loss):
    X, y = data(60, 200, loss)
    problem = po.Problem(
        X, y, po.ElasticNet(0.9), LOSSES[loss][0], constraints=po.Bounds(lower, upper)
    )
    fit = problem.solve(lam=0.03)
    assert lower <= fit.coef.min() and fit.coef.max() <= upper
    assert np.count_nonzero(fit.coef == max(lower, 0)) > 20  # exactly, not nearly
    assert_as_good_as_by_hand(
        X, y, fit, lambda b: 0.9 * cp.norm1(b) + 0.05 * cp.sum_squares(b), loss,
        lambda b: [b >= lower, b <= min(upper, 100)],
    )  # fmt: skip


@pytest.mark.usefixtures("only_the_finish")
@pytest.mark.parametrize("shape", [(300, 50), (60, 400)])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array])
def test_the_quantile_lasso_equals_its_linear_program(shape, convert):
    (n, p), (X, y) = shape, data(*shape)
    fit = po.Problem(convert(X), y, loss=po.Quantile(0.3)).solve(lam=0.02)
    costs = np.r_[np.full(2 * p, 0.02), 0, 0, np.full(n, 0.3 / n), np.full(n, 0.7 / n)]
    rows = np.c_[X, -X, np.ones(n), -np.ones(n), np.eye(n), -np.eye(n)]
    vertex = optimize.linprog(costs, A_eq=rows, b_eq=y).x
    assert fit.coef == pytest.approx(vertex[:p] - vertex[p : 2 * p], abs=1e-8)
    assert np.array_equal(fit.coef == 0, vertex[:p] == vertex[p : 2 * p])


@pytest.mark.usefixtures("only_the_finish")
@pytest.mark.parametrize("share", [0.7, 0.1])
def test_the_square_root_lasso_up_to_interpolation(share):
    X, y = data(60, 400)
    problem = po.Problem(X, y, loss=po.SquareRoot())
    fit = problem.solve(lam=share * problem.lam_max)
    assert (fit.loss < 1e-12) == (share == 0.1)
    assert_as_good_as_by_hand(X, y, fit, cp.norm1, "square root")
    if share == 0.7:
        assert lasso_violation(X, y, fit, fit.strength * fit.loss) < 1e-11


@pytest.mark.usefixtures("no_splitting")
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array])
def test_a_trend_filter_under_a_wide_design(order, loss, convert):
    X, y = data(80, 600, loss)
    problem = po.Problem(convert(X), y, 2 * po.TrendFilter(order), LOSSES[loss][0])
    fit = problem.solve(lam=0.02 * problem.lam_max)
    # The multipliers of the differences are running sums of the pull on the coefficients.
    sums = X.T @ (y - fit.predict_mean(X)) / len(y) / (2 * fit.strength)
    for _ in range(order):
        sums, last = -np.cumsum(sums)[:-1], np.sum(sums)
        assert abs(last) < 1e-8
    jumps = np.diff(fit.coef, order)
    knots = np.abs(jumps) > 1e-13
    assert 0 < knots.sum() < 80 and np.abs(sums).max() < 1 + 1e-7
    assert sums[knots] == pytest.approx(np.sign(jumps[knots]), abs=1e-7)


@pytest.mark.parametrize("below", [1e-4, 1e-6, 0.0])
def test_a_generalized_lasso_just_below_lam_max(below):
    y = 1000 + 100 * np.random.default_rng(0).normal(size=100).cumsum() / 5
    D, polynomial = np.diff(np.eye(100), 3, axis=0), np.polynomial.Polynomial.fit
    residual = y - polynomial(np.arange(100), y, 2)(np.arange(100))
    top = np.abs(residual.cumsum().cumsum().cumsum()).max() / 100
    fit = po.Problem(np.eye(100), y, po.GeneralizedLasso(D), intercept=False).solve(
        lam=top * (1 - below)
    )
    assert fit.coef == pytest.approx(y - residual, abs=1e-7 + 1e3 * below)


GROUPS = np.arange(120).reshape(-1, 4).tolist()
NORMS = {
    "group": (
        po.GroupLasso(GROUPS),
        lambda b: 2 * cp.sum(cp.norm(cp.reshape(b, (30, 4), order="C"), axis=1)),
    ),
    "slope": (
        po.Slope(np.repeat([2.0, 1.0], [20, 100])),
        lambda b: cp.norm1(b) + cp.sum_largest(cp.abs(b), 20),
    ),
    "total variation": (po.TrendFilter(1), cp.tv),
    "max": (po.LInf(), cp.norm_inf),
}


@pytest.mark.usefixtures("no_splitting")
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("name", NORMS)
def test_a_norm_plus_ridge(name, loss):
    (X, y), (norm, written) = data(50, 120, loss), NORMS[name]
    fit = po.Problem(X, y, 0.5 * po.Ridge() + norm, LOSSES[loss][0]).solve(lam=0.02)
    assert fit.unique
    assert_as_good_as_by_hand(X, y, fit, lambda b: written(b) + cp.sum_squares(b) / 4, loss)


@pytest.mark.parametrize(
    "norm", [po.GroupLasso([[0, 1], [2, 3, 4]]), po.Slope([3, 2, 2, 1, 1, 0]), po.TrendFilter(1)]
)
def test_a_norm_plus_ridge_obeys_the_laws(norm):
    assert {"prox", "face", "conjugate"} <= set(check_penalty(2 * (norm + 0.3 * po.Ridge()), 6))


def test_slope_too_large_for_a_conic_model_is_refused():
    X, y = data(20, 2000)
    problem = po.Problem(X, y, po.Slope(np.linspace(2, 1, 2000)), constraints=po.Bounds(0.001))
    with pytest.raises(po.InputError, match="limit is 1,000,000"):
        problem.solve(lam=0.1, solver="scs")


def test_slopes_prox_of_a_long_vector():
    v, weights = np.random.default_rng(0).normal(size=3000), np.linspace(3, 1, 3000)
    order = np.argsort(-np.abs(v))
    for step in (0.1, 0.9, 5.0):
        sizes = optimize.isotonic_regression(np.abs(v)[order] - step * weights, increasing=False).x
        expected = np.sign(v[order]) * np.maximum(sizes, 0)
        assert po.Slope(weights).prox(v, step)[order] == pytest.approx(expected, abs=1e-14)
