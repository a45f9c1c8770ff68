"""What is particular to each loss: domains, separation, and the quantile staircase."""

import numpy as np
import pytest
from samples import regression
from scipy.optimize import linprog

import penopt as po


@pytest.mark.parametrize(
    ("loss", "y", "cause"),
    [
        (po.Logistic(), [0, 1, 2], "2 at row 2"),
        (po.Logistic(), [-1, 1, 1], "labels 0 and 1"),
        (po.Poisson(), [1, -3, 0], "-3 at row 1"),
    ],
)
def test_labels_outside_the_domain(loss, y, cause):
    with pytest.raises(po.InputError, match=cause):
        po.Problem(np.eye(3), y, po.Lasso(), loss)


@pytest.mark.parametrize("solver", ["auto", "scs"])
@pytest.mark.parametrize("tied", [False, True], ids=["complete", "quasi-complete"])
def test_separable_data_has_no_unpenalized_minimizer(solver, tied):
    X = regression()[0] - 1.0
    y = 1.0 * (X[:, 0] > 0)
    if tied:
        X[:20, 0] = 0.0
    problem = po.Problem(X, y, po.Lasso(), po.Logistic())
    with pytest.raises(po.UnboundedError, match="No minimizer exists"):
        problem.solve(lam=0, solver=solver)
    assert problem.r_max == np.inf
    assert problem.solve(r=60.0, solver=solver).r == pytest.approx(60.0, rel=1e-9)


def test_an_unpenalized_column_that_separates_is_found_at_any_lam():
    X = regression()[0]
    problem = po.Problem(X, X[:, 0] > 1, po.Lasso([0, 1, 1, 1, 1, 1, 1]), po.Logistic())
    with pytest.raises(po.UnboundedError):
        problem.solve(lam=0.1)


@pytest.mark.parametrize("loss", [po.Logistic(), po.Poisson()])
def test_an_all_zero_response_sends_the_intercept_off(loss):
    with pytest.raises(po.UnboundedError):
        po.Problem(regression()[0], np.zeros(41), po.Ridge(), loss).solve(lam=1.0)


def test_bounds_restore_a_minimizer_on_separable_data():
    X = regression()[0]
    problem = po.Problem(X, X[:, 0] > 1, loss=po.Logistic(), constraints=po.Bounds(-2, 2))
    assert problem.solve(lam=0).coef[0] == 2.0


def least_pinball(X, y, tau, r):
    """The Ivanov problem as a linear program over (β⁺, β⁻, b₀, e⁺, e⁻)."""
    n, p = X.shape
    cost = np.r_[np.zeros(2 * p + 1), np.full(n, tau / n), np.full(n, (1 - tau) / n)]
    rows = np.hstack([X, -X, np.ones((n, 1)), np.eye(n), -np.eye(n)])
    bounds = [(0, None)] * (2 * p) + [(None, None)] + [(0, None)] * (2 * n)
    return linprog(cost, [np.r_[np.ones(2 * p), np.zeros(2 * n + 1)]], [r], rows, y, bounds).fun


def test_quantile_staircase_matches_the_slopes_of_a_linear_program():
    X, y = regression(n=21, p=4)
    problem = po.Problem(X, y, po.Lasso(), po.Quantile(0.3))
    lam, steps = 0.9 * problem.lam_max, 0
    while lam > 0:
        r = float(problem.r_for(lam))
        tread = problem.lam_for(r)
        left, here, right = (least_pinball(X, y, 0.3, r + h) for h in (-1e-5, 0, 1e-5))
        assert tread.lo < lam < tread.hi
        assert tuple(tread) == pytest.approx(
            ((here - right) / 1e-5, (left - here) / 1e-5), abs=1e-8
        )
        assert problem.solve(lam=lam).lam == pytest.approx(tread.lo, abs=1e-12)
        riser = problem.r_for(tread.hi)
        assert riser.lo < riser.hi == pytest.approx(r)
        middle = (riser.lo + riser.hi) / 2
        assert float(problem.lam_for(middle)) == pytest.approx(tread.hi, rel=1e-9)
        assert problem.solve(r=middle).loss == pytest.approx(least_pinball(X, y, 0.3, middle))
        assert not problem.solve(lam=tread.hi).unique
        lam, steps = tread.lo * (1 - 1e-4), steps + 1
    assert steps > 4


def test_square_root_loss_is_the_squared_loss_at_lam_times_sigma():
    X, y = regression()
    fit = po.Problem(X, y, loss=po.SquareRoot()).solve(lam=0.1)
    assert po.Problem(X, y).solve(lam=0.1 * fit.loss).coef == pytest.approx(fit.coef, abs=1e-11)


def test_predict_mean_gives_probabilities():
    X, y = regression(loss="logistic")
    fit = po.Problem(X, y, loss=po.Logistic()).solve(lam=0.01)
    assert fit.predict_mean(X).mean() == pytest.approx(y.mean())


def test_a_tiny_budget_on_the_first_step_of_the_staircase():
    problem = po.Problem(*regression(), po.Lasso(), po.Quantile(0.3))
    fit = problem.solve(r=1e-8)
    assert (fit.r, fit.lam) == pytest.approx((1e-8, problem.lam_max), rel=1e-7)
