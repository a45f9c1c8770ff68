"""Losses that grow linearly in large errors: Huber and quantile."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.box import Box
from penopt.base.errors import InputError
from penopt.base.face import Face
from penopt.base.registry import LOSSES
from penopt.base.validation import number, positive
from penopt.losses.base import ResidualLoss, weighted_sum


@LOSSES.add("huber", "huber", lambda p: (0.7,), delta="where the huber loss turns linear")
class Huber(ResidualLoss):
    """Huber's loss of the error e = y − η: e²/2 for |e| ≤ delta, else delta·(|e| − delta/2).

    Parameters
    ----------
    delta : float
        Where the loss turns linear, in the units of y.
    """

    robust = True

    def __init__(self, delta: float = 1.0) -> None:
        self.delta = positive(delta, "Huber's delta")

    def value(self, y: Array, eta: Array, w: Values) -> Values:
        size = np.abs(eta - y)
        inside = np.minimum(size, self.delta)
        return (w * inside * (size - inside / 2)).sum()

    def gradient(self, y: Array, eta: Array, w: Values) -> Array:
        return w * np.clip(eta - y, -self.delta, self.delta)

    def curvature(self, y: Array, eta: Array, w: Values) -> Values:
        return w * (np.abs(eta - y) <= self.delta)

    def box(self, w: Values) -> Box:
        return Box(-self.delta * w, self.delta * w, 1 / w)

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        import cvxpy as cp

        # CVXPY's huber is twice the usual one.
        return 0.5 * unit**2 * weighted_sum(w, cp.huber(eta - y / unit, self.delta / unit))

    def best_constant(self, y: Array, w: Values) -> float:
        return Quantile(0.5).best_constant(y, w)

    def formula(self, mean: str) -> str:
        return f"{mean} huber(yᵢ − ηᵢ), e²/2 up to |e| = {self.delta:g} and linear beyond"


@LOSSES.add("quantile", "quantile", lambda p: (0.3,), tau="the quantile of the quantile loss")
class Quantile(ResidualLoss):
    """The quantile (pinball) loss of the error e = y − η: max(τe, (τ − 1)e).

    Parameters
    ----------
    tau : float
        The quantile, strictly between 0 and 1.
    """

    smooth = False
    robust = True

    def __init__(self, tau: float = 0.5) -> None:
        self.tau = number(tau, "tau", 0.0, 1.0)
        if self.tau in (0, 1):
            raise InputError(f"tau must lie strictly between 0 and 1, not at {tau:g}.")

    def value(self, y: Array, eta: Array, w: Values) -> Values:
        return self.gradient(y, eta, w) @ (eta - y)

    def gradient(self, y: Array, eta: Array, w: Values) -> Array:
        return w * ((eta > y) - self.tau) * (eta != y)

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        import cvxpy as cp

        # CVXPY infers wrong bounds for maximum(τe, (τ − 1)e), which HiGHS then calls infeasible.
        error = y / unit - eta
        return unit * weighted_sum(w, 0.5 * cp.abs(error) + (self.tau - 0.5) * error)

    def box(self, w: Values) -> Box:
        return Box(-self.tau * w, (1 - self.tau) * w)

    def atom(self, y: Array, w: Values) -> Any:
        root = np.sqrt(w)
        return Kinks(root * y, -self.tau * root, (1 - self.tau) * root)

    def kinks(self, y: Array, eta: Array, slack: float) -> int:
        return int(np.count_nonzero(np.abs(eta - y) <= slack))

    def best_constant(self, y: Array, w: Values) -> float:
        return float(np.quantile(y, self.tau, method="inverted_cdf", weights=w + 0 * y))

    def formula(self, mean: str) -> str:
        return f"{mean} max({self.tau:g}·(yᵢ − ηᵢ), {1 - self.tau:g}·(ηᵢ − yᵢ))"


class Kinks:
    """h(z) = Σ max(leftᵢ·(zᵢ − centreᵢ), rightᵢ·(zᵢ − centreᵢ))."""

    built_in = True

    def __init__(self, centre: Array, left: Values, right: Values) -> None:
        self.centre, self.left, self.right = centre, left, right

    def value(self, z: Array) -> float:
        return self.face(z).gradient @ (z - self.centre)

    def prox(self, v: Array, step: Values) -> Array:
        return np.minimum(np.maximum(self.centre, v - step * self.right), v - step * self.left)

    def face(self, z: Array) -> Face:
        slopes: Values = np.where(z > self.centre, self.right, self.left)
        return Face(slopes, np.where(z == self.centre, np.inf, 0.0))

    def blocks(self, p: int) -> Array:
        return np.arange(p)
