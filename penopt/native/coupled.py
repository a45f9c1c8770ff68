"""The Newton model of a loss with several intercepts, or whose Hessian is not diagonal."""

from collections.abc import Callable

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.base.coupling import Coupling, bent
from penopt.designs.design import Design, Single
from penopt.model.model import Model
from penopt.model.records import Solution
from penopt.native.quadratic import Quadratic


class CoupledQuadratic(Quadratic):
    """H = ZᵀWZ − MᵀM, where W is the loss's Hessian and MᵀM is what the intercepts take up."""

    suits_kernel = False
    _coupling: Coupling | None
    _taken: Array

    @classmethod
    def around(
        cls, model: Model, solution: Solution, curvature: Array, size: float
    ) -> tuple[Quadratic, Callable[[Array], Values]]:
        point, design, newton = model.evaluate(solution), model.design, cls.__new__(cls)
        newton._coupling = model.loss.coupling(model.y, point.eta, model.weights)
        newton._taken, gradient, inverse = np.zeros((0, model.p)), point.gradient, None
        if model.intercept:
            images = bent(curvature, newton._coupling, design.constants(np.eye(model.levels)))
            values, axes = np.linalg.eigh(design.totals(images))
            inverse = axes / np.sqrt(np.maximum(values, 1e-15 * values[-1]))
            newton._taken = inverse.T @ design.correlate(images)
            slopes = design.totals(point.theta) @ inverse
            gradient = gradient - slopes @ newton._taken
        newton.__init__(model, curvature, size, curvature.sum())  # type: ignore[misc]
        newton.linear = newton.product(solution.coef) - gradient
        return (
            newton,
            lambda move: 0.0 if inverse is None else -inverse @ (slopes + newton._taken @ move),
        )

    def bent(self, change: Array) -> Array:
        return bent(self._weights, self._coupling, change)

    def _through(self, design: Design | Single, x: Array) -> Array:
        return design.correlate(self.bent(design.predict(x))) - (self._taken @ x) @ self._taken

    def _gram_of(self, design: Design, restated: Callable[[Array], Array]) -> Array:
        taken = restated(self._taken)
        return design.gram(self._weights, self._coupling) - taken.T @ taken
