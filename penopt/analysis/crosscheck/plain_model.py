"""Hold an answer against the plain model, which shares no centring, scaling or compilation."""

import math
from typing import Any

import numpy as np

from penopt.base.arrays import EPS, Array, Expression, Values, largest
from penopt.base.errors import NotConvergedError
from penopt.base.run import Run
from penopt.conic import plain
from penopt.constraints import Bounds, LinearConstraint, relative_violation
from penopt.expressions import cvx
from penopt.expressions.programs import evaluate
from penopt.model.coordinates import Coordinates
from penopt.model.records import Form, Solution
from penopt.model.rounding import penalty_rounding
from penopt.model.typical import kink_size

_LARGEST_SOLVED = 5000  # entries of X
_FEASIBLE = 1e-9  # the relative violation up to which the plain model's own answer counts
_ROUNDINGS = 64 * EPS


class PlainModel:
    """The model of `Problem.to_cvxpy`. It is evaluated at each answer, and solved if small."""

    def __init__(self, coordinates: Coordinates, tol: float, run: Run) -> None:
        self._statement, self._model, self._tol, self._run = (
            coordinates.statement, coordinates.model, tol, run,
        )  # fmt: skip
        self._plain = plain.build(self._statement, Form("lam", 1.0))
        self.is_solved = self._model.n * self._model.design.base.p <= _LARGEST_SOLVED
        own = {self._plain.coef.id, self._plain.intercept.id} if self._statement.intercept else None
        used = {variable.id for variable in self._plain.problem.variables()}
        self._has_inner = bool(used - (own or {self._plain.coef.id}))

    def objection(self, answer: Solution, lam: float) -> str:
        """Return what the plain model holds against a certified answer, or "" if nothing."""
        model, proof, tol = self._model, answer.certificate, self._tol
        coef, intercept = model.origin.to_data(answer)
        coef = coef.reshape(self._plain.coef.shape, order="F")
        try:
            loss, penalty = self._evaluate(coef, intercept)
        except NotConvergedError:
            return ""
        if (outside := self._violation(coef)) > tol:
            return f"the answer breaks a constraint of the plain model by {outside:.0e}"
        excess = proof.loss - model.least_loss
        slack = tol * max(excess, model.nearly_exact_loss) + self._loss_rounding(coef, intercept)
        if not abs(loss - proof.loss) <= slack:
            return f"the plain model has the loss {loss:.8g} at the answer, not {proof.loss:.8g}"
        blur = 16 * penalty_rounding(model, answer.coef) + tol * kink_size(model) * self._has_inner
        if not abs(penalty - proof.r) <= tol * abs(proof.r) + blur:
            return f"the plain model has the penalty {penalty:.8g} at the answer, not {proof.r:.8g}"
        if self.is_solved and lam < math.inf and (rival := self._solve(lam)) is not None:
            slack += lam * (tol * abs(proof.r) + blur) + rival[1]
            if rival[0] < (own := loss + lam * penalty) - 2 * slack:
                return f"the plain model reaches the objective {rival[0]:.8g}, below {own:.8g}"
        return ""

    def _evaluate(self, coef: Array, intercept: Values) -> tuple[float, float]:
        with cvx.quietly(), np.errstate(all="ignore"):
            self._plain.coef.value = coef
            if self._statement.intercept:
                self._plain.intercept.value = intercept
            loss = float(self._plain.loss.value)
            if not self._has_inner:
                return loss, float(np.asarray(self._plain.penalty.value).item())
        return loss, evaluate(self._penalty, coef.ravel(order="F"))

    def _penalty(self, flat: Expression) -> Any:
        import cvxpy as cp

        return plain.penalty_and_rules(
            self._statement, cp.reshape(flat, self._plain.coef.shape, "F")
        )

    def _solve(self, lam: float) -> tuple[float, float] | None:
        """Return the objective at Clarabel's answer, if that is feasible, and its rounding."""
        own = self._plain
        with cvx.LOCK:
            own.parameter.value = lam
            status = cvx.run_solver(own.problem, "CLARABEL", 1e-10, self._run.seconds_left)
            self._run.check_time()
            if not status.startswith("optimal"):
                return None
            coef, intercept = own.coef.value, own.intercept.value
            edges = self._violation(coef, [*own.penalty.domain, *own.problem.constraints])
        try:
            loss, penalty = self._evaluate(coef, intercept)
        except NotConvergedError:
            return None
        feasible = max(self._violation(coef), edges) <= _FEASIBLE
        return (loss + lam * penalty, self._loss_rounding(coef, intercept)) if feasible else None

    def _violation(self, coef: Array, rules: list[Any] | None = None) -> float:
        """Measure each constraint beside the sizes of its own terms."""
        import cvxpy as cp

        model, worst = self._model, 0.0
        scale = 1.0 if model.origin.scale is None else model.origin.scale
        least = 1e-3 * model.scales.response / (model.spreads * scale)
        sizes = np.abs(coef) + least.reshape(coef.shape, order="F")
        if rules is not None:  # in the smallest of the coefficients' units
            return max((np.max(rule.violation()) / sizes.min() for rule in rules), default=0.0)
        for constraint in self._statement.constraints:
            if isinstance(constraint, Bounds | LinearConstraint):
                limits: Any = constraint
                image, size = coef, sizes
                if isinstance(constraint, LinearConstraint):
                    limits, image = constraint.limits, constraint.A @ coef
                    size = abs(constraint.A) @ sizes + EPS
                worst = max(worst, float((np.abs(image - limits.prox(image.T).T) / size).max()))
            elif not self._has_inner:
                with cvx.quietly():
                    beta = cp.Variable(coef.shape, value=coef)
                    worst = max(worst, relative_violation(plain.stated(constraint, beta), coef))
        return worst

    def _loss_rounding(self, coef: Array, intercept: Values) -> float:
        """The plain model multiplies the raw columns in float64."""
        model, X = self._model, self._statement.data.X
        used = np.unique(coef.nonzero()[0])
        terms = (
            (abs(X[:, used]) @ np.abs(coef[used])).max() + largest(intercept) + model.offset_size
        )
        shift = _ROUNDINGS * (terms + np.abs(model.origin.y).max() * model.loss.of_residuals)
        own = _ROUNDINGS * abs(model.least_loss)
        return shift * (model.scales.gradient + shift * model.scales.stiffness) + own
