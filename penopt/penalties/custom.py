"""A penalty from one CVXPY expression, or from its value and its prox."""

from collections.abc import Callable

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.errors import InputError
from penopt.base.validation import flag
from penopt.penalties.base import Penalty


class Custom(Penalty):
    """Any convex penalty, Ω(β) = expr(β), or a non-convex one, Ω(β) = value(β).

    Parameters
    ----------
    expr : callable
        Maps the CVXPY variable to a scalar convex expression, or to a pair (expression,
        constraints). Variables that it creates are minimized over.
    prox : callable, optional
        ``prox(v, step)`` minimizes step·Ω(z) + ½‖z − v‖². It makes solves fast. Answers are
        still certified against ``expr``, so a wrong prox cannot give a wrong fit.
    value : callable, optional
        Maps an array of coefficients to Ω, in place of ``expr``, if ``convex`` is False.
    convex : bool
        If False, ``value`` and ``prox`` are both needed, only ``lam`` applies, and a fit is a
        stationary point of L + λ·Ω.
    """

    _value: Callable[[Array], float] | None = None

    def __init__(
        self,
        expr: Callable[[Expression], Expression] | None = None,
        prox: Callable[[Array, float], Array] | None = None,
        value: Callable[[Array], float] | None = None,
        convex: bool = True,
    ) -> None:
        self.convex = flag(convex, "convex")
        if not convex and not (expr is None and callable(value) and callable(prox)):
            raise InputError(
                "With convex=False, give the functions value(beta) and prox(v, step), and no expr."
            )
        if convex and value is not None:
            raise InputError(
                "A convex penalty is certified against expr, and takes no value. If it has no "
                "expression, use Custom(value=..., prox=..., convex=False)."
            )
        if convex and not callable(expr):
            raise InputError(
                "expr must be a function of the coefficients, such as lambda b: cvxpy.norm1(b)."
            )
        if prox is not None and not callable(prox):
            raise InputError(f"prox must be a function prox(v, step), not {prox!r}.")
        self._expr, self._prox, self._value = expr, prox, value

    def expr(self, beta: Expression) -> Expression:
        if self._expr is None:
            raise InputError(f"{self!r} is not convex, so it has no CVXPY model. Use solve().")
        return self._expr(beta)

    def value(self, beta: Array) -> Values:
        if self._value is None:
            return super().value(beta)
        if np.size(value := self._value(np.array(beta, dtype=float))) != 1 or value is None:
            raise InputError(f"value must return one number, not {value!r:.60}.")
        return float(np.ravel(value)[0])

    def prox(self, v: Array, step: Values) -> Array:
        if self._prox is None:
            return super().prox(v, step)
        return np.asarray(self._prox(v, step), dtype=float)

    def provides(self, method: str) -> bool:
        if method == "prox" and type(self).prox is Custom.prox:
            return self._prox is not None
        if method == "value" and type(self).value is Custom.value:
            return self._value is not None
        return super().provides(method)

    def formula(self, beta: str) -> str:
        return f"expr({beta})" if self.convex else f"value({beta})"

    def __repr__(self) -> str:
        if not self.convex:
            return "Custom(value, prox, convex=False)"
        return "Custom(expr)" if self._prox is None else "Custom(expr, prox)"
