"""The nuclear norm of a matrix of coefficients."""

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.penalties.base import Penalty


class Nuclear(Penalty):
    """The sum of the singular values of a vector that holds a matrix, row by row."""

    built_in = True
    degree = 1.0

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        return cp.normNuc(cp.reshape(beta, (self.rows, beta.size // self.rows), order="C"))

    def value(self, beta: Array) -> Values:
        return self._singular_values(beta).sum()

    def prox(self, v: Array, step: Values) -> Array:
        left, singular, right = np.linalg.svd(v.reshape(self.rows, -1), full_matrices=False)
        kept = singular > step
        return ((left[:, kept] * (singular[kept] - step)) @ right[kept]).ravel()

    def dual_norm(self, u: Array) -> Values:
        return self._singular_values(u)[0]

    def formula(self, beta: str) -> str:
        return f"‖{beta}‖_*"

    def _singular_values(self, beta: Array) -> Array:
        return np.linalg.svd(beta.reshape(self.rows, -1), compute_uv=False)

    def __repr__(self) -> str:
        return "NuclearNorm()"
