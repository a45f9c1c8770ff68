"""The plain CVXPY model in the data's own units, for users to inspect and extend."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values, dense, pick
from penopt.constraints import Bounds, LinearConstraint, listed
from penopt.expressions import cvx
from penopt.expressions.programs import split_model
from penopt.model.data import Data
from penopt.model.records import Form
from penopt.model.statement import Statement
from penopt.penalties.around import with_scaled_priors
from penopt.penalties.matrices import flattened

_BLOCK = 1_000_000  # entries


@dataclass(frozen=True)
class CvxpyModel:
    """A DPP model with the strength as its only parameter. Nothing certifies what it returns.

    Attributes
    ----------
    problem : cvxpy.Problem
    coef : cvxpy.Variable
    intercept : cvxpy.Variable or cvxpy.Constant
        The constant 0 if the problem has no intercept.
    constraint : cvxpy.Constraint or None
        Ω ≤ r, whose dual is λ; or L ≤ δ, whose dual is 1/λ. None in the Tikhonov form.
    parameter : cvxpy.Parameter
        Holds lam, r or delta. Set its value to solve again without compiling.
    loss, penalty : cvxpy.Expression
    """

    problem: Any
    coef: Any
    intercept: Any
    constraint: Any
    parameter: Any
    loss: Any
    penalty: Any


def build(statement: Statement, form: Form) -> CvxpyModel:
    """State the problem from the user's own data and parts, and nothing derived from them."""
    import cvxpy as cp

    data = statement.data
    with cvx.LOCK:
        several = (data.responses,) * (data.responses > 1)
        coef = cp.Variable((data.p, *several), name="coef")
        offset = cp.Variable(several, name="intercept") if statement.intercept else cp.Constant(0.0)
        strength = cp.Parameter(name=form.kind, nonneg=form.kind == "lam", value=form.value)
        fit = _loss(statement, coef, offset)
        size, rules = penalty_and_rules(statement, coef)
        for constraint in statement.constraints:
            rules += [] if callable(constraint) else stated(constraint, coef)
        objective, bound = fit + strength * size, None
        if form.kind != "lam":
            objective, limited = (fit, size) if form.kind == "r" else (size, fit)
            bound = limited <= strength
        problem = cp.Problem(cp.Minimize(objective), rules if bound is None else [bound, *rules])
    return CvxpyModel(problem, coef, offset, bound, strength, fit, size)


def _loss(statement: Statement, coef: Expression, intercept: Expression) -> Expression:
    import cvxpy as cp

    data, loss, shares = statement.data, statement.loss, _shares(statement.data)
    rows: Any = slice(None) if data.weights is None or shares.all() else shares > 0
    weights = None if data.weights is None else data.weights[rows]
    bound, y = loss.on_rows(rows).bind(data.y[rows], weights, data.responses)
    eta = data.X[rows] @ coef + (0.0 if data.offset is None else data.offset[rows])
    shares = pick(shares, rows)
    if data.responses == 1:
        return bound.expr(y, eta + intercept, bound.total_weight * shares)
    if statement.intercept:
        eta += np.ones((eta.shape[0], 1)) @ cp.reshape(intercept, (1, data.responses), order="F")
    shares = np.tile(shares + np.zeros(eta.shape[0]), data.responses) / data.responses
    return bound.expr(y, cp.vec(eta, order="F"), bound.total_weight * shares)


def penalty_and_rules(statement: Statement, coef: Expression) -> tuple[Expression, list[Any]]:
    """Return Ω with its own constraints and those of the user's functions."""
    import cvxpy as cp

    data, scaled = statement.data, coef if coef.ndim == 1 else cp.vec(coef, order="F")
    penalty = flattened(statement.penalty, data.p, data.responses)
    if statement.standardize:
        deviations = np.tile(_deviations(data), data.responses)
        penalty, scaled = with_scaled_priors(penalty, deviations), cp.multiply(deviations, scaled)
    size, rules = split_model(penalty.expr(scaled))
    for function in filter(callable, statement.constraints):
        rules += stated(function, coef)
    return size, rules


def stated(constraint: Any, coef: Expression) -> list[Any]:
    if coef.ndim == 2 and not callable(constraint):
        return [rule for k in range(coef.shape[1]) for rule in stated(constraint, coef[:, k])]
    if isinstance(constraint, Bounds):
        return constraint.expr(coef)
    if isinstance(constraint, LinearConstraint):
        return constraint.limits.expr(constraint.A @ coef)
    return listed(constraint(coef))


def _shares(data: Data) -> Values:
    return 1 / data.n if data.weights is None else data.weights / data.weights.sum()


def _deviations(data: Data) -> Array:
    """Compute them apart from the solvers' own, so that the cross-check can see a fault there."""
    shares = _shares(data) + np.zeros(data.n)
    width, squares = max(_BLOCK // data.n, 1), []
    for left in range(0, data.p, width):
        block = dense(data.X[:, left : left + width])
        block = block - block[shares.argmax()]
        squares.append(shares @ (block - shares @ block) ** 2)
    return np.sqrt(np.concatenate(squares))
