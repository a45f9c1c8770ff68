"""Solvers for the positive semidefinite systems of Newton steps."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from penopt.base.arrays import EPS, Array, Matrix, Values, dense, is_sparse
from penopt.base.errors import InputError

Solve: TypeAlias = Callable[[Array], Array]

_ALWAYS_DENSE = 600
_LARGEST_CHEAP = 1500
_LARGEST_FILLED = 5000
_LARGEST_FACTORED = 10_000
_LARGEST_PRODUCT = 10_000_000
_BLOCK, _DENSE_SHARE = 2000, 0.1  # with this share of entries, dense blocks of rows are quicker
_SAMPLED_COLUMNS = 100
_LARGEST_UNTHREADED = 120  # OpenBLAS factors a matrix this small on the calling thread


def cholesky_solver(matrix: Array) -> Solve:
    """Factor a positive semidefinite matrix.

    The diagonal is raised by a few roundings, in place, so a singular system gives a long step
    along its null space where the right-hand side has a component there, and none elsewhere.
    """
    blas, lapack = _routines()
    size, diagonal = len(matrix), matrix.diagonal()
    shift = diagonal * (4 * EPS)
    while True:
        matrix.flat[:: size + 1] = diagonal + shift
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
        shift = shift * (30 + size) if shift.min() > 0 else np.where(shift > 0, shift, EPS)


class ShrinkingSystem:
    """Solves Hx = right on the rows that are not held, with x = 0 on those that are.

    Holding a few variables through a Schur complement costs two substitutions each, which for a
    large H is far less than a new factorization.
    """

    def __init__(self, matrix: Array, rank: int) -> None:
        self._matrix, self._rank, self._solve = matrix, rank, cholesky_solver(matrix)
        self.held: list[int] = []
        self._columns: list[Array] = []

    def solve(self, right: Array) -> Array:
        if not self.held:
            return self._solve(right)
        right = right.copy()
        right[self.held] = 0.0
        solution, columns = self._solve(right), np.array(self._columns)
        solution -= cholesky_solver(columns[:, self.held])(solution[self.held]) @ columns
        solution[self.held] = 0.0
        return solution

    def hold(self, rows: Array) -> bool:
        """Hold more variables at zero. False means that a new factorization is the better way."""
        size, positions = len(self._matrix), rows.tolist()
        cheap = _LARGEST_UNTHREADED < size <= self._rank and 16 * len(rows) < size
        self.held += positions
        if not cheap or 8 * len(self.held) > size:
            return False
        self._columns += [self._solve(np.eye(1, size, position)[0]) for position in positions]
        return True

    def free_rows(self) -> Array:
        return (np.bincount(self.held, minlength=len(self._matrix)) == 0).nonzero()[0]

    def is_spoilt(self, solution: Array, right: Array) -> bool:
        """Tell whether the Schur complement has cost a solution its accuracy."""
        if not self.held:
            return False
        residual, root = self._matrix @ solution - right, np.sqrt(self._matrix.diagonal())
        residual[self.held] = 0.0
        return not np.all(np.abs(residual) <= 16 * EPS * (root @ np.abs(solution)) * root)


class StiffLeastSquares:
    """Solves r = Bx + shift with Bᵀr = −slope, however unequal the sizes of B's rows are.

    With sorted rows and pivoted columns, Householder's QR is accurate in every row.
    """

    def __init__(self, matrix: Array) -> None:
        from scipy.linalg import qr

        if not np.isfinite(matrix).all():
            raise np.linalg.LinAlgError("the matrix is not finite")
        self.rows, order = len(matrix), np.argsort(-np.abs(matrix).max(axis=1, initial=0.0))
        left, self._upper, self._pivots = qr(
            matrix[order], overwrite_a=True, mode="economic", pivoting=True, check_finite=False
        )
        self._left, self._order = left, order

    def solve(self, shift: Array, slope: Array) -> tuple[Array, Array]:
        """Return x and r."""
        if not len(slope):
            return slope, shift
        trsv, gemv = _routines()[0].dtrsv, _routines()[0].dgemv  # in the BLAS that factored
        shift, x, r = shift[self._order], np.empty(len(slope)), np.empty(self.rows)
        parts = -trsv(self._upper, slope[self._pivots], trans=1)
        parts -= gemv(1.0, self._left, shift, trans=1)
        x[self._pivots] = trsv(self._upper, parts)
        r[self._order] = shift + gemv(1.0, self._left, parts)
        return x, r


@functools.cache
def _routines() -> tuple[Any, Any]:
    from scipy.linalg import blas, lapack

    return blas, lapack


def conjugate_gradients(
    product: Solve, right: Array, precondition: Solve, reduction: float, limit: int
) -> Array:
    """Solve approximately, until the residual has shrunk by the factor ``reduction``."""
    from scipy.sparse.linalg import LinearOperator, cg

    shape = (len(right),) * 2
    operator, inverse = (LinearOperator(shape, f, dtype=float) for f in (product, precondition))
    with np.errstate(all="ignore"):  # a singular system may break down; callers test the step
        return np.nan_to_num(cg(operator, right, rtol=reduction, maxiter=limit, M=inverse)[0])


def normal_solver(diagonal: Array, parts: Sequence[tuple[Matrix, Values]]) -> Solve:
    """Factor diag(diagonal) + Σ Aᵀ diag(w) A over the parts (A, w).

    (A, None) adds A itself, and (None, w) adds w to the start of the diagonal. A large system
    stays sparse, with its few dense rows handled by the Woodbury identity.
    """
    size, diagonal = len(diagonal), diagonal.copy()
    for rows, w in parts:
        if rows is None:
            diagonal[: len(w)] += w
    parts = [
        (rows, w) if w is None or w.all() else (rows[w != 0], w[w != 0])
        for rows, w in parts
        if rows is not None
    ]
    thick = [(rows, w) for rows, w in parts if not is_sparse(rows)]
    if size <= _ALWAYS_DENSE or 2 * sum(len(rows) for rows, _ in thick) >= size:
        return cholesky_solver(sum((dense(_square(*part)) for part in parts), np.diag(diagonal)))

    from scipy import sparse

    thin = sum(
        (_square(*part) for part in parts if is_sparse(part[0])), sparse.diags_array(diagonal)
    )
    if not is_sparse(thin) or _fills_in(thin):
        return cholesky_solver(
            sum((_square(*part) for part in thick), np.ascontiguousarray(dense(thin)))
        )
    first_solve = _sparse_solver(thin)
    if not any(len(rows) for rows, _ in thick):
        return first_solve
    rows = np.vstack([rows for rows, _ in thick])
    weights = np.concatenate([w for _, w in thick if w is not None])
    solved = first_solve(rows.T)
    capacitance = np.diag(1 / weights) + rows @ solved
    solve_rows: Solve = functools.partial(np.linalg.solve, capacitance)
    if np.all(weights > 0):
        solve_rows = cholesky_solver(capacitance)

    def roughly(right: Array) -> Array:
        first = first_solve(right)
        return first - solved @ solve_rows(rows @ first)

    def solve(right: Array) -> Array:
        x = roughly(right)  # the identity cancels where the sparse part is nearly singular
        return x + roughly(right - thin @ x - (weights * (rows @ x)) @ rows)

    return solve


def steady_normal_solver(
    diagonal: Array, parts: Sequence[tuple[Matrix, Values]], check_time: Callable[[], None]
) -> Solve:
    """Solve with Σ Aᵀ diag(w) A, which has this ``diagonal``, even if it or a part is singular.

    A large system is solved by conjugate gradients. Where a factorization stays sparse, that of a
    slightly damped system is the preconditioner.
    """
    size, diagonal = len(diagonal), np.where(diagonal > 0, diagonal, 1.0)
    products = sum(_products(rows[w != 0]) for rows, w in parts if is_sparse(rows))
    thick = sum(np.count_nonzero(w) for rows, w in parts if not is_sparse(rows))
    factorable = products <= 50 * size and thick <= _LARGEST_CHEAP
    if size <= _ALWAYS_DENSE or (size <= _LARGEST_CHEAP and not factorable):
        squares = (dense(_square(rows, w)) for rows, w in parts)
        return cholesky_solver(sum(squares, np.diag(16 * EPS * diagonal)))
    root = np.sqrt(diagonal)
    rough = normal_solver(1e-9 * diagonal, parts) if factorable else lambda x: x / diagonal

    def product(x: Array) -> Array:
        check_time()
        return sum((w * (rows @ (x / root))) @ rows for rows, w in parts) / root

    def solve(right: Array) -> Array:
        unit = np.abs(right / root).max() or 1.0
        scaled = conjugate_gradients(
            product, right / (root * unit), lambda x: root * rough(root * x), 1e-8,
            100 if factorable else 3000,
        )  # fmt: skip
        return unit * scaled / root

    return solve


def _products(matrix: Matrix) -> float:
    return float(np.sum(np.diff(matrix.tocsr().indptr).astype(float) ** 2))


def _sparse_solver(matrix: Matrix) -> Solve:
    """Factor a sparse positive definite matrix. The right-hand side may have several columns."""
    from scipy import sparse

    diagonal = matrix.diagonal()
    if matrix.nnz == np.count_nonzero(diagonal):
        return lambda right: (right.T / diagonal).T
    matrix = matrix + sparse.diags_array(16 * EPS * diagonal)
    return sparse_lu(matrix, diag_pivot_thresh=0.0, options={"SymmetricMode": True})


def sparse_lu(matrix: Matrix, **options: Any) -> Solve:
    from scipy.sparse.linalg import splu

    try:
        return splu(matrix.tocsc(), **options).solve
    except RuntimeError as error:
        raise np.linalg.LinAlgError(str(error)) from None


def _fills_in(matrix: Matrix) -> bool:
    """Guess whether a factor would be nearly full: many entries are far from the diagonal."""
    if (size := matrix.shape[0]) > _LARGEST_FILLED:
        return False
    rows, columns = matrix.tocoo().coords
    return bool(np.count_nonzero(rows - columns > size // 8) > 4 * size)


def require_little_fill(matrix: Matrix) -> None:
    """Refuse sparse data whose XᵀX would fill the memory once factored."""
    if not is_sparse(matrix) or matrix.shape[1] <= _LARGEST_FACTORED:
        return
    sample = np.random.default_rng(0).choice(matrix.shape[1], _SAMPLED_COLUMNS)
    products = (matrix.T @ matrix[:, sample]).nnz * matrix.shape[1] / _SAMPLED_COLUMNS
    if products > _LARGEST_PRODUCT:
        raise InputError(
            f"This penalty, loss or constraint needs a factorization of XᵀX, which here has about "
            f"{products:,.0f} entries; the limit is {_LARGEST_PRODUCT:,} beyond "
            f"{_LARGEST_FACTORED:,} columns. Use fewer columns, or a lasso, group or SLOPE "
            "penalty with no constraints but bounds."
        )


def _square(rows: Matrix, weights: Array | None) -> Matrix:
    if weights is None:
        return rows
    if is_sparse(rows) and rows.shape[0] > _BLOCK and rows.nnz > _DENSE_SHARE * np.prod(rows.shape):
        rows, starts = rows.tocsr(), range(0, len(weights), _BLOCK)
        return sum(_square(rows[k : k + _BLOCK].toarray(), weights[k : k + _BLOCK]) for k in starts)
    if np.all(weights > 0):  # BLAS then computes one triangle only
        rows = rows * np.sqrt(weights)[:, None]
        return rows.T @ rows
    return rows.T @ (rows * weights[:, None])
