"""The squared loss and its square root."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values, weighted_squares
from penopt.base.box import Box
from penopt.base.errors import InputError
from penopt.base.face import Face
from penopt.base.registry import LOSSES
from penopt.losses.base import ResidualLoss


@LOSSES.add("squared", "squared")
class Squared(ResidualLoss):
    """The squared loss, ℓ = (y − η)²/2, so that L = RSS/(2n)."""

    quadratic = strictly_convex = True

    def value(self, y: Array, eta: Array, w: Values) -> Values:
        return 0.5 * weighted_squares(eta - y, w)

    def gradient(self, y: Array, eta: Array, w: Values) -> Array:
        error = eta - y
        error *= w
        return error

    def curvature(self, y: Array, eta: Array, w: Values) -> Values:
        return w

    def box(self, w: Values) -> Box:
        return Box(compliance=1 / w)

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        import cvxpy as cp

        return 0.5 * unit**2 * cp.sum_squares(cp.multiply(np.sqrt(w), eta - y / unit))

    def formula(self, mean: str) -> str:
        return f"{mean} (yᵢ − ηᵢ)²/2"


@LOSSES.add("square-root", "square_root")
class SquareRoot(ResidualLoss):
    """The square-root loss, L = √(RSS/n). A good λ for it does not depend on the noise level."""

    smooth = False

    @property
    def total_weight(self) -> float:
        return self.factor**2

    def check_response(self, y: Array) -> None:
        if y.ndim > 1:
            raise InputError("SquareRoot() takes one response. Fit each column of y by itself.")

    def value(self, y: Array, eta: Array, w: Values) -> Values:
        return np.sqrt((w * (eta - y) ** 2).sum())

    def gradient(self, y: Array, eta: Array, w: Values) -> Array:
        return w * (eta - y) / (self.value(y, eta, w) or 1.0)

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        import cvxpy as cp

        return unit * cp.norm2(cp.multiply(np.sqrt(w), eta - y / unit))

    def atom(self, y: Array, w: Values) -> Any:
        return Distance(np.sqrt(w) * y)

    def kinks(self, y: Array, eta: Array, slack: float) -> int:
        return len(y) if np.abs(eta - y).max() <= slack else 0

    def formula(self, mean: str) -> str:
        return f"√({mean} (yᵢ − ηᵢ)²)"


class Distance:
    """h(z) = ‖z − centre‖₂."""

    built_in = True

    def __init__(self, centre: Array) -> None:
        self.centre = centre

    def value(self, z: Array) -> float:
        return float(np.linalg.norm(z - self.centre))

    def prox(self, v: Array, step: float) -> Array:
        distance = self.value(v)
        return self.centre if distance <= step else v - step / distance * (v - self.centre)

    def face(self, z: Array) -> Face:
        distance, size = self.value(z), len(z)
        if distance == 0:
            return Face(np.zeros(size), np.full(size, np.inf))
        away = (z - self.centre) / distance
        return Face(away, np.full(size, 1 / distance), np.zeros(size, dtype=int), away)

    def blocks(self, p: int) -> None:
        return None
