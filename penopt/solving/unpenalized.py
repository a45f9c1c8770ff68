"""The solution at λ = 0: a minimizer of the loss, and of all those the one with the least Ω."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from penopt.analysis.uniqueness import is_unique
from penopt.base.arrays import EPS, Array, dense
from penopt.certify.certificate import certify
from penopt.constraints import Bounds
from penopt.linalg.leastsquares import least_squares
from penopt.losses import Squared, SquareRoot
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.penalties.base import Term
from penopt.solving import existence

if TYPE_CHECKING:
    from penopt.solving.solver import Solver

_UNPENALIZED = Form("lam", 0.0)
_LARGEST_DENSE_COPY = 1_000_000


def solve(solver: "Solver") -> Solution:
    model = solver.model
    first, full_rank = minimize_loss(solver)
    interpolates = first.certificate.loss - model.least_loss <= 1e-13 * model.scales.loss
    if model.loss.strictly_convex or isinstance(model.loss, SquareRoot) or interpolates:
        if full_rank:
            return first
        least = _with_same_predictions(solver, first)
    elif is_unique(model, _UNPENALIZED, first):
        return first
    else:
        least = _in_the_limit(solver, first)
    # All minimizers share their multipliers.
    solution = replace(first, coef=least.coef, intercept=least.intercept, point=None)
    if not certify(model, _UNPENALIZED, solution, solver.run):
        raise solver.failure(_UNPENALIZED, solution)
    return solution


def minimize_loss(solver: "Solver") -> tuple[Solution, bool]:
    """Return some minimizer of the loss, and whether the columns are known to be independent."""
    model = solver.model
    if model.p >= model.n / 2:  # likely separable, which Newton's method is slow to reveal
        existence.require_no_escape(model, model.start(), solver.run)
    if model.design.is_sparse and model.n * model.p > _LARGEST_DENSE_COPY:
        full_rank = model.suits_gram and model.p < model.n and _well_conditioned(model.gram)
        return solver.penalized(0.0, None), full_rank
    coef, rank = _least_squares(model, model.y, 1.0)
    if model.loss.of_residuals and not model.constraints:
        solution = Solution(coef, route="least squares", refined=True)
        if model.free_intercept:
            solution.intercept = float(np.sum(model.design.shares * model.y))
        if not model.loss.smooth and rank >= model.n - model.intercept:
            solution.theta = np.zeros(model.n)
        if certify(model, _UNPENALIZED, solution, solver.run):
            return solution, rank == model.p
    return solver.penalized(0.0, None), rank == model.p


def _least_squares(model: Model, target: Array, units: Array | float) -> tuple[Array, int]:
    """Fit the target with the least ‖b / units‖, and return the rank of the design."""
    matrix, means = model.design.explicit()
    root = np.sqrt(model.design.shares / np.max(model.design.shares)) + np.zeros(model.n)
    result = least_squares((dense(matrix) - means) * root[:, None] * units, root * target)
    return result.coef * units, result.rank


def _well_conditioned(gram: Array) -> bool:
    root = np.sqrt(gram.diagonal())
    return bool(root.all() and np.linalg.eigvalsh(gram / np.outer(root, root))[0] > 1e-10)


def _with_same_predictions(solver: "Solver", first: Solution) -> Solution:
    """Minimize Ω subject to the predictions of ``first``, by Bregman iteration.

    Each step solves a Tikhonov problem and adds its residual back to the response. That is the
    method of multipliers, and ends after finitely many steps for a polyhedral penalty.
    """
    model = solver.model
    target = model.design.predict(first.coef)
    target *= np.abs(target).max() > 1e-13 * model.scales.response  # rounding sets no scale
    small = not model.design.is_sparse or model.n * model.p <= _LARGEST_DENSE_COPY
    if model.ridge_weights is not None and small:
        units = 1 / np.sqrt(model.ridge_weights)
        return replace(first, coef=_least_squares(model, target, units)[0])
    shift, solution, miss = np.zeros(model.n), None, np.inf
    typical = model.replaced(y=target, loss=Squared()).typical_lam
    lam = 0.03 * typical
    if not model.penalty.built_in and small:  # each Bregman step would take many conic solves
        matrix, means = model.design.explicit()
        rows = dense(matrix) - means
        equal = [Term(Bounds(target, target), rows), *model.constraints]
        pinned = solver.about(model.replaced(y=target, loss=Squared(), constraints=equal))
        coef = pinned.penalized(typical, None, "CLARABEL").coef
        return replace(first, coef=coef + _least_squares(model, target - rows @ coef, 1.0)[0])
    for _ in range(150):
        inner = model.replaced(y=target + shift, loss=Squared())
        solution = solver.about(inner).penalized(lam, solution and replace(solution, point=None))
        residual = target - inner.evaluate(solution).eta
        previous, miss = miss, np.sqrt(np.sum(model.design.shares * residual**2))
        size = model.scales.response + np.abs(solution.coef) @ model.spreads
        if miss <= 4 * EPS * size or previous <= 2 * miss <= 1e-12 * size:
            break
        shift = shift + residual
        if miss > 0.03 * previous and lam > 1e-8 * typical:
            lam, shift = lam / 10, shift / 10
    assert solution is not None
    return replace(first, coef=solution.coef)


def _in_the_limit(solver: "Solver", first: Solution) -> Solution:
    """Follow λ down to 0, for a loss whose minimizers need not share their predictions."""
    model, solution = solver.model, first
    lam = model.typical_lam
    for _ in range(5):
        lam *= 0.01
        solution = solver.penalized(lam, solution)
        if solution.certificate.loss <= first.certificate.loss + 8 * EPS * model.scales.loss:
            break
    return solver.penalized(0.0, solution)
