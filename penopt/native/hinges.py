"""Trend filtering under a general X, as a lasso on the few knots in use.

With D the differences of order k, β = polynomial + Σ dⱼ·hⱼ, where the hinge hⱼ has Dhⱼ = eⱼ.
Then Ω = ‖d‖₁, and k running sums of the gradient give the multiplier of every knot.
"""

import itertools
from typing import Any

import numpy as np

from penopt.base.arrays import EPS, Array
from penopt.base.run import Run
from penopt.designs.design import Design
from penopt.linalg.systems import cholesky_solver
from penopt.model.model import Model
from penopt.model.records import Solution
from penopt.native import newton
from penopt.penalties.combined import Scaled
from penopt.penalties.elastic_net import L1L2
from penopt.penalties.trend import TrendFilter

_SMALLEST = 100
_MOST_KNOTS = 1000
_MOST_JUMPS = 400  # beyond them the prox of total variation is the faster way
_LARGEST_BASIS = 20_000_000  # numbers


def applies(model: Model) -> bool:
    """Leave out signals seen directly, whose systems are banded, and easy total variation."""
    trend = _unscaled(model)[0]
    if (
        type(trend) is not TrendFilter
        or model.constraints
        or not model.loss.smooth
        or model.by_products
    ):
        return False
    banded = model.design.is_sparse and (model.design.entries <= 5 * model.p or model.p > 10_000)
    return not banded and model.p > _SMALLEST and (trend.order > 1 or model.n < model.p)


def solve(model: Model, lam: float, start: Solution, run: Run) -> Solution | None:
    """Return the solution, or None if it has too many knots or ended short of rounding."""
    trend, factor = _unscaled(model)
    hinges = _Hinges(model, trend.order, factor * lam)
    if (found := hinges.find_knots(start, run)) is None:
        return None
    knots, narrow, complete = found
    solution = Solution(hinges.signal(knots, narrow.coef), narrow.intercept, lam, route="hinges")
    if model.direct:
        return newton.solve(model, lam, solution, run)
    signs = np.sign(narrow.coef[trend.order :])
    return hinges.refined(solution, knots, signs) if complete else None


def _unscaled(model: Model) -> tuple[Any, float]:
    penalty = model.penalty
    return (penalty.inner, penalty.factor) if isinstance(penalty, Scaled) else (penalty, 1.0)


class _Hinges:
    """The basis of hinges. Its coefficients are those of the polynomials, then the jumps d."""

    def __init__(self, model: Model, order: int, limit: float) -> None:
        self._model, self._order, self._limit, self._flat = model, order, limit, model.null_space

    def find_knots(self, start: Solution, run: Run) -> tuple[Array, Solution, bool] | None:
        """Solve the lasso on some knots, drop the idle ones, and add those that object.

        Return the knots, the lasso's solution, and whether no other knot objects.
        """
        model, order = self._model, self._order
        most = _MOST_JUMPS if model.direct else _MOST_KNOTS
        most = min(most, _LARGEST_BASIS // (model.n + model.p))
        jumps = np.diff(start.coef, order)
        knots = np.flatnonzero(np.abs(jumps) > 2**order * 1e3 * EPS * np.abs(start.coef).max())
        if len(knots) > most:
            return None
        images = np.vstack([model.design.along(self._flat).T, self._images(knots)])
        narrow = Solution(np.r_[start.coef @ self._flat, jumps[knots]], start.intercept)
        for count in itertools.count():
            run.check_time()
            penalty = L1L2(np.r_[np.zeros(order), np.ones(len(knots))], 0.0)
            part = model.replaced(design=Design(images.T, model.design.shares), penalty=penalty)
            part.scales = model.scales
            narrow = newton.solve(part, self._limit, narrow, run)
            sizes = np.abs(self._multipliers(model.design.correlate(part.evaluate(narrow).theta)))
            # Neighbouring hinges are nearly the same column, so only a peak is worth a place.
            peaks = (sizes >= np.r_[0, sizes[:-1]]) & (sizes >= np.r_[sizes[1:], 0])
            peaks[knots] = False
            entering = np.flatnonzero(peaks & (sizes > self._limit * (1 + 64 * EPS)))
            kept = np.r_[[True] * order, narrow.coef[order:] != 0]
            knots, coef = knots[kept[order:]], narrow.coef[kept]
            entering = entering[np.argsort(-sizes[entering])[: 10 + len(knots)]]
            if not entering.size or len(knots) + len(entering) > most or count == 100:
                break
            knots = np.r_[knots, entering]
            images = np.vstack([images[kept], self._images(entering)])
            narrow = Solution(np.r_[coef, 0.0 * entering], narrow.intercept)
        return knots, Solution(coef, narrow.intercept), not entering.size

    def signal(self, knots: Array, coef: Array) -> Array:
        """Return β by running sums, so that its differences between knots are only rounding."""
        order, impulses = self._order, np.zeros(self._model.p)
        impulses[knots + order] = coef[order:]
        head = self._flat[:order] @ (coef[:order] - self._sums(impulses) @ self._flat)
        impulses[:order] = np.diff(np.r_[np.zeros(order), head], order)
        return self._sums(impulses)

    def refined(self, solution: Solution, knots: Array, signs: Array) -> Solution | None:
        """Regain the digits that hinges cost, by Newton steps in an orthonormal basis."""
        model, D = self._model, self._model.pieces[0].matrix
        basis = np.linalg.qr(np.vstack([self._flat.T, self._hinges(knots)]).T)[0]
        images = np.c_[model.design.along(basis), np.ones((model.n, int(model.free_intercept)))]
        point = model.evaluate(solution)
        curvature = model.loss.curvature(model.y, point.eta, model.weights)
        solve_step = cholesky_solver((images.T * curvature) @ images)
        u = self._multipliers(point.gradient)
        assert D is not None
        for _ in range(3):
            u[knots] = self._limit * signs
            level = [point.theta.sum()] * model.free_intercept
            move = -solve_step(np.r_[(point.gradient + u @ D) @ basis, level])
            coef, shift = solution.coef + basis @ move[: basis.shape[1]], move[basis.shape[1] :]
            solution = Solution(coef, solution.intercept + shift.sum(), solution.lam, [u])
            point = model.evaluate(solution)
            residual = point.gradient + u @ D
            u += self._multipliers(residual - basis @ (residual @ basis))
        u[knots], solution.route = self._limit * signs, "hinges"
        rounding = 1e-12 * model.scales.gradient * model.spreads + 64 * EPS * (np.abs(u) @ abs(D))
        return solution if np.all(np.abs(point.gradient + u @ D) <= rounding) else None

    def _multipliers(self, gradient: Array) -> Array:
        """Solve Dᵀu = −gradient, apart from the gradient's polynomial part."""
        descent = self._flat @ (gradient @ self._flat) - gradient
        return self._sums(descent[::-1])[::-1][self._order :].copy()

    def _images(self, knots: Array) -> Array:
        return self._model.design.predict(self._hinges(knots))

    def _hinges(self, knots: Array) -> Array:
        """Return one row per knot, orthogonal to the polynomials."""
        impulses = np.zeros((len(knots), self._model.p))
        impulses[np.arange(len(knots)), knots + self._order] = 1.0
        rows = self._sums(impulses)
        return rows - rows @ self._flat @ self._flat.T

    def _sums(self, values: Array) -> Array:
        for _ in range(self._order):
            values = values.cumsum(axis=-1)
        return values
