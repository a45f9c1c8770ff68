"""A bound that holds near a point, for terms that are known only through conic solves.

One prox per term turns its multiplier u into a subgradient u′ at a nearby z, where
h*(u′) = u′ᵀz − h(z). What is left of Zᵀθ + ΣDᵀu′ is priced over a region around the point.
"""

from dataclasses import replace

import numpy as np

from penopt.base.arrays import Array, largest
from penopt.base.run import Run
from penopt.certify.primal import Exact
from penopt.certify.refinement import nearest_subgradient
from penopt.model.model import Model
from penopt.model.pieces import Piece
from penopt.model.proximal import prox_of
from penopt.model.records import Bound, Measured, Solution


def bound(exact: Exact, measured: Measured, run: Run) -> Bound:
    """Bound the objective within bⱼ ± |bⱼ|, plus a scaled step as long as y's spread."""
    model, solution, lam = exact.model, exact.solution, exact.solution.lam
    theta = nearest_subgradient(exact, solution.theta)
    gap = 0.0 if model.loss.smooth else abs(measured.excess - theta @ exact.rows)
    own, residual = stationarity(model, replace(solution, theta=theta, point=None), run)
    level = largest(model.design.totals(theta)) * model.intercept
    gap += own + np.abs(residual) @ np.abs(solution.coef)
    gap += (np.linalg.norm(residual / model.spreads) + level) * model.scales.response
    kkt = max(np.abs(residual / model.spreads).max(), level) / exact.kkt_unit
    value = measured.excess + (lam * measured.penalty if lam else 0.0) - gap
    return Bound(lam, value, float(kkt), guarantee="local")


def stationarity(model: Model, solution: Solution, run: Run) -> tuple[float, Array]:
    """Return the terms' Fenchel-Young gaps, and what is left of the Lagrangian's gradient."""
    coef, gap, residual = solution.coef, 0.0, model.evaluate(solution).gradient
    pieces, multipliers = model.pieces, solution.multipliers
    if model.direct:
        pieces, multipliers = [Piece(model.penalty, None, model.probing_steps, True)], [-residual]
    elif multipliers is None:
        multipliers = [0 * piece.image(coef) for piece in pieces]
    for piece, u in zip(pieces, multipliers, strict=True):
        if strength := solution.lam if piece.penalized else 1.0:
            atom, image, step = piece.atom, piece.image(coef), piece.step
            prox = prox_of(model, atom, len(u), run, trusted=True)
            nearby = prox(image + step * u, step * strength)
            subgradient = u + (image - nearby) / step
            rise = strength * (atom.value(image) - atom.value(nearby))
            gap += abs(rise - subgradient @ (image - nearby))
            residual = residual + piece.adjoint(subgradient)
    return gap, residual
