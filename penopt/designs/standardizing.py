"""Division of the columns by their standard deviations, without a copy of large data."""

import numpy as np

from penopt.base.arrays import Array, Matrix, Values, times
from penopt.base.immutable import cached
from penopt.designs.design import LARGEST_EXPLICIT, Design


def standardized(X: Matrix, shares: Values, centred: bool) -> tuple[Design, Array]:
    """Return the design with each column divided by its standard deviation, and those."""
    design = Design.build(X, shares, centred=True)
    deviations = design.root_mean_squares
    divisors = deviations if deviations.all() else np.where(deviations > 0, deviations, 1.0)
    if not centred:
        design = Design(X, shares)
    if design.entries > LARGEST_EXPLICIT:
        return Rescaled(design, divisors), deviations
    return design.copy().divide(divisors), deviations


class Rescaled(Design):
    """Another design over one divisor per column. The division happens inside each product."""

    def __init__(self, source: Design, divisors: Array) -> None:
        self._source, self._divisors = source, divisors
        self.shares, self.n, self.p = source.shares, source.n, source.p
        self.is_sparse, self.entries, self.gathered = source.is_sparse, source.entries, False

    def arranged(self, index: Array) -> Array:
        return self._source.arranged(index)

    def take(self, index: Array) -> Design:
        return self._source.take(index).divide(self._divisors[index])

    def combined(self, basis: Matrix) -> Design:
        return self._source.combined(times(basis, 1 / self._divisors[:, None]))

    def predict(self, coef: Array) -> Array:
        return self._source.predict(coef / self._divisors)

    def correlate(self, vector: Array) -> Array:
        products = self._source.correlate(vector)
        products /= self._divisors
        return products

    def gram(self, weights: Values) -> Array:
        product = self._source.gram(weights)
        product /= self._divisors
        product /= self._divisors[:, None]
        return product

    def kernel(self, weights: Values) -> Array:
        return self._source.kernel(weights / self._divisors**2)

    def explicit(self) -> tuple[Matrix, Array]:
        matrix, means = self._source.explicit()
        return times(matrix, 1 / self._divisors), means / self._divisors

    def stored_squares(self, weights: Array) -> Array:
        return self._source.stored_squares(weights) / self._divisors**2

    @property
    def means(self) -> Values:
        return self._source.means / self._divisors

    @cached
    def removed(self) -> Values:  # type: ignore[override]
        return self._source.removed / self._divisors

    @cached
    def offsets(self) -> Values:
        return self._source.offsets / self._divisors

    @cached
    def root_mean_squares(self) -> Array:
        return self._source.root_mean_squares / self._divisors

    @cached
    def spreads(self) -> Array:
        return self.root_mean_squares
