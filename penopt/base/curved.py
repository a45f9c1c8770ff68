"""Smooth convex functions of one number that are no polynomials, one for each row of a vector."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import EPS, TINY, Array, Values

_LARGEST_EXPONENT = 300.0  # a trial step may overshoot; it stays finite and is then rejected


class Shape(NamedTuple):
    """A function φ(t). ``slopes`` are the ends of its conjugate's domain.

    ``model`` builds it from CVXPY's namespace and an expression.
    """

    name: str
    model: Callable[[Any, Any], Any]
    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    curvature: Callable[[Array], Array]
    prox: Callable[[Array, Array], Array] | None = None
    conjugate: Callable[[Array], Array] | None = None
    slopes: tuple[float, float] = (-np.inf, np.inf)
    least_argument: float = -np.inf


class Curved(NamedTuple):
    """weight·φ(rate·z + shift), with a weight that is not negative."""

    shape: Shape
    weight: Array
    rate: Array
    shift: Array

    def take(self, rows: Array) -> "Curved":
        return Curved(self.shape, self.weight[rows], self.rate[rows], self.shift[rows])

    def scaled(self, factors: Values) -> "Curved":
        return self._replace(weight=factors * self.weight)

    def value(self, z: Array) -> Array:
        return self.weight * self.shape.value(self.rate * z + self.shift)

    def slope(self, z: Array) -> Array:
        return self.weight * self.rate * self.shape.slope(self.rate * z + self.shift)

    def curvature(self, z: Array) -> Array:
        return self.weight * self.rate**2 * self.shape.curvature(self.rate * z + self.shift)


def shrink_by_power(v: Array, step: Values, q: float) -> Array:
    """Return the prox of |z|^q for q > 1."""
    # z = s·|v| with s + k·s^(q−1) = 1, which is convex in log s: Newton descends from above.
    power, size = q - 1, np.maximum(np.abs(v), TINY)
    log_k = np.log(np.maximum(step * q, TINY)) + (power - 1) * np.log(size)
    log_s = np.minimum(0.0, -log_k / power)
    for _ in range(200):
        own, shrinkage = np.exp(log_s), np.exp(log_k + power * log_s)
        change = (own + shrinkage - 1) / (own + power * shrinkage)
        log_s = log_s - change
        if np.all(change <= 4 * EPS * np.maximum(1 / min(power, 1.0), -log_s)):
            break
    return v * np.exp(log_s)


def power(q: float) -> Shape:
    """Return |t|^q for q > 1."""
    return Shape(
        f"power {q:g}",
        lambda cp, t: cp.power(cp.abs(t), q, approx=False),
        lambda t: np.abs(t) ** q,
        lambda t: q * np.sign(t) * np.abs(t) ** (q - 1),
        lambda t: q * (q - 1) * np.maximum(np.abs(t), TINY**0.25) ** (q - 2),
        lambda v, step: shrink_by_power(v, step, q),
        lambda u: (q - 1) * (np.abs(u) / q) ** (q / (q - 1)),
    )


def _exp(t: Array) -> Array:
    return np.exp(np.minimum(t, _LARGEST_EXPONENT))


def _log(t: Array) -> Array:
    return np.log(np.maximum(t, TINY))


def _omega(t: Array) -> Array:
    """Solve ω + log ω = t."""
    from scipy.special import wrightomega

    return wrightomega(t)


def _divergence(t: Array) -> Array:
    return np.where(t >= 0, t * _log(t) - (t - 1), np.inf)


def _prox_of_log(v: Array, step: Array) -> Array:
    larger = (np.abs(v) + np.sqrt(v * v + 4 * step)) / 2
    return np.where(v > 0, larger, step / larger)


DIVERGENCE = Shape(
    "Kullback-Leibler divergence", lambda cp, t: cp.kl_div(t, 1.0), _divergence, _log,
    lambda t: 1 / np.maximum(t, TINY**0.5), lambda v, step: step * _omega(v / step - np.log(step)),
    lambda u: np.expm1(np.minimum(u, 2 * _LARGEST_EXPONENT)), least_argument=0.0,
)  # fmt: skip
EXP = Shape(
    "exponential", lambda cp, t: cp.exp(t), _exp, _exp, _exp,
    lambda v, step: v - _omega(v + np.log(step)), lambda u: _divergence(u) - 1, (0.0, np.inf),
)  # fmt: skip
MINUS_LOG = Shape(
    "logarithm", lambda cp, t: -cp.log(t), lambda t: np.where(t > 0, -_log(t), np.inf),
    lambda t: -1 / np.maximum(t, TINY**0.5), lambda t: np.maximum(t, TINY**0.5) ** -2.0,
    _prox_of_log, lambda u: np.where(u < 0, -1 - _log(-u), np.inf), (-np.inf, 0.0), 0.0,
)  # fmt: skip
SOFTPLUS = Shape(
    "logistic", lambda cp, t: cp.logistic(t), lambda t: np.logaddexp(0.0, t),
    lambda t: np.exp(-np.logaddexp(0.0, -t)),
    lambda t: np.exp(-np.logaddexp(0.0, t) - np.logaddexp(0.0, -t)), slopes=(0.0, 1.0),
)  # fmt: skip
