"""A penalty from one CVXPY expression."""

from collections.abc import Callable

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.errors import InputError
from penopt.penalties.base import Penalty


class Custom(Penalty):
    """Any convex penalty, Ω(β) = expr(β).

    Parameters
    ----------
    expr : callable
        Maps the CVXPY variable to a scalar convex expression, or to a pair (expression,
        constraints). Variables that it creates are minimized over.
    prox : callable, optional
        ``prox(v, step)`` minimizes step·Ω(z) + ½‖z − v‖². It makes solves fast. Answers are
        still certified against ``expr``, so a wrong prox cannot give a wrong fit.
    """

    def __init__(
        self,
        expr: Callable[[Expression], Expression],
        prox: Callable[[Array, float], Array] | None = None,
    ) -> None:
        if not callable(expr):
            raise InputError(
                "expr must be a function of the coefficients, such as lambda b: cvxpy.norm1(b)."
            )
        if prox is not None and not callable(prox):
            raise InputError(f"prox must be a function prox(v, step), not {prox!r}.")
        self._expr, self._prox = expr, prox

    def expr(self, beta: Expression) -> Expression:
        return self._expr(beta)

    def prox(self, v: Array, step: Values) -> Array:
        if self._prox is None:
            return super().prox(v, step)
        return np.asarray(self._prox(v, step), dtype=float)

    def provides(self, method: str) -> bool:
        if method == "prox" and type(self).prox is Custom.prox:
            return self._prox is not None
        return super().provides(method)

    def formula(self, beta: str) -> str:
        return f"expr({beta})"

    def __repr__(self) -> str:
        return "Custom(expr)" if self._prox is None else "Custom(expr, prox)"
