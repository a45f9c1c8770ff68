"""A design that is known only by its products."""

import numpy as np

from penopt.base.arrays import Array, Matrix, Values
from penopt.base.coupling import Coupling, bent
from penopt.base.errors import InputError
from penopt.base.immutable import cached
from penopt.designs.design import Design
from penopt.linalg.operators import LARGEST_BUILT

_ROUNDING_MARGIN = 8.0


class Products(Design):
    """Its columns' sizes are estimates, and the rounding of a product is taken from its norm."""

    has_matrix = False

    def take(self, index: Array) -> Design:
        return Products(self.matrix[:, index], self.shares, implicit=self.implicit)

    def combined(self, basis: Matrix) -> Design:
        return Products(self.matrix @ basis, self.shares, implicit=self.implicit)

    def gram(self, weights: Values, coupling: Coupling | None = None) -> Array:
        columns = (self.predict(unit) for unit in np.eye(self.p))
        return np.array([self.correlate(bent(weights, coupling, own)) for own in columns])

    def explicit(self) -> tuple[Matrix, Array]:
        raise needs_matrix()

    def term_sizes(self, coef: Array, magnitudes: Array) -> Values:
        return self.matrix.norm * np.linalg.norm(coef, axis=-1) * np.sqrt(np.max(self.shares))

    def own_terms(self, coef: Array, magnitudes: Array) -> Values:
        return self.term_sizes(coef, magnitudes) * magnitudes[0] / self.spreads[0]

    @cached
    def root_mean_squares(self) -> Array:
        def centre(vector: Array) -> Array:
            return vector - self.shares * vector.sum() if self.implicit else vector

        sizes = np.sqrt(self.matrix.column_squares(self.shares, centre))
        return np.where(sizes > 0, sizes, sizes.max() or 1.0)

    @cached
    def spreads(self) -> Array:
        return self.root_mean_squares

    @cached
    def rounding_share(self) -> float:  # type: ignore[override]
        return _ROUNDING_MARGIN * self.matrix.norm * np.max(self.shares) / self.spreads.mean()

    offsets = 0.0


def needs_matrix() -> InputError:
    return InputError(
        f"This needs the entries of a linear operator, which are formed only up to "
        f"{LARGEST_BUILT:,} of them. Pass a matrix, sparse if it can be, or try a smaller version "
        "of the problem."
    )
