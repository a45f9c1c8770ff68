"""L, Ω and feasibility at a point, with the rounding of each."""

import math
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import EPS, Array, Values, largest, weighted_squares
from penopt.base.run import Run
from penopt.base.tolerances import FEW_ROUNDINGS, NEARLY_EXACT, PREDICTION_SHARE, sum_rounding
from penopt.constraints import Bounds
from penopt.linalg.twofold import Twofold, product
from penopt.model.columns import Columns, columns_of
from penopt.model.model import Model
from penopt.model.proximal import prox_of
from penopt.model.records import Measured, Solution
from penopt.model.rounding import penalty_rounding

_SMALLEST_SIZE = 1e-3  # of a constrained quantity's typical size, which stands in where it is 0
_PAIRWISE = 16 * EPS  # the rounding of NumPy's pairwise sum of positive terms, and of the terms


class Sizes(NamedTuple):
    """Root mean squares at a point. Times a column's size, the first bounds its gradient."""

    gradient: Values
    predictions: Values  # of the sum of the sizes of their terms
    stiffness: Values  # the second derivative of the loss in the intercept

    @property
    def kkt_unit(self) -> Values:
        return self.gradient + PREDICTION_SHARE * self.stiffness * self.predictions + 1e-300


def sizes_at(model: Model, solution: Solution, magnitudes: Array, stiffness: Values) -> Sizes:
    terms = model.design.term_sizes(solution.coef, magnitudes)
    terms = terms + (solution.level + model.scales.response + model.offset_size)
    return Sizes(model.gradient_size(model.evaluate(solution).theta), terms, stiffness)


def in_float64(model: Model, solution: Solution, sizes: Sizes, removed: Values) -> Measured:
    """Measure a point or a stack on the centred data, and allow for all that this rounds.

    ``removed`` holds the sizes of the columns' means, which cancel in the intercept.
    """
    point, coef = model.evaluate(solution), solution.coef
    value = model.penalty.value(coef) if solution.penalty is None else solution.penalty
    level = sizes.predictions
    if isinstance(removed, np.ndarray):
        level = level + model.design.term_sizes(coef, removed)
    per_term = sum_rounding(model.design.base.p)
    rounding = (
        sum_rounding(model.n) * (abs(point.loss) + abs(model.least_loss))
        + per_term * sizes.gradient * sizes.predictions
        + (per_term * level + EPS * abs(model.y_centre)) ** 2 * sizes.stiffness
    )
    own = _penalty_rounding(model, coef, value)
    if model.mapped and model.penalty.plain:  # Dβ cancels
        own = own + penalty_rounding(model, coef)
    return Measured(point.loss, point.loss - model.least_loss, value, rounding, own)


class Exact:
    """The user's own numbers, applied to the user's own data in twice the working precision.

    ``rows`` are the residuals η − y of a residual loss, and otherwise the predictions. ``y`` is
    what the loss's methods need beside them. A solution that has not been rounded yet is.
    """

    def __init__(self, model: Model, solution: Solution, index: Array | None = None) -> None:
        origin = model.origin
        self.columns = model.derived(_all_columns) if index is None else columns_of(origin, index)
        if solution.stored is None:
            solution.stored = self.columns.stored(solution)
        self.model, self.solution, self.stored = model, solution, solution.stored
        self.x = self.columns.point(self.stored)
        eta, residual = self.columns.predictions(self.x), model.loss.of_residuals
        if origin.offset is not None or origin.prior is not None:
            eta += origin.known
        self.rows, self.y = (
            (eta - origin.y).high if residual else eta.high,
            origin.y * (not residual),
        )
        stiffness = model.scales.stiffness
        if model.loss.smooth:
            own = self._total(model.loss.curvature(self.y, self.rows, model.weights))
            stiffness = max(own, stiffness * model.loss.robust)
        gradient = model.gradient_size(model.loss.gradient(self.y, self.rows, model.weights))
        slack = NEARLY_EXACT * np.abs(self.rows).max()
        if not model.loss.smooth and (
            residual or model.loss.kinks(self.y, self.rows, slack)
        ):  # at a kink the gradient can be anything up to this
            gradient = max(gradient, model.scales.gradient)
        self.sizes = sizes_at(model, solution, model.spreads, stiffness)._replace(gradient=gradient)

    @property
    def kkt_unit(self) -> float:
        """Count the columns' means too: the stored intercept is rounded at their size."""
        means = np.abs(self.model.design.means + np.zeros(self.model.p))
        level = largest(self.stored.intercept) + self.model.design.term_sizes(
            self.solution.coef, means
        )
        return float(self.sizes._replace(predictions=self.sizes.predictions + level).kkt_unit)

    def measured(self, run: Run) -> Measured:
        model, coef, loss = self.model, self.solution.coef, self.model.loss
        excess = float(loss.excess(self.y, self.rows, model.weights))
        rounding = sum_rounding(model.n) * excess if loss.quadratic else _PAIRWISE * excess
        if not loss.of_residuals:  # the predictions themselves have been rounded
            level = math.sqrt(weighted_squares(self.rows, model.design.shares)) + model.offset_size
            rounding += FEW_ROUNDINGS * (
                self.sizes.gradient * level + model.scales.loss * loss.cancels
            )
        if not model.design.has_matrix:
            rounding += sum_rounding(model.p) * self.sizes.gradient * self.sizes.predictions
        # One rounding of each stored number, in the predictions and so in the loss.
        terms = model.design.term_sizes(coef, model.spreads) + model.offset_size
        shift = FEW_ROUNDINGS * (terms + largest(self.stored.intercept))
        resolution = shift * self.sizes.gradient if not loss.smooth else 0.0
        resolution += shift**2 * max(self.sizes.stiffness, loss.total_weight * loss.smooth)
        value = self._penalty()
        if self.solution.penalty is None:
            own, blur = _penalty_rounding(model, coef, value), penalty_rounding(model, coef)
        else:
            own = blur = 4 * FEW_ROUNDINGS * abs(value)
        if (prior := model.origin.prior) is not None:
            centre = model.origin.from_data(2 * prior, self.stored.intercept).coef
            blur += penalty_rounding(model, centre * (coef != 0))
        return Measured(
            excess + model.least_loss, excess, value, rounding, own,
            violation(model, coef, run), (resolution, blur),
        )  # fmt: skip

    def _penalty(self) -> float:
        model, coef = self.model, self.solution.coef
        if self.solution.penalty is not None:
            return self.solution.penalty
        if model.origin.prior is not None:  # adding it has rounded the coefficients
            coef = model.origin.from_data(*self.stored).coef
        if not (model.penalty.built_in and model.mapped):
            return float(model.penalty.value(coef))
        return sum(
            float(atom.value(coef if matrix is None else product(matrix, Twofold(coef)).high))
            for atom, matrix, _, penalized in model.pieces
            if penalized
        )

    def _total(self, per_row: Values) -> float:
        return float(np.sum(per_row + np.zeros(self.model.n)))


def violation(model: Model, coef: Array, run: Run) -> float:
    """Return the largest violation of a constraint, relative to the constrained quantity."""
    worst = 0.0
    for atom, matrix in model.constraints:
        image = coef if matrix is None else matrix @ coef
        if not isinstance(atom, Bounds) and (direct := atom.violation(image)) is not None:
            worst = max(worst, direct)
            continue
        sizes = np.abs(coef) + _SMALLEST_SIZE * model.scales.response / model.spreads
        sizes = sizes if matrix is None else abs(matrix) @ sizes
        outside = np.abs(image - prox_of(model, atom, len(image), run)(image, 1.0))
        sizes = np.where(sizes > 0, sizes, 1.0) if isinstance(atom, Bounds) else sizes.max()
        worst = max(worst, float((outside / sizes).max()))
    return worst


def _penalty_rounding(model: Model, coef: Array, value: Values) -> Values:
    """The standard deviations are themselves rounded, and Dβ can magnify that."""
    own = sum_rounding(model.p) * abs(value)
    if not model.standardized and model.penalty.plain:
        return own
    if model.penalty.plain and not model.mapped:
        return own + 2 * sum_rounding(model.n) * value
    return own + penalty_rounding(model, coef) * max(1.0, math.sqrt(model.n) / 16)


def _all_columns(model: Model) -> Columns:
    return columns_of(model.origin)
