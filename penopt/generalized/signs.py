"""Maximize sᵀQs + 2hᵀs over the sign vectors s ∈ {−1, 1}ᵖ, with an upper bound on the maximum.

Signs that no choice of the others can overturn are fixed first. A few free signs are enumerated.
More get a local search, the semidefinite bound, and a branch and bound on that bound.
"""

import math
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import EPS, Array

ALWAYS_EXACT = 30  # free signs; enumeration takes over if branch and bound runs out of room
_ENUMERATED = 20
_BLOCK_ENTRIES = 2**17
_TREE_WORK = 2e8  # numbers that branch and bound may update
_STARTS = 64  # of the local search
_LARGEST_RANK = 24  # of the relaxation
_SWEEP_WORK, _FEWEST_SWEEPS, _MOST_SWEEPS = 8000, 4, 30  # updates of a vector; sweeps over all
_ROUNDING = 64 * EPS  # of a sum of entries of C, for each sign


class Best(NamedTuple):
    """The best signs found, and by how much the maximum may exceed their value."""

    signs: Array
    slack: float


def maximize(Q: Array, h: Array, needed: float = -math.inf, prove: bool = True) -> Best:
    """Search the sign vectors, for a symmetric Q.

    The search may stop once it has shown that the maximum is below ``needed``. Without
    ``prove``, no effort goes into the bound of a problem too large to be sure of.
    """
    coupling = Q - np.diag(Q.diagonal())  # sⱼ² = 1, so the diagonal is a constant
    signs, free, field = _fix_dominated(coupling, h)
    if not free.size:
        return Best(signs, 0.0)
    coupling = coupling[np.ix_(free, free)]
    if free.size <= _ENUMERATED:
        signs[free] = _enumerate(coupling, field)
        return Best(signs, 0.0)

    # One more sign, held at +1, makes the objective a pure quadratic form xᵀCx.
    form = np.block([[np.zeros((1, 1)), field[None]], [field[:, None], coupling]])
    constant = signs @ Q @ signs + 2 * h @ signs + Q.diagonal()[free].sum()
    size = np.abs(form).max()
    best, slack = _search(form / size, (needed - constant) / size, prove)
    signs[free] = best[0] * best[1:]
    return Best(signs, slack * size)


def _fix_dominated(coupling: Array, h: Array) -> tuple[Array, Array, Array]:
    """Return the forced signs (0 elsewhere), the free places, and the linear term on those."""
    signs, strength = np.zeros(len(h)), np.abs(coupling)
    while True:
        free, field = signs == 0, h + coupling @ signs
        forced = free & (np.abs(field) >= strength @ free)
        if not forced.any():
            return signs, free.nonzero()[0], field[free]
        signs[forced] = np.where(field[forced] < 0, -1.0, 1.0)


def _enumerate(Q: Array, h: Array) -> Array:
    """Meet in the middle: one matrix product values every pair of half patterns."""
    half = len(h) // 2
    first, first_values = _all_patterns(Q[:half, :half], h[:half])
    second, second_values = _all_patterns(Q[half:, half:], h[half:])
    links = np.column_stack([2 * first @ Q[:half, half:], np.ones(len(first))])
    partners = np.vstack([second.T, second_values])
    height = max(_BLOCK_ENTRIES // len(second), 8)
    for start in range(0, len(first), height):
        rows = slice(start, start + height)
        first_values[rows] += (links[rows] @ partners).max(axis=1)
    winner = first_values.argmax()
    return np.concatenate([first[winner], second[(links[winner] @ partners).argmax()]])


def _all_patterns(Q: Array, h: Array) -> tuple[Array, Array]:
    patterns = 1.0 - 2 * (np.arange(2 ** len(h))[:, None] >> np.arange(len(h)) & 1)
    return patterns, np.vecdot(patterns @ Q + 2 * h, patterns)


def _search(C: Array, needed: float, prove: bool) -> Best:
    """Maximize xᵀCx, where C has a zero diagonal and entries of at most 1 in size."""
    size, random = len(C), np.random.default_rng(0)
    vectors = _relax(C, random)
    normals = random.normal(size=(vectors.shape[1], _STARTS - 1))
    cuts = vectors @ np.column_stack([vectors[0], normals])
    best = _climb(C, np.where(cuts.T < 0, -1.0, 1.0))
    value, small = best @ C @ best, size - 1 <= ALWAYS_EXACT
    if not (prove or small):
        return Best(best, float(np.abs(C).sum() - value))

    # For any d with M = diag(d) − C ⪰ 0, xᵀCx = Σd − xᵀMx. The relaxation suggests d, and an
    # eigenvalue makes it valid however rough the relaxation was.
    dual = np.linalg.norm(C @ vectors, axis=1)
    eigenvalues = np.linalg.eigvalsh(np.diag(dual) - C)
    dual += 8 * size * EPS * (eigenvalues[-1] + 1) - eigenvalues[0]
    bound = float(dual.sum())
    width = int(_TREE_WORK / size**2)
    if bound > needed and width >= size:
        order = np.argsort(-dual)
        radius = bound - max(value, needed)
        found, least = _branch((np.diag(dual) - C)[np.ix_(order, order)], radius, width)
        best = _climb(C, np.vstack([best, found[:_STARTS, np.argsort(order)]]))
        value = best @ C @ best
        if small and least < radius and bound - least > value + _ROUNDING * size * bound:
            return Best(np.append(1.0, _enumerate(C[1:, 1:], C[0, 1:])), 0.0)
        bound -= least
    return Best(best, max(float(bound - value), 0.0))


def _relax(C: Array, random: np.random.Generator) -> Array:
    """Raise Σ Cᵢⱼ·vᵢᵀvⱼ over unit vectors, one at a time: the semidefinite relaxation."""
    size = len(C)
    vectors = random.normal(size=(size, min(math.isqrt(2 * size) + 1, _LARGEST_RANK)))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    for _ in range(min(max(_SWEEP_WORK // size, _FEWEST_SWEEPS), _MOST_SWEEPS)):
        for j in range(size):
            field = C[j] @ vectors
            if (length := math.sqrt(field @ field)) > 0:
                vectors[j] = field / length
    return vectors


def _climb(C: Array, starts: Array) -> Array:
    """Flip the most rewarding sign of each row until none gains; return the best row."""
    points, fields, rows = starts.copy(), starts @ C, np.arange(len(starts))
    while rows.size:
        gains = -points[rows] * fields[rows]
        places, gaining = gains.argmax(axis=1), gains.max(axis=1) > _ROUNDING * len(C)
        rows, places = rows[gaining], places[gaining]
        points[rows, places] *= -1
        fields[rows] += 2 * points[rows, places][:, None] * C[places]
    return points[np.vecdot(points, fields).argmax()]


def _branch(M: Array, radius: float, width: int) -> tuple[Array, float]:
    """Look for sign vectors with xᵀMx < radius; return them, best first, and a bound on min xᵀMx.

    With M = LᵀL for a lower triangular L, the first k signs settle the first k squares of ‖Lx‖²,
    whose sum bounds every completion. A level keeps its ``width`` most promising nodes, and the
    least sum among those it drops limits what has been proved.
    """
    lower = np.linalg.cholesky(M[::-1, ::-1]).T[::-1, ::-1]
    nodes, sums, least = np.ones((1, 1), dtype=np.int8), lower[:1, 0] ** 2, radius
    for k in range(1, len(M)):
        known = nodes @ lower[k, :k]
        sums = np.concatenate([sums + (known + sign * lower[k, k]) ** 2 for sign in (1, -1)])
        kept = np.flatnonzero(sums < radius)
        if len(kept) > width:
            ranked = kept[np.argpartition(sums[kept], width)]
            kept, least = ranked[:width], min(least, sums[ranked[width]])
        last = np.where(kept < len(nodes), 1, -1).astype(np.int8)
        nodes, sums = np.column_stack([nodes[kept % max(len(nodes), 1)], last]), sums[kept]
    return nodes[np.argsort(sums)], float(sums.min(initial=least))
