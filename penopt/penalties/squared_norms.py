"""Squares of norms on blocks of coefficients, such as the exclusive lasso."""

from dataclasses import replace

import numpy as np

from penopt.base.arrays import EPS, Array, Expression, Values
from penopt.base.face import Face
from penopt.expressions.programs import split_model
from penopt.penalties.base import Penalty

_MOST_STEPS = 200


class SquaredNorms(Penalty):
    """Ω(β) = ½ Σ_g N_g(β_g)², where ``norm`` is Σ_g N_g(β_g) and ``labels`` name each entry's g."""

    built_in = sign_invariant = True
    degree = 2.0

    def __init__(self, norm: Penalty, labels: Array) -> None:
        self.norm, self.labels = norm, labels

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        heights, rules = cp.Variable(self.labels.max() + 1, nonneg=True), []
        for label in np.unique(self.labels):
            index = np.flatnonzero(self.labels == label)
            size, own = split_model(self.norm.restrict(index).expr(beta[index]))
            rules += [size <= heights[label], *own]
        return cp.sum_squares(heights) / 2, rules

    def value(self, beta: Array) -> Values:
        heights = np.bincount(self.labels, self.norm.face(beta).gradient * beta)  # Euler's theorem
        return heights @ heights / 2

    def prox(self, v: Array, step: Values) -> Array:
        steps = np.zeros(self.labels.max() + 1)
        steps[self.labels] = step
        return self._balanced(v, 1 / steps)[0]

    def conjugate(self, u: Array) -> Values:
        dual_norms = self._balanced(u, 0.0)[1]
        return dual_norms @ dual_norms / 2

    def domain_gauge(self, u: Array) -> Values:
        return 1.0

    def null_space(self, p: int) -> Array:
        return self.norm.null_space(p)

    def face(self, beta: Array) -> Face:
        own = self.norm.face(beta)
        heights = np.bincount(self.labels, own.gradient * beta)[self.labels]
        curvature = np.multiply(
            heights, own.curvature, out=own.curvature.copy(), where=own.curvature < np.inf
        )
        bend = self.labels, own.gradient
        return replace(own, gradient=heights * own.gradient, curvature=curvature, bend=bend)

    def blocks(self, p: int) -> Array:
        return self.labels

    def formula(self, beta: str) -> str:
        return f"½·Σ_g (the part of {self.norm.formula(beta)} in block g)²"

    def _balanced(self, v: Array, rates: Values) -> tuple[Array, Array]:
        """Solve N_g(prox(v, t_g)) = rate_g·t_g by Newton's method, which rises to the root."""
        levels = np.zeros(self.labels.max() + 1)
        for _ in range(_MOST_STEPS):
            point = self.norm.prox(v, levels[self.labels])
            gradient = self.norm.face(point).gradient
            excess = np.bincount(self.labels, gradient * point) - rates * levels
            slope = np.bincount(self.labels, gradient * gradient) + rates
            rise = excess / np.where(slope > 0, slope, np.inf)
            if np.all(rise <= 2 * EPS * levels):
                break
            levels = levels + np.maximum(rise, 0.0)
        return point, levels
