"""Least squares and its diagnostics, against NIST, exact arithmetic and closed forms."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from reference import expected, needs_reference, relative_error, table
from scipy import sparse

import penopt as po

NIST = list(expected("nist_strd")["cases"])


def nist(name):
    case = expected("nist_strd")["cases"][name]
    frame = table(case["data"])
    X, y = frame.drop(columns="y").to_numpy(float), frame["y"].to_numpy(float)
    A = X ** np.array(case["powers"]) if case["powers"] else np.column_stack([np.ones(len(y)), X])
    digits = case["correct_digits_measured_here"]["exact_solve_of_float64_design"]
    return A, y, np.array(case["coef"]), digits


def exact_solve(A, b):
    """Solve the normal equations of float64 data in rational arithmetic."""
    rational = np.vectorize(Fraction)(np.column_stack([A, b]))
    rows = rational[:, :-1].T @ rational
    for k in range(len(rows)):
        pivot = rows[k] / rows[k, k]
        rows -= np.outer(rows[:, k], pivot)
        rows[k] = pivot
    return rows[:, -1].astype(float)


@needs_reference
@pytest.mark.parametrize("name", NIST)
def test_nist_sets_are_within_a_digit_and_a_half_of_an_exact_solve(name):
    A, y, certified, digits = nist(name)
    result = po.least_squares(A, y)
    assert result.rank == A.shape[1]
    assert result.coef == pytest.approx(certified, rel=10 ** (1.5 - digits), abs=0)
    fit = po.Problem(A, y, intercept=False).solve(lam=0)
    assert fit.coef == pytest.approx(result.coef, rel=1e-14, abs=0)


@pytest.mark.parametrize("degree, n", [(2, 30), (4, 5000), (6, 30), (10, 30)])
def test_a_poor_fit_on_an_ill_conditioned_design_matches_exact_arithmetic(degree, n):
    random = np.random.default_rng(degree)
    A, b = np.vander(np.linspace(1, 9, n), degree + 1), random.normal(size=n)
    assert po.least_squares(A, b).coef == pytest.approx(exact_solve(A, b), rel=1e-12, abs=0)


@pytest.mark.parametrize("spread", [0, 2])
@pytest.mark.parametrize("n, p, rank", [(30, 6, 6), (30, 6, 4), (6, 30, 6), (6, 30, 3), (5, 5, 0)])
def test_any_shape_and_rank_gives_the_pseudo_inverse_and_the_null_space(n, p, rank, spread):
    random = np.random.default_rng(0)
    A = random.normal(size=(n, rank)) @ random.normal(size=(rank, p)) * np.logspace(0, spread, p)
    B = random.normal(size=(n, 3)) * [1, 1e-30, 0]
    result, truth = po.least_squares(A, B), np.linalg.pinv(A, rtol=1e-12) @ B
    assert result.rank == rank
    for k in range(3):
        assert relative_error(result.coef[:, k], truth[:, k]) < 1e-11
    assert result.rss == pytest.approx(np.sum((B - A @ truth) ** 2, axis=0))
    assert relative_error(po.least_squares(sparse.csr_array(A), B[:, 0]).coef, truth[:, 0]) < 1e-11
    null = result.null_space
    assert null.T @ null == pytest.approx(np.eye(p - rank), abs=1e-13)
    assert np.abs(A @ null).max(initial=0) <= 1e-13 * np.abs(A).max()


def test_duplicates_share_equally_beside_columns_in_very_different_units():
    random = np.random.default_rng(1)
    A, b = random.normal(size=(20, 3)) * [1e9, 1, 1e-9], random.normal(size=20)
    result = po.least_squares(np.column_stack([A, A[:, 0], np.zeros(20)]), b)
    first, second, third = exact_solve(A, b)
    assert result.rank == 3
    assert result.coef == pytest.approx([first / 2, second, third, first / 2, 0], rel=1e-12, abs=0)


def test_rcond_discards_weak_directions():
    A = np.array([[1, 1], [1, 1.01]])
    result = po.least_squares(A, [1, 2], rcond=0.1)
    assert result.rank == 1 and result.coef == pytest.approx(np.linalg.pinv(A, rtol=0.1) @ [1, 2])


def test_a_very_wide_matrix_is_solved_although_its_null_space_is_too_large():
    result = po.least_squares(np.ones((1, 100_000)), [5.0])
    assert result.coef == pytest.approx(np.full(100_000, 5e-5), rel=1e-14)
    with pytest.raises(po.InputError, match="null space"):
        _ = result.null_space


@pytest.mark.parametrize("shape", [(30, 5), (8, 20)])
def test_ridge_at_zero_is_the_minimum_norm_solution(shape):
    random = np.random.default_rng(2)
    X, y = random.normal(size=shape), random.normal(size=shape[0])
    X[:, 0] = X[:, 1]
    fit = po.Problem(X, y, po.Ridge()).solve(lam=0)
    assert relative_error(fit.coef, po.least_squares(X - X.mean(0), y - y.mean()).coef) < 1e-12


@pytest.mark.parametrize(
    "A, B, cause",
    [
        (np.eye(3), np.ones(2), "one row per row of A"),
        (np.eye(2), [1, np.nan], "B contains NaN"),
        ([[1, np.inf]], [1], "A contains infinity"),
        (sparse.eye_array(20_000), np.ones(20_000), "pass the limit"),
    ],
)
def test_bad_input_is_named(A, B, cause):
    with pytest.raises(po.InputError, match=cause):
        po.least_squares(A, B)


def test_variance_inflation_is_the_diagonal_of_the_inverse_correlation_matrix():
    random = np.random.default_rng(3)
    X = random.normal(size=(50, 4)) + 3 * random.normal(size=(50, 1))
    summary, correlation = po.collinearity(X * [1e-9, 1, 1e9, 1] + [0, 5, 0, 0]), np.corrcoef(X.T)
    assert (summary.rank, summary.duplicates, summary.constant) == (4, (), ())
    assert summary.vif == pytest.approx(np.linalg.inv(correlation).diagonal(), rel=1e-10)
    assert summary.condition_number == pytest.approx(np.sqrt(np.linalg.cond(correlation)))


def test_dependent_columns_are_named_and_the_others_keep_a_finite_inflation():
    a, b, c, d = np.random.default_rng(4).normal(size=(4, 12))
    frame = pd.DataFrame(
        {"celsius": a, "b": b, "kelvin": a + 273.15, "c": c, "sum": b + c, "d": d, "one": 1.0,
         "minus": -1.8 * a}
    )  # fmt: skip
    summary = po.collinearity(frame)
    assert (summary.rank, summary.duplicates, summary.constant) == (4, ((0, 2, 7),), (6,))
    assert summary.condition_number == np.inf
    assert np.flatnonzero(np.isfinite(summary.vif)).tolist() == [5]
    assert summary.vif[5] == pytest.approx(np.linalg.inv(np.corrcoef([a, b, c, d]))[3, 3])
    assert "celsius, kelvin, minus" in repr(summary)
    assert summary.to_frame().duplicate_of["kelvin"] == "celsius"
    assert po.collinearity(frame, intercept=False).duplicates == ((0, 7),)


@pytest.mark.parametrize("shape", [(12, 4), (6, 10)])
@pytest.mark.parametrize("intercept, standardize", [(True, False), (True, True), (False, True)])
def test_degrees_of_freedom_are_the_trace_of_the_hat_matrix(shape, intercept, standardize):
    X = np.random.default_rng(5).normal(size=shape) * np.arange(1, shape[1] + 1) + 2
    options = {"intercept": intercept, "standardize": standardize}
    spectrum = po.ridge_spectrum(X, **options)
    lam = spectrum.lam_for(2.5)
    hat = [
        po.Problem(X, y, po.Ridge(), **options).solve(lam=lam).predict(X) for y in np.eye(len(X))
    ]
    assert np.trace(hat) - intercept == pytest.approx(2.5, rel=1e-10)
    rank = min(shape[0] - intercept, shape[1])
    assert spectrum.degrees_of_freedom([0, lam, np.inf]) == pytest.approx([rank, 2.5, 0])
    assert (spectrum.lam_for(rank), spectrum.lam_for(0)) == (0, np.inf)
    with pytest.raises(po.InputError, match=f"between 0 and {rank}"):
        spectrum.lam_for(rank + 0.1)


@needs_reference
def test_five_degrees_of_freedom_give_the_ridge_column_of_esl_table_3_3():
    frame = table("prostate.csv")
    X, train = frame.drop(columns=["lpsa", "train"]), frame.train == 1
    X = ((X - X.mean()) / X.std())[train]
    lam = po.ridge_spectrum(X).lam_for(5)
    ridge = expected("published")["esl_table_3_3"]["columns"]["ridge"]
    assert len(X) * lam == pytest.approx(23.998907854476897, rel=1e-9)
    fit = po.Problem(X, frame.lpsa[train], po.Ridge()).solve(lam=lam)
    assert fit.coef == pytest.approx(ridge["recomputed"]["coef"], abs=1e-9)
    assert fit.coef == pytest.approx(ridge["printed"]["coef"], abs=0.0021)
