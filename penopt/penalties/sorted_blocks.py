"""Weighted sums of the sorted entries of blocks: maxima, sums of the largest, and their like."""

import numpy as np

from penopt.base.arrays import Array, Expression, Values, pick
from penopt.base.face import Face
from penopt.base.tolerances import FEW_ROUNDINGS
from penopt.penalties.base import Penalty, coordinate_basis


class SortedBlocks(Penalty):
    """Ω(β) = Σ_g Σₖ w_gk·(the k-th largest of the entries in block g, or of their sizes).

    ``labels`` number the blocks from 0. ``weights`` go block by block, and do not rise within one.
    """

    built_in = True

    def __init__(self, labels: Array, weights: Array, absolute: bool) -> None:
        self.labels, self.weights = labels, weights
        self.plain = self.sign_invariant = absolute
        self.degree = 1.0 if absolute else None
        self._sizes = np.bincount(labels)
        self._starts, self._owners = self._sizes.cumsum() - self._sizes, np.sort(labels)

    plain = sign_invariant = False

    def provides(self, method: str) -> bool:
        return super().provides(method) and (self.plain or method not in ("dual_norm", "restrict"))

    def expr(self, beta: Expression) -> Expression:
        """The sum of the k largest is the least k·t + Σ(entry − t)₊. Ranks add such sums."""
        import cvxpy as cp

        last = np.diff(self._owners, append=-1) != 0
        drops = self.weights - np.where(last, 0.0, np.roll(self.weights, -1))
        order, ranks = np.argsort(self.labels, kind="stable"), np.flatnonzero(drops * ~last)
        entries = cp.abs(beta) if self.plain else beta
        total = drops[last][self.labels] @ entries
        if not ranks.size:
            return total
        starts, sizes = self._starts[self._owners[ranks]], self._sizes[self._owners[ranks]]
        level, owner = cp.Variable(len(ranks)), np.arange(len(ranks)).repeat(sizes)
        members = order[np.arange(len(owner)) + (starts - sizes.cumsum() + sizes)[owner]]
        total += (drops[ranks] * (ranks - starts + 1)) @ level
        return total + drops[ranks][owner] @ cp.pos(entries[members] - level[owner])

    def value(self, beta: Array) -> Values:
        return self._sorted(beta)[1] @ self.weights

    def prox(self, v: Array, step: Values) -> Array:
        from scipy.optimize import isotonic_regression

        order, entries = self._sorted(v)
        shrunk = entries - pick(step, order) * self.weights
        # One regression serves all blocks, each on a level of its own. It only finds the ties.
        spans = np.maximum.reduceat(np.abs(shrunk), self._starts)[self._owners]
        levels = 3.0 * self._owners - shrunk / np.where(spans > 0, spans, 1.0)
        runs = isotonic_regression(levels).blocks
        means = (np.add.reduceat(shrunk, runs[:-1]) / np.diff(runs)).repeat(np.diff(runs))
        result = np.empty(len(v))
        result[order] = np.maximum(means, 0.0) if self.plain else means
        return np.copysign(result, v) if self.plain else result

    def dual_norm(self, u: Array) -> Values:
        limits = self._running(self.weights)
        return (self._running(self._sorted(u)[1]) / np.where(limits > 0, limits, np.inf)).max()

    def domain_gauge(self, u: Array) -> Values:
        if self.plain:
            return super().domain_gauge(u)
        # The weights must majorize u, and have the same sum. They are themselves rounded.
        excess = self._running(self._sorted(u)[1] - self.weights)
        rounding = 4 * FEW_ROUNDINGS * np.bincount(self._owners, np.abs(self.weights))
        sums = excess[self._starts + self._sizes - 1]
        return (
            1.0
            if np.all(excess <= rounding[self._owners]) and np.all(sums >= -rounding)
            else np.inf
        )

    def null_space(self, p: int) -> Array:
        return coordinate_basis((np.bincount(self._owners, np.abs(self.weights)) == 0)[self.labels])

    def face(self, beta: Array) -> Face:
        order, entries = self._sorted(beta)
        begins = (np.diff(entries, prepend=np.inf) != 0) | (np.diff(self._owners, prepend=-1) != 0)
        runs, first = np.empty(len(beta), dtype=int), np.flatnonzero(begins)
        runs[order], counts = begins.cumsum() - 1, np.diff(first, append=len(beta))
        signs = np.sign(beta) if self.plain else np.ones(len(beta))
        # A tie binds entries together only if their weights differ.
        bound = self.weights[first][runs] > self.weights[first + counts - 1][runs] * (signs != 0)
        return Face(
            signs * (np.add.reduceat(self.weights, first) / counts)[runs],
            np.where(bound, np.inf, 0.0),
            np.where(bound & (signs != 0), runs, -1),
            signs / np.sqrt(counts[runs]),
            apex=0.0 if self.plain else None,
        )

    def restrict(self, index: Array) -> Penalty:
        counts = np.bincount(self.labels[index], minlength=len(self._sizes))
        kept = np.arange(len(self.labels)) < (self._starts + counts)[self._owners]
        return SortedBlocks(
            ((counts > 0).cumsum() - 1)[self.labels[index]], self.weights[kept], True
        )

    def merged(self, other: Penalty) -> Penalty | None:
        l1, l2 = other.l1_l2() or (0.0, 1.0)
        joins = self.plain and other.built_in and np.ndim(l1) == 0 and not np.any(l2)
        return SortedBlocks(self.labels, self.weights + l1, True) if joins else None

    def blocks(self, p: int) -> Array:
        return self.labels

    def formula(self, beta: str) -> str:
        entries = f"|{beta}|" if self.plain else beta
        return f"Σ w∘({entries} sorted within each of {len(self._sizes)} blocks)"

    def _sorted(self, beta: Array) -> tuple[Array, Array]:
        entries = np.abs(beta) if self.plain else beta
        order = np.lexsort((-entries, self.labels))
        return order, entries[order]

    def _running(self, values: Array) -> Array:
        """Return running sums within each block, by doubling, so that no block rounds another."""
        ranks, totals = np.arange(len(values)) - self._starts[self._owners], values.copy()
        for stride in 2 ** np.arange(int(self._sizes.max() - 1).bit_length()):
            totals[stride:] += totals[:-stride] * (ranks[stride:] >= stride)
        return totals
