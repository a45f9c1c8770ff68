"""Reading a user's linear operator."""

import numpy as np
import pylops
import pytest
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import penopt as po


def shift(size, dtype=float):
    return sparse.diags_array([1.0, 0.5], offsets=[0, 1], shape=(size, size)).astype(dtype)


@pytest.mark.parametrize("size", [20, 1200])
def test_bad_operators_are_refused_with_the_remedy(size):
    A, y = shift(size), np.ones(size)
    remedies = {
        "flipped kernel": LinearOperator(A.shape, A.dot, A.dot),
        "Give the operator an rmatvec": LinearOperator(A.shape, A.dot),
        "Stack the real and imaginary parts": aslinearoperator(shift(size, complex) * 1j),
        "not finite": aslinearoperator(A * np.nan),
    }
    for remedy, operator in remedies.items():
        with pytest.raises(po.InputError, match=remedy):
            po.Problem(operator, y)
        with pytest.raises(po.InputError, match=remedy):
            po.Problem(A, y, po.GeneralizedRidge(operator))
    with pytest.raises(po.InputError, match="Stack the real and imaginary parts"):
        po.Problem(aslinearoperator(A), y * 1j)


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
@pytest.mark.parametrize("wrap", [aslinearoperator, pylops.MatrixMult])
def test_a_small_operator_is_cross_checked_as_its_matrix(wrap, shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    problem = po.Problem(wrap(X), y)
    assert problem.solve(lam=0.05).coef == pytest.approx(po.Problem(X, y).solve(lam=0.05).coef)
    assert problem.cross_check(lam=0.05).ok


def test_what_needs_the_entries_of_a_large_operator_says_so(tmp_path):
    problem = po.Problem(aslinearoperator(shift(1200)), np.sin(np.arange(1200)), po.Ridge())
    for call in (
        lambda: problem.cross_check(lam=0.1),
        lambda: problem.to_cvxpy(lam=0.1),
        lambda: problem.solve(lam=0.1, solver="clarabel"),
        lambda: problem.select("gcv"),
        lambda: problem.solve(lam=0.1).df,
        lambda: problem.solve(lam=0.1).leverage,
        lambda: po.export(problem, tmp_path / "large.json", lam=0.1),
    ):
        with pytest.raises(po.InputError, match="Pass a matrix"):
            call()
    assert not list(tmp_path.iterdir())
    with pytest.raises(po.NotConvergedError, match="Use a positive lam"):
        problem.solve(lam=0)
