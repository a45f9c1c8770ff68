"""lam_max and the null fit of penalties that ignore some directions, against closed forms."""

import cvxpy as cp
import numpy as np
import pytest
from samples import regression

import penopt as po

X, Y = regression()
CENTRED, RESPONSE = X - X.mean(axis=0), Y - Y.mean()
TOTAL = CENTRED.sum(axis=1)
LEVEL = TOTAL @ RESPONSE / (TOTAL @ TOTAL)
SLOPE = CENTRED.T @ (RESPONSE - LEVEL * TOTAL) / len(Y)  # at the best constant coefficients


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (lambda b: cp.norm_inf(cp.diff(b)), np.abs(SLOPE.cumsum()).sum()),
        (lambda b: cp.norm_inf(cp.diff(b)) + 0 * cp.norm2(cp.pos(b)), np.abs(SLOPE.cumsum()).sum()),
        (lambda b: cp.max(b) - cp.min(b), np.abs(SLOPE).sum() / 2),
    ],
)
def test_lam_max_is_the_dual_norm_at_the_best_constant(expression, expected):
    assert po.Problem(X, Y, po.Custom(expression)).lam_max == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    "expression",
    [
        lambda b: cp.norm2(b) + cp.norm2(b[3:]) + cp.norm2(b[5:]),
        lambda b: cp.sum(cp.maximum(cp.abs(b), 2 * cp.abs(b) - 0.2)),
    ],
)
def test_the_fit_at_lam_max_is_exactly_zero(expression):
    problem = po.Problem(X, Y, po.Custom(expression))
    assert not problem.solve(lam=problem.lam_max).coef.any()


def test_weights_that_sum_to_one_are_equal_at_the_least_variation():
    p = X.shape[1]
    budget = po.LinearConstraint(np.ones(p), 1, 1)
    problem = po.Problem(X, Y, po.TrendFilter(1), constraints=budget)
    assert problem.solve(r=0).coef == pytest.approx(np.full(p, 1 / p), rel=1e-12)


def test_the_lam_max_of_several_trends_is_the_largest_of_their_own():
    responses = np.c_[Y, 3 * Y[::-1]]
    each = [po.Problem(X, y, po.TrendFilter(2)).lam_max for y in responses.T]
    assert po.Problem(X, responses, po.TrendFilter(2)).lam_max == pytest.approx(max(each), rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_least_penalty_is_found_where_timestamps_are_held_from_zero(seed):
    rng = np.random.default_rng(seed)
    start = 1.7e12 + 3e7 * rng.random(80)
    columns = np.c_[start, start + 1e3 * rng.random(80), rng.normal(size=80)]
    scales, D = columns.std(axis=0), [[1, -1, 1], [0, 0, -1]]
    problem = po.Problem(
        columns, 2 * rng.normal(size=80), po.GeneralizedLasso(D), intercept=False,
        standardize=True, constraints=po.Bounds(0.07 / scales, 2 / scales),
    )  # fmt: skip
    # The second row of D costs at least 0.07, and the first nothing at (0.07, 0.14, 0.07).
    assert problem.solve(lam=1.001 * problem.lam_max).r == pytest.approx(0.07, rel=1e-9)
    assert problem.solve(lam=0.99 * problem.lam_max).r > 0.0701


def test_an_r_at_the_least_penalty_of_a_simplex_is_met_and_one_below_it_is_not():
    simplex = [po.Bounds(0), po.LinearConstraint(np.ones(X.shape[1]), 1, 1)]
    problem = po.Problem(X, Y, constraints=simplex)
    assert problem.solve(r=1 - 3e-13).r == pytest.approx(1, abs=1e-13)
    with pytest.raises(po.InfeasibleError, match="least feasible r is 1"):
        problem.solve(r=1 - 1e-11)
