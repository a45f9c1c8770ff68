"""Penalties known only as CVXPY expressions, with or without further methods."""

import cvxpy as cp
import numpy as np
import pytest
import scs
from samples import P, regression

import penopt as po


def soft(v, step):
    return np.sign(v) * np.maximum(np.abs(v) - step, 0.0)


@pytest.mark.parametrize("scale", [1e-5, 1.0, 1e6])
@pytest.mark.parametrize("shape", [(41, P), (12, 30)])
@pytest.mark.parametrize("prox", [None, soft])
def test_an_expression_reproduces_the_lasso(prox, shape, scale):
    X, y = regression(*shape)
    known = po.Problem(X, scale * y)
    custom = po.Problem(X, scale * y, po.Custom(cp.norm1, prox))
    truth = known.solve(lam=0.1 * known.lam_max)
    assert custom.lam_max == pytest.approx(known.lam_max, rel=1e-7)
    for form in ({"lam": truth.lam}, {"r": truth.r}, {"delta": truth.loss}):
        fit = custom.solve(**form)
        assert fit.coef == pytest.approx(truth.coef, abs=1e-8 * scale)
        assert fit.lam == pytest.approx(truth.lam, rel=1e-7)
        assert fit.gap <= 1e-10


def test_the_report_says_when_the_prox_comes_from_the_expression():
    report = po.Problem(*regression(), po.Custom(lambda b: cp.pnorm(b, 3))).cross_check()
    assert report.ok
    assert "computed from the penalty's expression" in str(report)


@pytest.mark.parametrize("solver", ["auto", "fista"])
@pytest.mark.parametrize(
    "prox", [lambda v, step: soft(v, 1.001 * step), lambda v, step: v * np.nan, lambda v, step: v]
)
def test_a_wrong_prox_cannot_give_a_wrong_fit(prox, solver):
    X, y = regression()
    fit = po.Problem(X, y, po.Custom(cp.norm1, prox)).solve(lam=0.1, solver=solver)
    assert fit.coef == pytest.approx(po.Problem(X, y).solve(lam=0.1).coef, abs=1e-8)


def test_shrinking_toward_a_prior_with_a_least_value_above_zero():
    X, y = regression()
    prior = np.linspace(-1, 1, P)
    problem = po.Problem(X, y, po.Custom(lambda b: cp.norm1(b - prior) + 5))
    shifted = po.Problem(X, y - X @ prior)
    assert problem.lam_max == pytest.approx(shifted.lam_max, rel=1e-7)
    assert problem.solve(r=6).coef == pytest.approx(prior + shifted.solve(r=1).coef, abs=1e-8)
    assert problem.solve(r=5).coef == pytest.approx(prior, abs=1e-9)
    assert problem.lam_for(5).hi == np.inf
    with pytest.raises(po.InfeasibleError, match="least feasible r is 5"):
        problem.solve(r=4)


def test_a_quadratic_expression_has_no_finite_lam_max():
    X, y = regression()
    problem = po.Problem(X, y, po.Custom(lambda b: cp.sum_squares(cp.diff(b))))
    level = np.polyfit(X.sum(axis=1), y, 1)[0]
    assert problem.lam_max == np.inf
    assert problem.solve(r=0).coef == pytest.approx(np.full(P, level), abs=1e-8)


def test_a_penalty_with_its_own_variables_and_constraints():
    def huber_by_convolution(beta):
        rough, smooth = cp.Variable(P), cp.Variable(P)
        return cp.norm1(rough) + cp.sum_squares(smooth) / 2, [rough + smooth == beta]

    X, y = regression()
    problem = po.Problem(X, y, po.Custom(huber_by_convolution))
    truth = po.Problem(X, y, po.Custom(lambda b: cp.sum(cp.huber(b)) / 2)).solve(lam=0.05)
    fit = problem.solve(r=truth.r)
    assert fit.coef == pytest.approx(truth.coef, abs=1e-7)
    assert fit.lam == pytest.approx(0.05, rel=1e-6)
    assert problem.cross_check(lam=0.05).ok


def test_a_subclass_with_a_dual_norm_needs_no_conic_solve(monkeypatch):
    class Euclidean(po.Penalty):
        def expr(self, beta):
            return cp.norm2(beta)

        def value(self, beta):
            return np.linalg.norm(beta)

        def prox(self, v, step):
            return v * max(1 - step / np.linalg.norm(v), 0.0) if v.any() else v

        dual_norm = value

    X, y = regression()
    truth = po.Problem(X, y, po.GroupLasso([range(P)], [1.0]))
    monkeypatch.setattr(scs, "SCS", None)
    problem = po.Problem(X, y, Euclidean())
    assert problem.solve(r=0.5).coef == pytest.approx(truth.solve(r=0.5).coef, abs=1e-9)
    assert problem.lam_max == pytest.approx(truth.lam_max)


def test_a_subclass_that_redefines_expr_inherits_no_stale_method():
    class Doubled(po.Lasso):
        def expr(self, beta):
            return 2 * cp.norm1(beta)

    X, y = regression()
    fit = po.Problem(X, y, Doubled()).solve(lam=0.05)
    assert fit.coef == pytest.approx(po.Problem(X, y).solve(lam=0.1).coef, abs=1e-8)


@pytest.mark.parametrize(
    ("expr", "cause"),
    [
        (lambda b: cp.norm1(b) + cp.sqrt(cp.sum_squares(b)), r"offending part is Power\w*\(quad"),
        (lambda b: -cp.norm1(b), "not convex"),
        (cp.abs, "scalar"),
        (lambda b: np.linalg.norm(b), "CVXPY atoms"),
    ],
)
def test_a_bad_expression_is_explained(expr, cause):
    with pytest.raises(po.InputError, match=cause):
        po.Problem(*regression(), po.Custom(expr))


def test_projection_follows_from_the_prox():
    v = np.array([3.0, -1.0, 0.5])
    for penalty in (po.Lasso(), po.Custom(cp.norm1, soft), po.Custom(cp.norm1)):
        assert penalty.project(v, 3.0) == pytest.approx([2.5, -0.5, 0.0], abs=1e-9)
        assert np.array_equal(penalty.project(v, 5.0), v)
