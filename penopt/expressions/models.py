"""CVXPY models of native functions."""

import numpy as np

from penopt.base.arrays import Expression, Matrix
from penopt.base.piecewise import Piecewise


def piecewise_model(pieces: Piecewise, z: Expression) -> Expression:
    """Return the sum of convex piecewise functions of the entries of z."""
    import cvxpy as cp

    least, value, slope, parts = pieces.boxes()
    total = slope @ z + (value - slope * least).sum()
    for rows, sign, centre, (left, right, compliance) in parts:
        apart, ending = sign * (z[rows] - centre), np.isfinite(right)
        if not compliance.any():
            total += (right - left) / 2 @ cp.abs(apart) + (right + left) / 2 @ apart
            continue
        if ending.any():
            width = (right * compliance)[ending]
            total += right[ending] * width / 2 @ cp.huber(cp.pos(apart[ending]) / width)
        if not ending.all():
            total += 0.5 / compliance[~ending] @ cp.square(cp.pos(apart[~ending]))
    return total


def log_sums(weights: Matrix, z: Expression) -> Expression:
    """Return log(weights·exp(z)) for a sparse matrix with a positive entry in each row.

    Rows of like length share one atom. A short row repeats its last entry, at a lower weight.
    """
    import cvxpy as cp

    lengths, parts, order = np.diff(weights.indptr), [], []
    classes = np.frexp(lengths - 1)[1]
    for each in np.unique(classes):
        order.append(rows := np.flatnonzero(classes == each))
        last, width = lengths[rows, None] - 1, lengths[rows].max()
        stored = weights.indptr[rows, None] + np.minimum(np.arange(width), last)
        shares = weights.data[stored] / np.where(np.arange(width) >= last, width - last, 1)
        entries = cp.reshape(z[weights.indices[stored].ravel()], stored.shape, order="C")
        parts.append(cp.log_sum_exp(entries + np.log(shares), axis=1))
    return cp.hstack(parts)[np.argsort(np.concatenate(order))]
