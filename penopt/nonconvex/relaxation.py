"""Multi-stage convex relaxation for Ω = c·Σ|bⱼ|^q with q < 1.

Each stage replaces Ω by its tangent at the last solution. The tangent lies above Ω, so the stage
is a weighted lasso whose solution is feasible and no worse. At 0 the tangent is vertical, so a
column that leaves never returns in a stage: several starts, and then `Descent`, make up for that.
"""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InfeasibleError, NotConvergedError, UnboundedError
from penopt.base.run import Run
from penopt.certify.certificate import Certificate
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.penalties import Lasso
from penopt.solving import Solver

_STARTS = (0.9, 0.5, 0.2, 0.05, 0.01, 1e-3)  # lasso solutions, at these shares of its lam_max
_ROUTE = "multi-stage convex relaxation"
_MOST_STAGES = 20_000
_ROUGH = 1e-3  # the accuracy at which the starts are compared
_FINEST = 1e-12  # the relative change at which stages end, however small tol is
_ROUNDING = 1e-13  # a KKT residual that no further stage can lower
_KEPT_FACES = 20
_LEAST_EIGENVALUE = 1e-5  # share of the largest; below it the closed form lacks the digits
_LEAST_REMAINDER = 1e-3  # of an unpenalized coefficient; a smaller difference has lost its digits


class Relaxation:
    """Local solutions of one model within one run."""

    def __init__(self, model: Model, run: Run, name: str, q: float, factor: float) -> None:
        self.model, self.run, self.name = model, run, name
        self.q, self.factor = q, factor
        self._lasso = self._weighted_lasso(self.model, self.model.spreads)
        self._faces: dict[bytes, _Face] = {}

    def solve(self, form: Form) -> Solution:
        """Return the best of the stationary points that the starts lead to."""
        if form.kind == "r" and form.value < 0:
            raise InfeasibleError(f"No coefficients have {form}: the penalty is at least 0.")
        if form in (Form("lam", 0.0), Form("r", math.inf)):
            return self._labelled(form, self._lasso.solve(Form("lam", 0.0)), 0.0)
        if form in (Form("lam", math.inf), Form("r", 0.0)) or (
            form.kind == "delta" and self._null.certificate.loss <= form.value
        ):
            return self._descend(form, self._null, _ROUGH)
        found = [self._descend(form, start, _ROUGH) for start in self._starts(form)]
        best = min(found, key=lambda each: each.certificate.objective)
        return self._descend(form, best, max(self.run.tol, _FINEST))

    @cached_property
    def _null(self) -> Solution:
        return self._lasso.solve(Form("lam", math.inf))

    @cached_property
    def _lasso_fits(self) -> list[Solution]:
        fits = [self._null]
        for share in (*_STARTS, *[0.0] * (self.model.p < self.model.n)):
            with suppress(UnboundedError):
                fits.append(self._lasso.solve(Form("lam", share * self._null.lam), fits[-1]))
        return fits

    def _starts(self, form: Form) -> list[Solution]:
        if form.kind == "delta":
            feasible = [fit for fit in self._lasso_fits if fit.certificate.loss <= form.value]
            return [self._lasso.solve(form), *feasible]
        if form.kind == "lam":
            return self._lasso_fits
        shares = (min(form.value / (self._value(fit) or 1.0), 1.0) for fit in self._lasso_fits)
        return [
            Solution(fit.coef * share ** (1 / self.q), fit.intercept)
            for fit, share in zip(self._lasso_fits, shares, strict=True)
        ]

    def _descend(self, form: Form, solution: Solution, accuracy: float) -> Solution:
        """Run stages until the weights stop changing."""
        for _ in range(_MOST_STAGES):
            self.run.check_time()
            support = np.flatnonzero(solution.coef)
            if not support.size:  # 0 is a local minimum at every λ > 0
                lam = form.value if form.kind == "lam" else math.nan
                return self._labelled(
                    form, Solution(0 * solution.coef, self._null.intercept, lam), 0.0
                )
            before = solution.coef[support]
            solution = self._stage(form, support, before, solution.intercept)
            change = np.abs(solution.coef[support] / before - 1).max()
            if change <= accuracy or self._is_rounding(solution, support, before):
                if form.kind == "lam" and self._drop_a_column(form.value, solution):
                    continue
                return self._labelled(form, solution, self._residual(solution, support, before))
        raise NotConvergedError(
            f"The relaxation at {form} did not settle in {_MOST_STAGES} stages. Raise tol."
        )

    def _stage(self, form: Form, support: Array, coef: Array, intercept: float) -> Solution:
        weights = self._slopes(coef)
        if form.kind == "r":
            offset = (1 - self.q) * self.model.penalty.value(coef)
            form = Form("r", max(form.value - offset, 0.0))
        if (key := support.tobytes()) not in self._faces:
            self._faces = dict([*self._faces.items()][-_KEPT_FACES:])
            self._faces[key] = _Face(self.model, support)
        face = self._faces[key]
        part = face.solve(form, weights, coef) if self.name == "auto" else None
        if part is None:
            start = Solution(coef, intercept)
            part = self._weighted_lasso(face.model, weights).solve(form, start)
        full = np.zeros(self.model.p)
        full[support] = part.coef
        return Solution(full, part.intercept, part.lam)

    def _is_rounding(self, solution: Solution, support: Array, before: Array) -> bool:
        """Tell whether the coefficients moved too little for a further stage to notice."""
        return bool(
            solution.coef[support].all() and self._residual(solution, support, before) < _ROUNDING
        )

    def _residual(self, solution: Solution, support: Array, before: Array) -> float:
        """Return the error in stationarity: the stage's weights were taken at ``before``."""
        if not 0 < solution.lam < math.inf:
            return 0.0
        change = np.abs(self._slopes(solution.coef[support]) - self._slopes(before))
        largest = (change / self.model.spreads[support]).max()
        return float(solution.lam * largest / self.model.scales.gradient)

    def _drop_a_column(self, lam: float, solution: Solution) -> bool:
        """Zero the coefficient whose removal lowers the objective most, if there is one."""
        model, support = self.model, np.flatnonzero(solution.coef)
        coef, point = solution.coef[support], model.evaluate(solution)
        parts = model.design.take(support).predict(np.diag(coef))
        losses = np.array([model.loss.value(model.y, point.eta - p, model.weights) for p in parts])
        savings = lam * self.factor * np.abs(coef) ** self.q - (losses - point.loss)
        if savings.max() <= 0:
            return False
        solution.coef[support[savings.argmax()]] = 0.0
        return True

    def _slopes(self, coef: Array) -> Array:
        return self.factor * self.q * np.abs(coef) ** (self.q - 1)

    def _weighted_lasso(self, model: Model, weights: Array) -> Solver:
        return Solver(model.replaced(penalty=Lasso(weights)), self.run.afresh(), self.name)

    def _value(self, solution: Solution) -> float:
        return float(self.model.penalty.value(solution.coef))

    def _labelled(self, form: Form, solution: Solution, kkt: float) -> Solution:
        local = Solution(solution.coef, solution.intercept, solution.lam, route=_ROUTE)
        loss, value = float(self.model.evaluate(local).loss), self._value(local)
        local.certificate = Certificate(
            True,
            math.nan,
            kkt,
            0.0,
            loss,
            value,
            form.objective(loss, value),
            -math.inf,
            "stationary",
        )
        return local


class _Face:
    """Some columns. With the squared loss, a stage that keeps its signs has a closed form."""

    def __init__(self, model: Model, support: Array) -> None:
        self.model = model.replaced(design=model.design.take(support))
        self._inverse = None
        if model.loss.quadratic and len(support) < model.n:
            sizes = np.outer(self.model.spreads, self.model.spreads)
            squares, vectors = np.linalg.eigh(self.model.gram / sizes)
            if squares[0] > _LEAST_EIGENVALUE * squares[-1]:
                self._inverse = (vectors / squares) @ vectors.T / sizes
                self._free = self._inverse @ self.model.design.correlate(model.weights * model.y)

    def solve(self, form: Form, weights: Array, coef: Array) -> Solution | None:
        if self._inverse is None or form.kind == "delta":
            return None
        slopes, lam = weights * np.sign(coef), form.value
        direction = self._inverse @ slopes
        if form.kind == "r":
            lam = max((slopes @ self._free - form.value) / (slopes @ direction), 0.0)
        moved = self._free - lam * direction
        keeps = moved * np.sign(coef) > _LEAST_REMAINDER * np.abs(self._free)
        return Solution(moved, 0.0, lam) if keeps.all() else None
