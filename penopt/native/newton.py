"""The exact finish for a smooth loss: proximal Newton steps, each solved on its face."""

import numpy as np

from penopt.arrays import EPS, Array
from penopt.model import Model, Solution
from penopt.native import face_newton, fista
from penopt.native.active_set import ActiveSet
from penopt.native.quadratic import Quadratic
from penopt.run import Run

_FISTA_LIMIT = 30_000
# Beyond this many columns a factorization costs more than the FISTA steps that spare it.
_LARGEST_COLD_ACTIVE_SET = 150


def solve(model: Model, lam: float, start: Solution, run: Run) -> Solution:
    """Solve the Tikhonov problem to rounding."""
    if model.loss.quadratic:
        coef = _minimize(model, Quadratic.of(model), lam, start.coef, run)
        return Solution(coef, lam=lam, route="newton")

    def objective(solution: Solution) -> float:
        return model.evaluate(solution).loss + lam * model.penalty.value(solution.coef)

    current = Solution(start.coef, start.intercept, lam, route="newton")
    value, damping = objective(current), 1e-8
    for _ in range(200):
        point = model.evaluate(current)
        curvature = model.loss.curvature(model.y, point.eta, model.weights)
        if not model.loss.strictly_convex:  # Huber's linear parts borrow from its majorizer
            error = np.maximum(np.abs(point.eta - model.y), EPS * model.scales.response)
            curvature = np.maximum(curvature, damping * np.abs(point.theta) / error)
        curvature = np.maximum(curvature, 1e-30 * model.weights)
        newton, intercept_step = Quadratic.around(model, current, curvature)
        coef = _minimize(model, newton, lam, current.coef, run)
        move = coef - current.coef
        shift = intercept_step(move)
        slack = 16 * EPS * (abs(value) + abs(model.least_loss))
        for length in 0.5 ** np.arange(50):
            trial_coef = coef if length == 1 else current.coef + length * move
            trial = Solution(trial_coef, current.intercept + length * shift, lam, route="newton")
            if (trial_value := objective(trial)) <= value + slack:
                break
        else:
            break
        damping = min(1.0, damping / length**2) if length < 1 else max(damping / 30, 1e-10)
        # What the quadratic model failed to predict is the new optimality residual.
        reached = model.evaluate(trial)
        surprise = reached.theta - point.theta - curvature * (reached.eta - point.eta)
        current, value = trial, trial_value
        if length == 1 and model.gradient_size(surprise) <= model.gradient_rounding(trial) / 8:
            break
    return current


def solve_lasso_ball(model: Model, radius: float, start: Solution, run: Run) -> Solution:
    """Solve the Ivanov problem of a weighted lasso with the squared loss, on its Gram matrix."""
    weights = model.penalty.l1_l2()
    assert weights is not None
    used = model.penalty.value(start.coef)
    coef = start.coef * (radius / used) if used > radius else start.coef
    solver = ActiveSet(Quadratic.of(model), weights[0], 0.0, run, radius)
    coef, lam = solver.minimize(coef, start.lam)
    return Solution(coef, lam=lam, route="newton")


def _minimize(model: Model, quadratic: Quadratic, lam: float, x: Array, run: Run) -> Array:
    """Minimize a quadratic plus λ·Ω: FISTA finds the face, and Newton solves on it."""
    penalty = model.penalty
    weights = penalty.l1_l2() if lam > 0 else (0.0, 0.0)
    exact = weights is not None and quadratic.gram is not None
    steps, prox = model.pooled(1 / quadratic.diagonal, penalty), model.prox(penalty, len(x), run)

    def run_fista(start: Array, accuracy: float, limit: int) -> tuple[Array, bool]:
        def shrink(v: Array, size: float) -> Array:
            return prox(v, size * lam * steps) if lam > 0 else v

        def tolerance(point: Array) -> Array:
            floor = quadratic.rounding(point) + 4 * EPS * np.abs(point) / steps
            return 2 * floor + accuracy * quadratic.size * quadratic.root

        iterates = fista.iterate(quadratic.gradient, shrink, start, steps, affine=True)
        state, converged = fista.drive(iterates, tolerance, limit, run)
        return state.point, converged

    if exact:
        assert weights is not None
        if len(x) > _LARGEST_COLD_ACTIVE_SET and lam > 0 and np.any(weights[0]):
            x = run_fista(x, 1e-5, len(x) // 4)[0]
        return ActiveSet(quadratic, *weights, run).minimize(x, lam)[0]
    if lam > 0 and not penalty.provides("face"):
        return run_fista(x, 0.0, _FISTA_LIMIT if penalty.provides("prox") else 3000)[0]
    burst, spent = 9, 0
    while spent < _FISTA_LIMIT:
        x, converged = run_fista(x, 0.0, burst)
        if converged:
            break
        x = face_newton.descend(quadratic, penalty, lam, x, run, 4 * burst)
        spent, burst = spent + burst, min(burst + burst // 2, 2000)
    return x
