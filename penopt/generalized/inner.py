"""The minimum over β at one α, by way of a convex `Problem` with the same solution.

=========== ====================================================================================
α < 0       −|β| is the least of ∓β, so the best of 2ᵖ ridge problems, one per sign pattern
0 ≤ α ≤ 1   the elastic net
1 < α ≤ α*  a lasso, with the negative ridge term folded into the loss
=========== ====================================================================================
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import EPS, Array
from penopt.base.errors import NotConvergedError
from penopt.generalized import signs
from penopt.generalized.fold import Fold
from penopt.generalized.objective import Objective, triangular_factor
from penopt.penalties import ElasticNet, Ridge
from penopt.problem import Problem
from penopt.results.fit import Fit

_LARGEST_KKT = 1e-8
# Shares of the size of the objective's terms: the gap that counts as none, and the most that
# rounding may add to it.
_PROVED_GAP, _LARGEST_GAP = 1e-9, 1e-6
_LARGEST_FACTOR_ERROR = 0.1  # relative; beyond it a factorization proves nothing


class Minimum(NamedTuple):
    """The best β found at one α and λ, with lower_bound ≤ V(α) ≤ objective."""

    alpha: float
    lam: float
    coef: Array
    objective: float
    lower_bound: float
    mse: float
    r: float
    kkt: float
    tolerance: float  # the largest gap that counts as none
    solver: str


class Convex(NamedTuple):
    """A problem whose solution at ``lam``, times ``scale`` plus ``offset``, is the minimizer."""

    problem: Problem
    lam: float
    scale: Any = 1.0
    offset: Any = 0.0

    def solve(self, solver: str) -> tuple[Array, Fit]:
        fit = self.problem.solve(lam=self.lam, solver=solver)
        return fit.coef * self.scale + self.offset, fit


def minimize(
    objective: Objective,
    lam: float,
    alpha: float,
    solver: str,
    cutoff: float = math.inf,
    prove: bool = True,
) -> Minimum:
    """Minimize over β, and check the answer against the caller's own data.

    ``cutoff`` is a value reached elsewhere: a search that cannot beat it may stop early.
    """
    searched, at_limit = alpha < 0 and lam > 0, False
    if searched:
        coef, bound, error = _best_pattern(objective, lam, alpha, cutoff, prove)
        route = "sign search"
        if solver != "auto":
            coef, fit = convex_problem(objective, lam, alpha, coef).solve(solver)
            route += f" + {fit.solver}"
    elif alpha > 1 and lam > 0:
        fold = Fold(objective, lam, alpha)
        fit = fold.problem().solve(lam=lam * alpha / 2, solver=solver)
        (coef, error), route, at_limit = fold.finish(fit.coef), fit.solver, fold.at_limit
    else:
        coef, fit = convex_problem(objective, lam, alpha, None).solve(solver)
        error = fit.gap * max(2 * fit.loss + lam * fit.r, EPS * objective.null_loss)
        route = fit.solver

    mse, r, _, kkt, size, rounding = objective.measure(coef, lam, alpha)
    value, error = mse + lam * r, error + rounding
    returnable = at_limit or error <= _LARGEST_GAP * size or (searched and error < math.inf)
    if not (kkt <= _LARGEST_KKT and returnable):
        raise NotConvergedError(
            f"No certified answer at alpha = {alpha:.10g}, lam = {lam:.10g}: the KKT residual is "
            f"{kkt:.1e} and the objective may be {error:.1e} too high. Drop nearly dependent "
            "columns, raise lam, or keep alpha further from its upper limit."
        )
    bound = (min(bound, value) if searched else value) - error
    tolerance = _PROVED_GAP * size + min(2 * error, _LARGEST_GAP * size)
    return Minimum(alpha, lam, coef, value, bound, mse, r, kkt, tolerance, route)


def convex_problem(objective: Objective, lam: float, alpha: float, coef: Array | None) -> Convex:
    """State the inner problem; for α < 0, that of the sign pattern of ``coef``."""
    if alpha > 1 and lam > 0:
        return Convex(Fold(objective, lam, alpha).problem(), lam * alpha / 2)
    X, y, scale = objective.data.X, objective.data.y, objective.scale
    build = partial(Problem, X, intercept=objective.intercept, standardize=objective.standardize)
    if lam == 0:
        return Convex(build(y, Ridge()), 0.0, scale)
    if alpha >= 0:  # Problem's loss is RSS/(2n), half of Kinlay's
        return Convex(build(y, ElasticNet(alpha)), lam / 2, scale)
    # ½(1 − α)β² + α·s·β = ½(1 − α)(β − centre)² + constant
    assert coef is not None
    centre = np.sign(coef) * (alpha / (alpha - 1))
    shifted = objective.y - objective.design.predict(centre)
    return Convex(build(shifted, Ridge()), lam * (1 - alpha) / 2, scale, centre)


def _best_pattern(
    objective: Objective, lam: float, alpha: float, cutoff: float, prove: bool
) -> tuple[Array, float, float]:
    """Return the best β for α < 0, a bound below the minimum, and that bound's rounding error.

    With H = XᵀX/n + ½λ(1 − α)·I, κ = −λα/2 and the ridge solution b, the pattern s gives
    β = b + κH⁻¹s, and lowers the ridge objective by κ·(κ·sᵀH⁻¹s + 2bᵀs).
    """
    p, kappa = objective.data.p, -lam * alpha / 2
    ridge_rows = math.sqrt(lam * (1 - alpha) / 2) * np.eye(p, p + 1)
    factor = triangular_factor(objective.triangle, ridge_rows)
    upper, residual = factor[:p, :p], abs(float(factor[p, p]))
    root, ridge = np.linalg.inv(upper), np.linalg.solve(upper, factor[:p, p])
    shifts = kappa * (root @ root.T)
    best = signs.maximize(shifts, ridge, (residual**2 - cutoff) / kappa, prove)
    shift = shifts @ best.signs
    bound = residual**2 - kappa * float(best.signs @ (shift + 2 * ridge) + best.slack)

    # The true minimizer may have any pattern, so the error allows for the largest of them.
    lengths, farthest = np.linalg.norm(upper, axis=0), np.abs(shifts).sum(axis=1)
    relative = objective.backward_error * float(lengths @ np.linalg.norm(root, axis=1))
    moved = math.sqrt(kappa * farthest.sum())  # the most that a pattern changes the residual
    off = objective.residual_error(lengths @ (np.abs(ridge) + farthest))
    error = off * (2 * residual + 4 * moved + off) + 2 * relative * moved**2
    return ridge + shift, bound, error if relative < _LARGEST_FACTOR_ERROR else math.inf
