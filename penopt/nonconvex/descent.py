"""Stationary points of a smooth loss plus a non-convex term.

On a quadratic model of the loss, proximal steps choose the support and Newton steps solve on it.
No step raises the objective.
"""

import numpy as np

from penopt.base.arrays import EPS, Array
from penopt.base.run import Run
from penopt.base.tolerances import KKT_FACTOR
from penopt.certify.primal import sizes_at
from penopt.linalg.systems import cholesky_solver
from penopt.model.model import Model
from penopt.model.records import Solution
from penopt.native.quadratic import Quadratic
from penopt.nonconvex.shapes import Iterate, Separable, Shape
from penopt.nonconvex.stationarity import kkt_residual
from penopt.solving.working_set import WorkingSet

_MOST_STEPS, _MOST_MODELS, _MOST_HALVINGS = 5000, 300, 30
_NEAR_MISS = 0.85  # of its threshold; such a column would soon cost a pass of its own
_LEAST_ROOM = 50  # columns that may join the working set at once
_FIRST_DAMPING = 1e-4  # of the null fit's curvature
_SLACK = 16 * EPS  # the share of an objective that its rounding may hide


class Descent:
    """Descends on one model within one run. Its working set carries over from λ to λ."""

    def __init__(self, model: Model, run: Run) -> None:
        self._model, self._run, self._columns = model, run, WorkingSet(model)

    def solve(self, shape: Shape, solution: Solution) -> Solution:
        """Minimize damped Newton models of the loss until no column of the data objects."""
        model, columns, tol = self._model, self._columns, self._run.tol
        damping, settled = _FIRST_DAMPING, False
        for count in range(_MOST_MODELS):
            if isinstance(shape, Separable):
                settled &= not self._gather(shape, solution, prune=not count)
            if settled:
                break
            if columns.part is None or not isinstance(shape, Separable):
                trial = self._minimize_model(model, shape, solution, damping)
            else:
                point, narrow = model.evaluate(solution), columns.narrow(solution)
                narrow.point = point._replace(gradient=point.gradient[columns.index])
                part = shape.restrict(columns.index)
                trial = columns.widen(self._minimize_model(columns.part, part, narrow, damping))
            if model.loss.quadratic:
                solution, settled = trial, True
                continue
            old, new = (model.evaluate(s).loss + shape.value(s.coef) for s in (solution, trial))
            sizes = sizes_at(model, solution, model.spreads, model.scales.stiffness)
            level = abs(old) + abs(model.least_loss) + sizes.gradient * sizes.predictions
            if new <= old + _SLACK * level + model.nearly_exact_loss:
                # Stop one step past the tolerance, or where rounding ends the progress.
                was, now = (kkt_residual(model, shape, each) for each in (solution, trial))
                settled = max(was, now) <= tol or was <= now <= KKT_FACTOR * tol
                solution, damping = trial, damping / 10
            else:
                damping = max(10 * damping, _FIRST_DAMPING)
        return solution

    def _gather(self, shape: Separable, solution: Solution, prune: bool) -> bool:
        """Bring the support and the worst violators into the working set; tell if any came."""
        model, columns = self._model, self._columns
        gradient, threshold = (
            np.abs(model.evaluate(solution).gradient),
            shape.entry(1 / model.steps)[0],
        )
        urgency = np.where(solution.coef != 0, np.inf, gradient - _NEAR_MISS * threshold)
        inside, urgency[columns.index] = urgency[columns.index], 0.0
        if columns.part is not None and not np.any(urgency > (1 - _NEAR_MISS) * threshold):
            return False
        room = _LEAST_ROOM + np.count_nonzero(solution.coef)
        if prune and np.count_nonzero(inside <= 0) > room:
            columns.keep(np.flatnonzero(inside > 0))
        near = np.flatnonzero(urgency > 0)
        worst = np.argsort((threshold - gradient)[near] / model.spreads[near], kind="stable")
        columns.include(np.union1d(near[worst[:room]], solution.coef.nonzero()[0]))
        if columns.part is None:  # a model needs a column
            columns.include(np.arange(1))
        return True

    def _minimize_model(
        self, model: Model, shape: Shape, start: Solution, damping: float
    ) -> Solution:
        point = model.evaluate(start)
        if model.loss.quadratic:  # the data's gradient corrects the Gram matrix's rounding
            quadratic = Quadratic.of(model)
            quadratic.linear = quadratic.product(start.coef) - point.gradient
            return Solution(minimize(quadratic, shape, start.coef, self._run))
        curvature = model.loss.curvature(model.y, point.eta, model.weights) + np.zeros(model.n)
        curvature += damping * model.scales.stiffness * model.design.shares
        size = model.gradient_size(point.theta)
        quadratic, intercept_step = Quadratic.around(model, start, curvature, size)
        coef = minimize(quadratic, shape, start.coef, self._run)
        return Solution(coef, start.intercept + intercept_step(coef - start.coef))


def minimize(quadratic: Quadratic, shape: Shape, coef: Array, run: Run) -> Array:
    """Return a stationary point of a quadratic plus the term, or the last point on the way."""
    for _ in range(_MOST_STEPS):
        run.check_time()
        iterate = shape.step(quadratic, coef)
        if iterate.settled:
            return iterate.coef
        before, coef = coef, _newton_step(quadratic, shape, iterate)
        if coef is before:
            break
    return coef


def _newton_step(quadratic: Quadratic, shape: Shape, iterate: Iterate) -> Array:
    """Solve on the signed support. A coefficient that would change its sign stops at 0."""
    from scipy.linalg.lapack import dpotrs

    if (curvature := iterate.curvature) is None:
        return iterate.coef
    support = iterate.coef.nonzero()[0]
    gram, point = quadratic.submatrix(support), iterate.coef[support]
    gradient = iterate.gradient[support]
    downhill = -gradient - iterate.slopes[support]
    try:
        move, convex = dpotrs(np.linalg.cholesky(gram + curvature).T, downhill)[0], True
    except np.linalg.LinAlgError:  # reweight instead: the tangent lies above a concave term
        move, convex = (
            cholesky_solver(gram + np.diag(curvature.diagonal().clip(0)))(downhill),
            False,
        )

    def trial(length: float) -> tuple[float, Array]:
        coef, target = iterate.coef.copy(), point + length * move
        target[target / point < _SLACK] = 0.0
        coef[support], change = target, target - point
        return change.dot(gradient + gram.dot(change) / 2) + shape.value(coef) - iterate.value, coef

    length, (rise, coef) = 1.0, trial(1.0)
    for _ in range(_MOST_HALVINGS):
        if rise <= _SLACK * abs(iterate.value):
            # The tangent understates the descent, by far where the objective is nearly flat.
            while not convex and length >= 1 and (longer := trial(length := 2 * length))[0] < rise:
                rise, coef = longer
            return coef
        first_zero = 1 / max((-move / point).max(), EPS)
        length = first_zero if first_zero < length and length <= 1 / 4 else length / 2
        rise, coef = trial(length)
    return iterate.coef
