"""A bound that holds near a point, for terms that are known only through conic solves.

Each term gives way to an affine minorant. What is left of the gradient is priced over a region
around the point.
"""

from dataclasses import replace

import numpy as np

from penopt.base.arrays import Array, largest
from penopt.base.run import Run
from penopt.certify.primal import Exact
from penopt.certify.refinement import nearest_subgradient
from penopt.certify.terms import minorant, with_multipliers
from penopt.model.model import Model
from penopt.model.records import Bound, Measured, Solution


def bound(exact: Exact, measured: Measured, run: Run) -> Bound:
    """Bound the objective within bⱼ ± |bⱼ|, plus a scaled step as long as y's spread."""
    model, solution, lam = exact.model, exact.solution, exact.solution.lam
    theta = nearest_subgradient(exact, solution.theta)
    gap = 0.0 if model.loss.smooth else abs(measured.excess - theta @ exact.rows)
    own, residual = stationarity(model, replace(solution, theta=theta, point=None), run)
    level = largest(model.design.totals(theta)) * model.intercept
    gap += np.abs(residual) @ np.abs(solution.coef)
    gap += (np.linalg.norm(residual / model.spreads) + level) * model.scales.response
    kkt = max(np.abs(residual / model.spreads).max(), level) / exact.kkt_unit
    value = measured.excess + own - gap
    return Bound(lam, value, float(kkt), guarantee="local")


def stationarity(model: Model, solution: Solution, run: Run) -> tuple[float, Array]:
    """Return a value below λ·Ω that the terms' minorants have, and the Lagrangian's gradient."""
    terms = minorant(model, solution, with_multipliers(model, solution), run)
    return terms.value, model.evaluate(solution).gradient + terms.slope
