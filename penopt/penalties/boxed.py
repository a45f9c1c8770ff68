"""A separable penalty within bounds, as one penalty with a closed prox."""

from dataclasses import replace
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.base.face import Face
from penopt.penalties.base import Penalty


class Boxed(Penalty):
    """A separable Ω(β) for β within ``bounds``. It serves native solvers, which stay inside."""

    built_in = True

    def __init__(self, inner: Penalty, bounds: Any) -> None:
        self.inner, self.bounds = inner, bounds

    def value(self, beta: Array) -> Values:
        return self.inner.value(beta)

    def prox(self, v: Array, step: Values) -> Array:
        return self.bounds.prox(self.inner.prox(v, step))

    def face(self, beta: Array) -> Face:
        own = self.inner.face(beta)
        curvature = own.curvature + self.bounds.face(beta).curvature
        first = own.confine or (lambda z: z)
        return replace(own, curvature=curvature, confine=lambda z: self.bounds.prox(first(z)))

    def blocks(self, p: int) -> Array:
        return np.arange(p)
