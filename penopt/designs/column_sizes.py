"""The root mean squares of a matrix's columns, with no temporary as large as the matrix."""

import itertools

import numpy as np

from penopt.base.arrays import Array, Matrix, Values, is_sparse, pick

_TILE = 65_536  # entries; a tile stays in the cache


def root_mean_squares(matrix: Matrix, shares: Values, means: Array | None = None) -> Array:
    """Return √Σᵢ sharesᵢ·(Xᵢⱼ − meansⱼ)² for each column; ``means`` are under the same shares."""
    if is_sparse(matrix):
        squares = _stored_squares(matrix, shares + np.zeros(matrix.shape[0]))
        return np.sqrt(squares if means is None else np.maximum(squares - means**2, 0.0))
    if means is None:
        return np.sqrt(_squares(matrix, shares))
    (n, p), squares = matrix.shape, np.zeros(len(means))
    height = min(n, _TILE if matrix.flags.f_contiguous else max(_TILE // p, 16))
    width = _TILE // height
    for top, left in itertools.product(range(0, n, height), range(0, p, width)):
        rows, columns = slice(top, top + height), slice(left, left + width)
        squares[columns] += _squares(matrix[rows, columns] - means[columns], pick(shares, rows))
    return np.sqrt(squares)


def _squares(matrix: Array, shares: Values) -> Array:
    if isinstance(shares, np.ndarray):
        return np.einsum("i,ij,ij->j", shares, matrix, matrix)
    return np.einsum("ij,ij->j", matrix, matrix) * shares


def _stored_squares(matrix: Matrix, shares: Array) -> Array:
    """Square the entries of a CSC matrix, a few columns at a time."""
    (n, p), starts = matrix.shape, matrix.indptr
    width, squares = -(-p // (1 + matrix.nnz // (2 * _TILE))), np.empty(p)
    for left in range(0, p, width):
        ends = starts[left : left + width + 1]
        stored = slice(ends[0], ends[-1])
        parts = (matrix.data[stored] ** 2, matrix.indices[stored], ends - ends[0])
        squares[left : left + width] = shares @ type(matrix)(parts, shape=(n, len(ends) - 1))
    return squares
