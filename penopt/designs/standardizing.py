"""Division of the columns by their standard deviations, without a copy of large data."""

import numpy as np

from penopt.base.arrays import Array, Matrix, Values
from penopt.designs.design import Design


def standardized(X: Matrix, shares: Values, centred: bool) -> tuple[Design, Array]:
    """Return the design with each column divided by its standard deviation, and those."""
    design = Design.build(X, shares, centred=True)
    deviations = design.root_mean_squares
    divisors = deviations if deviations.all() else np.where(deviations > 0, deviations, 1.0)
    return (design if centred else Design(X, shares)).divided(divisors), deviations
