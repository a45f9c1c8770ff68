"""The cheap bound, in float64: the gradient, widened by its rounding and scaled into Ω's dual ball.

The dual point is θ = ∇L(η), moved off the directions that Ω does not restrain, with u = −Zᵀθ less
the other terms' multipliers. Both are divided by s ≥ 1 until Ω*(u/λ) is finite. The dual function
is concave and is inf L at zero, so the bound on (L − inf L) + λΩ is

    (L − inf L − cost of moving θ + uᵀb − slack + the other terms)/s − λΩ*(u/sλ).
"""

import math
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import EPS, Array, Values, column, largest, pick
from penopt.base.run import Run
from penopt.base.tolerances import FEW_ROUNDINGS, LONGEST_MOVE, STATIONARY, sum_rounding
from penopt.certify.primal import Sizes, in_float64, sizes_at, violation
from penopt.certify.terms import Minorant, minorant, with_multipliers
from penopt.model.model import Model, once_per_model
from penopt.model.pieces import pooled
from penopt.model.proximal import prox_of
from penopt.model.records import Bound, Measured, Point, Solution
from penopt.penalties.base import Penalty
from penopt.penalties.elastic_net import L1L2
from penopt.penalties.total_variation import grid_of

# Where rounding is a larger share of the multiplier than this, a Gram matrix has cost the
# coefficients over a hundred times the error of a QR solve.
_SHARP = 1e-9


def applies(model: Model) -> bool:
    if not (model.loss.smooth and model.loss.built_in):
        return False
    return model.penalty.has_dual if model.direct else _absorbing(model) is not None


@once_per_model
def _absorbing(model: Model) -> int | None:
    """Return which term takes what the others leave: one on the coefficients, with a dual.

    Scaling the others' multipliers needs them to be least, and 0, at the dual point 0.
    """
    pieces = model.pieces
    own = [k for k, piece in enumerate(pieces) if piece.penalized and piece.matrix is None]
    if not all(piece.atom.built_in for piece in pieces[1:]):
        return None
    if sum(piece.penalized for piece in pieces) == 1:
        return 0 if (own and model.penalty.has_dual) or grid_of(model.penalty) else None
    whole = (
        k for k in own if pieces[k].atom.has_dual and not pieces[k].atom.null_space(model.p).size
    )
    return next(whole, None) if model.penalty.plain else None


def on_columns(
    model: Model, part: Model, index: Array, solution: Solution, run: Run
) -> tuple[Measured, Bound]:
    """Bound a solution, or a stack, of the L1L2 family by the model's ``part`` on some columns.

    The other coefficients are zero, and add nothing if their gradients are safely below λ·l1.
    Otherwise the bound is −∞.
    """
    point, weights = model.evaluate(solution), model.penalty.l1_l2()
    assert weights is not None
    narrow = Solution(
        solution.coef[..., index], solution.intercept, solution.lam, stable=solution.stable,
        point=Point(point.eta, point.loss, point.theta, point.gradient[..., index]),
    )  # fmt: skip
    removed = pick(model.design.removed, index)
    magnitudes = part.spreads + abs(part.design.means - removed)
    measured, bound, error = _bound(part, narrow, magnitudes, removed, run)
    error = error.max() if np.ndim(error) else error
    excess = np.abs(point.gradient)
    excess -= column(solution.lam) * weights[0]
    excess[..., index] = -np.inf
    # Only a column that is nearly in needs its own size, for the rounding of its gradient.
    near = excess > -error * model.design.size_limit
    if np.count_nonzero(near):
        near = np.flatnonzero(near.reshape(-1, model.p).any(axis=0))
        close = model.design.take(near)
        sizes = close.root_mean_squares + abs(close.means - pick(model.design.removed, near))
        idle = (excess[..., near] + error * sizes <= 0).all(axis=-1)
        bound = bound._replace(value=np.where(idle, bound.value, -np.inf)[()])
    assert np.count_nonzero(narrow.coef) == np.count_nonzero(solution.coef)
    return measured, bound


def whole(model: Model, solution: Solution, run: Run) -> tuple[Measured, Bound]:
    """Bound a solution. The L1L2 family may pass a stack of them."""
    return _bound(model, solution, model.magnitudes, model.design.removed, run)[:2]


def _bound(
    model: Model, solution: Solution, magnitudes: Array, removed: Values, run: Run
) -> tuple[Measured, Bound, Values]:
    """Return the measures, the bound, and the error of the gradient per unit of magnitude."""
    penalty, coef, lam, point = model.penalty, solution.coef, solution.lam, model.evaluate(solution)
    curvature, stiffness = model.weights, model.loss.total_weight
    if not model.loss.quadratic:
        curvature = model.loss.curvature(model.y, point.eta, model.weights)
        stiffness = stiffness if model.loss.robust else curvature.sum()
    sizes = sizes_at(model, solution, magnitudes, stiffness)
    measured = in_float64(model, solution, sizes, abs(removed))
    error, cost, shrink = sum_rounding(model.design.base.n) * sizes.gradient, 0.0, 1.0
    others = None
    if not model.direct:
        terms = with_multipliers(model, solution)
        piece, own = terms.pop(_absorbing(model) or 0)
        others, penalty = minorant(model, solution, terms, run), piece.atom
    if model.free_intercept or model.null_space.shape[1]:
        drift, cost, shrink = _move_off_free_directions(model, point, curvature, error, others)
        error = error + drift
    u, uncertainty = -point.gradient, column(error) * magnitudes
    if others is not None:
        u, uncertainty, cost = u - others.slope, uncertainty + others.unsure, cost - others.value
        measured = measured._replace(violation=violation(model, coef, run))

    worst = _restrained(model, u + np.copysign(uncertainty, u)) / column(lam)
    if grid := not model.direct and grid_of(model.penalty):
        image, factor = grid
        flows = sum(image.shape) * uncertainty.max() / (factor * lam)
        shrink = max(shrink, image.gauge_near(u / (factor * lam), own / (factor * lam)) + flows)
    else:
        shrink = np.maximum(penalty.domain_gauge(worst), shrink)
    if not (grid or penalty.sign_invariant):  # errors of one sign add up in a running sum
        halves = uncertainty * np.sign(np.arange(model.p) - (model.p - 0.5) / 2)
        for other in (u + halves, u - halves):
            shrink = max(shrink, penalty.domain_gauge(_restrained(model, other) / lam))
    paired = np.vecdot(u, coef) - np.vecdot(uncertainty, np.abs(coef))
    value, sharp = (measured.excess - measured.loss_rounding - cost + paired) / shrink, True
    if grid:
        left = u - minorant(model, solution, [(piece, own)], run).slope
        kkt = np.abs(left / model.spreads).max() / sizes.kkt_unit
    else:
        steps = model.probing_steps if model.direct else pooled(model.steps, penalty, 1.0)
        kkt = _kkt(model, solution, penalty, u * steps, steps, sizes, run)
    slope = kkt * sizes.kkt_unit
    if not grid and penalty.provides("conjugate"):
        conjugate = lam * penalty.conjugate(worst / column(shrink))
        value = value - conjugate - sum_rounding(model.p) * abs(conjugate)
        if not solution.stable and conjugate:
            sharp = max(error, slope) <= _SHARP * np.abs(u / magnitudes).max()
    # Between nearly equal columns, a slope far below the tolerance still decides the coefficients.
    noise = error + EPS * sizes.stiffness * sizes.predictions
    sharp &= slope <= STATIONARY * noise
    return measured, Bound(lam, value, kkt, sharp), error


def _restrained(model: Model, u: Array) -> Array:
    return u - u @ model.null_space @ model.null_space.T if model.null_space.shape[1] else u


class _Free(NamedTuple):
    """The predictions that the intercept and Ω's null space can make."""

    basis: Array  # orthonormal under the rows' shares
    amplification: float  # how much larger the terms of a basis vector are than the vector
    largest_row: float
    coefs: Array | None  # that give the basis; None if some free direction predicts nothing


def _free_directions(model: Model) -> _Free:
    null, root = model.null_space, np.sqrt(model.design.shares) + np.zeros(model.n)
    terms = model.magnitudes @ np.abs(null)
    images = np.c_[
        model.design.predict(null.T).T / terms, model.design.indicators()[:, : model.levels]
    ]
    left, singular, right = np.linalg.svd(root[:, None] * images, full_matrices=False)
    kept = singular > 16 * EPS * math.sqrt(len(singular))  # stricter than the rank rule
    basis = left[:, kept] / root[:, None]
    amplification = math.sqrt(len(singular)) / singular[kept].min(initial=np.inf)
    coefs = (null / terms) @ (right[:, : len(terms)].T / singular) if kept.all() else None
    return _Free(basis, amplification, np.linalg.norm(basis, axis=1).max(), coefs)


def _move_off_free_directions(
    model: Model, point: Point, curvature: Values, error: Values, others: Minorant | None
) -> tuple[Values, Values, Values]:
    """Bound the Newton step δθ that leaves no slope, with the ``others``, along free directions.

    Return its size, its cost in the dual value, and the scaling that Huber's limits then need.
    """
    design, theta, steepest = model.design, point.theta, np.max(curvature / model.design.shares)
    if model.null_space.shape[1]:
        basis, amplification, largest_row, coefs = model.derived(_free_directions)
        slopes, unsure = theta @ basis, 2 * amplification * error
        if others is not None and (others.slope.any() or np.any(others.unsure)):
            if coefs is None:
                return 0.0, math.inf, 1.0
            doubt = others.unsure + sum_rounding(model.p) * amplification * np.abs(others.slope)
            slopes, unsure = slopes + others.slope @ coefs, unsure + (doubt @ np.abs(coefs)).sum()
        along = np.linalg.norm(slopes, axis=-1) + unsure
        images = (
            basis.T * curvature if model.loss.quadratic else model.hessian_times(point.eta, basis.T)
        )
        least = np.linalg.eigvalsh(images @ basis).min(initial=steepest)
    else:  # the basis is each response's indicator, times √K
        largest_row, slopes = design.responses**0.5, np.atleast_1d(design.totals(theta))
        least = design.responses * np.min(design.totals(curvature))
        if model.loss.coupled:  # a rare class magnifies the error of the sums, so they are exact
            rows = theta.reshape(design.responses, -1)[: len(slopes)].tolist()
            slopes = np.array([*map(math.fsum, rows)])
            error = error * sum_rounding(1) / sum_rounding(design.base.n)
            images = model.hessian_times(point.eta, design.indicators().T)
            least = design.responses * np.linalg.eigvalsh(design.totals(images))[0]
        along = largest_row * (math.sqrt(slopes @ slopes) + error)
    if not least > EPS * steepest:
        return 0.0, math.inf, 1.0
    move, cost, shrink = along / least * largest_row, along**2 / least, 1.0
    if model.loss.robust:
        box = model.loss.box(model.weights)
        assert box is not None
        shrink = box.gauge(np.abs(theta) + curvature * move) * (1 + FEW_ROUNDINGS)
    elif not model.loss.quadratic and move > LONGEST_MOVE:
        cost = math.inf
    return along * math.sqrt(steepest / least), cost, shrink


def _kkt(
    model: Model,
    solution: Solution,
    penalty: Penalty,
    move: Array,
    steps: Values,
    sizes: Sizes,
    run: Run,
) -> Values:
    """Take one proximal step, by a prox that shares no fault with the solver's where possible."""
    coef = solution.coef
    trial, strengths = coef + move, steps * column(solution.lam)
    if (weights := penalty.l1_l2()) is not None:
        moved = L1L2.prox(
            penalty if isinstance(penalty, L1L2) else L1L2(*weights), trial, strengths
        )
    else:
        moved = prox_of(model, penalty, model.p, run)(trial, strengths)
    worst = np.abs((coef - moved) / (steps * model.spreads)).max(axis=-1)
    if model.free_intercept:
        worst = max(worst, largest(model.design.totals(model.evaluate(solution).theta)))
    return worst / sizes.kkt_unit
