"""Certify a solution: by the cheap bound first, and by a careful one where that fails."""

import math
from collections.abc import Iterator

import numpy as np

from penopt.base.arrays import Array
from penopt.base.run import Run
from penopt.certify import convexity, local, primal, programs, refinement, scaling
from penopt.certify.certificate import Certificate, verdict
from penopt.certify.primal import Exact
from penopt.model.lowering import Lowered
from penopt.model.model import Model
from penopt.model.program import Program, Saddle
from penopt.model.records import Bound, Form, Measured, Solution


def certify(
    model: Model,
    form: Form,
    solution: Solution,
    run: Run,
    part: tuple[Model, Array] | None = None,
    locally: bool = False,
    carefully: bool = False,
    rough: bool = False,
) -> Certificate:
    """Judge a solution, and record the verdict on it. A bound that it brings is used as it is.

    ``part`` is a working set with its columns. With ``locally``, a local bound will do for terms
    that have no conjugate. With ``carefully``, the cheap bound is skipped. A ``rough`` point
    gets no more than the cheap bounds, if there are any, and need not have all its digits.
    """
    if solution.bound is not None:
        return against(model, form, solution, solution.bound, run)
    lam, found = solution.lam, []
    cheap = lam > 0 and solution.stored is None and not carefully
    for measured, bound in _cheap_bounds(model, solution, part, run) if cheap else ():
        proof = _record(model, form, solution, measured, bound, run)
        # No care will certify a point that is plainly short of the solution.
        if (proof and (bound.sharp or rough)) or max(
            proof.kkt, proof.infeasibility
        ) > 1e4 * run.tol:
            return proof
        found.append(bound)
    if found and (rough or model.by_products):
        return _record(model, form, solution, measured, max(found, key=lambda own: own.value), run)
    conjugates = refinement.applies(model) or (
        lam == 0 and not (model.constraints or model.by_products)
    )
    index = refinement.columns_in_play(model, solution) if conjugates else None
    exact = Exact(model, solution, index)
    measured = exact.measured(run)
    if model.penalty.vanishes_at_zero or lam == 0:  # θ = 0 is feasible, and proves an exact fit
        exact_fit = measured.excess <= model.nearly_exact_loss and not (lam and measured.penalty)
        found.append(Bound(lam, 0.0, 0.0 if exact_fit else math.inf))
        if exact_fit and (proof := _record(model, form, solution, measured, found[-1], run)):
            return proof
    if conjugates and (careful := refinement.bound(exact, index, run)) is not None:
        found.append(careful)
        near = lam > 0 and model.loss.smooth and careful.kkt <= run.tol
        if near and not verdict(model, form, measured, careful, run.tol):
            found.append(refinement.bound(exact, index, run, rigid=True) or careful)
    elif (locally or (model.by_products and not scaling.applies(model))) and not conjugates:
        found.append(local.bound(exact, measured, run))

    def rank(bound: Bound) -> tuple[bool, bool, float]:
        passes = verdict(model, form, measured, bound, run.tol).ok
        return passes, bound.sharp, np.nan_to_num(bound.value, nan=-math.inf)

    best = max(found, key=rank, default=Bound(lam, -math.inf, math.inf))
    return _record(model, form, solution, measured, best, run)


def _cheap_bounds(
    model: Model, solution: Solution, part: tuple[Model, Array] | None, run: Run
) -> Iterator[tuple[Measured, Bound]]:
    if scaling.applies(model):
        if part is not None and model.direct and model.penalty.l1_l2():
            yield scaling.on_columns(model, *part, solution, run)
        else:
            yield scaling.whole(model, solution, run)
    if convexity.applies(model):
        yield convexity.bound(model, solution, run)


def against(model: Model, form: Form, solution: Solution, bound: Bound, run: Run) -> Certificate:
    """Judge a point by a bound from elsewhere."""
    loss, trusted = model.loss, model.penalty.built_in or not (model.constraints or model.mapped)
    if loss.built_in and loss.strictly_convex and trusted and not solution.stored:
        stiffness = np.sum(
            loss.curvature(model.y, model.evaluate(solution).eta, model.weights) + np.zeros(model.n)
        )
        sizes = primal.sizes_at(model, solution, model.magnitudes, stiffness)
        measured = primal.in_float64(model, solution, sizes, abs(model.design.removed))
        measured = measured._replace(violation=primal.violation(model, solution.coef, run))
        if proof := _record(model, form, solution, measured, bound, run):
            return proof
    return _record(model, form, solution, measure(model, solution).measured(run), bound, run)


def measure(model: Model, solution: Solution) -> Exact:
    used = np.flatnonzero(solution.coef)
    few = 2 * len(used) < model.p
    return Exact(model, solution, (used if used.size else np.arange(1)) if few else None)


def program_bound(model: Model, solution: Solution, program: Program, saddle: Saddle) -> Bound:
    """Return the bound from a program whose first blocks are the model's loss."""
    value, rounding = programs.dual_value(program, saddle)
    exact, theta = measure(model, solution), Lowered.of(model).theta(saddle.duals)
    apart = model.gradient_size(refinement.nearest_subgradient(exact, theta) - theta)
    kkt = max(apart / exact.kkt_unit, saddle.accuracy)
    return Bound(solution.lam, value, float(kkt), rounding=rounding)


def _record(
    model: Model, form: Form, solution: Solution, measured: Measured, bound: Bound, run: Run
) -> Certificate:
    solution.measured, solution.bound = measured, bound
    solution.certificate = verdict(model, form, measured, bound, run.tol)
    return solution.certificate
