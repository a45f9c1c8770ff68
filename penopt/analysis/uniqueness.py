"""Whether a solution's coefficients are the only optimal ones."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, Values, dense, is_sparse
from penopt.linalg.systems import null_basis
from penopt.model.model import Model, Piece
from penopt.model.records import Form, Solution

_NUDGE = 1e-8  # pushes each multiplier outwards, so that ties show as free coordinates
_MOST_COLUMNS = 2500
_LARGEST_ANALYSIS = 30_000_000


def is_unique(model: Model, form: Form, solution: Solution) -> bool | None:
    """Look for a direction that changes neither L nor Ω and leaves no constraint.

    Return None where that cannot be decided: for a term known only as an expression, or for a
    problem too large for a rank decision.
    """
    lam, coef, point = solution.lam, solution.coef, model.evaluate(solution)
    if lam == np.inf and model.penalty.built_in:
        return _has_full_rank(model, model.null_space) if model.loss.strictly_convex else None
    weights = model.penalty.l1_l2()
    if lam > 0 and weights is not None and np.all(weights[1]) and model.loss.strictly_convex:
        return True
    pieces, multipliers = model.pieces, solution.multipliers
    if model.direct:
        pieces, multipliers = (
            [Piece(model.penalty, None, model.penalty_steps, True)],
            [-point.gradient],
        )
    if multipliers is None:  # the floor, found without multipliers
        free_floor = not model.constraints or not (coef.any() or model.null_space.size)
        if model.loss.strictly_convex and model.penalty.built_in and free_floor:
            return _has_full_rank(model, model.null_space)
        pieces, multipliers = [], []
    # Where only β = 0 is feasible, the intercept alone is in question.
    pinned = form == Form("r", 0.0) and model.penalty.built_in and not model.null_space.size
    known = bool(pieces) or pinned

    # Directions d = (coefficients, intercept) must satisfy fixed·d = 0 and one_sided·d ≥ 0.
    free = np.full(model.p, not pinned)
    fixed, one_sided, subgradient = [], [], np.zeros(model.p)
    for piece, u in zip(pieces, multipliers, strict=True):
        strength = lam if piece.penalized else 1.0
        if piece.penalized:
            subgradient += piece.pull_back(u)
        if strength == 0 or not piece.atom.built_in:
            known = known and strength == 0
            continue
        held, tied, signs, axes = _tangent(piece.atom, piece.image(coef), u, piece.step, strength)
        if piece.matrix is None:  # a held coefficient on no axis drops out altogether
            alone = held & (abs(axes).sum(axis=1) == 0)
            free, held = free & ~alone, held & ~alone
        fixed.append((piece.matrix, held, axes))
        one_sided.append((piece.matrix, tied, signs))

    columns = np.flatnonzero(free)
    if len(columns) > _MOST_COLUMNS or model.n * len(columns) > _LARGEST_ANALYSIS:
        return False if lam == 0 and not model.constraints and model.p > model.n else None
    part = model.design.take(columns).explicit() if columns.size else (np.zeros((model.n, 0)), 0.0)
    units = 1 / model.spreads[columns]
    eta = np.column_stack([(dense(part[0]) - part[1]) * units, np.ones(model.n)])

    def rows_of(matrix: Matrix, chosen: Array, axes: Array | None = None) -> Array:
        if not chosen.any():
            return np.zeros((0, len(columns) + 1))
        from scipy import sparse

        full = (sparse.eye_array(model.p, format="csc") if matrix is None else matrix)[:, columns]
        rows = dense((full.tocsr() if is_sparse(full) else full)[chosen])
        if axes is not None and axes.shape[1]:
            rows = rows - dense(axes)[chosen] @ dense(axes.T @ full)
        return np.column_stack([rows * units, np.zeros(len(rows))])

    equalities = [rows_of(*entry) for entry in fixed]
    inequalities = [rows_of(matrix, tied) * signs[:, None] for matrix, tied, signs in one_sided]
    own_fixed, own_one_sided = _loss_rows(model, solution, eta)
    equalities.append(own_fixed)
    inequalities.append(own_one_sided)
    if not model.intercept:
        equalities.append(np.eye(1, len(columns) + 1, len(columns)))
    if form.kind != "lam" and lam > 0:  # the bound is active, so Ω itself must not change
        equalities.append(np.append(subgradient[columns] * units, 0.0)[None])
    directions = null_basis(_unit_rows(np.vstack(equalities)))
    if not _cone_has_ray(_unit_rows(np.vstack(inequalities)) @ directions):
        return True
    return False if known else None


def _tangent(
    atom: Any, image: Array, u: Array, step: Values, strength: float
) -> tuple[Array, Array, Array, Array]:
    """Return the coordinates that must not move (except along the axes) and the one-sided ones."""
    prox, face_at = atom.prox, atom.face
    size = _NUDGE * (np.abs(image).max() + np.abs(step * u).max())
    v = image + step * u
    if hasattr(atom, "lower"):  # a bound is one-sided unless its multiplier holds it
        lower, upper = atom.lower + 0 * v, atom.upper + 0 * v
        held = (np.abs(step * u) > size) | (lower == upper)
        sides = 1.0 * (image - lower <= size) - 1.0 * (upper - image <= size)
        tied = ~held & (sides != 0)
        return held, tied, sides[tied], np.zeros((len(v), 0))
    outer = prox(image + step * u * (1 + _NUDGE), step * strength)
    inner = prox(image + step * u * (1 - _NUDGE), step * strength)
    face = face_at(outer)
    if face.ridge:
        return np.ones(len(image), bool), np.zeros(len(image), bool), u[:0], np.zeros((len(u), 0))
    tied = np.isinf(face_at(inner).curvature) & np.isfinite(face.curvature)
    return face.curvature > 0, tied, np.sign(u[tied]), face.axes()[0]


def _loss_rows(model: Model, solution: Solution, eta: Array) -> tuple[Array, Array]:
    point, loss, root = model.evaluate(solution), model.loss, np.sqrt(model.weights)
    if loss.strictly_convex:
        return eta, eta[:0]
    if loss.smooth:  # Huber is linear beyond its threshold
        error, margin = point.eta - model.y, _NUDGE * model.scales.response
        inner, outer = (
            loss.curvature(0 * error, np.abs(error) + side, 1.0) > 0 for side in (margin, -margin)
        )
        tied = outer & ~inner
        return eta[inner], eta[tied] * np.sign(error[tied])[:, None]
    step = 1 / model.scales.stiffness
    held, tied, signs, axes = _tangent(
        model.loss_atom, root * point.eta, point.theta / root, step, 1.0
    )
    rows = eta * (root + np.zeros(model.n))[:, None]
    return (rows - dense(axes @ (axes.T @ rows)))[held], rows[tied] * signs[:, None]


def _has_full_rank(model: Model, basis: Array) -> bool:
    if not basis.shape[1]:
        return True
    return not null_basis(_unit_rows(model.design.along(basis).T).T).shape[1]


def _unit_rows(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 1e-13 * lengths.max(initial=0.0), lengths, np.inf)


def _cone_has_ray(rows: Array) -> bool:
    """Tell whether some a ≠ 0 has rows·a ≥ 0."""
    if not rows.shape[1]:
        return False
    if len(rows) < rows.shape[1] or np.linalg.svd(rows, compute_uv=False)[-1] < 1e-9:
        return True
    from scipy.optimize import LinearConstraint, milp

    rule = LinearConstraint(rows, 0.0, 1.0)
    return bool(-milp(-rows.sum(axis=0), constraints=rule, bounds=(-np.inf, np.inf)).fun > 0.5)
