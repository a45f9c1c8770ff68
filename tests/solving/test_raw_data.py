"""Well-posed problems on awkward data are solved, and obey the laws of every convex problem."""

import math

import cvxpy as cp
import numpy as np
import pytest
import raw_data
from hypothesis import given, settings
from hypothesis import strategies as st

import penopt as po

PENALTIES = {
    "lasso": lambda p: po.Lasso(),
    "elastic net": lambda p: po.ElasticNet(0.6),
    "variation": lambda p: po.TrendFilter(1),
    "chained groups": lambda p: po.GroupLasso([[j, j + 1] for j in range(p - 1)]),
    "two norms": lambda p: po.Lasso() + po.LInf(),
    "expression": lambda p: po.Custom(cp.norm1),
}
LOSSES = {"squared": po.Squared(), "huber": po.Huber(1.0), "median": po.Quantile(0.5)}


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([raw_data.survey, raw_data.timestamps, raw_data.plain]),
    st.integers(0, 999),
    st.sampled_from(sorted(PENALTIES)),
    st.sampled_from(sorted(LOSSES)),
    st.booleans(),
    st.sampled_from([0.3, 0.01]),
)
def test_the_laws_hold(data, seed, penalty, loss, standardize, share):
    X, y = data(seed)
    parts = PENALTIES[penalty](X.shape[1]), LOSSES[loss]
    problem = po.Problem(X, y, *parts, standardize=standardize)
    lam = share * problem.lam_max
    fit, null = problem.solve(lam=lam), problem.solve(lam=1.5 * problem.lam_max)
    assert null.coef == pytest.approx(problem.solve(lam=math.inf).coef, rel=1e-12, abs=0)
    assert fit.lower_bound <= fit.objective <= null.loss + lam * null.r
    assert fit.r > null.r
    assert problem.solve(r=fit.r).loss == pytest.approx(fit.loss, rel=1e-9)
    valid = problem.lam_for(fit.r)
    assert valid.lo * (1 - 1e-6) <= lam <= valid.hi * (1 + 1e-6)
    order = np.random.default_rng(seed).permutation(len(y))
    shuffled = po.Problem(X[order], y[order], *parts, standardize=standardize).solve(lam=lam)
    assert shuffled.lower_bound <= fit.objective and fit.lower_bound <= shuffled.objective


@pytest.mark.parametrize("penalty", [po.Lasso(), po.Ridge(), po.Custom(cp.norm1)], ids=repr)
@pytest.mark.parametrize("loss", ["huber", "median"])
def test_a_robust_fit_ignores_how_far_out_an_outlier_is(penalty, loss):
    X, y = raw_data.plain(1)
    near, far = (
        po.Problem(X, np.r_[outlier, y[1:]], penalty, LOSSES[loss]).solve(lam=0.04)
        for outlier in (500.0, 1e12)
    )
    assert far.coef == pytest.approx(near.coef, abs=1e-8)
    assert far.lam == pytest.approx(near.lam)


def test_a_dominant_column_does_not_hide_the_others():
    X, y = raw_data.dominated(0)
    modest = po.Problem(X, y - (1e8 - 10) * X[:, 0]).solve(lam=0.1)
    problem = po.Problem(X, y)
    for fit in (problem.solve(lam=0.1), problem.solve(delta=modest.loss)):
        assert fit.coef[1:] == pytest.approx(modest.coef[1:], abs=1e-6)


@pytest.mark.parametrize("loss", ["squared", "median"])
def test_a_cubic_in_the_year_fits_as_the_centred_one_does(loss):
    X, y = raw_data.survey(2, n=150)
    raw, centred = (np.vander(X[:, 2] - shift, 4)[:, :3] for shift in (0, 2005))
    truth = po.Problem(centred, y, loss=LOSSES[loss]).solve(lam=0).loss
    problem = po.Problem(raw, y, loss=LOSSES[loss], constraints=po.Bounds(-1e12, 1e12))
    assert problem.solve(lam=0).loss == pytest.approx(truth, rel=1e-8)


@pytest.mark.parametrize("lam", [0.0, 0.2])
def test_constant_counts_are_fitted_by_their_logarithm(lam):
    fit = po.Problem(raw_data.plain(0)[0], np.full(50, 7), loss=po.Poisson()).solve(lam=lam)
    assert not fit.coef.any() and fit.intercept == pytest.approx(math.log(7), abs=1e-14)


@pytest.mark.parametrize("r", [5, 22, 35, 50, 60, 200])
def test_separated_classes_spend_the_whole_budget(r):
    """The rows at x = 0 stay tied, and the loss falls to theirs as the slope grows."""
    x, labels = np.array([[-2.0], [-1], [0], [0], [0], [1], [3]]), [0, 0, 0, 1, 1, 1, 1]
    fit = po.Problem(x, labels, loss=po.Logistic()).solve(r=r)
    assert fit.coef == pytest.approx([r], rel=1e-12)
    assert 0 <= fit.loss - math.log(27 / 4) / 7 + 1e-15 < math.exp(-r) + 2e-15


@pytest.mark.parametrize("penalty", [po.Lasso(), po.TrendFilter(2), po.LInf()], ids=repr)
@pytest.mark.parametrize("rows", [1, 3])
def test_a_lam_below_rounding_still_selects_the_least_penalty(penalty, rows):
    X, y = raw_data.plain(4, rows)
    problem = po.Problem(X, y, penalty, constraints=po.LinearConstraint(np.ones(5), 1, 1))
    coef, level = cp.Variable(5), cp.Variable()
    exact_fits = [X @ coef + level == y, cp.sum(coef) == 1]
    least = cp.Problem(cp.Minimize(penalty.expr(coef)), exact_fits).solve("CLARABEL")
    assert problem.solve(lam=1e-33).r == pytest.approx(least, abs=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_above_lam_max_the_null_fit_stands_where_coefficients_cancel(seed):
    X, y = raw_data.timestamps(seed)
    problem = po.Problem(X, y, po.TrendFilter(2), po.Quantile(0.5), intercept=False)
    null = problem.solve(lam=1.001 * problem.lam_max)
    assert null.r <= 4 * np.spacing(np.abs(null.coef).max())
