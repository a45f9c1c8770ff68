"""Array types and the few functions that treat dense and sparse matrices alike."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a NumPy array or a SciPy sparse array
Values: TypeAlias = Any  # a float, or an array that broadcasts against its partner
Expression: TypeAlias = Any  # a CVXPY expression

EPS = float(np.finfo(np.float64).eps)
TINY = 1e-300


def is_sparse(matrix: Any) -> bool:
    """Tell a SciPy sparse matrix, without importing SciPy for dense data."""
    if type(matrix) is np.ndarray:
        return False
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(matrix)


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if is_sparse(matrix) else matrix


def side_by_side(matrices: Sequence[Matrix]) -> Matrix:
    """Join matrices by columns; the result is sparse if the first one is."""
    if is_sparse(matrices[0]):
        from scipy import sparse

        return sparse.hstack([sparse.csc_array(part) for part in matrices], format="csc")
    return np.concatenate([dense(part).T for part in matrices]).T


def times(matrix: Matrix, factors: Array) -> Matrix:
    """Multiply elementwise with broadcasting; a sparse matrix stays compressed."""
    product = matrix * factors
    return product.tocsc() if is_sparse(product) else product


def with_entries(matrix: Matrix, entries: Array) -> Matrix:
    """Return a compressed matrix with other values, which shares the given one's structure."""
    return type(matrix)((entries, matrix.indices, matrix.indptr), shape=matrix.shape)


def column(values: Values) -> Values:
    """Give per-solution numbers an axis, so that they broadcast against a stack of vectors."""
    return values[..., None] if isinstance(values, np.ndarray) else values


def pick(values: Values, index: Array | slice) -> Values:
    """Index per-coordinate values; a scalar stands for all coordinates."""
    return values[index] if isinstance(values, np.ndarray) else values


def largest(values: Values) -> float:
    """Return the size of a number, or the largest size in an array."""
    return float(np.abs(values).max(initial=0.0) if isinstance(values, np.ndarray) else abs(values))


def weighted_squares(values: Array, weights: Values) -> Values:
    """Return Σ wᵢ·vᵢ² along the last axis."""
    if isinstance(weights, np.ndarray):
        return np.vecdot(weights * values, values)
    return weights * np.vecdot(values, values)


def soft_threshold(values: Array, threshold: Values) -> Array:
    return values - np.minimum(np.maximum(values, -threshold), threshold)
