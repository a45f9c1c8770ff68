"""Certify an answer from outside, which comes with no multipliers."""

import math
from dataclasses import replace

import numpy as np

from penopt.base.arrays import EPS, Array
from penopt.certify.certificate import (
    Certificate,
    bound_violation,
    measure_by_prox,
    relative_gap,
)
from penopt.model.coordinates import Coordinates
from penopt.model.records import Form
from penopt.solving import Solver


def judge(
    solver: Solver, coordinates: Coordinates, form: Form, coef: Array, intercept: float, tol: float
) -> Certificate:
    """Measure an answer against the dual bound and the multipliers of a certified solution.

    A dual point built from the answer alone would overstate its error: that gap is linear in
    the coefficients' error, while the true loss of objective is quadratic in it.
    """
    model, run = solver.model, solver.run
    best = solver.solve(form)
    answer = coordinates.from_data(coef, intercept)
    # An intercept cannot be stored more exactly than the terms that cancel in it.
    cancelling = abs(coordinates.y_centre) + np.abs(model.design.means * answer.coef).sum()
    rounding = 8 * EPS * (abs(intercept) + cancelling)
    answer.intercept -= np.clip(answer.intercept - best.intercept, -rounding, rounding)
    answer = replace(answer, lam=best.lam, multipliers=best.multipliers, theta=best.theta)
    with np.errstate(all="ignore"):
        loss, value = float(model.evaluate(answer).loss), float(model.penalty.value(answer.coef))
        if best.lam == math.inf or best.multipliers is None and not model.direct:
            # The floor has no multipliers to lend: compare predictions instead.
            apart = model.evaluate(answer).eta - model.evaluate(replace(best)).eta
            kkt = float(np.abs(apart).max() / model.scales.response) * model.loss.strictly_convex
            violation = measure_by_prox(model, replace(answer, lam=0.0), run)[2]
        else:
            _, kkt, violation = measure_by_prox(model, answer, run)
    known = best.certificate
    bound = Form("r", known.r) if form == Form("lam", math.inf) else form
    violation = max(violation, bound_violation(model, bound, answer.coef, loss, value))
    if not model.intercept and intercept:
        violation = max(violation, abs(intercept) / model.scales.response)
    if bound.kind == "delta":
        excess = (value - known.r) / max(abs(value), 1e-5 * model.typical_penalty)
    else:
        lam = bound.value if bound.kind == "lam" else 0.0
        excess = loss - known.loss + (lam * (value - known.r) if lam else 0.0)
        excess = relative_gap(model, bound, lam, excess, loss, value if lam else 0.0)
    gap = float(max(excess, 0.0) + known.gap)
    # The gap is quadratic in the coefficients' error and the KKT residual linear.
    ok = gap <= tol + known.gap and kkt <= 0.1 * math.sqrt(tol) and violation <= tol
    return Certificate(bool(ok), gap, float(kkt), float(violation), loss, value)
