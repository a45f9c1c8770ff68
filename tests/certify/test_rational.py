"""The certificate against optima that are found by enumeration, in rational arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
import raw_data

import penopt as po
from penopt.base.run import Run
from penopt.certify import refinement, scaling
from penopt.certify.primal import Exact

rational = np.vectorize(Fraction, otypes=[object])
DATA = {
    "plain": lambda: (raw_data.plain(0)[0][:, :3], raw_data.plain(0)[1]),
    "raw": lambda: (raw_data.survey(1)[0][:, :3], raw_data.survey(1)[1]),
    "timestamps": lambda: raw_data.timestamps(2),
    "twins": lambda: raw_data.near_twins(3),
    "dominated": lambda: raw_data.dominated(4),
}


def solved(A, b):
    """Gauss-Jordan elimination; None if A is singular."""
    rows = np.c_[A, b]
    for k in range(len(b)):
        if not len(candidates := np.flatnonzero(rows[k:, k])):
            return None
        rows[[k, k + candidates[0]]] = rows[[k + candidates[0], k]]
        pivot = rows[k] / rows[k, k]
        rows = rows - np.outer(rows[:, k], pivot)
        rows[k] = pivot
    return rows[:, -1]


def objective(X, y, coef, intercept, l1, l2):
    coef = rational(coef)
    residuals = rational(y) - rational(X) @ coef - Fraction(intercept)
    return residuals @ residuals / (2 * len(y)) + l1 @ abs(coef) + l2 * (coef @ coef) / 2


def optimum(X, y, l1, l2):
    """The elastic net is least at the stationary point of one of its signed supports."""
    X, y, n = rational(X), rational(y), len(y)
    Z = X - X.sum(0) / n
    gram, moments, values = Z.T @ Z / n, Z.T @ y / n, []
    for signs in itertools.product((0, 1, -1), repeat=X.shape[1]):
        on, coef = np.flatnonzero(signs), rational(np.zeros(X.shape[1]))
        hessian = gram[np.ix_(on, on)] + l2 * np.eye(len(on), dtype=int)
        coef[on] = solved(hessian, (moments - l1 * signs)[on])
        values.append(objective(X, y, coef, (y - X @ coef).sum() / n, l1, l2))
    return min(values)


def assert_holds(fit, attained, least):
    assert fit.guarantee == "global" and fit.gap <= 1e-6
    assert Fraction(fit.lower_bound) <= least
    assert 0 <= attained - least <= Fraction(fit.gap) * attained
    assert fit.objective == pytest.approx(float(attained), rel=1e-12)


@pytest.mark.parametrize("lam", [0.0, 2.0**-40, 2.0**-7, 0.25])
@pytest.mark.parametrize("alpha", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("name", DATA)
def test_the_gap_bounds_the_true_excess(name, alpha, lam):
    X, y = DATA[name]()
    l1, l2 = rational(np.full(X.shape[1], alpha * lam)), Fraction((1 - alpha) * lam)
    fit = po.Problem(X, y, po.ElasticNet(alpha)).solve(lam=lam)
    assert_holds(fit, objective(X, y, fit.coef, fit.intercept, l1, l2), optimum(X, y, l1, l2))


def test_nearly_equal_columns_that_the_penalty_leaves_free():
    X, y = raw_data.near_twins(5)
    l1 = rational(np.array([0, 0, 0.125]))
    fit = po.Problem(X, y, po.Lasso([0, 0, 1])).solve(lam=0.125)
    assert_holds(fit, objective(X, y, fit.coef, fit.intercept, l1, 0), optimum(X, y, l1, 0))


@pytest.mark.parametrize("digits", [11, 13])
def test_past_nine_digits_no_fit_beats_its_bound(digits):
    """Whether it is returned or travels with the error, a fit states a true bound."""
    X, y = raw_data.near_twins(6, digits)
    try:
        fit = po.Problem(X, y).solve(lam=0)
    except po.NotConvergedError as error:
        fit = error.fit
    none = rational(np.zeros(3))
    attained, least = objective(X, y, fit.coef, fit.intercept, none, 0), optimum(X, y, none, 0)
    assert Fraction(fit.lower_bound) <= least and attained - least <= Fraction(fit.gap) * attained


@pytest.mark.parametrize("name", DATA)
def test_certify_never_understates_the_excess_of_another_answer(name):
    X, y = DATA[name]()
    problem, l1 = po.Problem(X, y), rational(np.full(X.shape[1], 2.0**-5))
    least, rng = optimum(X, y, l1, 0), np.random.default_rng(0)
    exact = problem.solve(lam=2.0**-5).coef
    for coef in (exact * (1 + 1e-4 * rng.normal(size=len(exact))), exact * (exact > 1e3)):
        intercept = (y - X @ coef).mean()
        verdict = problem.certify(coef, intercept, lam=2.0**-5)
        attained = objective(X, y, coef, intercept, l1, 0)
        assert not verdict.ok and attained - least <= Fraction(verdict.gap) * attained


@pytest.mark.parametrize("outlier", [0.0, 1e12])
def test_the_quantile_loss_against_every_vertex(outlier):
    X, y = raw_data.survey(7, n=9)
    X, y[0], lam = X[:, [0, 2]], y[0] + outlier, Fraction(1, 64)
    rows = rational(np.r_[np.c_[X, np.ones(9)], np.eye(2, 3)])
    targets = rational(np.r_[y, 0, 0])

    def value(x):
        residuals = (targets - rows @ x)[:9]
        return np.maximum(residuals / 4, -3 * residuals / 4).sum() / 9 + lam * abs(x[:2]).sum()

    vertices = (solved(rows[[*k]], targets[[*k]]) for k in itertools.combinations(range(11), 3))
    least = min(value(x) for x in vertices if x is not None)
    fit = po.Problem(X, y, loss=po.Quantile(0.25)).solve(lam=float(lam))
    assert_holds(fit, value(rational(np.r_[fit.coef, fit.intercept])), least)


@pytest.mark.parametrize("name", ["plain", "raw", "timestamps"])
def test_the_bounds_of_the_other_two_forms(name):
    """At an exact ridge solution, L is the Ivanov optimum and Ω the Morozov one."""
    X, y = DATA[name]()
    Z, centred = rational(X) - rational(X).sum(0) / len(y), rational(y) - rational(y).sum() / len(y)
    lam = Fraction(1, 8)
    coef = solved(Z.T @ Z / len(y) + lam * np.eye(3, dtype=int), Z.T @ centred / len(y))
    loss, size = ((centred - Z @ coef) ** 2).sum() / (2 * len(y)), coef @ coef / 2
    problem = po.Problem(X, y, po.Ridge())
    # A limit that is rounded up leaves an optimum no higher.
    by_r = problem.solve(r=np.nextafter(float(size), np.inf))
    by_delta = problem.solve(delta=np.nextafter(float(loss), np.inf))
    assert loss * (1 - Fraction(1e-9)) <= Fraction(by_r.lower_bound) <= loss
    assert size * (1 - Fraction(1e-6)) <= Fraction(by_delta.lower_bound) <= size


@pytest.mark.parametrize("alpha", [1.0, 0.5])
@pytest.mark.parametrize("name", DATA)
def test_the_bound_from_a_wrong_point_is_still_below_the_optimum(name, alpha):
    X, y = DATA[name]()
    problem, lam = po.Problem(X, y, po.ElasticNet(alpha)), 2.0**-5
    least = optimum(X, y, rational(np.full(X.shape[1], alpha * lam)), Fraction((1 - alpha) * lam))
    for other in (4 * lam, 64 * lam):
        fit = problem.solve(lam=other)
        point = problem.coordinates.from_data(fit.coef, fit.intercept).changed(lam=lam)
        cheap = scaling.whole(problem.model, point, Run())[1]
        careful = refinement.bound(Exact(problem.model, point), None, Run())
        assert cheap.value <= least and careful.value <= least
