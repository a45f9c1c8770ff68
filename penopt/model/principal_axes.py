"""The principal axes of ridge's matrix A = √w·Z/√l2, decomposed once for each model."""

import numpy as np

from penopt.base.arrays import Array
from penopt.model.model import Model, once_per_model


@once_per_model
def column_axes(model: Model) -> tuple[Array, Array]:
    """Return the eigenvalues of AᵀA, and its eigenvectors over √l2 as rows."""
    inverse = 1 / np.sqrt(model.ridge_weights) + np.zeros(model.p)
    squares, right = np.linalg.eigh(model.gram * np.outer(inverse, inverse))
    return squares, right.T * inverse


@once_per_model
def row_axes(model: Model) -> tuple[Array, Array]:
    """Return the eigenvalues and eigenvectors of AAᵀ, less the direction of the intercept."""
    root = np.sqrt(model.weights) + np.zeros(model.n)
    kernel = model.design.kernel(1 / model.ridge_weights) * np.outer(root, root)
    if model.intercept:  # its direction becomes the first eigenvector
        kernel -= (kernel.trace() / model.n or 1.0) / root.dot(root) * np.outer(root, root)
    squares, left = np.linalg.eigh(kernel)
    return squares[model.intercept :], left[:, model.intercept :]
