"""The design matrix as solvers see it: centred and scaled, dense or sparse."""

import copy

import numpy as np

from penopt.base.arrays import (
    Array,
    Matrix,
    Values,
    column,
    dense,
    is_sparse,
    pick,
    side_by_side,
    times,
    with_entries,
)
from penopt.base.coupling import Coupling
from penopt.base.immutable import cached
from penopt.designs.column_sizes import root_mean_squares

LARGEST_EXPLICIT = 100_000  # entries; above it a centred copy costs more than it saves
_SAMPLED_ROWS = 16
_SAMPLE_MARGIN = 1e4
_LARGEST_IMPLICIT_MEAN = 100.0  # in standard deviations; the product loses that many roundings


class Design:
    """Z = (X − 1·meansᵀ) / scale, with means under the row shares (which sum to 1).

    ``matrix`` is X / scale less ``removed`` from each column. If ``implicit``, the rest of the
    centring is a projection applied inside each product, so sparse data stays sparse and large
    data is not copied. For the same reason, the division by any ``divisors`` is still to be
    applied to ``matrix``, inside each product.
    """

    responses = levels = 1  # and so one intercept; `Responses` has more
    contrasts = False
    has_matrix = True
    rounding_share = 1.0  # of the rounding that a product with dense columns of these sizes has

    def __init__(
        self, matrix: Matrix, shares: Values, removed: Values = 0.0, implicit: bool = False
    ) -> None:
        self.matrix = matrix
        self.shares = shares
        self.removed = removed
        self.implicit = implicit
        self.divisors: Array | None = None
        self.n, self.p = matrix.shape
        self.is_sparse = is_sparse(matrix)
        self.entries: int = matrix.size  # how many numbers one product reads
        self.gathered = False  # a copy of some columns, as opposed to all of the caller's data

    @classmethod
    def build(cls, X: Matrix, shares: Values, centred: bool) -> "Design":
        """Wrap X, which is never written to."""
        design = cls(X, shares, implicit=centred)
        if not centred:
            return design
        if is_sparse(X) or X.size <= LARGEST_EXPLICIT:
            return design.centred()
        return design.centred() if design._has_huge_means() else design

    def centred(self) -> "Design":
        """Centre a copy. Subtracting a row first is exact for huge means and constant columns."""
        if self.is_sparse:
            matrix, counts = self.matrix, np.diff(self.matrix.indptr)
            first: Values = 0.0
            if (full := counts == self.n).any():
                first = np.zeros(self.p)
                first[full] = matrix.data[matrix.indptr[:-1][full]]
                matrix = with_entries(matrix, matrix.data - np.repeat(first, counts))
            return Design(matrix, self.shares, self.removed + first, implicit=True)
        matrix = self.matrix - self.matrix[0]
        means = self._row_shares @ matrix
        matrix -= means
        return Design(matrix, self.shares, self.removed + self.matrix[0] + means)

    def divided(self, divisors: Array) -> "Design":
        """Return the design with its columns divided, which must not have been done before."""
        if self.entries <= LARGEST_EXPLICIT:
            small = Design(self.matrix * 1.0, self.shares, self.removed, self.implicit)
            return small._divide(divisors)
        large = copy.copy(self)  # keeps the means, which took a pass over the data
        large.divisors, large.removed = divisors, self.removed / divisors
        large.root_mean_squares = large.spreads = self.root_mean_squares / divisors
        vars(large).pop("offsets", None)
        return large

    def _divide(self, divisors: Array) -> "Design":
        """Divide the columns in place, and return the design. It must be a fresh copy."""
        if self.is_sparse:
            self.matrix.data /= np.repeat(divisors, np.diff(self.matrix.indptr))
        else:
            self.matrix /= divisors
        self.removed = self.removed / divisors
        return self

    def arranged(self, index: Array) -> Array:
        """Order columns for fast products: the processor predicts loops of equal length."""
        if not self.is_sparse:
            return index
        starts = self.matrix.indptr
        return index[(starts[index + 1] - starts[index]).argsort(kind="stable")]

    def take(self, index: Array) -> "Design":
        """Return the design of some columns."""
        by_rows = not self.is_sparse and self.matrix.flags.c_contiguous
        block = self.matrix.take(index, axis=1) if by_rows else self.matrix[:, index]
        part = self._part(block, 0.0, self.implicit and self.is_sparse)
        if self.implicit and not self.is_sparse:
            part.removed = self._row_shares @ block
            block -= part.removed
        if self.divisors is not None:
            part._divide(self.divisors[index])
        part.removed = part.removed + pick(self.removed, index)
        return part

    def combined(self, basis: Matrix) -> "Design":
        """Return the design Z·basis, for products only: it does not know its means."""
        if self.divisors is not None:
            basis = times(basis, 1 / self.divisors[:, None])
        return Design(self.matrix @ basis, self.shares, implicit=self.implicit)

    def joined(self, other: "Design") -> "Design":
        removed = self.removed
        if isinstance(removed, np.ndarray):
            removed = np.concatenate([removed, other.removed])
        return self._part(side_by_side([self.matrix, other.matrix]), removed, self.implicit)

    def predict(self, coef: Array) -> Array:
        """Return Z·coef, for one vector or for each row of a stack."""
        if self.divisors is not None:
            coef = coef / self.divisors
        fitted = self.matrix @ coef if coef.ndim == 1 else coef @ self._transposed
        return fitted - column(fitted @ self._row_shares) if self.implicit else fitted

    def along(self, directions: Array) -> Array:
        """Return Z·directions, with zeros for a direction whose image is only rounding."""
        images = self.predict(directions.T).T
        return images * (np.abs(images).max(axis=0) > 1e-13 * (self.spreads @ np.abs(directions)))

    def correlate(self, vector: Array) -> Array:
        """Return Zᵀ·vector, for one vector or for each row of a stack."""
        if self.implicit:
            vector = vector - self.shares * column(vector.sum(axis=-1))
        products = (self._transposed @ vector.T).T if self.is_sparse else vector @ self.matrix
        if self.divisors is not None:
            products /= self.divisors
        return products

    def normal(self, weights: Values, coef: Array) -> Array:
        """Return Zᵀ diag(weights) Z·coef, where the weights are a multiple of the shares."""
        return self.correlate(weights * self.predict(coef))

    def gram(self, weights: Values, coupling: Coupling | None = None) -> Array:
        """Return Zᵀ(diag(weights) − AᵀA)Z, where A is the coupling."""
        gram = self.cross(weights, self)
        if coupling is not None:
            matrix, means = self.explicit()
            mixed = coupling.of(dense(matrix) - means if means.any() else matrix)
            gram -= mixed.T @ mixed
        return gram

    @property
    def base(self) -> "Design":
        """The design of one response."""
        return self

    def like(self, base: "Design") -> "Design":
        """Return the design with another `base`."""
        return base

    def flat(self, table: Array) -> Array:
        """Return one vector of coefficients, from a row of them for each response."""
        return table[0]

    def constants(self, levels: Values) -> Values:
        """Return the predictions that the solvers' intercepts make."""
        return levels

    def totals(self, vector: Array) -> Values:
        """The adjoint of `constants`."""
        return vector.sum(axis=-1)

    def indicators(self) -> Array:
        """Return the matrix of `constants`."""
        return (self.constants(np.eye(self.levels)) + np.zeros((self.levels, self.n))).T

    def intercepts(self, levels: Values) -> Values:
        """Return the intercept of each response."""
        return levels

    def as_level(self, values: Array) -> Values:
        """Return a vector of intercepts as a number, if there is one response."""
        return float(values.sum()) if self.responses == 1 else values

    def mean_predictions(self, coef: Array) -> Values:
        return coef @ self.means

    def term_sizes(self, coef: Array, magnitudes: Array) -> Values:
        """Return the root mean square, over rows, of the summed sizes of a prediction's terms."""
        return np.abs(coef) @ magnitudes

    def own_terms(self, coef: Array, magnitudes: Array) -> Values:
        """Return Σ magnitudes·|coef| over the response of each coefficient."""
        return magnitudes.dot(np.abs(coef))

    def cross(self, weights: Values, right: "Design") -> Array:
        """Return Zᵀ diag(weights) times the columns of another design."""
        if not isinstance(weights, np.ndarray):
            product = dense(self.matrix.T @ right.matrix)
            product *= weights
        elif right is self:
            rooted = times(self.matrix, np.sqrt(weights)[:, None])
            product = dense(rooted.T @ rooted)
        else:
            product = dense(self.matrix.T @ times(right.matrix, weights[:, None]))
        if self.implicit:
            weights = weights + np.zeros(self.n)
            product -= np.outer(self._implicit_means, weights @ right.matrix)
        if self.divisors is not None:
            product /= self.divisors[:, None]
        if self.implicit:
            product -= np.outer(self.correlate(weights), right._implicit_means)
        if right.divisors is not None:
            product /= right.divisors
        return product

    def kernel(self, weights: Values) -> Array:
        """Return Z diag(weights) Zᵀ, with one row and column per row of Z."""
        weights = self._divided(weights, 2)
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
        if self.implicit and self.is_sparse:
            matrix, means = self.matrix, self._divided(self._implicit_means)
        else:
            matrix, means = (self.centred() if self.implicit else self).matrix, np.zeros(self.p)
        return matrix if self.divisors is None else times(matrix, 1 / self.divisors), means

    @property
    def means(self) -> Values:
        """The column means of X / scale, by which the intercept of X differs from that of Z."""
        return self.removed + self._divided(self._implicit_means) if self.implicit else self.removed

    @cached
    def offsets(self) -> Values:
        """The rough size of the means that each product cancels."""
        if not self.implicit:
            return 0.0
        return self._divided(np.abs(self._implicit_means if self.is_sparse else self.matrix[0]))

    @cached
    def root_mean_squares(self) -> Array:
        """The size of each column of Z, which is its standard deviation if Z is centred."""
        means = self._implicit_means if self.implicit else None
        return root_mean_squares(self.matrix, self.shares, means)

    def stored_squares(self, weights: Array) -> Array:
        """Return the weighted sum of squares of each column, before any implicit centring."""
        return self._divided(root_mean_squares(self.matrix, weights) ** 2, 2)

    @cached
    def spreads(self) -> Array:
        """The rough size of each column of Z; large dense data is sampled."""
        if self.is_sparse or self.gathered or self.entries <= LARGEST_EXPLICIT:
            return self.root_mean_squares
        sample = self.matrix[:: max(1, self.n // _SAMPLED_ROWS)]
        sample = sample - sample[0] if self.implicit else sample
        spreads = root_mean_squares(sample, 1 / (len(sample) << self.implicit))
        missed = np.flatnonzero(spreads == 0)
        if 4 * missed.size > self.p:
            return self.root_mean_squares
        if missed.size:
            spreads[missed] = self.take(missed).root_mean_squares
        return spreads

    @cached
    def size_limit(self) -> float:
        """A size far above that of any column as it is stored; dense data is sampled."""
        entries = self.matrix.data if self.is_sparse else self.matrix[:_SAMPLED_ROWS]
        largest = max(entries.max(initial=0.0), -entries.min(initial=0.0)) or np.inf
        least = 1.0 if self.divisors is None else self.divisors.min()
        return float(_SAMPLE_MARGIN * largest / least)

    @cached
    def single(self) -> "Design | Single":
        """A stand-in for products good to seven digits. Only a part is worth a further copy."""
        return Single(self) if self.gathered and not self.is_sparse else self

    def _has_huge_means(self) -> bool:
        """Tell whether some column's mean is so large that implicit centring would cost digits."""
        rows = self.matrix[:3].copy()
        least = np.abs(rows[0]) / _LARGEST_IMPLICIT_MEAN
        # Two more rows clear nearly all columns; the rest are measured, an eighth at a time.
        suspects, step = np.flatnonzero(4 * least > np.ptp(rows, axis=0)), 1 + self.p // 8
        batches = (suspects[k : k + step] for k in range(0, len(suspects), step))
        return any((least[some] > self.take(some).root_mean_squares).any() for some in batches)

    def _divided(self, per_column: Values, power: int = 1) -> Values:
        return per_column if self.divisors is None else per_column / self.divisors**power

    def _part(self, matrix: Matrix, removed: Values, implicit: bool) -> "Design":
        part = Design(matrix, self.shares, removed, implicit)
        part.gathered = True
        return part

    @cached
    def _implicit_means(self) -> Array:
        return self._row_shares @ self.matrix

    @cached
    def _row_shares(self) -> Array:
        return self.shares + np.zeros(self.n)

    @cached
    def _transposed(self) -> Matrix:
        return self.matrix.T


class Single:
    """Dense columns in single precision. They and each vector are scaled, so nothing overflows."""

    def __init__(self, design: Design) -> None:
        sizes, self.n, self.p = design.root_mean_squares, design.n, design.p
        self._sizes = np.where(sizes > 0, sizes, 1.0)
        self._matrix = np.empty_like(design.matrix, dtype=np.float32)
        np.multiply(design.matrix, 1 / self._sizes, out=self._matrix, casting="same_kind")

    def predict(self, coef: Array) -> Array:
        return _single_product(self._matrix, (coef * self._sizes).T).T

    def correlate(self, vector: Array) -> Array:
        return _single_product(self._matrix.T, vector.T).T * self._sizes


def _single_product(matrix: Array, vector: Array) -> Array:
    unit = np.abs(vector).max() or np.float64(1.0)
    return unit * (matrix @ (vector / unit).astype(np.float32))
