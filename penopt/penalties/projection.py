"""Projection onto a penalty's ball, by a scalar root search along its prox."""

import math
from collections.abc import Callable

from penopt.base.arrays import EPS, Array, Values
from penopt.linalg.roots import Trial, bracket


def project(
    value: Callable[[Array], float],
    prox: Callable[[Array, Values], Array],
    point: Array,
    radius: float,
    metric: Values = 1.0,
    guess: float = 1.0,
    least: float = 0.0,
    accuracy: float = 4 * EPS,
) -> tuple[Array, float]:
    """Return prox(point, μ·metric) and the smallest μ ≥ least that keeps its penalty in the radius.

    μ is infinite if the radius is reached only in the limit.
    """

    def trial(multiplier: float) -> Trial:
        nearest = prox(point, multiplier * metric) if multiplier else point
        return multiplier, value(nearest) - radius, nearest

    if (first := trial(least))[1] <= 0:
        return first[2], least
    tolerance = accuracy * abs(radius)
    (low, above, outside), (high, below, inside) = bracket(trial, first, guess, tolerance)
    if below > 0:
        return inside, math.inf
    if -below <= tolerance:  # even a tiny share of the other end would fill in its zeros
        return inside, high
    share = below / (below - above)
    return inside + share * (outside - inside), high + share * (low - high)
