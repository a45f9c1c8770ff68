"""Numerical rank, by the one rule that `least_squares` uses."""

import numpy as np

from penopt.base.arrays import EPS, Array
from penopt.base.tolerances import rank_tolerance


def null_basis(matrix: Array, tolerance: float = 0.0) -> Array:
    """Return an orthonormal basis of the null space, as columns."""
    wide = matrix.shape[0] < matrix.shape[1]
    _, singular, right = np.linalg.svd(matrix, full_matrices=wide)
    least = max(rank_tolerance(matrix.shape), tolerance) * singular.max(initial=0.0)
    basis = right[np.count_nonzero(singular > least) :].T
    return basis * (np.abs(basis) > 16 * EPS)  # a column of zeros gives an exact unit vector


def unit_rows(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1.0)


def common_null_basis(structure: Array, data: Array, tolerance: float = 0.0) -> Array:
    """Return, as columns, the directions that both matrices map to zero.

    Their units are unrelated. So the rows of ``structure`` are judged first, by themselves, and
    then ``data`` on what remains, with its columns brought to similar sizes.
    """
    if len(structure):
        basis = echelon(null_basis(unit_rows(structure), tolerance))[0]
    else:
        basis = np.eye(data.shape[1])
    if not (basis.shape[1] and len(data)):
        return basis
    sizes = np.linalg.norm(data, axis=0) @ np.abs(basis)
    basis = basis / np.where(sizes > 0, sizes, 1.0)
    image = data @ basis
    _, singular, right = np.linalg.svd(image, full_matrices=len(image) < len(sizes))
    kept = right[np.count_nonzero(singular > rank_tolerance(data.shape)) :].T
    return basis @ echelon(kept)[0]


def echelon(basis: Array) -> tuple[Array, Array]:
    """Recombine columns so that some rows form the identity; return them, and those rows.

    Directions on different coordinates then stay apart, whatever their units.
    """
    from scipy.linalg import qr

    if not basis.shape[1]:
        return basis, np.arange(0)
    rows = qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]
    reduced = np.linalg.solve(basis[rows].T, basis.T).T
    reduced[np.abs(reduced) < rank_tolerance(basis.shape)] = 0.0
    return reduced, rows


def independent_columns(structure: Array, data: Array) -> Array:
    """Mark columns that span, in both matrices at once, all that the others do."""
    sizes = np.linalg.norm(data, axis=0)
    null = common_null_basis(structure, data) * np.where(sizes > 0, sizes, 1.0)[:, None]
    marked = np.ones(data.shape[1], dtype=bool)
    marked[echelon(null)[1]] = False
    return marked
