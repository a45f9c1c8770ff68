"""The loss and the penalty on a plane through a solution, as arrays to draw."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array, dense
from penopt.fixtures.stated import StatedLoss, stated_penalty
from penopt.results.fit import Fit

_MESH = 121
_COSTLY_MESH = 41  # for a user's penalty, whose values may come from CVXPY, or for many rows
_MANY_ROWS = 5000
_RAYS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, -1]])
_RAY_LENGTHS = np.linspace(0, 4, 81)  # in units of the marked points; a longer ball is cut off
_LEAST_VIEW, _MARGIN = 0.15, 0.25  # shares of the marked points' size, and of the view
_FARTHEST = 20  # the least loss is sought within this many typical coefficients


class Section:
    """L and Ω along two coefficients, in the units in which Ω sees them."""

    def __init__(self, problem: Any, fit: Fit, index: list[int]) -> None:
        data, self._index = problem.data, index
        self._loss, (self._penalty, scale) = StatedLoss(problem), stated_penalty(problem)
        shares = self._loss.shares
        self._coef, self._eta = fit.coef * scale, data.X @ fit.coef + fit.intercept
        self.solution = self._coef[index]
        columns = dense(data.X[:, index]) / _positive(scale[index])
        self._columns = columns - problem.intercept * (shares @ columns)
        response = 1.0
        if problem.loss.of_residuals:
            y = data.y - self._loss.offset
            response = np.sqrt(shares @ (y - problem.intercept * (shares @ y)) ** 2) or 1.0
        self._typical = response / _positive(np.sqrt(shares @ self._columns**2))
        self.unpenalized = self._least_loss()

    def loss(self, point: Array) -> float:
        return self._loss.value(self._eta + self._columns @ (point - self.solution))

    def penalty(self, point: Array) -> float:
        coef = self._coef.copy()
        coef[self._index] = point
        return float(self._penalty.value(coef))

    def mesh(self, radius: float, square: bool) -> list[Array]:
        """Return coordinates that hold the marked points and, unless it is vast, the ball."""
        least = self.solution if self.unpenalized is None else self.unpenalized
        marked = np.array([[0, 0], self.solution, least])
        sizes = (np.abs(marked / self._typical).max() or 1.0) * self._typical
        rays = _RAY_LENGTHS[:, None, None] * _RAYS * (sizes.max() if square else sizes)
        inside = np.array([[self.penalty(point) <= radius for point in ring] for ring in rays])
        near = np.vstack([marked, _LEAST_VIEW * sizes, -_LEAST_VIEW * sizes])
        points = np.vstack([near, rays[inside & ~inside[-1]]])
        size = _MESH if self._penalty.built_in and len(self._eta) <= _MANY_ROWS else _COSTLY_MESH
        widths = np.ptp(points, axis=0)
        lines = _lines(points, np.full(2, widths.max()) if square else widths, size)
        # Contours of a column far larger than the other are too thin for the square's mesh.
        thin = np.ptp(near, axis=0) < _MARGIN * np.ptp(lines, axis=0)
        fine = _lines(near, np.ptp(near, axis=0), size)
        return [  # the ball's corners lie on the mesh
            np.unique(np.concatenate([lines[:, k], marked[:2, k], fine[:, k] if thin[k] else []]))
            for k in (0, 1)
        ]

    def _least_loss(self) -> Array | None:
        """Return the plane's point of least loss, or None if it is far off or does not exist."""
        from scipy.optimize import minimize

        found = minimize(  # it stops by the size of the simplex, since the loss has any units
            lambda move: self.loss(self.solution + move * self._typical),
            np.zeros(2), method="Nelder-Mead", bounds=[(-_FARTHEST, _FARTHEST)] * 2,
            options={"initial_simplex": 0.3 * np.eye(3, 2), "xatol": 1e-6, "fatol": np.inf},
        )  # fmt: skip
        near = np.abs(found.x).max() < _FARTHEST - 1
        return self.solution + found.x * self._typical if near else None


def _lines(points: Array, widths: Array, size: int) -> Array:
    middle, half = (points.min(axis=0) + points.max(axis=0)) / 2, (0.5 + _MARGIN) * widths
    return np.linspace(middle - half, middle + half, size)


def _positive(sizes: Array) -> Array:
    return np.where(sizes > 0, sizes, 1.0)
