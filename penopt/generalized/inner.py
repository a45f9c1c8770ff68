"""The minimum over β at one α, by way of a convex `Problem` with the same solution.

=========== ====================================================================================
α < 0       −|β| is the least of ∓β, so the best of 2ᵖ ridge problems, one per sign pattern
0 ≤ α ≤ 1   the elastic net
1 < α ≤ α*  a lasso, with the negative ridge term folded into the loss
=========== ====================================================================================
"""

import math
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import NotConvergedError
from penopt.generalized import signs
from penopt.generalized.fold import Fold
from penopt.generalized.objective import Objective, penalty_value, triangular_factor
from penopt.penalties import ElasticNet, Ridge
from penopt.problem import Problem

_LARGEST_KKT = 1e-8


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
    """A problem whose solution at ``lam``, plus ``offset``, is β."""

    problem: Problem
    lam: float
    offset: Any = 0.0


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
    if alpha > 1 and lam > 0:
        fold = Fold(objective, lam, alpha)
        fit = fold.problem().solve(lam=lam * alpha / 2, solver=solver)
        (coef, gap), route = fold.finish(fit.coef), fit.solver
    elif alpha >= 0 or lam == 0:
        inner = convex_problem(objective, lam, alpha, None)
        fit = inner.problem.solve(lam=inner.lam, solver=solver)
        coef, gap, route = fit.coef, fit.gap * (2 * fit.loss + lam * fit.r), fit.solver
    else:
        (coef, gap), route = _best_pattern(objective, lam, alpha, cutoff, prove), "sign search"
        if solver != "auto":
            inner = convex_problem(objective, lam, alpha, coef)
            fit = inner.problem.solve(lam=inner.lam, solver=solver)
            coef, route = fit.coef + inner.offset, f"{route} + {fit.solver}"

    mse, _, kkt, tolerance = objective.measure(coef, lam, alpha)
    radius = penalty_value(coef, alpha)
    if not (kkt <= _LARGEST_KKT and (gap <= tolerance or (alpha < 0 and math.isfinite(gap)))):
        raise NotConvergedError(
            f"No certified answer at alpha = {alpha:.10g}, lam = {lam:.10g}: the KKT residual is "
            f"{kkt:.1e} and the objective may be {gap:.1e} too high. Drop nearly dependent "
            "columns, or keep alpha further from its upper limit."
        )
    value = mse + lam * radius
    return Minimum(alpha, lam, coef, value, value - gap, mse, radius, kkt, tolerance, route)


def convex_problem(objective: Objective, lam: float, alpha: float, coef: Array | None) -> Convex:
    """State the inner problem; for α < 0, that of the sign pattern of ``coef``."""
    data, intercept = objective.data, objective.intercept
    if lam == 0:
        return Convex(Problem(data.X, data.y, Ridge(), intercept=intercept), 0.0)
    if alpha > 1:
        return Convex(Fold(objective, lam, alpha).problem(), lam * alpha / 2)
    if alpha >= 0:  # Problem's loss is RSS/(2n), half of Kinlay's
        return Convex(Problem(data.X, data.y, ElasticNet(alpha), intercept=intercept), lam / 2)
    # ½(1 − α)β² + α·s·β = ½(1 − α)(β − centre)² + constant
    assert coef is not None
    centre = np.sign(coef) * (alpha / (alpha - 1))
    shifted = objective.y - objective.design.predict(centre)
    return Convex(
        Problem(data.X, shifted, Ridge(), intercept=intercept), lam * (1 - alpha) / 2, centre
    )


def _best_pattern(
    objective: Objective, lam: float, alpha: float, cutoff: float, prove: bool
) -> tuple[Array, float]:
    """Return the best β for α < 0, and by how much the true minimum may lie below its value.

    With H = XᵀX/n + ½λ(1 − α)·I, κ = −λα/2 and the ridge solution b, the pattern s gives
    β = b + κH⁻¹s, and lowers the ridge objective by κ·(κ·sᵀH⁻¹s + 2bᵀs).
    """
    p, pull, data = objective.data.p, -lam * alpha / 2, objective.triangle
    ridge_rows = math.sqrt(lam * (1 - alpha) / 2) * np.eye(p, p + 1)
    factor = triangular_factor(data, ridge_rows)
    root = np.linalg.inv(factor[:p, :p])
    ridge, response = root @ factor[:p, p], pull * (root @ root.T)
    needed = (float(factor[p, p]) ** 2 - cutoff) / pull
    best = signs.maximize(response, ridge, needed, prove)
    return ridge + response @ best.signs, pull * best.slack
