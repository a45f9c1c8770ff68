"""A closed range of strengths."""

import math
from typing import NamedTuple

from penopt.base.errors import InputError


class Interval(NamedTuple):
    """The closed interval from ``lo`` to ``hi``. ``float(interval)`` works if it is a point."""

    lo: float
    hi: float

    @classmethod
    def nothing(cls) -> "Interval":
        return cls(math.inf, -math.inf)

    @property
    def empty(self) -> bool:
        return self.lo > self.hi

    def __contains__(self, value: object) -> bool:
        return bool(self.lo <= value <= self.hi)  # type: ignore[operator]

    def __float__(self) -> float:
        if self.lo != self.hi:
            raise InputError(f"The interval {self} is not a single number. Use .lo and .hi.")
        return float(self.lo)

    def __str__(self) -> str:
        if self.empty:
            return "empty"
        return f"{self.lo:.10g}" if self.lo == self.hi else f"[{self.lo:.10g}, {self.hi:.10g}]"
