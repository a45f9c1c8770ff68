"""The fit of least loss among the coefficients of least Ω, and the least λ that gives it."""

import contextlib
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.base.errors import NotConvergedError, UnboundedError
from penopt.base.tolerances import CONIC_ROUNDING, FEW_ROUNDINGS, TIE, sum_rounding
from penopt.certify.judge import against
from penopt.certify.programs import dual_value
from penopt.constraints import Bounds
from penopt.designs.design import Design
from penopt.linalg.rank import null_basis
from penopt.losses import Squared
from penopt.model.lowering import Lowered
from penopt.model.model import Model
from penopt.model.program import ZERO, Program, block_of
from penopt.model.records import Bound, Form, Solution
from penopt.model.rounding import gradient_rounding, penalty_rounding
from penopt.model.tangent import free_directions, optimal_face
from penopt.model.typical import kink_size, strong_lam, typical_coef, typical_penalty
from penopt.native import barrier
from penopt.penalties.base import Term
from penopt.penalties.elastic_net import L1L2
from penopt.solving import existence, programs, routes, unpenalized
from penopt.solving.multipliers import Multipliers

if TYPE_CHECKING:
    from penopt.solving.solver import Solver

_FAR, _ENDLESS = 1e100, 1e250  # beyond any coefficient, and any step that could reach it
_FLAT_BOTTOM = 1e-4  # of a coefficient's typical size
_NO_LEAST = "The least penalty that the constraints allow was not found. Give lam or r explicitly."
_LARGEST_FACE = 3e8  # the cost up to which the set of least Ω is found as a face of the program


class Least(NamedTuple):
    """The least Ω, to within ``rounding``, with a point that has it or the set of all such."""

    value: float
    rounding: float
    anchor: Array | None = None
    face: Program | None = None
    corner: Array | None = None  # the only such point


def least_penalty(solver: "Solver") -> Least:
    model = solver.model
    at_zero = model.penalty.vanishes_at_zero and existence.admits_zero(model)
    if at_zero or existence.admits_null_space(model):
        # Dβ itself rounds, and the square of a rounded coefficient is the least that a float holds.
        blur = 4 * penalty_rounding(model, typical_coef(model)) if model.mapped else 0.0
        return Least(0.0, blur)
    if (corner := _corner(model)) is not None:
        value, rounding = float(model.penalty.value(corner)), 4 * penalty_rounding(model, corner)
        return Least(value * (abs(value) > rounding), rounding, corner=corner)
    if programs.fits(model, _LARGEST_FACE) and (found := _by_program(solver)) is not None:
        return found
    anchor = _settle(solver, np.zeros(model.p))
    value = float(model.penalty.value(anchor))
    rounding = 4 * penalty_rounding(model, anchor) + CONIC_ROUNDING * kink_size(model)
    return Least(value * (abs(value) > rounding), rounding, anchor)


def solve(solver: "Solver", least: Least) -> Solution:
    """Return the null fit. Its bound is one on the loss over the set of least Ω."""
    model = solver.model
    if least.anchor is not None:
        return _on_flat_set(solver, least)
    if least.face is None:
        try:
            return _in_null_space(solver, least)
        except NotConvergedError:
            if not programs.fits(model) or (found := _by_program(solver)) is None:
                raise
        least = least._replace(face=found.face)
    assert least.face is not None
    existence.require_no_escape(model, model.start(1.0), solver.run)
    program = replace(Lowered.of(model).loss + least.face, start=least.face.start)
    solution = programs.solution_of(model, 0.0, program, barrier.solve(program, solver.run))
    assert solution.bound is not None
    try:
        return _certified(solver, solution, solution.bound, least)
    except NotConvergedError:  # on a face with no interior, the multipliers can grow without end
        rounding = least.rounding + 4 * penalty_rounding(model, typical_coef(model))
        return _on_flat_set(solver, Least(least.value, rounding, solution.coef))


def lam_max(solver: "Solver", fit: Solution) -> float:
    """Return the least λ at which the null fit is optimal, or NaN if it cannot be established."""
    model, penalty, point = solver.model, solver.model.penalty, solver.model.evaluate(fit)
    # The signs that bounds allow must not couple, and the loss must have one gradient only. With
    # an intercept, Σθ = 0 settles the subgradient of one row.
    boxed = model.only_bounds and model.screenable and not model.null_space.size
    kinks = model.loss.kinks(model.y, point.eta, 1e-7 * model.scales.response)
    plain = penalty.vanishes_at_zero and existence.admits_zero(model)
    if not plain and kinks <= model.intercept and _corner(model) is not None:
        return _entry_level(model, fit)
    if plain and (not model.constraints or boxed) and kinks <= model.intercept:
        gradient = model.unblocked(point.gradient)
        rounding = gradient_rounding(model, fit) * model.spreads
        if not model.null_space.size and np.all(np.abs(gradient) <= rounding):
            return 0.0
        if penalty.provides("dual_norm"):
            level = float(penalty.dual_norm(-gradient))
            # With free directions, the gradient is a small difference of large terms.
            steady = (
                not model.null_space.size
                or penalty.dual_norm(
                    rounding * np.sign(np.cos(np.arange(model.p) * np.pi / model.p))
                )
                <= 1e-7 * level
            )
            if steady and (level < math.inf or not model.null_space.size) or model.p > 100:
                return level if np.any(np.abs(gradient) > rounding) else 0.0
        elif penalty.plain and (penalty.degree or 1) > 1:
            return math.inf if np.any(np.abs(gradient) > rounding) else 0.0
    with contextlib.suppress(NotConvergedError):
        return Multipliers(model, replace(fit, lam=math.inf), solver.run).least()
    return math.nan


def _by_program(solver: "Solver", zeros: Array | None = None) -> Least | None:
    """Find the least Ω and its face, with the coefficients ``zeros`` held at 0."""
    lowered, p = Lowered.of(solver.model), solver.model.p
    program = lowered.penalty + lowered.constraints
    if zeros is not None:
        program = replace(program, blocks=(*program.blocks, block_of(np.eye(p)[zeros], ZERO)))
    try:
        saddle = barrier.solve(program, solver.run)
    except np.linalg.LinAlgError:
        return None
    value, (bound, rounding) = programs.value(program, saddle.x), dual_value(program, saddle)
    rounding = 4 * rounding + 1e-20 * program.scale
    if not (saddle.accuracy <= TIE and abs(value - bound) <= rounding + TIE * program.scale):
        return None
    rounding += abs(value - bound)
    face = optimal_face(program, saddle)
    found = Least(value * (abs(value) > rounding), rounding, face=face)
    # Where Ω is as flat as a cube, 24 digits of its value pin only 8 of the coefficients.
    sizes = np.abs(saddle.x.high / program.units)[:p]
    if zeros is None and np.any(small := (sizes > 0) & (sizes < _FLAT_BOTTOM)):
        small &= ~free_directions(face)[:p].any(axis=1)
        other = _by_program(solver, small) if small.any() else None
        if other is not None and other.value <= found.value + 1e-20 * program.scale:
            return other
    return found


def _corner(model: Model) -> Array | None:
    """Return the only minimizer of a separable Ω within bounds, if it has only one.

    Endless proximal steps from either side end at the two ends of each coefficient's minimizers.
    """
    penalty, box = model.penalty, _box(model)
    if not (penalty.built_in and penalty.separable and model.only_bounds):
        return None
    with np.errstate(all="ignore"):
        ends = [np.full(model.p, far) for far in (-_FAR, _FAR)]
        for _ in range(3):
            ends = [box.prox(penalty.prox(z, _ENDLESS)) for z in ends]
        same = np.abs(ends[0] - ends[1]) <= TIE * np.abs(ends[0])
    return (
        ends[0] * (np.abs(ends[0]) > 1 / _FAR)
        if np.all(same | (np.abs(ends).max(axis=0) < 1 / _FAR)) and np.abs(ends[0]).max() < _FAR
        else None
    )


def _box(model: Model) -> Bounds:
    return model.constraints[-1].atom if model.constraints and model.only_bounds else Bounds()


def _entry_level(model: Model, fit: Solution) -> float:
    """Return the least λ at which no coefficient leaves the corner, on a side that is open."""
    box, coef, descent = _box(model), fit.coef, -model.evaluate(fit).gradient
    low, high = model.penalty.subgradients(coef)
    inside = (box.lower < coef) & (coef < box.upper)
    rises = np.where(descent > 0, high, -low) * ~(inside & (low == high))
    moving = np.where(descent > 0, coef < box.upper, coef > box.lower)
    moving &= np.abs(descent) > gradient_rounding(model, fit) * model.spreads
    with np.errstate(divide="ignore"):
        return float((np.abs(descent)[moving] / np.abs(rises[moving])).max(initial=0.0))


def _in_null_space(solver: "Solver", least: Least) -> Solution:
    """Minimize the loss over the directions that the penalty ignores, or at a corner."""
    model, basis = solver.model, solver.model.null_space
    corner: Values = 0.0
    known: dict[str, Any] = {}
    if least.corner is not None:
        basis, corner, eta = basis[:, :0], least.corner, model.design.predict(least.corner)
        residual = model.loss.of_residuals
        known = {"y": model.y - eta} if residual else {"loss": model.loss.with_offset(eta)}
    elif basis.shape[1] == 0 and model.loss.quadratic:
        solution = replace(model.start(), route="closed form")  # Ω = 0 leaves no other point
        loss = model.evaluate(solution).loss
        return _certified(
            solver, solution, Bound(0.0, loss * (1 - sum_rounding(model.n)), 0.0), least
        )
    base, rules = model.design.base, []
    own = _common_basis(model, basis)
    if basis.shape[1]:
        basis = np.kron(np.eye(model.design.responses), own)
        rules = [Term(atom, basis if A is None else A @ basis) for atom, A in model.constraints]
    design = model.design.like(Design(base.along(own), base.shares))
    reduced = model.replaced(design=design, penalty=L1L2(0.0, 1.0), constraints=rules, **known)
    inner = unpenalized.minimize_loss(solver.about(reduced))[0]
    solid = np.abs(inner.coef) * reduced.spreads > FEW_ROUNDINGS * model.scales.response
    coef = model.penalty.onto_null_space(
        ((inner.coef * solid).reshape(-1, own.shape[1]) @ own.T).ravel()
    )
    coef = coef + corner
    for atom, matrix in model.constraints:
        coef = atom.prox(coef) if matrix is None and isinstance(atom, Bounds) else coef
    solution = Solution(coef, inner.intercept, theta=inner.theta, route="null model")
    assert inner.bound is not None
    # The basis and its predictions are rounded.
    size = model.gradient_size(reduced.evaluate(inner).theta) * model.design.term_sizes(
        coef, model.magnitudes
    )
    value = inner.bound.value - (4 * FEW_ROUNDINGS + sum_rounding(model.p)) * size
    return _certified(solver, solution, inner.bound._replace(value=value), least)


def _common_basis(model: Model, basis: Array) -> Array:
    """Return the directions that the penalty ignores in each response; zero if there are none."""
    responses, p = model.design.responses, model.design.base.p
    if not basis.shape[1]:
        return np.zeros((p, 1))
    if responses > 1:
        left, singular, _ = np.linalg.svd(basis.T.reshape(-1, p).T, full_matrices=False)
        if np.count_nonzero(kept := singular > 0.5) * responses != basis.shape[1]:
            raise NotConvergedError("The penalty ignores directions that tie responses together.")
        basis = left[:, kept]
    # In these directions one huge column does not hide the others.
    return basis @ np.linalg.inv(np.linalg.qr(basis * model.magnitudes[:p, None], mode="r"))


def _certified(solver: "Solver", solution: Solution, bound: Bound, least: Least) -> Solution:
    form = Form("r", least.value + least.rounding)
    if not against(solver.model, form, solution, bound, solver.run):
        raise solver.failure(Form("r", least.value), solution)
    return solution


def _on_flat_set(solver: "Solver", least: Least) -> Solution:
    """Find the null fit of a model that is too large for the barrier method, or has other cones.

    A kink makes some finite λ reach the least Ω. Without one, the set of least Ω is taken to be
    flat, and probes find where it extends.
    """
    model, anchor, solution, excess = solver.model, least.anchor, None, math.inf
    assert anchor is not None
    for lam in 1.5 * strong_lam(model) * 4.0 ** np.arange(10):
        if excess < -least.rounding:
            raise NotConvergedError(_NO_LEAST)
        with contextlib.suppress(NotConvergedError):
            solution = solver.penalized(lam, solution)
            before, excess = excess, solution.certificate.r - least.value
            if abs(excess) <= least.rounding and before > 1e3 * least.rounding:
                assert solution.bound is not None
                value = solution.bound.value - lam * least.value
                bound = solution.bound._replace(lam=0.0, value=value)
                return _certified(solver, replace(solution, lam=0.0), bound, least)
    size, flat = np.abs(typical_coef(model)).max(), np.zeros((model.p, 0))
    probes = np.random.default_rng(0)
    while flat.shape[1] < model.p - 1:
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
    inner = pinned.penalized(0.0, Solution(anchor, model.start().intercept))
    assert inner.bound is not None
    solution = inner.changed(multipliers=None, stored=inner.stored)
    if model.penalty.value(solution.coef) > least.value + least.rounding:
        raise NotConvergedError(
            "The penalty's least value is reached only as lam → ∞, on a set that is not flat. "
            "State that set as a constraint, or use a slightly larger r."
        )
    return _certified(solver, solution, inner.bound._replace(guarantee="local"), least)


def _settle(solver: "Solver", point: Array) -> Array:
    """Repeat the prox of Ω plus the constraints until it stops: a minimizer near the point."""
    from scipy import sparse

    model = solver.model
    size, height = float(np.abs(typical_coef(model)).max()), typical_penalty(model)
    identity = sparse.eye_array(model.p, format="csc")
    design = Design(identity if model.p > 150 else identity.toarray(), 1 / model.p)
    if model.penalty.plain:  # the typical Ω is that of the cheapest columns, and can be far less
        height = max(height, float(model.penalty.value(size * np.cos(np.arange(model.p)))))
    lam, change = size**2 / height, math.inf
    for count in range(60):
        near = Model(design, point, Squared(), model.penalty, model.constraints, False)
        near.scales = near.scales._replace(loss=size**2 / 2, gradient=size, response=size)
        solver.run.distrusts_prox = True
        form = Form("lam", lam * 10.0 ** min(count, 3))
        moved = routes.finish(near, form, Solution(point), solver.run).coef
        before, change = change, np.abs(moved - point).max() / (size + np.abs(point).max())
        if count and (change <= 1e-13 or before <= 2 * change <= 1e-9):  # rounding has taken over
            return moved
        point = moved
    if model.penalty.plain:
        raise NotConvergedError(_NO_LEAST)
    raise UnboundedError(
        "The penalty attains no least value, so lam_max does not exist. Give lam or r explicitly."
    )
