"""What a penalty is, and what follows from the methods that it has."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import EPS, Array, Expression, Matrix, Values
from penopt.base.errors import InfeasibleError, InputError
from penopt.base.face import Face
from penopt.base.immutable import Immutable, cached
from penopt.base.labels import Named
from penopt.base.validation import (
    finite_columns,
    finite_vector,
    number,
    positive,
    real_array,
    row_labels,
)

# What a subclass may no longer inherit once it redefines the penalty.
_OPTIONAL = (
    "value", "prox", "project", "conjugate", "dual_norm", "null_space", "face", "restrict",
    "blocks", "l1_l2", "terms", "in_units", "domain_gauge", "formula", "merged",
    "term_multipliers", "onto_null_space", "sign_invariant", "has_dual", "plain", "separable",
    "subgradients",
)  # fmt: skip


class Term(NamedTuple):
    """One summand h(matrix·β) of a penalty or of the constraints; None is the identity."""

    atom: Any
    matrix: Matrix | None = None


class Penalty(Immutable):
    """A convex function Ω(β) of the coefficients, with no strength of its own.

    Subclass it and define ``expr``; that alone gives all three forms. Each further method is
    optional and buys speed: ``prox`` a native solver, and ``dual_norm`` or ``conjugate`` with
    ``value`` a certificate without conic solves. ``c * P`` and ``P + Q`` are penalties too.
    """

    __array_ufunc__ = None  # so that a NumPy number times a penalty reaches __rmul__

    convex = True
    # Whether its methods are those that the tests check.
    built_in = False
    # Whether Ω is a sum of functions of one coefficient each.
    separable = False
    # d with Ω(cβ) = cᵈ·Ω(β), if there is one.
    degree: float | None = None
    # Whether it holds labels, names or infinite weights, which `placed` must resolve first.
    _unplaced = False

    def __init_subclass__(cls) -> None:
        own = vars(cls)
        if cls.__module__.startswith("penopt."):
            return
        if "expr" in own or "prox" in own:
            for name in _OPTIONAL:
                inherited = next(base for base in cls.__mro__ if name in vars(base))
                stale = "expr" in own or inherited.__module__.startswith("penopt.")
                if name not in own and stale and issubclass(inherited, Penalty):
                    setattr(cls, name, vars(Penalty)[name])
            cls.built_in, cls.degree = False, own.get("degree")

    def expr(self, beta: Expression) -> Expression:
        """Return Ω(beta) as a CVXPY expression, or as a pair (expression, constraints).

        Variables other than ``beta`` are minimized over.
        """
        raise InputError(f"{type(self).__name__} must define expr(beta), a CVXPY expression.")

    def value(self, beta: Array) -> Values:
        """Return Ω(beta) as a number."""
        from penopt.expressions.programs import evaluate

        return evaluate(self.expr, np.asarray(beta, dtype=float))

    def prox(self, v: Array, step: Values) -> Array:
        """Return the minimizer of step·Ω(z) + ½‖z − v‖².

        The default solves a conic problem built from ``expr``.
        """
        from penopt.expressions.programs import ConeProgram

        return ConeProgram(self.expr, len(v)).prox(np.asarray(v, dtype=float), step)

    def project(self, v: Array, r: float) -> Array:
        """Return the point nearest to v with Ω ≤ r. The default searches along the prox."""
        from penopt.penalties.projection import project

        point = finite_vector(v, "v")
        nearest, multiplier = project(self.value, self.prox, point, number(r, "r", -math.inf))
        if multiplier == math.inf and self.value(nearest) > r + 1e-9 * abs(self.value(point)):
            raise InfeasibleError(f"No point has a penalty of at most r = {r:g}.")
        return nearest.copy()

    def conjugate(self, u: Array) -> Values:
        """Return Ω*(u) = sup uᵀβ − Ω(β), which may be infinite."""
        raise NotImplementedError(f"{self!r} has no conjugate.")

    def dual_norm(self, u: Array) -> Values:
        """Return sup uᵀβ / Ω(β) over β ⟂ ``null_space``, for Ω ≥ 0 with Ω(0) = 0."""
        raise NotImplementedError(f"{self!r} has no dual_norm.")

    def null_space(self, p: int) -> Array:
        """Return, as orthonormal columns, the directions along which Ω is constant."""
        return np.zeros((p, 0))

    def onto_null_space(self, beta: Array) -> Array:
        """Round a vector that lies in the null space, to rounding, so that Ω is exactly 0."""
        return beta

    def face(self, beta: Array) -> Face:
        """Return the derivatives of Ω on the set around beta where it is smooth."""
        raise NotImplementedError(f"{self!r} has no face.")

    def subgradients(self, beta: Array) -> tuple[Array, Array]:
        """Return the ends of each coefficient's subdifferential, for a separable Ω."""
        gradient, weights = self.face(beta).gradient, self.l1_l2()
        width = 0.0 if weights is None else weights[0] * (beta == 0)
        return gradient - width, gradient + width

    def around(self, prior: Any) -> "Penalty":
        """Return the penalty β → Ω(β − prior), which shrinks towards the prior.

        The prior is in the units of the coefficients, in a standardized problem too. A pandas
        Series is matched with the columns of X by label.
        """
        from penopt.penalties.around import Around

        given = real_array(prior, "prior")
        return Around(
            self,
            finite_columns(given, "prior", given.size and len(np.atleast_1d(given))),
            row_labels(prior),
        )

    def restrict(self, index: Array) -> "Penalty":
        """Return Ω as a function of beta[index], the other coefficients being 0.

        Only for a penalty that no change of sign alters.
        """
        raise NotImplementedError(f"{self!r} has no restrict.")

    def blocks(self, p: int) -> Array | None:
        """Label the coordinates so that Ω is a sum over labels.

        ``prox`` must then accept a vector of steps that is constant within each label.
        """
        return None

    def formula(self, beta: str) -> str:
        """Write Ω for ``print(problem)``, with the given name for its argument."""
        return f"{type(self).__name__}({beta})"

    def check_size(self, p: int) -> None:
        """Raise an InputError unless the penalty can be applied to p coefficients."""
        if not self.built_in and self.convex:
            from penopt.expressions.programs import require_convex

            require_convex(self.expr, p, "penalty's expression")

    def provides(self, method: str) -> bool:
        """Tell whether the penalty has its own version of an optional method."""
        return getattr(type(self), method) is not getattr(Penalty, method)

    @cached
    def plain(self) -> bool:
        """Whether it is built in, vanishes at zero, and is smooth along each ray from there."""
        return self.built_in

    @property
    def vanishes_at_zero(self) -> bool:
        """Whether Ω is known to be least, and 0, exactly on its null space."""
        return self.plain or self.provides("dual_norm")

    @property
    def has_dual(self) -> bool:
        """Whether a bound can be had without conic solves."""
        known = self.provides("dual_norm") or self.provides("conjugate")
        return self.provides("prox") and (known or self.provides("domain_gauge"))

    @property
    def sign_invariant(self) -> bool:
        """Whether Ω is known to depend on the sizes of the coefficients alone."""
        return self.provides("restrict")

    def has_inner_variables(self, p: int) -> bool:
        """Tell whether each value takes a conic solve."""
        from penopt.expressions.programs import inner_variables

        return not self.built_in and bool(inner_variables(self.expr, p))

    def term_multipliers(self, u: Array) -> list[Array] | None:
        """Share a subgradient out among ``terms``, if that takes no solve."""
        terms = self.terms(len(u))
        return [u] if len(terms) == 1 and terms[0].matrix is None else None

    def l1_l2(self) -> tuple[Values, Values] | None:
        """Return (a, b) if Ω is Σ aⱼ|βⱼ| + ½bⱼβⱼ², which has its own exact solvers."""
        return None

    def terms(self, p: int) -> list[Term]:
        """Split Ω into summands whose prox is cheap."""
        return [Term(self)]

    def merged(self, other: "Penalty") -> "Penalty | None":
        """Return self + other as one penalty with a closed prox, if there is one."""
        return None

    def in_units(self, beta: Expression, units: Array) -> Expression:
        """Return the CVXPY model of Ω(units∘beta), with its inner variables of order 1."""
        import cvxpy as cp

        from penopt.expressions.programs import combined_models

        if self.degree is None:
            return self.expr(cp.multiply(units, beta))
        unit = units.max()
        return combined_models([(unit**self.degree, self.expr(cp.multiply(units / unit, beta)))])

    def domain_gauge(self, u: Array) -> Values:
        """Return s ≥ 1 with a finite Ω*(u/s), and as small as the methods at hand allow."""
        if self.provides("conjugate") and self.conjugate(u) < math.inf:
            return 1.0
        if self.provides("dual_norm"):
            return np.maximum(self.dual_norm(u), 1.0) * (1 + 4 * EPS)
        trials = 1 + 4 * EPS * 4.0 ** np.arange(30)
        return next((s for s in trials if self.conjugate(u / s) < math.inf), math.inf)

    def scaled(self, factor: float) -> "Penalty":
        from penopt.penalties.combined import Scaled

        return Scaled(self, factor)

    def _times(self, factor: float) -> "Penalty":
        foldable = self.built_in and not self._unplaced
        return self.scaled(factor) if foldable else Penalty.scaled(self, factor)

    def _placed(self, X: Named | None) -> tuple["Penalty", list[int]]:
        """Resolve what `_unplaced` stands for; see `placed`."""
        raise NotImplementedError

    def __mul__(self, factor: float) -> "Penalty":
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        return self._times(positive(factor, "The factor of a penalty"))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Penalty":
        return self * (1 / positive(divisor, "The divisor of a penalty"))

    def __add__(self, other: "Penalty") -> "Penalty":
        from penopt.penalties.combined import Sum
        from penopt.penalties.ridged import summed

        if not isinstance(other, Penalty):
            return NotImplemented
        if self._unplaced or other._unplaced:  # merging would pair their entries by position
            return Sum(self, other)
        return self.merged(other) or other.merged(self) or summed(self, other)

    def __radd__(self, other: Any) -> "Penalty":
        return self if other == 0 else NotImplemented  # lets sum() start

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def placed(penalty: Penalty, X: Named | None) -> tuple[Penalty, list[int]]:
    """Return the penalty by position and with finite weights, and the coefficients held at 0.

    Those are the ones of infinite weight. At 0 any weight gives the same Ω, so theirs becomes 1.
    """
    return penalty._placed(X) if penalty._unplaced else (penalty, [])


def unplaced_value(penalty: Penalty, beta: Array) -> Values:
    """Return Ω outside a problem, where entries go by position and 0·∞ is 0."""
    finite, held = placed(penalty, None)
    return np.where(np.asarray(beta)[..., held].any(axis=-1), np.inf, finite.value(beta))[()]


def unplaced_expr(penalty: Penalty, beta: Expression) -> Expression:
    finite, held = placed(penalty, None)
    return (finite.expr(beta), [beta[held] == 0]) if held else finite.expr(beta)


def coordinate_basis(free: Array) -> Array:
    """Return the unit vectors of the marked coordinates, as columns."""
    index = np.flatnonzero(free)
    basis = np.zeros((len(free), len(index)))
    basis[index, np.arange(len(index))] = 1.0
    return basis


def show(values: Values) -> str:
    """Abbreviate a number or a vector for a formula or a repr."""
    if not isinstance(values, np.ndarray):
        return f"{values:.10g}"
    shown = [f"{value:.6g}" for value in values[:8]]
    return f"[{', '.join(shown)}{', …' if len(values) > 8 else ''}]"
