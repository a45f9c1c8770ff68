"""lam_max against its definition: the steepest fall of the loss per unit of Ω, from β = 0."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import brentq

import penopt as po

P = 12
GROUPS = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]
OVERLAPPING = [*GROUPS, [3, 4]]


def groups(d, members):
    return sum(len(group) ** 0.5 * cp.norm2(d[group]) for group in members)


# Each penalty, and its slope at 0 along d.
PENALTIES = {
    "elastic net": (po.ElasticNet(0.5), lambda d: cp.norm1(d) / 2),
    "fused": (po.FusedLasso(), lambda d: cp.norm1(d) + cp.tv(d)),
    "group, ridge": (po.GroupLasso(GROUPS) + po.Ridge(), lambda d: groups(d, GROUPS)),
    "overlap, ridge": (
        po.Ridge() + po.GroupLasso(OVERLAPPING),
        lambda d: groups(d, OVERLAPPING),
    ),
    "max": (po.LInf(), cp.norm_inf),
}
CONSTRAINTS = {
    "free": ((), lambda d: []),
    "positive": (po.Bounds(0), lambda d: [d >= 0]),
    "sum": (po.LinearConstraint(np.ones(P), 0, 0), lambda d: [cp.sum(d) == 0]),
}


def loss_and_slope(name, X, y, d):
    """Return the loss, and its derivative along d at the best constant."""
    if name == "quantile":
        level, change = np.quantile(y, 0.3, method="inverted_cdf"), X @ d + cp.Variable()
        on = y == level
        kinks = cp.sum(cp.maximum(0.7 * change[on], -0.3 * change[on]))
        return po.Quantile(0.3), (((y < level) - 0.3)[~on] @ change[~on] + kinks) / len(y)
    loss, errors, width = po.Squared(), y.mean() - y, y.std() / 2
    if name == "huber":
        level = brentq(lambda c: np.clip(c - y, -width, width).sum(), y.min(), y.max(), xtol=1e-14)
        loss, errors = po.Huber(width), np.clip(level - y, -width, width)
    if name == "square root":
        loss, errors = po.SquareRoot(), errors / y.std()
    return loss, errors @ X / len(y) @ d


def steepest_fall(slope, rules, unit):
    problem = cp.Problem(cp.Minimize(slope / unit), rules)
    problem.solve("CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)
    return -unit * problem.value


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("loss_name", ["squared", "huber", "quantile", "square root"])
@pytest.mark.parametrize("penalty_name", PENALTIES)
@pytest.mark.parametrize(("scale", "tied"), [(1.0, True), (1e5, False)])
def test_lam_max_is_the_steepest_fall(penalty_name, loss_name, constraint, scale, tied):
    rng, d = np.random.default_rng(1), cp.Variable(P)
    X = rng.normal(size=(31, P))
    y = X[:, 0] + X[:, 1] + rng.normal(size=31)
    y = scale * (np.round(y) if tied else y)
    (penalty, rise), (rules, cone) = PENALTIES[penalty_name], CONSTRAINTS[constraint]
    loss, slope = loss_and_slope(loss_name, X, y, d)
    unit = scale if loss_name in ("squared", "huber") else 1.0
    expected = steepest_fall(slope, [rise(d) <= 1, *cone(d)], unit)
    found = po.Problem(X, y, penalty, loss, constraints=rules).lam_max
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_a_knot_or_a_jump_just_below_lam_max(seed):
    rng, d = np.random.default_rng(seed), cp.Variable(30)
    X = 1.0 * (rng.normal(size=(15, 30)) > 0.5)
    y = X[:, 0] + X[:, 1] + rng.normal(size=15)
    loss, slope = loss_and_slope("huber", X, y, d)
    expected = steepest_fall(slope, [cp.norm1(d) + cp.tv(d) <= 1], 1.0)
    assert po.Problem(X, y, po.FusedLasso(), loss).lam_max == pytest.approx(expected, rel=1e-6)


def test_only_zero_is_feasible_at_r_zero():
    X = np.random.default_rng(0).normal(size=(9, P))
    problem = po.Problem(X, X[:, 0], loss=po.SquareRoot(), constraints=po.Bounds(0))
    assert problem.solve(r=0).unique


@pytest.mark.parametrize("scale", [1e-3, 1.0])
def test_a_penalty_with_a_domain_gives_no_wrong_lam_max(scale):
    X = np.random.default_rng(0).normal(size=(30, 6))
    y = scale * (X[:, 0] - X[:, 1])
    expected = (X.T @ (y - y.mean())).max() / 30
    apart = po.Problem(X, y, po.Custom(cp.norm1), constraints=po.Bounds(0))
    assert apart.lam_max == pytest.approx(expected, rel=1e-6)
    found = po.Problem(X, y, po.Custom(lambda b: (cp.sum(b), [b >= 0]))).lam_max
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scale", [1e-5, 1e-3, 1.0, 1e3])
def test_a_penalty_that_is_least_away_from_zero(scale, seed):
    X = np.random.default_rng(seed).normal(size=(30, 6))
    y = scale * (X[:, 0] - X[:, 1])
    errors = X.sum(axis=1) - y
    expected = np.abs(X.T @ (errors - errors.mean())).max() / 30
    problem = po.Problem(X, y, po.Custom(lambda b: cp.norm1(b - 1)))
    assert problem.lam_max == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("ridge", [po.Ridge(), po.GeneralizedRidge(np.eye(P)), po.Lq(1.5)])
def test_a_smooth_term_does_not_move_lam_max_however_large_y_is(ridge):
    rng, d = np.random.default_rng(0), cp.Variable(P)
    X, y = rng.normal(size=(31, P)), 1e10 * rng.normal(size=31)
    slope = loss_and_slope("squared", X, y, d)[1]
    expected = steepest_fall(slope, [groups(d, OVERLAPPING) <= 1], 1e10)
    found = po.Problem(X, y, po.GroupLasso(OVERLAPPING) + ridge).lam_max
    assert found == pytest.approx(expected, rel=1e-6)
