"""Read CVXPY constraints as limits on linear forms: lower ≤ Ax ≤ upper."""

from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import Array, Expression, Matrix
from penopt.expressions import elementwise
from penopt.expressions.affine import Affine, Symbols, Unrecognized
from penopt.expressions.samples import assigned, require_same
from penopt.expressions.summands import Summands


class Limits(NamedTuple):
    matrix: Matrix
    lower: Array
    upper: Array

    @staticmethod
    def stacked(parts: list["Limits"]) -> list["Limits"]:
        """Join all rows that hold one variable each, and all the others."""
        from scipy import sparse

        if not parts:
            return []
        matrices, *ends = zip(*parts, strict=True)
        matrix, (lower, upper) = sparse.vstack(matrices, format="csr"), map(np.concatenate, ends)
        single = np.diff(matrix.indptr) == 1
        return [
            Limits(matrix[rows], lower[rows], upper[rows])
            for rows in (single, ~single)
            if rows.any()
        ]


def read_limits(rule: Any, symbols: Symbols, linear_only: bool = False) -> Limits:
    """Read an affine constraint, or a bound on sizes or on the largest of some affine entries."""
    import cvxpy as cp

    equality = isinstance(rule, cp.constraints.Equality)
    if not (equality or isinstance(rule, cp.constraints.Inequality)):
        raise Unrecognized(f"the constraint {type(rule).__name__}")
    if rule.expr.is_affine():
        entries = symbols.affine(rule.expr)
        lower = -entries.constant if equality else np.full(rule.size, -np.inf)
        limits = Limits(symbols.matrix(entries), lower, -entries.constant)
    elif linear_only:
        raise Unrecognized("a constraint that is not linear")
    else:
        try:
            limits = _of_rows(elementwise.read(rule.expr, symbols), symbols)
        except Unrecognized:
            limits = _of_maximum(rule.expr, symbols)
    if not linear_only:
        _check(limits, rule, symbols)
    return limits


def sign_limits(variable: Any, symbols: Symbols) -> Limits | None:
    """Return what a variable's declaration says of its sign."""
    declared = {name for name, value in variable.attributes.items() if value not in (None, False)}
    if declared - {"nonneg", "nonpos"}:
        raise Unrecognized(f"a variable that is declared {min(declared)}")
    zeros, matrix = np.zeros(variable.size), symbols.matrix(symbols.affine(variable))
    if not declared:
        return None
    return Limits(
        matrix, *((zeros, zeros + np.inf) if "nonneg" in declared else (zeros - np.inf, zeros))
    )


def _of_rows(rows: elementwise.Elementwise, symbols: Symbols) -> Limits:
    """A convex function is at most 0 between its crossings, or beyond one if it does not rise."""
    if rows.curves or rows.symbols is None:
        raise Unrecognized("a bound on a curved function")
    pieces, (falls, rises) = rows.pieces, rows.pieces.slope_limits
    roots = pieces.crossings(0.0)
    lower = np.where(falls < 0, np.fmin.reduce(roots), -np.inf)
    upper = np.where(rises > 0, np.fmax.reduce(roots), np.inf)
    if (
        np.isnan([lower, upper]).any()
        or np.any((falls == 0) | (rises == 0))
        and (pieces.values.min(axis=0).max() > 0)
    ):
        raise Unrecognized("a bound that nothing meets")
    return Limits(symbols.matrix(Affine.of(rows.symbols)), lower, upper)


def _of_maximum(node: Expression, symbols: Symbols) -> Limits:
    parts = []
    for entry in range(node.size):
        own = Summands(symbols)
        own.add(node, np.eye(1, node.size, entry)[0])
        if own.rows or own.squares or len(own.norms) != 1:
            raise Unrecognized("a bound on a sum")
        kind, entries, _, weights, _ = own.norms[0]
        if kind not in ("sorted", "signed") or weights[1:].any():
            raise Unrecognized("a bound on a norm other than the largest entry")
        if (limit := -own.constant / weights[0]) < 0 and kind == "sorted":
            raise Unrecognized("a bound that nothing meets")
        lower = (-limit if kind == "sorted" else -np.inf) - entries.constant
        parts.append((entries, lower, limit - entries.constant))
    forms, *ends = zip(*parts, strict=True)
    return Limits(symbols.matrix(Affine.joined(list(forms))), *map(np.concatenate, ends))


def _check(limits: Limits, rule: Any, symbols: Symbols) -> None:
    """At a random point, an affine rule's rows have its values. Another is tight at a limit."""
    x = np.random.default_rng(0).normal(size=symbols.size)
    image, sizes = limits.matrix @ x, abs(limits.matrix) @ np.abs(x)

    def stated(point: Array) -> Array:
        with assigned(symbols.variables, point):
            return np.ravel(rule.expr.value)

    if rule.expr.is_affine():
        return require_same(image - limits.upper, stated(x), sizes + np.abs(limits.upper))
    ends = np.abs(np.r_[limits.lower, limits.upper])
    unit = ends.max(initial=0.0, where=ends < np.inf) / sizes.max() or 1.0
    for scale in unit * np.array([0.1, 1.0, 30.0]):
        outside = (scale * image < limits.lower) | (scale * image > limits.upper)
        broken = stated(scale * x) > 0
        if np.any(
            outside != broken if outside.size == broken.size else outside.any() != broken.any()
        ):
            raise Unrecognized("a compiled constraint that is not the one stated")
