"""Lq with q < 1: stationary points, labelled as local."""

import math

import numpy as np
import pytest
from scipy import sparse

import penopt as po

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 8)) + 0.5 * rng.normal(size=(60, 1))
y = X[:, :3] @ [3.0, -2.0, 1.0] + rng.normal(size=60)


def stationarity(fit, residuals, q):
    on = fit.coef != 0
    pull = fit.lam * q * np.sign(fit.coef[on]) * np.abs(fit.coef[on]) ** (q - 1)
    return np.abs(residuals @ X[:, on] / len(X) - pull).max()


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("form", [{"lam": 0.1}, {"r": 2.5}, {"delta": 0.8}], ids=str)
def test_each_form_gives_a_feasible_stationary_point(q, form):
    fit = po.Problem(X, y, po.Lq(q)).solve(**form)
    assert stationarity(fit, y - fit.predict(X), q) < 1e-8
    assert np.sum(np.abs(fit.coef) ** q) <= form.get("r", math.inf) * (1 + 1e-12)
    assert np.mean((y - fit.predict(X)) ** 2) / 2 <= form.get("delta", math.inf) * (1 + 1e-10)
    assert not fit.is_global and math.isnan(fit.gap) and "local" in repr(fit)


@pytest.mark.parametrize("q", [0.3, 0.5, 0.8])
def test_orthogonal_columns_reach_the_global_minimum(q):
    targets, grid = np.array([3.0, -1.5, 1.0, 0.6, -0.3, 0.05]), np.linspace(-4, 4, 80_001)
    problem = po.Problem(
        math.sqrt(6) * np.eye(6), math.sqrt(6) * targets, 2 * po.Lq(q), intercept=False
    )
    path = problem.path(lam=[0.01, 0.1, 0.3, 1.0])
    for lam, coef in zip(path.lam, path.coef, strict=True):
        values = (grid - targets[:, None]) ** 2 / 2 + 2 * lam * np.abs(grid) ** q
        assert coef == pytest.approx(grid[values.argmin(axis=1)], abs=1e-4)


def test_logistic_loss():
    fit = po.Problem(X, y > 0, po.Lq(0.5), po.Logistic()).solve(lam=0.02)
    assert stationarity(fit, (y > 0) - fit.predict_mean(X), 0.5) < 1e-8


def test_units_and_storage_do_not_matter():
    fit = po.Problem(X, y, po.Lq(0.5)).solve(lam=0.1)
    scaled = po.Problem(sparse.csr_array(X), 1e-6 * y, po.Lq(0.5)).solve(lam=0.1 * 1e-9)
    assert scaled.coef * 1e6 == pytest.approx(fit.coef, rel=1e-7)


def test_the_ends():
    problem = po.Problem(X, y, po.Lq(0.5))
    free = np.linalg.lstsq(X - X.mean(axis=0), y)[0]
    for form in ({"lam": 0}, {"r": 1e3}):
        assert problem.solve(**form).coef == pytest.approx(free)
    for form in ({"lam": math.inf}, {"r": 0}, {"delta": 1e3}):
        assert problem.solve(**form).predict(X) == pytest.approx(y.mean())
    assert problem.path(size=5).coef.any(axis=1).tolist()[1:] == [True] * 4
    with pytest.raises(po.InfeasibleError):
        problem.solve(delta=1e-3)


def test_questions_about_global_solutions_are_refused():
    problem = po.Problem(X, y, po.Lq(0.5))
    calls = [
        lambda: problem.lam_max, lambda: problem.r_max, lambda: problem.lam_for(1),
        lambda: problem.r_for(1), lambda: problem.certify(np.zeros(8), lam=1),
        lambda: problem.to_cvxpy(r=1), problem.cross_check, problem.knots,
    ]  # fmt: skip
    for call in calls:
        with pytest.raises(po.InputError, match="not convex"):
            call()
