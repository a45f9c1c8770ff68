"""The state of one call into penopt: its tolerance, its clock and what its solvers remember."""

import copy
import math
import time
from typing import Any

from penopt.base.tolerances import DEFAULT_TOLERANCE
from penopt.base.validation import number, positive


class OutOfTime(Exception):
    """Raised inside a solver; the route turns it into a NotConvergedError."""


class Run:
    """Created anew for each public call, so no result depends on another call or thread."""

    def __init__(self, tol: float = DEFAULT_TOLERANCE, time_limit: float | None = None) -> None:
        self.tol = number(positive(tol, "tol"), "tol", 0.0, 1.0)
        self.time_limit = math.inf if time_limit is None else positive(time_limit, "time_limit")
        self._deadline = time.monotonic() + self.time_limit
        self._forget()

    def _forget(self) -> None:
        self.cone_programs: dict[Any, Any] = {}  # by atom; each keeps its factorization
        self.distrusts_prox = False  # a user's prox has failed, so its expression's is used
        self.conic_status = ""  # of the latest solve through CVXPY

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime

    def afresh(self) -> "Run":
        """Return a run with the same tolerance and deadline, but no memory."""
        other = copy.copy(self)
        other._forget()
        return other
