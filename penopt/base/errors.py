"""The exceptions that penopt raises."""

from typing import Any


class PenoptError(Exception):
    """Base class of every error that penopt raises on purpose."""


class InputError(PenoptError, ValueError):
    """An argument or the data cannot be used. The message gives the cause and the remedy."""


class InfeasibleError(PenoptError):
    """No coefficients satisfy the constraints, the radius ``r`` or the loss bound ``delta``."""


class ImpossibleLimit(InputError, InfeasibleError):
    """A negative radius, or bounds that cross: a mistake in the input and an empty feasible set."""


class UnboundedError(PenoptError):
    """The objective has no minimizer."""


class NotConvergedError(PenoptError):
    """No solver produced a certified answer.

    Attributes
    ----------
    fit : Fit or None
        The best uncertified fit, where there is one.
    """

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit
