"""The user's own numbers behind a model, for arithmetic that centring and scaling would spoil."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import Array, Matrix, Values, dense, is_sparse, side_by_side, with_entries
from penopt.base.immutable import cached
from penopt.designs.design import Design
from penopt.linalg.twofold import Twofold, product
from penopt.model.records import Solution, Stored


class LinearMap(NamedTuple):
    """The matrix ``matrix + remainder``, where the remainder is what float64 could not hold."""

    matrix: Matrix
    remainder: Matrix | None = None

    def times(self, vector: Twofold) -> Twofold:
        image = product(self.matrix, vector)
        return image if self.remainder is None else image + self.remainder @ vector.high

    def transposed(self) -> "LinearMap":
        return self._each(lambda part: part.T)

    def take(self, rows: Array) -> "LinearMap":
        return self._each(lambda part: (part.tocsr() if is_sparse(part) else part)[rows])

    def scaled(self, sign: float) -> "LinearMap":
        return self._each(lambda part: sign * part)

    def scaled_rows(self, factors: Array) -> "LinearMap":
        matrix, rest = self.matrix, self.remainder
        own = factors[matrix.indices] if is_sparse(matrix) else factors[:, None]
        scaled = Twofold(_entries(matrix), None if rest is None else _entries(rest)) * own
        return LinearMap(_entrywise(matrix, scaled.high), _entrywise(matrix, scaled.low))

    def below(self, rows: Array) -> "LinearMap":
        """Put some rows on top. They may have more columns."""
        blank = np.zeros((self.matrix.shape[0], rows.shape[1] - self.matrix.shape[1]))

        def stacked(top: Array, part: Matrix) -> Matrix:
            part = side_by_side([part, blank]).T
            return side_by_side([type(part)(top.T) if is_sparse(part) else top.T, part]).T

        rest = None if self.remainder is None else stacked(0 * rows, self.remainder)
        return LinearMap(stacked(rows, self.matrix), rest)

    def _each(self, change: Callable[[Matrix], Matrix]) -> "LinearMap":
        return LinearMap(*(None if part is None else change(part) for part in self))


@dataclass(frozen=True)
class Origin:
    """X and y as they were given, of which the model holds (X − means) / scale and y − y_centre.

    ``limits`` are the bounds on single coefficients, in the data's units.
    """

    X: Matrix
    y: Array
    design: Design
    intercept: bool
    scale: Array | None = None
    y_centre: float = 0.0
    limits: tuple[Values, ...] = ()

    def to_data(self, solution: Solution) -> Stored:
        """Return the coefficients and the intercept in the data's units."""
        if solution.stored is not None:
            return solution.stored
        intercept = 0.0
        if self.intercept:
            means = None if solution.point is None else solution.point.offset
            if means is None:
                means = solution.coef @ self.design.means
            intercept = self.y_centre - means + solution.intercept
        return Stored(self.unscaled(solution.coef), intercept)

    def unscaled(self, scaled: Array) -> Array:
        coef = scaled + 0.0  # a copy, with no negative zeros
        if self.scale is not None:
            coef /= self.scale
            for limit in self.limits:  # undo the rounding of the division
                coef = np.where(scaled == limit * self.scale, limit, coef)
        return coef

    def from_data(self, coef: Array, intercept: float) -> Solution:
        scaled, stored = coef if self.scale is None else coef * self.scale, Stored(coef, intercept)
        if self.intercept:
            intercept = intercept - self.y_centre + scaled @ self.design.means
        return Solution(scaled, intercept, stored=stored)


class Columns:
    """Some columns of X, then the intercept's, as a map from x = (scale∘β, level) to predictions.

    A column far from zero is shifted by one of its entries, which is exact. The level is the
    intercept of the shifted columns.
    """

    def __init__(self, origin: Origin, index: Array | None = None) -> None:
        self._origin, self.index = origin, slice(None) if index is None else index
        X = origin.X if index is None else origin.X[:, index]
        self._shift = np.zeros(X.shape[1])
        if origin.intercept:
            low, high = (dense(ends).ravel() for ends in (X.min(axis=0), X.max(axis=0)))
            near = np.where(low > 0, low, np.minimum(high, 0.0))
            self._shift = near * (high - low <= np.abs(near))  # by Sterbenz's lemma
            X = _entrywise(X, _entries(X) - _per_entry(X, self._shift)) if near.any() else X
            X = side_by_side([X, np.ones((X.shape[0], 1))])
        self.map, self._scale = LinearMap(X), 1.0 + 0 * self._shift
        if origin.scale is not None:
            self._scale = origin.scale[self.index]
            divisors = np.append(self._scale, [1.0] * origin.intercept)
            scaled = Twofold(_entries(X)) / _per_entry(X, divisors)
            self.map = LinearMap(_entrywise(X, scaled.high), _entrywise(X, scaled.low))

    def point(self, stored: Stored) -> Twofold:
        """Return the x of a user's coefficients, which must be zero on the other columns."""
        coef = Twofold(stored.coef[self.index])
        level = product(self._shift[None], coef) + stored.intercept
        return Twofold.joined([coef * self._scale, level[: self._origin.intercept]])

    def stored(self, solution: Solution) -> Stored:
        """Round a solution to the data's units, with an intercept in which nothing cancels."""
        level = Twofold(np.array([self._origin.y_centre])) + solution.intercept
        return self._with_mean(self._origin.unscaled(solution.coef), level)

    def rounded(self, x: Twofold, scaled: Array) -> Stored:
        """Return the coefficients ``scaled``, with the intercept that keeps x's mean prediction."""
        coef, own = self._origin.unscaled(scaled), x[: len(scaled)]
        at_limit = np.any([coef == limit for limit in self._origin.limits], axis=0)
        coef = np.where((scaled == own.high) & ~at_limit, (own / self._scale).high + 0.0, coef)
        return self._with_mean(coef, self._mean_prediction(x) if self._origin.intercept else x)

    def _with_mean(self, coef: Array, mean: Twofold) -> Stored:
        if not self._origin.intercept:
            return Stored(coef, 0.0)
        return Stored(
            coef, (mean - self._mean_prediction(self.point(Stored(coef, 0.0)))).high.item()
        )

    def _mean_prediction(self, x: Twofold) -> Twofold:
        return product(self._means.high[None], x) + self._means.low @ x.high

    @cached
    def _means(self) -> Twofold:
        shares = self._origin.design.shares + np.zeros(len(self._origin.y))
        totals = self.map.transposed().times(Twofold(shares))
        # The shares sum to 1 only to rounding, and the last column shows by how much.
        return totals - totals * (totals[-1] - 1.0).high


def _entries(X: Matrix) -> Array:
    return X.data if is_sparse(X) else X


def _per_entry(X: Matrix, per_column: Array) -> Array:
    return np.repeat(per_column, np.diff(X.indptr)) if is_sparse(X) else per_column


def _entrywise(X: Matrix, entries: Array) -> Matrix:
    return with_entries(X, entries) if is_sparse(X) else entries
