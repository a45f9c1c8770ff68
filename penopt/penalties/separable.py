"""Sums of functions of one coefficient each, such as berHu or a divergence from a prior."""

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.curved import Curved
from penopt.base.face import Face
from penopt.base.immutable import cached
from penopt.base.piecewise import Piecewise
from penopt.base.tolerances import FEW_ROUNDINGS
from penopt.expressions.models import piecewise_model
from penopt.penalties.base import Penalty, coordinate_basis


class PiecewiseSum(Penalty):
    """Ω(β) = Σ fⱼ(βⱼ), where each fⱼ is convex and piecewise linear or quadratic."""

    built_in = separable = True

    def __init__(self, pieces: Piecewise) -> None:
        self.pieces = pieces

    @cached
    def plain(self) -> bool:  # type: ignore[override]
        own, (value, left, right, below, above) = self.pieces, self._at_zero
        rises = ((left < 0) | (left == 0) & (below > 0)) & (
            (right > 0) | (right == 0) & (above > 0)
        )
        elsewhere = np.any((own.left < own.right) & (own.knots != 0))
        return bool(np.all(rises | self._constant) and not (value.any() or elsewhere))

    @cached
    def sign_invariant(self) -> bool:  # type: ignore[override]
        own, (_, left, right, _, _) = self.pieces, self._at_zero
        there, mirrored = own.jet(own.knots), own.jet(-own.knots)
        pairs = ((left, -right), (there[1], -mirrored[2]), *zip(there[3:], mirrored[:2:-1]))  # noqa: B905
        return all(np.array_equal(*pair) for pair in pairs)

    def provides(self, method: str) -> bool:
        if method == "restrict":
            return self.plain and self.sign_invariant and bool(self._at_zero[2].any())
        return super().provides(method) and (method != "dual_norm" or self.plain)

    def expr(self, beta: Expression) -> Expression:
        return piecewise_model(self.pieces, beta)

    def in_units(self, beta: Expression, units: Array) -> Expression:
        return piecewise_model(self.pieces.stretched(1 / units), beta)

    def value(self, beta: Array) -> Values:
        return self.pieces.value(beta).sum()

    def prox(self, v: Array, step: Values) -> Array:
        return self.pieces.prox(v, step)

    def conjugate(self, u: Array) -> Values:
        if self.domain_gauge(u) > 1:
            return np.inf
        z = self.pieces.tangent_point(u)
        return (u * z - self.pieces.value(z)).sum()

    def domain_gauge(self, u: Array) -> Values:
        return interval_gauge(u, *self.pieces.slope_limits)

    def dual_norm(self, u: Array) -> Values:
        _, left, right, _, _ = self._at_zero
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.abs(u / np.where(u > 0, right, left))
        return ratios.max(initial=0.0, where=(u != 0) & ~self._constant)

    def null_space(self, p: int) -> Array:
        return coordinate_basis(self._constant)

    def face(self, beta: Array) -> Face:
        _, left, right, below, above = self.pieces.jet(beta)
        curvature = np.where(left < right, np.inf, np.maximum(below, above))

        def confine(z: Array) -> Array:
            return np.clip(z, *self.pieces.between_kinks(beta))

        return Face(np.clip(0.0, left, right), curvature, confine=confine, apex=None)

    def subgradients(self, beta: Array) -> tuple[Array, Array]:
        return self.pieces.jet(beta)[1:3]

    def restrict(self, index: Array) -> Penalty:
        part = PiecewiseSum(self.pieces.take(index))
        vars(part).update(plain=True, sign_invariant=True)
        return part

    def blocks(self, p: int) -> Array:
        return np.arange(p)

    def scaled(self, factor: float) -> Penalty:
        return PiecewiseSum(self.pieces.scaled(factor))

    def formula(self, beta: str) -> str:
        degree = "quadratic" if self.pieces.curvature.any() else "linear"
        return f"Σ (piecewise {degree} in each entry of {beta})"

    @cached
    def _at_zero(self) -> tuple[Array, ...]:
        return self.pieces.jet(np.zeros(self.pieces.knots.shape[1]))

    @cached
    def _constant(self) -> Array:
        low, high = self.pieces.slope_limits
        return (low == 0) & (high == 0)


class CurvedSum(Penalty):
    """Ω(β) = constant + Σ slopeⱼ·βⱼ + curveⱼ(βⱼ), with positive weights and non-zero rates."""

    built_in = separable = True
    plain = False

    def __init__(self, curve: Curved, slope: Array, constant: float) -> None:
        self.curve, self.slope, self.constant = curve, slope, constant

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        shape, weight, rate, shift = self.curve
        curved = weight @ shape.model(cp, cp.multiply(rate, beta) + shift)
        return curved + self.slope @ beta + self.constant

    def value(self, beta: Array) -> Values:
        return self.curve.value(beta).sum() + self.slope @ beta + self.constant

    def prox(self, v: Array, step: Values) -> Array:
        shape, weight, rate, shift = self.curve
        assert shape.prox is not None
        nearest = shape.prox(rate * (v - step * self.slope) + shift, step * weight * rate**2)
        return (nearest - shift) / rate

    def conjugate(self, u: Array) -> Values:
        shape, weight, rate, shift = self.curve
        assert shape.conjugate is not None
        own = (u - self.slope) / rate
        return (weight * shape.conjugate(own / weight) - own * shift).sum() - self.constant

    def domain_gauge(self, u: Array) -> Values:
        ends = np.multiply.outer(self.curve.shape.slopes, self.curve.weight * self.curve.rate)
        return interval_gauge(u, *np.sort(ends, axis=0) + self.slope)

    def face(self, beta: Array) -> Face:
        return Face(self.curve.slope(beta) + self.slope, self.curve.curvature(beta), apex=None)

    def blocks(self, p: int) -> Array:
        return np.arange(p)

    def formula(self, beta: str) -> str:
        return f"Σ ({self.curve.shape.name} of each entry of {beta})"


def interval_gauge(u: Array, low: Array, high: Array) -> float:
    """Return the least s ≥ 1 with u/s between the limits, which are themselves rounded."""
    low, high = (end + side * 2 * FEW_ROUNDINGS * abs(end) for side, end in ((-1, low), (1, high)))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(u > high, u / high, np.where(u < low, u / low, 1.0))
    gauge = ratios.max(initial=1.0)
    gauge *= 1 + FEW_ROUNDINGS * (gauge > 1)
    return float(gauge) if np.all((low <= u / gauge) & (u / gauge <= high)) else np.inf
