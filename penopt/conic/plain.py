"""The plain CVXPY model in the data's own units, for users to inspect and extend."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values, dense
from penopt.constraints import Bounds, LinearConstraint, listed
from penopt.expressions import cvx
from penopt.expressions.programs import split_model
from penopt.model.data import Data
from penopt.model.records import Form
from penopt.model.statement import Statement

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

    data, loss = statement.data, statement.loss
    with cvx.LOCK:
        coef = cp.Variable(data.p, name="coef")
        offset = cp.Variable(name="intercept") if statement.intercept else cp.Constant(0.0)
        strength = cp.Parameter(name=form.kind, nonneg=form.kind == "lam", value=form.value)
        fit = loss.expr(data.y, data.X @ coef + offset, loss.total_weight * _shares(data))
        size, rules = penalty_and_rules(statement, coef)
        for constraint in statement.constraints:
            rules += [] if callable(constraint) else stated(constraint, coef)
        objective, bound = fit + strength * size, None
        if form.kind != "lam":
            objective, limited = (fit, size) if form.kind == "r" else (size, fit)
            bound = limited <= strength
        problem = cp.Problem(cp.Minimize(objective), rules if bound is None else [bound, *rules])
    return CvxpyModel(problem, coef, offset, bound, strength, fit, size)


def penalty_and_rules(statement: Statement, coef: Expression) -> tuple[Expression, list[Any]]:
    """Return Ω with its own constraints and those of the user's functions."""
    import cvxpy as cp

    scaled = cp.multiply(_deviations(statement.data), coef) if statement.standardize else coef
    size, rules = split_model(statement.penalty.expr(scaled))
    for function in filter(callable, statement.constraints):
        rules += stated(function, coef)
    return size, rules


def stated(constraint: Any, coef: Expression) -> list[Any]:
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
