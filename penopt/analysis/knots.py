"""The knots of the lasso path: between two of them, λ, r and the coefficients are all linear."""

import math
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import EPS, Array, dense
from penopt.base.errors import InputError, NotConvergedError
from penopt.base.tolerances import rank_tolerance
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.solving import Solver

_TOUCHING = 1e-10  # relative; two knots this close are one
_PROBE = 1 - 1e-3
_ROUNDING = 64 * EPS  # of the terms of the least-squares fit on a piece's columns


class _Piece(NamedTuple):
    low: float
    high: float
    turn: Array  # the gradient's derivative in λ, which every choice among duplicates shares
    blur: float  # the relative error of the ends


def lasso_knots(solver: Solver) -> list[float]:
    """Cover (0, lam_max) with linear pieces, and return the λ at which they meet.

    Each piece is read off a certified solution inside it, so ties and duplicate columns, which
    mislead a walk from knot to knot, need no special care.
    """
    model, weights = solver.model, solver.model.penalty.l1_l2()
    if weights is None or np.any(weights[1]) or not model.loss.quadratic or model.constraints:
        raise InputError(
            "Only the lasso with the squared loss and no constraints has knots. Use path()."
        )
    l1 = weights[0] + np.zeros(model.p)
    knots = [solver.solve(Form("lam", math.inf)).lam]
    solution, previous, probe = None, None, knots[0] * _PROBE
    while knots[-1] > 0:
        solution = solver.solve(Form("lam", probe), solution)
        piece = _piece(model, solution, l1)
        touching = knots[-1] * (1 - max(_TOUCHING, piece.blur))
        if piece.high < touching and probe < touching:
            probe = (max(piece.high, probe) + knots[-1]) / 2  # a piece lies in between
            continue
        if not piece.low <= probe * (1 + max(_TOUCHING, piece.blur)) or piece.blur > 1 - _PROBE:
            raise NotConvergedError(
                f"The knots below lam = {knots[-1]:.10g} could not be established: the columns in "
                "use there are nearly dependent. Use path() with your own values of lam."
            )
        # If the fitted values go straight on, only the choice among duplicates has changed.
        if previous is not None and np.all(np.abs(piece.turn - previous.turn) <= 1e-9 * l1.max()):
            knots.pop()
        knots.append(min(piece.low, probe))
        previous, probe = piece, knots[-1] * _PROBE
    return knots


def _piece(model: Model, solution: Solution, l1: Array) -> _Piece:
    """Return the range of λ on which the solution's signs hold.

    There the coefficients are those of least squares less λ·drift. Measuring from λ = 0 keeps the
    digits of a knot that lies far below.
    """
    signs, active = np.sign(solution.coef), np.flatnonzero((solution.coef != 0) | (l1 == 0))
    if not active.size:
        return _Piece(solution.lam, math.inf, 0 * l1, 0.0)
    root, units = np.sqrt(model.weights) + np.zeros(model.n), 1 / model.spreads[active]
    matrix, means = model.design.take(active).explicit()
    columns = root[:, None] * (dense(matrix) - means) * units
    left, singular, right = np.linalg.svd(columns, full_matrices=False)
    kept = singular > rank_tolerance(columns.shape) * singular[0]
    left, singular, right = left[:, kept], singular[kept], right[kept]
    slopes, response, coef = (
        (l1 * signs)[active] * units,
        root * model.y,
        solution.coef[active] / units,
    )
    parts, bend = response @ left, right @ slopes / singular
    free = (parts / singular) @ right + (coef - (right @ coef) @ right) * (len(right) < len(coef))
    drift = (bend / singular) @ right
    residual = response - left @ parts
    residual -= left @ (residual @ left)
    at_zero, turn = model.design.correlate(root * np.array([residual, left @ bend]))
    noise = _ROUNDING * (np.linalg.norm(response) + np.abs(free).sum())
    at_zero *= np.abs(at_zero) > noise * model.spreads * model.loss.total_weight**0.5
    free *= np.abs(free) > noise * np.linalg.norm(right.T / singular, axis=1)

    # Each of these margins is offset + λ·rate, and must stay non-negative.
    outside = np.ones(model.p, dtype=bool)
    outside[active] = False
    offsets, rates = [np.sign(slopes) * free], [-np.sign(slopes) * drift]
    for side in (1, -1):
        rate = l1 - side * turn
        moving = outside & (np.abs(rate) > _TOUCHING * l1)
        offsets.append(-side * at_zero[moving])
        rates.append(rate[moving])
    offset, rate = np.concatenate(offsets), np.concatenate(rates)
    low = (-offset[rate > 0] / rate[rate > 0]).max(initial=0.0)
    high = (-offset[rate < 0] / rate[rate < 0]).min(initial=math.inf)
    return _Piece(float(low) + 0.0, float(high), turn, _ROUNDING * singular[0] / singular[-1])
