"""What a proof states."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.display import Displayed
from penopt.base.errors import NotConvergedError
from penopt.base.validation import finite_vector
from penopt.results.interval import Interval

FLOAT_DIGITS = 16


class NotProvedError(NotConvergedError):
    """The optimality conditions could not be verified in exact arithmetic."""


@dataclass(frozen=True, repr=False, eq=False)
class Proof(Displayed):
    """Enclosures of one exact solution, which solves the problem both at ``lam`` and at ``r``.

    Attributes
    ----------
    lower, upper : ndarray
        The coefficients lie between these floats.
    intercept, lam, r, loss : Interval
        They hold b₀, a multiplier λ, and Ω and L at the solution.
    unique : bool or None
        Whether nothing else solves the form that was asked for; None if undecided.
    decimal : tuple of str
        The coefficients to ``digits`` digits, off by less than one unit in the last. An exact
        zero is "0". One that is only known to be below 1e-300, say, is "0e-300".
    intercept_decimal : str
    digits : int
    guarantee : str
        "global", or "local" for the minimum over one sign pattern of a non-convex objective.
    """

    lower: Array
    upper: Array
    intercept: Interval
    lam: Interval
    r: Interval
    loss: Interval
    unique: bool | None
    decimal: tuple[str, ...]
    intercept_decimal: str
    digits: int
    guarantee: str = "global"

    def correct_digits(self, coef: Any) -> int:
        """Return a d ≤ 16 such that no entry is off by over 10⁻ᵈ of the largest exact one.

        Parameters
        ----------
        coef : array_like of shape (p,)
        """
        coef = finite_vector(coef, "coef", len(self.lower), "column of X")
        error = np.maximum(coef - self.lower, self.upper - coef).max()
        size = np.maximum(self.lower, -self.upper).max()
        return sum(bool(error <= size / 10**d) for d in range(1, FLOAT_DIGITS + 1))

    def __repr__(self) -> str:
        which = {True: "the only solution", False: "one of many solutions", None: "a solution"}
        what = which[self.unique] if self.guarantee == "global" else "a sign pattern's minimum"
        pair = f"lam = {self.lam.lo:.10g}, r = {self.r.hi:.10g}"
        return f"Proved to {self.digits} digits: {what} at {pair}"
