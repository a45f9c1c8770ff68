"""SLOPE, the sorted L1 norm, and the L∞ norm as its special case."""

from typing import Any

import numpy as np

from penopt.arrays import Array, Expression, Values
from penopt.errors import InputError
from penopt.face import Face
from penopt.penalties.base import Penalty, show
from penopt.validation import require_length, weight_vector


class Slope(Penalty):
    """SLOPE, Ω(β) = Σ wⱼ|β|₍ⱼ₎, where |β|₍₁₎ ≥ |β|₍₂₎ ≥ … are the sorted magnitudes.

    Parameters
    ----------
    weights : array_like
        One weight per column: non-negative, non-increasing, and not all zero.
    """

    built_in = True
    degree = 1.0

    def __init__(self, weights: Any) -> None:
        self.weights = weight_vector(weights, "weights")
        if np.any(np.diff(self.weights) > 0) or self.weights[0] == 0:
            raise InputError(
                "Slope's weights must be non-increasing and start above 0. Sort them, "
                "largest first."
            )

    def ranked(self, p: int) -> Array:
        """Return the weights of the p largest magnitudes."""
        return self.weights[:p]

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        return cp.dotsort(cp.abs(beta), self.ranked(beta.size))

    def value(self, beta: Array) -> Values:
        return np.sort(np.abs(beta))[::-1] @ self.ranked(len(beta))

    def prox(self, v: Array, step: Values) -> Array:
        from scipy.optimize import isotonic_regression

        size = np.abs(v)
        order = np.argsort(-size)
        shrunk = isotonic_regression(size[order] - step * self.ranked(len(v)), increasing=False).x
        size[order] = np.maximum(shrunk, 0.0)
        return np.sign(v) * size

    def dual_norm(self, u: Array) -> Values:
        return (np.cumsum(np.sort(np.abs(u))[::-1]) / np.cumsum(self.ranked(len(u)))).max()

    def face(self, beta: Array) -> Face:
        size, p = np.abs(beta), len(beta)
        order = np.argsort(-size)
        weights, ordered = self.ranked(p), size[order]
        cluster = np.concatenate([[0], np.cumsum(ordered[1:] != ordered[:-1])])
        counts = np.bincount(cluster)
        mean = (np.bincount(cluster, weights) / counts)[cluster]
        # A tie binds coefficients together only if their weights differ.
        top = weights[np.cumsum(counts) - counts][cluster]
        bottom = np.where(ordered > 0, weights[np.cumsum(counts) - 1][cluster], 0.0)
        bound = top > bottom
        rank = np.argsort(order)
        return Face(
            np.sign(beta) * mean[rank],
            np.where(bound, np.inf, 0.0)[rank],
            np.where(bound & (ordered > 0), cluster, -1)[rank],
            np.sign(beta) / np.sqrt(counts[cluster])[rank],
        )

    def restrict(self, index: Array) -> Penalty:
        return self

    def check_size(self, p: int) -> None:
        require_length(self.weights, "weights", p)
        super().check_size(p)

    def formula(self, beta: str) -> str:
        return f"Σ {show(self.weights)}∘(|{beta}| sorted, largest first)"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({show(self.weights)})"


class LInf(Slope):
    """The maximum norm, Ω(β) = max |βⱼ|."""

    def __init__(self) -> None:
        pass

    def ranked(self, p: int) -> Array:
        return np.eye(1, p)[0]

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        return cp.norm_inf(beta)

    def provides(self, method: str) -> bool:
        return super().provides(method) and method != "restrict"  # its solutions are dense

    def check_size(self, p: int) -> None:
        Penalty.check_size(self, p)

    def formula(self, beta: str) -> str:
        return f"max |{beta}|"

    __repr__ = Penalty.__repr__
