"""A program near a point: its first-order model there, and the face on which it is least."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import EPS, Array, Matrix, dense, is_sparse, times
from penopt.base.box import Box
from penopt.base.tolerances import TIE, rank_tolerance
from penopt.linalg.rank import common_null_basis, unit_rows
from penopt.linalg.twofold import Twofold
from penopt.model.program import (
    AT_MOST_ZERO,
    ZERO,
    Block,
    Cones,
    Program,
    Saddle,
    block_of,
    is_constraint,
)

_ROW_ROUNDING = 64 * EPS  # of the terms of a row at its kink
_ALIGNED = 1e-7  # rows of cones' axes that agree this closely are the same row


class Tangent(NamedTuple):
    """The derivative along d: slopeᵀd plus the kinks, for d within the constraints.

    ``gradients`` holds each block with the multipliers that it adds to the slope.
    """

    slope: Array
    kinks: list[Block]
    constraints: list[Block]
    gradients: list[tuple[Block, Array]]

    def along(self, d: Array) -> float:
        total = self.slope @ d
        for block in self.kinks:
            z, box = block.map.matrix @ d[: block.map.matrix.shape[1]], block.function
            assert isinstance(box, Box)
            total += np.maximum(box.left * z, box.right * z).sum()
        return float(total)


def row_blur(block: Block, x: Twofold, errors: Array) -> Array:
    """Return how far from 0 a row may lie and still count as 0."""
    matrix = block.map.matrix
    return _ROW_ROUNDING * block.sizes(x.high) + abs(matrix) @ errors[: matrix.shape[1]]


def tangent(program: Program, x: Twofold, errors: Array) -> Tangent:
    """Linearize a program at an x whose entries may be off by ``errors``."""
    kinks: list[Block] = []
    slope, constraints, gradients = Twofold(program.linear), [], []
    for block in program.blocks:
        function, z = block.function, block.image(x).high
        blur = row_blur(block, x, errors)
        flat = block._replace(centre=Twofold(0 * z))
        if isinstance(function, Cones):
            constraints += _tangent_cones(flat, function, z, blur)
            continue
        level = np.abs(z) <= blur
        if isinstance(function, Box):
            straight, open_ended = function.compliance == 0, np.isinf(function.right)
            u = function.gradient(z) * ~(level & (straight | (not block.is_data)))
            active = level | (z > 0) | np.isinf(function.left)
            for rows, kept in (
                (straight & ~open_ended & level, kinks),
                (straight & open_ended & active, constraints),
            ):
                kept += [flat.take(rows, function.take(rows))] if rows.any() else []
        else:
            u = function.factor * function.gradient(z if block.is_data else z * ~level)
        summed = block.map.transposed().times(Twofold(u))
        slope += Twofold.joined([summed, Twofold(np.zeros(len(x.high) - len(summed.high)))])
        gradients.append((flat, u))
    return Tangent(slope.high, kinks, constraints, gradients)


def _tangent_cones(block: Block, cones: Cones, s: Array, blur: Array) -> list[Block]:
    """Keep a cone at its apex, drop it inside, and take its supporting plane on its boundary."""
    from scipy import sparse

    lengths, matrix = cones.lengths, block.map.matrix
    labels, starts = np.arange(len(lengths)).repeat(lengths), np.cumsum(lengths) - lengths
    blur = np.maximum.reduceat(blur, starts)
    apex = np.maximum.reduceat(np.abs(s), starts) <= blur
    shapes = tuple(np.array(cones.shapes)[apex].tolist())
    blocks = [block.take(apex[labels], Cones(cones.kind, shapes))] if shapes else []
    normals, touching = np.zeros(len(s)), np.zeros(len(lengths), dtype=bool)
    for k in np.flatnonzero(~apex):
        rows = slice(starts[k], starts[k] + lengths[k])
        if cones.kind == "semidefinite":
            blocks += _tangent_semidefinite(block, rows, s[rows], int(cones.shapes[k]), blur[k])
            continue
        normals[rows] = normal = _normal(cones.kind, cones.shapes[k], s[rows])
        # The boundary's equation is homogeneous, so this is the distance from it.
        touching[k] = normal @ s[rows] <= blur[k] * np.abs(normal).sum()
    if touching.any():
        planes = sparse.csr_array((-normals, (labels, np.arange(len(s)))))[touching]
        rows = planes @ matrix
        blocks.append(block_of(rows, AT_MOST_ZERO)._replace(is_data=block.is_data, is_rounded=True))
    return blocks


def _normal(kind: str, shape: float, s: Array) -> Array:
    """Return the gradient at s of the concave function that is non-negative on a cone."""
    if kind == "second order":
        return np.r_[1.0, -s[1:] / (np.linalg.norm(s[1:]) or 1.0)]
    least = EPS * np.abs(s).max()
    if kind == "exponential":  # y·log(z/y) − x
        y, z = np.maximum(s[1:], least)
        normal = np.array([-1.0, math.log(z / y) - 1, y / z])
    else:  # xᵃ·y¹⁻ᵃ − |z|
        x, y = np.maximum(s[:2], least)
        normal = np.array([shape * (y / x) ** (1 - shape), (1 - shape) * (x / y) ** shape, 0.0])
        normal[2] = -np.sign(s[2])
    return normal / np.abs(normal).max()


def _tangent_semidefinite(
    block: Block, own: slice, s: Array, order: int, blur: float
) -> list[Block]:
    """On the null space V of the matrix, the change ΔS must have VᵀΔS·V ⪰ 0."""
    rows, columns = np.tril_indices(order)
    weights = np.where(rows == columns, 1.0, 2**0.5)
    matrix = np.zeros((order, order))
    matrix[rows, columns] = s / weights
    values, vectors = np.linalg.eigh(matrix)
    null = vectors[:, values <= order * blur]
    if not null.size:
        return []
    first, second = np.tril_indices(null.shape[1])
    mixing = null[rows][:, first] * null[columns][:, second]
    mixing += null[columns][:, first] * null[rows][:, second]
    mixing *= weights[:, None] / 2 * np.where(first == second, 1.0, 2**0.5)
    reduced = mixing.T @ dense(block.map.take(np.arange(own.start, own.stop)).matrix)
    return [block_of(reduced, Cones("semidefinite", (null.shape[1],)))]


def optimal_face(program: Program, saddle: Saddle, tie: float = TIE) -> Program:
    """Return the constraints that describe all minimizers of a program with second-order cones.

    They are the points that are complementary to the multipliers. A multiplier within ``tie`` of
    its limit counts as being at it. The result has no objective, and starts at the saddle's x.
    """
    x, tie = saddle.x, max(tie, 100 * saddle.accuracy)
    forces = np.abs(program.linear)
    for block, dual in zip(program.blocks, saddle.duals, strict=True):
        forces[: block.map.matrix.shape[1]] += np.abs(dual.high) @ abs(block.map.matrix)
    blocks: list[Block] = []
    for block, dual, idle in zip(program.blocks, saddle.duals, saddle.idle, strict=True):
        function, u, matrix = block.function, dual.high, block.map.matrix
        # The share that a row's multiplier has in the balance of the entry where it counts most.
        shares = np.abs(u) * _row_maxima(matrix, 1 / np.where(forces > 0, forces, np.inf))
        idle = idle | (shares <= tie)
        here = block._replace(centre=block.image(x) + block.centre)
        if isinstance(function, Cones):
            blocks += _face_of_cones(block, function, x, u, idle, tie)
        elif isinstance(function, Box):
            width = function.right - function.left
            closed, one_sided = np.isfinite(width), np.isfinite(function.left) & np.isinf(width)
            room = tie * np.where(closed, width, 0.0)
            rising = closed & (function.right - u <= room)
            falling = closed & (u - function.left <= room) | one_sided & idle
            for rows, limits, sign in ((rising, function.right, -1), (falling, function.left, 1)):
                side = block.take(rows, AT_MOST_ZERO.spread(rows.sum()))
                centre = side.centre + function.compliance[rows] * limits[rows]
                side = side._replace(centre=centre * sign, map=side.map.scaled(sign))
                excess = np.maximum(side.image(x).high, 0.0)  # x itself must stay feasible
                blocks.append(side._replace(centre=side.centre + excess))
            fixed = ~(rising | falling)
            blocks.append(here.take(fixed, ZERO.spread(fixed.sum())))
        else:
            blocks.append(here._replace(function=ZERO.spread(len(u))))
    kept = tuple(_without_repeats(block) for block in blocks if block.centre.high.size)
    return replace(program, blocks=kept, linear=0 * program.linear, constant=0.0, start=x)


def subgradient(program: Program, saddle: Saddle, chosen: slice) -> Array:
    """Return ΣAᵀv over those of some blocks that are no constraints."""
    total = np.zeros(len(program.linear))
    for block, dual in zip(program.blocks[chosen], saddle.duals[chosen], strict=True):
        if not is_constraint(block.function):
            total[: block.map.matrix.shape[1]] += dual.high @ block.map.matrix
    return total


def _face_of_cones(
    block: Block, cones: Cones, x: Twofold, u: Array, idle: Array, tie: float
) -> list[Block]:
    """A cone stays whole if its multiplier is zero, and is otherwise a ray or its apex."""
    from scipy import sparse

    lengths, s = cones.lengths, block.image(x).high
    labels, heads = np.arange(len(lengths)).repeat(lengths), np.cumsum(lengths) - lengths
    is_tail = np.arange(len(u)) != heads[labels]
    whole = idle[heads]
    ray = ~whole & (np.sqrt(np.bincount(labels, u**2 * is_tail)) >= -u[heads] * (1 - tie))
    apex = (~whole & ~ray)[labels]
    here = block._replace(centre=block.image(x) + block.centre)
    blocks = [
        block.take(whole[labels], Cones(cones.kind, tuple(lengths[whole].tolist()))),
        here.take(apex, ZERO.spread(apex.sum())),
    ]
    if ray.any():  # tail = axis·head, and head ≥ 0
        rows = np.flatnonzero(ray[labels] & is_tail)
        owner = heads[labels[rows]]
        axis = -u[rows] / u[owner]
        # x and u line up only to the root of the gap, and the ray must pass through the apex too.
        aligned = np.abs(s[rows] - axis * s[owner]) < _ALIGNED * s[owner]
        axis = np.divide(s[rows], s[owner], out=axis, where=aligned)
        select = sparse.eye_array(len(s), format="csr")
        across = (select[rows] - times(select[owner], axis[:, None])) @ block.map.matrix
        plane = block_of(across, ZERO)._replace(is_data=block.is_data, is_rounded=True)
        head = block.take(heads[ray], AT_MOST_ZERO.spread(ray.sum()))
        blocks.append(plane._replace(centre=plane.image(x)))
        blocks.append(head._replace(map=head.map.scaled(-1.0), centre=-head.centre))
    return blocks


def _without_repeats(block: Block) -> Block:
    """Reduce the equalities from X to its numerical rank, so that rounding pins nothing."""
    from scipy.linalg import qr

    if not (block.is_data and is_equality(block)) or math.prod(block.map.matrix.shape) > 3e7:
        return block
    matrix = unit_rows(dense(block.map.matrix).T)
    upper, order = qr(matrix, mode="r", pivoting=True)
    sizes = np.abs(upper.diagonal())
    tolerance = _ALIGNED if block.is_rounded else rank_tolerance(matrix.shape)
    rows = order[: np.count_nonzero(sizes > tolerance * sizes[0])]
    return block.take(rows, ZERO.spread(len(rows)))


def free_directions(face: Program, blocks: list[Block] | None = None) -> Array:
    """Return, as columns, the directions that the equalities among some blocks leave open."""
    equalities = list(filter(is_equality, face.blocks if blocks is None else blocks))
    structure = face.stacked([block for block in equalities if not block.is_data])
    data = face.stacked([block for block in equalities if block.is_data])
    return common_null_basis(structure, data, _ALIGNED)


def is_equality(block: Block) -> bool:
    function = block.function
    return isinstance(function, Box) and bool(np.isinf(function.left).all())


def _row_maxima(matrix: Matrix, factors: Array) -> Array:
    scaled = times(abs(matrix), factors[: matrix.shape[1]])
    return scaled.max(axis=1).toarray().ravel() if is_sparse(scaled) else scaled.max(axis=1)
