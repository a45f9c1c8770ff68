"""The solution at λ = 0: a minimizer of the loss, and of all those the one with the least Ω."""

import contextlib
import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from penopt.base.arrays import EPS, Array, dense, is_sparse
from penopt.base.errors import NotConvergedError
from penopt.base.tolerances import WORST_GAP
from penopt.certify.judge import against, certify
from penopt.certify.programs import dual_value
from penopt.linalg.leastsquares import least_squares
from penopt.losses import Squared
from penopt.model.lowering import Lowered
from penopt.model.model import Model
from penopt.model.records import Form, Solution, Stored
from penopt.model.tangent import optimal_face
from penopt.model.typical import kink_size, typical_lam
from penopt.native import barrier
from penopt.solving import existence, programs

if TYPE_CHECKING:
    from penopt.solving.solver import Solver

_UNPENALIZED = Form("lam", 0.0)
_LARGEST_DENSE_COPY = 1_000_000
_LARGEST_REFIT = 20_000  # entries


class End(NamedTuple):
    solution: Solution
    least_penalty: float  # a bound below Ω at every minimizer of the loss


def solve(solver: "Solver") -> End:
    model = solver.model
    if model.by_products:
        raise NotConvergedError(
            "The unpenalized fit needs the rank of X, which a large operator does not reveal. "
            "Use a positive lam, or a smaller r or a larger delta."
        )
    first, full_rank = minimize_loss(solver)
    assert first.measured is not None
    # A loss such as the hinge is least on a whole range of predictions.
    exact_fit = model.loss.built_in and first.measured.excess <= model.nearly_exact_loss
    shares_predictions = model.loss.strictly_convex or not model.loss.robust and model.loss.built_in
    finite = first.certificate.r < math.inf
    if (shares_predictions or exact_fit) and full_rank and finite:
        return End(first, first.certificate.r)
    closed = model.penalty.l1_l2() and not model.constraints and shares_predictions
    methods = [_with_same_predictions if shares_predictions or exact_fit else _in_the_limit]
    if programs.fits(model):
        quick = programs.fits(model, programs.QUICK) or not model.penalty.plain
        methods.insert(0 if quick and not closed else 1, _on_the_face)
    solution = first
    for method in methods:
        with contextlib.suppress(NotConvergedError, np.linalg.LinAlgError):
            solution, least = method(solver, first)
            assert solution.bound is not None
            if against(model, _UNPENALIZED, solution, solution.bound, solver.run):
                size = abs(solution.certificate.r) + 1e-9 * kink_size(model)
                if solution.certificate.r - least <= WORST_GAP * size:
                    return End(solution, least)
    raise NotConvergedError(
        "The loss has many minimizers, and the one of least penalty could not be established. "
        "A small positive lam gives a fit near it.",
        first,
    )


def minimize_loss(solver: "Solver") -> tuple[Solution, bool]:
    """Return some minimizer of the loss, and whether the columns are known to be independent."""
    model = solver.model
    if model.p >= model.n / 2:  # likely separable, which Newton's method is slow to reveal
        existence.require_no_escape(model, model.start(), solver.run)
    if (base := model.design.base).is_sparse and base.n * base.p > _LARGEST_DENSE_COPY:
        full_rank = model.suits_gram and model.p < model.n and _well_conditioned(model.gram)
        return solver.penalized(0.0, None), full_rank
    coef, rank = _least_squares(model, model.y, 1.0)
    if model.loss.of_residuals and not model.constraints:
        solution = Solution(coef, route="least squares", stable=True)
        if model.free_intercept:
            solution.intercept = model.design.responses * model.design.totals(
                model.design.shares * model.y
            )
        elif (stored := _uncentred_fit(model)) is not None:
            solution = replace(model.origin.from_data(*stored), route="least squares", stable=True)
        with np.errstate(all="ignore"):
            if certify(model, _UNPENALIZED, solution, solver.run):
                return solution, rank == model.p
    return solver.penalized(0.0, None), rank == model.p


def _uncentred_fit(model: Model) -> Stored | None:
    """Refit a small unique least-squares solution, since centring costs it digits."""
    X, y = model.origin.X, model.origin.y
    plain = model.intercept and not np.ndim(model.design.shares) and bool(model.y.any())
    plain &= model.origin.offset is None and model.origin.prior is None and len(y) == X.shape[0]
    if not plain or is_sparse(X) or X.size > _LARGEST_REFIT or model.p >= model.n:
        return None
    exact = least_squares(np.column_stack([np.ones(model.n), X]), y)
    return Stored(exact.coef[1:], exact.coef[0]) if exact.rank > model.p else None


def _least_squares(model: Model, target: Array, units: Array | float) -> tuple[Array, int]:
    """Fit the target with the least ‖b / units‖, and return the rank of the design."""
    design, (matrix, means) = model.design, model.design.base.explicit()
    root = np.sqrt(design.base.shares / np.max(design.base.shares)) + np.zeros(design.base.n)
    targets = (root * target.reshape(design.responses, -1)).T
    result = least_squares((dense(matrix) - means) * root[:, None] * units, targets)
    return design.flat(result.coef.T) * units, result.rank * design.levels


def _well_conditioned(gram: Array) -> bool:
    root = np.sqrt(gram.diagonal())
    return bool(root.all() and np.linalg.eigvalsh(gram / np.outer(root, root))[0] > 1e-10)


def _on_the_face(solver: "Solver", first: Solution) -> End:
    """Minimize Ω over the face of the program on which the loss is least."""
    model, run, lowered = solver.model, solver.run, Lowered.of(solver.model)
    saddle = barrier.solve(program := lowered.at(0.0), run)
    bound = programs.solution_of(model, 0.0, program, saddle).bound
    face = optimal_face(program, saddle)
    scale = max(abs(model.penalty.value(saddle.x.high[: model.p])), lowered.penalty.scale)
    second = replace(lowered.penalty + face, start=face.start, scale=scale)
    if not scale < math.inf:
        second = replace(second, scale=lowered.penalty.scale)
    saddle = barrier.solve(second, run)
    solution = replace(programs.rounded(model, saddle.x, 0.0), bound=bound)
    return End(solution, dual_value(second, saddle)[0])


def _with_same_predictions(solver: "Solver", first: Solution) -> End:
    """Minimize Ω subject to the predictions of ``first``, by Bregman iteration.

    Each step solves a Tikhonov problem and adds its residual back to the response. That is the
    method of multipliers, and ends after finitely many steps for a polyhedral penalty. A step's
    solution has the least Ω for its own predictions, to within its gap over λ.
    """
    model = solver.model
    target = model.design.predict(first.coef)
    target *= np.abs(target).max() > 1e-13 * model.scales.response  # rounding sets no scale
    small = not model.design.is_sparse or model.n * model.p <= _LARGEST_DENSE_COPY
    if model.ridge_weights is not None and small:
        coef = _least_squares(model, target, 1 / np.sqrt(model.ridge_weights))[0]
        return End(first.changed(coef=coef, bound=first.bound), model.penalty.value(coef))
    shift, solution, miss = np.zeros(model.n), None, np.inf
    typical = typical_lam(model.replaced(y=target, loss=Squared()))
    lam = 0.03 * typical
    for _ in range(150):
        inner = model.replaced(y=target + shift, loss=Squared())
        solution = solver.about(inner).penalized(lam, solution and solution.changed())
        residual = target - inner.evaluate(solution).eta
        previous, miss = miss, np.sqrt(np.sum(model.design.shares * residual**2))
        size = model.scales.response + np.abs(solution.coef) @ model.spreads
        if miss <= 4 * EPS * size or previous <= 2 * miss <= 1e-12 * size:
            break
        shift = shift + residual
        if miss > 0.03 * previous and lam > 1e-8 * typical:
            lam, shift = lam / 10, shift / 10
    assert solution is not None
    proof = solution.certificate
    least = proof.r - (proof.objective - proof.lower_bound) / solution.lam
    return End(first.changed(coef=solution.coef, bound=first.bound, route=solution.route), least)


def _in_the_limit(solver: "Solver", first: Solution) -> End:
    """Follow λ down to 0, for a loss whose minimizers need not share their predictions."""
    model, solution = solver.model, first
    assert first.measured is not None
    for lam in typical_lam(model) * 0.01 ** np.arange(1, 7):
        solution = solver.penalized(lam, solution)
        proof, excess = solution.certificate, solution.certificate.loss - first.certificate.loss
        if excess <= 4 * first.measured.loss_rounding:
            break
    # Every minimizer of the loss has an objective at this λ of at least the bound.
    least = (proof.lower_bound - first.certificate.loss) / solution.lam
    return End(
        first.changed(coef=solution.coef, intercept=solution.intercept, bound=first.bound), least
    )
