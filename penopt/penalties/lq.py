"""Powers of the coefficients' magnitudes: the bridge penalties."""

import numpy as np

from penopt.base.arrays import Array, Expression, Values, soft_threshold
from penopt.base.curved import shrink_by_power
from penopt.base.errors import InputError
from penopt.base.face import Face
from penopt.base.registry import PENALTIES
from penopt.base.validation import positive
from penopt.penalties.base import Penalty, show


@PENALTIES.add("lq", "power", lambda p: (1.5,), q="the power of lq")
class Lq(Penalty):
    """Ω(β) = Σ|βⱼ|^q, the q-th power of the Lq norm.

    Parameters
    ----------
    q : float
        Positive. Below 1 the penalty is not convex, and fits are labelled as local.
    """

    built_in = sign_invariant = separable = True

    def __init__(self, q: float) -> None:
        self.q = positive(q, "q")
        self.degree = self.q
        self.convex = self.q >= 1

    def provides(self, method: str) -> bool:
        if method in ("dual_norm", "restrict"):
            return self.q == 1 and super().provides(method)
        return super().provides(method) and (self.convex or method == "value")

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        if not self.convex:
            raise InputError(f"{self!r} is not convex, so it has no CVXPY model. Use solve().")
        if self.q in (1, 2):
            return cp.norm1(beta) if self.q == 1 else cp.sum_squares(beta)
        return cp.sum(cp.power(cp.abs(beta), self.q, approx=False))

    def value(self, beta: Array) -> Values:
        return (np.abs(beta) ** self.q).sum(axis=-1)

    def prox(self, v: Array, step: Values) -> Array:
        if not self.convex:
            return super().prox(v, step)
        if self.q == 1:
            return soft_threshold(v, step)
        return shrink_by_power(v, step, self.q)

    def conjugate(self, u: Array) -> Values:
        if self.q == 1:
            return 0.0 if self.dual_norm(u) <= 1 else np.inf
        with np.errstate(over="ignore"):
            return (self.q - 1) * ((np.abs(u) / self.q) ** (self.q / (self.q - 1))).sum(axis=-1)

    def dual_norm(self, u: Array) -> Values:
        return np.abs(u).max() if self.q == 1 else super().dual_norm(u)

    def face(self, beta: Array) -> Face:
        size = np.abs(beta)
        if self.q == 1:
            return Face(np.sign(beta), np.where(size == 0, np.inf, 0.0))
        with np.errstate(divide="ignore", over="ignore"):
            curvature = self.q * (self.q - 1) * size ** (self.q - 2)
        return Face(self.q * np.sign(beta) * size ** (self.q - 1), curvature)

    def expansion(self, size: Array, lam: Values) -> tuple[Values, Array, Array]:
        """Return λ·Ω with its first and second derivatives in ``size``, which is |β|."""
        with np.errstate(divide="ignore", over="ignore"):
            slopes = lam * self.q * size ** (self.q - 1)
            return lam * self.value(size), slopes, (self.q - 1) * slopes / size

    def restrict(self, index: Array) -> Penalty:
        return self

    def blocks(self, p: int) -> Array:
        return np.arange(p)

    def l1_l2(self) -> tuple[Values, Values] | None:
        return {1.0: (1.0, 0.0), 2.0: (0.0, 2.0)}.get(self.q)

    def formula(self, beta: str) -> str:
        return f"Σ |{beta}|^{show(self.q)}"

    def __repr__(self) -> str:
        return f"Lq({show(self.q)})"
