"""Newton's method for a quadratic plus a penalty, on the face of the current point."""

import numpy as np

from penopt.arrays import EPS, Array
from penopt.face import Face
from penopt.linalg import cholesky_solver, conjugate_gradients
from penopt.native.quadratic import Quadratic
from penopt.penalties.base import Penalty
from penopt.run import Run

_LENGTHS = [0.25**k for k in range(8)]


def descend(
    quadratic: Quadratic, penalty: Penalty, lam: float, x: Array, run: Run, effort: int
) -> Array:
    """Return the best point that Newton steps reach. ``effort`` limits iterative solves."""
    gradient, height = quadratic.gradient(x), penalty.value(x)
    best, rise = x, 0.0  # how far the objective at x is above that at the best point
    dropping = True
    for _ in range(12):
        run.check_time()
        face = penalty.face(x).scaled(lam) if lam > 0 else Face(0 * x, 0 * x)
        basis = _FaceBasis(face)
        slope = basis.reduce(gradient + face.gradient)
        rounding = basis.reduce(quadratic.rounding(x) * basis.signs)
        if (np.abs(slope) <= rounding).all():
            break
        reduction = 0.1 * np.linalg.norm(rounding) / np.linalg.norm(slope)
        if dropping:  # the face may change again, so an iterative solve need not be exact
            reduction = max(reduction, 1e-2)
        move = basis.expand(basis.solve(quadratic, -slope, reduction, effort))
        slack = 8 * EPS * (lam * abs(height) + np.abs(gradient) @ np.abs(x))
        # A group that would pass through zero is dropped, even if that first costs something.
        crossing = basis.crossing(x, move) & (lam > 0) & (basis.curved or not basis.tied)
        dropping = bool(crossing.any())
        move = np.where(crossing, -x, move * (not basis.curved)) if dropping else move
        bent = quadratic.product(move)
        for length in _LENGTHS:
            new_height = penalty.value(x + length * move)
            change = length * (gradient @ move + 0.5 * length * (move @ bent))
            change += lam * (new_height - height)
            if change <= slack or dropping:
                break
        else:
            break
        x, height, rise = x + length * move, new_height, rise + change
        if rise <= slack:
            best, rise = x, 0.0
        if length < 1 and not basis.curved:
            break
        gradient = quadratic.gradient(x)
    return best


class _FaceBasis:
    """One variable for each free coordinate and one for each block of tied coordinates."""

    def __init__(self, face: Face) -> None:
        size = len(face.gradient)
        free = np.isfinite(face.curvature)
        labels = np.full(size, -1) if face.labels is None else face.labels
        axis = np.zeros(size) if face.axis is None else face.axis
        self._labels = labels
        tied = (~free & (labels >= 0)).nonzero()[0]
        tied = tied[np.argsort(labels[tied], kind="stable")]
        self.free = free.nonzero()[0]
        self.index = np.concatenate([self.free, tied])
        self.weights = np.concatenate([np.ones(len(self.free)), axis[tied]])
        begins = np.concatenate([free[self.free], np.diff(labels[tied], prepend=-1) != 0])
        self.starts, self.slot = begins.nonzero()[0], np.cumsum(begins) - 1
        self.signs = np.where(free, 1.0, np.sign(axis))
        self.curvature, self.labels = face.curvature[self.free], labels[self.free]
        self.flat = np.where(self.labels >= 0, axis[self.free], 0.0) * np.sqrt(self.curvature)
        self.curved, self.tied = bool(self.flat.any()), bool(tied.size)

    def crossing(self, x: Array, move: Array) -> Array:
        """Mark the coordinates whose block, or which alone, would point the other way."""
        overlap = x * (x + move)
        blocks = self._labels + 1
        return np.where(blocks > 0, np.bincount(blocks, overlap)[blocks], overlap) < 0

    def reduce(self, vector: Array) -> Array:
        return np.bincount(self.slot, self.weights * vector[self.index])

    def expand(self, reduced: Array) -> Array:
        vector = np.zeros(len(self.signs))
        vector[self.index] = self.weights * reduced[self.slot]
        return vector

    def solve(self, quadratic: Quadratic, right: Array, reduction: float, effort: int) -> Array:
        """Solve the Newton system: the quadratic's Hessian plus the penalty's, on the face."""
        count, blocks = len(self.free), self.labels + 1
        hessian = quadratic.submatrix(self.index)
        if hessian is None:

            def product(reduced: Array) -> Array:
                result, own = self.reduce(quadratic.product(self.expand(reduced))), reduced[:count]
                along = np.bincount(blocks, self.flat * own)[blocks]
                result[:count] += self.curvature * own - self.flat * along
                return result

            diagonal = np.bincount(self.slot, self.weights**2 * quadratic.diagonal[self.index])
            diagonal[:count] += self.curvature - self.flat**2
            return conjugate_gradients(product, right, diagonal, max(reduction, 1e-12), effort)
        if len(self.index) > count:
            hessian *= np.outer(self.weights, self.weights)
            hessian = np.add.reduceat(np.add.reduceat(hessian, self.starts), self.starts, axis=1)
        np.einsum("ii->i", hessian)[:count] += self.curvature
        if self.curved:
            hessian[:count, :count] -= np.outer(self.flat, self.flat) * (blocks[:, None] == blocks)
        return cholesky_solver(hessian)(right)
