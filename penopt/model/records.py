"""What passes between solvers: the form asked for, and an answer with its multipliers."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from penopt.base.arrays import Array, Values, largest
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

    def objective(self, loss: float, penalty: float) -> float:
        """Return what this form minimizes. At an infinite λ that is the loss."""
        if self.kind == "delta":
            return penalty
        return (
            loss + self.value * penalty
            if self.kind == "lam" and 0 < self.value < math.inf
            else loss
        )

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


class Stored(NamedTuple):
    """The very numbers that a user is given, or gives, in the data's units."""

    coef: Array
    intercept: Values


class Bound(NamedTuple):
    """What a dual point proves: (L − inf L) + lam·Ω is nowhere below ``value``."""

    lam: Values
    value: Values
    kkt: Values
    sharp: bool = True  # False if a more careful solve would gain digits in the coefficients
    rounding: float = 0.0  # what has been taken off the value
    guarantee: str = "global"


class Measured(NamedTuple):
    """L, L − inf L and Ω at a point, with the rounding errors of the last two."""

    loss: Values
    excess: Values
    penalty: Values
    loss_rounding: Values
    penalty_rounding: Values
    violation: float = 0.0
    resolution: tuple[float, float] | None = None  # what rounding the point does to L and to Ω

    @property
    def penalty_resolution(self) -> float:
        return self.penalty_rounding + (self.resolution[1] if self.resolution else 0.0)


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
    stable: bool = False  # found by a method that no squared condition number has cost digits
    stored: Stored | None = None  # where it has been rounded to the data's units already
    penalty: float | None = None  # Ω, where it came with the inner variables that attain it
    bound: Bound | None = None
    measured: Measured | None = None
    point: Point | None = None
    certificate: Any = None

    @property
    def level(self) -> float:
        """The size of the intercept, or of the largest."""
        return largest(self.intercept)

    def changed(self, **changes: Any) -> "Solution":
        """Return another point with the same multipliers, of which nothing is known yet."""
        forgotten: dict[str, Any] = dict.fromkeys(
            ("stored", "penalty", "bound", "measured", "point", "certificate")
        )
        return replace(self, **(forgotten | changes))
