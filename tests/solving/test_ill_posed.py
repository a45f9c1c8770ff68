"""Ill-posed problems come out about as well as from a backward-stable QR solve."""

import numpy as np
import pytest
from reference import dataset, expected, needs_reference
from scipy.optimize import nnls

import penopt as po

MULTIPLE_OF_QR = 400
CASES = expected("tikhonov_illposed")["cases"]


def error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def stated(case):
    A, b = dataset(case)
    order = case["difference_order"]
    penalty = po.GeneralizedRidge(np.diff(np.eye(len(b)), order, axis=0)) if order else po.Ridge()
    return po.Problem(A, b, penalty, intercept=False), len(b)


@needs_reference
@pytest.mark.parametrize("case", CASES, ids=lambda c: f"{c['data']}-{c['difference_order']}")
def test_all_three_forms_match_sixty_digits(case):
    problem, n = stated(case)
    answers = [row for row in case["fixed"] if row["lam_rel"] >= 1e-14] + case["ivanov"]
    for row in answers + [case["discrepancy"]] * (case["discrepancy"]["lam"] is not None):
        allowed = MULTIPLE_OF_QR * row["float64_rel_error"]
        lam, r, delta = row["lam"] / n, row["seminorm"] ** 2 / 2, row["residual_norm"] ** 2 / n / 2
        assert error(problem.solve(lam=lam).coef, row["x"]) <= allowed
        for limit in ({"r": r}, {"delta": delta}):
            # The limit is itself rounded, which moves λ where the frontier is nearly flat.
            [(name, value)] = limit.items()
            ends = [problem.solve(**{name: value * (1 + k * 2e-15)}).coef for k in (-1, 1)]
            found = problem.solve(**limit).coef
            assert error(found, row["x"]) <= allowed + error(*ends)


def heat(n):
    """The inverse heat equation, by the midpoint rule, with 1% noise."""
    t = (np.arange(n) + 0.5) / n
    lag = np.maximum(t[:, None] - t + 0.5 / n, 1e-6)
    A = lag**-1.5 * np.exp(-0.25 / lag) / (2 * n * np.sqrt(np.pi))
    b = A @ np.exp(-((10 * t - 2) ** 2))
    return A, b + 0.01 * b.std() * np.random.default_rng(0).normal(size=n)


@pytest.mark.parametrize("order", [1, 2])
def test_smoothing_a_heat_source_matches_stacked_least_squares(order):
    (A, b), L = heat(48), np.diff(np.eye(48), order, axis=0)
    truth = np.linalg.lstsq(np.r_[A, np.sqrt(48e-6) * L], np.r_[b, np.zeros(len(L))])[0]
    problem = po.Problem(A, b, po.GeneralizedRidge(L), intercept=False)
    fit = problem.solve(lam=1e-6)
    assert error(fit.coef, truth) < 1e-10
    assert error(problem.solve(r=fit.r).coef, truth) < 1e-9
    assert error(problem.solve(delta=fit.loss).coef, truth) < 1e-9


def test_a_non_negative_heat_source_matches_nnls():
    A, b = heat(200)
    truth = nnls(np.r_[A, np.sqrt(200e-7) * np.eye(200)], np.r_[b, np.zeros(200)])[0]
    problem = po.Problem(A, b, po.Ridge(), intercept=False, constraints=po.Bounds(0))
    assert error(problem.solve(lam=1e-7).coef, truth) < 1e-9
