"""Judge a point of a non-convex problem from the data, on all columns."""

import math

import numpy as np

from penopt.base.arrays import Array, Values, column
from penopt.base.tolerances import KKT_FACTOR, rank_tolerance, sum_rounding
from penopt.certify import primal
from penopt.certify.certificate import Certificate
from penopt.model.model import Model
from penopt.model.records import Solution
from penopt.nonconvex.shapes import Shape
from penopt.penalties.folded import FoldedConcave


def kkt_residual(model: Model, shape: Shape, solution: Solution) -> Values:
    """Return the largest violation of stationarity, in the units of `Certificate`."""
    point = model.evaluate(solution)
    worst = (shape.residual(solution.coef, point.gradient) / model.spreads).max(axis=-1)
    if model.free_intercept:
        worst = np.maximum(worst, abs(point.theta.sum()))
    return worst / primal.sizes_at(model, solution, model.spreads, model.scales.stiffness).kkt_unit


def judge(model: Model, shape: Shape, solution: Solution, tol: float) -> list[Certificate]:
    """Return a verdict on the Tikhonov problem for a point, or for each one of a stack."""
    kkt, loss = kkt_residual(model, shape, solution), model.evaluate(solution).loss
    term, gap = shape.value(solution.coef), math.inf
    if model.loss.quadratic and isinstance(shape.penalty, FoldedConcave):
        gap = _convex_gap(model, shape, solution, term)
    verdicts = []
    for row in np.column_stack(np.broadcast_arrays(kkt, loss, term, gap, solution.lam)).tolist():
        kkt, loss, term, gap, lam = row
        relative = gap / max(loss + term, model.nearly_exact_loss)
        if not (proved := relative <= tol):
            relative, gap = math.nan, math.inf
        facts = loss, term / lam, loss + term, loss + term - gap
        guarantee = "global" if proved else "stationary"
        verdicts.append(Certificate(kkt <= KKT_FACTOR * tol, relative, kkt, 0.0, *facts, guarantee))
    return verdicts


def _convex_gap(model: Model, shape: Shape, solution: Solution, term: Values) -> Values:
    """Bound objective − optimum by ‖subgradient‖²/2μ, if the objective is μ-strongly convex."""
    modulus = _modulus(model, shape, solution.lam)
    if not np.any(modulus > 0):
        return math.inf
    sizes = primal.sizes_at(model, solution, model.magnitudes, model.loss.total_weight)
    solution.penalty = term
    measured = primal.in_float64(model, solution, sizes, abs(model.design.removed))
    error = sum_rounding(model.n + model.p) * (sizes.gradient + sizes.stiffness * sizes.predictions)
    slopes = shape.residual(solution.coef, model.evaluate(solution).gradient)
    slopes = (slopes + column(error) * model.magnitudes) / model.spreads
    descent = np.vecdot(slopes, slopes) / np.where(modulus > 0, 2 * modulus, math.nan)
    return descent + measured.loss_rounding + measured.penalty_rounding


def _modulus(model: Model, shape: Shape, lam: Values) -> Array:
    """Bound from below the least eigenvalue of any Hessian, with the columns at unit size."""
    penalty, units, least = shape.penalty, model.spreads**2, np.min(lam)
    ridge = shape.factor * penalty.l2 / units
    shift = least * ridge - shape.factor * penalty.concavity * (penalty.l1 > 0) / units
    lowest = shift.min()  # the Gram matrix is at least 0
    if model.p <= model.n and model.suits_gram:
        hessian = model.gram / np.outer(model.spreads, model.spreads) + np.diag(shift)
        lowest = np.linalg.eigvalsh(hessian)[0]
    size = model.loss.total_weight * np.sum(model.magnitudes**2 / units) + np.abs(shift).max()
    return lowest - rank_tolerance((model.n, model.p)) * size + (lam - least) * ridge.min()
