"""What a loss is. It sees responses y, predictions η and row weights w, never the design."""

import numbers
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.immutable import Immutable
from penopt.base.validation import positive


class Loss(Immutable):
    """L(η) = Σ wᵢ·ℓ(yᵢ, ηᵢ) with weights that sum to 1. ``c * loss`` is a loss too.

    The methods take weights that sum to ``total_weight``, which is how the factor c enters.
    """

    __array_ufunc__ = None

    factor = 1.0
    smooth = True  # has a gradient everywhere; otherwise it has an `atom`
    strictly_convex = True  # so all solutions share their predictions
    of_residuals = True  # depends on y − η alone, and scales with it
    quadratic = False

    @property
    def total_weight(self) -> float:
        return self.factor

    def value(self, y: Array, eta: Array, w: Values) -> Values:
        raise NotImplementedError

    def gradient(self, y: Array, eta: Array, w: Values) -> Array:
        """Return the gradient in η, or a subgradient."""
        raise NotImplementedError

    def curvature(self, y: Array, eta: Array, w: Values) -> Values:
        """Return the diagonal of the Hessian in η."""
        raise NotImplementedError

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        """Return the CVXPY model of L at predictions unit·eta."""
        raise NotImplementedError

    def atom(self, y: Array, w: Values) -> Any:
        """Return a non-smooth L as a function of √w∘η, with a value, a prox and a face."""
        raise NotImplementedError

    def kinks(self, y: Array, eta: Array, slack: float) -> int:
        """Return the dimension of the set of subgradients, with |y − η| ≤ slack taken as 0."""
        return 0

    def best_constant(self, y: Array, w: Values) -> float:
        """Return the best constant prediction, or a start near it."""
        return float(w.dot(y) / w.sum() if isinstance(w, np.ndarray) else y.sum() / len(y))

    def least_value(self, y: Array, w: Values) -> float:
        """Return the infimum of L over all predictions."""
        return 0.0

    def escape_directions(self, y: Array) -> Array | None:
        """Return per row the sign in which η can run off while L falls; 0 for neither."""
        return None

    def check_response(self, y: Array) -> None:
        """Raise an InputError if a response lies outside the domain of the loss."""

    def mean(self, eta: Array) -> Array:
        """Map predictions to the scale of y."""
        return eta

    def formula(self, mean: str) -> str:
        """Write L, given the notation for a weighted mean over rows."""
        raise NotImplementedError

    def __mul__(self, factor: float) -> "Loss":
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        return self._replace(factor=self.factor * positive(factor, "The factor of a loss"))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Loss":
        return self * (1 / positive(divisor, "The divisor of a loss"))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{v:g}" for name, v in vars(self).items() if name != "factor")
        call = f"{type(self).__name__}({arguments})"
        return call if self.factor == 1 else f"{self.factor:g} * {call}"


def weighted_sum(w: Values, values: Expression) -> Expression:
    import cvxpy as cp

    return w @ values if isinstance(w, np.ndarray) else w * cp.sum(values)
