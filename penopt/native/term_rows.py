"""The terms of a split problem as rows of boxes and of groups, for an interior-point method."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import Array, Matrix, Values, dense, is_sparse
from penopt.base.box import Box
from penopt.constraints import Bounds
from penopt.losses.robust import Kinks
from penopt.losses.squared import Distance
from penopt.native.blocks import Block
from penopt.penalties.around import Around
from penopt.penalties.combined import Scaled, Sum
from penopt.penalties.group import GroupLasso
from penopt.penalties.matrices import GroupNet
from penopt.penalties.separable import PiecewiseSum

_LARGEST_STACKED = 100_000  # entries, up to which all rows form one dense matrix


class NoRows(Exception):
    """A term is neither a sum of boxes nor one of 2-norms."""


class Part(NamedTuple):
    """A function of sign·(z[rows] − centre): a box, or Σ weight·‖entries with one label‖."""

    rows: Array
    sign: float
    centre: Values
    box: Box | None = None
    labels: Any = None
    weights: Any = None


def parts_of(atom: Any, size: int, factor: float = 1.0) -> Iterator[Part]:
    every, zeros = np.arange(size), np.zeros(size)
    if not atom.built_in:
        raise NoRows
    match atom:
        case Bounds(lower=lower, upper=upper):
            lower, upper = lower + zeros, upper + zeros
            for rows, sign, end, box in (
                (lower == upper, 1.0, upper, Box()),
                ((lower < upper) & (upper < np.inf), 1.0, upper, Box(0.0)),
                ((lower < upper) & (lower > -np.inf), -1.0, lower, Box(0.0)),
            ):
                yield Part(every[rows], sign, end[rows], box)
        case Kinks(centre=centre, left=left, right=right):
            yield Part(every, 1.0, centre, Box(left, right))
        case Distance(centre=centre):
            yield Part(every, 1.0, centre, None, 0 * every, np.ones(1))
        case PiecewiseSum(pieces=pieces):
            _, _, slope, boxes = pieces.boxes()
            if slope.any():
                raise NoRows
            for rows, sign, centre, box in boxes:
                yield Part(every[rows], sign, centre, box.scaled(factor))
        case Scaled(inner=inner, factor=more):
            yield from parts_of(inner, size, factor * more)
        case Around(inner=inner, prior=prior):
            for part in parts_of(inner, size, factor):
                yield part._replace(centre=part.centre + prior[part.rows])
        case Sum(parts=parts):
            for summand in parts:
                yield from parts_of(summand, size, factor)
        case GroupNet(norm=norm, l2=l2):
            yield from (*parts_of(norm, size, factor), *_elastic(zeros, factor * l2))
        case GroupLasso(members=members, labels=labels, weights=weights, l1=l1):
            kept = weights[labels] > 0
            labels = ((weights > 0).cumsum() - 1)[labels[kept]]
            yield Part(members[kept], 1.0, 0.0, None, labels, factor * weights[weights > 0])
            yield from _elastic(factor * l1 + zeros, zeros)
        case _ if (weights := atom.l1_l2()) is not None:
            yield from _elastic(*(factor * own + zeros for own in weights))
        case _:
            raise NoRows


def _elastic(l1: Array, l2: Array) -> Iterator[Part]:
    yield Part(np.flatnonzero(l1), 1.0, 0.0, Box(-l1[l1 > 0], l1[l1 > 0]))
    yield Part(np.flatnonzero(l2), 1.0, 0.0, Box(compliance=1 / l2[l2 > 0]))


class TermRows:
    """z = Ax − centre, with the rows of boxes first and then those of groups.

    Rows come from the blocks' matrices, which are stacked once: the sparse ones and the dense ones.
    """

    def __init__(self, blocks: list[Block]) -> None:
        small = sum(np.prod(block.matrix.shape) for block in blocks) <= _LARGEST_STACKED
        order = sorted(range(len(blocks)), key=lambda k: small or not is_sparse(blocks[k].matrix))
        heights = np.array([blocks[k].matrix.shape[0] for k in order])
        self._starts = (heights.cumsum() - heights)[np.argsort(order)]
        self._heights, self._total = heights[np.argsort(order)], heights.sum()
        self._matrices = _stacks([blocks[k].matrix for k in order], small)
        found = [
            (part, start, block)
            for block, start, height in zip(blocks, self._starts, self._heights, strict=True)
            for part in parts_of(block.atom, height)
            if part.rows.size
        ]
        if not found:
            raise NoRows
        found.sort(key=lambda entry: entry[0].box is None)

        def per_row(values: Any) -> Array:
            return np.concatenate(
                [values(part, block) + 0.0 * part.rows for part, _, block in found]
            )

        self._source = np.concatenate([part.rows + start for part, start, _ in found])
        self._signs = per_row(lambda part, _: part.sign)
        self._centre = per_row(lambda part, _: part.centre)
        self.penalized = per_row(lambda _, block: block.penalized) > 0
        self.steps = per_row(
            lambda part, block: (block.step + np.zeros(block.matrix.shape[0]))[part.rows]
        )
        boxes = [part.box.spread(len(part.rows)) for part, *_ in found if part.box is not None]
        self.box = Box(*np.hstack([np.zeros((3, 0)), *map(np.array, boxes)]))
        groups = [part for part, *_ in found if part.box is None]
        firsts = np.cumsum([0, *(len(part.weights) for part in groups)])
        labels = (part.labels + first for part, first in zip(groups, firsts, strict=False))
        self.labels = np.concatenate([np.zeros(0, dtype=int), *labels])
        self.weights = np.concatenate([np.zeros(0), *(part.weights for part in groups)])

    def at(self, x: Array) -> Array:
        return self.times(x) - self._signs * self._centre

    def times(self, x: Array) -> Array:
        return self._signs * np.concatenate([own @ x for own, _ in self._matrices])[self._source]

    def transposed_times(self, u: Array) -> Array:
        totals = np.bincount(self._source, self._signs * u, self._total)
        return sum(totals[rows] @ own for own, rows in self._matrices)  # type: ignore[return-value]

    def by_block(self, u: Array) -> list[Array]:
        totals = np.bincount(self._source, self._signs * u, self._total)
        return [
            totals[start:][:height]
            for start, height in zip(self._starts, self._heights, strict=True)
        ]

    def curvature(self, diagonal: Array, axes: Array, lifts: Array) -> list[tuple[Matrix, Array]]:
        """Return Aᵀ(diag(diagonal) + Σ_g lift_g·axis_g·axis_gᵀ)A as weighted rows."""
        totals, count = np.bincount(self._source, diagonal, self._total), len(lifts)
        parts = [(own, totals[rows]) for own, rows in self._matrices]
        if not count:
            return parts
        sources = self._source[len(self.box.left) :]
        for own, rows in self._matrices:
            if (inside := (rows.start <= sources) & (sources < rows.stop)).any():
                places = self.labels[inside], sources[inside] - rows.start
                parts.append(
                    (_matrix(axes[inside], places, (count, own.shape[0]), own) @ own, lifts)
                )
        return parts


def _stacks(matrices: list[Matrix], small: bool) -> list[tuple[Matrix, slice]]:
    from scipy import sparse

    thin = [own for own in matrices if is_sparse(own) and not small]
    thick = [dense(own) for own in matrices[len(thin) :]]
    stacks = [sparse.vstack(thin, format="csr")] if thin else []
    stacks += [np.vstack(thick) if len(thick) > 1 else thick[0]] if thick else []
    ends = np.cumsum([own.shape[0] for own in stacks])
    return [(own, slice(end - own.shape[0], end)) for own, end in zip(stacks, ends, strict=True)]


def _matrix(
    entries: Array, places: tuple[Array, Array], shape: tuple[int, int], like: Matrix
) -> Matrix:
    if is_sparse(like) or shape[0] * shape[1] > _LARGEST_STACKED:
        from scipy import sparse

        return sparse.csr_array((entries, places), shape=shape)
    matrix = np.zeros(shape)
    matrix[places] = entries
    return matrix
