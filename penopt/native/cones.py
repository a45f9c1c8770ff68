"""Second-order cones in the Nesterov-Todd scaling, exact far closer to their boundary than ε.

The scaling W, with W·v = W⁻¹·s, is a stretch along (1, a) and a squeeze along (1, −a), for a unit
vector a. Those two directions get rows of their own, since their weights differ by up to 1e30.
"""

import numpy as np

from penopt.base.arrays import Array
from penopt.linalg.twofold import Twofold

_HALF_ROOT = 0.5**0.5


class Layout:
    """Where the cones lie in one vector: a head each, and a tail no longer than it."""

    def __init__(self, lengths: Array) -> None:
        self.count, self.labels = len(lengths), np.arange(len(lengths)).repeat(lengths)
        self.heads = np.cumsum(lengths) - lengths
        self.signs = np.full(len(self.labels), -1.0)
        self.signs[self.heads] = 1.0
        self.tails = np.flatnonzero(self.signs < 0)
        self.owners = self.labels[self.tails]
        self._members = (self.owners == np.arange(self.count)[:, None]) * 1.0

    def determinants(self, s: Twofold) -> Array:
        """Return head² − ‖tail‖², negated outside the cone."""
        squares = (s * s * self.signs).sums(self.labels, self.count).high
        return np.where(s.high[self.heads] > 0, squares, -np.abs(squares))

    def totals(self, tails: Array) -> Array:
        """Sum the rows of each cone's tail."""
        return self._members @ tails


class Scaling:
    """W at one pair (s, v). A scaled vector holds all stretches, all squeezes, then the rest."""

    def __init__(self, layout: Layout, s: Twofold, v: Twofold) -> None:
        self._layout, heads, tails, owners = layout, layout.heads, layout.tails, layout.owners
        own, dual = np.sqrt(layout.determinants(s)), np.sqrt(layout.determinants(v))
        self.products = (s * v).sums(layout.labels, layout.count).high
        first, second = s.high / own[layout.labels], v.high / dual[layout.labels]
        axis = first[tails] - second[tails]
        length = np.sqrt(layout.totals(axis * axis))
        self._axis = axis / np.where(length > 0, length, 1.0)[owners]
        stretch = (first[heads] + second[heads] + length) / np.sqrt(
            2 + 2 * self.products / (own * dual)
        )
        size, k = np.sqrt(own / dual), layout.count
        self._factors = np.concatenate([size * stretch, size / stretch, size[owners]])
        self.point = self.shrink(s.high)  # W⁻¹s = Wv, each part from where it does not cancel
        self.point[k : 2 * k] = (self._factors * self._to_frame(v.high[:, None])[:, 0])[k : 2 * k]
        self._roots = np.sqrt(own * dual)

    def shrink(self, rows: Array) -> Array:
        """Apply W⁻¹ to a vector, or to the columns of a matrix."""
        if rows.ndim == 1:
            return self.shrink(rows[:, None])[:, 0]
        return self._to_frame(rows) / self._factors[:, None]

    def primal_step(self, scaled: Array) -> Array:
        return self._from_frame(scaled * self._factors)

    def dual_step(self, scaled: Array) -> Array:
        return self._from_frame(scaled / self._factors)

    def aim(self, mu: float, first: Array, second: Array) -> Array:
        """Solve point∘x = μe − point∘point − first∘second, in the cones' Jordan algebra."""
        (a, a_tail), (b, b_tail), (c, c_tail) = map(self._split, (first, second, self.point))
        head = mu - a * b - self._sum(a_tail * b_tail)
        tail = -(self._spread(a) * b_tail + self._spread(b) * a_tail)
        head = (c * head - self._sum(c_tail * tail)) / self._roots**2
        tail = (tail - self._spread(head) * c_tail) / self._spread(c)
        k = self._layout.count
        ends = [_HALF_ROOT * (head + tail[:k]), _HALF_ROOT * (head - tail[:k])]
        return np.concatenate([*ends, tail[k:]]) - self.point

    def approach(self, step: Array) -> float:
        """Return 1 over the length at which a scaled step from the point leaves some cone."""
        (c, c_tail), (d, d_tail) = self._split(self.point), self._split(step)
        c, c_tail = c / self._roots, c_tail / self._spread(self._roots)
        head = c * d - self._sum(c_tail * d_tail)
        tail = d_tail - self._spread((head + d) / (c + 1)) * c_tail
        return float(((np.sqrt(self._sum(tail * tail)) - head) / self._roots).max(initial=0.0))

    def _to_frame(self, rows: Array) -> Array:
        layout, axis = self._layout, self._axis[:, None]
        head, tail = rows[layout.heads], rows[layout.tails]
        along = layout.totals(axis * tail)
        rest = tail - axis * along[layout.owners]
        return np.vstack([_HALF_ROOT * (head + along), _HALF_ROOT * (head - along), rest])

    def _from_frame(self, framed: Array) -> Array:
        layout, (head, tail) = self._layout, self._split(framed)
        rest, vector = tail[layout.count :], np.empty(len(layout.labels))
        along = tail[: layout.count] - layout.totals(self._axis * rest)
        vector[layout.heads], vector[layout.tails] = head, rest + self._axis * along[layout.owners]
        return vector

    def _split(self, framed: Array) -> tuple[Array, Array]:
        """Return the heads, and the tails with their parts along the axis first."""
        k = self._layout.count
        plus, minus = _HALF_ROOT * framed[:k], _HALF_ROOT * framed[k : 2 * k]
        return plus + minus, np.concatenate([plus - minus, framed[2 * k :]])

    def _sum(self, tails: Array) -> Array:
        return tails[: self._layout.count] + self._layout.totals(tails[self._layout.count :])

    def _spread(self, per_cone: Array) -> Array:
        return np.concatenate([per_cone, per_cone[self._layout.owners]])
