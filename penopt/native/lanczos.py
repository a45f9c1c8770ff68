"""Ridge at many λ on data too large to decompose: one Krylov space serves them all."""

import numpy as np

from penopt.base.arrays import Array, column
from penopt.base.run import Run
from penopt.model.model import Model

_LARGEST_BASIS = 30_000_000  # numbers
_STEP_LIMIT = 400


class Lanczos:
    """With A = √w·Z/√l2, reduces the smaller of AᵀA and AAᵀ to a tridiagonal matrix.

    The space grows until it holds the solution at ``least_lam``, and so those at every larger λ.
    It may stop short at its limit, so its answers need a certificate.
    """

    def __init__(self, model: Model, least_lam: float, run: Run) -> None:
        from scipy.linalg import eigh_tridiagonal

        self._model, self._dual = model, model.n < model.p
        self._rows, self._columns = np.sqrt(model.weights), 1 / np.sqrt(model.ridge_weights)
        vector = self._rows * model.y if self._dual else self._back(self._rows * model.y)
        first = np.linalg.norm(vector)
        limit = max(min(_STEP_LIMIT, _LARGEST_BASIS // len(vector)), 1)
        basis, diagonal, lengths = np.zeros((0, len(vector))), [], [first or 1.0]
        residual, pivot = 1.0, np.inf  # of the conjugate gradients that this amounts to
        while residual > 1e-14 and len(basis) < limit:
            run.check_time()
            basis = np.vstack([basis, vector / lengths[-1]])
            vector = self._product(basis[-1])
            diagonal.append(basis[-1] @ vector)
            for _ in range(2):  # twice keeps the basis orthogonal to rounding
                vector -= (basis @ vector) @ basis
            pivot = diagonal[-1] + least_lam - lengths[-1] ** 2 / pivot
            lengths.append(np.linalg.norm(vector))
            residual *= lengths[-1] / pivot
        self._squares, self._axes = eigh_tridiagonal(diagonal, lengths[1:-1])
        self._basis, self._parts = basis, first * self._axes[0]

    def coef(self, lams: Array) -> Array:
        """Return the solutions, one row for each λ."""
        solved = (self._parts / (self._squares + column(lams))) @ self._axes.T @ self._basis
        return self._columns * (self._back(solved) if self._dual else solved)

    def _product(self, vector: Array) -> Array:
        return self._forth(self._back(vector)) if self._dual else self._back(self._forth(vector))

    def _forth(self, vector: Array) -> Array:
        return self._rows * self._model.design.predict(self._columns * vector)

    def _back(self, vector: Array) -> Array:
        return self._columns * self._model.design.correlate(self._rows * vector)
