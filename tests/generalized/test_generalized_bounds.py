"""Generalized regression's lower bound on hard columns, against exact rational arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import penopt as po
from penopt.generalized import alpha_max

rational = np.vectorize(Fraction, otypes=[object])


def solve(matrix, right):
    """Eliminate without pivoting, and return None unless the matrix is positive definite."""
    rows = np.column_stack([matrix, right])
    for k in range(len(rows)):
        if rows[k, k] <= 0:
            return None
        pivot = rows[k] / rows[k, k]
        rows = rows - np.outer(rows[:, k], pivot)
        rows[k] = pivot
    return rows[:, -1]


def exact_minimum(X, y, lam, alpha):
    """Return the least objective at the stationary points of all signed supports."""
    X, y, lam, alpha, (n, p) = rational(X), rational(y), Fraction(lam), Fraction(alpha), X.shape
    X, y = X - X.sum(axis=0) / n, y - y.sum() / n
    hessian = X.T @ X / n + lam * (1 - alpha) / 2 * np.eye(p, dtype=object)
    linear, values = X.T @ y / n, []
    if alpha > 1 and solve(hessian, linear) is None:
        return -np.inf
    for pattern in map(np.array, itertools.product((-1, 0, 1), repeat=p)):
        used = np.flatnonzero(pattern)
        block = hessian[np.ix_(used, used)]
        coef = solve(block, linear[used] - lam * alpha / 2 * pattern[used].astype(object))
        if coef is not None:
            values.append(coef @ (block @ coef - 2 * linear[used]) + lam * alpha * abs(coef).sum())
    return y @ y / n + min(values)


def columns(kind, seed=0):
    a, b, c, noise = np.random.default_rng(seed).normal(size=(4, 12))
    year = np.arange(2001.0, 2013)
    X = {
        "plain": [a, b, c],
        "scales": [1e8 * a, b, 1e-8 * c],
        "means": [1e9 + a, 1e6 + b, c],
        "cubic": [year, year**2, year**3],
        "timestamps": [1.7e9 + 1e7 * a, 1.7e9 + 1e7 * a + 60 * b, c],
        "dominant": [1e7 * a, b, c],
    }.get(kind) or [a, a + float(kind) * b, c]
    return np.column_stack(X), (1e7 if kind == "dominant" else 1) * a + b + c + 0.1 * noise


def check(X, y, lam, alpha):
    fit, truth = po.generalized_regression(X, y, lam, alpha), exact_minimum(X, y, lam, alpha)
    assert fit.lower_bound <= truth
    assert not fit.is_global or fit.objective == pytest.approx(float(truth), rel=2e-6, abs=1e-7)
    return fit


def alphas(X, lam):
    """Return values below 0, and between 1 and the limit."""
    return [-20, -0.01, *(1 + (alpha_max(X, lam) - 1) * np.array([0.5, 0.999]))]


def count_proved(kind, lams, choose):
    """Check every answer, and allow a refusal only at a tiny λ or above α = 1."""
    (X, y), proved = columns(kind), 0
    for lam in lams:
        for alpha in choose(X, lam):
            try:
                proved += check(X, y, lam, alpha).is_global
            except po.NotConvergedError:
                assert lam < 1 or alpha > 1
    return proved


@pytest.mark.parametrize("kind", ["plain", "scales", "means", "cubic", "timestamps", "1e-4"])
@pytest.mark.parametrize("lam", [1e-6, 1.0])
def test_raw_columns_get_a_true_and_tight_bound(kind, lam):
    X, y = columns(kind)
    assert all(check(X, y, lam, alpha).is_global for alpha in alphas(X, lam)[:-1])


@pytest.mark.parametrize("kind", ["dominant", "1e-7", "1e-10", "1e-13"])
def test_where_digits_run_out_the_bound_is_true_or_refused(kind):
    assert count_proved(kind, (1e-24, 1e-12, 1.0), alphas) >= 2


@pytest.mark.parametrize("kind", ["plain", "scales", "means", "dominant", "1e-4"])
def test_the_elastic_net_gets_a_true_bound(kind):
    assert count_proved(kind, (1e-12, 1.0), lambda X, lam: (0, 0.5, 1)) == 6


def test_the_elastic_net_gets_a_true_bound_on_nearly_equal_columns():
    for kind in ("cubic", "timestamps", "1e-7", "1e-10", "1e-13"):
        assert count_proved(kind, (1e-24, 1e-12, 1.0), lambda X, lam: (0, 0.5, 1)) >= 3
