"""What a loss is. It sees responses y, predictions η and row weights w, never the design."""

import numbers
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.box import Box
from penopt.base.coupling import Coupling
from penopt.base.errors import InputError
from penopt.base.immutable import Immutable
from penopt.base.piecewise import Piecewise
from penopt.base.tolerances import NEARLY_EXACT
from penopt.base.validation import positive

_REQUIRED = ("expr", "value", "gradient", "curvature")
_OPTIONAL = (
    "smooth", "strictly_convex", "of_residuals", "robust", "quadratic", "total_weight", "atom",
    "box", "excess", "kinks", "best_constant", "least_value", "escape_directions", "formula",
    "nearly_exact",
)  # fmt: skip


class Loss(Immutable):
    """L(η) = Σ wᵢ·ℓ(yᵢ, ηᵢ) with weights that sum to 1. ``c * loss`` is a loss too.

    A subclass defines ``expr``, ``value``, ``gradient`` and ``curvature`` of a convex ℓ that is
    bounded below, has a gradient everywhere, and whose curvature has no dip between two peaks.
    The methods take weights that sum to ``total_weight``, which is how the factor c enters.
    """

    __array_ufunc__ = None

    factor = 1.0
    built_in = True  # its methods are those that the tests check
    smooth = True  # has a gradient everywhere; otherwise it has an `atom`
    strictly_convex = False  # if so, all solutions share their predictions
    of_residuals = False  # depends on y − η alone, and scales with it
    robust = False  # a row's influence is bounded, however large its error
    quadratic = False
    has_dispersion = False  # as a likelihood, it has a scale that is neither 1 nor estimated
    coupled = False  # its Hessian is the curvature less a `coupling`
    response = "numbers"  # how `Data` reads y
    row_order: Any = None  # the pandas index of what it holds for each row
    references: Array | None = None  # if given, L sees only each row's difference from these

    def __init_subclass__(cls) -> None:
        """A stranger's class that redefines a loss inherits nothing that describes the old one."""
        own = vars(cls)
        if cls.__module__.startswith("penopt.") or not any(name in own for name in _REQUIRED):
            return
        for name in (*_REQUIRED, *_OPTIONAL):
            inherited = next(base for base in cls.__mro__ if name in vars(base))
            if inherited.__module__.startswith("penopt."):
                setattr(cls, name, vars(Loss)[name])
        cls.built_in = False

    @property
    def cancels(self) -> bool:
        """Whether `excess` may be a difference of terms as large as the null model's loss."""
        return self.coupled or not self.built_in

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

    def coupling(self, y: Array, eta: Array, w: Values) -> Coupling | None:
        return None

    def bind(self, y: Array, weights: Array | None, responses: int) -> tuple["Loss", Array]:
        """Return the loss and y for one vector of predictions, which goes response by response."""
        return (self, y) if responses == 1 else (responses * self, y.ravel(order="F"))

    def on_rows(self, rows: Array) -> "Loss":
        """Return the loss of some of the rows."""
        return self

    def with_offset(self, offset: Array) -> "Loss":
        from penopt.losses.offset import WithOffset

        return WithOffset(self, offset)

    def pieces(self, w: Values) -> Piecewise | None:
        """Return L less its infimum as a function of η, where `box` gives only its slopes."""
        return None

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        """Return the CVXPY model of L at predictions unit·eta."""
        raise NotImplementedError

    def atom(self, y: Array, w: Values) -> Any:
        """Return a non-smooth L as a function of √w∘η, with a value, a prox and a face."""
        raise NotImplementedError

    def box(self, w: Values) -> Box | None:
        """Return L as a function of η − y, if it is piecewise linear or quadratic."""
        return None

    def excess(self, y: Array, eta: Array, w: Values) -> float:
        """Return L less its infimum."""
        return self.value(y, eta, w) - self.least_value(y, w)

    def fenchel_gap(self, y: Array, eta: Array, theta: Array, w: Values) -> float:
        """Bound L(η) + L*(θ) − θᵀη for a θ near the gradient; infinite if it is not near.

        If the curvature is at least h on the way to where the gradient is θ, a row adds at most
        (θ − gradient)²/2h.
        """
        apart = theta - self.gradient(y, eta, w)
        with np.errstate(all="ignore"):
            here = self.curvature(y, eta, w)
            far = np.where(apart == 0, eta, eta + 2 * apart / here)
            least = np.minimum(here, self.curvature(y, far, w))
            rows = np.where(2 * least >= here, apart**2 / (2 * least), np.inf)
        return float(np.where(apart == 0, 0.0, rows).sum())

    def kinks(self, y: Array, eta: Array, slack: float) -> int:
        """Return the dimension of the set of subgradients, with |y − η| ≤ slack taken as 0."""
        return 0

    def best_constant(self, y: Array, w: Values) -> Values:
        """Return the best constant prediction, or a start near it."""
        return 0.0

    def least_value(self, y: Array, w: Values) -> float:
        """Return the infimum of L over all predictions, or a number below it."""
        from penopt.expressions.programs import lower_limit

        return lower_limit(lambda eta: self.expr(y, eta, w), len(y), f"The loss {self!r}")

    def nearly_exact(self, y: Array, w: Values) -> float:
        """Return the excess at residuals that are `NEARLY_EXACT` of y, or 0 if that is unknown."""
        return 0.0

    def escape_directions(self, y: Array) -> Array | None:
        """Return per row the sign in which η can run off while L falls; 0 for neither."""
        return None

    def escape_map(self, y: Array) -> Any:
        """Return a matrix, if those signs hold for its product with η and further variables."""
        return None

    def check_response(self, y: Array) -> None:
        """Raise an InputError if a response lies outside the domain of the loss."""

    def mean(self, eta: Array) -> Array:
        """Map predictions to the scale of y."""
        return eta

    def formula(self, mean: str) -> str:
        """Write L, given the notation for a weighted mean over rows."""
        return f"{mean} {type(self).__name__}(yᵢ, ηᵢ)"

    def check_methods(self) -> None:
        """Raise an InputError unless the loss has the methods that the solvers need."""
        missing = [name for name in _REQUIRED if getattr(type(self), name) is getattr(Loss, name)]
        if not self.built_in and (missing or not self.smooth):
            raise InputError(
                f"{type(self).__name__} must be smooth, and define "
                f"{', '.join(missing or _REQUIRED)}. See help(penopt.Loss)."
            )

    def __mul__(self, factor: float) -> "Loss":
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        return self._replace(factor=self.factor * positive(factor, "The factor of a loss"))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Loss":
        return self * (1 / positive(divisor, "The divisor of a loss"))

    def __repr__(self) -> str:
        own = (value for name, value in vars(self).items() if name != "factor")
        arguments = ", ".join(f"{v:g}" if isinstance(v, float) else repr(v) for v in own)
        call = f"{type(self).__name__}({arguments})"
        return call if self.factor == 1 else f"{self.factor:g} * {call}"


class ResidualLoss(Loss):
    """A loss of the errors y − η, which is zero where they are."""

    of_residuals = True

    def best_constant(self, y: Array, w: Values) -> float:
        return weighted_mean(y, w)

    def nearly_exact(self, y: Array, w: Values) -> float:
        return float(self.value(y * 0.0, NEARLY_EXACT * np.abs(y), w))

    def least_value(self, y: Array, w: Values) -> float:
        return 0.0


def weighted_sum(w: Values, values: Expression) -> Expression:
    import cvxpy as cp

    return w @ values if isinstance(w, np.ndarray) else w * cp.sum(values)


def weighted_mean(y: Array, w: Values) -> float:
    return float(w.dot(y) / w.sum() if isinstance(w, np.ndarray) else y.sum() / len(y))
