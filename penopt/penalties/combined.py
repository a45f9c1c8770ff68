"""Multiples and sums of penalties, and penalties of a linear map of the coefficients."""

import numpy as np

from penopt.base.arrays import Array, Expression, Matrix, Values, dense
from penopt.base.errors import InputError
from penopt.base.face import Face
from penopt.base.immutable import cached
from penopt.base.labels import Labels, Named, by_column
from penopt.expressions.programs import combined_models
from penopt.linalg.operators import Operator
from penopt.linalg.rank import null_basis
from penopt.penalties.base import Penalty, Term, placed, show

_LARGEST_DECOMPOSED = 25_000_000


class Scaled(Penalty):
    """Ω(β) = factor·P(β). It has whichever optional methods P has."""

    def __init__(self, inner: Penalty, factor: float) -> None:
        self.inner, self.factor = inner, factor
        self.convex, self.built_in, self.degree = inner.convex, inner.built_in, inner.degree
        self._unplaced = inner._unplaced

    def _placed(self, X: Named | None) -> tuple[Penalty, list[int]]:
        inner, held = placed(self.inner, X)
        return inner._times(self.factor), held

    def provides(self, method: str) -> bool:
        return self.inner.provides(method)

    @cached
    def plain(self) -> bool:
        return self.inner.plain

    @property
    def separable(self) -> bool:  # type: ignore[override]
        return self.inner.separable

    def subgradients(self, beta: Array) -> tuple[Array, Array]:
        low, high = self.inner.subgradients(beta)
        return self.factor * low, self.factor * high

    def expr(self, beta: Expression) -> Expression:
        return combined_models([(self.factor, self.inner.expr(beta))])

    def in_units(self, beta: Expression, units: Array) -> Expression:
        return combined_models([(self.factor, self.inner.in_units(beta, units))])

    def value(self, beta: Array) -> Values:
        return self.factor * self.inner.value(beta)

    def prox(self, v: Array, step: Values) -> Array:
        return self.inner.prox(v, self.factor * step)

    def project(self, v: Array, r: float) -> Array:
        return self.inner.project(v, r / self.factor)

    def conjugate(self, u: Array) -> Values:
        return self.factor * self.inner.conjugate(u / self.factor)

    def dual_norm(self, u: Array) -> Values:
        return self.inner.dual_norm(u) / self.factor

    def domain_gauge(self, u: Array) -> Values:
        return self.inner.domain_gauge(u / self.factor)

    @property
    def sign_invariant(self) -> bool:
        return self.inner.sign_invariant

    def onto_null_space(self, beta: Array) -> Array:
        return self.inner.onto_null_space(beta)

    def term_multipliers(self, u: Array) -> list[Array] | None:
        return self.inner.term_multipliers(u)

    def null_space(self, p: int) -> Array:
        return self.inner.null_space(p)

    def face(self, beta: Array) -> Face:
        return self.inner.face(beta).scaled(self.factor)

    def restrict(self, index: Array) -> Penalty:
        return Scaled(self.inner.restrict(index), self.factor)

    def blocks(self, p: int) -> Array | None:
        return self.inner.blocks(p)

    def terms(self, p: int) -> list[Term]:
        return [Term(self.factor * atom, matrix) for atom, matrix in self.inner.terms(p)]

    def scaled(self, factor: float) -> Penalty:
        return Scaled(self.inner, factor * self.factor)

    def merged(self, other: Penalty) -> Penalty | None:
        merged = self.inner.merged(other / self.factor)
        return None if merged is None else self.factor * merged

    def check_size(self, p: int) -> None:
        self.inner.check_size(p)

    def formula(self, beta: str) -> str:
        return f"{show(self.factor)}·({self.inner.formula(beta)})"

    def __repr__(self) -> str:
        return f"{show(self.factor)} * {self.inner!r}"


class Sum(Penalty):
    """Ω(β) = P(β) + Q(β), solved natively by splitting."""

    def __init__(self, *parts: Penalty) -> None:
        if not all(part.convex for part in parts):
            raise InputError(
                "A non-convex penalty cannot be in a sum, except MCP or SCAD plus a Ridge with "
                "finite weights by position."
            )
        self.parts = parts
        self.built_in = all(part.built_in for part in parts)
        self._unplaced = any(part._unplaced for part in parts)

    def _placed(self, X: Named | None) -> tuple[Penalty, list[int]]:
        parts, held = zip(*(placed(part, X) for part in self.parts), strict=True)
        return sum(parts[1:], parts[0]), [j for own in held for j in own]

    @cached
    def plain(self) -> bool:
        return all(part.plain for part in self.parts)

    def expr(self, beta: Expression) -> Expression:
        return combined_models([(1.0, part.expr(beta)) for part in self.parts])

    def in_units(self, beta: Expression, units: Array) -> Expression:
        return combined_models([(1.0, part.in_units(beta, units)) for part in self.parts])

    def value(self, beta: Array) -> Values:
        return sum(part.value(beta) for part in self.parts)

    def null_space(self, p: int) -> Array:
        basis = self.parts[0].null_space(p)
        for part in self.parts[1:]:
            other = part.null_space(p)
            _, sines, right = np.linalg.svd(basis - other @ (other.T @ basis), full_matrices=False)
            basis = basis @ right[sines < 1e-10].T
        return basis

    def terms(self, p: int) -> list[Term]:
        return [term for part in self.parts for term in part.terms(p)]

    def check_size(self, p: int) -> None:
        for part in self.parts:
            part.check_size(p)

    def formula(self, beta: str) -> str:
        return " + ".join(part.formula(beta) for part in self.parts)

    def __repr__(self) -> str:
        return f"({' + '.join(map(repr, self.parts))})"


class Composed(Penalty):
    """Ω(β) = P(Dβ), solved natively by splitting."""

    def __init__(self, outer: Penalty, D: Matrix, labels: Labels = None) -> None:
        self.outer, self.D = outer, D
        self.built_in, self.degree = outer.built_in, outer.degree
        self._labels, self._unplaced = labels, labels is not None

    def _placed(self, X: Named | None) -> tuple[Penalty, list[int]]:
        return self._replace(D=by_column(self.D, self._labels, X, "D"), _unplaced=False), []

    @cached
    def plain(self) -> bool:
        return self.outer.plain

    def operator(self, p: int) -> Matrix:
        """Return D for p coefficients."""
        return self.D

    def expr(self, beta: Expression) -> Expression:
        return self.outer.expr(self.operator(beta.size) @ beta)

    def value(self, beta: Array) -> Values:
        return self.outer.value(self.operator(len(beta)) @ beta)

    def null_space(self, p: int) -> Array:
        if isinstance(D := self.operator(p), Operator) or p * max(D.shape) > _LARGEST_DECOMPOSED:
            raise InputError(
                f"lam_max and r = 0 need the null space of D, which is found only for a matrix of "
                f"at most {_LARGEST_DECOMPOSED:,} entries, zeros included. Give lam or a positive "
                "r; for differences use TrendFilter, which has no such limit."
            )
        D = dense(D)
        ignored = self.outer.null_space(len(D))
        return null_basis(D - ignored @ (ignored.T @ D))

    def terms(self, p: int) -> list[Term]:
        D = self.operator(p)
        inner = self.outer.terms(D.shape[0])
        return [Term(atom, D if matrix is None else matrix @ D) for atom, matrix in inner]

    def check_size(self, p: int) -> None:
        rows, columns = self.operator(p).shape
        if columns != p:
            raise InputError(f"D has {columns} columns but needs {p}, one per column of X.")
        self.outer.check_size(rows)
        super().check_size(p)

    def formula(self, beta: str) -> str:
        return self.outer.formula(f"D{beta}" if len(beta) == 1 else f"D({beta})")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(D: {self.D.shape[0]}×{self.D.shape[1]})"
