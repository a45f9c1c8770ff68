"""Least-squares residuals to nearly twice the working precision, from ordinary BLAS products.

Each factor is cut into slices of so few bits that products of the leading slices, and their sums,
are exact in float64. Only the products of the small remainders are rounded.
"""

import numpy as np

from penopt.base.arrays import Array
from penopt.linalg.twofold import two_sum

_BLOCK_ENTRIES = 2**15  # the slices of one block of rows stay in the processor's cache


def power_of_two_above(values: Array) -> Array:
    """Return the least power of two above each size; scaling by it is exact."""
    return np.ldexp(1.0, np.frexp(values)[1])


def augmented_residuals(A: Array, B: Array, X: Array, R: Array) -> tuple[Array, Array]:
    """Return B − R − AX and AᵀR, for an A whose entries are at most 1 in size."""
    n, p = A.shape
    height = min(n, max(_BLOCK_ENTRIES // p, 32, X.shape[1]))
    bits = (52 - max(height, p).bit_length()) // 2
    x_slices = _slices(-X, power_of_two_above(np.abs(X).max(axis=0)), bits)
    r_size = power_of_two_above(np.abs(R).max(axis=0))
    misfit, high, low = np.empty_like(B), np.zeros_like(X), np.zeros_like(X)
    for start in range(0, n, height):
        rows = slice(start, start + height)
        block = _slices(A[rows], 1.0, bits)
        misfit[rows] = np.add(*_accumulate(B[rows], 0.0, [-R[rows], *_products(block, x_slices)]))
        terms = _products([part.T for part in block], _slices(R[rows], r_size, bits))
        high, low = _accumulate(high, low, terms)
    return misfit, high + low


def _slices(values: Array, size: Array | float, bits: int) -> list[Array]:
    """Cut values below ``size`` into two slices of ``bits`` bits and a remainder."""
    parts = []
    for level in (1, 2):
        shift = size * 1.5 * 2.0 ** (52 - level * bits)  # adding it rounds off the lower bits
        part = values + shift
        part -= shift
        parts.append(part)
        values = values - part
    return [*parts, values]


def _products(left: list[Array], right: list[Array]) -> list[Array]:
    """Return terms that sum to the product; all but the last and smallest are exact."""
    tail = right[1] + right[2]
    rest = left[0] @ right[2] + left[1] @ tail + left[2] @ (right[0] + tail)
    return [left[0] @ right[0], left[0] @ right[1], left[1] @ right[0], rest]


def _accumulate(high: Array, low: Array | float, terms: list[Array]) -> tuple[Array, Array]:
    """Add terms to high + low, keeping each addition's rounding error."""
    for term in terms:
        high, error = two_sum(high, term)
        low = low + error
    return high, np.asarray(low)
