"""A penalty on the distance from a prior."""

from dataclasses import replace

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.errors import InputError
from penopt.base.face import Face
from penopt.base.labels import Labels, Named, by_coefficient
from penopt.base.tolerances import FEW_ROUNDINGS
from penopt.base.validation import require_length
from penopt.penalties.base import Penalty, Term, placed, show
from penopt.penalties.combined import Scaled, Sum


class Around(Penalty):
    """Ω(β) = P(β − prior). It has whichever optional methods of P survive the shift."""

    plain = False

    def __init__(self, inner: Penalty, prior: Array, labels: Labels = None) -> None:
        self.inner, self.prior, self._labels = inner, prior, labels
        self.convex, self.built_in, self.separable = inner.convex, inner.built_in, inner.separable
        self._unplaced = inner._unplaced or labels is not None

    def _placed(self, X: Named | None) -> tuple[Penalty, list[int]]:
        inner, held = placed(self.inner, X)
        prior = by_coefficient(self.prior, self._labels, X, "prior")
        if np.any(prior[[j for j in held if j < len(prior)]]):
            raise InputError(
                "An infinite weight leaves its column out, so its prior must be 0. To hold a "
                "coefficient at its prior, use Bounds with equal limits."
            )
        return Around(inner, prior), held

    def provides(self, method: str) -> bool:
        if method in ("conjugate", "domain_gauge"):
            return self.inner.has_dual
        return method not in ("dual_norm", "restrict", "project") and self.inner.provides(method)

    def expr(self, beta: Expression) -> Expression:
        return self.inner.expr(beta - self.prior)

    def in_units(self, beta: Expression, units: Array) -> Expression:
        return self.inner.in_units(beta - self.prior / units, units)

    def value(self, beta: Array) -> Values:
        return self.inner.value(beta - self.prior)

    def prox(self, v: Array, step: Values) -> Array:
        return self.prior + self.inner.prox(v - self.prior, step)

    def conjugate(self, u: Array) -> Values:
        if self.inner.provides("conjugate"):
            return u @ self.prior + self.inner.conjugate(u)
        inside = self.inner.domain_gauge(u) <= 1 + 16 * FEW_ROUNDINGS  # it adds its own rounding
        return u @ self.prior if inside else np.inf

    def domain_gauge(self, u: Array) -> Values:
        return self.inner.domain_gauge(u)

    def null_space(self, p: int) -> Array:
        return self.inner.null_space(p)

    def term_multipliers(self, u: Array) -> list[Array] | None:
        return self.inner.term_multipliers(u)

    def face(self, beta: Array) -> Face:
        own = self.inner.face(beta - self.prior)
        return replace(own, apex=None if own.apex is None else own.apex + self.prior, confine=None)

    def subgradients(self, beta: Array) -> tuple[Array, Array]:
        return self.inner.subgradients(beta - self.prior)

    def blocks(self, p: int) -> Array | None:
        return self.inner.blocks(p)

    def terms(self, p: int) -> list[Term]:
        return [
            Term(Around(atom, self.prior if matrix is None else matrix @ self.prior), matrix)
            for atom, matrix in self.inner.terms(p)
        ]

    def scaled(self, factor: float) -> Penalty:
        return Around(factor * self.inner, self.prior)

    def check_size(self, p: int) -> None:
        require_length(self.prior, "prior", p)
        self.inner.check_size(p)

    def formula(self, beta: str) -> str:
        scale, times, rest = beta.rpartition("∘")
        return self.inner.formula(f"{scale}{times}({rest} − prior)")

    def __repr__(self) -> str:
        return f"{self.inner!r}.around({show(self.prior.ravel())})"


def with_scaled_priors(penalty: Penalty, scale: Array) -> Penalty:
    """Return the penalty as a function of scale∘β. Priors are in the units of β."""
    if isinstance(penalty, Around):
        return Around(with_scaled_priors(penalty.inner, scale), penalty.prior * scale)
    if isinstance(penalty, Scaled) and not penalty.plain:
        inner = with_scaled_priors(penalty.inner, scale)
        return penalty if inner is penalty.inner else Scaled(inner, penalty.factor)
    if isinstance(penalty, Sum) and not penalty.plain:
        parts = tuple(with_scaled_priors(part, scale) for part in penalty.parts)
        return penalty if parts == penalty.parts else Sum(*parts)
    return penalty
