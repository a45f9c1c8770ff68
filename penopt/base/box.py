"""Separable functions whose conjugate is a quadratic on an interval."""

from typing import NamedTuple

import numpy as np

from penopt.base.arrays import Array, Values


class Box(NamedTuple):
    """h(z) = Σᵢ sup uᵢzᵢ − ½·complianceᵢ·uᵢ² over leftᵢ ≤ uᵢ ≤ rightᵢ.

    ============= ====== ===== ==========
    h             left   right compliance
    ============= ====== ===== ==========
    |z|           −1     1     0
    z²/2          −∞     ∞     1
    Huber's       −δ     δ     1
    z ≤ 0         0      ∞     0
    z = 0         −∞     ∞     0
    ============= ====== ===== ==========
    """

    left: Values = -np.inf
    right: Values = np.inf
    compliance: Values = 0.0

    def spread(self, size: int) -> "Box":
        """Give each row its own numbers."""
        return Box(*(values + np.zeros(size) for values in self))

    def take(self, rows: Array) -> "Box":
        return Box(*(values[rows] for values in self))

    def scaled(self, factor: float) -> "Box":
        return Box(factor * self.left, factor * self.right, self.compliance / factor)

    def gradient(self, z: Array) -> Array:
        """Return the u that attains the supremum, with 0 on the row of a constraint."""
        with np.errstate(divide="ignore", invalid="ignore"):
            u = np.clip(z / self.compliance, self.left, self.right)
        return np.where(np.isfinite(u), u, 0.0)

    def dual_terms(self, z: Array, u: Array) -> Array:
        """Return uz − h*(u) for each row, which is at most h(z)."""
        return u * (z - 0.5 * self.compliance * u)

    def gauge(self, u: Array) -> float:
        """Return the least s ≥ 1 that brings u/s within the limits, if scaling can."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.abs(u / np.where(u > 0, self.right, self.left))
        return float(ratios.max(initial=1.0, where=u != 0))
