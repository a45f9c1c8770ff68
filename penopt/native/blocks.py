"""One term of a split problem: its prox, the prox's Jacobian, and its exact face."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, Values
from penopt.base.face import Jacobian

_LARGEST_DIFFERENCED = 400


@dataclass
class Block:
    """One term: strength·h(matrix·x), with its natural prox steps."""

    atom: Any
    prox: Any
    strength: float
    matrix: Matrix
    step: Values
    plain: bool = False  # the matrix only selects the coefficients
    penalized: bool = False

    def __post_init__(self) -> None:
        self.transposed, self.sizes = self.matrix.T, abs(self.matrix)
        self.has_face = hasattr(self.atom, "face") and (
            not hasattr(self.atom, "provides") or self.atom.provides("face")
        )

    def nearest(self, image: Array, u: Array, sigma: float) -> Array:
        step = self.step / sigma
        return self.prox(image + step * u, step * self.strength)

    def jacobian(self, image: Array, u: Array, nearest: Array, sigma: float) -> Jacobian:
        step, size = self.step / sigma, len(image)
        if self.has_face:
            return self.atom.face(nearest).prox_jacobian(step * self.strength)
        none = np.zeros(0)
        if size > _LARGEST_DIFFERENCED:  # J = 0 overstates the curvature, as ADMM does
            return Jacobian(np.zeros(size), np.zeros((size, 0)), none, none, none.astype(int))
        v = image + step * u
        width = 1e-6 * (np.abs(v - nearest).max() + 1e-2 * np.abs(v).max()) or 1e-6
        columns = [self.prox(v + width * e, step * self.strength) - nearest for e in np.eye(size)]
        values, axes = np.linalg.eigh((np.array(columns) + np.transpose(columns)) / (2 * width))
        values = np.where(values < 1e-5, 0.0, np.where(values > 1 - 1e-6, 1.0, values))
        return Jacobian(np.ones(size), axes, values, np.ones(size), np.abs(axes).argmax(axis=0))


def curvature_rows(block: Block, jacobian: Jacobian, function: Any) -> list[tuple[Matrix, Any]]:
    """Return Dᵀ·function(J)·D / step as weighted rows."""
    diagonal, lift = jacobian.mapped(function, block.step)
    parts = [(None if block.plain else block.matrix, diagonal)]
    return parts + [(jacobian.axes.T @ block.matrix, lift)] if len(lift) else parts


def snap(coef: Array, matrix: Matrix | None, nearest: Array, face: Any, ties: bool) -> None:
    """Give coefficients the exact zeros, bounds and ties of a term's face, in place."""
    pinned = np.isinf(face.curvature)
    if matrix is None:
        coef[pinned] = nearest[pinned]
        return
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    rows = sparse.csr_array(matrix)[pinned]
    rows.eliminate_zeros()
    first, counts, values = rows.indptr[:-1], np.diff(rows.indptr), nearest[pinned]
    single = first[counts == 1]
    fixed, levels = rows.indices[single], values[counts == 1] / rows.data[single]
    pairs = first[(counts == 2) & (values == 0)]
    pairs = pairs[rows.data[pairs] == -rows.data[pairs + 1]]
    if ties and pairs.size:
        edges = (np.ones(len(pairs)), (rows.indices[pairs], rows.indices[pairs + 1]))
        _, runs = connected_components(sparse.coo_array(edges, shape=(len(coef),) * 2), False)
        order = np.lexsort((np.abs(coef), runs))  # the least magnitude, so a zero spreads
        coef[:] = coef[order[np.searchsorted(runs[order], runs)]]
    coef[fixed] = levels
