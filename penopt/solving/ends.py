"""The two ends of the frontier: the null fit, of least Ω, and the unpenalized fit, of least L."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from penopt.base.errors import (
    ImpossibleLimit,
    InfeasibleError,
    NotConvergedError,
    PenoptError,
    UnboundedError,
)
from penopt.base.tolerances import FEW_ROUNDINGS, WORST_GAP
from penopt.certify.certificate import least_penalty_verdict, verdict
from penopt.certify.judge import against, measure
from penopt.model.model import Model
from penopt.model.records import Bound, Form, Measured, Solution
from penopt.model.typical import kink_size, typical_lam, typical_penalty
from penopt.penalties.total_variation import grid_of
from penopt.solving import existence, null_fit, unpenalized

if TYPE_CHECKING:
    from penopt.solving.solver import Solver

Value = TypeVar("Value")

_RESIDUE = 1e-9  # of Ω's typical size; a solver may leave this much where the exact Ω is least
_ROWS_MET = 1e-12  # relative
_UNFELT = 1e-9  # of the typical λ
_PAST_LAM_MAX = 1 + 1e-6  # clear of the error of lam_max itself


def _once(solver: "Solver", compute: Callable[["Solver"], Value]) -> Value:
    """Keep a result or its failure on the model. No earlier solve affects a fresh solver's."""
    outcome = solver.model.derived(_afresh, compute, solver.run.tol, solver=solver)
    if isinstance(outcome, PenoptError):
        raise type(outcome)(*outcome.args)
    return outcome


def _afresh(model: Model, compute: Callable[["Solver"], Any], tol: float, solver: "Solver") -> Any:
    try:
        return compute(type(solver)(model, solver.run.afresh()))
    except (UnboundedError, NotConvergedError) as error:
        if solver.run.seconds_left <= 0:
            raise
        return error


def least_loss_fit(solver: "Solver") -> unpenalized.End:
    """Return the minimizer of the loss alone that has the least Ω."""
    return _once(solver, unpenalized.solve)


def least_penalty(solver: "Solver") -> null_fit.Least:
    """Return the least Ω that the constraints allow."""
    return _once(solver, null_fit.least_penalty)


def least_penalty_fit(solver: "Solver") -> Solution:
    """Return the best fit of least Ω. Its λ is lam_max, or NaN if that could not be established."""
    return _once(solver, _with_lam_max)


def _plain_fit(solver: "Solver") -> Solution:
    return null_fit.solve(solver, least_penalty(solver))


def _with_lam_max(solver: "Solver") -> Solution:
    fit = _once(solver, _plain_fit)
    return replace(fit, lam=null_fit.lam_max(solver, fit))


def answer(solver: "Solver", form: Form) -> Solution | None:
    """Answer the strengths that can be seen at once to lie at or past an end."""
    model, plain = solver.model, solver.model.penalty.vanishes_at_zero
    if form.kind == "lam":
        if form.value == 0:
            return least_loss_fit(solver).solution
        return least_penalty_fit(solver) if form.value == math.inf else None
    if form.kind == "r":
        if form.value == math.inf:
            return least_loss_fit(solver).solution
        # Where the least Ω takes a program to find, a search asks for it only once it gets near.
        native = all(piece.atom.built_in for piece in model.pieces)
        low = form.value <= 0 or not (native or plain and existence.admits_zero(model))
        return tight_solution(solver, form) if low else None
    if form.value <= model.least_loss + model.nearly_exact_loss:
        end = slack_solution(solver, form) or tight_solution(solver, form)
        if end or form.value > model.least_loss:
            return end
        if form.value == model.least_loss and model.loss.escape_directions(model.y) is None:
            raise solver.failure(form, least_loss_fit(solver).solution)
        _unreachable(form, model.least_loss)
    known = model.p <= 1000 or not model.mapped or grid_of(model.penalty)  # the null space
    cheap = plain and not model.constraints and known
    return tight_solution(solver, form) if cheap or form.value == math.inf else None


def tight_solution(solver: "Solver", form: Form) -> Solution | None:
    """Return the null fit if the bound calls for it; raise if r is below the least Ω."""
    try:
        least = least_penalty(solver)
        if form.kind == "r" and form.value > least.value + least.rounding:
            return None
        # A certified fit meets linear constraints to a few hundred roundings, and so does its r.
        blur = _ROWS_MET * abs(least.value) * solver.model.constrains_combinations
        lowest = least.value - blur - least.rounding * bool(least.value)
        if form.kind == "r" and form.value < lowest:
            raise (ImpossibleLimit if form.value < 0 else InfeasibleError)(
                f"r = {form.value:.10g} is out of reach: the least feasible r is "
                f"{least.value:.10g}. Raise r to at least that"
                + (", or relax the constraints." if least.value else ".")
            )
        point = _measured(solver, fit := _once(solver, _plain_fit))
    except (UnboundedError, NotConvergedError):
        if form.value == math.inf or (form.kind == "r" and form.value == 0):
            raise
        return None
    if form.kind == "r":
        null, spare = least_penalty_fit(solver), form.value - max(least.value, point.penalty)
        # The last digits of r can buy a real fall in the loss, at a rate of up to lam_max.
        buys = null.lam < math.inf and null.lam * spare > WORST_GAP * point.excess
        return None if buys and point.excess > solver.model.nearly_exact_loss else null
    if point.loss > form.value + _loss_resolution(solver.model, point):
        return None
    proof = least_penalty_verdict(
        solver.model, point, least.value, fit.certificate.kkt, solver.run.tol
    )
    return replace(least_penalty_fit(solver), certificate=proof)


def slack_solution(solver: "Solver", form: Form) -> Solution | None:
    """Return the unpenalized fit if the bound calls for it; raise if δ is below the least loss."""
    model = solver.model
    try:
        top, least_penalty = least_loss_fit(solver)
    except UnboundedError:
        return None
    except NotConvergedError:
        if form.kind == "delta" and form.value <= model.least_loss:
            raise
        return None
    point = _measured(solver, top)
    if form.kind == "r":
        return top if point.penalty <= form.value + point.penalty_resolution else None
    assert top.bound is not None
    least, rounding = model.least_loss + top.bound.value, _loss_resolution(model, point)
    if form.value < least - rounding - solver.run.tol * point.excess:
        _unreachable(form, point.loss)
    if form.value > point.loss + rounding:
        return None
    proof = least_penalty_verdict(
        solver.model, point, least_penalty, top.certificate.kkt, solver.run.tol
    )
    if form.value > least and point.excess > model.nearly_exact_loss:
        # Within the rounding of δ, Ω can fall by the root of that. A small λ bounds it.
        proofs = []
        for power in range(6, 16, 2):
            lam = 10.0**-power * point.excess / (abs(point.penalty) or typical_penalty(model))
            bound = solver.penalized(lam, None).bound
            assert bound is not None
            proofs.append(verdict(model, form, point, bound, solver.run.tol))
            if proofs[-1] and (proofs[-1].gap <= solver.run.tol or power > 6):
                break
        proof = min(proofs, key=lambda each: (not each, each.gap))
    return replace(top, certificate=proof) if proof else None


def nearby_end(solver: "Solver", form: Form, solution: Solution) -> Solution | None:
    """Return an end in place of a Tikhonov solution that the gap cannot tell from it."""
    model, proof = solver.model, solution.certificate
    lost = proof.objective - proof.lower_bound > WORST_GAP * form.value * abs(proof.r) > 0
    unfelt = lost and form.value < _UNFELT * typical_lam(model)
    if unfelt and (top := _below_rounding(solver, form, solution)):
        return top
    if not model.direct:
        residue = model.penalty.plain and 0 < proof.r <= _RESIDUE * kink_size(model)
    else:  # a soft threshold leaves exact zeros; other proxes can leave their rounding
        largest = 0.0 if model.penalty.l1_l2() else np.abs(solution.coef * model.spreads).max()
        residue = 0 < largest <= FEW_ROUNDINGS * model.scales.response
    # Where coefficients cancel, a point beside the null fit can round more luckily than it does.
    suspect = residue or proof.gap > solver.run.tol
    return above_lam_max(solver, form, solution.bound) if suspect else None


def _below_rounding(solver: "Solver", form: Form, solution: Solution) -> Solution | None:
    """Where λΩ is lost in the gap, any minimizer of L passes. The solution is that of least Ω."""
    proof = solution.certificate
    try:
        top = replace(least_loss_fit(solver).solution, lam=form.value)
    except (UnboundedError, NotConvergedError):
        return None
    assert solution.bound is not None
    passes = against(solver.model, form, top, solution.bound, solver.run)
    return top if passes and passes.r < proof.r - WORST_GAP * abs(proof.r) else None


def above_lam_max(solver: "Solver", form: Form, known: Bound | None = None) -> Solution | None:
    """Return the null fit if it solves the Tikhonov problem, and can be certified to.

    At lam_max itself, only a bound that is ``known`` from a solve can certify it.
    """
    try:
        fit, least = least_penalty_fit(solver), least_penalty(solver)
    except (UnboundedError, NotConvergedError):
        return None
    assert fit.bound is not None
    if form.value >= fit.lam * _PAST_LAM_MAX:
        bound = fit.bound._replace(lam=form.value, value=fit.bound.value + form.value * least.value)
    elif form.value >= fit.lam and known is not None:
        bound = known
    else:
        return None
    solution = replace(fit, lam=form.value)
    return solution if against(solver.model, form, solution, bound, solver.run) else None


def _measured(solver: "Solver", solution: Solution) -> Measured:
    """Measure an end exactly, once: a strength at an end is decided by its last digits."""
    if solution.measured is None or solution.measured.resolution is None:
        solution.measured = measure(solver.model, solution).measured(solver.run)
    return solution.measured


def _loss_resolution(model: Model, point: Measured) -> float:
    assert point.resolution is not None
    return 4 * (point.loss_rounding + FEW_ROUNDINGS * abs(model.least_loss)) + point.resolution[0]


def _unreachable(form: Form, least: float) -> Any:
    raise InfeasibleError(
        f"delta = {form.value:.10g} is out of reach: the least reachable loss is {least:.10g}. "
        "Raise delta to at least that."
    )
