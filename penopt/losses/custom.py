"""A loss from one CVXPY expression."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from penopt.base.arrays import EPS, Array, Expression, Values
from penopt.base.box import Box
from penopt.base.curved import Curved
from penopt.base.errors import InputError
from penopt.base.immutable import cached
from penopt.base.piecewise import Piecewise
from penopt.base.tolerances import FEW_ROUNDINGS, NEARLY_EXACT
from penopt.expressions import cvx, elementwise
from penopt.expressions.affine import Symbols, Unrecognized
from penopt.expressions.programs import require_convex
from penopt.expressions.samples import assigned, require_same, sample_scales
from penopt.losses.base import Loss, weighted_sum

_FARTHEST = 2.0**60  # a prediction beyond which a slope is taken to have reached its limit


class CustomLoss(Loss):
    """Any convex loss of one row, L = Σ wᵢ·expr(y, η)ᵢ / Σ wᵢ.

    Parameters
    ----------
    expr : callable
        ``expr(y, eta)`` maps the responses and the CVXPY vector of predictions to the vector of
        the rows' losses. It may be piecewise linear or quadratic, from ``abs``, ``pos``,
        ``maximum``, ``square`` and ``huber``; or smooth, with ``exp``, ``logistic`` and powers.
    """

    built_in = False

    def __init__(self, expr: Callable[[Array, Expression], Expression]) -> None:
        if not callable(expr):
            raise InputError(
                "expr must be a function of y and the predictions, such as "
                "lambda y, eta: cvxpy.pos(1 - cvxpy.multiply(y, eta))."
            )
        self._expr = expr

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        return weighted_sum(w, self._expr(y.copy(), eta if unit == 1 else unit * eta))

    def bind(self, y: Array, weights: Array | None, responses: int) -> tuple[Loss, Array]:
        y = y.ravel(order="F")
        pieces, curves = _compiled(self._expr, y)
        kind = _Curves if curves else _Pieces
        return responses * self.factor * kind(self, pieces, curves, np.zeros(len(y))), y

    def check_methods(self) -> None:
        pass

    def formula(self, mean: str) -> str:
        return f"{mean} expr(yᵢ, ηᵢ)"

    def __repr__(self) -> str:
        return f"{self.factor:g} * " * (self.factor != 1) + "CustomLoss(expr)"


class _Curves(Loss):
    """A smooth function of each row, bound to its responses; the methods ignore their y."""

    built_in, has_dispersion = False, True

    def __init__(self, stated: Loss, pieces: Piecewise, curves: Any, offset: Array) -> None:
        self._stated, self._pieces, self._curves, self._offset = stated, pieces, curves, offset
        self.smooth = not np.any(pieces.left < pieces.right)
        bent = pieces.curvature.all(axis=0)
        self.strictly_convex = self.smooth and bool(np.all(bent | (self._total("curvature") > 0)))
        self.robust = not (self.strictly_convex and curves)
        if curves and not self.smooth:
            raise InputError(
                "The loss has both a kink and a part that is not quadratic, and penopt solves "
                "one or the other. Smooth the kink with cvxpy.huber."
            )

    def __repr__(self) -> str:
        return repr(self._stated)

    def with_offset(self, offset: Array) -> Loss:
        curves = [own._replace(shift=own.shift + own.rate * offset) for own in self._curves]
        moved = type(self)(
            self._stated, self._pieces.shifted(-offset), curves, self._offset + offset
        )
        return self.factor * moved

    def value(self, y: Array, eta: Array, w: Values) -> Values:
        return (w * self._rows(eta)).sum()

    def excess(self, y: Array, eta: Array, w: Values) -> float:
        return float((w * (self._rows(eta) - self._least)).sum())

    def gradient(self, y: Array, eta: Array, w: Values) -> Array:
        return w * self._slopes(eta)

    def curvature(self, y: Array, eta: Array, w: Values) -> Values:
        return w * (np.maximum(*self._pieces.jet(eta)[3:]) + self._total("curvature", eta))

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        return self._stated.expr(y, eta + self._offset / unit, w, unit)

    def best_constant(self, y: Array, w: Values) -> Values:
        def slope(level: Array) -> Array:
            return (w * self._slopes(level + 0 * y)).sum(keepdims=True)

        level = _crossing(
            slope, np.median(self._lowest, keepdims=True), np.ptp(self._lowest)
        ).item()
        return level if abs(level) < _FARTHEST / 4 else 0.0

    def least_value(self, y: Array, w: Values) -> float:
        return float((w * self._least).sum())

    def nearly_exact(self, y: Array, w: Values) -> float:
        ends = self._lowest * (1 + NEARLY_EXACT * np.array([[-1.0], [1.0]]))
        floor = NEARLY_EXACT * (self._escapes != 0)
        return (
            float(
                (w * (np.maximum(*map(self._rows, ends)) - self._rows(self._lowest) + floor)).sum()
            )
            if not self._escapes.any()
            else float((w * floor).sum())
        )

    def escape_directions(self, y: Array) -> Array | None:
        return self._escapes if self._escapes.any() else None

    def _rows(self, eta: Array) -> Array:
        return self._pieces.value(eta) + self._total("value", eta)

    def _slopes(self, eta: Array) -> Array:
        return np.clip(0.0, *self._pieces.jet(eta)[1:3]) + self._total("slope", eta)

    def _total(self, name: str, eta: Array | None = None) -> Values:
        at = np.full(len(self._offset), 0.37) if eta is None else eta  # not where a power is flat
        return sum(getattr(curve, name)(at) for curve in self._curves)

    @cached
    def _escapes(self) -> Array:
        """A row runs off on a side where its slope tends to 0, which it never reaches."""
        ends = np.array(self._pieces.slope_limits)
        for shape, weight, rate, _ in self._curves:
            with np.errstate(invalid="ignore"):
                ends += np.nan_to_num(
                    np.sort(np.multiply.outer(shape.slopes, weight * rate), 0),
                    posinf=np.inf,
                    neginf=-np.inf,
                )
        if np.any((ends[0] > 0) | (ends[1] < 0)):
            row = ((ends[0] > 0) | (ends[1] < 0)).argmax()
            raise InputError(f"The loss must be bounded below, but it falls for ever at row {row}.")
        return (1.0 * (ends[1] == 0) - (ends[0] == 0)) * (self._total("curvature") > 0)

    @cached
    def _lowest(self) -> Array:
        """A prediction at which each row's loss is least, or any if it runs off."""
        start, attained = self._pieces.tangent_point(0 * self._offset), self._escapes == 0
        if not self._curves:
            return start
        return _crossing(lambda eta: np.where(attained, self._slopes(eta), eta), start, 1.0)

    @cached
    def _least(self) -> Array:
        far = 1e3 / reduce(np.maximum, (np.abs(own.rate) for own in self._curves), EPS)
        return self._rows(np.where(self._escapes, self._escapes * far - self._offset, self._lowest))


class _Pieces(_Curves):
    """A piecewise linear or quadratic function of each row. Its conjugate is known."""

    cancels = False

    def pieces(self, w: Values) -> Piecewise:
        return self._pieces.scaled(w, -w * self._least)

    def box(self, w: Values) -> Box:
        return Box(*(w * end for end in self._pieces.slope_limits))

    def fenchel_gap(self, y: Array, eta: Array, theta: Array, w: Values) -> float:
        low, high = (1 + FEW_ROUNDINGS) * np.array(self.box(w)[:2])
        if np.any((theta < low) | (theta > high)):
            return np.inf
        touching = self._pieces.tangent_point(theta / w)
        return float(
            np.abs(w * (self._rows(eta) - self._rows(touching)) - theta * (eta - touching)).sum()
        )

    def kinks(self, y: Array, eta: Array, slack: float) -> int:
        low, high = self._pieces.between_kinks(eta)
        return int(np.count_nonzero(np.minimum(eta - low, high - eta) <= slack))


def _crossing(rising: Callable[[Array], Array], start: Array, width: float) -> Array:
    """Return the root of each entry of a rising function, by doubling and then by bisection."""
    ends = []
    for side in (-1, 1):
        step = np.full(len(start), width or 1.0)
        while (short := (side * rising(start + side * step) < 0) & (step < _FARTHEST)).any():
            step[short] *= 4
        ends.append(start + side * step)
    for _ in range(56):
        below = rising(middle := (ends[0] + ends[1]) / 2) < 0
        ends = [np.where(below, middle, ends[0]), np.where(below, ends[1], middle)]
    return ends[1]


def _compiled(expr: Any, y: Array) -> tuple[Piecewise, tuple[Curved, ...]]:
    import cvxpy as cp

    def total(eta: Expression) -> Expression:
        rows = expr(y.copy(), eta)
        if getattr(rows, "shape", None) != eta.shape:
            raise InputError(
                f"expr(y, eta) must return a CVXPY vector with one loss for each of the {len(y)} "
                f"rows, not {rows!r}. Do not sum it, and multiply by cvxpy.multiply(y, eta)."
            )
        built.extend([eta, rows])
        return cp.sum(rows)

    built: list[Any] = []
    require_convex(total, len(y), "loss")
    eta, rows = built
    try:
        with cvx.quietly(), np.errstate(all="ignore"):
            if [each.id for each in rows.variables()] != [eta.id] or any(
                e.variables() for e in rows.domain
            ):
                raise Unrecognized("other variables, or a function that is not defined everywhere")
            symbols, pieces, curves = elementwise.read(rows, Symbols([eta]))
            if not np.array_equal(symbols, np.arange(len(y))):  # type: ignore[arg-type]
                raise Unrecognized("a row that depends on another row's prediction")
            if not pieces.is_convex:
                raise Unrecognized("pieces that rounding has left short of convex")
            for scale in sample_scales([pieces]):
                z = min(scale, 30.0 if curves else np.inf) * np.random.default_rng(0).normal(
                    size=len(y)
                )
                with assigned([eta], z):
                    stated = rows.value
                native = pieces.value(z) + sum(curve.value(z) for curve in curves)
                require_same(native, stated, np.abs(stated).max())
    except Unrecognized as error:
        raise InputError(
            f"CustomLoss has no native form for {error}. Build the loss from abs, pos, neg, "
            "maximum, square, huber, exp, logistic and powers of abs, or subclass penopt.Loss."
        ) from None
    return pieces, curves
