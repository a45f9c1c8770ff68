"""Arrays held as the sum of two floats, which gives about 32 digits."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, Values, is_sparse
from penopt.linalg.operators import Operator

_SPLITTER = 2.0**27 + 1  # Dekker's: it cuts a float into halves whose products are exact
_TILE = 16_384  # entries; the temporaries of one tile stay in the processor's cache


class Twofold:
    """The numbers ``high + low``, where ``high`` is the nearest float."""

    __slots__ = ("high", "low")
    __array_ufunc__ = None

    def __init__(self, high: Values, low: Values = None) -> None:
        self.high, self.low = high, 0.0 * high if low is None else low

    @classmethod
    def joined(cls, parts: Sequence["Twofold"]) -> "Twofold":
        return cls(np.hstack([part.high for part in parts]), np.hstack([p.low for p in parts]))

    def __getitem__(self, index: Any) -> "Twofold":
        return Twofold(self.high[index], self.low[index])

    def __neg__(self) -> "Twofold":
        return Twofold(-self.high, -self.low)

    def __add__(self, other: "Twofold | Values") -> "Twofold":
        if isinstance(other, Twofold):
            total, error = two_sum(self.high, other.high)
            return Twofold(*two_sum(total, error + (self.low + other.low)))
        total, error = two_sum(self.high, other)
        return Twofold(*two_sum(total, error + self.low))

    def __sub__(self, other: "Twofold | Values") -> "Twofold":
        return self + -other

    def __mul__(self, other: "Twofold | Values") -> "Twofold":
        high, low = (other.high, other.low) if isinstance(other, Twofold) else (other, 0.0)
        rounded, error = _two_product(self.high, high)
        return Twofold(*two_sum(rounded, error + (self.low * high + self.high * low)))

    def __truediv__(self, divisors: Values) -> "Twofold":
        quotient = self.high / divisors
        rest = (self - Twofold(quotient) * divisors).high
        return Twofold(*two_sum(quotient, rest / divisors))

    def where(self, kept: Array, others: Values = 0.0) -> "Twofold":
        return Twofold(np.where(kept, self.high, others), np.where(kept, self.low, 0.0))

    def sums(self, labels: Array, count: int) -> "Twofold":
        """Add up the entries that share a label."""
        return _sums(
            self.high,
            self.low,
            lambda terms: np.bincount(labels, terms, count),
            lambda v: v[labels],
        )


def product(matrix: Matrix, vector: Twofold) -> Twofold:
    """Return matrix·vector. Each entry is off by about ε² times the sum of its terms' sizes."""
    if isinstance(matrix, Operator):  # it has only the working precision
        return Twofold(matrix @ vector.high)
    if is_sparse(matrix):
        entries = matrix.tocoo()
        terms = Twofold(*_two_product(entries.data, vector.high[entries.col]))
        return terms.sums(entries.row, matrix.shape[0]) + matrix @ vector.low
    height, tiles = max(_TILE // max(matrix.shape[1], 1), 1), []
    for top in range(0, max(len(matrix), 1), height):
        rounded, errors = _two_product(matrix[top : top + height], vector.high)
        tiles.append(_sums(rounded, errors, lambda terms: terms.sum(axis=1), lambda v: v[:, None]))
    return (tiles[0] if len(tiles) == 1 else Twofold.joined(tiles)) + matrix @ vector.low


def two_sum(first: Values, second: Values) -> tuple[Values, Values]:
    """Return the rounded sum and its exact error, by Knuth's formula."""
    total = first + second
    share = total - first
    return total, (first - (total - share)) + (second - share)


def _two_product(first: Values, second: Values) -> tuple[Values, Values]:
    (a, b), (c, d), rounded = _halves(first), _halves(second), first * second
    return rounded, ((a * c - rounded) + a * d + b * c) + b * d


def _halves(values: Values) -> tuple[Values, Values]:
    spread = _SPLITTER * values
    upper = spread - (spread - values)
    return upper, values - upper


def _sums(
    high: Array, low: Array, total: Callable[[Array], Array], spread: Callable[[Array], Array]
) -> Twofold:
    """Round the terms to a grid on which their sum is exact, and add what is left in float64."""
    shift = spread(np.ldexp(4.0, np.frexp(total(np.abs(high)))[1]))
    leading = (high + shift) - shift
    return Twofold(*two_sum(total(leading), total((high - leading) + low)))
