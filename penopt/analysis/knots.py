"""The knots of the lasso path: between two of them, λ, r and the coefficients are all linear."""

import math

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.solving import Solver

_TOUCHING = 1e-10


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
    solution, slope, probe = None, math.nan, knots[0] * (1 - 1e-3)
    while knots[-1] > 0:
        solution = solver.solve(Form("lam", probe), solution)
        low, high, new_slope = _piece(model, solution, l1)
        if high < knots[-1] * (1 - _TOUCHING) and probe < knots[-1] * (1 - _TOUCHING):
            probe = (high + knots[-1]) / 2  # a piece lies in between
            continue
        if abs(new_slope - slope) <= 1e-11 * slope:  # only the choice among duplicates changed
            knots.pop()
        knots.append(low if low > 1e-9 * probe else 0.0)
        slope, probe = new_slope, low * (1 - 1e-3)
    return knots


def _piece(model: Model, solution: Solution, l1: Array) -> tuple[float, float, float]:
    """Return the range of λ on which the solution's signs hold, and −dr/dλ there."""
    lam, pull = solution.lam, -model.evaluate(solution).gradient
    active = np.flatnonzero((solution.coef != 0) | (l1 == 0))
    if not active.size:
        return lam, math.inf, 0.0
    part, push = model.design.take(active), (l1 * np.sign(solution.coef))[active]
    units = 1 / model.spreads[active]
    gram = part.gram(model.weights) * np.outer(units, units)
    drift = units * np.linalg.lstsq(gram, units * push)[0]
    turn = model.design.correlate(model.weights * part.predict(drift))

    # As λ falls by t, each of these margins changes by −t·rate and must stay non-negative.
    outside = np.ones(model.p, dtype=bool)
    outside[active] = False
    margins, rates = [push * solution.coef[active]], [-push * drift]
    for side in (1, -1):
        rate = l1 - side * turn
        moving = outside & (np.abs(rate) > 1e-10 * l1)
        margins.append(np.maximum(lam * l1 - side * pull, 0.0)[moving])
        rates.append(rate[moving])
    margin, rate = np.concatenate(margins), np.concatenate(rates)
    down = (margin[rate > 0] / rate[rate > 0]).min(initial=lam)
    up = (margin[rate < 0] / -rate[rate < 0]).min(initial=math.inf)
    return float(lam - down), float(lam + up), float(push @ drift)
