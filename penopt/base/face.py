"""The face of a convex function at a point: the set around it on which it is smooth."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from penopt.base.arrays import TINY, Array, Matrix, Values, pick, side_by_side

_LARGEST_DENSE_AXES = 20_000


@dataclass(frozen=True)
class Face:
    """First and second derivatives on a face, with the Hessian in spectral form.

    Attributes
    ----------
    gradient : ndarray
        A gradient along the face. Its components across the face do not matter.
    curvature : ndarray
        The second derivative for each coordinate; infinity pins the coordinate.
    labels, axis : ndarray, optional
        Coordinates with the same label ≥ 0 form a block of equal ``curvature``. Along the
        block's part of ``axis``, a unit vector, the function is linear instead.
    ridge : float
        A further second derivative, in every direction.
    confine : callable, optional
        The projection onto the function's domain, or onto the face, if that has edges.
    bend : pair of ndarray, optional
        Labels and a vector along the face, on which the function is otherwise linear. Each
        label's part d of the vector adds ddᵀ to the Hessian.
    apex : float, ndarray or None
        The point at which blocks have their kink, if they have only one.
    """

    gradient: Array
    curvature: Array
    labels: Array | None = None
    axis: Array | None = None
    ridge: float = 0.0
    confine: Callable[[Array], Array] | None = None
    bend: tuple[Array, Array] | None = None
    apex: Values = 0.0

    def scaled(self, factor: float) -> "Face":
        gradient, curvature = factor * self.gradient, factor * self.curvature
        bend = self.bend and (self.bend[0], factor**0.5 * self.bend[1])
        return replace(
            self, gradient=gradient, curvature=curvature, ridge=factor * self.ridge, bend=bend
        )

    def axes(self) -> tuple[Matrix, Array]:
        """Return the blocks' axes as columns, and one coordinate of each block."""
        if self.labels is None or self.axis is None:
            return np.zeros((len(self.gradient), 0)), np.zeros(0, dtype=int)
        return _as_columns(self.labels, self.axis)

    def prox_jacobian(self, step: Values) -> "Jacobian":
        """Differentiate the prox whose output lies on this face: (I + step·Hessian)⁻¹."""
        axes, members = self.axes()
        diagonal = 1 / (1 + step * (self.curvature + self.ridge))
        along = np.ones(len(members)) / (1 + pick(step, members) * self.ridge)
        if self.bend is None:
            return Jacobian(diagonal, axes, along, diagonal[members], members)
        labels, vector = self.bend
        squares = np.bincount(labels, vector * vector)[labels]
        bends, bent = _as_columns(np.where(vector, labels, -1), vector / np.sqrt(squares + TINY))
        flat = 1 + pick(step, bent) * self.ridge + np.zeros(len(bent))
        return Jacobian(
            diagonal,
            side_by_side([bends, axes]),
            np.r_[1 / (flat + pick(step, bent) * squares[bent]), along],
            np.r_[1 / flat, diagonal[members]],
            np.r_[bent, members],
        )


def _as_columns(labels: Array, vector: Array) -> tuple[Matrix, Array]:
    size, rows = len(labels), np.flatnonzero(labels >= 0)
    _, first, block = np.unique(labels[rows], return_index=True, return_inverse=True)
    axes: Any
    if size * len(first) <= _LARGEST_DENSE_AXES:
        axes = np.zeros((size, len(first)))
        axes[rows, block] = vector[rows]
    else:
        from scipy import sparse

        axes = sparse.csc_array((vector[rows], (rows, block)), shape=(size, len(first)))
    return axes, rows[first]


@dataclass(frozen=True)
class Jacobian:
    """The symmetric matrix diag(diagonal) + axes·diag(along − across)·axesᵀ, eigenvalues in [0, 1].

    ``members`` holds one coordinate of each axis, to look up its step.
    """

    diagonal: Array
    axes: Matrix
    along: Array
    across: Array
    members: Array

    def mapped(self, function: Callable[[Array], Array], step: Values) -> tuple[Array, Array]:
        """Return the diagonal and the axis weights of function(J) / step."""
        lift = function(self.along) - function(self.across)
        return function(self.diagonal) / step, lift / pick(step, self.members)

    def apply(self, function: Callable[[Array], Array], step: Values, vector: Array) -> Array:
        diagonal, lift = self.mapped(function, step)
        return diagonal * vector + self.axes @ (lift * (self.axes.T @ vector))
