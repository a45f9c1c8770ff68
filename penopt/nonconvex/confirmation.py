"""From a search's subset to a fit on the user's own data, with a bound that allows for rounding.

The search works in float64, so each √L that it compares is off by `Columns.uncertainties`.
Where that could matter, every subset that comes so close is refitted with accurate residuals.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import Array, dense
from penopt.base.run import OutOfTime
from penopt.base.tolerances import WORST_GAP, sum_rounding
from penopt.certify.primal import Exact
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.nonconvex.search import MOST_RIVALS, Search, TooLarge, widened
from penopt.nonconvex.subsets import Columns, Support

_REFINEMENTS = 3


class Refit(NamedTuple):
    """Least squares on one subset: L at the stored numbers, and a bound below its minimum."""

    support: Support
    solution: Solution
    loss: float
    least: float
    kkt: float


def measure(model: Model, solution: Solution) -> tuple[Array, float, float]:
    """Return the accurate errors η − y, the loss, and the relative gradient on the support."""
    used = np.flatnonzero(solution.coef)
    exact = Exact(model, solution, used if used.size else np.arange(1))
    theta = model.weights * exact.rows
    slopes = np.abs(model.design.correlate(theta) / model.spreads)[used]
    largest = slopes.max(initial=abs(theta.sum()) * model.intercept)
    return exact.rows, float(theta @ exact.rows) / 2, float(largest / exact.sizes.kkt_unit)


def refit(model: Model, columns: Columns, support: Support) -> Refit:
    index, lengths = columns.kept[list(support)], columns.lengths[list(support)]
    root, block = np.sqrt(model.weights / 2) + np.zeros(model.n), np.zeros((model.n, 0))
    if support:
        matrix, means = model.design.take(index).explicit()
        block = root[:, None] * (dense(matrix) - means) / lengths
    basis, triangle = np.linalg.qr(block)
    inverse = np.linalg.inv(triangle)
    tilt = columns.error * math.sqrt(len(support)) * np.linalg.norm(inverse)  # of the basis
    coef, parts, rounding = np.zeros(model.p), -(root * model.y) @ basis, sum_rounding(model.n)
    for _ in range(_REFINEMENTS):
        coef[index] -= np.linalg.solve(triangle, parts) / lengths
        solution = Solution(coef.copy(), lam=math.nan, route="branch and bound")
        errors, loss, kkt = measure(model, solution)
        mean = np.sum(model.design.shares * errors) * model.intercept
        parts = (root * (errors - mean)) @ basis
        if parts @ parts <= rounding * loss:
            break
    gain = (np.linalg.norm(parts) + tilt * math.sqrt(loss)) ** 2 + mean**2 * (root @ root)
    return Refit(support, solution, loss, max(loss * (1 - 2 * rounding) - gain, 0.0), kkt)


def confirmed(model: Model, search: Search, form: Form) -> tuple[Refit, float]:
    """Return the solution of a settled form, and a lower bound on its objective."""
    columns, tol = search.columns, search.run.tol
    own = refit(model, columns, search.best.supports[search.size(form)])
    size, price = len(own.support), form.value if form.kind == "lam" else 0.0
    if price == math.inf or (form.kind == "r" and form.value < 1):
        return own, own.least
    if form.kind == "delta":
        return _fewest_columns(model, search, form, own)

    def objective(loss: float, fit: Refit) -> float:
        return loss + price * len(fit.support)

    value, claimed = objective(own.loss, own), objective(search.losses[size], own)
    limits = search.thresholds(form, size, own.loss, search.sizes)
    for uncertainty in columns.uncertainties(int(np.count_nonzero(limits >= 0)) - 1, own.support):
        bound = min(lowered(claimed, uncertainty), objective(own.least, own))
        if value - bound <= tol * value or value <= WORST_GAP * model.nearly_exact_loss:
            break
        if (rivals := _rivals(model, search, limits, uncertainty, own)) is not None:
            best = min([own, *rivals], key=lambda fit: objective(fit.loss, fit))
            bound = min(objective(fit.least, fit) for fit in [own, *rivals])
            better = value - objective(best.loss, best) > tol * value / 2
            return best if better else own, lowered(bound, columns.merging_error)
    return own, bound


def lowered(objective: float, uncertainty: float) -> float:
    """Return the least that L + λ·size can truly be, if √L is this uncertain."""
    return max(math.sqrt(max(objective, 0.0)) - uncertainty, 0.0) ** 2


def _fewest_columns(model: Model, search: Search, form: Form, own: Refit) -> tuple[Refit, float]:
    size, allowed = len(own.support), form.value * (1 + search.run.tol)
    if not size:
        return own, 0.0
    limits = search.thresholds(form, size, own.loss, search.sizes)
    for uncertainty in search.columns.uncertainties(size - 1, own.support):
        if (rivals := _rivals(model, search, limits, uncertainty, own)) is not None:
            feasible = [own, *(fit for fit in rivals if fit.loss <= allowed)]
            best = min(feasible, key=lambda fit: (len(fit.support), fit.loss))
            possible = [best, *(fit for fit in rivals if fit.least <= form.value)]
            return best, min(len(fit.support) for fit in possible)
    return own, 0.0


def _rivals(
    model: Model, search: Search, limits: Array, uncertainty: float, own: Refit
) -> list[Refit] | None:
    """Refit each other subset whose true loss may be under its size's limit; None if too many."""
    cutoffs = widened(limits, uncertainty)
    with suppress(TooLarge, OutOfTime):
        if len(found := search.rivals(cutoffs, own.support, MOST_RIVALS)) < MOST_RIVALS:
            columns = search.columns  # a dependent subset fits no better than a part of it
            return [refit(model, columns, s) for s in found if not columns.is_dependent(s)]
    return None
