"""The exact finish for a smooth loss: proximal Newton steps, each solved on its face."""

import numpy as np

from penopt.base.arrays import EPS
from penopt.base.run import Run
from penopt.model.model import Model
from penopt.model.records import Solution
from penopt.model.rounding import gradient_rounding
from penopt.native.coupled import CoupledQuadratic
from penopt.native.quadratic import Quadratic
from penopt.native.subproblem import ROUGH, Subproblem

_LENGTHS = [0.5**k for k in range(50)]


def solve(model: Model, lam: float, start: Solution, run: Run, rough: bool = False) -> Solution:
    """Solve the Tikhonov problem to rounding, or if ``rough`` just well enough to see its face."""
    if model.loss.quadratic:
        problem = Subproblem(model, Quadratic.of(model), run)
        coef = problem.minimize(lam, start.coef, ROUGH * rough)
        return Solution(coef, lam=lam, route="newton", converged=problem.exact)

    def objective(solution: Solution) -> float:
        return model.evaluate(solution).loss + lam * model.penalty.value(solution.coef)

    current = Solution(start.coef, start.intercept, lam, route="newton", point=start.point)
    value, damping, enough, held = objective(current), 0.03, ROUGH, False
    size = model.gradient_size(model.evaluate(current).theta)
    typical = model.scales.stiffness * model.design.shares
    final = 0.0 if model.penalty.built_in else 1e-13
    kind = CoupledQuadratic if model.loss.coupled or model.design.responses > 1 else Quadratic
    for _ in range(200):
        point = model.evaluate(current)
        curvature = model.loss.curvature(model.y, point.eta, model.weights)
        if not model.loss.strictly_convex:  # Huber's linear parts borrow from its majorizer
            error = np.maximum(np.abs(point.eta - model.y), EPS * model.scales.response)
            borrowed = np.abs(point.theta) / error if model.loss.of_residuals else typical
            curvature = np.maximum(curvature, damping * borrowed)
        curvature = np.maximum(curvature, 1e-30 * model.weights)
        newton, intercept_step = kind.around(model, current, curvature, size)
        if held:  # this model will need its matrix, as the last one did
            newton.hold()
        problem = Subproblem(model, newton, run)
        coef, held = problem.minimize(lam, current.coef, enough), newton.gram is not None
        move = coef - current.coef
        shift = intercept_step(move)
        slack = 16 * EPS * (abs(value) + abs(model.least_loss))
        for length in _LENGTHS:
            trial_coef = coef if length == 1 else current.coef + length * move
            trial = Solution(trial_coef, current.intercept + length * shift, lam, route="newton")
            if (trial_value := objective(trial)) <= value + slack:
                break
        else:
            break
        damping = min(1.0, damping / length**2) if length < 1 else max(damping / 10, 1e-10)
        # What the quadratic model failed to predict is the new optimality residual.
        reached = model.evaluate(trial)
        surprise = reached.theta - point.theta - newton.bent(reached.eta - point.eta)
        current, value, size = trial, trial_value, model.gradient_size(reached.theta)
        residual = model.gradient_size(surprise) / (size or 1.0)
        if rough and residual < 0.03:
            current.converged = False
            break
        near = length == 1 and problem.exact and residual * size < 1e-6 * model.scales.gradient
        if near and residual <= final + gradient_rounding(model, trial) / (8 * size or 1.0):
            break
        enough = min(ROUGH, 0.1 * residual**2) if residual > 1e-6 else 0.0
    return current


def solve_lasso_ball(
    model: Model, radius: float, start: Solution, run: Run, least_lam: float | None = None
) -> Solution:
    """Solve the Ivanov problem of a weighted lasso with the squared loss.

    Given ``least_lam``, solve roughly, and with the bound left slack if λ would fall below that.
    """
    problem = Subproblem(model, Quadratic.of(model), run, least_lam or 0.0)
    coef, lam = problem.minimize_in_ball(radius, start.coef, start.lam, least_lam is not None)
    return Solution(coef, lam=lam, route="newton", converged=problem.exact)
