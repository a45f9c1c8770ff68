"""The plain CVXPY model in the data's own units, for users to inspect and extend."""

from dataclasses import dataclass
from typing import Any

from penopt.base.arrays import Array, Expression
from penopt.constraints import Bounds, LinearConstraint
from penopt.expressions import cvx
from penopt.expressions.programs import split_model
from penopt.losses import Loss
from penopt.model.data import Data
from penopt.model.records import Form
from penopt.penalties import Penalty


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


def build(
    data: Data,
    loss: Loss,
    penalty: Penalty,
    constraints: tuple[Any, ...],
    intercept: bool,
    deviations: Array | None,
    form: Form,
) -> CvxpyModel:
    import cvxpy as cp

    weights = 1 / data.n if data.weights is None else data.weights / data.weights.sum()
    with cvx.LOCK:
        coef = cp.Variable(data.p, name="coef")
        offset = cp.Variable(name="intercept") if intercept else cp.Constant(0.0)
        strength = cp.Parameter(name=form.kind, nonneg=form.kind == "lam", value=form.value)
        fit = loss.expr(data.y, data.X @ coef + offset, loss.total_weight * weights)
        scaled = coef if deviations is None else cp.multiply(deviations, coef)
        size, rules = split_model(penalty.expr(scaled))
        for constraint in constraints:
            rules += _stated(constraint, coef)
        objective, bound = fit + strength * size, None
        if form.kind != "lam":
            objective, limited = (fit, size) if form.kind == "r" else (size, fit)
            bound = limited <= strength
        problem = cp.Problem(cp.Minimize(objective), rules if bound is None else [bound, *rules])
    return CvxpyModel(problem, coef, offset, bound, strength, fit, size)


def _stated(constraint: Any, coef: Expression) -> list[Any]:
    if isinstance(constraint, Bounds):
        return constraint.expr(coef)
    if isinstance(constraint, LinearConstraint):
        return constraint.limits.expr(constraint.A @ coef)
    stated = constraint(coef)
    return list(stated) if isinstance(stated, list | tuple) else [stated]
