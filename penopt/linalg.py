"""Solvers for the positive semidefinite systems of Newton steps."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from penopt.arrays import EPS, Array, Matrix, dense, is_sparse
from penopt.errors import InputError

Solve: TypeAlias = Callable[[Array], Array]

_ALWAYS_DENSE = 400
_LARGEST_FACTORED = 10_000
_LARGEST_PRODUCT = 10_000_000
_LARGEST_UNTHREADED = 120  # OpenBLAS factors a matrix this small on the calling thread


def cholesky_solver(matrix: Array) -> Solve:
    """Factor a positive semidefinite matrix.

    The diagonal is raised by a few roundings, in place, so a singular system gives a long step
    along its null space where the right-hand side has a component there, and none elsewhere.
    """
    blas, lapack = _routines()
    size = len(matrix)
    diagonal = matrix.diagonal()
    shift = np.where(diagonal > 0, diagonal * (4 * EPS), EPS)
    while True:
        matrix.flat[:: size + 1] += shift
        if size <= _LARGEST_UNTHREADED:
            factor, failed = lapack.dpotrf(matrix.T, lower=1, clean=0)
            if not failed:
                return lambda right: lapack.dpotrs(factor, right, lower=1)[0]
        else:  # NumPy factors and SciPy substitutes: two busy thread pools slow each other down
            with contextlib.suppress(np.linalg.LinAlgError):
                upper = np.linalg.cholesky(matrix.T).T
                return lambda right: blas.dtrsv(upper, blas.dtrsv(upper, right, trans=1))
        if not np.isfinite(matrix).all():
            raise np.linalg.LinAlgError("the matrix is not finite")
        shift *= 30 + size


class ShrinkingSystem:
    """Solves with a principal submatrix of H that loses a few rows at a time.

    Holding a few variables at zero through a Schur complement costs two substitutions each,
    which for a large H is far less than a new factorization.
    """

    def __init__(self, matrix: Array, rank: int) -> None:
        self.matrix, self.rank = matrix, rank
        self.kept = self._factored = np.arange(len(matrix))
        self._alive = np.ones(len(matrix), dtype=bool)
        self._solve: Solve | None = None
        self._held: list[int] = []  # positions within the factored rows
        self._columns: list[Array] = []

    def solve(self, right: Array) -> Array:
        """Return x with (Hx)ⱼ = rightⱼ on the kept rows, and xⱼ = 0 on the others."""
        rows = self._factored
        if self._solve is None:
            rows = self._factored = self.kept
            whole = len(rows) == len(self.matrix)
            part = self.matrix if whole else self.matrix.take(rows, axis=0).take(rows, axis=1)
            self._solve, self._held, self._columns = cholesky_solver(part), [], []
        self._right, self._last = right, np.zeros(len(right))
        if not self._held:
            self._last[rows] = self._solve(right[rows])
            return self._last.copy()
        solution, columns = self._solve((right * self._alive)[rows]), np.array(self._columns)
        solution -= cholesky_solver(columns[:, self._held])(solution[self._held]) @ columns
        solution[self._held] = 0.0
        self._last[rows] = solution
        return self._last.copy()

    def drop(self, rows: Array) -> None:
        self._alive[rows] = False
        self.kept, size = self._alive.nonzero()[0], len(self._factored)
        cheap = _LARGEST_UNTHREADED < size <= self.rank and 25 * len(rows) < size
        if self._solve is None or not cheap or 8 * len(self._held) > size:
            self._solve = None
            return
        for position in np.searchsorted(self._factored, rows).tolist():
            self._held.append(position)
            self._columns.append(self._solve(np.eye(1, size, position)[0]))

    def refresh(self) -> bool:
        """Factor anew, and say so, if the Schur complement spoilt the last solution."""
        if not self._held:
            return False
        residual = (self.matrix @ self._last - self._right)[self.kept]
        root = np.sqrt(self.matrix.diagonal())
        if np.all(np.abs(residual) <= 16 * EPS * (root @ np.abs(self._last)) * root[self.kept]):
            return False
        self._solve = None
        return True


@functools.cache
def _routines() -> tuple[Any, Any]:
    from scipy.linalg import blas, lapack

    return blas, lapack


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


def require_little_fill(matrix: Matrix) -> None:
    """Refuse sparse data whose XᵀX would fill the memory once factored."""
    if not is_sparse(matrix) or matrix.shape[1] <= _LARGEST_FACTORED:
        return
    products = float(np.sum(np.bincount(matrix.indices).astype(float) ** 2))
    if products > _LARGEST_PRODUCT:
        raise InputError(
            f"This penalty, loss or constraint needs a factorization of XᵀX, which here has up to "
            f"{products:,.0f} entries; the limit is {_LARGEST_PRODUCT:,} beyond "
            f"{_LARGEST_FACTORED:,} columns. Use fewer columns, or a lasso, group or SLOPE "
            "penalty with no constraints but bounds."
        )


def null_basis(matrix: Array) -> Array:
    """Return an orthonormal basis of the null space, as columns."""
    wide = matrix.shape[0] < matrix.shape[1]
    _, singular, right = np.linalg.svd(matrix, full_matrices=wide)
    rank = np.count_nonzero(singular > 4 * EPS * max(matrix.shape) * singular.max(initial=0.0))
    basis = right[rank:].T
    return basis * (np.abs(basis) > 16 * EPS)  # a column of zeros gives an exact unit vector


def _square(rows: Matrix, weights: Array | None) -> Matrix:
    return rows if weights is None else rows.T @ (rows * weights[:, None])
