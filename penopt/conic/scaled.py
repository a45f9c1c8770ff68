"""Solving a model through CVXPY, with variables, objective and bound all scaled to order 1."""

import math
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, column, times
from penopt.base.errors import InputError
from penopt.base.run import Run
from penopt.conic import sequential
from penopt.designs.design import Design
from penopt.expressions import cvx
from penopt.expressions.programs import split_model
from penopt.model.model import Model
from penopt.model.principal_axes import row_axes
from penopt.model.records import Form, Solution
from penopt.model.typical import typical_penalty
from penopt.penalties import Ridge

# CVXPY and a solver's factorization need a few hundred bytes for each entry of the model.
LARGEST_MODEL = 20_000_000


def solve(model: Model, form: Form, solver: str, accuracy: float, run: Run) -> Solution | None:
    """Return the solver's answer, with λ from the bound's dual, or None if it gave none."""
    import cvxpy as cp

    if sequential.applies(model, form):
        return sequential.solve(
            model, form, accuracy, lambda own: solve(own, form, solver, accuracy, run)
        )
    if (rotation := _row_space(model)) is not None:
        reduced, basis = rotation
        answer = solve(reduced, form, solver, accuracy, run)
        return answer and answer.changed(coef=basis @ answer.coef)
    compressed = model.loss.quadratic and model.p <= model.n and model.suits_gram
    entries = model.p**2 if compressed else model.design.entries
    if entries > LARGEST_MODEL:
        raise InputError(
            f"The CVXPY model would hold {entries:,} numbers, and the limit is {LARGEST_MODEL:,}. "
            "Use solver='auto' or 'fista', which solve it natively."
        )
    units, response, scale = _units(model, form)
    # With a cone for each row, SCS is fastest if the n multipliers together have length about 1.
    boost = model.n**0.5 if solver == "SCS" and not model.loss.of_residuals else 1
    scale /= boost
    with cvx.LOCK:
        x = cp.Variable(model.p)
        level = cp.Variable(model.levels) if model.intercept and not compressed else None
        size, rules = split_model(model.penalty.in_units(x, units))
        rules += constraint_rules(model, x, units)
        bound, factor = None, 0.0
        if form.kind == "delta" and model.loss.quadratic:
            bound, factor = _residual_bound(model, x, level, units, form.value, compressed)
        else:
            fit = _loss(model, x, level, units, response, compressed)
        if form.kind == "lam":
            objective = (fit + form.value * size) / scale
        elif form.kind == "r":
            objective = fit / scale
            bound, factor = _penalty_bound(model, x, units, size, form.value)
        else:
            scale = typical_penalty(model) / boost
            objective = size / scale
            if bound is None:
                bound, factor = (fit - form.value) / model.scales.loss <= 0, 1 / model.scales.loss
        problem = cp.Problem(cp.Minimize(objective), rules if bound is None else [bound, *rules])
        status = cvx.run_solver(problem, solver, accuracy, run.seconds_left)
    run.check_time()
    run.conic_status = status
    if status == "failed" or x.value is None or not np.isfinite(x.value).all():
        return None

    lam = form.value
    if bound is not None:
        dual = 0.0 if bound.dual_value is None else float(np.ravel(bound.dual_value)[0])
        dual = dual * factor * scale if dual > 0 else 0.0
        lam = dual if form.kind == "r" else 1 / dual if dual > 0 else math.inf
    coef, intercept = units * x.value, 0.0
    if level is not None and model.free_intercept:
        intercept = model.start().intercept + response * model.design.as_level(level.value)
        if model.design.is_sparse:
            intercept += model.design.explicit()[1] @ coef
    return Solution(coef, intercept, lam, route=solver.lower(), converged=status == "optimal")


def _row_space(model: Model) -> tuple[Model, Array] | None:
    """Compress wide data for ridge, whose solution lies in the span of the weighted rows."""
    if model.ridge_weights is None or model.p <= model.n or model.design.is_sparse:
        return None
    return model.derived(_reduced_to_rows)


def _reduced_to_rows(model: Model) -> tuple[Model, Array]:
    design, inverse = model.design, 1 / np.sqrt(model.ridge_weights) + np.zeros(model.p)
    squares, left = row_axes(model)
    distinct = squares.size and squares[0] > 1e-6 * squares[-1]
    if distinct:  # on the principal axes the Gram matrix is diagonal
        root, singular = column(np.sqrt(model.weights)), np.sqrt(squares)
        basis = (design.correlate((left * root / singular).T) * inverse).T
        image = left * singular / root
    else:
        basis, triangle = np.linalg.qr((design.explicit()[0] * inverse).T)
        image = triangle.T
    reduced = model.replaced(design=Design(image, design.shares), penalty=Ridge())
    if distinct:
        reduced.gram = np.diag(squares)
    return reduced, basis * inverse[:, None]


def constraint_rules(model: Model, x: Expression, units: Array) -> list[Any]:
    """State the model's constraints on units∘x, each linear row scaled to unit length."""
    import cvxpy as cp

    rules = []
    for atom, matrix in model.constraints:
        if not atom.built_in:
            coef = cp.multiply(units, x)
            rules += atom.expr(coef if matrix is None else matrix @ coef)
        elif matrix is None:
            rules += atom.scaled(1 / units).expr(x)
        else:
            rows = times(matrix, units)
            lengths = np.sqrt((rows * rows).sum(axis=1))
            factors = 1 / np.where(lengths > 0, lengths, 1.0)
            rules += atom.scaled(factors).expr(times(rows, factors[:, None]) @ x)
    return rules


def _units(model: Model, form: Form) -> tuple[Array, float, float]:
    """Estimate the sizes of the coefficients, of the predictions and of the gain in objective."""
    penalty, scales, weights = model.penalty, model.scales, model.penalty.l1_l2()
    units, shrink = scales.response / model.spreads, 1.0
    if not penalty.built_in:  # its inner variables can share one unit only
        return np.full(model.p, np.exp(np.log(units).mean())), scales.response, scales.loss
    if model.constraints or form.kind == "delta" or form.value == 0:
        return units, scales.response, scales.loss
    budget = form.value if form.kind == "r" else scales.loss / form.value
    if weights is not None:  # no coefficient can outgrow the budget on its own
        with np.errstate(divide="ignore"):
            units = np.minimum(units, np.divide(3 * budget, weights[0]))
            units = np.minimum(units, np.sqrt(np.divide(3 * budget, weights[1])))
    elif penalty.degree is not None and not model.mapped and not model.null_space.size:
        rate = penalty.value(np.eye(1, model.p)[0])
        units = np.minimum(units, (3 * budget / rate) ** (1 / penalty.degree))
    if not model.free_intercept:
        shrink = float((units * model.spreads).max() / scales.response)
    if form.kind == "lam":  # the gain, and so the budget, shrinks with the coefficients
        return shrink * units, shrink**2 * scales.response, shrink**2 * scales.loss
    return units, shrink * scales.response, shrink * scales.loss


def _predictions(model: Model, x: Expression, level: Any, units: Array, unit: float) -> Expression:
    eta = times(model.design.explicit()[0], units / unit) @ x
    if level is None:
        return eta
    return eta + model.design.indicators() @ (level + model.start().intercept / unit)


def _loss(
    model: Model, x: Expression, level: Any, units: Array, unit: float, compressed: bool
) -> Expression:
    """Return the loss, up to a constant if tall data is compressed to its Gram matrix."""
    import cvxpy as cp

    if not compressed:
        return model.loss.expr(
            model.y, _predictions(model, x, level, units, unit), model.weights, unit
        )
    linear = units * model.correlations
    return cp.quad_form(x, model.gram * np.outer(units, units / 2), assume_PSD=True) - linear @ x


def _residual_bound(
    model: Model, x: Expression, level: Any, units: Array, delta: float, compressed: bool
) -> tuple[Any, float]:
    """State L ≤ δ as a norm bound; the factor turns its dual into that of L ≤ δ."""
    import cvxpy as cp

    root, unit = np.sqrt(model.weights), model.scales.response
    if compressed:  # ‖√w(Zb − y)‖² = ‖Rb − q‖² + rest, with RᵀR the Gram matrix
        squares, axes = np.linalg.eigh(model.gram * np.outer(units, units))
        kept = squares > 1e-14 * squares.max()
        singular, axes = np.sqrt(squares[kept]), axes[:, kept].T
        target = axes @ (units * model.correlations) / singular
        delta -= (np.sum((root * model.y) ** 2) - target @ target) / 2
        residual = (axes * (singular / unit)[:, None]) @ x - target / unit
    else:
        residual = cp.multiply(root, _predictions(model, x, level, units, unit) - model.y / unit)
    length = math.sqrt(2 * max(delta, 0.0))
    return cp.norm2(residual) <= length / unit, 1 / (unit * length) if length else math.inf


def _penalty_bound(
    model: Model, x: Expression, units: Array, size: Expression, radius: float
) -> tuple[Any, float]:
    """State Ω ≤ r; the factor turns the constraint's dual into that of Ω ≤ r."""
    import cvxpy as cp

    weights = model.penalty.l1_l2()
    if weights is not None and not np.any(weights[0]) and np.any(weights[1]):
        # Solvers find the dual of a norm bound far more reliably than that of its square.
        lengths = units * np.sqrt(weights[1] / 2)
        if radius == 0:
            return cp.norm2(cp.multiply(lengths / lengths.max(), x)) <= 0, math.inf
        return cp.norm2(cp.multiply(lengths / math.sqrt(radius), x)) <= 1, 1 / (2 * radius)
    unit = abs(radius) or typical_penalty(model)
    return size / unit <= radius / unit, 1 / unit


def is_feasible(model: Model, run: Run) -> bool:
    """Tell whether any coefficients satisfy the constraints."""
    import cvxpy as cp

    with cvx.LOCK:
        x = cp.Variable(model.p)
        problem = cp.Problem(cp.Minimize(0), constraint_rules(model, x, np.ones(model.p)))
        return any(
            not cvx.run_solver(problem, solver, 1e-9, run.seconds_left).startswith("infeasible")
            for solver in ("CLARABEL", "SCS")
        )
