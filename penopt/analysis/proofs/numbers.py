"""Rationals and balls. A comparison of balls is true only if it holds for all their points."""

import math
import sys
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from typing import Any

import numpy as np
from flint import arb, fmpq

from penopt.base.arrays import Array
from penopt.results.interval import Interval

Number = Any  # an fmpq, or an arb that holds the number meant
ZERO, ONE = fmpq(0), fmpq(1)


def exact(value: float) -> Number:
    return fmpq(*float(value).as_integer_ratio()) if value else ZERO


def rationals(values: Array) -> Array:
    return np.frompyfunc(exact, 1, 1)(values)


def integers(values: Array) -> tuple[Array, Number]:
    """Return Python integers, and the power of two that turns them into these floats."""
    mantissas, exponents = np.frexp(values)
    whole, least = np.ldexp(mantissas, 53).astype(np.int64).astype(object), int(exponents.min())
    return whole << (exponents - least).astype(object), fmpq(2) ** (least - 53)


def middle(value: Number) -> Number:
    if not isinstance(value, arb):
        return value
    mantissa, exponent = value.mid().man_exp()
    return mantissa * fmpq(2) ** int(exponent)


def ends(value: Number) -> tuple[Number, Number]:
    centre, radius = middle(value), middle(value.rad()) if isinstance(value, arb) else ZERO
    return centre - radius, centre + radius


def between(low: Number, high: Number) -> Number:
    return low if low == high else arb(low).union(arb(high))


def positive_part(value: Number) -> Number:
    return value if value >= 0 else ZERO if value <= 0 else between(ZERO, ends(value)[1])


def rational_root(square: Number) -> Number | None:
    root = fmpq(math.isqrt(int(square.p)), math.isqrt(int(square.q)))
    return root if root * root == square else None


def approximately(value: Number) -> float:
    return float(arb(value))


def interval(value: Number) -> Interval:
    """Round outwards to float64."""

    def below(bound: Number) -> float:
        found = min(approximately(bound), sys.float_info.max)
        while found > -math.inf and exact(found) > bound:
            found = math.nextafter(found, -math.inf)
        return found

    low, high = ends(value)
    return Interval(below(low), 0.0 - below(-high))


def is_sharp(value: Number, digits: int) -> bool:
    """Tell whether the ball fixes a float64 and this many digits, with three to spare."""
    return not isinstance(value, arb) or value.rad() * 10 ** (max(digits, 17) + 3) <= abs(value)


def decimal(value: Number, digits: int) -> str:
    """Write a sharp ball or one around 0, to less than a unit in the last place."""
    if value == 0:
        return "0"
    sharp, context = (
        is_sharp(value, digits),
        Context(digits, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[]),
    )
    shown = middle(value) if sharp else ends(abs(value))[1]
    rounded = context.divide(Decimal(int(shown.p)), Decimal(int(shown.q)))
    return f"{rounded:.{digits - 1}e}" if sharp else f"0e{rounded.adjusted() + 1}"
