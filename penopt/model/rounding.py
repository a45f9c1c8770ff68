"""How much of a gradient or of Ω can be rounding."""

import numpy as np

from penopt.base.arrays import EPS, Array, Values
from penopt.base.tolerances import CONIC_ROUNDING, FEW_ROUNDINGS
from penopt.model.model import Model
from penopt.model.records import Solution
from penopt.model.typical import variation


def gradient_rounding(model: Model, solution: Solution) -> Values:
    """Estimate the rounding error of zⱼᵀθ for a column of unit spread."""
    point, scales = model.evaluate(solution), model.scales
    stiffness = scales.stiffness
    if model.loss.smooth:
        stiffness = model.gradient_size(model.loss.curvature(model.y, point.eta, model.weights))
    size = model.design.term_sizes(solution.coef, model.spreads) + solution.level + scales.response
    return 64 * EPS * (model.gradient_size(point.theta) + stiffness * size)


def penalty_rounding(model: Model, coef: Array) -> float:
    """Estimate by how much a few roundings of each coefficient change Ω."""
    if not model.penalty.plain:
        conic = model.penalty.has_inner_variables(model.p)
        size = abs(model.penalty.value(coef)) + variation(model, coef)
        return (CONIC_ROUNDING if conic else 4 * FEW_ROUNDINGS) * size
    total = 4 * FEW_ROUNDINGS * model.penalty.value(coef)
    for piece in model.pieces:
        if piece.penalized and piece.matrix is not None:
            blur = 2 * FEW_ROUNDINGS * piece.absolute().image(np.abs(coef))
            image = np.abs(piece.image(coef))
            total += max(piece.atom.value(image + blur) - piece.atom.value(image), 0.0)
    return total
