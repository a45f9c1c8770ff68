"""A non-convex term λ·Ω at one λ, and its proximal step, which lets columns in."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import EPS, Array, Values
from penopt.base.errors import InputError
from penopt.native.quadratic import Quadratic
from penopt.penalties import Lq

_RIVALS = (0.0, 0.9, 0.999, 1.001, 1.1)  # multiples of a prox's answer, and of its step
_DIFFERENCE = 1e-7  # the relative step of a finite difference of the prox
_LARGEST_DIFFERENCED = 300  # non-zero coefficients, each of which costs a call of the prox
_PROX_SLACK = 1e-9  # the share of its objective by which a rival may beat a prox


class Iterate(NamedTuple):
    """A point, the loss's gradient there, and the term with its derivatives on the support."""

    coef: Array
    gradient: Array
    value: float
    slopes: Array
    curvature: Array | None  # a matrix on the support alone; None where no Newton step pays
    settled: bool


@dataclass
class Separable:
    """factor·λ·Ω for MCP, SCAD or Lq. ``lam`` may be a column, beside a stack of points."""

    penalty: Any
    factor: float
    lam: Values
    _latest: Any = None

    def restrict(self, index: Array) -> "Separable":
        return Separable(self.penalty.restrict(index), self.factor, self.lam)

    def value(self, coef: Array) -> Values:
        return self._expansion(coef)[0]

    def residual(self, coef: Array, gradient: Array) -> Array:
        """Return the distance of each −gradientⱼ from the term's subdifferential."""
        slopes = self._expansion(coef)[1]
        on, off = np.abs(gradient + np.copysign(slopes, coef)), np.abs(gradient) - slopes
        return np.where(coef != 0, on, np.maximum(off, 0.0))

    def entry(self, diagonal: Array) -> tuple[Values, Values, Array]:
        """Return the gradient that moves a coefficient off 0, its jump, and the curvature after."""
        penalty, weight = self.penalty, self.factor * self.lam
        if not isinstance(penalty, Lq):
            return weight * penalty.l1, 0.0, diagonal + weight * penalty.l2
        # The jump minimizes (½·diagonal·t² + weight·t^q)/t, and that minimum is the threshold.
        jump = (2 * weight * (1 - penalty.q) / diagonal) ** (1 / (2 - penalty.q))
        return (2 - penalty.q) / (2 - 2 * penalty.q) * diagonal * jump, jump, diagonal

    def step(self, quadratic: Quadratic, coef: Array) -> Iterate:
        """Once the support is stationary, let columns in: in turn, so that no duplicate follows."""
        gradient, rounding, gram = (
            quadratic.gradient(coef),
            quadratic.rounding(coef),
            quadratic.hold(),
        )
        value, slopes, curvature = self._expansion(coef)
        slopes, settled = np.copysign(slopes, coef), False
        if not np.count_nonzero(coef[np.abs(gradient + slopes) > rounding]):
            threshold, jump, stiffness = self.entry(quadratic.diagonal)
            excess = (np.abs(gradient) - threshold - rounding) / quadratic.root
            entering = ((excess > 0) & (coef == 0)).nonzero()[0]
            if not (settled := not entering.size):
                coef, threshold, jump = coef.copy(), threshold + 0 * coef, jump + 0 * coef
                for j in entering[np.argsort(-excess[entering], kind="stable")].tolist():
                    if (over := abs(gradient[j]) - threshold[j]) > rounding[j]:
                        coef[j] = -math.copysign(jump[j] + over / stiffness[j], gradient[j])
                        gradient += coef[j] * gram[j]
                value, slopes, curvature = self._expansion(coef)
                slopes = np.copysign(slopes, coef)
        hessian = None if settled else np.diag(curvature[coef != 0])
        return Iterate(coef, gradient, value, slopes, hessian, settled)

    def _expansion(self, coef: Array) -> tuple[Values, Array, Array]:
        if self._latest is None or self._latest[0] is not coef:  # a step starts at the last trial
            parts = self.penalty.expansion(np.abs(coef), self.lam)
            self._latest = coef, parts if self.factor == 1 else [self.factor * p for p in parts]
        return self._latest[1]


@dataclass
class Proximal:
    """factor·λ·Ω for a penalty that is known by its value and its prox alone."""

    penalty: Any
    factor: float
    lam: float
    length: float  # of a gradient step; it only shrinks
    _support: int = 0  # its size after the last step

    def value(self, coef: Array) -> float:
        return self.factor * self.lam * self.penalty.value(coef)

    def prox(self, v: Array, share: float = 1.0) -> Array:
        moved = self.penalty.prox(v.copy(), share * self.factor * self.lam * self.length)
        if moved.shape != v.shape or not np.isfinite(moved).all():
            raise InputError(f"prox must return {len(v)} finite numbers, not {moved!r:.60}.")
        return moved

    def residual(self, coef: Array, gradient: Array) -> Array:
        """Return how far a proximal step moves each coefficient, in the units of the gradient."""
        v = coef - self.length * gradient
        moved = self.prox(v)
        rivals = [v, *(c * moved for c in _RIVALS), *(self.prox(v, c) for c in _RIVALS if c)]
        own, *costs = (
            self.value(z) + (z - v) @ (z - v) / (2 * self.length) for z in (moved, *rivals)
        )
        if not (
            math.isfinite(own)
            and min(costs) >= own - _PROX_SLACK * abs(own) - EPS * (v @ v) / self.length
        ):
            raise InputError(
                f"prox and value disagree at lam = {self.lam:.6g}: prox(v, step) must minimize "
                "step·value(z) + ½‖z − v‖², and value must be finite there."
            )
        return (np.abs(moved - coef) + EPS * np.abs(coef)) / self.length

    def step(self, quadratic: Quadratic, coef: Array) -> Iterate:
        """Take a proximal gradient step, which also gives a subgradient of the term."""
        gradient = quadratic.gradient(coef)
        # What a Newton step has just dropped stays out once, or the two steps would zigzag.
        held = (coef == 0) & (np.count_nonzero(coef) < self._support)
        while True:
            moved = self.prox(v := coef - self.length * gradient * ~held)
            change = quadratic.product(move := moved - coef)
            if not self.length * (move @ change) > (1 + _PROX_SLACK) * (move @ move):
                break
            self.length /= 2
        rounding = self.length * quadratic.rounding(coef) + 4 * EPS * np.abs(coef)
        settled = not held.any() and bool(np.all(np.abs(move) <= rounding))
        slopes, self._support = (v - moved) / self.length, int(np.count_nonzero(moved))
        curvature = None if settled else self._curvature(v, moved)
        return Iterate(moved, gradient + change, self.value(moved), slopes, curvature, settled)

    def _curvature(self, v: Array, moved: Array) -> Array | None:
        """Return the term's Hessian on the support, (J⁻¹ − I)/length for the prox's Jacobian J."""
        if not 0 < len(support := moved.nonzero()[0]) <= _LARGEST_DIFFERENCED:
            return None
        steps = np.copysign(_DIFFERENCE * (np.abs(v) + np.abs(moved)), v)
        rows = [
            (self.prox(v + steps * (np.arange(len(v)) == j)) - moved) / steps[j] for j in support
        ]
        values, vectors = np.linalg.eigh(np.array(rows)[:, support])
        return (vectors * (1 / np.maximum(values, _DIFFERENCE) - 1)) @ vectors.T / self.length


Shape = Separable | Proximal
