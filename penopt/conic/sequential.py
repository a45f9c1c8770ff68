"""A smooth loss on many rows through CVXPY, as a few quadratic models of p rows each.

A cone for each row would take a solver thousands of times as long.
"""

from collections.abc import Callable

import numpy as np

from penopt.base.arrays import EPS, Array, Values
from penopt.base.coupling import bent
from penopt.designs.design import Design
from penopt.losses import Squared
from penopt.model.model import Model
from penopt.model.records import Form, Solution

_FEWEST_ROWS = 200
_MOST_MODELS = 40
_DAMPING = 0.03  # of the typical curvature, which a loss with straight parts borrows at first


def applies(model: Model, form: Form) -> bool:
    loss, design = model.loss, model.design
    many = design.base.n > _FEWEST_ROWS or loss.references is not None
    curved = loss.smooth and not loss.quadratic
    return curved and many and form.kind != "delta" and model.p <= model.n and model.suits_gram


def solve(
    model: Model, form: Form, accuracy: float, inner: Callable[[Model], Solution | None]
) -> Solution | None:
    """Take Newton steps, each by ``inner`` on a least-squares model with the same penalty."""
    current, lam = model.start(), form.value * (form.kind == "lam")
    damping, before = _DAMPING * (not model.loss.strictly_convex), np.inf

    def objective(solution: Solution) -> float:
        return model.evaluate(solution).loss + (lam and lam * model.penalty.value(solution.coef))

    for count in range(_MOST_MODELS):
        squares, intercept_step = _least_squares(model, current, damping)
        if (answer := inner(squares)) is None:
            return None
        move = answer.coef - current.coef
        shift, height, length = intercept_step(move), objective(current), 1.0
        slack = (accuracy + 16 * EPS) * (abs(height) + model.scales.loss)
        while True:  # the start need not be feasible, so the first step is a whole one
            trial = answer.changed(
                coef=current.coef + length * move, intercept=current.intercept + length * shift
            )
            if not count or length < EPS or objective(trial) <= height + slack:
                break
            length /= 2
        change = model.evaluate(trial).eta - model.evaluate(current).eta
        size = np.sqrt(np.sum(model.design.shares * change**2)) / model.scales.response
        current, damping = trial, damping / (10 * length**3)
        # The error is now about the square of the step; or the inner solver's own has taken over.
        settled = size**2 <= accuracy and model.loss.strictly_convex
        if length == 1 and (settled or size <= accuracy or before <= 2 * size <= 1e4 * accuracy):
            return current
        before = size
    return current.changed(converged=False)


def _least_squares(
    model: Model, at: Solution, damping: float
) -> tuple[Model, Callable[[Array], Values]]:
    """Return the Newton model with its intercepts minimized out, and their step."""
    design, point, levels = model.design, model.evaluate(at), model.levels
    parts = (model.y, point.eta, model.weights)
    curvature = model.loss.curvature(*parts) + damping * model.scales.stiffness * design.shares
    curvature, coupling = curvature + np.zeros(model.n), model.loss.coupling(*parts)
    images = bent(curvature, coupling, design.indicators().T[:levels])
    cross = design.correlate(images) if levels else np.zeros((0, model.p))
    inverse = np.linalg.pinv(images @ design.indicators()[:, :levels])
    slopes = np.atleast_1d(design.totals(point.theta))[:levels]
    hessian = design.gram(curvature, coupling) - cross.T @ inverse @ cross
    values, axes = np.linalg.eigh(hessian / np.outer(model.spreads, model.spreads))
    roots = np.sqrt(np.maximum(values, model.p * EPS * values[-1]))
    rows = (axes * roots).T * model.spreads
    gradient = point.gradient - slopes @ inverse @ cross
    y = rows @ at.coef - (gradient / model.spreads) @ axes / roots
    squares = Model(
        Design(rows, 1 / model.p), y, model.p * Squared(), model.penalty, model.constraints, False
    )
    return (
        squares,
        lambda move: design.as_level(-inverse @ (slopes + cross @ move)) if levels else 0.0,
    )
