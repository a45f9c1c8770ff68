"""The constants that affect a verdict. Those that only steer a solver are named where used."""

import math

from penopt.base.arrays import EPS

# A relative duality gap. It leaves six digits between the promise and the rounding of the sums.
DEFAULT_TOLERANCE = 1e-10

# The largest relative gap of a fit that float64 cannot represent any better.
WORST_GAP = 1e-6

# Residuals under this share of y make a fit nearly exact. The rounding of its predictions is then
# 1e-7 of the residuals, so the loss at this level stands in as the gap's denominator.
NEARLY_EXACT = 1e-9

# The KKT residual of a fit may be this many times ``tol``. The gap is quadratic in the
# coefficients' error and the KKT residual linear, so this is what pins the coefficients.
KKT_FACTOR = 100.0

# The share of the predictions' size that joins the residuals' in the KKT residual's denominator.
# A hundred roundings of the predictions then show as 2e-10 at most.
PREDICTION_SHARE = 1e-4

# How many roundings of its terms a short formula may be off by.
FEW_ROUNDINGS = 4 * EPS

# The relative error of a value that SCS has minimized over inner variables to 1e-13.
CONIC_ROUNDING = 1e-12

# Relative to their own size, two numbers this close are tied: a multiplier is at its limit, or a
# row at its kink. It is ten times finer than the default gap.
TIE = 1e-11

# How many roundings of its gradient a fit may be from stationary, and still have all its digits.
STATIONARY = 300

# The move of a prediction within which the curvature of a built-in likelihood at most halves.
LONGEST_MOVE = 0.5


def sum_rounding(count: int) -> float:
    """Return the error of a sum of products, relative to the sum of their sizes.

    Each of the additions errs by at most ε/2, and the errors add up like a random walk. Four more
    roundings cover the forming of the terms.
    """
    return (4 + math.sqrt(count)) * EPS / 2


def rank_tolerance(shape: tuple[int, ...]) -> float:
    """Return the share of the largest singular value that rounding alone can produce."""
    return 4 * EPS * max(shape)
