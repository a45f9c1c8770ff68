"""From the summands of an expression to penalties, the built-in ones wherever they fit."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from penopt.base.arrays import Array, Matrix, Values
from penopt.base.piecewise import Piecewise
from penopt.expressions.affine import Affine, Unrecognized
from penopt.expressions.elementwise import Elementwise, line, of_outer
from penopt.expressions.summands import Norms, Summands
from penopt.penalties.around import Around
from penopt.penalties.base import Penalty
from penopt.penalties.combined import Composed
from penopt.penalties.elastic_net import L1L2
from penopt.penalties.group import GroupLasso
from penopt.penalties.lq import Lq
from penopt.penalties.nuclear import Nuclear
from penopt.penalties.separable import CurvedSum, PiecewiseSum
from penopt.penalties.slope import LInf, Slope
from penopt.penalties.sorted_blocks import SortedBlocks
from penopt.penalties.squared_norms import SquaredNorms
from penopt.penalties.trend import TrendFilter

_DENSE_SHARE = 0.25  # of its entries, from which a matrix is quicker when dense


class Assembly:
    """``matrix_of`` gives the linear part of some entries, with a column for each of p unknowns."""

    def __init__(self, matrix_of: Callable[[Affine], Matrix], p: int) -> None:
        self._matrix_of, self._p = matrix_of, p

    def penalty(self, summands: Summands) -> Penalty:
        kinds: dict[tuple[str, int], list[Norms]] = {}
        for k, own in enumerate(summands.norms):
            kinds.setdefault((own.kind, k * (own.kind == "nuclear")), []).append(own)
        rows, parts = list(summands.rows), []
        if sizes := kinds.pop(("l1", 0), None):
            own = _joined(sizes)
            rows.append(of_outer(line(own.entries), -1.0, 1.0).scaled(own.weights))
        for group in kinds.values():
            parts.append(self._norms(_joined(group)))
        for kind in sorted({square[0].kind for square in summands.squares}):
            squares = [_joined(each) for each in summands.squares if each[0].kind == kind]
            labels = np.arange(len(squares)).repeat([len(each.weights) for each in squares])
            parts.append(self._norms(_joined(squares), labels))
        parts = [*self._separable(rows, summands.constant), *parts]
        total = reduce(Penalty.__add__, parts) if parts else L1L2(0.0, 0.0)
        if type(total) is Slope and not total.weights[1:].any():
            return total.weights[0] * LInf()
        return total

    def _separable(self, rows: list[Elementwise], constant: float) -> Iterator[Penalty]:
        pieces = [own for own in rows if not own.curves]
        for own in rows:
            straight = own._replace(curves=()).as_affine() if own.curves else None
            pieces += [own] if own.curves and straight is None else []
            for k in range(len(own.curves)):
                yield self._curved(own, k, None if k else straight, constant)
                constant = 0.0
        if pieces:
            symbols = np.concatenate([own.symbols for own in pieces])  # type: ignore[misc]
            whole = Piecewise.joined([own.pieces for own in pieces])
            yield from self._piecewise(
                symbols, whole.scaled(1.0, np.eye(1, len(symbols)) * constant)
            )
        elif constant:
            yield PiecewiseSum(Piecewise.of(self._p, 0.0, 0.0).scaled(1.0, constant / self._p))

    def _curved(self, own: Elementwise, k: int, straight: Affine | None, more: float) -> Penalty:
        assert own.symbols is not None
        curve, matrix = own.curves[k], self._matrix_of(Affine.of(own.symbols))
        if curve.shape.prox is None or not np.all(curve.weight * curve.rate):
            raise Unrecognized(f"the {curve.shape.name} function in a penalty")
        slope = 0 * curve.weight if straight is None else straight.factors[:, 0]
        more += 0.0 if straight is None else straight.constant.sum()
        if (columns := _columns(matrix)) is None or len(columns) < self._p:
            return _composed(CurvedSum(curve, slope, more), matrix)
        order, kind = np.argsort(columns), curve.shape.name.split()
        if kind[0] == "power" and not (more or slope.any() or curve.shift.any()):
            weights = curve.value(np.ones(self._p))
            if not np.ptp(weights):
                return weights[0] * Lq(float(curve.shape.slope(np.ones(1))[0]))
        return CurvedSum(curve.take(order), slope[order], more)

    def _piecewise(self, symbols: Array, pieces: Piecewise) -> Iterator[Penalty]:
        """Add up the functions of each unknown, and those of each other linear form."""
        matrix = self._matrix_of(Affine.of(symbols))
        single = np.diff(matrix.indptr) == 1
        single[single] = matrix.data[matrix.indptr[:-1][single]] == 1
        if single.any():
            columns = matrix.indices[matrix.indptr[:-1][single]]
            yield _named(_totals(pieces.take(single), columns, self._p))
        if not single.all():
            rows = np.flatnonzero(~single)
            _, first, places = np.unique(symbols[rows], return_index=True, return_inverse=True)
            yield _composed(
                _named(_totals(pieces.take(rows), places, len(first))), matrix[rows[first]]
            )

    def _norms(self, norms: Norms, squares: Array | None = None) -> Penalty:
        """Apply the blocks to the unknowns themselves if each entry is one, and no two the same."""
        kind, entries, sizes, weights, _ = norms
        matrix, blocks = self._matrix_of(entries), np.arange(len(sizes)).repeat(sizes)
        starts, labels, size = sizes.cumsum() - sizes, blocks, len(blocks)
        places, picks = np.arange(size), bool(np.all(np.diff(matrix.indptr) == 1))
        if picks:
            factors = matrix.data if kind in ("signed", "nuclear") else np.abs(matrix.data)
            picks = factors.min() > 0 and (
                kind == "l1" or np.array_equal(factors, factors[starts][blocks])
            )
        plain = picks and squares is None and not entries.constant.any()
        if plain and (whole := self._on_all(norms, matrix.indices, weights * factors)):
            return whole
        if picks := picks and kind != "nuclear" and np.bincount(matrix.indices).max() == 1:
            places, weights, size = matrix.indices, weights * factors, self._p
            labels = _padded(blocks, places, size)
        own: Penalty
        if kind == "nuclear":
            own = weights[0] * Nuclear(norms.rows)
        elif kind == "l1":
            own = L1L2(np.bincount(places, weights, size), 0.0)
        elif kind == "l2":
            own = GroupLasso(np.split(places, starts[1:]), weights[starts])
        else:
            own = SortedBlocks(labels, np.pad(weights, (0, size - len(weights))), kind == "sorted")
        if squares is not None:
            own = SquaredNorms(own, _padded(squares, places, size))
        if not picks:
            return _composed(own, matrix, entries.constant)
        prior = np.bincount(places, -entries.constant / matrix.data, size)
        return Around(own, prior) if prior.any() else own

    def _on_all(self, norms: Norms, columns: Array, weights: Array) -> Penalty | None:
        """Recognize the built-in penalties whose blocks may overlap, or take in every unknown."""
        p, starts = self._p, norms.sizes.cumsum() - norms.sizes
        blocks = np.arange(len(starts)).repeat(norms.sizes)
        if len(np.unique(blocks * p + columns)) < len(columns):
            return None
        if norms.kind == "l2":
            return GroupLasso(np.split(columns, starts[1:]), weights[starts])
        if norms.kind == "nuclear" and len(columns) == p:
            places = columns.reshape(norms.rows, -1)
            for layout in (places, places.T):
                if np.array_equal(layout.ravel(), np.arange(p)):
                    return weights[0] * Nuclear(len(layout))
        if norms.kind != "sorted":
            return None
        if np.all(norms.sizes == p):
            return Slope(weights.reshape(-1, p).sum(axis=0))
        if np.all(norms.sizes == 2) and len(starts) == p * (p - 1) // 2:  # OSCAR's pairs
            pairs = np.sort(columns.reshape(-1, 2), axis=1) @ [p, 1]
            if len(np.unique(pairs)) == len(starts) and not np.ptp(weights.reshape(-1, 2), 0).any():
                return Slope(weights[0] * np.arange(p)[::-1] + weights[1] * np.arange(p))
        return None


def _joined(parts: list[Norms]) -> Norms:
    if len(parts) == 1:
        return parts[0]
    kinds, entries, sizes, weights, _ = zip(*parts, strict=True)
    return Norms(kinds[0], Affine.joined(list(entries)), np.hstack(sizes), np.hstack(weights))


def _padded(labels: Array, places: Array, size: int) -> Array:
    """Put labels in their places, and give each other place a label of its own."""
    whole = np.full(size, -1)
    whole[places] = labels
    whole[whole < 0] = labels.max() + 1 + np.arange(size - len(places))
    return whole


def _totals(pieces: Piecewise, places: Array, size: int) -> Piecewise:
    """Return for each place the sum of the functions that go there."""
    if np.array_equal(places, np.arange(size)):
        return pieces
    pieces, layers = Piecewise.joined([pieces, Piecewise.of(1, 0.0, 0.0)]), []
    order = np.argsort(places, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    for rank in range(ranks.max() + 1):
        rows = np.full(size, -1)
        rows[places[order[ranks == rank]]] = order[ranks == rank]
        layers.append(pieces.take(rows))
    return reduce(Piecewise.__add__, layers)


def _named(pieces: Piecewise) -> Penalty:
    """Recognize a weighted elastic net, around any centre."""
    if not pieces.is_convex:
        raise Unrecognized("pieces that rounding has left short of convex")
    (centre, *others), (below, *above) = pieces.knots, pieces.curvature
    if others or pieces.values.any() or np.any((pieces.left != -pieces.right) | (below != above)):
        return PiecewiseSum(pieces)
    own = L1L2(_uniform(pieces.right[0]), _uniform(below))
    return Around(own, centre) if centre.any() else own


def _uniform(weights: Array) -> Values:
    return weights + 0.0 if np.ptp(weights) else float(weights[0]) + 0.0


def _columns(matrix: Matrix) -> Array | None:
    """Return the unknowns that the rows pick, if they do no more and none is picked twice."""
    picks = np.all(np.diff(matrix.indptr) == 1) and np.all(matrix.data == 1)
    return matrix.indices if picks and np.bincount(matrix.indices).max() == 1 else None


def _composed(outer: Penalty, matrix: Matrix, constant: Values = 0.0) -> Penalty:
    (rows, p), (l1, l2) = matrix.shape, outer.l1_l2() or (0.0, 1.0)
    if np.any(constant):
        outer = Around(outer, -constant)
    elif np.ndim(l1) == 0 and not np.any(l2) and 0 < p - rows <= matrix.nnz / rows - 1 < 4:
        trend = TrendFilter(p - rows)
        if any(not (matrix - sign * trend.operator(p)).count_nonzero() for sign in (1, -1)):
            return trend if l1 == 1 else l1 * trend
    return Composed(outer, matrix.toarray() if matrix.nnz > _DENSE_SHARE * rows * p else matrix)
