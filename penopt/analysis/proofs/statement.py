"""The user's problem in exact numbers, over x = (β, b₀): a smooth loss, kinks, squares, norms."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flint import arb, fmpq

from penopt import losses, penalties
from penopt.analysis.proofs.numbers import (
    ONE,
    ZERO,
    Number,
    between,
    ends,
    exact,
    integers,
    rational_root,
    rationals,
)
from penopt.base.arrays import Array, dense, is_sparse
from penopt.base.errors import InputError
from penopt.constraints import Bounds, LinearConstraint
from penopt.model.statement import Statement
from penopt.penalties.combined import Composed, Scaled, Sum
from penopt.penalties.elastic_net import L1L2
from penopt.penalties.ridged import Ridged

MOST_UNKNOWNS = 1000
MOST_COLUMNS = 200_000
MOST_ENTRIES = 5_000_000  # of one matrix, read as exact numbers

Terms = list[tuple[int, Number]]  # a sparse row: columns with their coefficients
_LOSSES = (losses.Squared, losses.Logistic, losses.Poisson, losses.Gamma, losses.Quantile)


@dataclass(slots=True, eq=False)
class Kink:
    """max(left·z, right·z) of z = terms·x − centre. A slope of None forbids that side.

    ``side`` is the sign of z on the face being tried. In a part of Ω, ``terms`` are those
    ``stated`` times the columns' scales.
    """

    terms: Terms
    left: Number
    right: Number
    centre: Number = ZERO
    stated: Terms = field(default_factory=list)
    penalized: bool = False
    side: int = 0

    def activate(self) -> None:
        self.side = 0

    def at(self, x: list[Number]) -> Number:
        total = -self.centre
        for j, a in self.terms:
            if x[j] is not ZERO:  # an irrational scale would turn a rational total into a ball
                total = total + a * x[j]
        return total

    def slope(self, side: int) -> Number:
        return self.right if side > 0 else self.left


def require_small(unknowns: int, entries: int, columns: int = 0) -> None:
    if unknowns > MOST_UNKNOWNS or entries > MOST_ENTRIES or columns > MOST_COLUMNS:
        raise InputError(
            f"A proof is limited to {MOST_UNKNOWNS:,} unknowns, {MOST_ENTRIES:,} matrix entries "
            f"read exactly and {MOST_COLUMNS:,} columns; this one needs at least {unknowns:,}, "
            f"{entries:,} and {columns:,}. Prove a sparser fit or a smaller problem, or rely on "
            "fit.gap."
        )


class ExactProblem:
    """Ω is the penalized ``kinks``, ½Σw(terms·x)² over ``squares``, Σw‖s∘β_g‖ over ``groups``,
    and SLOPE with the weights ``ranked``. Other kinks are constraints or the quantile loss.
    """

    def __init__(self, statement: Statement, mixing: float | None) -> None:
        data, loss, penalty, constraints, self.intercept, standardize = statement
        self.p, self.loss, self.X, self.y = data.p, type(loss), data.X, data.y
        if self.loss not in _LOSSES:
            raise _unsupported(repr(loss), "Squared, Logistic, Poisson, Gamma or Quantile")
        weights = np.ones(data.n) if data.weights is None else data.weights
        if not weights.all():
            self.X, self.y, weights = (each[weights > 0] for each in (self.X, self.y, weights))
        offset = np.zeros(data.n) if data.offset is None else data.offset
        self.offset = rationals(offset if data.weights is None else offset[data.weights > 0])
        self.n, self.is_smooth = len(self.y), self.loss is not losses.Quantile
        require_small(0, self.n * self.p * (standardize or not self.is_smooth))
        counts = integers(weights)[0]
        self.shares = counts * (exact(loss.factor) / counts.sum())
        self.is_uniform = data.weights is None
        self.variances = [
            _variance(self.columns([j])[:, 0], counts) if standardize else ONE
            for j in range(self.p)
        ]
        self.scales = [_root(v) for v in self.variances] if standardize else self.variances
        self.kinks: list[Kink] = []
        self.squares: list[tuple[Kink, Number]] = []
        self.groups: list[tuple[list[int], Number]] = []
        self.ranked: list[Number] = []
        self._identity = [[] if s == 0 else [(j, ONE)] for j, s in enumerate(self.scales)]
        self.seen = [j for j, row in enumerate(self._identity) if row]
        if mixing is None:
            self._add_penalty(penalty, ONE, self._identity)
        else:
            self._add_elastic_net(self._identity, ONE, exact(mixing), 1 - exact(mixing))
        for constraint in constraints:
            self._add_constraint(constraint)
        if isinstance(loss, losses.Quantile):
            tau, rows = exact(loss.tau), _rows(self.columns(range(self.p + self.intercept)))
            for terms, w, y in zip(rows, self.shares, rationals(self.y) - self.offset, strict=True):
                self.kinks.append(Kink(terms, -tau * w, (1 - tau) * w, y))

    def penalized(self, stated: Terms, left: Number = None, right: Number = None) -> Kink:
        """Return a kink of the standardized coefficients; by default one that must be 0."""
        return Kink([(j, a * self.scales[j]) for j, a in stated], left, right, ZERO, stated, True)

    def columns(self, index: Any) -> Array:
        """Return columns of X as floats. Column p is the intercept's."""
        index = np.array(index, dtype=int)
        block = np.ones((self.n, len(index)))
        block[:, index < self.p] = dense(self.X[:, index[index < self.p]])
        return block

    def row_losses(self, eta: Array) -> tuple[Number, Array, Array]:
        """Return the smooth loss, and its first and second derivatives in each prediction."""
        y, w, eta = rationals(self.y), self.shares, eta + self.offset
        if self.loss is losses.Squared:
            first = (error := eta - y) * w
            return first.dot(error) / 2, first, w
        rate = np.array([each.exp() for each in eta])
        if self.loss is losses.Poisson:
            return (rate - eta * y).dot(w), (rate - y) * w, rate * w
        if self.loss is losses.Gamma:
            return ((ratio := y / rate) + eta).dot(w), (1 - ratio) * w, ratio * w
        softplus, rest = np.array([each.log1p() for each in rate]), 1 / (1 + rate)
        return (softplus - eta * y).dot(w), (rate * rest - y) * w, rate * rest * rest * w

    def penalty(self, x: list[Number]) -> Number:
        """Enclose Ω at any point."""
        total = sum((k.right * abs(k.at(x)) for k in self.kinks if k.penalized), ZERO)
        total += sum(w * (z := row.at(x)) * z / 2 for row, w in self.squares)
        if self.groups or self.ranked:  # both grow with each magnitude
            bounds = [ends(abs(self.penalized(row).at(x))) for row in self._identity]
            low, high = ([max(each[k], ZERO) for each in bounds] for k in (0, 1))
            total += between(self._norms(low), self._norms(high))
        return total

    def _norms(self, sizes: list[Number]) -> Number:
        total = sum(w * _root(sum(sizes[j] ** 2 for j in group)) for group, w in self.groups)
        return sum((w * s for w, s in zip(self.ranked, sorted(sizes)[::-1], strict=False)), total)

    def _add_penalty(self, part: Any, factor: Number, rows: list[Terms]) -> None:
        kind, size = type(part), len(rows)
        is_own = kind.__module__.startswith("penopt.")  # a subclass may mean anything
        has_room = rows is self._identity and not (self.groups or self.ranked)
        if is_own and isinstance(part, penalties.ElasticNet):
            weights = ONE if part.weights is None else rationals(part.weights)
            self._add_elastic_net(rows, factor * weights, exact(part.alpha), 1 - exact(part.alpha))
        elif kind is L1L2:
            self._add_elastic_net(rows, factor, rationals(part.l1), rationals(part.l2))
        elif kind is Scaled:
            self._add_penalty(part.inner, factor * exact(part.factor), rows)
        elif kind in (Sum, Ridged, penalties.FusedLasso):
            for each in part.parts:
                self._add_penalty(each, factor, rows)
        elif is_own and isinstance(part, Composed) and rows is self._identity:
            inner = [[(j, a) for j, a in row if rows[j]] for row in _rows(part.operator(size))]
            self._add_penalty(part.outer, factor, inner)
        elif kind is penalties.GroupLasso and has_room and not part.overlapping:
            self._add_elastic_net(rows, factor, rationals(part.l1), ZERO)
            for label, weight in enumerate(part.weights):
                members = [j for j in part.members[part.labels == label].tolist() if rows[j]]
                self.groups += [(members, factor * exact(weight))] if members and weight else []
        elif kind in (penalties.Slope, penalties.LInf) and has_room:
            self.ranked = [factor * exact(w) for w in part.ranked(size)]
        else:
            raise _unsupported(
                f"{part!r} as a penalty or a part of one",
                "sums of lasso, ridge, trend and generalized penalties, with at most one of "
                "Slope, LInf or a GroupLasso without overlap",
            )

    def _add_elastic_net(self, rows: list[Terms], factor: Any, l1: Any, l2: Any) -> None:
        first, second = (np.full(len(rows), each * factor, dtype=object) for each in (l1, l2))
        for terms, absolute, square in zip(rows, first, second, strict=True):
            if terms and absolute:
                self.kinks.append(self.penalized(terms, -absolute, absolute))
            if terms and square:
                self.squares.append((self.penalized(terms), square))

    def _add_constraint(self, constraint: Any) -> None:
        if type(constraint) is Bounds:
            limits, rows = constraint, [[(j, ONE)] for j in range(self.p)]
        elif type(constraint) is LinearConstraint:
            limits, rows = constraint.limits, _rows(constraint.A)
        else:
            raise _unsupported("a constraint that is code", "Bounds or LinearConstraint")
        for terms, low, high in zip(
            rows, np.full(len(rows), limits.lower), np.full(len(rows), limits.upper), strict=True
        ):
            if low > -np.inf:
                self.kinks.append(Kink(terms, None, ZERO if low < high else None, exact(low)))
            if low < high < np.inf:
                self.kinks.append(Kink(terms, ZERO, None, exact(high)))


def _rows(matrix: Any) -> list[Terms]:
    require_small(0, matrix.size)
    rows: list[Terms] = [[] for _ in range(matrix.shape[0])]
    if is_sparse(matrix):
        entries = matrix.tocoo(copy=True)
        entries.sum_duplicates()
        at, values = (entries.row, entries.col), entries.data
    else:
        values = matrix[at := np.nonzero(matrix)]  # type: ignore[assignment]
    for i, j, value in zip(at[0].tolist(), at[1].tolist(), values.tolist(), strict=True):
        if value:
            rows[i].append((j, exact(value)))
    return rows


def _variance(column: Array, counts: Array) -> Number:
    values, unit = integers(column)
    weighted, total = counts * values, counts.sum()
    return fmpq(total * weighted.dot(values) - weighted.sum() ** 2, total**2) * unit**2


def _root(square: Number) -> Number:
    root = rational_root(square)
    return arb(square).sqrt() if root is None else root


def _unsupported(what: str, known: str) -> InputError:
    return InputError(f"Proofs do not cover {what}. Use {known}; or rely on fit.gap.")
