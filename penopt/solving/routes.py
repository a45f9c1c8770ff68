"""The routes to an uncertified answer. Each ends with the exact finish."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from penopt.base.run import Run
from penopt.conic import scaled
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.native import bounded, fista, hinges, interior, newton, ridge
from penopt.native.splitting import Splitting
from penopt.solving.rounds import Guide

# Enough to reveal the solution's face; the finish supplies the remaining digits.
_FIRST_ACCURACY = 1e-6
_NEWTON_ACCURACY = 1e-4  # with a gradient and a prox, the finish mends a wrong face quickly


def follow(route: str, run: Run, model: Model, form: Form, start: Solution) -> Solution:
    """Solve by one route: "newton", "fista", "splitting", "interior" or a CVXPY solver.

    The result solves the Tikhonov problem at its own λ. For the other forms that λ may be an
    estimate, which the search along the frontier then corrects.
    """
    if route == "splitting":
        return Splitting(model, form.value, run).solve(start, 0.0, finish=True)
    if route == "interior":
        return interior.solve(model, form.value, run, finish=True)
    if route == "newton" or (route == "fista" and not model.direct):
        return finish(model, form, start, run)
    if route == "fista":
        rough = fista.solve(model, form, start, run, _FIRST_ACCURACY, 1000)
    else:
        accuracy = 1e-9
        if route == "SCS" and model.penalty.built_in:
            accuracy = _NEWTON_ACCURACY if model.direct else _FIRST_ACCURACY
        answer = scaled.solve(model, form, route, accuracy, run)
        if answer is None:  # such as a bound on the loss that these columns cannot meet
            lam = {"lam": form.value, "r": start.lam or model.typical_lam, "delta": 0.0}[form.kind]
            return finish(model, Form("lam", lam), start, run)
        rough = _onto_face(model, answer, run)
    if form.kind != "lam" and not 1e-9 * model.typical_lam < rough.lam < math.inf:
        rough = replace(rough, lam=0.0 if rough.lam < math.inf else model.typical_lam)
        if not is_lasso_ball(model, form):
            return rough
    exact = finish(model, form, rough, run)
    exact.route = f"{rough.route} + {exact.route}"
    return exact


def guide_for(route: str, run: Run, model: Model, form: Form) -> Guide | None:
    """Return the rough solver that may choose columns for a route, if there is one."""
    if route == "newton" and (model.direct or (form.value > 0 and bounded.applies(model))):
        return partial(_guide, run)
    if route == "fista" and model.direct and form.kind == "lam":
        return partial(_fista_guide, run)
    return None


def _guide(run: Run, model: Model, form: Form, start: Solution, least_lam: float) -> Solution:
    """Solve roughly, at a λ of at least ``least_lam``. The answer serves to choose columns."""
    if form.kind == "r":
        return newton.solve_lasso_ball(model, form.value, start, run, least_lam)
    solve = newton.solve if model.direct else bounded.solve
    return solve(model, max(form.value, least_lam), start, run, rough=True)


def _fista_guide(run: Run, model: Model, form: Form, start: Solution, least_lam: float) -> Solution:
    return follow("fista", run, model, Form("lam", max(form.value, least_lam)), start)


def finish(model: Model, form: Form, start: Solution, run: Run) -> Solution:
    if is_lasso_ball(model, form):
        return newton.solve_lasso_ball(model, form.value, start, run)
    if form.kind == "r" and ridge.applies(model):
        return ridge.solve(model, form)
    lam = form.value if form.kind == "lam" else start.lam or 0.1 * model.typical_lam
    if lam > 0 and hinges.applies(model) and (found := hinges.solve(model, lam, start, run)):
        return found
    if model.direct:
        return newton.solve(model, lam, start, run)
    if lam > 0 and bounded.applies(model):
        return bounded.solve(model, lam, start, run)
    if lam > 0 and interior.applies(model):
        return interior.solve(model, lam, run, finish=True)
    return Splitting(model, lam, run).solve(start, 0.0, finish=True)


def is_lasso_ball(model: Model, form: Form) -> bool:
    """Tell whether this Ivanov problem has its own exact solver."""
    if form.kind != "r" or not (model.direct and model.loss.quadratic and model.suits_gram):
        return False
    weights = model.penalty.l1_l2()
    return weights is not None and not np.count_nonzero(weights[1])


def _onto_face(model: Model, rough: Solution, run: Run) -> Solution:
    """Take one proximal step, because conic solvers return no exact zeros."""
    if not (model.direct and model.penalty.built_in and 0 < rough.lam < math.inf):
        return rough
    steps = model.penalty_steps
    trial = rough.coef - steps * model.evaluate(rough).gradient
    kept = model.penalty.prox(trial, steps * rough.lam) != 0
    return replace(rough, coef=rough.coef * kept, point=None)
