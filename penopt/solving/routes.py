"""The routes to an uncertified answer, as a table. The plan is the rows that apply, in order."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from penopt.base.run import Run
from penopt.certify import refinement, scaling
from penopt.conic import scaled
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.model.typical import starting_lam, typical_lam
from penopt.native import bounded, fista, hinges, interior, krylov, newton, ridge
from penopt.native.splitting import Splitting
from penopt.penalties.base import Penalty
from penopt.solving import first_order, programs, square_root
from penopt.solving.rounds import Guide

# Enough to reveal the solution's face; the finish supplies the remaining digits.
_FIRST_ACCURACY = 1e-6
_NEWTON_ACCURACY = 1e-4  # with a gradient and a prox, the finish mends a wrong face quickly
_CONIC_ACCURACY = 1e-13  # where each step of the finish would be a conic solve
_LARGEST_CONIC_FALLBACK = 2_000_000  # entries; beyond it a last resort could take hours
_UNEVEN = 1e3  # the ratio of column sizes from which one step for several coefficients stalls
_LARGEST_EXPRESSION = 3e8  # the cost up to which an expression gets the barrier method first


class Route(NamedTuple):
    """``solve(model, form, start, run)`` answers the Tikhonov problem, or returns None.

    For another form its λ may be an estimate, which the search along the frontier corrects.
    """

    name: str
    applies: Callable[[Model, float], bool]  # at a λ
    solve: Callable[[Model, Form, Solution, Run], Solution | None]
    on_columns: bool = True  # whether a working set may serve it
    guide: Callable[[Model, Form, Run], Guide | None] = lambda *_: None
    by_products: bool = False  # whether it does without the entries of any matrix
    meets: Callable[[Model, Form], bool] = lambda *_: False  # a limit on Ω or L, with no search


def _barrier_first(model: Model, lam: float) -> bool:
    if not has_global_bound(model):
        return programs.fits(model, _LARGEST_EXPRESSION)
    if model.penalty.l1_l2() and model.loss.smooth and model.only_bounds:
        return False
    spreads = model.spreads
    return spreads.max() > _UNEVEN * spreads.min() and programs.fits(model, programs.QUICK)


def _needs_conic_prox(model: Model) -> bool:
    """Tell whether a native step would take a conic solve, so that one for the whole is quicker."""
    atoms = [model.penalty] if model.direct else [piece.atom for piece in model.pieces]
    conic = (
        not (atom.built_in or isinstance(atom, Penalty) and atom.provides("prox")) for atom in atoms
    )
    return any(conic) and model.design.entries <= _LARGEST_CONIC_FALLBACK


def has_global_bound(model: Model) -> bool:
    """Tell whether the routes other than the barrier method can be certified globally."""
    return scaling.applies(model) or refinement.applies(model)


def _by_newton(model: Model, form: Form, start: Solution, run: Run) -> Solution:
    if is_lasso_ball(model, form):
        return newton.solve_lasso_ball(model, form.value, start, run)
    return newton.solve(model, _lam_of(model, form, start), start, run)


def _lam_of(model: Model, form: Form, start: Solution) -> float:
    """Return the form's λ, or the best guess at it."""
    return form.value if form.kind == "lam" else start.lam or 0.1 * typical_lam(model)


def _by_splitting(model: Model, form: Form, start: Solution, run: Run) -> Solution:
    limit = None if form.kind == "lam" else form
    return Splitting(model, starting_lam(model, form, start), run, limit).solve(start, 0.0, True)


def _by_fista(model: Model, form: Form, start: Solution, run: Run) -> Solution:
    return _finished(model, form, fista.solve(model, form, start, run, _FIRST_ACCURACY, 1000), run)


def _by_cvxpy(solver: str, model: Model, form: Form, start: Solution, run: Run) -> Solution:
    accuracy = _CONIC_ACCURACY if solver == "CLARABEL" and _needs_conic_prox(model) else 1e-9
    if solver == "SCS" and model.penalty.built_in:
        accuracy = _NEWTON_ACCURACY if model.direct else _FIRST_ACCURACY
    answer = scaled.solve(model, form, solver, accuracy, run)
    if answer is None:  # such as a bound on the loss that these columns cannot meet
        lam = {"lam": form.value, "r": start.lam or typical_lam(model), "delta": 0.0}[form.kind]
        return finish(model, Form("lam", lam), start, run)
    return _finished(model, form, _onto_face(model, answer, run), run)


def _newton_guide(model: Model, form: Form, run: Run) -> Guide:
    """Solve roughly, at a λ of at least ``least_lam``. The answer serves to choose columns."""

    def guide(part: Model, form: Form, start: Solution, least_lam: float) -> Solution:
        if form.kind == "r":
            return newton.solve_lasso_ball(part, form.value, start, run, least_lam)
        solve = newton.solve if part.direct else bounded.solve
        return solve(part, max(form.value, least_lam), start, run, rough=True)

    return guide


def _fista_guide(model: Model, form: Form, run: Run) -> Guide | None:
    def guide(part: Model, form: Form, start: Solution, least_lam: float) -> Solution:
        return _by_fista(part, Form("lam", max(form.value, least_lam)), start, run)

    return guide if form.kind == "lam" else None


def through_cvxpy(solver: str) -> Route:
    def applies(model: Model, lam: float) -> bool:
        return model.screenable or model.design.entries <= _LARGEST_CONIC_FALLBACK

    return Route(solver.lower(), applies, partial(_by_cvxpy, solver))


FISTA = Route(
    "fista", lambda model, _: model.direct, _by_fista, guide=_fista_guide, by_products=True
)
SVD = Route(
    "svd",
    lambda model, lam: lam > 0 and ridge.applies(model),
    lambda model, form, start, run: ridge.solve(model, form),
    on_columns=False,
)
BARRIER = Route(
    "barrier",
    lambda model, _: programs.fits(model),
    lambda model, form, start, run: programs.solve_model(model, form.value, run),
    on_columns=False,
)
NEWTON = Route(
    "newton", lambda model, _: model.direct, _by_newton, guide=_newton_guide, by_products=True
)
SPLITTING = Route(
    "splitting",
    lambda model, _: True,
    _by_splitting,
    meets=lambda model, _: model.penalty.built_in and square_root.squared_model(model) is None,
)
_INTERIOR = Route(
    "interior point",
    lambda model, lam: lam > 0 and interior.applies(model),
    lambda model, form, start, run: interior.solve(model, form.value, run, finish=True),
)
# Each of these can finish a rough answer.
_NATIVE = (
    Route(
        "hinges",
        lambda model, lam: lam > 0 and hinges.applies(model),
        lambda model, form, start, run: hinges.solve(model, form.value, start, run),
    ),
    NEWTON,
    Route(
        "bounded newton",
        lambda model, lam: lam > 0 and bounded.applies(model),
        lambda model, form, start, run: bounded.solve(model, form.value, start, run),
        guide=_newton_guide,
        by_products=True,
    ),
    _INTERIOR,
)
_FIRST_ORDER = Route(
    "primal-dual", lambda model, lam: lam > 0 and first_order.applies(model), first_order.solve,
    on_columns=False, by_products=True,
    meets=lambda model, form: form.kind == "r" or model.loss.quadratic,
)  # fmt: skip
TABLE = (
    Route(
        "krylov",
        lambda model, lam: lam > 0 and krylov.applies(model),
        krylov.solve,
        on_columns=False,
        by_products=True,
        meets=lambda model, _: model.is_ridge,
    ),
    _FIRST_ORDER._replace(applies=lambda model, lam: lam > 0 and first_order.is_quickest(model)),
    SVD._replace(applies=ridge.is_quickest),
    BARRIER._replace(applies=_barrier_first),
    through_cvxpy("CLARABEL")._replace(applies=lambda model, _: _needs_conic_prox(model)),
    *_NATIVE,
    SVD,
    BARRIER._replace(
        applies=lambda model, _: model.direct and programs.fits(model, programs.QUICK)
    ),
    SPLITTING,
    _INTERIOR._replace(applies=lambda model, lam: lam > 0 and interior.can_rescue(model)),
    BARRIER,
    through_cvxpy("CLARABEL"),
    through_cvxpy("SCS"),
    _FIRST_ORDER,
)


def finish(model: Model, form: Form, start: Solution, run: Run) -> Solution:
    """Solve to rounding from a rough answer, by the first native route that can."""
    if form.kind == "r" and ridge.applies(model):
        return ridge.solve(model, form)
    if not is_lasso_ball(model, form):
        form = Form("lam", _lam_of(model, form, start))
    for route in _NATIVE:
        if route.applies(model, form.value) and (found := route.solve(model, form, start, run)):
            return found
    return Splitting(model, form.value, run).solve(start, 0.0, finish=True)


def is_lasso_ball(model: Model, form: Form) -> bool:
    """Tell whether this Ivanov problem has its own exact solver."""
    if form.kind != "r" or not (model.direct and model.loss.quadratic and model.suits_gram):
        return False
    weights = model.penalty.l1_l2() if model.design.responses == 1 else None
    return weights is not None and not np.count_nonzero(weights[1])


def _finished(model: Model, form: Form, rough: Solution, run: Run) -> Solution:
    if form.kind != "lam" and not 1e-9 * typical_lam(model) < rough.lam < math.inf:
        rough = replace(rough, lam=0.0 if rough.lam < math.inf else typical_lam(model))
        if not is_lasso_ball(model, form):
            return rough
    exact = finish(model, form, rough, run)
    exact.route = f"{rough.route} + {exact.route}"
    return exact


def _onto_face(model: Model, rough: Solution, run: Run) -> Solution:
    """Take one proximal step, because conic solvers return no exact zeros."""
    if not (model.direct and model.penalty.built_in and 0 < rough.lam < math.inf):
        return rough
    steps = model.penalty_steps
    trial = rough.coef - steps * model.evaluate(rough).gradient
    kept = model.penalty.prox(trial, steps * rough.lam) != 0
    return rough.changed(coef=rough.coef * kept)
