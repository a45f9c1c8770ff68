"""The exact finish for a smooth loss: proximal Newton steps, each solved on its face."""

from dataclasses import replace
from typing import Any

import numpy as np

from penopt import expression
from penopt.arrays import EPS, Array
from penopt.model import Model
from penopt.native import face_newton, fista
from penopt.native.active_set import ActiveSet
from penopt.native.quadratic import Quadratic
from penopt.records import Solution
from penopt.run import Run

ROUGH = 1e-3
_FISTA_LIMIT = 30_000
# Beyond this many columns a factorization costs more than the FISTA steps that spare it.
_LARGEST_COLD_ACTIVE_SET = 150
_LARGEST_ALWAYS_EXACT = 200
_COSTLY_FACTORIZATION = 1200  # one then costs as much as a hundred FISTA steps


def solve(model: Model, lam: float, start: Solution, run: Run, rough: bool = False) -> Solution:
    """Solve the Tikhonov problem to rounding, or if ``rough`` just well enough to see its face."""
    if model.loss.quadratic:
        coef = _minimize(model, Quadratic.of(model), lam, start.coef, run, ROUGH * rough)
        return Solution(
            coef, lam=lam, route="newton", converged=not (rough and _may_stop_early(model))
        )

    def objective(solution: Solution) -> float:
        return model.evaluate(solution).loss + lam * model.penalty.value(solution.coef)

    current = Solution(start.coef, start.intercept, lam, route="newton")
    value, damping, enough = objective(current), 0.03, 1e-4
    final = 0.0 if model.penalty.built_in else 1e-13
    for _ in range(200):
        point = model.evaluate(current)
        curvature = model.loss.curvature(model.y, point.eta, model.weights)
        if not model.loss.strictly_convex:  # Huber's linear parts borrow from its majorizer
            error = np.maximum(np.abs(point.eta - model.y), EPS * model.scales.response)
            curvature = np.maximum(curvature, damping * np.abs(point.theta) / error)
        curvature = np.maximum(curvature, 1e-30 * model.weights)
        newton, intercept_step = Quadratic.around(model, current, curvature)
        coef = _minimize(model, newton, lam, current.coef, run, enough)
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
        damping = min(1.0, damping / length**2) if length < 1 else max(damping / 10, 1e-10)
        # What the quadratic model failed to predict is the new optimality residual.
        reached = model.evaluate(trial)
        surprise = reached.theta - point.theta - curvature * (reached.eta - point.eta)
        current, value = trial, trial_value
        size = model.gradient_size(reached.theta) or 1.0
        residual = model.gradient_size(surprise) / size
        small = residual * size < 1e-6 * model.scales.gradient
        settled = small and residual <= final + model.gradient_rounding(trial) / (8 * size)
        if rough and residual < 0.03:
            return replace(current, converged=False)
        if length == 1 and settled and (enough == 0 or _is_exact(model, newton, lam)):
            break
        enough = min(1e-4, 0.1 * residual**2) if residual > 1e-6 else 0.0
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


def _warm_up(
    quadratic: Quadratic, prox: Any, steps: Array, x: Array, run: Run, enough: float
) -> Array:
    """Let FISTA find most of the support. Single precision halves the memory that it reads."""
    assert quadratic.gram is not None
    root, slope = quadratic.root, quadratic.gradient(x)
    unit = np.abs(slope / root).max()
    single = np.empty(quadratic.gram.shape, dtype=np.float32)
    np.multiply(quadratic.gram, 1 / root, out=single, casting="same_kind")
    single *= (1 / root[:, None]).astype(np.float32)

    def gradient(z: Array) -> Array:
        return slope + (unit * root) * (single @ ((z - x) * (root / unit)).astype(np.float32))

    iterates = fista.iterate(
        gradient, lambda v, size: prox(v, size * steps), x, root**-2, 2.0, affine=True
    )
    accuracy = 2e-2 if enough >= ROUGH else 1e-3
    tolerance = (accuracy / 30 if len(x) > _COSTLY_FACTORIZATION else accuracy) * unit * root
    return fista.drive(iterates, lambda _: tolerance, len(x) // 8, run)[0].point


def _may_stop_early(model: Model) -> bool:
    return model.penalty.l1_l2() is None or not model.suits_gram or model.p > _LARGEST_ALWAYS_EXACT


def _is_exact(model: Model, quadratic: Quadratic, lam: float) -> bool:
    """Tell whether the active-set method applies."""
    return quadratic.gram is not None and (lam == 0 or model.penalty.l1_l2() is not None)


def _minimize(
    model: Model, quadratic: Quadratic, lam: float, x: Array, run: Run, enough: float = 0.0
) -> Array:
    """Minimize a quadratic plus λ·Ω: FISTA finds the face, and Newton solves on it.

    An iterative solve may stop at the relative residual ``enough``.
    """
    penalty = model.penalty
    weights = penalty.l1_l2() if lam > 0 else (0.0, 0.0)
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

    if _is_exact(model, quadratic, lam):
        assert weights is not None
        if len(x) > _LARGEST_COLD_ACTIVE_SET and lam > 0 and np.any(weights[0]):
            entering = (np.abs(quadratic.gradient(x)) > lam * weights[0]) & (x == 0)
            if len(x) > _COSTLY_FACTORIZATION or np.count_nonzero(entering) > 20 + len(x) // 100:
                x = _warm_up(quadratic, prox, lam * steps, x, run, enough)
            unsaturated = np.any(weights[1]) or np.count_nonzero(x) < 0.9 * quadratic.rank
            if enough >= ROUGH and len(x) > _LARGEST_ALWAYS_EXACT and unsaturated:
                return x
        return ActiveSet(quadratic, weights[0], weights[1], run).minimize(x, lam)[0]
    if lam > 0 and not penalty.provides("face"):
        if penalty.provides("prox") and "distrust prox" not in run.scratch:
            return run_fista(x, enough, _FISTA_LIMIT)[0]
        return run_fista(x, max(enough, 10 * expression.ACCURACY), 3000)[0]
    if enough >= ROUGH:  # relative to the gradient, whose size λ sets
        sizes = np.abs(quadratic.gradient(x) / quadratic.root)
        return run_fista(x, 1e-2 * sizes.max() / quadratic.size, 61)[0]
    burst, spent = 13, 0
    while spent < (200 if enough else _FISTA_LIMIT):
        x, converged = run_fista(x, enough, burst)
        if converged:
            break
        x = face_newton.descend(quadratic, penalty, lam, x, run, 4 * burst)
        spent, burst = spent + burst, min(burst + burst // 2, 2000)
    return x
