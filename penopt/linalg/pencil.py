"""Factorizations for min ‖Ax − b‖² + λ‖Dx‖², none of which squares the condition of A."""

import contextlib
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import EPS, Array, Matrix, dense, is_sparse
from penopt.base.tolerances import rank_tolerance
from penopt.linalg.systems import sparse_lu

_LARGEST_INVERSE = 1e6  # the trace of a scaled Gram matrix's inverse; it loses that many roundings
_BLOCK = 32  # rows
_LEAST_REDUCED = 300  # columns; fewer are quick to decompose as they are


def orthonormal(matrix: Array, sizes: Array) -> tuple[Array, Array, float]:
    """Return a basis Q of the range, T with matrix·T = Q, and the condition number.

    The rank is judged with the columns in units of ``sizes``.
    """
    left, singular, right = np.linalg.svd(matrix / sizes, full_matrices=False)
    largest = singular.max(initial=1.0)
    kept = singular > rank_tolerance(matrix.shape) * largest
    inverse = right[kept].T / singular[kept] / sizes[:, None]
    return left[:, kept], inverse, largest / singular[kept].min(initial=largest)


def triangular_inverse(lower: Array) -> Array:
    """Invert in blocks. SciPy's routine would wake a second BLAS, whose threads slow NumPy's."""
    inverse = np.zeros_like(lower)
    for first in range(0, len(lower), _BLOCK):
        rows = slice(first, first + _BLOCK)
        inverse[rows, rows] = own = np.linalg.inv(lower[rows, rows])
        inverse[rows, :first] = -own @ (lower[rows, :first] @ inverse[:first, :first])
    return inverse


def inverse_root(matrix: Array, sizes: Array) -> Array:
    """Return the T of `orthonormal`, by Cholesky's method where that is accurate."""
    if 0 < len(sizes) <= len(matrix):
        with contextlib.suppress(np.linalg.LinAlgError):
            inverse = triangular_inverse(np.linalg.cholesky(matrix.T @ matrix)).T
            if np.vecdot(inverse, inverse) @ sizes**2 <= _LARGEST_INVERSE:
                return inverse
    return orthonormal(matrix, sizes)[1]


def reduced_width(rows: int, D: Matrix) -> int:
    """Return the dimension of the space in which to seek x, for an A with that many rows."""
    wide = D.shape[1] > max(2 * rows, _LEAST_REDUCED)
    return rows if wide and is_sparse(D) and D.nnz else D.shape[1]


def solution_space(A: Array, D: Matrix) -> Array:
    """Return an orthonormal basis of (DᵀD)⁻¹Aᵀ, which holds the solutions at every λ and b.

    DᵀD is raised by a few roundings, so its null space is magnified and enters the basis.
    """
    from scipy import sparse

    diagonal = (square := D.T @ D).diagonal()
    shift = sparse.diags_array(4 * EPS * np.where(diagonal > 0, diagonal, diagonal.mean()))
    solve = sparse_lu(square + shift, diag_pivot_thresh=0.0, permc_spec="MMD_AT_PLUS_A")
    rows = np.linalg.qr(A.T)[0]
    # The rotation gathers what is magnified in a few columns, where it drowns nothing else.
    rows = rows @ np.linalg.eigh(rows.T @ solve(rows))[1][:, ::-1]
    solved = solve(rows)
    return np.linalg.qr(solved + solve(rows - D.T @ (D @ solved)))[0]


class Pencil(NamedTuple):
    """The generalized SVD: A·right = left·diag(c), and D·right = images, of orthogonal columns.

    The columns of ``images`` have the lengths s. The generalized singular values are c/s.
    """

    left: Array
    c: Array
    s: Array
    right: Array
    images: Array


def generalized_svd(A: Array, D: Matrix) -> Pencil:
    """Decompose by the cosines and sines of an orthonormal basis of A stacked on D."""
    if reduced_width(len(A), D) < A.shape[1]:
        space = solution_space(A, D)
        within = generalized_svd(A @ space, D @ space)
        return within._replace(right=space @ within.right)
    D = dense(D)
    fitted, penalized = np.linalg.norm(A, axis=0), np.linalg.norm(D, axis=0)
    both = fitted * penalized > 0
    balance = np.median(fitted[both] / penalized[both]) if both.any() else 1.0
    sizes = np.hypot(fitted, balance * penalized)
    stack = np.vstack([A, balance * D])
    basis, inverse, condition = orthonormal(stack, np.where(sizes > 0, sizes, 1.0))
    top, bottom = basis[: len(A)], basis[len(A) :]
    left, c, turn = np.linalg.svd(top, full_matrices=False)
    near = c**2 > 0.5  # cosines near 1 cannot tell their directions apart, but the sines can
    turn[near] = np.linalg.svd(np.linalg.qr(bottom @ turn[near].T, mode="r"))[2] @ turn[near]
    c[near] = np.linalg.norm(turned := top @ turn[near].T, axis=0)
    left[:, near] = turned / c[near]
    s = np.linalg.norm(images := bottom @ turn.T, axis=0)
    felt = (s > max(rank_tolerance(stack.shape), 16 * EPS * condition)) | ~near
    return Pencil(left, c, felt * s / balance, inverse @ turn.T, felt * images / balance)
