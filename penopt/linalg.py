"""Solvers for the positive semidefinite systems of Newton steps."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from penopt.arrays import EPS, Array, Matrix, dense, is_sparse

Solve: TypeAlias = Callable[[Array], Array]

_ALWAYS_DENSE = 400


def cholesky_solver(matrix: Array) -> Solve:
    """Factor a positive semidefinite matrix, which is overwritten.

    The diagonal is raised by a few roundings, so a singular system gives a long step along
    its null space where the right-hand side has a component there, and none where it has not.
    """
    # NumPy factors and SciPy only substitutes: their two thread pools slow each other down.
    from scipy.linalg.blas import dtrsv

    size = len(matrix)
    diagonal = np.einsum("ii->i", matrix)
    shift = np.where(diagonal > 0, diagonal, 1.0) * (4 * EPS)
    while True:
        diagonal += shift
        try:
            upper = np.linalg.cholesky(matrix).T
            break
        except np.linalg.LinAlgError:
            if not np.isfinite(diagonal).all():
                raise
            shift *= 30 + size
    return lambda right: dtrsv(upper, dtrsv(upper, right, trans=1), overwrite_x=1)


def conjugate_gradients(
    product: Solve, right: Array, diagonal: Array, reduction: float, limit: int
) -> Array:
    """Solve approximately with Jacobi-preconditioned conjugate gradients."""
    from scipy.sparse.linalg import LinearOperator, cg

    root = np.sqrt(diagonal)
    operator = LinearOperator((len(right),) * 2, lambda v: product(v / root) / root, dtype=float)
    with np.errstate(all="ignore"):  # a singular system may break down; callers test the step
        return np.nan_to_num(cg(operator, right / root, rtol=reduction, maxiter=limit)[0] / root)


def normal_solver(diagonal: Array, parts: Sequence[tuple[Matrix, Array | None]]) -> Solve:
    """Factor diag(diagonal) + Σ Aᵀ diag(w) A over the parts (A, w); (A, None) adds A itself.

    A large system stays sparse, with its few dense rows handled by the Woodbury identity.
    """
    size = len(diagonal)
    parts = [(rows, None) if w is None else (rows[w != 0], w[w != 0]) for rows, w in parts]
    thick = [(rows, w) for rows, w in parts if not is_sparse(rows)]
    if size <= _ALWAYS_DENSE or 2 * sum(len(rows) for rows, _ in thick) >= size:
        return cholesky_solver(np.diag(diagonal) + sum(dense(_square(*part)) for part in parts))

    from scipy import sparse
    from scipy.sparse.linalg import splu

    thin = sparse.diags_array(diagonal)
    for part in parts:
        if is_sparse(part[0]):
            thin = thin + _square(*part)
    thin = thin + sparse.diags_array(16 * EPS * thin.diagonal())
    factor = splu(thin.tocsc(), diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    if not any(len(rows) for rows, _ in thick):
        return factor.solve
    rows = np.vstack([rows for rows, _ in thick])
    weights = np.concatenate([w for _, w in thick if w is not None])
    solved = factor.solve(rows.T)
    capacitance = np.diag(1 / weights) + rows @ solved

    def solve(right: Array) -> Array:
        first = factor.solve(right)
        return first - solved @ np.linalg.solve(capacitance, rows @ first)

    return solve


def null_basis(matrix: Array) -> Array:
    """Return an orthonormal basis of the null space, as columns."""
    wide = matrix.shape[0] < matrix.shape[1]
    _, singular, right = np.linalg.svd(matrix, full_matrices=wide)
    rank = np.count_nonzero(singular > 4 * EPS * max(matrix.shape) * singular.max(initial=0.0))
    return right[rank:].T


def _square(rows: Matrix, weights: Array | None) -> Matrix:
    return rows if weights is None else rows.T @ (rows * weights[:, None])
