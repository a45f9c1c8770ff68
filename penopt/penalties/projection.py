"""Projection onto a penalty's ball, by a scalar root search along its prox."""

import math
from collections.abc import Callable

from penopt.base.arrays import EPS, Array, Values


def project(
    value: Callable[[Array], float],
    prox: Callable[[Array, Values], Array],
    point: Array,
    radius: float,
    metric: Values = 1.0,
    guess: float = 1.0,
    least: float = 0.0,
) -> tuple[Array, float]:
    """Return prox(point, μ·metric) and the smallest μ ≥ least that keeps its penalty in the radius.

    μ is infinite if the radius is reached only in the limit.
    """
    low, low_point = least, prox(point, least * metric) if least else point
    if (low_excess := value(low_point) - radius) <= 0:
        return low_point, least
    tolerance = 4 * EPS * abs(radius)
    high, growth = guess if least < guess < math.inf else 1.25 * least or 1.0, 1.25
    while (high_excess := value(high_point := prox(point, high * metric)) - radius) > 0:
        if high > 1e150:
            return high_point, math.inf
        low, low_point, low_excess = high, high_point, high_excess
        high, growth = high * growth, min(growth**2, 1e8)

    # Secant steps, exact on a linear piece; bisection when they leave the bracket or crawl.
    (older, older_excess), (newer, newer_excess) = (low, low_excess), (high, high_excess)
    for count in range(200):
        if min(low_excess, -high_excess) <= tolerance or high - low <= 4 * EPS * high:
            break
        slope = (newer_excess - older_excess) / (newer - older)
        trial = newer - newer_excess / slope if slope < 0 else low
        if not low < trial < high or count % 8 == 7:
            trial = math.sqrt(low * high) if low > 0 else high / 10
        excess = value(trial_point := prox(point, trial * metric)) - radius
        if excess > 0:
            low, low_point, low_excess = trial, trial_point, excess
        else:
            high, high_point, high_excess = trial, trial_point, excess
        if trial == newer:
            break
        older, older_excess, newer, newer_excess = newer, newer_excess, trial, excess
    share = high_excess / (high_excess - low_excess)
    return high_point + share * (low_point - high_point), high + share * (low - high)
