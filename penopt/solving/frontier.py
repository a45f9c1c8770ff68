"""Searches along the convex frontier of (Ω, L) pairs, which Tikhonov solutions trace as λ varies.

The frontier's slope is −λ. A straight piece is one λ with many r; a corner is one r with many λ.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from penopt.base.arrays import EPS, Values
from penopt.base.errors import NotConvergedError, UnboundedError
from penopt.base.tolerances import KKT_FACTOR
from penopt.certify.judge import against
from penopt.model.records import Form, Solution, Stored
from penopt.model.typical import NEGLIGIBLE_LAM, first_lam, typical_lam
from penopt.solving import ends
from penopt.solving.routes import Route

if TYPE_CHECKING:
    from penopt.solving.solver import Solver

_NARROW = 1e-11  # a relative width of the bracket on λ within which any λ will do
_CHORD = 1e-8  # the relative error up to which the slope of a chord is used
_SETTLED = 1e-9  # a relative step in λ that is not worth another solve
_STEP_LIMIT = 200


def search(solver: "Solver", form: Form, hint: Solution, route: Route | None = None) -> Solution:
    """Find the frontier's point with Ω = r or L = δ. The first solve is by ``route``."""
    model, typical = solver.model, typical_lam(solver.model)
    target = form.value
    if form.kind == "delta":  # of the fits whose loss is δ to rounding, the one of least Ω
        target += 2 * EPS * (abs(target) + abs(model.least_loss)) - model.least_loss

    def height(solution: Solution) -> float:
        assert solution.measured is not None
        return solution.measured.penalty if form.kind == "r" else solution.measured.excess

    def excess(solution: Solution) -> float:  # positive where λ is too small
        return (height(solution) - target) * (1 if form.kind == "r" else -1)

    def accepted(candidate: Solution, source: Solution) -> bool:
        """Judge a point by the bounds at the λ of a solution nearby."""
        best = None
        for bound in solver.tighter_bounds(source):
            with np.errstate(all="ignore"):
                proof = against(model, form, candidate, bound, solver.run)
            best = bound if proof else best
            hopeless = max(proof.infeasibility, proof.kkt / KKT_FACTOR) > solver.run.tol
            if hopeless or (proof and proof.gap <= solver.run.tol):
                break
        return bool(proof or best and against(model, form, candidate, best, solver.run))

    tight, slack = (
        cache(partial(f, solver, form)) for f in (ends.tight_solution, ends.slack_solution)
    )
    # The loss moves less than Ω does, so δ must be met more closely than r.
    tolerance = (1e-13 if form.kind == "r" else 1e-14) * abs(target)
    informed = 0 < hint.lam < math.inf
    lam, growth = (hint.lam, 1.001) if informed else (first_lam(model, form), 2.0)
    before: Solution | None = None
    low = high = fallback = None
    last, chord_step, label, erratic, nearest = hint, False, "", 0, math.inf
    for count in range(_STEP_LIMIT):
        last = solver.penalized(lam, last, route if count == 0 else None)
        if count == 0 and route is not None and last.route.startswith(route.name):
            label = f"{route.name} + "
        last.route = label + last.route.removeprefix(label)
        assert last.measured is not None
        secant = math.nan
        if before and height(before) != height(last) and before.lam != last.lam:
            secant = _secant(before.lam, last.lam, height(before), height(last), target)
        # Where λ hardly moves the solution, it takes the target's last digits to find λ.
        settled = not abs(secant - last.lam) > _SETTLED * last.lam
        if abs(excess(last)) <= (tolerance if settled and before else 2 * EPS * abs(target)):
            if accepted(exact := replace(last), last):
                if exact.certificate.gap <= solver.run.tol or fallback:
                    return exact
                fallback = exact  # one more step may reach the tolerance
            elif end := tight() or slack():
                return end
        if chord_step and low and high and _both_optimal(low, high, last):
            flat = replace(_mix(low, high, excess), lam=last.lam)
            if accepted(flat, last):
                return flat
        if low and high:  # in exact arithmetic the height is monotone
            erratic += not excess(high) <= excess(last) <= excess(low)
        low, high = (last, high) if excess(last) > 0 else (low, last)
        level, previous, before = before is not None and math.isnan(secant), before, last
        closing = model.loss.smooth and abs(excess(last)) < 0.2 * nearest
        nearest = min(nearest, abs(excess(last)))

        if low and high:
            width, mixed = abs(high.lam - low.lam), _mix(low, high, excess)
            nearer = min((low, high), key=lambda end: abs(excess(end)))
            # Across a knot the interpolated λ is only as good as the bracket.
            close = min(width, 10 * abs(mixed.lam - nearer.lam)) <= _NARROW * high.lam
            noisy = erratic > 2 and (width <= 1e-6 * high.lam or erratic > 12)
            if (noisy or (close and width <= 1e-3 * high.lam)) and accepted(mixed, nearer):
                return mixed
            if width <= 1e-15 * high.lam or erratic > 12:
                break
            may_be_straight = not (model.loss.strictly_convex or closing)
            chord_step = may_be_straight and not chord_step and _has_a_chord(low, high)
            lam = _chord(low, high) if chord_step else secant
            if chord_step and low.lam * (1 - 1e-9) <= lam <= high.lam * (1 + 1e-9):
                continue
            if not low.lam < lam < high.lam or (count % 8 == 7 and not closing):
                lam = math.sqrt(low.lam * high.lam)
            continue
        if low and (level or lam > 1e3 * typical) and (end := tight()):
            return end
        if high and (level or lam < 1e-4 * typical) and (end := slack()):
            return end
        if high and previous and form.kind == "r" and lam < 100 * NEGLIGIBLE_LAM * typical:
            far = _along_the_escape(solver, previous, last, target)
            if far is not None and accepted(far, last):
                return far
        assert last.measured is not None
        unfelt = 0 < lam * abs(last.measured.penalty) < EPS * height(last)
        if high and form.kind == "delta" and unfelt and lam < NEGLIGIBLE_LAM * typical:
            break  # no smaller λ could change the loss
        sign = 1 if low else -1
        if secant > 0 and sign * (secant - lam) > 0:
            # A slight overshoot brackets the root instead of creeping up to it.
            factor = min(max((secant / lam) ** sign, 1 + 1e-9), max(growth, 5.0))
        else:
            factor = max(growth, 2.0) if level or secant <= 0 else growth
        if lam < 100 * NEGLIGIBLE_LAM * typical and high and not model.loss.of_residuals:
            factor = min(factor, 4.0)  # on separated data, few λ can prove the limit in float64
        lam, growth = lam * factor**sign, min(max(factor, growth) ** 1.5, 4.0 ** (1 + count // 4))
        if not 1e-290 < lam < 1e290:
            break
    if end := fallback or tight() or slack():
        return end
    raise solver.failure(form, mixed if low and high else last)


def _along_the_escape(
    solver: "Solver", before: Solution, last: Solution, radius: float
) -> Solution | None:
    """Spend the rest of a budget on separated data, where the loss has stopped falling.

    There the coefficients run off along a line, and log λ falls linearly with them.
    """
    from scipy.optimize import brentq

    model, step = solver.model, last.coef - before.coef
    if not _is_separated(solver):
        return None
    step *= np.abs(step) * model.spreads > 1e-6 * np.abs(step * model.spreads).max()

    def unspent(length: float) -> float:
        return radius - model.penalty.value(last.coef + length * step)

    if (far := next((2.0**k for k in range(200) if unspent(2.0**k) < 0), None)) is None:
        return None
    length = brentq(unspent, 0.0, far, xtol=1e-300)
    return Solution(
        last.coef + length * step,
        last.intercept + length * (last.intercept - before.intercept),
        last.lam * (last.lam / before.lam) ** length,
        route=last.route,
    )


def _is_separated(solver: "Solver") -> bool:
    try:
        ends.least_loss_fit(solver)
    except (UnboundedError, NotConvergedError) as error:
        return isinstance(error, UnboundedError)
    return False


def _chord(first: Solution, second: Solution) -> float:
    one, other = first.measured, second.measured
    assert one is not None and other is not None
    rise = one.penalty - other.penalty
    return (other.excess - one.excess) / rise if rise else second.lam


def _secant(lam0: float, lam1: float, height0: float, height1: float, target: float) -> float:
    """Interpolate λ: in logarithms when far from the target, where power laws rule."""
    far = min(height0, height1, target) > 0 and not 0.5 < height1 / target < 2
    if far and (rise := math.log(height1 / height0)) != 0:
        exponent = math.log(lam1 / lam0) * math.log(target / height1) / rise
        return lam1 * math.exp(min(max(exponent, -50.0), 50.0))
    return lam1 + (target - height1) * (lam1 - lam0) / (height1 - height0)


def _rounding(solution: Solution, lam: float) -> float:
    """Return how far a solution's objective at a λ near its own may be from the exact one's."""
    assert solution.measured is not None and solution.bound is not None
    point = solution.measured
    gap = point.excess + solution.lam * point.penalty - solution.bound.value
    return abs(gap) + point.loss_rounding + lam * point.penalty_rounding


def _has_a_chord(low: Solution, high: Solution) -> bool:
    """Tell whether the slope between two solutions stands clear of their rounding."""
    assert low.measured is not None and high.measured is not None
    rounding = _rounding(low, high.lam) + _rounding(high, high.lam)
    return rounding <= _CHORD * abs(high.measured.excess - low.measured.excess)


def _both_optimal(low: Solution, high: Solution, best: Solution) -> bool:
    """Tell whether a bracket's ends solve the problem of the λ between them too."""
    points = [each.measured for each in (low, high, best) if each.measured is not None]
    values = [point.excess + best.lam * point.penalty for point in points]
    return max(values) - min(values) <= sum(_rounding(each, best.lam) for each in (low, high, best))


def _mix(low: Solution, high: Solution, excess: Callable[[Solution], float]) -> Solution:
    """Interpolate to zero excess, from the nearer end so that a tiny share keeps its digits."""
    first, second = sorted((low, high), key=lambda end: abs(excess(end)))
    share = excess(first) / (excess(first) - excess(second))

    def between(one: Values, other: Values) -> Values:
        return None if one is None or other is None else one + share * (other - one)

    mixed = Solution(
        between(first.coef, second.coef), between(first.intercept, second.intercept),
        between(first.lam, second.lam), theta=between(first.theta, second.theta),
        route=first.route, penalty=between(first.penalty, second.penalty),
    )  # fmt: skip
    if first.multipliers and second.multipliers:
        mixed.multipliers = list(map(between, first.multipliers, second.multipliers))
    if first.stored and second.stored:
        mixed.stored = Stored(*map(between, first.stored, second.stored))
    return mixed
