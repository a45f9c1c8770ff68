"""Minimum-norm least squares."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.arrays import EPS, Array


@dataclass(frozen=True)
class LeastSquares:
    coef: Array
    rank: int


def least_squares(A: Any, B: Any) -> LeastSquares:
    """Minimize ‖AX − B‖, and among the minimizers ‖X‖."""
    lengths = np.linalg.norm(A, axis=0)
    lengths[lengths == 0] = 1.0
    left, singular, right = np.linalg.svd(A / lengths, full_matrices=False)
    rank = int(np.count_nonzero(singular > 4 * EPS * max(A.shape) * singular[0]))
    inverse = (right[:rank] / lengths).T / singular[:rank]
    coef = inverse @ (B @ left[:, :rank])
    coef += inverse @ ((B - A @ coef) @ left[:, :rank])
    if rank < A.shape[1]:
        rows = np.linalg.qr((right[:rank] * lengths).T)[0]
        coef = rows @ (rows.T @ coef)
    return LeastSquares(coef, rank)
