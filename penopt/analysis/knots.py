"""The knots of the lasso path: between two of them, λ, r and the coefficients are all linear."""

import math
from typing import NamedTuple

import numpy as np

from penopt.analysis.sensitivity import Sensitivity
from penopt.base.arrays import EPS, Array
from penopt.base.errors import InputError, NotConvergedError
from penopt.linalg.pencil import orthonormal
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


def has_knots(model: Model) -> bool:
    weights = model.penalty.l1_l2()
    lasso = weights is not None and not np.any(weights[1])
    return lasso and model.loss.quadratic and not model.constraints and model.design.responses == 1


def lasso_knots(solver: Solver) -> list[float]:
    """Cover (0, lam_max) with linear pieces, and return the λ at which they meet.

    Each piece is read off a certified solution inside it, so ties and duplicate columns, which
    mislead a walk from knot to knot, need no special care.
    """
    model, weights = solver.model, solver.model.penalty.l1_l2()
    if weights is None or not has_knots(model):
        raise InputError(
            "Only the lasso with the squared loss, one response and no constraints has knots. "
            "Use path()."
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
    sensitivity = Sensitivity(model, solution)
    if not (active := sensitivity.index).size:
        return _Piece(solution.lam, math.inf, 0 * l1, 0.0)
    _, stack, sizes, _ = sensitivity.system
    columns, root = stack[:, : len(active)], np.sqrt(sensitivity.weights)  # Z and y are centred
    left, inverse, condition = orthonormal(columns, sizes := sizes[: len(active)])
    slopes, response, coef = (
        sensitivity.face.gradient[active],
        root * model.y,
        solution.coef[active],
    )
    parts, bend = response @ left, slopes @ inverse
    free, drift = inverse @ parts, inverse @ bend
    if len(parts) < len(coef):  # keep the solution's choice among duplicates
        free += coef - inverse @ (columns @ coef @ left)
    residual = response - left @ parts
    residual -= left @ (residual @ left)
    at_zero, turn = model.design.correlate(root * np.array([residual, left @ bend]))
    noise = _ROUNDING * (np.linalg.norm(response) + np.abs(free) @ sizes)
    at_zero *= np.abs(at_zero) > noise * model.spreads * model.loss.total_weight**0.5
    free *= np.abs(free) > noise * np.linalg.norm(inverse, axis=1)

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
    return _Piece(float(low) + 0.0, float(high), turn, _ROUNDING * condition)
