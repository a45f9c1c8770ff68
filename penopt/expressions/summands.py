"""Take a convex CVXPY expression apart into a sum of elementwise functions and of norms."""

from typing import NamedTuple

import numpy as np

from penopt.base.arrays import Array, Expression, dense
from penopt.base.tolerances import rank_tolerance
from penopt.expressions import elementwise
from penopt.expressions.affine import (
    Affine,
    Symbols,
    Unrecognized,
    constant_of,
    is_sum,
    linear_map,
    multiple,
    owners,
    rearrangement,
    spread,
)
from penopt.expressions.elementwise import Elementwise


class Norms(NamedTuple):
    """A sum over blocks of consecutive entries, which have one symbol each.

    ============ ===================================================
    kind         A block adds
    ============ ===================================================
    "l1"         Σ weightⱼ·|entryⱼ|
    "l2"         its first weight times its length
    "sorted"     Σ weightⱼ·(the j-th largest size among its entries)
    "signed"     Σ weightⱼ·(its j-th largest entry)
    "nuclear"    its first weight times the nuclear norm, row by row
    ============ ===================================================
    """

    kind: str
    entries: Affine
    sizes: Array
    weights: Array
    rows: int = 0  # of the matrix under a nuclear norm


class Summands:
    """constant + Σ rows + Σ norms + ½·Σ (each sum of norms in ``squares``)²."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols, self.constant = symbols, 0.0
        self.rows: list[Elementwise] = []
        self.norms: list[Norms] = []
        self.squares: list[list[Norms]] = []

    def add(self, node: Expression, weights: Array) -> None:
        """Add the weighted sum of a node's entries."""
        import cvxpy as cp

        if not weights.any():
            return
        if node.is_constant():
            self.constant += float(weights @ constant_of(node).ravel())
        elif not node.args:
            self._add_rows(elementwise.read(node, self.symbols), weights)
        elif is_sum(node):
            for arg in node.args:
                self.add(arg, _gathered(spread(arg, node), weights, arg.size))
        elif (scaling := multiple(node)) is not None:
            arg, factors = scaling
            self.add(arg, _gathered(spread(arg, node), weights * factors, arg.size))
        elif (sources := rearrangement(node)) is not None:
            ends = np.cumsum([arg.size for arg in node.args])
            shares = np.split(_gathered(sources, weights, ends[-1]), ends[:-1])
            for arg, own in zip(node.args, shares, strict=True):
                self.add(arg, own)
        elif isinstance(node, cp.Sum):
            self.add(node.args[0], weights[owners(node)])
        elif isinstance(node, cp.MulExpression | cp.cumsum):
            arg, mixing = linear_map(node)
            self.add(arg, weights @ mixing)
        else:
            self._add_nonlinear(node, weights)

    def _add_nonlinear(self, node: Expression, weights: Array) -> None:
        import cvxpy as cp

        arg = node.args[0]
        if isinstance(node, cp.norm1 | cp.abs):
            weights = weights[owners(node)] if isinstance(node, cp.norm1) else weights
            if arg.is_affine():
                self._add_norms("l1", self._entries(arg), np.arange(arg.size), weights)
            else:
                self.add(arg, weights if arg.is_nonneg() else -weights)
        elif isinstance(node, cp.Pnorm) and node.p == 2:
            entries, labels = self._sizes(arg, either=True)[1], owners(node)
            self._add_norms("l2", entries, labels, weights[labels])
        elif isinstance(node, cp.quad_over_lin) and node.args[1].is_constant():
            self._add_squares(arg, weights[owners(node)] / constant_of(node.args[1]).item())
        elif isinstance(node, cp.Power) and node.p_used == 2:
            self._add_squares(arg, weights)
        elif isinstance(node, cp.QuadForm):
            self._add_quadratic(arg, constant_of(node.args[1]) * weights[0])
        elif isinstance(node, cp.normNuc):
            size, entries = np.array([arg.size]), self._entries(arg)
            self.norms.append(Norms("nuclear", entries, size, weights.repeat(size), arg.shape[0]))
        elif isinstance(node, cp.norm_inf | cp.max | cp.min | cp.sum_largest | cp.dotsort):
            self._add_sorted(node, weights)
        else:
            try:
                self._add_rows(elementwise.read(node, self.symbols), weights)
            except Unrecognized:
                if not isinstance(node, cp.maximum):
                    raise
                self._add_maximum(node, weights)

    def _add_rows(self, rows: Elementwise, weights: Array) -> None:
        used = slice(None) if weights.all() else weights != 0
        self.rows.append(rows.take(used).scaled(weights[used]))  # type: ignore[arg-type]

    def _add_norms(self, kind: str, entries: Affine, labels: Array, weights: Array) -> None:
        """Add blocks by label. Within each, the weights come in the order of its entries."""
        if labels[-1] and (kind != "l1" or not weights.all()):
            order = np.argsort(labels, kind="stable")
            order = order[np.bincount(labels, np.abs(weights))[labels[order]] > 0]
            entries, labels, weights = entries.take(order), labels[order], weights[order]
        sizes = np.bincount(labels)
        self.norms.append(Norms(kind, entries, sizes[sizes > 0], weights))

    def _add_sorted(self, node: Expression, weights: Array) -> None:
        import cvxpy as cp

        arg = node.args[0]
        kind, entries = self._sizes(arg, either=isinstance(node, cp.norm_inf))
        labels, ranked = owners(node), np.zeros(arg.size // node.size)
        if isinstance(node, cp.dotsort):
            given = constant_of(node.args[1]).ravel()
            ranked[: len(given)] = given
            ranked = np.sort(ranked)[::-1]
        else:
            ranked = np.clip(getattr(node, "k", 1) - np.arange(len(ranked)), 0.0, 1.0)
        if isinstance(node, cp.min):
            entries, weights = entries.scaled(-1.0), -weights
        ranks = np.argsort(np.argsort(labels, kind="stable")) % len(ranked)
        self._add_norms(kind, entries, labels, weights[labels] * ranked[ranks])

    def _add_maximum(self, node: Expression, weights: Array) -> None:
        read = [self._sizes(arg) for arg in node.args]
        parts = [own.take(spread(arg, node)) for (_, own), arg in zip(read, node.args, strict=True)]
        if len(kinds := {kind for kind, _ in read}) > 1:  # |z| is the larger of z and −z
            pairs = zip(read, parts, strict=True)
            parts += [own.scaled(-1.0) for (kind, _), own in list(pairs) if kind == "sorted"]
        labels = np.tile(np.arange(node.size), len(parts))
        ranked = np.pad(weights, (0, len(labels) - node.size))
        self._add_norms(min(kinds), Affine.joined(parts), labels, ranked)

    def _add_squares(self, arg: Expression, weights: Array) -> None:
        try:
            inner = elementwise.read(arg, self.symbols)
            return self._add_rows(elementwise.of_outer(inner, 0.0, 0.0, 2.0), weights)
        except Unrecognized:
            pass
        for entry in np.flatnonzero(weights):
            own = Summands(self.symbols)
            own.add(arg, np.eye(1, arg.size, int(entry))[0] * np.sqrt(2 * weights[entry]))
            if own.constant or own.rows or own.squares or len({n.kind for n in own.norms}) != 1:
                raise Unrecognized("the square of a sum of different functions")
            first, *others = own.norms
            if first.kind == "l2" and len(first.sizes) == 1 and not others:
                squares = elementwise.of_outer(elementwise.line(first.entries), 0.0, 0.0, 1.0)
                self._add_rows(squares, first.weights**2)
            elif first.kind in ("l1", "l2", "sorted"):
                self.squares.append(own.norms)
            else:
                raise Unrecognized("the square of a function that is no norm")

    def _add_quadratic(self, arg: Expression, matrix: Array) -> None:
        """State xᵀPx as a sum of squares, on the axes of P with its diagonal scaled to 1."""
        import cvxpy as cp

        diagonal = np.atleast_2d(dense(matrix)).diagonal()
        if np.count_nonzero(matrix) == np.count_nonzero(diagonal):
            return self._add_squares(arg, diagonal)
        root = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        values, axes = np.linalg.eigh((matrix + matrix.T) / (2 * np.outer(root, root)))
        kept = values > rank_tolerance(matrix.shape) * values[-1]
        self._add_squares((axes.T[kept] * root) @ cp.vec(arg, order="C"), values[kept])

    def _entries(self, node: Expression) -> Affine:
        if not node.is_affine():
            raise Unrecognized("a norm of an expression that is not affine")
        return self.symbols.single(self.symbols.affine(node))

    def _sizes(self, node: Expression, either: bool = False) -> tuple[str, Affine]:
        """Read an affine node, or one that holds the sizes of affine entries.

        Return "sorted" for sizes, as for any node if ``either`` will do, and otherwise "signed".
        """
        if node.is_affine():
            return "sorted" if either else "signed", self._entries(node)
        if (entries := elementwise.read(node, self.symbols).as_affine(absolute=True)) is None:
            raise Unrecognized("a norm of an expression that is not affine")
        return "sorted", entries


def _gathered(sources: Array | slice, weights: Array, size: int) -> Array:
    return weights if isinstance(sources, slice) else np.bincount(sources, weights, size)
