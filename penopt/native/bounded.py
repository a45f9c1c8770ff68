"""A separable penalty under bounds alone, which needs no splitting."""

import numpy as np

from penopt.base.arrays import EPS
from penopt.base.run import Run
from penopt.model.model import Model
from penopt.model.records import Solution
from penopt.native import newton
from penopt.penalties.boxed import Boxed


def applies(model: Model) -> bool:
    boxed = len(model.constraints) == 1 and model.only_bounds
    return boxed and model.loss.smooth and model.penalty.built_in and model.penalty.separable


def solve(model: Model, lam: float, start: Solution, run: Run, rough: bool = False) -> Solution:
    """Solve with the bounds inside the prox, then share the gradient out among the two terms."""
    bounds, weights = model.constraints[0].atom, model.penalty.l1_l2()
    boxed = model.derived(_boxed)
    boxed.scales = model.scales
    if model.has_gram:
        boxed.gram = model.gram
    solution = newton.solve(
        boxed, lam, Solution(bounds.prox(start.coef), start.intercept), run, rough
    )
    if boxed.has_gram:
        model.gram = boxed.gram
    coef = solution.coef
    if weights is not None:
        stiffness = np.sqrt(model.spreads**2 + lam * weights[1] / model.scales.stiffness)
        coef = coef * (np.abs(coef) * stiffness > 16 * EPS * model.scales.response)
    solution = solution.changed(coef=(coef := bounds.prox(coef)))
    descent = -model.evaluate(solution).gradient
    own = np.clip(descent, *(lam * end for end in model.penalty.subgradients(coef)))
    solution.multipliers = [
        own,
        np.where(np.isinf(bounds.face(coef).curvature), descent - own, 0.0),
    ]
    return solution


def _boxed(model: Model) -> Model:
    return model.replaced(penalty=Boxed(model.penalty, model.constraints[0].atom), constraints=[])
