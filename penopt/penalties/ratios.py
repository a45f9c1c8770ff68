"""Squares over variables, from which variational norms such as the k-support norm are built."""

import numpy as np

from penopt.base.arrays import EPS, TINY, Array, Expression, Values, pick
from penopt.base.face import Face
from penopt.base.tolerances import FEW_ROUNDINGS
from penopt.penalties.base import Penalty


class Ratios(Penalty):
    """Ω(z) = Σ wⱼ·xⱼ²/tⱼ for t ≥ 0, where z = (x₁, t₁, x₂, t₂, …)."""

    built_in = True
    plain = False

    def __init__(self, weights: Array) -> None:
        self.weights = weights

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        x, t, heights = beta[::2], beta[1::2], cp.Variable(len(self.weights))
        return self.weights @ heights, [cp.SOC(t + heights, cp.vstack([2 * x, t - heights]))]

    def value(self, beta: Array) -> Values:
        x, t = beta[::2], beta[1::2]
        return self.weights @ (x * x / np.maximum(t, TINY**0.5)) if t.min() >= 0 else np.inf

    def prox(self, v: Array, step: Values) -> Array:
        """The ratio ρ = |x|/t solves s·ρ³ + (t₀ + 2s)·ρ = |x₀|; Newton descends from above."""
        size, t, s = np.abs(v[::2]), v[1::2], pick(step, slice(0, None, 2)) * self.weights
        rho = np.minimum(size / (2 * s), np.cbrt(2 * size / s) + np.sqrt(2 * np.maximum(-t, 0) / s))
        live = 4 * s * t + size * size > 0
        for _ in range(100):
            slope = np.where(live, 3 * s * rho * rho + t + 2 * s, np.inf)
            rho -= (fall := ((s * rho * rho + t + 2 * s) * rho - size) / slope)
            if np.all(fall <= 4 * EPS * rho):
                break
        t = np.maximum(t + s * rho * rho, 0.0) * live
        return np.column_stack([np.copysign(rho * t, v[::2]), t]).ravel()

    def domain_gauge(self, u: Array) -> Values:
        squares, room = u[::2] ** 2, -4 * self.weights * u[1::2]
        if np.any((room <= 0) & (squares > room)):
            return np.inf
        return max(1.0, (squares / np.maximum(room, TINY)).max() * (1 + FEW_ROUNDINGS))

    def face(self, beta: Array) -> Face:
        live = beta[1::2] > 0
        t = np.where(live, beta[1::2], 1.0)
        rho = beta[::2] / t
        return Face(
            (self.weights * np.array([2 * rho, -rho * rho])).ravel("F"),
            np.where(live, 2 * self.weights * (1 + rho * rho) / t, np.inf).repeat(2),
            np.where(live, np.arange(len(t)), -1).repeat(2),
            (np.array([rho, np.ones(len(t))]) / np.hypot(rho, 1.0)).ravel("F"),
        )

    def blocks(self, p: int) -> Array:
        return np.arange(p) // 2

    def formula(self, beta: str) -> str:
        return f"Σ x²/t over the pairs (x, t) of {beta}"
