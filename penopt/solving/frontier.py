"""Searches along the convex frontier of (Ω, L) pairs, which Tikhonov solutions trace as λ varies.

The frontier's slope is −λ. A straight piece is one λ with many r; a corner is one r with many λ.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from penopt.base.arrays import Values
from penopt.certify.certificate import certify
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.solving import endpoints

if TYPE_CHECKING:
    from penopt.solving.solver import Solver


def search(solver: "Solver", form: Form, hint: Solution, route: str) -> Solution:
    """Find the frontier's point with Ω = r or L = δ."""
    model, run = solver.model, solver.run
    typical = model.typical_lam
    base = 0.0 if form.kind == "r" else model.least_loss

    def measure(solution: Solution) -> float:
        return solution.certificate.r if form.kind == "r" else solution.certificate.loss

    def excess(solution: Solution) -> float:  # positive where λ is too small
        return (measure(solution) - form.value) * (1 if form.kind == "r" else -1)

    def accepted(candidate: Solution) -> bool:
        return bool(certify(model, form, candidate, run))

    # The loss moves less than Ω does, so δ must be met more closely than r.
    share = 1e-11 if not model.penalty.built_in else 1e-13 if form.kind == "r" else 1e-14
    tolerance = share * abs(form.value - base)
    informed = 0 < hint.lam < math.inf
    lam, growth = (hint.lam, 1.001) if informed else (0.15 * model.strong_lam, 2.0)
    low = high = before = None
    last, chord_step = hint, False
    for count in range(300):
        last = solver.penalized(lam, last, route if count == 0 else "newton")
        if count == 0:
            label = last.route
        last.route = label
        if abs(excess(last)) <= tolerance and accepted(exact := replace(last)):
            return exact
        if chord_step and low and high and _both_optimal(model, low, high, last):
            mixed = _mix(low, high, excess)
            flat = replace(last, coef=mixed.coef, intercept=mixed.intercept, point=None)
            if accepted(flat):
                return flat
        low, high = (last, high) if excess(last) > 0 else (low, last)
        secant = math.nan
        if before and measure(before) - base != measure(last) - base:
            heights = (measure(before) - base, measure(last) - base, form.value - base)
            secant = _secant(before.lam, last.lam, *heights)
        level = before is not None and math.isnan(secant)
        before = last

        if low and high:
            width = high.lam - low.lam
            mixed = _mix(low, high, excess)
            # Across a knot the interpolated λ is only as good as the bracket.
            narrow = width <= 1e-6 * high.lam and accepted(mixed)
            if narrow and (mixed.certificate.kkt < 1e-12 or width < 1e-12 * high.lam):
                return mixed
            if width <= 1e-15 * high.lam:
                break
            chord_step = not model.loss.strictly_convex and not chord_step
            lam = _chord(low, high) if chord_step else secant
            if chord_step and low.lam * (1 - 1e-9) <= lam <= high.lam * (1 + 1e-9):
                continue
            if not low.lam < lam < high.lam or count % 8 == 7:
                lam = math.sqrt(low.lam * high.lam)
            continue
        if (
            low
            and (level or lam > 1e3 * typical)
            and (end := endpoints.tight_solution(solver, form))
        ):
            return end
        if high and lam < 1e-4 * typical and (end := endpoints.slack_solution(solver, form)):
            return end
        sign = 1 if low else -1
        if secant > 0 and sign * (secant - lam) > 0:
            # A slight overshoot brackets the root instead of creeping up to it.
            factor = min(max((secant / lam) ** sign, 1 + 1e-9), max(growth, 5.0))
        else:
            factor = max(growth, 2.0) if level or secant <= 0 else growth
        lam, growth = lam * factor**sign, min(max(factor, growth) ** 1.5, 4.0 ** (1 + count // 8))
        if not 1e-290 < lam < 1e290:
            break
    raise solver.failure(form, last)


def edge(solver: "Solver", anchor: Solution, direction: int) -> float:
    """Return the least (−1) or greatest (+1) λ at which a solution stays optimal."""
    model, origin = solver.model, anchor.certificate
    noise = penalty_noise(model, anchor)

    def distance(solution: Solution) -> float:
        return direction * (origin.r - solution.certificate.r)

    start = inside = anchor.lam
    if start == 0:  # only upwards: a non-smooth loss keeps its minimizer for small λ too
        start = 1e-6 * model.typical_lam
    outside = anchor
    for factor in (1 + 1e-5, 1.1, *(2.0 * 4.0**k for k in range(14))):
        outside = solver.penalized(start * factor**direction, outside)
        if distance(outside) > noise:
            break
        inside = outside.lam
        if direction < 0 and factor == 2 and endpoints.minimizes_loss(solver, anchor):
            return 0.0
    else:
        return 0.0 if direction < 0 else math.inf
    if inside == anchor.lam:
        return anchor.lam

    # The chord's slope never passes the edge, and is the edge if the frontier is straight there.
    # On a curved frontier Ω is locally linear in λ, so secants converge faster.
    farther, estimate = None, math.nan
    for _ in range(200):
        lam = chord = sorted((inside, _chord(anchor, outside), outside.lam))[1]
        if farther and distance(farther) > distance(outside) + noise:
            previous = estimate
            estimate = outside.lam + distance(outside) * (outside.lam - farther.lam) / (
                distance(farther) - distance(outside)
            )
            # A knot may lie anywhere on the way, so even a steady estimate is approached closely.
            way, steady = abs(estimate - outside.lam), abs(estimate - previous) <= 1e-9 * estimate
            share = 5e-7 * estimate / way if steady and way else 0.02
            share = max(share, 10 * noise / distance(outside))
            possible = direction * (estimate - inside) >= -1e-6 * estimate
            if possible and (way <= 1e-6 * estimate or share > 0.3):
                return min(estimate, inside) if direction < 0 else max(estimate, inside)
            near = estimate + share * (outside.lam - estimate)
            # A strictly convex loss leaves no straight piece, and rounding soon blurs its chords.
            better = model.loss.strictly_convex or direction * (chord - near) > 0
            if better and min(inside, outside.lam) < near < max(inside, outside.lam):
                lam = near
        if not direction * (outside.lam - lam) > 1e-12 * lam:
            return outside.lam
        trial = solver.penalized(lam, outside)
        if distance(trial) > noise:
            farther, outside = outside, trial
        elif lam == chord:
            return chord
        else:
            inside, farther = lam, None
    raise solver.failure(Form("r", origin.r), outside)


def penalty_noise(model: Model, solution: Solution) -> float:
    """Return how far Ω may differ between two solves whose exact solution is the same."""
    # Ω may be small far from 0, where the coefficients' own rounding is large.
    value, at_zero = solution.certificate.r, float(model.penalty.value(0 * solution.coef))
    size = abs(value) + (abs(at_zero) if math.isfinite(at_zero) else 0.0)
    return 8 * model.penalty_rounding(solution.coef) + 1e-12 * size + model.penalty_dust


def _chord(first: Solution, second: Solution) -> float:
    one, other = first.certificate, second.certificate
    return (other.loss - one.loss) / (one.r - other.r) if one.r != other.r else second.lam


def _secant(lam0: float, lam1: float, height0: float, height1: float, target: float) -> float:
    """Interpolate λ: in logarithms when far from the target, where power laws rule."""
    far = min(height0, height1, target) > 0 and not 0.5 < height1 / target < 2
    if far and (rise := math.log(height1 / height0)) != 0:
        exponent = math.log(lam1 / lam0) * math.log(target / height1) / rise
        return lam1 * math.exp(min(max(exponent, -50.0), 50.0))
    return lam1 + (target - height1) * (lam1 - lam0) / (height1 - height0)


def _both_optimal(model: Model, low: Solution, high: Solution, best: Solution) -> bool:
    values = [each.certificate.loss + best.lam * each.certificate.r for each in (low, high, best)]
    return max(values) - min(values) <= 1e-12 * (abs(values[2]) + 1e-3 * model.scales.loss)


def _mix(low: Solution, high: Solution, excess: Callable[[Solution], float]) -> Solution:
    """Interpolate to zero excess, from the nearer end so that a tiny share keeps its digits."""
    first, second = sorted((low, high), key=lambda end: abs(excess(end)))
    share = excess(first) / (excess(first) - excess(second))

    def between(one: Values, other: Values) -> Values:
        return None if one is None or other is None else one + share * (other - one)

    multipliers = None
    if first.multipliers and second.multipliers:
        multipliers = list(map(between, first.multipliers, second.multipliers))
    coef, intercept = between(first.coef, second.coef), between(first.intercept, second.intercept)
    lam, theta = between(first.lam, second.lam), between(first.theta, second.theta)
    return Solution(coef, intercept, lam, multipliers, theta, first.route)
