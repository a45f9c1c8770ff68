"""MCP and SCAD: like the lasso near 0, and flat beyond γλ."""

import math
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values, pick
from penopt.base.errors import InputError
from penopt.base.labels import Named, by_coefficient
from penopt.base.registry import PENALTIES
from penopt.base.validation import penalty_weights, positive, row_labels
from penopt.penalties.base import Penalty, show
from penopt.penalties.elastic_net import L1L2


class FoldedConcave(Penalty):
    """λ·Ω(β) = Σ ρ(|βⱼ|; λwⱼ) + ½λ·l2ⱼβⱼ², where l2 comes from adding a `Ridge`.

    The slope of ρ(t; l) is l up to t = knot·l, and then falls evenly to 0 at t = γl.
    """

    built_in, convex = True, False
    knot: float
    l2: Values = 0.0

    def __init__(self, gamma: float, weights: Any) -> None:
        self.gamma = positive(gamma, "gamma")
        if self.gamma <= self.knot + 1:
            name, least = type(self).__name__, self.knot + 1
            raise InputError(f"{name} needs gamma above {least:g}, not {self.gamma:g}.")
        self.concavity = 1 / (self.gamma - self.knot)
        self.weights = None if weights is None else penalty_weights(weights)
        self.l1: Values = 1.0 if self.weights is None else self.weights
        self._labels = row_labels(weights)
        self._unplaced = self._labels is not None or np.max(self.l1) == math.inf

    def _placed(self, X: Named | None) -> tuple[Penalty, list[int]]:
        weights = by_coefficient(self.l1, self._labels, X, "weights")
        held = weights == math.inf
        return type(self)(self.gamma, np.where(held, 1.0, weights)), np.flatnonzero(held).tolist()

    def expr(self, beta: Expression) -> Expression:
        raise InputError(f"{self!r} is not convex, so it has no CVXPY model. Use solve().")

    def value(self, beta: Array, lam: float | None = None) -> Values:
        """Return Ω(beta) at a λ: the penalty term over λ, or its limit at 0 and ∞."""
        if lam is None:
            raise InputError(f"The shape of {self!r} moves with lam, so its value needs one.")
        size = np.abs(beta)
        if 0 < lam < math.inf:
            return self.expansion(size, lam)[0] / lam
        return L1L2(self.l1 * (lam > 0), self.l2).value(size)

    def expansion(self, size: Array, lam: Values) -> tuple[Values, Array, Array]:
        """Return λ·Ω with its first and second derivatives in ``size``, which is |β| or a stack."""
        level, ridge = lam * self.l1, lam * self.l2
        past = size - self.knot * level
        fall = np.minimum(np.maximum(self.concavity * past, 0.0), level)
        slopes = level - fall
        value = np.vecdot(slopes + ridge / 2 * size, size)
        value += np.vecdot(fall, self.knot * level + fall / (2 * self.concavity))
        return value, slopes + ridge * size, ridge - self.concavity * ((past > 0) & (slopes > 0))

    def restrict(self, index: Array) -> Penalty:
        return self._replace(l1=pick(self.l1, index), l2=pick(self.l2, index))

    def merged(self, other: Penalty) -> Penalty | None:
        weights = other.l1_l2()
        if weights is None or np.any(weights[0]):
            return None
        return self._replace(l2=self.l2 + weights[1])

    def check_size(self, p: int) -> None:
        L1L2(self.l1, self.l2).check_size(p)

    def formula(self, beta: str) -> str:
        level = "λ" if self.weights is None else "λwⱼ"
        own = f"Σ {type(self).__name__}({beta}; {level}, γ = {show(self.gamma)})/λ"
        return f"{own} + {L1L2(0.0, self.l2).formula(beta)}" if np.any(self.l2) else own

    def __repr__(self) -> str:
        weights = "" if self.weights is None else f", weights={show(self.weights)}"
        own = f"{type(self).__name__}({show(self.gamma)}{weights})"
        ridge = f"Ridge(weights={show(self.l2)})" if np.ndim(self.l2) else f"{self.l2:g} * Ridge()"
        return f"({own} + {ridge})" if np.any(self.l2) else own


@PENALTIES.add("mcp", "mcp", gamma="where scad (default 3.7) and mcp turn flat, in units of lam")
class MCP(FoldedConcave):
    """The minimax concave penalty. The objective is L + Σ ρ(|βⱼ|; λwⱼ).

    ρ(t; l) is lt − t²/(2γ) up to t = γl, and γl²/2 beyond. Only ``lam`` applies, and ``fit.r`` is
    the sum over λ. It is not convex, so see ``fit.guarantee``. A `Ridge` may be added to it.

    Parameters
    ----------
    gamma : float
        Above 1. A large one approaches the lasso. The default suits ``standardize=True``.
    weights : array_like, optional
        As in `ElasticNet`. They multiply λ inside ρ, and so move its knots.
    """

    knot = 0.0

    def __init__(self, gamma: float = 3, weights: Any = None) -> None:
        super().__init__(gamma, weights)


@PENALTIES.add("scad", "scad")
class SCAD(FoldedConcave):
    """The smoothly clipped absolute deviation. The objective is L + Σ ρ(|βⱼ|; λwⱼ).

    ρ(t; l) is lt up to t = l, (2γlt − t² − l²)/(2(γ − 1)) up to γl, and (γ + 1)l²/2 beyond.

    Parameters
    ----------
    gamma : float
        Above 2.
    weights : array_like, optional
        As in `MCP`, whose remarks hold here too.
    """

    knot = 1.0

    def __init__(self, gamma: float = 3.7, weights: Any = None) -> None:
        super().__init__(gamma, weights)
