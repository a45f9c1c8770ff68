"""A convex quadratic: the squared loss itself, or the Newton model of another smooth loss."""

from collections.abc import Callable

import numpy as np

from penopt.arrays import EPS, Array
from penopt.model import Model, Solution


class Quadratic:
    """q(x) = ½xᵀHx − linearᵀx, with H held as a matrix (``gram``) or only as a product.

    ``size`` is such that |linearⱼ| is about size·√Hⱼⱼ at most; ``rank`` bounds that of H.
    """

    def __init__(
        self,
        gram: Array | None,
        product: Callable[[Array], Array],
        diagonal: Array,
        linear: Array,
        size: float,
        rank: int,
    ) -> None:
        self.gram, self.linear, self.size, self.rank = gram, linear, size, rank
        self.product = product if gram is None else gram.__matmul__
        if gram is not None:
            own = gram.diagonal()
            diagonal = np.where(own > 0, own, diagonal)
        self.diagonal, self.root = diagonal, np.sqrt(diagonal)

    @classmethod
    def of(cls, model: Model) -> "Quadratic":
        """Return the squared loss of a model, less its constant."""
        if "quadratic" not in model.cache:
            design, weights, scales = model.design, model.weights, model.scales
            model.cache["quadratic"] = cls(
                model.gram if model.suits_gram else None,
                lambda x: design.correlate(weights * design.predict(x)),
                1 / model.steps,
                design.correlate(weights * model.y),
                scales.gradient / scales.stiffness**0.5,
                model.n - model.intercept,
            )
        return model.cache["quadratic"]

    @classmethod
    def around(
        cls, model: Model, solution: Solution, curvature: Array
    ) -> tuple["Quadratic", Callable[[Array], float]]:
        """Return the Newton model with the intercept minimized out, and that intercept's step."""
        design, point, total = model.design, model.evaluate(solution), curvature.sum()
        means, pull = np.zeros(model.p), 0.0
        if model.intercept:
            means, pull = design.correlate(curvature) / total, point.theta.sum()
        gram = None
        if model.suits_gram:
            gram = design.gram(curvature) - total * np.outer(means, means)

        def product(x: Array) -> Array:
            return design.correlate(curvature * (design.predict(x) - means @ x))

        size = model.gradient_size(point.theta) / total**0.5
        rank = model.n - model.intercept
        newton = cls(gram, product, total * model.spreads**2, 0 * means, size, rank)
        newton.linear = newton.product(solution.coef) - point.gradient + pull * means
        return newton, lambda move: -pull / total - means @ move

    def gradient(self, x: Array) -> Array:
        return self.product(x) - self.linear

    def rounding(self, x: Array) -> Array:
        """Estimate the rounding error of each entry of the gradient."""
        return (8 * EPS * (self.size + self.root @ np.abs(x))) * self.root
