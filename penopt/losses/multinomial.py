"""Multinomial logistic regression."""

from typing import Any

import numpy as np

from penopt.base.arrays import TINY, Array, Expression, Values, pick
from penopt.base.coupling import Mixing
from penopt.base.errors import InputError
from penopt.base.registry import LOSSES
from penopt.base.tolerances import NEARLY_EXACT
from penopt.losses.base import Loss


@LOSSES.add("multinomial", "multinomial")
class Multinomial(Loss):
    """The multinomial loss, ℓ = log Σₖ exp(ηₖ) − η_y, where y holds a label for each row.

    ``coef`` has a column for each class, in sorted order. No class is a baseline: the penalty
    settles the constant in each row of ``coef``, and the intercepts sum to 0.
    """

    response = "labels"

    def bind(self, y: Array, weights: Array | None, responses: int) -> tuple[Loss, Array]:
        indicators = y == np.arange(responses)[:, None]
        return responses * self.factor * _Softmax(responses), indicators.ravel().astype(float)

    def check_response(self, y: Array) -> None:
        if not y.any():
            raise InputError("Multinomial() needs at least two classes, but y has one label only.")

    def mean(self, eta: Array) -> Array:
        odds = np.exp(eta - eta.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def formula(self, mean: str) -> str:
        return f"{mean} (log Σₖ exp(ηᵢₖ) − ηᵢ of the class yᵢ)"


class _Softmax(Loss):
    """The loss on indicators and predictions that go class by class. Each has its row's weight."""

    strictly_convex = coupled = True

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def value(self, y: Array, eta: Array, w: Values) -> Values:
        table = eta.reshape(self.classes, -1)
        below = table - table.max(axis=0)
        rest = np.exp(below, where=below < 0, out=0 * below).sum(axis=0)  # keeps a tiny loss exact
        rows = np.log1p(rest + ((below == 0).sum(axis=0) - 1))
        return (pick(w, slice(len(rows))) * rows).sum() - (w * y).dot(below.ravel())

    def gradient(self, y: Array, eta: Array, w: Values) -> Array:
        others = (self._probabilities(eta) * (1 - y)).reshape(self.classes, -1)
        return w * (others - y.reshape(others.shape) * others.sum(axis=0)).ravel()

    def curvature(self, y: Array, eta: Array, w: Values) -> Values:
        return w * self._probabilities(eta)

    def coupling(self, y: Array, eta: Array, w: Values) -> Mixing:
        return Mixing((np.sqrt(w) * self._probabilities(eta)).reshape(self.classes, -1))

    def fenchel_gap(self, y: Array, eta: Array, theta: Array, w: Values) -> float:
        """The gap is a Kullback-Leibler divergence of probabilities, and at most their χ²."""
        apart, masses = theta - self.gradient(y, eta, w), self.curvature(y, eta, w)
        return float((apart**2 / (masses + TINY)).sum()) if np.all(apart >= -masses) else np.inf

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        import cvxpy as cp

        rows = len(y) // self.classes
        sums = cp.log_sum_exp(cp.reshape(unit * eta, (self.classes, rows), order="C"), axis=0)
        return (w + 0 * y)[:rows] @ sums - (unit * w * y) @ eta

    def best_constant(self, y: Array, w: Values) -> Values:
        shares = (w * y).reshape(self.classes, -1).sum(axis=1)
        return np.log(shares[:-1] / shares[-1])

    def least_value(self, y: Array, w: Values) -> float:
        return 0.0

    def nearly_exact(self, y: Array, w: Values) -> float:
        return NEARLY_EXACT * float((w * y).sum())

    def escape_directions(self, y: Array) -> Array:
        return np.ones(len(y) - len(y) // self.classes)

    def escape_map(self, y: Array) -> Any:
        """Return each row's prediction for its own class less that for each other class."""
        from scipy import sparse

        rows, others = len(y) // self.classes, np.flatnonzero(y == 0)
        own = (y.reshape(self.classes, -1).argmax(axis=0) * rows + np.arange(rows))[others % rows]
        picks = sparse.eye_array(len(y), format="csr")
        return picks[own] - picks[others]

    def _probabilities(self, eta: Array) -> Array:
        table = eta.reshape(self.classes, -1)
        odds = np.exp(table - table.max(axis=0))
        return (odds / odds.sum(axis=0)).ravel()
