"""The careful bound: a dual point made feasible on the user's data, in twice the precision.

Each term h(Ab) of the problem, the loss included, has a multiplier v. What is left of ΣAᵀv is
removed by moves δv = −W·A·d, where W lets a multiplier go far where that costs little: along a
curved or pinned direction of its face. The moves are only a guess. What counts is the residual
recomputed afterwards, and the dual value Σ vᵀAb − h*(v) once v is scaled into the domain of h*.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from penopt.base.arrays import EPS, Array, Matrix, Values, dense, is_sparse, side_by_side
from penopt.base.coupling import Coupling, bent
from penopt.base.face import Face, Jacobian
from penopt.base.run import Run
from penopt.base.tolerances import FEW_ROUNDINGS, PREDICTION_SHARE, sum_rounding
from penopt.certify.feasibility import NEGLIGIBLE, price
from penopt.certify.primal import Exact
from penopt.constraints import Bounds
from penopt.linalg.rank import independent_columns
from penopt.linalg.systems import Solve, steady_normal_solver
from penopt.linalg.twofold import Twofold, product
from penopt.model.model import Model
from penopt.model.pieces import Piece
from penopt.model.records import Bound, Solution

_GIVE = 1e-8  # the weight of a multiplier at its limit, where a move costs in the first order
_ROUNDS = 8
_SHARP = 100 * EPS  # the length of the move, over the predictions' terms, after a stable solve
_SMALLEST_SCREENED = 60
_NEAR_MISS = 0.9  # of λ; a column that would enter there takes part
_LARGEST_RANKED = 30_000_000  # entries
_MOST_RANKED = 2000  # columns


def applies(model: Model) -> bool:
    """Tell whether every term has a conjugate."""
    return not model.by_products and all(
        atom.has_dual if penalized else isinstance(atom, Bounds)
        for atom, _, _, penalized in model.pieces
    )


def columns_in_play(model: Model, solution: Solution) -> Array | None:
    """Return the columns in use or nearly so, or None for all."""
    if not (model.screenable and model.p > _SMALLEST_SCREENED and solution.lam > 0):
        return None
    steps = model.penalty_steps
    trial = solution.coef - steps * model.unblocked(model.lagrangian_gradient(solution))
    used = (model.penalty.prox(trial, steps * _NEAR_MISS * solution.lam) != 0) | (
        solution.coef != 0
    )
    used |= model.null_space.any(axis=1)
    return np.flatnonzero(used) if used.any() else np.arange(1)


@dataclass
class _Term:
    """A term's multiplier, with the weights W = diagonal + axes·diag(lift)·axesᵀ of its moves."""

    matrix: Matrix  # on the columns in play and the intercept
    image: Array
    multiplier: Twofold
    diagonal: Array
    axes: Matrix = None
    lift: Array | None = None
    coupling: Coupling | None = None

    def parts(self) -> list[tuple[Matrix, Values]]:
        rows = [(self.matrix, self.diagonal)]
        if self.coupling is not None:
            rows.append((mixed := self.coupling.of(self.matrix), -np.ones(len(mixed))))
        return rows if self.lift is None else [*rows, (self.axes.T @ self.matrix, self.lift)]

    def move(self, direction: Array) -> Array:
        change = self.matrix @ direction
        if self.lift is None:
            return -bent(self.diagonal, self.coupling, change)
        return -self.diagonal * change - self.axes @ (self.lift * (self.axes.T @ change))


def bound(exact: Exact, index: Array | None, run: Run, rigid: bool = False) -> Bound | None:
    """Return the bound behind a solution's multipliers, or None if it has none.

    With ``rigid``, the penalty's multipliers keep to their limits even where the loss is flat.
    """
    whole, solution, lam = exact.model, exact.solution, exact.solution.lam
    multipliers = solution.multipliers
    if whole.direct and lam > 0:
        multipliers = whole.penalty.term_multipliers(-whole.evaluate(solution).gradient)
    if multipliers is None and (lam > 0 or whole.constraints):
        return None
    model = whole if index is None else whole.restricted(whole.design.take(index), index)
    terms, pieces, mismatch = [_loss_term(exact)], [], np.zeros(len(exact.x.high))
    for piece, own in zip(model.pieces, multipliers or [], strict=False):
        if lam > 0 or not piece.penalized:
            own = own if index is None or piece.matrix is not None else own[index]
            term, shift = _term(model, piece, own, lam, exact.x, 0.0 if rigid else _GIVE)
            mismatch += np.abs(shift / piece.step) @ abs(term.matrix)
            terms.append(term)
            pieces.append(piece)

    data, sizes = exact.columns.map, exact.sizes
    spreads = np.append(model.spreads, [1.0] * model.levels)
    magnitudes = np.sqrt(_column_squares(data.matrix, model.design.shares + np.zeros(model.n)))
    held = sum(np.abs(term.multiplier.high) @ abs(term.matrix) for term in terms[1:])

    def residual() -> Array:
        total = data.transposed().times(terms[0].multiplier)
        return sum((product(term.matrix.T, term.multiplier) for term in terms[1:]), total).high

    first = residual()
    unit = np.maximum(magnitudes, spreads) * exact.kkt_unit + PREDICTION_SHARE * held
    kkt = float((np.maximum(np.abs(first), mismatch) / unit).max())
    scales = magnitudes * max(sizes.gradient, model.gradient_size(terms[0].multiplier.high)) + held
    share, energy = _make_feasible(terms, first, residual, scales, model.n, run)

    theta, outside = terms[0].multiplier.high, None
    shrink = _loss_gauge(model, theta)
    if index is not None:
        outside = _outside(whole, theta, terms[1:], index)
    duals = [term.multiplier.high for term in terms[1:]]
    for piece, own in zip(pieces, duals, strict=True):
        if piece.penalized:
            atom, own = (piece.atom, own) if outside is None else (whole.penalty, outside)
            shrink = max(shrink, atom.domain_gauge(own / lam) * (1 + FEW_ROUNDINGS))
    values = [_loss_value(exact, theta, shrink)]
    for piece, term, own in zip(pieces, terms[1:], duals, strict=True):
        if not piece.penalized:
            values.append(-piece.atom.complementarity(term.image, own) / shrink)
            continue
        values.append(own @ term.image / shrink)
        atom, own = (piece.atom, own) if outside is None else (whole.penalty, outside)
        if atom.provides("conjugate"):
            values.append(-lam * atom.conjugate(own / (lam * shrink)))
    size = float(np.abs(values).sum())
    rounding = sum_rounding(model.n + model.p) * size
    if whole.standardized:  # the terms' matrices, or their arguments, are rounded
        rounding += sum_rounding(model.n) * np.sum(held * np.abs(exact.x.high))
    sharp = energy <= sizes.stiffness * (_SHARP * sizes.predictions) ** 2 or solution.stable
    value = sum(values) - rounding - (share * size if size else 0.0)
    return Bound(lam, value, kkt, bool(sharp), rounding)


def nearest_subgradient(exact: Exact, theta: Array | None) -> Array:
    """Return the loss's gradient; at a kink, a subgradient near θ."""
    model, rows = exact.model, exact.rows
    if model.loss.smooth or theta is None:
        return model.loss.gradient(exact.y, rows, model.weights)
    rates = model.scales.stiffness * model.design.shares
    if (pieces := model.loss.pieces(model.weights)) is not None:
        nearest = pieces.prox(rows + theta / rates, 1 / rates)
        return np.clip(theta + rates * (rows - nearest), *pieces.jet(nearest)[1:3])
    theta = theta + rates * rows
    box = model.loss.box(model.weights)
    return theta / _loss_gauge(model, theta) if box is None else np.clip(theta, box.left, box.right)


def _loss_term(exact: Exact) -> _Term:
    model, loss = exact.model, exact.model.loss
    theta = nearest_subgradient(exact, exact.solution.theta)
    weights = model.scales.stiffness * model.design.shares + np.zeros(model.n)
    if (pieces := loss.pieces(model.weights)) is not None:
        _, left, right, below, above = pieces.jet(
            pieces.prox(exact.rows + theta / weights, 1 / weights)
        )
        room = np.minimum(right - theta, theta - left) / np.where(
            left < right, right - left, np.inf
        )
        low, high = pieces.slope_limits  # no scaling mends a multiplier that passes a limit of 0
        free = (theta != 0) | ((low < 0) & (high > 0))
        weights = np.maximum(weights * (room + _GIVE), np.minimum(below, above)) * free
    elif loss.smooth:
        give = _GIVE * weights * loss.robust
        weights = loss.curvature(exact.y, exact.rows, model.weights) + give
    elif (box := loss.box(model.weights)) is not None:
        room = np.minimum(box.right - theta, theta - box.left) / (box.right - box.left)
        weights *= _GIVE + room
    coupling = loss.coupling(exact.y, exact.rows, model.weights)
    return _Term(exact.columns.map.matrix, exact.rows, Twofold(theta), weights, coupling=coupling)


def _loss_gauge(model: Model, theta: Array) -> float:
    """Return the scaling that brings θ into the domain of L*, if that is bounded."""
    if (box := model.loss.box(model.weights)) is not None:
        return box.gauge(theta) * (1 + FEW_ROUNDINGS * model.loss.robust)
    if model.loss.smooth:
        return 1.0
    return max(1.0, math.sqrt(np.sum(theta**2 / model.weights)) * (1 + 2 * FEW_ROUNDINGS))


def _loss_value(exact: Exact, theta: Array, shrink: float) -> float:
    """Return θᵀη − L*(θ) − inf L at θ/shrink, or a number below it."""
    model, loss, rows = exact.model, exact.model.loss, exact.rows
    if (box := loss.box(model.weights)) is not None and loss.of_residuals:
        return float(box.dual_terms(rows, theta / shrink).sum())
    if box is not None:
        gap = loss.fenchel_gap(exact.y, rows, theta / shrink, model.weights)
        return loss.excess(exact.y, rows, model.weights) - gap
    if not loss.smooth:
        return float(np.sum(theta * rows)) / shrink
    gap = loss.fenchel_gap(exact.y, rows, theta, model.weights)
    return (loss.excess(exact.y, rows, model.weights) - gap) / shrink


def _term(
    model: Model, piece: Piece, own: Array, lam: float, x: Twofold, give: float
) -> tuple[_Term, Array]:
    """Put a multiplier on the face that one prox reveals. Return how far that prox moved, too."""
    from scipy import sparse

    atom, step, strength = piece.atom, piece.step, lam if piece.penalized else 1.0
    matrix = sparse.eye_array(model.p, format="csc") if piece.matrix is None else piece.matrix
    matrix = side_by_side([matrix, np.zeros((matrix.shape[0], model.levels))])
    image = product(matrix, x).high
    nearby = atom.prox(image + step * own, step * strength)
    if isinstance(atom, Bounds):
        own = atom.valid_multipliers(own) * np.isinf(atom.face(nearby).curvature)
        # A multiplier that is nearly zero could not move without changing its sign.
        firm = np.abs(own) * step > _GIVE * (abs(matrix) @ np.abs(x.high) + _length(model, step))
        firm |= np.isfinite(atom.lower) & np.isfinite(atom.upper) & (own != 0)
        firm |= atom.lower == atom.upper
        return _Term(matrix, image, Twofold(own * firm), firm / step), image - nearby
    face = atom.face(nearby) if atom.provides("face") else Face(own / lam, 0 * own)
    jacobian = face.prox_jacobian(step * lam)
    own = lam * face.gradient + jacobian.apply(lambda j: 1 - j, 1.0, own - lam * face.gradient)
    restrained = ~atom.null_space(len(own)).any(axis=1)
    diagonal, lift = jacobian.mapped(lambda j: (1 - j) / (1 + j) + give * (j == 1), step)
    term = _Term(matrix, image, Twofold(own * restrained), diagonal * restrained)
    return _with_axes(term, jacobian, lift), image - nearby


def _with_axes(term: _Term, jacobian: Jacobian, lift: Array) -> _Term:
    if not np.count_nonzero(lift):
        return term
    return replace(term, axes=jacobian.axes[:, lift != 0], lift=lift[lift != 0])


def _length(model: Model, step: Values) -> Values:
    """Return the change in a term's argument that moves the predictions by their own size."""
    return model.scales.response * np.sqrt(model.scales.stiffness * step)


def _make_feasible(
    terms: list[_Term],
    first: Array,
    residual: Callable[[], Array],
    scales: Array,
    rows: int,
    run: Run,
) -> tuple[float, float]:
    """Move the multipliers. Return the price of what is left, and the first move's energy."""
    start = kept = [term.multiplier for term in terms]
    best, energy = price(first, scales, rows), 0.0
    if best <= NEGLIGIBLE:
        return best, energy
    for solve, independent in _solvers(terms, run):
        left, previous = first, math.inf
        for term, multiplier in zip(terms, start, strict=True):
            term.multiplier = multiplier
        for count in range(_ROUNDS):
            run.check_time()
            direction = solve(left)
            energy = energy if count else abs(float(direction @ left))
            moves = [term.move(direction) for term in terms]
            for term, move in zip(terms, moves, strict=True):
                term.multiplier += move
            # The product of a tiny move needs no second precision.
            added: Values = sum(
                np.abs(m) @ abs(t.matrix) for t, m in zip(terms, moves, strict=True)
            )
            if price(EPS * added, scales, rows) <= NEGLIGIBLE / 10:
                left = left + sum(m @ t.matrix for t, m in zip(terms, moves, strict=True))
            else:
                left = residual()
            cost = price(left, scales, rows, independent)
            if cost < best:  # in a singular system, a later move can undo the earlier ones
                best, kept = cost, [term.multiplier for term in terms]
            if cost <= NEGLIGIBLE or not cost < previous / 2:
                break
            previous = cost
        if best <= 100 * NEGLIGIBLE:
            break
    for term, multiplier in zip(terms, kept, strict=True):
        term.multiplier = multiplier
    return best, energy


def _solvers(terms: list[_Term], run: Run) -> Iterator[tuple[Solve, Array | None]]:
    """Yield ways to find a move: on all columns, then on those that are independent."""
    parts = [part for term in terms for part in term.parts()]
    diagonal: Values = sum(_column_squares(term.matrix, term.diagonal) for term in terms)
    yield steady_normal_solver(diagonal, parts, run.check_time), None
    size, rows = len(diagonal), sum(len(term.image) for term in terms)
    if size * rows <= _LARGEST_RANKED and size <= _MOST_RANKED:
        structure = np.vstack([np.zeros((0, size)), *(dense(term.matrix) for term in terms[1:])])
        kept = independent_columns(structure, dense(terms[0].matrix))
        if not kept.all():
            index = np.flatnonzero(kept)
            parts = [(matrix[:, index], weights) for matrix, weights in parts]
            solve = steady_normal_solver(diagonal[index], parts, run.check_time)
            yield (lambda right: np.bincount(index, solve(right[index]), size)), kept


def _column_squares(matrix: Matrix, weights: Array) -> Array:
    if is_sparse(matrix):
        return weights @ (matrix * matrix)
    return np.einsum("i,ij,ij->j", weights, matrix, matrix)


def _outside(model: Model, theta: Array, terms: list[_Term], index: Array) -> Array:
    """Return the penalty's multiplier on all columns. Idle ones take what is left."""
    gradient = model.design.correlate(theta)
    unsure = sum_rounding(model.design.base.n) * model.gradient_size(theta) * model.magnitudes
    for piece, term in zip(model.pieces, terms, strict=True):
        if piece.matrix is not None:
            gradient += piece.adjoint(term.multiplier.high)
            sizes = piece.absolute().adjoint(np.abs(term.multiplier.high))
            unsure += sum_rounding(len(term.image)) * sizes
    ends = (np.abs(model.unblocked(gradient + side * unsure)) for side in (1, -1))
    multiplier = np.maximum(*ends)
    multiplier[index] = terms[0].multiplier.high
    return multiplier
