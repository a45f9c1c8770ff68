"""A loss at predictions that have a known part."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.box import Box
from penopt.base.coupling import Coupling
from penopt.losses.base import Loss

_CENTRING_STEPS = 3


class WithOffset(Loss):
    """L(η + offset), for a smooth loss that does not depend on the residuals alone."""

    def __init__(self, inner: Loss, offset: Array) -> None:
        self.inner, self.offset = inner, offset
        flags = ("factor", "built_in", "strictly_convex", "coupled", "has_dispersion")
        vars(self).update({name: getattr(inner, name) for name in flags})

    def with_offset(self, offset: Array) -> Loss:
        return WithOffset(self.inner, self.offset + offset)

    def value(self, y: Array, eta: Array, w: Values) -> Values:
        return self.inner.value(y, eta + self.offset, w)

    def excess(self, y: Array, eta: Array, w: Values) -> float:
        return self.inner.excess(y, eta + self.offset, w)

    def gradient(self, y: Array, eta: Array, w: Values) -> Array:
        return self.inner.gradient(y, eta + self.offset, w)

    def curvature(self, y: Array, eta: Array, w: Values) -> Values:
        return self.inner.curvature(y, eta + self.offset, w)

    def coupling(self, y: Array, eta: Array, w: Values) -> Coupling | None:
        return self.inner.coupling(y, eta + self.offset, w)

    def fenchel_gap(self, y: Array, eta: Array, theta: Array, w: Values) -> float:
        return self.inner.fenchel_gap(y, eta + self.offset, theta, w)

    def expr(self, y: Array, eta: Expression, w: Values, unit: float = 1.0) -> Expression:
        return self.inner.expr(y, eta + self.offset / unit, w, unit)

    def box(self, w: Values) -> Box | None:
        return self.inner.box(w)

    def best_constant(self, y: Array, w: Values) -> Values:
        """Move the constant of no offset by short Newton steps."""
        level = self.inner.best_constant(y, w)
        for _ in range(0 if self.coupled else _CENTRING_STEPS):
            eta = np.full(len(y), level)
            slope, bend = self.gradient(y, eta, w).sum(), np.sum(self.curvature(y, eta, w))
            level -= np.sign(slope) * -np.log(max(1 - abs(slope) / (bend or 1.0), 1e-3))
        return level

    def least_value(self, y: Array, w: Values) -> float:
        return self.inner.least_value(y, w)

    def nearly_exact(self, y: Array, w: Values) -> float:
        return self.inner.nearly_exact(y, w)

    def escape_directions(self, y: Array) -> Array | None:
        return self.inner.escape_directions(y)

    def escape_map(self, y: Array) -> Any:
        return self.inner.escape_map(y)
