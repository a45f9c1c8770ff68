"""The principal axes of ridge's matrix A = √w·Z/√l2, or of general-form ridge, once per model."""

import numpy as np

from penopt.base.arrays import Array, Matrix, dense, times
from penopt.linalg.pencil import Pencil, generalized_svd, reduced_width
from penopt.model.model import Model, once_per_model

_SPARSE_SHARE = 0.05  # of non-zeros, below which a dense D is worth storing as a sparse one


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


def with_intercept(model: Model, columns: Array) -> Array:
    """Append the intercept's column, if the model has one."""
    return np.column_stack([columns, model.design.indicators()]) if model.intercept else columns


@once_per_model
def ridge_roots(model: Model) -> list[Array] | None:
    """Return √l2 for each piece of a ridge problem that can be decomposed."""
    weights = None if model.by_products else ridge_weights_by_piece(model)
    return weights and list(map(np.sqrt, weights))


@once_per_model
def ridge_weights_by_piece(model: Model) -> list[Array] | None:
    """Return l2 for each piece, if the loss is squared and Ω = Σ ½‖√l2∘(matrix·b)‖²."""
    if model.constraints or not (model.loss.quadratic and model.penalty.built_in):
        return None
    if model.design.responses > 1:
        return None
    each = []
    for piece in model.pieces:
        weights = piece.atom.l1_l2()
        if weights is None or np.any(weights[0]):
            return None
        each.append(weights[1] + 0 * piece.step)
    return each


@once_per_model
def ridge_operator(model: Model) -> Matrix:
    """Return the D with Ω = ½‖Db‖², which has a column of zeros for the intercept."""
    from scipy import sparse

    blocks = [
        sparse.diags_array(root) if piece.matrix is None else times(piece.matrix, root[:, None])
        for piece, root in zip(model.pieces, ridge_roots(model) or (), strict=True)
    ]
    D = sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    D.resize(D.shape[0], model.p + model.intercept)
    return D if D.nnz <= _SPARSE_SHARE * np.prod(D.shape) else D.toarray()


def general_size(model: Model) -> tuple[int, int]:
    """Return the entries of the dense arrays in `general_axes`, and their number of columns."""
    D = ridge_operator(model)
    width = reduced_width(model.n, D)
    return (model.n + max(D.shape)) * width, width


@once_per_model
def general_axes(model: Model) -> tuple[Pencil, Array]:
    """Return the generalized SVD of √w·[Z, 1] and D, and the parts of √w·y along its left side."""
    root, (matrix, means) = np.sqrt(model.weights) + np.zeros(model.n), model.design.explicit()
    A = root[:, None] * with_intercept(model, dense(matrix) - means)
    pencil = generalized_svd(A, ridge_operator(model))
    return pencil, (root * model.y) @ pencil.left
