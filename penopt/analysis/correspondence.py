"""The relation between λ and r: they correspond when λ is a multiplier of the bound Ω ≤ r."""

import math
from typing import NamedTuple

from penopt.base.errors import InputError, UnboundedError
from penopt.losses import SquareRoot
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.solving import Solver, endpoints, frontier

_OFFSET = 1e-6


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
            return "∅"
        return f"{self.lo:.10g}" if self.lo == self.hi else f"[{self.lo:.10g}, {self.hi:.10g}]"


def lam_for(solver: Solver, r: float) -> Interval:
    """Return every multiplier of the bound Ω ≤ r."""
    solution = solver.solve(Form("r", r))
    reached, model = solution.certificate.r, solver.model
    if solution.lam == 0 and r > reached + 1e-12 * abs(reached) + model.penalty_rounding(
        solution.coef
    ):
        return Interval(0.0, 0.0)
    if _at_floor(solver, solution):
        return Interval(endpoints.floor(solver).lam, math.inf)
    if _has_one_multiplier(solver, solution):
        return Interval(solution.lam, solution.lam)
    low, high = least_lam(solver, solution), frontier.edge(solver, solution, +1)
    return Interval(low, high) if high - low > 1e-8 * low else Interval(solution.lam, solution.lam)


def r_for(solver: Solver, lam: float) -> Interval:
    """Return every r at which λ is a multiplier: the range of Ω over the solutions at λ."""
    if lam == 0:
        return Interval(r_max(solver), math.inf)
    solution = solver.solve(Form("lam", lam))
    value = solution.certificate.r
    if solver.model.loss.strictly_convex or lam == math.inf:  # L is shared, and so Ω is too
        return Interval(value, value)
    ends = []
    for side in (1, -1):  # one-sided limits, extrapolated along the neighbouring piece
        near, far = (solver.penalized(lam * (1 + side * k * _OFFSET), solution) for k in (1, 2))
        limit = 2 * near.certificate.r - far.certificate.r
        jumps = side * (value - limit) > 1e-8 * abs(value) + 1e-11 * solver.model.typical_penalty
        ends.append(limit if jumps else value)
    return Interval(*ends)


def r_max(solver: Solver) -> float:
    """Return the least Ω among the minimizers of the loss, or infinity if there are none."""
    try:
        return solver.solve(Form("lam", 0.0)).certificate.r
    except UnboundedError:
        return math.inf


def is_plainly_least(model: Model, solution: Solution) -> bool:
    """Tell, without touching the data, that no smaller λ shares a solution."""
    only = model.direct and model.penalty.built_in and solution.certificate.r > 0
    return only or solution.lam in (0, math.inf)


def least_lam(solver: Solver, solution: Solution) -> float:
    """Return the least λ at which a solution is optimal."""
    if is_plainly_least(solver.model, solution):
        return solution.lam
    plain = solver.model.penalty.vanishes_at_zero and not solver.model.constraints
    if plain and _at_floor(solver, solution):
        return min(solution.lam, endpoints.floor(solver).lam)
    if _has_one_multiplier(solver, solution):
        return solution.lam
    return frontier.edge(solver, solution, -1)


def _at_floor(solver: Solver, solution: Solution) -> bool:
    model = solver.model
    least = 0.0
    if solution.lam == math.inf:
        return True
    if model.constraints or not model.penalty.vanishes_at_zero:
        try:
            least = endpoints.least_penalty(solver)[0]
        except UnboundedError:
            return False
    return solution.certificate.r <= least + 4 * model.penalty_rounding(solution.coef)


def _has_one_multiplier(solver: Solver, solution: Solution) -> bool:
    """With a gradient, and Ω smooth along rays, λ is −∇Lᵀβ over Ω's derivative along β."""
    model = solver.model
    smooth = model.loss.smooth or (
        isinstance(model.loss, SquareRoot) and solution.certificate.loss > 1e-9 * model.scales.loss
    )
    return smooth and model.penalty.built_in and not model.constraints
