"""lam_max, knots, the range of λ and uniqueness, where rounding could pass for movement."""

import cvxpy as cp
import numpy as np
import pytest
import raw_data
from scipy.linalg import hadamard

import penopt as po

X, Y = raw_data.plain(3)


def descent(y, coef):
    return (X - X.mean(0)).T @ (y - X @ np.full(5, coef)) / len(y)


@pytest.mark.parametrize("scale", [1.0, 1e7])
@pytest.mark.parametrize(
    ("penalty", "lower", "slope"),
    [(po.ElasticNet(0.25), 0.2, 0.4), (po.Ridge(), 0.002, 0.002)],
    ids=repr,
)
def test_lam_max_at_a_bound_that_excludes_zero(penalty, lower, slope, scale):
    problem = po.Problem(X, scale * Y, penalty, constraints=po.Bounds(lower))
    assert problem.lam_max == pytest.approx(descent(scale * Y, lower).max() / slope, rel=1e-10)


@pytest.mark.parametrize(
    "expr", [lambda b: cp.norm1(b) + 3 * cp.sum_squares(b), lambda b: 1e10 + cp.norm1(b)]
)
def test_lam_max_of_an_expression_is_that_of_its_kink(expr):
    problem = po.Problem(X, 1e7 * Y, po.Custom(expr))
    assert problem.lam_max == pytest.approx(np.abs(descent(1e7 * Y, 0)).max(), rel=1e-10)
    assert not problem.solve(lam=1.01 * problem.lam_max).coef.any()


def test_a_penalty_with_no_kink_has_no_lam_max_under_a_bound():
    problem = po.Problem(X, Y, po.Lq(4), constraints=po.Bounds(0))
    assert problem.lam_max == np.inf and np.all(np.diff(problem.path(size=4).r) > 0)


@pytest.mark.parametrize("seed", range(4))
def test_lam_max_of_a_trend_on_raw_columns(seed):
    data, y = raw_data.survey(seed)
    centred, lines = data - data.mean(0), np.vander(np.arange(6.0), 2)
    residuals = y - y.mean()
    residuals -= centred @ lines @ np.linalg.lstsq(centred @ lines, residuals)[0]
    truth = np.abs(np.cumsum(np.cumsum((centred.T @ residuals)[::-1]))[:4]).max() / len(y)
    problem = po.Problem(data, y, po.TrendFilter(2), constraints=po.Bounds(-500, 500))
    assert [problem.lam_max, problem.solve(lam=2 * truth).lam] == pytest.approx([truth] * 2)


def test_knots_many_decades_apart():
    columns = hadamard(8)[:, 1:4]
    knots = po.Problem(columns * [1, 2.0**40, 1], columns @ [5, 1, 0.5]).knots()
    assert knots.lam == pytest.approx([2.0**40, 5, 0.5, 0], rel=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_a_median_fit_stays_put_for_a_range_of_lam_from_zero(seed):
    problem = po.Problem(*raw_data.survey(seed), po.TrendFilter(2), po.Quantile(0.5))
    valid, free = problem.lam_for(problem.r_max), problem.solve(lam=0)
    assert valid.lo == 0 < valid.hi
    assert problem.solve(lam=0.99 * valid.hi).coef == pytest.approx(free.coef, rel=1e-9)
    assert problem.solve(lam=1.01 * valid.hi).r < free.r * (1 - 1e-9)


@pytest.mark.parametrize(
    ("penalty", "row", "coef"),
    [(po.Lasso(), [1, 3], [0, 2]), (po.Ridge(), [1, 3], [0.6, 1.8]), (po.Lasso(), [3, 3], None)],
    ids=repr,
)
def test_the_least_penalty_among_exact_fits(penalty, row, coef):
    fit = po.Problem([row], [6.0], penalty, intercept=False).solve(delta=0)
    assert fit.unique is (coef is not None)
    assert ("unique=False" in str(fit).replace(" ", "")) is (coef is None)
    assert coef is None or fit.coef == pytest.approx(coef)


def test_a_constant_column_can_slide_between_its_neighbour_and_zero():
    problem = po.Problem(np.c_[X[:, 0], np.full(50, 3.0)], Y, po.FusedLasso(1.0))
    assert problem.solve(lam=0.1).unique is False
    assert po.Problem(X[:, :2], Y, po.FusedLasso(1.0)).solve(lam=0.1).unique is True


@pytest.mark.parametrize("seed", range(6))
def test_groups_that_all_tie_on_the_simplex(seed):
    """Ω is 1 wherever each group is even, so the null fit is that of the groups' means."""
    data, y = raw_data.plain(seed)
    groups, spread = (
        [[0, 1], [2, 3], [4]],
        np.array([[0.5, 0.5, 0, 0, 0], [0, 0, 0.5, 0.5, 0], [0, 0, 0, 0, 1]]),
    )

    def simplex(p):
        return [po.Bounds(0), po.LinearConstraint(np.ones(p), 1, 1)]

    shares = po.Problem(data @ spread.T, y, constraints=simplex(3)).solve(lam=0).coef
    null = po.Problem(data, y, po.GroupLasso(groups), constraints=simplex(5)).solve(lam=np.inf)
    assert null.coef == pytest.approx(shares @ spread, abs=1e-8) and null.r == pytest.approx(1)


def test_lam_max_at_bounds_too_small_to_show_in_the_penalty():
    sizes = 100.0 ** np.arange(5)
    lower = 0.1 / sizes
    problem = po.Problem(X * sizes, Y, po.Ridge(), constraints=po.Bounds(lower, 30 * lower))
    assert np.array_equal(problem.solve(lam=np.inf).coef, lower)
    assert problem.lam_max == pytest.approx((descent(Y, 0.1) * sizes / lower).max())
