"""Minimum-norm least squares, refined until it is as accurate as the data allows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import EPS, Array, Matrix, Values, dense, is_sparse
from penopt.base.display import Displayed
from penopt.base.errors import InputError
from penopt.base.tolerances import rank_tolerance
from penopt.base.validation import feature_names, number, real_array, real_matrix, require_finite
from penopt.linalg.accurate import augmented_residuals, power_of_two_above

LARGEST_DENSE = 200_000_000  # entries of a dense array that the caller did not pass as one
_GRAM_CONDITION = 1e4  # up to here refinement quickly regains the digits that AᵀA loses
_SIMILAR_SIZES = 16


@dataclass(frozen=True, repr=False, eq=False)
class LeastSquares(Displayed):
    """The solutions of min ‖AX − B‖, which are ``coef + null_space @ anything``.

    Attributes
    ----------
    coef : ndarray of shape (p,) or (p, k)
        The solution of least Euclidean norm, A⁺B.
    rank : int
    rss : float or ndarray of shape (k,)
        The residual sum of squares of each right-hand side.
    """

    coef: Array
    rank: int
    rss: Values
    _row_space: Array = field(repr=False)

    @cached_property
    def null_space(self) -> Array:
        """An orthonormal basis of the null space, of shape (p, p − rank); computed on request."""
        p = len(self.coef)
        if self.rank == p:
            return np.zeros((p, 0))
        if p * p > LARGEST_DENSE:
            raise InputError(
                f"A basis of the null space of {p:,} columns needs {p * p:,} numbers, and the "
                f"limit is {LARGEST_DENSE:,}. To project v onto it, compute "
                "v - least_squares(A, A @ v).coef."
            )
        return np.linalg.qr(self._row_space, mode="complete")[0][:, self.rank :]

    def __repr__(self) -> str:
        p = len(self.coef)
        kind = "the only solution" if self.rank == p else "the solution of least norm"
        return f"Least squares of rank {self.rank} in {p} columns: {kind}\n{self.coef!r}"


def least_squares(A: Any, B: Any, *, rcond: float | None = None) -> LeastSquares:
    """Minimize ‖AX − B‖, and among the minimizers ‖X‖. No intercept is added.

    Parameters
    ----------
    A : array_like, sparse matrix or data frame of shape (n, p)
        Tall or wide, of any rank. A sparse matrix is made dense.
    B : array_like of shape (n,) or (n, k)
    rcond : float, optional
        With the columns brought to similar sizes, singular values up to this share of the
        largest count as zero. By default 4·ε·max(n, p).
    """
    matrix = dense_matrix(A, "A")
    targets = real_array(B, "B")
    if targets.ndim not in (1, 2) or len(targets) != len(matrix) or targets.size == 0:
        raise InputError(
            f"B must have shape ({len(matrix)},) or ({len(matrix)}, k), one row per row of A, "
            f"but has shape {targets.shape}."
        )
    require_finite(targets, "B")
    rcond = rank_tolerance(matrix.shape) if rcond is None else number(rcond, "rcond", 0.0, 1.0)

    sizes = _column_sizes(matrix)
    scaled = matrix / sizes
    factors = _by_gram(scaled, sizes, rcond) or _by_svd(scaled, sizes, rcond)
    coef, residual = _refine(scaled, targets.reshape(len(matrix), -1), factors)
    coef, rss = coef / sizes[:, None], np.einsum("ij,ij->j", residual, residual)
    if targets.ndim == 1:
        return LeastSquares(coef[:, 0], factors.inverse.shape[1], float(rss[0]), factors.row_space)
    return LeastSquares(coef, factors.inverse.shape[1], rss, factors.row_space)


def dense_matrix(values: Any, name: str) -> Array:
    """Return a checked dense matrix, which may be the caller's own."""
    matrix: Matrix = real_matrix(values, name)
    require_finite(matrix, name, feature_names(values))
    n, p = matrix.shape
    if is_sparse(matrix) and n * p > LARGEST_DENSE:
        raise InputError(
            f"{name} is sparse, and as a dense {n:,} × {p:,} matrix it would pass the limit of "
            f"{LARGEST_DENSE:,} entries. Pass fewer rows or columns; Problem keeps data sparse."
        )
    return dense(matrix)


class _Factors(NamedTuple):
    """A·inverse = left has orthonormal columns, so that A⁺ = inverse·leftᵀ."""

    inverse: Array
    left: Array | None  # None where it is not worth forming
    condition: float
    row_space: Array  # in the caller's units


def _column_sizes(matrix: Array) -> Array:
    """Return powers of two that bound the columns; one for all if that loses little."""
    largest = np.maximum(matrix.max(axis=0), -matrix.min(axis=0))
    sizes = power_of_two_above(np.where(largest > 0, largest, largest.max()))
    similar = sizes.max() <= _SIMILAR_SIZES * sizes.min()
    return np.full(len(sizes), sizes.max()) if similar else sizes


def _by_gram(A: Array, sizes: Array, rcond: float) -> _Factors | None:
    """Factor a well-conditioned matrix of full rank through its smaller Gram matrix."""
    tall = A.shape[0] >= A.shape[1]
    if not tall and np.ptp(sizes):  # scaled columns would change which norm is least
        return None
    gram = A.T @ A if tall else A @ A.T
    try:
        root = np.linalg.inv(np.linalg.cholesky(gram).T)
    except np.linalg.LinAlgError:
        return None
    with np.errstate(over="ignore"):  # an upper bound, from ‖·‖₂ ≤ ‖·‖_F
        condition = float(np.sqrt(np.linalg.norm(gram)) * np.linalg.norm(root))
    if not condition * max(rcond, 1 / _GRAM_CONDITION) < 1:
        return None
    if tall:
        return _Factors(root, None, condition, root)
    # A·Aᵀ·root·rootᵀ = I, so the left factor is the identity.
    inverse = A.T @ (root @ root.T)
    return _Factors(inverse, np.eye(len(A)), condition, inverse)


def _by_svd(A: Array, sizes: Array, rcond: float) -> _Factors:
    if A.shape[0] >= A.shape[1]:
        left, singular, right = np.linalg.svd(A, full_matrices=False)
    else:  # LAPACK is faster on the tall transpose
        right, singular, left = (each.T for each in np.linalg.svd(A.T, full_matrices=False))
    rank = int(np.count_nonzero(singular > rcond * singular[0]))
    left, singular, right = left[:, :rank], singular[:rank], right[:rank] * A.any(axis=0)
    condition = float(singular[0] / singular[-1]) if rank else 1.0
    inverse = row_space = right.T
    if rank < A.shape[1] and rank and np.ptp(sizes):
        inverse, row_space = _least_norm_in_own_units(right, sizes, condition)
    return _Factors(inverse / singular, left, condition, row_space)


def _least_norm_in_own_units(right: Array, sizes: Array, condition: float) -> tuple[Array, Array]:
    """Return D·(VᵀD)⁺ and an orthonormal basis of the columns of D·V, for D = diag(sizes)."""
    from scipy.linalg import qr, solve_triangular

    # In echelon form the rounding of V shows as tiny entries. Left in, they would let a huge
    # column stand in for a tiny one on which it does not depend at all.
    basic = qr(right, mode="r", pivoting=True)[1][: len(right)]
    mixing = np.linalg.inv(right[:, basic])
    echelon = mixing @ right
    echelon[np.abs(echelon) < min(64 * EPS * condition, 1e-3 / condition)] = 0.0
    echelon[:, basic] = np.eye(len(right))
    # Sorted rows and pivoted columns make Householder's QR accurate in every row.
    order = np.argsort(-sizes, kind="stable")
    basis, triangle, pivots = qr((echelon * sizes).T[order], mode="economic", pivoting=True)
    basis = basis[np.argsort(order)]
    return sizes[:, None] * (basis @ solve_triangular(triangle, mixing[pivots], trans="T")), basis


def _refine(A: Array, B: Array, factors: _Factors) -> tuple[Array, Array]:
    """Solve R + AX = B, AᵀR = 0 by iterative refinement of X and R together.

    Refining X alone stalls at an error of ε·κ²·‖R‖, which is large when the fit is poor.
    """
    inverse, left = factors.inverse, factors.left

    def along_columns(vectors: Array) -> Array:
        return inverse.T @ (A.T @ vectors) if left is None else left.T @ vectors

    X = inverse @ along_columns(B)
    R = B - A @ X
    contraction, previous = min(100 * EPS * factors.condition**2, 1.0), np.inf
    for count in range(20):
        misfit, gradient = augmented_residuals(A, B, X, R)
        step = inverse @ (along_columns(misfit) + inverse.T @ gradient)
        X, R = X + step, R + (misfit - A @ step)
        size = np.abs(X) + 1e-8 * np.abs(X).max(axis=0)
        change = np.max(np.abs(step) / np.where(size > 0, size, 1.0))
        if change * contraction <= EPS or (count > 1 and change > previous / 2):
            break
        previous = change
    return X, R
