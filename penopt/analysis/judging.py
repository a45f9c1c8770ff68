"""Certify an answer from outside, which comes with no multipliers."""

import math
from dataclasses import replace

import numpy as np

from penopt.base.arrays import Array, Values, largest
from penopt.base.errors import NotConvergedError
from penopt.base.tolerances import FEW_ROUNDINGS
from penopt.certify.certificate import Certificate, verdict
from penopt.certify.judge import measure
from penopt.certify.local import stationarity
from penopt.certify.primal import Exact
from penopt.model.records import Bound, Form, Solution
from penopt.model.typical import typical_penalty
from penopt.solving import Solver


def judge(solver: Solver, form: Form, coef: Array, intercept: Values, tol: float) -> Certificate:
    """Measure an answer against the lower bound and the multipliers of a certified solution.

    A dual point built from the answer alone would overstate its error: that gap is linear in
    the coefficients' error, while the true loss of objective is quadratic in it.
    """
    model, best = solver.model, solver.solve(form)
    known, kept = best.certificate, intercept * model.intercept
    if form == Form("lam", math.inf):
        form = Form("r", known.r)
    with np.errstate(all="ignore"):
        exact = measure(model, model.origin.from_data(coef, kept))
        point, kkt = exact.measured(solver.run), _kkt(solver, exact, best)
        lam = form.value if form.kind == "lam" else 0.0
        # Only the objective and the violation are read off this verdict.
        own = verdict(model, form, point, Bound(lam, 0.0, 0.0), tol)
    violation = max(own.infeasibility, largest(intercept - kept) / model.scales.response)
    size = max(point.excess + (abs(lam * point.penalty) if lam else 0.0), model.nearly_exact_loss)
    if form.kind == "delta":
        size = max(abs(point.penalty), 1e-5 * typical_penalty(model))
    # Of many optima, one need not be rounded as luckily as another.
    resolution = point.penalty_resolution * (form.kind == "delta" or lam)
    if form.kind != "delta":
        assert point.resolution is not None
        resolution += point.resolution[0]
    excess = own.objective - known.objective
    gap = max(own.objective - known.lower_bound, known.gap * size) / size
    # The gap is quadratic in the coefficients' error and the KKT residual linear.
    optimal = excess <= tol * size + min(resolution, known.gap * size)
    ok = optimal and kkt <= 0.1 * math.sqrt(tol) and violation <= tol
    return Certificate(
        bool(ok), float(gap), kkt, float(violation), own.loss, own.r, own.objective,
        known.lower_bound, known.guarantee,
    )  # fmt: skip


def _kkt(solver: Solver, exact: Exact, best: Solution) -> float:
    """Return what is left of the gradient, with the subgradients that prove the best solution."""
    model, reference = solver.model, measure(solver.model, best)
    if not model.loss.smooth and best.theta is None:
        return 0.0
    theta, change = best.theta, np.zeros(model.p + model.design.levels)
    if model.loss.smooth:
        own, theta = (model.loss.gradient(e.y, e.rows, model.weights) for e in (exact, reference))
        change = np.append(
            model.design.correlate(own - theta), model.design.totals(own - theta) * model.intercept
        )
    if model.penalty.built_in and 0 < best.lam < math.inf and (model.direct or best.multipliers):
        # The best solution's own residual is rounding, and is taken off.
        answer = replace(best, coef=exact.solution.coef, point=model.evaluate(best))
        try:
            change[: model.p] += stationarity(model, answer, solver.run)[1]
            change[: model.p] -= stationarity(model, best, solver.run)[1]
        except NotConvergedError:
            pass
    terms = np.abs(exact.solution.coef) @ np.abs(model.design.means + np.zeros(model.p))
    # An intercept cannot be stored more exactly than the terms that cancel in it.
    rounding = 4 * FEW_ROUNDINGS * (terms + largest(exact.stored.intercept)) * exact.sizes.stiffness
    change[model.p :] = np.maximum(np.abs(change[model.p :]) - rounding, 0.0)
    worst = np.abs(change / np.append(model.spreads, np.ones(model.design.levels))).max()
    return float(worst / exact.sizes.kkt_unit)
