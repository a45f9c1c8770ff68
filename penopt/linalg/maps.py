"""Matrices whose entries are held in twice the working precision."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import Array, Matrix, is_sparse, side_by_side, with_entries
from penopt.linalg.twofold import Twofold, product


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
        scaled = Twofold(entries(matrix), None if rest is None else entries(rest)) * own
        return LinearMap(entrywise(matrix, scaled.high), entrywise(matrix, scaled.low))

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


def entries(X: Matrix) -> Array:
    return X.data if is_sparse(X) else X


def per_entry(X: Matrix, per_column: Array) -> Array:
    return np.repeat(per_column, np.diff(X.indptr)) if is_sparse(X) else per_column


def entrywise(X: Matrix, values: Array) -> Matrix:
    return with_entries(X, values) if is_sparse(X) else values
