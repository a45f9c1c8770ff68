"""A cheap bound for tall data, where the loss alone is strongly convex.

With affine minorants in place of all other terms, what is left of the gradient, ρ, is removed by a
Newton step of the loss's multiplier. That costs at most ρᵀH⁻¹ρ, which is of second order.
"""

import numpy as np

from penopt.base.arrays import EPS
from penopt.base.run import Run
from penopt.base.tolerances import LONGEST_MOVE, STATIONARY, sum_rounding
from penopt.certify.primal import in_float64, sizes_at, violation
from penopt.certify.terms import minorant, with_multipliers
from penopt.model.model import Model, once_per_model
from penopt.model.records import Bound, Measured, Solution

# Of the columns' correlations. It is far above their rounding, and the coefficients keep 10 digits.
_LEAST_EIGENVALUE = 1e-5


def applies(model: Model) -> bool:
    loss = model.loss
    if not (loss.built_in and loss.strictly_convex and not loss.coupled):
        return False
    trusted = all(piece.atom.built_in for piece in model.pieces)
    return trusted and (
        _is_seen_directly(model)
        or model.p < model.n
        and model.suits_gram
        and _is_well_conditioned(model)
    )


@once_per_model
def _is_seen_directly(model: Model) -> bool:
    """Tell whether each row holds one coefficient, as in denoising. The columns are orthogonal."""
    design = model.design
    if model.intercept or not design.is_sparse or design.entries > model.n:
        return False
    return bool(np.bincount(design.matrix.indices).max(initial=0) == 1 and design.spreads.all())


@once_per_model
def _is_well_conditioned(model: Model) -> bool:
    root = np.sqrt(np.abs(model.gram.diagonal()))
    if not np.all(root**2 > 1e-4 * model.loss.total_weight * model.magnitudes**2):
        return False  # a column is constant, or its mean has cost the Gram matrix digits
    try:
        shift = 2 * _LEAST_EIGENVALUE * np.eye(model.p)
        np.linalg.cholesky(model.gram / np.outer(root, root) - shift)
    except np.linalg.LinAlgError:
        return False
    return True


def bound(model: Model, solution: Solution, run: Run) -> tuple[Measured, Bound]:
    point, design, total = model.evaluate(solution), model.design, model.loss.total_weight
    curvature = model.loss.curvature(model.y, point.eta, model.weights) + np.zeros(model.n)
    sizes = sizes_at(model, solution, model.magnitudes, curvature.sum())
    measured = in_float64(model, solution, sizes, abs(design.removed))
    measured = measured._replace(violation=violation(model, solution.coef, run))
    terms = minorant(model, solution, with_multipliers(model, solution), run)
    error = sum_rounding(design.base.n) * sizes.gradient
    # In these units the columns, and those of the intercepts, have a root mean square of 1.
    units = design.spreads if _is_seen_directly(model) else np.sqrt(model.gram.diagonal() / total)
    left = np.abs(point.gradient + terms.slope) / units
    unsure = (terms.unsure + error * model.magnitudes) / units
    if model.free_intercept:
        left = np.append(left, np.abs(design.totals(point.theta)) * design.responses**0.5)
        unsure = np.append(unsure, np.full(model.levels, error))
    length, least = np.linalg.norm(left + unsure), np.min(curvature / design.shares)
    cost = length**2 / (least if _is_seen_directly(model) else _LEAST_EIGENVALUE * least)
    # No prediction moves by more than the root mean square of all, over the root of its share.
    if not (model.loss.quadratic or cost <= LONGEST_MOVE**2 * least * np.min(design.shares)):
        cost = np.inf
    value = measured.excess - measured.loss_rounding + terms.value - cost
    noise = unsure.max() + EPS * sizes.stiffness * sizes.predictions
    kkt, sharp = left.max() / sizes.kkt_unit, left.max() <= STATIONARY * noise
    return measured, Bound(solution.lam, value, float(kkt), bool(sharp))
