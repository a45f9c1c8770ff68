"""Piecewise linear-quadratic functions of one number, one for each row of a vector."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from penopt.base.arrays import EPS, Array, Values
from penopt.base.box import Box
from penopt.base.immutable import cached

_TOUCHING = 16 * EPS  # of their terms; numbers this close were equal before they were rounded
_FAR = 1e6  # times the size of the knots
_JOINED = 4 * _TOUCHING  # the same, for the two ends of a piece


class NotPiecewise(Exception):
    """An operation would give a polynomial of degree above 2."""


@dataclass(frozen=True)
class Piecewise:
    """Each array has a column for each row of the argument, and a row for each knot.

    ``knots`` rise, and may repeat. ``left`` and ``right`` are the slopes at them, and
    ``curvature`` has one more row: it holds below the first knot, and above each.
    """

    knots: Array
    values: Array
    left: Array
    right: Array
    curvature: Array

    @classmethod
    def of(cls, size: int, left: Values, right: Values, curvature: Values = 0.0) -> "Piecewise":
        """Return a function that is 0 at its only knot, 0."""
        zeros = np.zeros((1, size))
        return cls(zeros, zeros, left + zeros, right + zeros, curvature + np.zeros((2, size)))

    @classmethod
    def joined(cls, parts: Sequence["Piecewise"]) -> "Piecewise":
        most = max(len(part.knots) for part in parts)

        def padded(part: Piecewise) -> list[Array]:
            if len(part.knots) == most:
                return part._arrays
            index = np.minimum(np.arange(most + 1), len(part.knots))
            knots = np.minimum(index[:-1], len(part.knots) - 1)
            return [*(each[knots] for each in part._arrays[:4]), part.curvature[index]]

        return cls(*map(np.hstack, zip(*map(padded, parts), strict=True)))

    def take(self, rows: Array) -> "Piecewise":
        return Piecewise(*(each[:, rows] for each in self._arrays))

    def scaled(self, factors: Values, constant: Values = 0.0) -> "Piecewise":
        """Return factors·f + constant."""
        knots, values, *slopes = self._arrays
        return Piecewise(knots, factors * values + constant, *(factors * own for own in slopes))

    def stretched(self, factors: Values) -> "Piecewise":
        """Return z → f(z / factors), for positive factors."""
        slopes = (self.left / factors, self.right / factors, self.curvature / factors**2)
        return Piecewise(self.knots * factors, self.values, *slopes)

    def shifted(self, by: Values) -> "Piecewise":
        """Return z → f(z − by)."""
        return Piecewise(self.knots + by, *self._arrays[1:])

    def __add__(self, other: "Piecewise") -> "Piecewise":
        knots = np.sort(np.vstack([self.knots, other.knots]), axis=0)
        return Piecewise._through(knots, *map(_sum, self.jet(knots), other.jet(knots)))

    def after(self, inner: "Piecewise") -> "Piecewise":
        """Return z → f(inner(z))."""
        found = [inner.crossings(level) for level in self.knots]
        knots = np.vstack([inner.knots, *found])
        knots = np.sort(np.where(np.isnan(knots), inner.knots[0], knots), axis=0)
        value, *sides = inner.jet(knots)
        size = np.abs(knots) * np.maximum(np.abs(sides[0]), np.abs(sides[1]))
        size += np.abs(inner.values).max(axis=0)
        for level in self.knots:
            value = np.where(np.abs(value - level) <= _TOUCHING * (size + abs(level)), level, value)
        # Between two knots the inner function stays within one piece of the outer.
        far = _FAR * (np.abs(knots).max(axis=0) + 1)
        within = inner.jet(
            np.vstack([knots[0] - far, (knots[:-1] + knots[1:]) / 2, knots[-1] + far])
        )[0]
        pieces, slopes, bends = self._places(self.knots[:, None] <= within), [], []
        for piece, slope, bend in zip((pieces[:-1], pieces[1:]), sides[:2], sides[2:], strict=True):
            _, first, second = self._on(piece, value)
            if np.any(second * bend):
                raise NotPiecewise
            slopes.append(first * slope)
            bends.append(second * slope**2 + first * bend)
        height = self.jet(value)[0]
        return Piecewise._through(knots, height, *slopes, *bends)

    def crossings(self, level: Values) -> Array:
        """Return two rows for each piece: where it takes the level, or NaN."""
        anchor, value, slope = self._starts
        low, high = self._ends
        with np.errstate(all="ignore"):
            half = slope + np.copysign(
                np.sqrt(slope**2 - 2 * self.curvature * (value - level)), slope
            )
            roots = anchor + np.array([2 * (level - value) / half, -half / self.curvature])
        inside = np.isfinite(roots) & (roots >= low) & (roots <= high)
        return np.where(inside, roots, np.nan).reshape(-1, roots.shape[-1])

    def jet(self, z: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Return the value, the slopes on both sides, and the curvatures on both sides."""
        knots = self.knots.reshape(len(self.knots), *[1] * (z.ndim - 1), -1)
        below, above = self._places(knots < z), self._places(knots <= z)
        value, right, bend = self._on(above, z)
        left = np.where(below == above, right, self._stops[2].take(below))
        return value, left, right, self.curvature.take(below), bend

    def value(self, z: Array) -> Array:
        return self._on(self._places(self.knots <= z), z)[0]

    def _on(self, piece: Array, z: Array) -> tuple[Array, Array, Array]:
        """Return the value, the slope and the curvature, from the nearer end of the piece."""
        end = piece + self.curvature.size * (z > self._middles.take(piece))
        anchor, value, slope = self._both_ends.take(end, axis=1)
        apart, bend = z - anchor, self.curvature.take(piece)
        return value + apart * (slope + 0.5 * bend * apart), slope + bend * apart, bend

    def prox(self, v: Array, step: Values) -> Array:
        piece = self._places(self.knots + step * self.right <= v)
        anchor, _, slope = (each.take(piece) for each in self._starts)
        free = anchor + (v - anchor - step * slope) / (1 + step * self.curvature.take(piece))
        return np.minimum(np.maximum(free, self._ends[0].take(piece)), self._ends[1].take(piece))

    def tangent_point(self, u: Array) -> Array:
        """Return a z at which the slope is u, or is nearest to it."""
        piece = self._places(self.right <= u)
        anchor, _, slope = (each.take(piece) for each in self._starts)
        bend, (low, high) = self.curvature.take(piece), (end.take(piece) for end in self._ends)
        free = anchor + (u - slope) / np.where(bend > 0, bend, np.inf)
        return np.clip(np.where((bend > 0) | np.isinf(high), free, high), low, high)

    def between_kinks(self, z: Array) -> tuple[Array, Array]:
        """Return the nearest kinks below and above each z."""
        kinked = self.left < self.right
        low = np.where(kinked & (self.knots <= z), self.knots, -np.inf).max(axis=0)
        return low, np.where(kinked & (self.knots >= z), self.knots, np.inf).min(axis=0)

    @property
    def is_convex(self) -> bool:
        """Whether the slopes rise, and agree with the values and curvatures between the knots."""
        widths, start, stop = np.diff(self.knots, axis=0), self.right[:-1], self.left[1:]
        spans = np.abs(self.knots).max(axis=0)
        slopes = np.abs(start) + np.abs(stop) + self.curvature[1:-1] * spans
        turned = np.abs(stop - start - self.curvature[1:-1] * widths) <= _JOINED * slopes
        sizes = slopes * spans + np.abs(self.values).max(axis=0)
        risen = (
            np.abs(np.diff(self.values, axis=0) - widths * (start + stop) / 2) <= _JOINED * sizes
        )
        rising = np.all(self.left <= self.right) and np.all(self.curvature >= 0)
        return bool(rising and np.all(turned & risen | (widths == 0)))

    @cached
    def slope_limits(self) -> tuple[Array, Array]:
        """The ends of the conjugate's domain."""
        low = np.where(self.curvature[0] > 0, -np.inf, self.left[0])
        return low, np.where(self.curvature[-1] > 0, np.inf, self.right[-1])

    def boxes(self) -> tuple[Array, Array, Array, list[tuple[Array, float, Array, Box]]]:
        """Write f as value + slope·(z − least) plus a sum of `Box` functions of ±(z − centre).

        Return least, value and slope, which is 0 if f is bounded below. Then, for each sum, the
        rows that it covers, its sign, its centres and its box.
        """
        least = self.tangent_point(np.zeros(self.knots.shape[1]))
        value, left, right, _, _ = self.jet(least)
        slope = np.clip(0.0, left, right)
        parts = [(left < right, 1.0, least, Box(left - slope, right - slope))]
        parts += self._outward_boxes(least)
        return least, value, slope, [
            (rows, sign, centre[rows], box.spread(len(rows)).take(rows))
            for rows, sign, centre, box in parts
            if rows.any()
        ]  # fmt: skip

    def _outward_boxes(self, least: Array) -> Iterator[tuple[Array, float, Array, Box]]:
        fresh = np.diff(self.knots, axis=0, prepend=-np.inf) > 0
        for sign, (near, far) in ((1.0, self._ends), (-1.0, self._ends[::-1])):
            for knot, jump in zip(self.knots, (self.right - self.left) * fresh, strict=True):
                yield (sign * (knot - least) > 0) & (jump > 0), sign, knot, Box(0.0, jump)
            for start, stop, bend in zip(near, far, self.curvature, strict=True):
                start = sign * np.maximum(sign * start, sign * least)
                rows = (sign * (stop - start) > 0) & (bend > 0)
                bend = np.where(rows, bend, 1.0)
                yield rows, sign, start, Box(0.0, bend * sign * (stop - start), 1 / bend)

    @staticmethod
    def _through(
        knots: Array, values: Array, left: Array, right: Array, below: Array, above: Array
    ) -> "Piecewise":
        """Build from the jets at rising knots, and keep only the knots that matter."""
        with np.errstate(all="ignore"):  # knots that only rounding parts are one
            slopes = (np.abs(left) + np.abs(right)).max(axis=0)
            blur = _TOUCHING * (np.abs(knots) + np.abs(values).max(axis=0) / slopes)
        repeats = np.diff(knots, axis=0) <= np.nan_to_num(blur[1:], posinf=0.0)
        for k in range(len(knots) - 2, -1, -1):
            right[k], above[k] = (
                np.where(repeats[k], own[k + 1], own[k]) for own in (right, above)
            )
        smooth = np.abs(right - left) <= _TOUCHING * (np.abs(left) + np.abs(right))
        left = np.where(smooth, right, left)
        needed = ~smooth | (below != above)
        needed[1:] &= ~repeats
        # The lowest knot stays, so that values near the minimum do not cancel.
        sizes = np.where(np.vstack([np.zeros_like(smooth[:1]), repeats]), np.inf, np.abs(values))
        needed |= np.arange(len(knots))[:, None] == sizes.argmin(axis=0)
        counts = needed.sum(axis=0)
        order = np.argsort(~needed, axis=0, kind="stable")
        ranks = np.minimum(np.arange(counts.max())[:, None], counts - 1)
        kept = np.take_along_axis(order, ranks, 0) * knots.shape[1] + np.arange(knots.shape[1])
        curvature = np.vstack([below[0], above.take(kept)])
        return Piecewise(
            knots.take(kept), values.take(kept), left.take(kept), right.take(kept), curvature
        )

    def _places(self, passed: Array) -> Array:
        """Return the flat index of the piece that lies above the knots that are passed."""
        return passed.sum(axis=0) * self.knots.shape[1] + self._rows

    @cached
    def _rows(self) -> Array:
        return np.arange(self.knots.shape[1])

    @property
    def _arrays(self) -> list[Array]:
        return [self.knots, self.values, self.left, self.right, self.curvature]

    @cached
    def _ends(self) -> tuple[Array, Array]:
        far = np.full_like(self.knots[:1], np.inf)
        return np.vstack([-far, self.knots]), np.vstack([self.knots, far])

    @cached
    def _middles(self) -> Array:
        return (self._starts[0] + self._stops[0]) / 2

    @cached
    def _both_ends(self) -> Array:
        return np.hstack([np.array(self._starts), np.array(self._stops)]).reshape(3, -1)

    @cached
    def _starts(self) -> tuple[Array, Array, Array]:
        """A knot, the value and the slope for each piece: at its lower end, if it has one."""
        knots, values = (np.vstack([each[:1], each]) for each in (self.knots, self.values))
        return knots, values, np.vstack([self.left[:1], self.right])

    @cached
    def _stops(self) -> tuple[Array, Array, Array]:
        knots, values = (np.vstack([each, each[-1:]]) for each in (self.knots, self.values))
        return knots, values, np.vstack([self.left, self.right[-1:]])


def _sum(first: Array, second: Array) -> Array:
    total = first + second
    return total * (np.abs(total) > _TOUCHING / 4 * np.abs(first))
