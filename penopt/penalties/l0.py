"""The number of non-zero coefficients: best subset selection."""

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.errors import InputError
from penopt.base.registry import PENALTIES
from penopt.penalties.base import Penalty


@PENALTIES.add("l0", "count")
class L0(Penalty):
    """Ω(β) = the number of non-zero βⱼ. It is not convex; branch and bound solves it exactly.

    ``r=k`` asks for the best subset of at most k columns. Needs the squared loss, and no
    constraints.
    """

    built_in = True
    convex = False
    degree = 0.0

    def expr(self, beta: Expression) -> Expression:
        raise InputError("L0() is not convex, so it has no CVXPY model. Use solve().")

    def value(self, beta: Array) -> Values:
        return (np.asarray(beta) != 0).sum(axis=-1, dtype=float)

    def formula(self, beta: str) -> str:
        return f"‖{beta}‖₀"
