"""The design matrix as solvers see it: centred and scaled, dense or sparse."""

import numpy as np

from penopt.arrays import Array, Matrix, Values, column, dense, is_sparse, pick, side_by_side, times
from penopt.immutable import cached

_LARGEST_EXPLICIT = 100_000  # entries; above it a centred copy costs more than it saves
_SAMPLED_ROWS = 16
_LARGEST_IMPLICIT_MEAN = 100.0  # in standard deviations; the product loses that many roundings


class Design:
    """Z = (X − 1·meansᵀ) / scale, with means under the row shares (which sum to 1).

    ``matrix`` is X / scale less ``removed`` from each column. If ``implicit``, the rest of the
    centring is a projection applied inside each product, so sparse data stays sparse and large
    data is not copied.
    """

    def __init__(
        self, matrix: Matrix, shares: Values, removed: Values = 0.0, implicit: bool = False
    ) -> None:
        self.matrix = matrix
        self.shares = shares
        self.removed = removed
        self.implicit = implicit
        self.n, self.p = matrix.shape

    @classmethod
    def build(cls, X: Matrix, shares: Values, centred: bool) -> "Design":
        """Wrap X, which is never written to."""
        design = cls(X, shares, implicit=centred)
        if not centred:
            return design
        if is_sparse(X) or X.size <= _LARGEST_EXPLICIT:
            return design.centred()
        cancels = np.abs(X[0]) > _LARGEST_IMPLICIT_MEAN * design.spreads
        return design.centred() if cancels.any() else design

    def centred(self) -> "Design":
        """Centre a copy. Subtracting a row first is exact for huge means and constant columns."""
        if is_sparse(self.matrix):
            matrix, counts = self.matrix.copy(), np.diff(self.matrix.indptr)
            full = counts == self.n
            first = np.zeros(self.p)
            first[full] = matrix.data[matrix.indptr[:-1][full]]
            if full.any():
                matrix.data -= np.repeat(first, counts)
            return Design(matrix, self.shares, self.removed + first, implicit=True)
        matrix = self.matrix - self.matrix[0]
        means = self._row_shares @ matrix
        matrix -= means
        return Design(matrix, self.shares, self.removed + self.matrix[0] + means)

    @classmethod
    def standardized(cls, X: Matrix, shares: Values, centred: bool) -> tuple["Design", Array]:
        """Return the design with each column divided by its standard deviation, and those."""
        design = cls(X, shares).centred()
        deviations = design.root_mean_squares
        factors = 1 / np.where(deviations > 0, deviations, 1.0)
        if not centred:
            del design
            return cls(times(X, factors), shares), deviations
        if is_sparse(X):
            design.matrix = times(design.matrix, factors)
        else:
            design.matrix *= factors
        return cls(design.matrix, shares, design.removed * factors, design.implicit), deviations

    def take(self, index: Array) -> "Design":
        """Return the design of some columns."""
        by_rows = not is_sparse(self.matrix) and self.matrix.flags.c_contiguous
        block = self.matrix.take(index, axis=1) if by_rows else self.matrix[:, index]
        part = Design(block, self.shares, pick(self.removed, index), self.implicit)
        if self.implicit and not is_sparse(block):
            means = part.implicit_means
            block -= means
            return Design(block, self.shares, part.removed + means)
        return part

    def joined(self, other: "Design") -> "Design":
        removed = np.concatenate([part.removed + np.zeros(part.p) for part in (self, other)])
        matrix = side_by_side([self.matrix, other.matrix])
        return Design(matrix, self.shares, removed, self.implicit)

    def predict(self, coef: Array) -> Array:
        """Return Z·coef, for one vector or for each row of a stack."""
        fitted = (self.matrix @ coef.T).T
        return fitted - column(fitted @ self._row_shares) if self.implicit else fitted

    def along(self, directions: Array) -> Array:
        """Return Z·directions, with zeros for a direction whose image is only rounding."""
        images = self.predict(directions.T).T
        return images * (np.abs(images).max(axis=0) > 1e-13 * (self.spreads @ np.abs(directions)))

    def correlate(self, vector: Array) -> Array:
        """Return Zᵀ·vector, for one vector or for each row of a stack."""
        if self.implicit:
            vector = vector - self.shares * column(vector.sum(axis=-1))
        return (self._transposed @ vector.T).T if is_sparse(self.matrix) else vector @ self.matrix

    def gram(self, weights: Values, other: "Design | None" = None) -> Array:
        """Return Zᵀ diag(weights) Z, or the product with another design's columns on the right."""
        right = self if other is None else other
        if not isinstance(weights, np.ndarray):
            product = dense(self.matrix.T @ right.matrix)
            product *= weights
        elif other is None:
            rooted = times(self.matrix, np.sqrt(weights)[:, None])
            product = dense(rooted.T @ rooted)
        else:
            product = dense(self.matrix.T @ times(right.matrix, weights[:, None]))
        if self.implicit:
            weights = weights + np.zeros(self.n)
            product -= np.outer(self.implicit_means, weights @ right.matrix)
            product -= np.outer(self.correlate(weights), right.implicit_means)
        return product

    def kernel(self, weights: Values) -> Array:
        """Return Z diag(weights) Zᵀ, with one row and column per row of Z."""
        if isinstance(weights, np.ndarray):
            rooted = times(self.matrix, np.sqrt(weights))
            product = dense(rooted @ rooted.T)
        else:
            product = weights * dense(self.matrix @ self.matrix.T)
        if self.implicit:
            product -= self._row_shares @ product
            product -= (product @ self._row_shares)[:, None]
        return product

    def explicit(self) -> tuple[Matrix, Array]:
        """Return a matrix M and the means m with Z = M − 1·mᵀ. Only sparse data has m ≠ 0."""
        if self.implicit and is_sparse(self.matrix):
            return self.matrix, self.implicit_means
        return (self.centred() if self.implicit else self).matrix, np.zeros(self.p)

    @property
    def means(self) -> Values:
        """The column means of X / scale, by which the intercept of X differs from that of Z."""
        return self.removed + self.implicit_means if self.implicit else self.removed

    @cached
    def implicit_means(self) -> Array:
        return self._row_shares @ self.matrix

    @cached
    def root_mean_squares(self) -> Array:
        """The size of each column of Z, which is its standard deviation if Z is centred."""
        if not is_sparse(self.matrix):
            matrix = self.explicit()[0]
            if isinstance(self.shares, np.ndarray):
                return np.sqrt(np.einsum("i,ij,ij->j", self.shares, matrix, matrix))
            return np.sqrt(np.einsum("ij,ij->j", matrix, matrix) * self.shares)
        squares = self._row_shares @ self.matrix.power(2)
        return np.sqrt(np.maximum(squares - self.implicit * self.implicit_means**2, 0.0))

    @cached
    def spreads(self) -> Array:
        """The rough size of each column of Z; large dense data is sampled."""
        if is_sparse(self.matrix) or self.matrix.size <= _LARGEST_EXPLICIT:
            return self.root_mean_squares
        sample = self.matrix[:: max(1, self.n // _SAMPLED_ROWS)]
        sample = sample - sample[0] if self.implicit else sample
        spreads = np.sqrt(np.einsum("ij,ij->j", sample, sample) / (len(sample) << self.implicit))
        missed = np.flatnonzero(spreads == 0)
        if missed.size:
            part = Design(self.matrix[:, missed], self.shares, implicit=self.implicit)
            spreads[missed] = part.root_mean_squares
        return spreads

    @property
    def entries(self) -> int:
        """How many numbers one product reads."""
        return self.matrix.size

    @cached
    def _row_shares(self) -> Array:
        return self.shares + np.zeros(self.n)

    @cached
    def _transposed(self) -> Matrix:
        return self.matrix.T
