"""The root of a falling function of a positive number, whose size may be anything."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from penopt.base.arrays import EPS

Trial: TypeAlias = tuple[float, float, Any]  # the argument, the value, and what came with it

_LARGEST = 1e150  # beyond it the root counts as infinite
_FIRST_GROWTH, _FASTEST_GROWTH = 1.25, 1e8
_MOST_STEPS, _BISECT_EVERY = 200, 8


def bracket(
    trial: Callable[[float], Trial], low: Trial, guess: float, tolerance: float
) -> tuple[Trial, Trial]:
    """Return trials with a positive and a non-positive value, as close to the root as needed.

    ``low`` has a positive value. So has the second trial, if no finite argument is large enough.
    """
    growth = _FIRST_GROWTH
    high = trial(guess if low[0] < guess < math.inf else growth * low[0] or 1.0)
    while high[1] > 0:
        if high[0] > _LARGEST:
            return low, high
        low, high, growth = high, trial(high[0] * growth), min(growth**2, _FASTEST_GROWTH)

    # Secant steps, exact on a linear piece; bisection when they leave the bracket or crawl.
    older, newer = low, high
    for count in range(1, _MOST_STEPS + 1):
        (left, above, _), (right, below, _) = low, high
        if min(above, -below) <= tolerance or right - left <= 4 * EPS * right:
            break
        slope = (newer[1] - older[1]) / (newer[0] - older[0])
        at = newer[0] - newer[1] / slope if slope < 0 else left
        if not left < at < right or count % _BISECT_EVERY == 0:
            at = math.sqrt(left * right) if left > 0 else right / 10
        older, newer = newer, trial(at)
        low, high = (newer, high) if newer[1] > 0 else (low, newer)
        if at == older[0]:
            break
    return low, high
