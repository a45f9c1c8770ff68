"""Whether a solution's coefficients are the only optimal ones."""

import contextlib
import math
from dataclasses import replace
from functools import partial

import numpy as np

from penopt.base.arrays import Array, Matrix, dense
from penopt.base.box import Box
from penopt.base.errors import NotConvergedError, UnboundedError
from penopt.base.run import Run
from penopt.base.tolerances import TIE
from penopt.certify.refinement import columns_in_play
from penopt.linalg.rank import common_null_basis, unit_rows
from penopt.linalg.twofold import Twofold
from penopt.model.lowering import Lowered
from penopt.model.model import Model
from penopt.model.program import Program, Smooth
from penopt.model.records import Form, Solution
from penopt.model.rounding import gradient_rounding
from penopt.model.tangent import free_directions, is_equality, optimal_face, subgradient, tangent
from penopt.solving import Solver, ends, programs

_NUDGE = 1e-8  # of a multiplier; a face that it changes is tied with a larger one
_MOST_COLUMNS = 2500
_LARGEST_ANALYSIS = 30_000_000
_LARGEST_PROGRAM = 1e9  # rows·columns²
_QUESTION = "Uniqueness"


def is_unique(
    solver: Solver, form: Form, solution: Solution, sums: Matrix | None = None
) -> bool | None:
    """Look for a direction that stays within the set of solutions; None if that is undecided.

    With inner variables, only a direction counts that moves their ``sums``.
    """
    decided = partial(_decided, solver, solution, sums)
    model = solver.model
    assert solution.measured is not None
    point, lam = solution.measured, solution.lam
    if (
        form.kind == "delta"
        and point.loss < form.value - 1e3 * TIE * point.excess - 4 * point.loss_rounding
    ):
        free = sums is None and not model.constraints and model.penalty.vanishes_at_zero
        return not model.null_space.size if free else decided(["penalty"])
    if is_plainly_unique(model, form, solution):
        return True
    slack = form.kind == "lam" or (form.kind == "r" and form.value > point.penalty * (1 + TIE))
    if (
        lam == 0
        and slack
        and not model.constraints
        and (model.p if sums is None else sums.shape[0]) > model.n
        and model.penalty.built_in
    ):
        return False
    if lam == 0:
        return decided(["loss"] if slack else ["loss", "penalty"])
    if not lam < math.inf or form == Form("lam", math.inf):
        return decided(["penalty", "loss"])
    with contextlib.suppress(UnboundedError, NotConvergedError):
        least = ends.least_penalty(solver)
        if form.kind != "lam" and point.penalty <= least.value + least.rounding:
            return decided(["penalty", "loss"])
    return decided(["both"], fixed_penalty=form.kind != "lam")


def is_plainly_unique(model: Model, form: Form, solution: Solution) -> bool:
    """Tell, by a rank test, that all solutions with these predictions are this one."""
    lam, penalty = solution.lam, model.penalty
    assert solution.measured is not None
    exact_fit = solution.measured.excess <= model.nearly_exact_loss
    if not (model.loss.strictly_convex or (exact_fit and lam == 0 and model.loss.built_in)):
        return False
    weights = penalty.l1_l2()
    if lam > 0 and weights is not None and np.all(weights[1]):
        return True
    if penalty.plain and lam > 0 and not solution.certificate.r and not model.constraints:
        return _has_full_rank(model, model.null_space)
    faced = 0 < lam < math.inf and model.direct and penalty.built_in
    faced = faced and penalty.provides("face")
    if faced and (flat := _flat_directions(model, solution)) is not None:
        return _has_full_rank(model, flat)
    index = columns_in_play(model, solution) if lam < math.inf and model.direct else None
    return _has_full_rank(model, np.arange(model.p) if index is None else index)


def _flat_directions(model: Model, solution: Solution) -> Array | None:
    """Return the directions along which Ω is linear, unless a larger face is tied with this one.

    On the edge of the subdifferential, one of two opposite nudges leads the prox off the face.
    """
    penalty, steps, coef = model.penalty, model.penalty_steps, solution.coef
    gradient = model.evaluate(solution).gradient
    size = _NUDGE * np.abs(gradient).max() + gradient_rounding(model, solution) * model.spreads
    face, nudge = penalty.face(coef), size * (2 + np.cos(np.arange(model.p) ** 2.0))
    for side in (1, -1):
        other = penalty.face(
            penalty.prox(coef + steps * (side * nudge - gradient), steps * solution.lam)
        )
        same = all(np.array_equal(face.curvature == c, other.curvature == c) for c in (0, np.inf))
        if not same or face.axes()[1].size != other.axes()[1].size:
            return None
    free, (axes, members) = np.flatnonzero(face.curvature == 0), face.axes()
    if face.ridge or not members.size:
        return free[: 0 if face.ridge else None]
    if model.p * (len(free) + len(members)) > _LARGEST_ANALYSIS:
        return None
    return np.c_[dense(axes), np.arange(model.p)[:, None] == free]


def _has_full_rank(model: Model, directions: Array) -> bool:
    """``directions`` are columns of a matrix, or the indices of columns of X."""
    count = directions.shape[-1]
    if not count:
        return True
    if count + model.levels > model.n or (directions.ndim == 1 and not model.design.has_matrix):
        return False
    if model.design.is_sparse and directions.ndim == 1:
        matrix = model.design.take(directions).matrix
        if not model.intercept and _has_private_rows(matrix):
            return True
    if count > _MOST_COLUMNS or model.n * count > _LARGEST_ANALYSIS:
        return False
    if directions.ndim == 2:
        images = model.design.along(directions)
    else:
        matrix, means = model.design.take(directions).explicit()
        images = dense(matrix) - means
    return not common_null_basis(np.zeros((0, count)), images).shape[1]


def _has_private_rows(matrix: Array) -> bool:
    """Tell whether each column of a sparse matrix has a row to itself, as the identity has."""
    alone = (matrix != 0).sum(axis=1) == 1
    return bool(np.all(alone @ abs(matrix)))


def _decided(
    solver: Solver,
    solution: Solution,
    sums: Matrix | None,
    objectives: list[str],
    fixed_penalty: bool = False,
) -> bool | None:
    """Find the face on which the objectives are least, one after another, and look along it."""
    model, run = solver.model, solver.run
    if objectives == ["both"] and (index := _restriction(model, solution)) is not None:
        model = model.restricted(model.design.take(index), index)
        solution = Solution(solution.coef[index], solution.intercept, solution.lam)
        sums = None if sums is None else sums[:, index]
    if model.by_products or (model.n + model.p) * model.p**2 > _LARGEST_PROGRAM:
        return None
    lowered = Lowered.of(model)
    if any(block.is_opaque for block in lowered.at(1.0).blocks):
        return None
    try:
        face, level = lowered.constraints, None
        for name in objectives:
            if name == "both":
                program = lowered.at(solution.lam)
            elif name == "loss" and len(objectives) + model.penalty.built_in == 1:
                program = lowered.at(0.0)
            else:
                own = getattr(lowered, name)
                program = replace(own + face, start=face.start)
            saddle = programs.solve(program, run, _QUESTION)
            face = optimal_face(program, saddle)
        if fixed_penalty:
            first = len(lowered.loss.blocks)
            own = slice(first, first + len(lowered.penalty.blocks))
            level = solution.lam * lowered.penalty.linear + subgradient(program, saddle, own)
        x, errors = programs.lifted(model, solution, run)
    except NotConvergedError:
        return None
    watched = np.eye(model.p if objectives == ["penalty"] else lowered.outer, len(face.units))
    if sums is not None:
        watched = np.vstack([unit_rows(sums @ watched[: model.p] * face.units), watched[model.p :]])
    return not _can_move(face, x, errors, level, watched, run)


def _restriction(model: Model, solution: Solution) -> Array | None:
    known = model.loss.smooth or solution.theta is not None
    known = known and (solution.multipliers is not None or not model.constrains_combinations)
    return columns_in_play(model, solution) if known else None


def _can_move(
    face: Program, x: Twofold, errors: Array, level: Array | None, watched: Array, run: Run
) -> bool:
    """Tell whether some direction from x stays on a face, and moves one of the watched forms."""
    assert not any(isinstance(block.function, Smooth) for block in face.blocks)
    blocks = tangent(face, x, errors).constraints
    basis = free_directions(face, blocks)
    basis = np.linalg.qr(basis / face.units[:, None])[0]
    rows = face.stacked([b for b in blocks if isinstance(b.function, Box) and not is_equality(b)])
    if level is not None:
        rows = np.vstack([rows, level, -level])
    sizes = np.abs(rows * face.units) @ np.abs(basis)
    rows = (rows * face.units) @ basis
    rows = unit_rows(rows * (np.abs(rows) > 1e-9 * sizes.max(axis=1, initial=0.0)[:, None]))
    if not np.any(np.abs(watched @ basis) > 1e-9):
        return False
    from scipy.optimize import LinearConstraint, milp

    probe = np.cos(np.arange(1, len(watched) + 1) ** 2.0) @ watched @ basis
    rule = [LinearConstraint(rows, -np.inf, 0.0)] if len(rows) else []
    gains = (milp(sign * probe, constraints=rule, bounds=(-1, 1)).fun for sign in (1, -1))
    return any(gain < -1e-5 * np.abs(probe).max() for gain in gains)
