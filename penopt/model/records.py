"""What passes between solvers: the form asked for, and an answer with its multipliers."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from penopt.base.arrays import Array, Values
from penopt.base.errors import InputError
from penopt.base.validation import number


class Form(NamedTuple):
    """Which of the three problems is meant, and its strength or an array of strengths."""

    kind: Literal["lam", "r", "delta"]
    value: Values

    @classmethod
    def read(cls, lam: Any = None, r: Any = None, delta: Any = None) -> "Form":
        if (lam is None) + (r is None) + (delta is None) != 2:
            raise InputError(
                "Give exactly one strength: lam (penalized form), r (bound on the penalty) or "
                "delta (bound on the loss)."
            )
        if lam is not None:
            return cls("lam", number(lam, "lam"))
        if r is not None:
            return cls("r", number(r, "r", -math.inf))
        return cls("delta", number(delta, "delta", -math.inf))

    def each(self) -> list["Form"]:
        """Split an array of strengths into one form for each."""
        return [Form(self.kind, value) for value in self.value.tolist()]

    def __str__(self) -> str:
        return f"{self.kind} = {self.value:.10g}"


class Point(NamedTuple):
    """Predictions, the loss, its gradient θ in the predictions, and Zᵀθ."""

    eta: Array
    loss: Values
    theta: Array
    gradient: Array
    offset: Values = None  # meansᵀb, where it came without a pass over all columns


@dataclass
class Solution:
    """A solver's answer: coefficients, with the multipliers that are meant to prove them."""

    coef: Array
    intercept: Values = 0.0
    lam: Values = 0.0
    multipliers: list[Array] | None = None  # one per piece; None where the gradient decides
    theta: Array | None = None  # the subgradient of a non-smooth loss
    route: str = ""
    converged: bool = True  # the solver's own opinion
    refined: bool = False  # plain least squares, by iterative refinement
    point: Point | None = None
    certificate: Any = None
