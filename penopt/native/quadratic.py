"""A convex quadratic: the squared loss itself, or the Newton model of another smooth loss."""

from collections.abc import Callable

import numpy as np

from penopt.arrays import EPS, Array, Values
from penopt.design import Design
from penopt.model import Model
from penopt.records import Solution


class Quadratic:
    """q(x) = ½xᵀHx − linearᵀx, with H = Zᵀ diag(weights) Z − total·meansᵀmeans.

    H is held as a matrix (``gram``) where that suits the model, and is otherwise a product.
    ``size`` is such that |linearⱼ| is about size·√Hⱼⱼ at most; ``rank`` bounds that of H.
    """

    def __init__(self, model: Model, weights: Values, size: float, means: Array | None) -> None:
        self._design, self._weights, self._means = model.design, weights, means
        self._total = model.loss.total_weight if means is None else float(weights.sum())
        self.size, self.rank = size / self._total**0.5, model.n - model.intercept
        self.linear = np.zeros(model.p)
        self.gram: Array | None = None
        self.diagonal = self._total * model.spreads**2
        if model.suits_gram:
            self.gram = model.gram if means is None else self._gram_of(model.design, means)
            own = self.gram.diagonal()
            self.diagonal = own if own.all() else np.where(own > 0, own, self.diagonal)
        self.root = np.sqrt(np.abs(self.diagonal))
        self._block: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, model: Model) -> "Quadratic":
        """Return the squared loss of a model, less its constant."""
        quadratic = cls(model, model.weights, model.scales.gradient, None)
        quadratic.linear = model.correlations
        return quadratic

    @classmethod
    def around(
        cls, model: Model, solution: Solution, curvature: Array
    ) -> tuple["Quadratic", Callable[[Array], float]]:
        """Return the Newton model with the intercept minimized out, and that intercept's step."""
        point, total = model.evaluate(solution), curvature.sum()
        means, pull = np.zeros(model.p), 0.0
        if model.intercept:
            means, pull = model.design.correlate(curvature) / total, point.theta.sum()
        newton = cls(model, curvature, model.gradient_size(point.theta), means)
        newton.linear = newton.product(solution.coef) - point.gradient + pull * means
        return newton, lambda move: -pull / total - means @ move

    def product(self, x: Array) -> Array:
        if self.gram is not None:
            return self.gram @ x
        fitted = self._design.predict(x)
        if self._means is not None:
            fitted -= self._means @ x
        return self._design.correlate(self._weights * fitted)

    def gradient(self, x: Array) -> Array:
        return self.product(x) - self.linear

    def rounding(self, x: Array) -> Array:
        """Estimate the rounding error of each entry of the gradient."""
        return (8 * EPS * (self.size + self.root @ np.abs(x))) * self.root

    def submatrix(self, index: Array) -> Array | None:
        """Return a copy of some rows and columns of H, or None if that would be a burden."""
        if self.gram is not None:
            return self.gram.take(index, axis=0).take(index, axis=1)
        if len(index) > 300 and len(index) ** 2 > min(4 * self._design.entries, 4e6):
            return None
        if self._block is None or not np.array_equal(self._block[0], index):
            means = None if self._means is None else self._means[index]
            self._block = index, self._gram_of(self._design.take(index), means)
        return self._block[1].copy()

    def _gram_of(self, design: Design, means: Array | None) -> Array:
        gram = design.gram(self._weights)
        if means is not None:
            gram -= (self._total * means)[:, None] * means
        return gram
