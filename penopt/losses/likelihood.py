"""Negative log-likelihoods: logistic and Poisson regression."""

import math

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.errors import InputError
from penopt.base.registry import LOSSES
from penopt.base.tolerances import NEARLY_EXACT
from penopt.losses.base import Loss, weighted_mean, weighted_sum

# Trial steps may overshoot; a capped exponent keeps them finite, and they are then rejected.
_LARGEST_EXPONENT = 300.0


@LOSSES.add("logistic", "logistic")
class Logistic(Loss):
    """The logistic loss, ℓ = log(1 + exp(η)) − yη, for labels 0 and 1 or proportions between."""

    strictly_convex = True

    def value(self, y: Array, eta: Array, w: Values) -> Values:
        return (w * (((eta > 0) - y) * eta + np.log1p(np.exp(-np.abs(eta))))).sum()

    def gradient(self, y: Array, eta: Array, w: Values) -> Array:
        small = np.exp(-np.abs(eta))  # mean(η) − y would cancel for large |η|
        return w * ((~np.signbit(eta) - y) - np.copysign(small / (1 + small), eta))

    def curvature(self, y: Array, eta: Array, w: Values) -> Values:
        small = np.exp(-np.abs(eta))
        return w * small / (1 + small) ** 2

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        import cvxpy as cp

        likelier = y > 0.5  # measured from this label, a well-fitted row does not cancel
        rows = weighted_sum(w, cp.logistic(cp.multiply(unit * (1 - 2 * likelier), eta)))
        return rows + (unit * w * (likelier - y)) @ eta if np.any(y != likelier) else rows

    def best_constant(self, y: Array, w: Values) -> float:
        share = weighted_mean(y, w)
        return math.log(share / (1 - share)) if 0 < share < 1 and y.min() < 1 else 0.0

    def least_value(self, y: Array, w: Values) -> float:
        if not np.count_nonzero(y * (1 - y)):
            return 0.0
        return -float((w * (_x_log_x(y) + _x_log_x(1 - y))).sum())

    def nearly_exact(self, y: Array, w: Values) -> float:
        return float((w * np.where(y * (1 - y), NEARLY_EXACT**2, NEARLY_EXACT)).sum())

    def escape_directions(self, y: Array) -> Array:
        return 1.0 * (y == 1) - (y == 0)

    def check_response(self, y: Array) -> None:
        wrong = np.argwhere((y < 0) | (y > 1))
        if wrong.size:
            raise InputError(
                f"Logistic() needs labels 0 and 1, or proportions between, but y is "
                f"{y[tuple(wrong[0])]:g} at row {wrong[0, 0]}. Recode the labels, for example "
                "y == positive_label."
            )

    def mean(self, eta: Array) -> Array:
        return 1 / (1 + np.exp(np.minimum(-eta, 2 * _LARGEST_EXPONENT)))

    def formula(self, mean: str) -> str:
        return f"{mean} (log(1 + exp(ηᵢ)) − yᵢηᵢ)"


@LOSSES.add("poisson", "poisson")
class Poisson(Loss):
    """The Poisson loss, ℓ = exp(η) − yη, for y ≥ 0."""

    strictly_convex = True

    def value(self, y: Array, eta: Array, w: Values) -> Values:
        return (w * (self.mean(eta) - y * eta)).sum()

    def gradient(self, y: Array, eta: Array, w: Values) -> Array:
        return w * (self.mean(eta) - y)

    def curvature(self, y: Array, eta: Array, w: Values) -> Values:
        return w * self.mean(eta)

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        import cvxpy as cp

        level = float(y.mean()) or 1.0  # keeps the exponential cones near 1 for large counts
        rates = level * weighted_sum(w, cp.exp(unit * eta - math.log(level)))
        return rates - (unit * w * y) @ eta

    def best_constant(self, y: Array, w: Values) -> float:
        return math.log(weighted_mean(y, w) or 1.0)

    def least_value(self, y: Array, w: Values) -> float:
        return float((w * (y - _x_log_x(y))).sum())

    def excess(self, y: Array, eta: Array, w: Values) -> float:
        apart = np.minimum(eta, _LARGEST_EXPONENT) - np.log(np.where(y > 0, y, 1.0))
        return float((w * np.where(y > 0, y * (np.expm1(apart) - apart), self.mean(eta))).sum())

    def nearly_exact(self, y: Array, w: Values) -> float:
        return float((w * y).sum()) * NEARLY_EXACT**2 / 2

    def escape_directions(self, y: Array) -> Array:
        return np.where(y == 0, -1.0, 0.0)

    def check_response(self, y: Array) -> None:
        if y.min() < 0:
            raise InputError(
                f"Poisson() needs counts or rates of at least 0, but y is {y.min():g} at row "
                f"{_row_of_least(y)}. Correct it, or use Squared()."
            )

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, _LARGEST_EXPONENT))

    def formula(self, mean: str) -> str:
        return f"{mean} (exp(ηᵢ) − yᵢηᵢ)"


@LOSSES.add("gamma", "gamma")
class Gamma(Loss):
    """The gamma loss with a log link, ℓ = y·exp(−η) + η, for y > 0."""

    strictly_convex = has_dispersion = True

    def value(self, y: Array, eta: Array, w: Values) -> Values:
        return (w * (_ratio(y, eta) + eta)).sum()

    def gradient(self, y: Array, eta: Array, w: Values) -> Array:
        return w * (1 - _ratio(y, eta))

    def curvature(self, y: Array, eta: Array, w: Values) -> Values:
        return w * _ratio(y, eta)

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        import cvxpy as cp

        return weighted_sum(w, cp.exp(np.log(y) - unit * eta) + unit * eta)

    def best_constant(self, y: Array, w: Values) -> float:
        return math.log(weighted_mean(y, w))

    def least_value(self, y: Array, w: Values) -> float:
        return float((w * (1 + np.log(y))).sum())

    def excess(self, y: Array, eta: Array, w: Values) -> float:
        apart = np.minimum(np.log(y) - eta, _LARGEST_EXPONENT)
        return float((w * (np.expm1(apart) - apart)).sum())

    def nearly_exact(self, y: Array, w: Values) -> float:
        return float(np.sum(w + 0 * y)) * NEARLY_EXACT**2 / 2

    def check_response(self, y: Array) -> None:
        if y.min() <= 0:
            raise InputError(
                f"Gamma() needs a positive y, but y is {y.min():g} at row {_row_of_least(y)}. "
                "Drop such rows, or use Poisson(), which takes zeros."
            )

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, _LARGEST_EXPONENT))

    def formula(self, mean: str) -> str:
        return f"{mean} (yᵢ·exp(−ηᵢ) + ηᵢ)"


def _ratio(y: Array, eta: Array) -> Array:
    return y * np.exp(np.minimum(-eta, _LARGEST_EXPONENT))


def _row_of_least(y: Array) -> int:
    return int(y.reshape(len(y), -1).min(axis=1).argmin())


def _x_log_x(x: Array) -> Array:
    return x * np.log(np.where(x > 0, x, 1.0))
