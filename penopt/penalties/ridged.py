"""A norm plus ridge, such as the group elastic net, whose prox is the norm's prox shrunk."""

import math
from dataclasses import replace

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.base.face import Face
from penopt.penalties.base import Penalty, Term
from penopt.penalties.combined import Sum
from penopt.penalties.without_ridge import without_ridge


def summed(first: Penalty, second: Penalty) -> Sum:
    """Return the sum of two penalties, with a closed prox if one is a norm and one plain ridge."""
    for norm, ridge in ((first, second), (second, first)):
        l1, l2 = ridge.l1_l2() or (1.0, 0.0)
        plain = ridge.built_in and not np.any(l1) and np.ndim(l2) == 0 and l2 > 0
        closed = norm.plain and norm.provides("prox") and norm.provides("face")
        closed = closed and (not norm.separable or norm.degree == 1)
        if plain and closed and without_ridge(norm) is norm:
            return Ridged(first, second, norm=norm, l2=l2)
    return Sum(first, second)


class Ridged(Sum):
    """Ω(β) = N(β) + ½·l2·‖β‖², where N(cβ) = c·N(β) for c > 0."""

    def __init__(self, *parts: Penalty, norm: Penalty, l2: float) -> None:
        super().__init__(*parts)
        self.norm, self.l2 = norm, l2

    def provides(self, method: str) -> bool:
        if method in ("restrict", "dual_norm"):
            return self.norm.provides("restrict") and self.norm.provides(method)
        return super().provides(method)

    def prox(self, v: Array, step: Values) -> Array:
        return self.norm.prox(v, step) / (1 + step * self.l2)

    def conjugate(self, u: Array) -> Values:
        outside = self.norm.prox(u, 1.0)  # u less its projection onto N's dual ball
        return outside.dot(outside) / (2 * self.l2)

    def dual_norm(self, u: Array) -> Values:
        return math.inf if np.any(u @ self.norm.null_space(len(u))) else self.norm.dual_norm(u)

    def null_space(self, p: int) -> Array:
        return np.zeros((p, 0))

    def face(self, beta: Array) -> Face:
        own = self.norm.face(beta)
        return replace(own, gradient=own.gradient + self.l2 * beta, ridge=self.l2)

    def restrict(self, index: Array) -> Penalty:
        norm = self.norm.restrict(index)
        parts = (norm if part is self.norm else part for part in self.parts)
        return Ridged(*parts, norm=norm, l2=self.l2)

    def terms(self, p: int) -> list[Term]:
        return [Term(self)] if self.provides("restrict") else super().terms(p)

    def blocks(self, p: int) -> Array | None:
        return self.norm.blocks(p)
