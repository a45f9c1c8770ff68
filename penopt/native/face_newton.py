"""Newton's method for a quadratic plus a penalty, on the face of the current point."""

import math
from collections.abc import Iterator

import numpy as np

from penopt.base.arrays import EPS, Array
from penopt.base.face import Face
from penopt.base.run import Run
from penopt.linalg.systems import cholesky_solver, conjugate_gradients
from penopt.native.quadratic import Quadratic
from penopt.penalties.base import Penalty

_SINGLE_PRECISION = 1e-5  # the residual that inexact products can be trusted to reach
_LENGTHS = [0.25**k for k in range(8)]


def descend(
    quadratic: Quadratic,
    penalty: Penalty,
    lam: float,
    x: Array,
    run: Run,
    effort: int,
    enough: float,
    limit: int,
) -> Array:
    """Return the best point that Newton steps reach. ``effort`` limits iterative solves.

    The steps end at rounding, at the relative residual ``enough``, or after ``limit`` of them.
    """
    gradient, height = quadratic.gradient(x), penalty.value(x)
    best, rise = x, 0.0  # how far the objective at x is above that at the best point
    allowed, dropping = (enough * quadratic.size) * quadratic.root, True
    for _ in range(limit):
        run.check_time()
        face = penalty.face(x) if lam > 0 else Face(0 * x, 0 * x)
        basis = _FaceBasis(face, lam)
        slope = basis.reduce(gradient + lam * face.gradient)
        rounding = basis.reduce(quadratic.rounding(x) + allowed, sizes=True)
        if not np.count_nonzero(np.abs(slope) > rounding):
            break
        piecewise_linear = basis.tied and not basis.curved and face.bend is None
        if piecewise_linear and not basis.ridge and len(slope) > 1.2 * quadratic.rank + 50:
            break  # the system is singular, and too many ties are missing to find them this way
        reduction = 0.1 * math.sqrt(rounding.dot(rounding) / slope.dot(slope))
        if dropping:  # the face may change again, so an iterative solve need not be exact
            reduction = max(reduction, 1e-2)
        if factored := quadratic.merits_factoring(len(slope)):
            solved = basis.factor(quadratic, -slope)
        else:
            solved = basis.iterate(quadratic, -slope, max(reduction, _SINGLE_PRECISION), effort)
        move = basis.expand(solved)
        slack = 8 * EPS * (lam * abs(height) + np.abs(gradient).dot(np.abs(x)))
        if piecewise_linear:
            tolerated = (slack - 0.25 * slope.dot(solved)) / lam
            trials, dropping = _within_face(penalty, face, x, move, tolerated), False
        else:
            # A group that would pass through zero is dropped, even if that first costs something.
            kinked = lam > 0 and face.apex is not None
            crossing = _crossing(face.labels, x - face.apex, move) if kinked else False
            if dropping := bool(np.count_nonzero(crossing)):
                move = np.where(crossing, face.apex - x, 0.0 if basis.curved else move)
            trials = (x + length * move for length in _LENGTHS)
            trials = map(face.confine, trials) if face.confine else trials
        for new in trials:
            step, new_height = new - x, penalty.value(new)
            bent = quadratic.product(step)
            change = step.dot(gradient + 0.5 * bent) + lam * (new_height - height)
            if change <= slack or dropping:
                break
        else:
            break
        # If Ω is linear along a whole, exact step, then no further one is needed.
        linear = lam * abs(new_height - height - face.gradient.dot(step)) <= slack
        last = factored and linear and not dropping and not np.count_nonzero(new != x + move)
        x, height, rise, gradient = new, new_height, rise + change, gradient + bent
        if rise <= slack:
            best, rise = x, 0.0
        if last and lam > 0:
            break
    return best


def _within_face(
    penalty: Penalty, face: Face, x: Array, move: Array, tolerated: float
) -> Iterator[Array]:
    """Yield ever shorter steps, projected onto the closed face of a piecewise linear norm.

    With u a subgradient there, Ω(z) − uᵀz is zero on that face and positive off it. So for a
    large t, prox(z + t·u, t) is the projection: it ties or zeroes what would have crossed.
    A step is left alone if it raises Ω above uᵀz by no more than ``tolerated`` per unit length.
    A ridge term is taken out of all of this.
    """
    stride, size, slopes = np.abs(move).max(), np.abs(x).max(), face.gradient - face.ridge * x
    longest = min(size / stride, 1.0) if stride > 0 else 1.0  # a singular system gives a huge step
    for length in _LENGTHS:
        new = x + (length * longest) * move
        height = penalty.value(new) - 0.5 * face.ridge * new.dot(new)
        if height - slopes.dot(new) > length * longest * tolerated:
            t = 1e4 * length * longest * stride / np.abs(slopes).max()
            new = penalty.prox(new + t * slopes, t) * (1 + t * face.ridge)
        yield new


def _crossing(labels: Array | None, x: Array, move: Array) -> Array:
    """Mark the coordinates whose block, or which alone, would point the other way."""
    overlap = x * (x + move)
    if labels is None:
        return overlap < 0
    blocks = labels + 1
    return np.where(blocks, np.bincount(blocks, overlap)[blocks], overlap) < 0


class _FaceBasis:
    """One variable for each free coordinate and one for each block of tied coordinates."""

    def __init__(self, face: Face, lam: float) -> None:
        self._size, free = len(face.gradient), face.curvature < np.inf
        self.index = index = free.nonzero()[0]
        self.ridge = lam * face.ridge
        self.curvature, self.curved, self.tied = lam * face.curvature[index], False, False
        self._bend = face.bend and (face.bend[0], lam**0.5 * face.bend[1])
        if face.labels is None or face.axis is None:
            return
        self._blocks = face.labels[index] + 1
        self._flat = face.axis[index] * np.sqrt(self.curvature * (self._blocks > 0))
        tied = ((face.labels >= 0) > free).nonzero()[0]
        self.curved, self.tied = bool(np.count_nonzero(self._flat)), bool(tied.size)
        if self.tied:
            tied = tied[face.labels[tied].argsort(kind="stable")]
            self.index = np.concatenate([index, tied])
            self._weights = np.where(free, 1.0, face.axis)[self.index]
            labels, begins = face.labels[self.index], free[self.index]
            begins[len(index)] = True
            begins[1:] |= labels[1:] != labels[:-1]
            self._starts, self._slots = begins.nonzero()[0], begins.cumsum() - 1

    def reduce(self, vector: Array, sizes: bool = False) -> Array:
        """Project a vector onto the basis; for a vector of ``sizes``, let nothing cancel."""
        if not self.tied:
            return vector[self.index]
        weights = np.abs(self._weights) if sizes else self._weights
        return np.bincount(self._slots, weights * vector[self.index])

    def expand(self, reduced: Array) -> Array:
        vector = np.zeros(self._size)
        vector[self.index] = self._weights * reduced[self._slots] if self.tied else reduced
        return vector

    def factor(self, quadratic: Quadratic, right: Array) -> Array:
        """Solve the Newton system: the quadratic's Hessian plus the penalty's, on the face."""
        count = len(self.curvature)
        if self.tied:
            hessian = quadratic.along(self.index, self._weights, self._starts)
        else:
            hessian = quadratic.submatrix(self.index)
        hessian.flat[: count * (len(right) + 1) : len(right) + 1] += self.curvature
        if self.ridge:
            hessian.flat[:: len(right) + 1] += self.ridge
        if self.curved:
            together = self._blocks[:, None] == self._blocks
            hessian[:count, :count] -= self._flat[:, None] * self._flat * together
        if self._bend is not None:
            labels, bend = self._bend[0][self.index], self.reduce(self._bend[1])
            labels = labels[self._starts] if self.tied else labels
            hessian += np.outer(bend, bend) * (labels[:, None] == labels)
        return cholesky_solver(hessian)(right)

    def iterate(self, quadratic: Quadratic, right: Array, reduction: float, effort: int) -> Array:
        """Solve the same system by conjugate gradients."""
        count, diagonal = len(self.curvature), quadratic.diagonal[self.index]
        if self.tied:
            diagonal = np.bincount(self._slots, self._weights**2 * diagonal)
        # In these units the quadratic has a unit diagonal, so no column dominates the residual.
        units, stiffness = diagonal**-0.5, self.ridge / diagonal
        stiffness[:count] += self.curvature / diagonal[:count]
        inverse = 1 / (1 + stiffness)
        if self.curved:
            flat = self._flat * units[:count]
            # Sherman-Morrison on each block: a short group is stiff across its axis only.
            bent = flat * inverse[:count]
            lifted = bent / np.maximum(1 - self._totals(flat * bent), EPS)

        def product(reduced: Array) -> Array:
            bent = quadratic.estimate(vector := self.expand(units * reduced))
            if self._bend is not None:
                labels, bend = self._bend
                bent += bend * np.bincount(labels, bend * vector)[labels]
            result = units * self.reduce(bent)
            result += stiffness * reduced
            if self.curved:
                result[:count] -= flat * self._totals(flat * reduced[:count])
            return result

        def precondition(reduced: Array) -> Array:
            result = inverse * reduced
            if self.curved:
                result[:count] += lifted * self._totals(bent * reduced[:count])
            return result

        return units * conjugate_gradients(product, units * right, precondition, reduction, effort)

    def _totals(self, values: Array) -> Array:
        """Give each free coordinate the sum over its block."""
        return np.bincount(self._blocks, values)[self._blocks]
