"""The loss in one vector x of coefficients and intercepts, for solvers that factor."""

import numpy as np

from penopt.base.arrays import Array, Matrix, Values, dense, side_by_side
from penopt.base.immutable import cached
from penopt.linalg.systems import require_little_fill
from penopt.model.model import Model

LARGEST_DENSE = 150  # coefficients
_LONGEST_MOVE = 4.0  # of a prediction, under a loss whose curvature changes with it


class SmoothPart:
    """L less its infimum; zero for a loss that is not smooth, which is then a term by itself.

    Sparse columns stay uncentred, so the intercept in x goes with columns that keep their means.
    """

    def __init__(self, model: Model) -> None:
        self._model, self.means, self._gram = model, np.zeros(model.p), None
        if model.design.is_sparse:
            matrix, self.means = model.design.explicit()
            require_little_fill(matrix)
        fits = model.p <= LARGEST_DENSE or not model.design.is_sparse
        if model.loss.quadratic and model.suits_gram and fits:
            ends = np.c_[np.tile(self.means, (model.levels, 1)), np.eye(model.levels)]
            self._gram = model.loss.total_weight / model.design.responses * ends.T @ ends
            self._gram[: model.p, : model.p] += model.gram
            self._linear = np.append(model.correlations, np.zeros(model.levels))
            self._constant = model.loss.value(model.y, 0 * model.y, model.weights)

    @property
    def has_gram(self) -> bool:
        return self._gram is not None

    @cached
    def matrix(self) -> Matrix:
        """The columns as a plain matrix, followed by those of the intercepts."""
        model, matrix = self._model, self._model.design.explicit()[0]
        return side_by_side([matrix, model.design.indicators()]) if model.intercept else matrix

    def level(self, x: Array) -> Values:
        """Return the intercept of the centred columns."""
        model = self._model
        return (
            model.design.as_level(x[model.p :]) + self.means @ x[: model.p]
            if model.intercept
            else 0.0
        )

    def value(self, x: Array, rough: bool = True) -> float:
        model = self._model
        if rough and self._gram is not None:
            return self._constant + x @ (self._gram @ x / 2 - self._linear)
        return model.loss.excess(model.y, self._eta(x), model.weights) if model.loss.smooth else 0.0

    def gradient(self, x: Array, rough: bool) -> Array:
        """The Gram matrix is faster than the data, but has lost digits that a finish needs."""
        model = self._model
        if rough and self._gram is not None:
            return self._gram @ x - self._linear
        if not model.loss.smooth:
            return np.zeros(len(x))
        theta = model.loss.gradient(model.y, self._eta(x), model.weights)
        gradient = model.design.correlate(theta) + theta.sum() * self.means
        return np.append(gradient, model.design.totals(theta)) if model.intercept else gradient

    def curvature(self, x: Array) -> list[tuple[Matrix, Array | None]]:
        model = self._model
        if self._gram is not None:
            return [(self._gram, None)]
        if not model.loss.smooth:
            return []
        at = (model.y, self._eta(x), model.weights)
        weights = model.loss.curvature(*at) + np.zeros(model.n)
        if (coupling := model.loss.coupling(*at)) is None:
            return [(self.matrix, weights)]
        if model.p > model.n:
            mixed = coupling.of(self.matrix)
            return [(dense(self.matrix), weights), (mixed, -np.ones(len(mixed)))]
        rows, mixed = dense(self.matrix), coupling.of(self.matrix)
        return [((rows.T * weights) @ rows - mixed.T @ mixed, None)]

    def trusted(self, move: Array) -> float:
        """Return the share of a step over which the curvature can be relied on."""
        if self._model.loss.of_residuals or not self._model.loss.smooth:
            return 1.0
        return _LONGEST_MOVE / max(np.abs(self._eta(move)).max(), _LONGEST_MOVE)

    def _eta(self, x: Array) -> Array:
        design = self._model.design
        return design.predict(x[: design.p]) + design.constants(self.level(x))
