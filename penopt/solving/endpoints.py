"""The two ends of the frontier: the ceiling at λ = 0 and the floor at λ ≥ lam_max."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import ImpossibleLimit, InfeasibleError, NotConvergedError, UnboundedError
from penopt.certify.certificate import Certificate, bound_violation
from penopt.constraints import Bounds
from penopt.designs.design import Design
from penopt.linalg.systems import null_basis
from penopt.losses import Squared
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.penalties.base import Penalty, Term
from penopt.penalties.elastic_net import L1L2
from penopt.penalties.without_ridge import without_ridge
from penopt.solving import existence, frontier, routes, unpenalized
from penopt.solving.screening import unblocked

if TYPE_CHECKING:
    from penopt.solving.solver import Solver


def _once(compute: Callable[["Solver"], Any]) -> Callable[["Solver"], Any]:
    """Keep a result on the model. A fresh solver finds it, so no earlier solve affects it."""

    @wraps(compute)
    def cached(solver: "Solver") -> Any:
        model = solver.model
        key = f"{compute.__name__} at tol {solver.run.tol}"
        if key not in model.cache:
            model.cache[key] = compute(type(solver)(model, solver.run.afresh()))
        return model.cache[key]

    return cached


@_once
def ceiling(solver: "Solver") -> Solution:
    """Return the minimizer of the loss alone that has the least Ω."""
    return unpenalized.solve(solver)


@_once
def floor(solver: "Solver") -> Solution:
    """Return the solution of least Ω, with lam_max as its λ."""
    model, penalty = solver.model, solver.model.penalty
    free = not model.constraints or (model.only_bounds and not model.null_space.size)
    if penalty.vanishes_at_zero and free and (lam := _entry_level(solver)) is not None:
        return replace(null_fit(solver), lam=lam)
    if (rest := _kinked_part(model)) is not None:
        try:  # the multipliers belong to the terms of the other penalty
            return replace(floor(solver.about(model.replaced(penalty=rest))), multipliers=None)
        except NotConvergedError as error:
            error.fit = replace(error.fit, multipliers=None)
            raise
    if penalty.vanishes_at_zero and not model.constraints:
        null = null_fit(solver)
        if (reached := _climb(solver, 0.0)) is None:
            return replace(null, lam=math.inf)
        return replace(null, lam=frontier.edge(solver, reached, -1))
    least, anchor = least_penalty(solver)
    if (reached := _climb(solver, least)) is not None:
        dual = solver.solve(Form("lam", frontier.edge(solver, reached, -1)), reached)
        return replace(
            reached, lam=dual.lam, multipliers=dual.multipliers, theta=dual.theta, point=None
        )
    return replace(_limit_fit(solver, least, anchor), lam=math.inf)


def _kinked_part(model: Model) -> Penalty | None:
    """Return a penalty with the same floor and no ridge term, which would blur the search."""
    if not (model.penalty.built_in and existence.admits_zero(model)):
        return None
    rest = without_ridge(model.penalty)
    if rest is None or rest is model.penalty:
        return None
    return rest if rest.null_space(model.p).shape == model.null_space.shape else None


def _entry_level(solver: "Solver") -> float | None:
    """Return lam_max in closed form, which needs the null fit to have only one gradient."""
    model = solver.model
    if model.constraints and not model.screenable:  # the signs that bounds allow must not couple
        return None
    null = null_fit(solver)
    point = model.evaluate(null)
    # With an intercept, Σθ = 0 settles the subgradient of one row.
    if model.loss.kinks(model.y, point.eta, 1e-7 * model.scales.response) > model.intercept:
        return None
    gradient = unblocked(model, point.gradient)
    if np.all(np.abs(gradient) <= model.gradient_rounding(null) * model.spreads):
        return 0.0
    closed = model.penalty.provides("dual_norm")
    return float(model.penalty.dual_norm(-gradient)) if closed else None


@_once
def null_fit(solver: "Solver") -> Solution:
    """Minimize the loss over the directions that the penalty ignores."""
    model, basis = solver.model, solver.model.null_space
    if basis.shape[1] == 0 and model.loss.quadratic:
        solution = replace(model.start(), route="closed form")  # Ω = 0 leaves no other point
        solution.certificate = Certificate(True, 0.0, 0.0, 0.0, model.evaluate(solution).loss, 0.0)
        return solution
    if basis.shape[1] == 0:
        basis = np.zeros((model.p, 1))
    part = solver.about(_on_columns(model, model.design.along(basis)))
    inner = unpenalized.minimize_loss(part)[0]
    certificate = replace(inner.certificate, r=0.0)
    solution = Solution(basis @ inner.coef, inner.intercept, theta=inner.theta, route="null model")
    return replace(solution, certificate=certificate)


@_once
def least_penalty(solver: "Solver") -> tuple[float, Array]:
    """Return the least Ω that the constraints allow, and a point that has it."""
    model = solver.model
    if model.penalty.vanishes_at_zero and existence.admits_zero(model):
        return 0.0, np.zeros(model.p)
    point = _settle(solver, np.zeros(model.p))
    value = float(model.penalty.value(point))
    if not math.isfinite(value):
        raise NotConvergedError(
            "The penalty is least on the edge of its own domain, where rounding makes it "
            "infinite. Move its constraints on beta into Problem(constraints=...)."
        )
    vanishes = abs(value) <= 1e-12 * model.typical_penalty
    return 0.0 if vanishes else value, point


def beyond_frontier(solver: "Solver", form: Form) -> Solution | None:
    """Answer the bounds that can be seen at once to lie at or past an end."""
    model, plain = solver.model, solver.model.penalty.vanishes_at_zero
    if form.kind == "r":
        if form.value == math.inf:
            return ceiling(solver)
        low = form.value <= 0 or not plain or not existence.admits_zero(model)
        return tight_solution(solver, form) if low and (plain or form.value <= 0) else None
    if form.value <= model.least_loss + model.loss_rounding:
        return slack_solution(solver, form) or _unreachable(form, model.least_loss)
    cheap = plain and not model.constraints and (model.p <= 1000 or not model.mapped)
    if form.value == math.inf or (cheap and _within(model, null_fit(solver), form)):
        return floor(solver)
    return None


def tight_solution(solver: "Solver", form: Form) -> Solution | None:
    """Return the floor if the bound calls for it; raise if r is below the least Ω."""
    model = solver.model
    try:
        least, point = least_penalty(solver)
    except UnboundedError:
        return None
    if form.kind == "delta":
        return floor(solver) if _within(model, floor(solver), form) else None
    slack = (
        0.0 if model.penalty.vanishes_at_zero and least == 0 else 4 * model.penalty_rounding(point)
    )
    blur = 1e-28 * model.typical_penalty  # the square of a rounded coefficient
    if model.mapped:  # Dβ itself rounds
        blur += 4 * model.penalty_rounding(model.typical_coef)
    if form.value < least - slack - 1e-12 * abs(least):
        raise (ImpossibleLimit if form.value < 0 else InfeasibleError)(
            f"r = {form.value:.10g} is out of reach: the least feasible r is {least:.10g}. "
            "Raise r to at least that" + (", or relax the constraints." if least else ".")
        )
    return floor(solver) if form.value <= least + slack + blur else None


def slack_solution(solver: "Solver", form: Form) -> Solution | None:
    """Return the ceiling if the bound calls for it; raise if δ is below the least loss."""
    try:
        top = ceiling(solver)
    except UnboundedError:
        return None
    loss, value = top.certificate.loss, top.certificate.r
    violation = bound_violation(solver.model, form, top.coef, loss, value)
    if form.kind == "r":
        return top if violation <= 1e-13 else None
    if violation > solver.run.tol:
        _unreachable(form, loss)
    return top if form.value <= loss + solver.model.loss_rounding else None


def minimizes_loss(solver: "Solver", solution: Solution) -> bool:
    """Tell whether a solution is optimal at λ = 0 too."""
    model = solver.model
    try:
        best = unpenalized.minimize_loss(solver.about(model))[0]
    except UnboundedError:
        return False
    if model.loss.strictly_convex:  # a difference in the loss would show only its square
        apart = model.evaluate(solution).eta - model.evaluate(best).eta
        return bool(np.abs(apart).max() <= 1e-11 * model.scales.response)
    return solution.certificate.loss <= best.certificate.loss + model.loss_rounding


def _within(model: Model, solution: Solution, form: Form) -> bool:
    return solution.certificate.loss <= form.value + 1e-12 * abs(form.value) + model.loss_rounding


def _unreachable(form: Form, least: float) -> Any:
    raise InfeasibleError(
        f"delta = {form.value:.10g} is out of reach: the least reachable loss is {least:.10g}. "
        "Raise delta to at least that."
    )


def _on_columns(model: Model, columns: Array) -> Model:
    design = Design(columns, model.design.shares)
    return model.replaced(design=design, penalty=L1L2(0.0, 1.0), constraints=[])


def _climb(solver: "Solver", least: float) -> Solution | None:
    """Raise λ until Ω is least. Return None if Ω only fades towards that, as ridge's does."""
    model = solver.model
    lam, solution = 1.5 * model.strong_lam, None
    for _ in range(40):
        solution = solver.penalized(lam, solution)
        excess = solution.certificate.r - least
        noise = frontier.penalty_noise(model, solution) + 1e-12 * model.kink_size
        if excess <= noise:
            return solution
        if excess <= 3e3 * noise:  # unless λ fell just short of lam_max
            solution = solver.penalized(1.2 * lam, solution)
            return solution if solution.certificate.r - least < 1e-3 * excess else None
        lam *= 4
    return None


def _settle(solver: "Solver", point: Array) -> Array:
    """Repeat the prox of Ω plus the constraints until it stops: a minimizer near the point."""
    from scipy import sparse

    model = solver.model
    size = float(np.abs(model.typical_coef).max())
    identity = sparse.eye_array(model.p, format="csc")
    design = Design(identity if model.p > 150 else identity.toarray(), 1 / model.p)
    lam, change = size**2 / model.typical_penalty, math.inf
    for count in range(60):
        near = Model(design, point, Squared(), model.penalty, model.constraints, False)
        near.scales = near.scales._replace(loss=size**2 / 2, gradient=size, response=size)
        solver.run.scratch["distrust prox"] = True
        form = Form("lam", lam * 10.0 ** min(count, 3))
        moved = routes.finish(near, form, Solution(point), solver.run).coef
        before, change = change, np.abs(moved - point).max() / (size + np.abs(point).max())
        if count and (change <= 1e-13 or before <= 2 * change <= 1e-9):  # rounding has taken over
            return moved
        point = moved
    raise UnboundedError(
        "The penalty attains no least value, so lam_max does not exist. Give lam or r explicitly."
    )


def _limit_fit(solver: "Solver", least: float, anchor: Array) -> Solution:
    """Minimize the loss over the minimizers of Ω, which no finite λ reaches."""
    model, size = solver.model, np.abs(solver.model.typical_coef).max()
    flat = model.null_space
    if model.constraints or not model.penalty.built_in:  # probe where the minimizers extend
        flat, probes = np.zeros((model.p, 0)), np.random.default_rng(0)
        while flat.shape[1] < model.p:
            push = size * probes.normal(size=model.p)
            push -= flat @ (flat.T @ push)
            spread = _settle(solver, anchor + push) - _settle(solver, anchor - push)
            spread -= flat @ (flat.T @ spread)
            if (length := np.linalg.norm(spread)) <= 1e-7 * size:
                break
            flat = np.column_stack([flat, spread / length])
    terms = [Term(Bounds(anchor, anchor))]
    if flat.shape[1]:
        across = null_basis(flat.T).T
        terms = [Term(Bounds(across @ anchor, across @ anchor), across), *model.constraints]
    pinned = solver.about(model.replaced(constraints=terms, penalty=L1L2(0.0, 1.0)))
    solution = pinned.penalized(0.0, Solution(anchor, model.start().intercept))
    value = float(model.penalty.value(solution.coef))
    solution = replace(
        solution, multipliers=None, certificate=replace(solution.certificate, r=value)
    )
    if value > least + 1e-10 * (abs(least) + model.typical_penalty):
        raise NotConvergedError(
            "The penalty's least value is reached only as lam → ∞, on a set that is not flat. "
            "State that set as a constraint, or use a slightly larger r.",
            solution,
        )
    return solution
