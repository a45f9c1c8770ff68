"""The relation between λ and r: they correspond when λ is a multiplier of the bound Ω ≤ r."""

import math
from dataclasses import replace

import numpy as np

from penopt.analysis.uniqueness import is_plainly_unique
from penopt.base.errors import NotConvergedError, UnboundedError
from penopt.base.tolerances import TIE
from penopt.model.lowering import Lowered
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.model.rounding import penalty_rounding
from penopt.model.tangent import optimal_face, subgradient
from penopt.model.typical import kink_size, typical_lam
from penopt.penalties.total_variation import grid_of
from penopt.results.interval import Interval
from penopt.solving import Solver, ends, programs
from penopt.solving.multipliers import Multipliers

_SHARP = 1e-5  # the relative change in λ that must show in Ω
_STRIDE, _FARTHEST = 30.0, 1e14  # factors on λ
_LEAST_LAM = 1e-10  # of the typical λ; the same for a change from 0


def lam_max(solver: Solver) -> float:
    """Return the least λ whose solution has the least possible Ω."""
    lam = float(solver.solve(Form("lam", math.inf)).lam)
    if math.isnan(lam):
        raise NotConvergedError(
            "lam_max could not be established from the optimality conditions at the fit of least "
            "penalty. That fit is solve(lam=inf); give path() its own values of lam."
        )
    return lam


def lam_for(solver: Solver, r: float) -> Interval:
    """Return every multiplier of the bound Ω ≤ r.

    Where λ moves Ω by less than its rounding, those of the radii within that rounding count too.
    """
    solution = solver.solve(Form("r", r))
    assert solution.measured is not None
    reached, rounding = solution.certificate.r, solution.measured.penalty_resolution
    if solution.lam == 0 and r > reached + TIE / 10 * abs(reached) + rounding:
        return Interval(0.0, 0.0)
    valid = _multipliers(solver, solution)
    low = valid.lo and _within_rounding(solver, solution, valid.lo, -1)
    return Interval(low, _within_rounding(solver, solution, valid.hi, 1))


def _within_rounding(solver: Solver, solution: Solution, end: float, side: int) -> float:
    """Move an end of the interval outwards for as long as Ω stays within its rounding."""
    assert solution.measured is not None
    rounding, typical = 8 * solution.measured.penalty_resolution, typical_lam(solver.model)

    def hides(lam: float) -> bool:
        try:
            moved = solver.penalized(lam, solution).certificate.r - solution.certificate.r
        except (NotConvergedError, UnboundedError):
            return False
        return -side * moved < rounding

    inside = end * (1 + side * _SHARP) or _LEAST_LAM * typical
    if end == math.inf or not rounding or not hides(inside):
        return end
    while hides(outside := inside * _STRIDE**side):
        if not 1 / _FARTHEST < (inside := outside) / (end or typical) < _FARTHEST:
            return 0.0 if side < 0 else math.inf
    while abs(math.log(outside / inside)) > 10 * _SHARP:
        middle = math.sqrt(inside * outside)
        inside, outside = (middle, outside) if hides(middle) else (inside, middle)
    return outside


def _multipliers(solver: Solver, solution: Solution) -> Interval:
    if _has_least_penalty(solver, solution):
        return Interval(lam_max(solver), math.inf)
    if _has_one_multiplier(solver.model, solution):
        return Interval(solution.lam, solution.lam)
    valid = Multipliers(solver.model, solution, solver.run)
    return Interval(valid.least() if solution.lam else 0.0, valid.greatest())


def r_for(solver: Solver, lam: float) -> Interval:
    """Return every r at which λ is a multiplier: the range of Ω over the solutions at λ."""
    if lam == 0:
        return Interval(r_max(solver), math.inf)
    solution, model = solver.solve(form := Form("lam", lam)), solver.model
    value = solution.certificate.r
    # Solutions that share L share Ω too.
    if model.loss.strictly_convex or lam == math.inf or is_plainly_unique(model, form, solution):
        return Interval(value, value)
    lowered, question = Lowered.of(model), "The range of r"
    saddle = programs.solve(program := lowered.at(lam), solver.run, question)
    face = replace(optimal_face(program, saddle), scale=abs(value) or kink_size(model))
    # On that face Ω is linear, with the slope that the penalty's multipliers give it.
    own = slice(len(lowered.loss.blocks), len(lowered.loss.blocks) + len(lowered.penalty.blocks))
    slope = lowered.penalty.linear + subgradient(program, saddle, own) / lam
    found = []
    for sign in (1, -1):
        end = programs.solve(replace(face, linear=sign * slope), solver.run, question)
        reached = programs.value(lowered.penalty, end.x)
        tie = max(1e3 * TIE, 1e3 * end.accuracy, 1e3 * saddle.accuracy)
        found.append(reached if sign * (value - reached) > tie * face.scale else value)
    return Interval(*found)


def r_max(solver: Solver) -> float:
    """Return the least Ω among the minimizers of the loss, or infinity if there are none."""
    try:
        return solver.solve(Form("lam", 0.0)).certificate.r
    except UnboundedError:
        return math.inf


def is_plainly_least(model: Model, solution: Solution) -> bool:
    """Tell, without touching the data, that no smaller λ shares a solution."""
    if not model.penalty.convex and model.penalty.degree != 0:  # no other λ has been looked at
        return True
    only = model.direct and model.penalty.plain and solution.certificate.r > 0
    return (only and not model.mapped) or solution.lam in (0, math.inf)


def least_lam(solver: Solver, solution: Solution) -> float:
    """Return the least λ at which a solution is optimal."""
    if is_plainly_least(solver.model, solution):
        return solution.lam
    if math.isnan(solution.lam) or _has_least_penalty(solver, solution):
        return min(lam_max(solver), solution.lam)
    if _has_one_multiplier(solver.model, solution):
        return solution.lam
    return Multipliers(solver.model, solution, solver.run).least()


def _has_least_penalty(solver: Solver, solution: Solution) -> bool:
    if not solution.lam < math.inf:
        return True
    try:
        least = ends.least_penalty(solver)
    except (UnboundedError, NotConvergedError):
        return False
    assert solution.measured is not None
    rounding = solution.measured.penalty_resolution
    if solver.model.mapped:
        rounding += penalty_rounding(solver.model, solution.coef)
    if solution.certificate.r > least.value + 4 * rounding + least.rounding * bool(least.value):
        return False
    return not solution.lam < ends.least_penalty_fit(solver).lam * (1 - 1e-6)


def _has_one_multiplier(model: Model, solution: Solution) -> bool:
    """With a gradient, and Ω smooth along rays, λ is −∇Lᵀβ over Ω's derivative along β."""
    assert solution.measured is not None
    off_the_kink = not model.loss.robust and solution.measured.excess > model.nearly_exact_loss
    if not ((model.loss.smooth or off_the_kink) and model.penalty.plain):
        return False
    return not model.constraints or model.only_bounds and _varies_within_bounds(model, solution)


def _varies_within_bounds(model: Model, solution: Solution) -> bool:
    """Tell whether Ω changes along a line that keeps all zeros, ties and active bounds."""
    box, coef, penalty = model.constraints[-1].atom, solution.coef, model.penalty
    alike = np.unique(box.lower).size == np.unique(box.upper).size == 1
    if not (penalty.l1_l2() or (alike and model.by_products and grid_of(penalty))):
        return False
    rooms = np.minimum(coef - box.lower, box.upper - coef)
    move = np.sign(coef) * np.minimum(np.abs(coef), rooms) / 2
    change = penalty.value(coef + move) - penalty.value(coef - move)
    return bool(abs(change) > _SHARP * solution.certificate.r)
