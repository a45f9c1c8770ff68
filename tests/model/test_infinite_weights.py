"""An infinite penalty weight gives the problem without its column."""

import numpy as np
import pytest
from samples import regression
from scipy import sparse
from sklearn.linear_model import Lasso, lars_path

import penopt as po

X, y = regression()
INF = np.inf
W = np.array([1.0, INF, 0.5, 2.0, INF, 1.0, 3.0])
KEPT = np.isfinite(W)
PAIRS = {
    "lasso": (po.Lasso(W), po.Lasso(W[KEPT])),
    "ridge": (po.Ridge(W), po.Ridge(W[KEPT])),
    "sum": (2 * po.ElasticNet(0.3, W) + po.Ridge(), 2 * po.ElasticNet(0.3, W[KEPT]) + po.Ridge()),
    "group": (
        po.GroupLasso([[0, 2], [1, 4], [3, 5, 6]], [1, INF, 2]),
        po.GroupLasso([[0, 1], [2, 3, 4]], [1, 2]),
    ),
    "overlapping": (
        po.GroupLasso([[0, 1, 2], [1, 4], [2, 3, 5, 6]], [1, INF, 2]),
        po.GroupLasso([[0, 1], [1, 2, 3, 4]], [1, 2]),
    ),
    "with a norm": (po.Lasso(W) + po.LInf(), po.Lasso(W[KEPT]) + po.LInf()),
}


def assert_same(fit, truth):
    assert not fit.coef[..., ~KEPT].any()
    assert fit.coef[..., KEPT] == pytest.approx(truth.coef, abs=1e-7)
    assert fit.intercept == pytest.approx(truth.intercept, abs=1e-7)
    assert fit.r == pytest.approx(truth.r, abs=1e-7)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("name", PAIRS)
def test_every_form_and_derived_value_is_that_of_the_other_columns(name, standardize, tmp_path):
    problem = po.Problem(X, y, PAIRS[name][0], standardize=standardize)
    truth = po.Problem(X[:, KEPT], y, PAIRS[name][1], standardize=standardize)
    best = truth.solve(lam=0.05)
    for form in ({"lam": 0.05}, {"lam": 0}, {"r": best.r}, {"delta": best.loss}):
        assert_same(fit := problem.solve(**form), truth.solve(**form))
        assert fit.unique
    assert (problem.lam_max, problem.r_max) == pytest.approx((truth.lam_max, truth.r_max))
    assert_same(problem.path(lam=[0.3, 0.01]), truth.path(lam=[0.3, 0.01]))
    grid = {"cv": 2, "lam": [0.05]}
    assert problem.cross_validate(**grid).mean == pytest.approx(truth.cross_validate(**grid).mean)
    assert problem.cross_check(lam=0.05).verdict == "agree"
    plain = problem.to_cvxpy(lam=0.05)
    assert plain.problem.solve("CLARABEL") == pytest.approx(best.objective, rel=1e-6)
    po.export(problem, tmp_path / "f.json", lam=0.05)
    assert_same(fixture := po.load_fixture(tmp_path / "f.json"), best)
    assert fixture.verify(fixture.coef, fixture.intercept)
    assert fixture.verify(fixture.coef + 0.01 * ~KEPT, fixture.intercept).infeasibility > 1e-4


@pytest.mark.parametrize("matrix", [np.asarray, sparse.csr_array])
def test_the_adaptive_lasso_is_a_lasso_on_rescaled_columns(matrix):
    first = np.abs(po.Problem(X, y).solve(lam=0.2).coef)
    assert 0 < np.count_nonzero(first) < len(first)
    with np.errstate(divide="ignore"):
        problem = po.Problem(matrix(X), y, po.Lasso(1 / first))
    fit, truth = problem.solve(lam=0.05), Lasso(0.05, tol=1e-14).fit(X * first, y)
    assert fit.coef == pytest.approx(truth.coef_ * first, abs=1e-9)
    assert fit.predict(X) == pytest.approx(truth.predict(X * first))
    assert fit.solver == po.Problem(matrix(X), y).solve(lam=0.05).solver
    knots = lars_path(((X - X.mean(0)) * first)[:, first > 0], y - y.mean(), method="lasso")[0]
    assert problem.knots().lam == pytest.approx(knots)


def test_constraints_cannot_use_a_column_that_is_left_out():
    def rules(p):
        return [po.LinearConstraint(np.ones(p), 5, 5), po.Bounds(lower=-0.2)]

    truth = po.Problem(X[:, KEPT], y, po.Lasso(W[KEPT]), constraints=rules(5)).solve(lam=0.05)
    for given in (rules(7), lambda b: [b.sum() == 5, b >= -0.2]):
        assert_same(po.Problem(X, y, po.Lasso(W), constraints=given).solve(lam=0.05), truth)
    for impossible in (po.Bounds(lower=0.1), po.LinearConstraint(1.0 * ~KEPT, lower=1)):
        with pytest.raises(po.InfeasibleError):
            po.Problem(X, y, po.Lasso(W), constraints=impossible).solve(lam=0.05)


def test_with_every_column_left_out_the_intercept_remains():
    problem = po.Problem(X, y, po.Lasso(np.full(7, INF)))
    for fit in (problem.solve(lam=0.1), problem.solve(r=1), problem.cross_validate(2, size=3).best):
        assert not fit.coef.any() and fit.intercept == pytest.approx(y.mean())
    assert problem.lam_max == 0


@pytest.mark.parametrize("penalty", [po.Lasso([2, INF]), 2 * po.GroupLasso([[0], [1]], [1, INF])])
def test_the_penalty_by_itself(penalty):
    assert (penalty.value(np.array([3.0, 0])), penalty.value(np.array([3.0, 1]))) == (6, INF)
    assert penalty.prox(np.array([3.0, 9.0]), 1.0) == pytest.approx([1, 0])


@pytest.mark.parametrize("weight", [-INF, np.nan])
def test_other_weights_that_are_not_finite_are_refused(weight):
    with pytest.raises(po.InputError, match="weights contains"):
        po.Lasso([1, weight])
