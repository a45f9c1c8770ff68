"""What a dual point may still lack of Σ Aₖᵀvₖ = 0, and what that costs the bound."""

from collections.abc import Callable

import numpy as np

from penopt.base.arrays import TINY, Array
from penopt.base.tolerances import FEW_ROUNDINGS, rank_tolerance

# A dependent column may repeat this many others, each with its own rounding.
_DEPENDENT_ROUNDING = 16 * FEW_ROUNDINGS
NEGLIGIBLE = 1e-14  # a relative price that no tolerance notices


def price(residual: Array, terms: Array, rows: int, independent: Array | None = None) -> float:
    """Return the share of the objective that a residual of these ``terms`` could hide.

    By the rank rule, no column or combination of columns moves its predictions by less than
    `rank_tolerance` of its terms. So the residual is magnified by at most the inverse of that.
    Columns that the rule calls dependent need only agree to the rounding of the data.
    """
    shares = np.abs(residual) / np.maximum(terms, TINY)
    if independent is not None:
        if shares[~independent].max(initial=0.0) > _DEPENDENT_ROUNDING:
            return np.inf
        shares = shares[independent]
    return float(np.linalg.norm(shares) / rank_tolerance((rows, len(terms))))


def least_price(
    residual: Array, terms: Array, rows: int, independent: Callable[[], Array]
) -> float:
    """Decide the rank only if that could matter."""
    plain = price(residual, terms, rows)
    return plain if plain <= NEGLIGIBLE else min(plain, price(residual, terms, rows, independent()))
