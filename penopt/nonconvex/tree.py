"""Branch and bound over subsets, with thousands of nodes in each array operation.

A node has chosen some columns, projected them out of the data, and may add any of its m
candidates. With the candidates in rising order of importance, child t chooses the t-th and keeps
those before it. No subset under that child beats the fit on the first t candidates together, and
one QR factorization gives that bound for every t.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from penopt.base.arrays import Array
from penopt.base.run import OutOfTime
from penopt.nonconvex.subsets import DEPENDENT, Columns, Support, gains, loss_with

Offer: TypeAlias = Callable[[Support, float], None]

_BATCH = 60_000  # numbers in one stack of nodes: it stays in the cache
_WAITING = 600_000  # numbers held at each depth before the search descends


class Nodes(NamedTuple):
    """A stack of nodes with equal depth and equally many candidates."""

    chosen: Array  # (nodes, depth)
    candidates: Array  # (nodes, m)
    matrices: Array  # (nodes, rows, m + 1): the candidates' residuals, then y's
    lower_bounds: (
        Array  # (nodes, m + 1) once ordered: L with the first t candidates; else (nodes, 1)
    )

    def take(self, index: Array | slice) -> "Nodes":
        return Nodes(*(part[index] for part in self))


class Tree:
    """Offers every subset that could matter.

    Parameters
    ----------
    cutoffs : callable
        Returns, for each size, the loss that a subset must fall below in order to matter. It
        never rises with the size, or over time.
    offer : callable
        Takes a support and its loss.
    tick : callable
        Takes a measure of the work done, and may raise `OutOfTime`. After that, ``unexplored``
        is a lower bound on the loss of each subset that the search has not dealt with.
    """

    def __init__(
        self,
        columns: Columns,
        cutoffs: Callable[[], Array],
        offer: Offer,
        tick: Callable[[float], None],
    ) -> None:
        self.columns, self._cutoffs, self._offer, self._tick = columns, cutoffs, offer, tick
        self.unexplored = math.inf
        self._refresh()

    def search(self) -> None:
        columns = self.columns
        if columns.count:
            chosen, lower_bounds = np.empty((1, 0), dtype=int), np.array([[columns.rest]])
            root = Nodes(chosen, np.arange(columns.count)[None], columns.matrix[None], lower_bounds)
            self._explore([(root, math.inf)])

    def _refresh(self) -> None:
        self.cutoffs = np.append(self._cutoffs(), np.full(self.columns.count + 3, -math.inf))

    def _explore(self, stacks: Iterable[tuple[Nodes, float]]) -> None:
        """Search under stacks of one depth; each comes with a bound on the later ones."""
        waiting: list[Nodes] = []
        held = 0
        for nodes, later in stacks:
            unfinished = [*waiting, nodes]
            try:
                if (parents := self._visit(nodes)) is not None:
                    waiting.append(parents)
                    held += parents.matrices.size
                if held > _WAITING:
                    full, waiting, unfinished, held = waiting, [], [], 0
                    self._explore(self._children(full))
            except OutOfTime:
                lower_bounds = [each.lower_bounds[:, -1].min() for each in unfinished]
                self.unexplored = min(self.unexplored, later, *lower_bounds)
                raise
        if waiting:
            self._explore(self._children(waiting))

    def _visit(self, nodes: Nodes) -> Nodes | None:
        """Try one and two more columns, and return in order the nodes that may need three."""
        depth, m = nodes.chosen.shape[1], nodes.candidates.shape[1]
        self._tick(nodes.matrices.size + _BATCH / 3)
        self._add_one(nodes)
        if m < 2:
            return None
        lower_bound = nodes.lower_bounds[:, 0]
        deep = (
            lower_bound < self.cutoffs[depth + 3]
            if m > 2
            else np.zeros(len(lower_bound), dtype=bool)
        )
        shallow = lower_bound < self.cutoffs[depth + 2]
        if self.columns.least_eigenvalue > 0.25:
            hopeful = self._hopeful_sizes(nodes)
            deep, shallow = deep & hopeful[:, 2:].any(axis=1), shallow & hopeful[:, 1]
        shallow &= ~deep
        if shallow.any():
            self._add_two(nodes if shallow.all() else nodes.take(shallow))
        if not deep.any():
            return None
        self._tick((4 + m / 50) * nodes.matrices[0].size * deep.sum())
        return _ordered(nodes.take(deep))

    def _hopeful_sizes(self, nodes: Nodes) -> Array:
        """Tell for 1, 2, … more columns whether they might suffice, by a bound that is tight for
        orthogonal columns: together they gain at most Σ(aⱼᵀy)² over the least eigenvalue."""
        products = (nodes.matrices[..., -1][:, None, :] @ nodes.matrices)[:, 0]
        most = np.cumsum(np.sort(products[:, :-1] ** 2)[:, ::-1], axis=1)
        bounds = nodes.lower_bounds + products[:, -1:] - most / self.columns.least_eigenvalue
        first = nodes.chosen.shape[1] + 1
        return bounds < self.cutoffs[first : first + most.shape[1]]

    def _add_one(self, nodes: Nodes) -> None:
        size, y = nodes.chosen.shape[1] + 1, nodes.matrices[..., -1]
        left = np.vecdot(y, y)
        estimates = (
            nodes.lower_bounds + (1 - 1e-14) * left[:, None] - gains(nodes.matrices)
        ).ravel()
        hopeful = np.flatnonzero(estimates < self.cutoffs[size])
        for flat in hopeful[np.argsort(estimates[hopeful], kind="stable")]:
            if estimates[flat] >= self.cutoffs[size]:
                break
            k, j = divmod(int(flat), nodes.candidates.shape[1])
            loss = nodes.lower_bounds[k, 0] + loss_with(nodes.matrices[k], j)
            if loss < self.cutoffs[size]:
                self._offer((*nodes.chosen[k].tolist(), int(nodes.candidates[k, j])), loss)
                self._refresh()

    def _add_two(self, nodes: Nodes) -> None:
        """Test all pairs in one matrix product, and solve those that pass with full accuracy.

        Let uᵢ² be column i's gain as a share of the gain needed, and ρ the columns' cosine. A pair
        gains enough if and only if |ρ − uᵢuⱼ| ≥ √((1 − uᵢ²)(1 − uⱼ²)).
        """
        count, rows, m = *nodes.matrices.shape[:2], nodes.candidates.shape[1]
        A, y = nodes.matrices[..., :-1], nodes.matrices[..., -1]
        left, cutoff = np.vecdot(y, y), self.cutoffs[nodes.chosen.shape[1] + 2]
        needed = np.maximum(
            (1 - 1e-13) * left + nodes.lower_bounds[:, 0] - cutoff, 1e-30 * left + 1e-300
        )
        squares = np.einsum("kij,kij->kj", A, A)
        products = (y[:, None, :] @ A)[:, 0] / np.sqrt(needed)[:, None]
        margins = np.maximum(squares * (1 - 1e-13) - products**2, 1e-30 * squares + 1e-300)
        scales = (squares > DEPENDENT**2) / np.sqrt(margins)
        right = np.empty((count, rows + 1, m))
        np.multiply(A, scales[:, None, :], out=right[:, :-1])
        right[:, -1] = products * scales
        signed = right.copy()
        signed[:, -1] *= -1
        step = max(_BATCH // (count * m), 64)
        for start in range(0, m, step):  # row i against the columns up to the end of its block
            stop = min(start + step, m)
            self._tick(count * (stop - start) * stop / 8)
            tests = signed[..., start:stop].mT @ right[..., :stop]
            tests.reshape(count, -1)[:, start :: stop + 1] = 0.0
            if np.abs(tests, out=tests).max() >= 1:
                which, first = np.nonzero(tests.max(axis=2) >= 1)
                for part in _chunks(len(which), nodes.matrices[0].size):
                    self._tick(_BATCH)
                    self._add_one(_after(nodes.take(which[part]), start + first[part]))

    def _children(self, parents: list[Nodes]) -> Iterator[tuple[Nodes, float]]:
        """Yield the children that may matter, those with most candidates first."""
        depth = parents[0].chosen.shape[1]
        for t in range(max(each.candidates.shape[1] for each in parents), 1, -1):
            parts, later = [], math.inf
            for chosen, candidates, R, lower_bounds in parents:
                later = min(later, lower_bounds[:, min(t - 1, candidates.shape[1])].min())
                if candidates.shape[1] < t or lower_bounds[:, t].min() >= self.cutoffs[depth + 2]:
                    continue
                k = np.flatnonzero(lower_bounds[:, t] < self.cutoffs[depth + 2])
                rows = min(t, self.columns.matrix.shape[0])
                block = np.concatenate([R[k, :rows, :t], R[k, :rows, -1:]], axis=2)
                parts.append((chosen[k], candidates[k, :t], block, lower_bounds[k, t : t + 1]))
            if parts:
                nodes = Nodes(*map(np.concatenate, zip(*parts, strict=True)))
                for part in _chunks(len(nodes.chosen), nodes.matrices[0].size):
                    if len((children := _after_last(nodes.take(part))).chosen):
                        yield children, nodes.lower_bounds[part.stop :].min(initial=later)


def _ordered(nodes: Nodes) -> Nodes:
    """Sort the candidates by rising importance, and factorize."""
    matrices, m = nodes.matrices, nodes.candidates.shape[1]
    importance = gains(matrices)
    if m <= matrices.shape[1]:  # add the cost of dropping each; only speed depends on it
        gram = matrices.mT @ matrices
        inverse = np.linalg.inv(gram[:, :m, :m] + 1e-10 * np.eye(m))
        drop = (inverse @ gram[:, :m, m:])[..., 0] ** 2 / np.einsum("kjj->kj", inverse)
        importance = drop + importance / 2
    order = np.argsort(importance, axis=1, kind="stable")
    every, with_y = np.arange(len(order))[:, None], np.insert(order, m, m, axis=1)
    R = np.asarray(np.linalg.qr(matrices[every, :, with_y].mT, mode="r"))
    lower_bounds = np.zeros((len(R), m + 1))
    lower_bounds[:, : R.shape[1]] = np.cumsum(R[:, ::-1, -1] ** 2, axis=1)[:, ::-1]
    return Nodes(nodes.chosen, nodes.candidates[every, order], R, lower_bounds + nodes.lower_bounds)


def _after(nodes: Nodes, j: Array) -> Nodes:
    """Choose candidate j of each node. It stays among the candidates, with nothing left of it."""
    every = np.arange(len(j))
    chosen = np.column_stack([nodes.chosen, nodes.candidates[every, j]])
    matrices = _project_out(nodes.matrices, nodes.matrices[every, :, j])
    return Nodes(chosen, nodes.candidates, matrices, nodes.lower_bounds)


def _after_last(nodes: Nodes) -> Nodes:
    """Choose the last candidate of each node; drop the nodes where it is dependent."""
    pivots = nodes.matrices[..., -2]
    if not (usable := np.vecdot(pivots, pivots) > DEPENDENT**2).all():
        nodes, pivots = nodes.take(usable), pivots[usable]
    chosen = np.column_stack([nodes.chosen, nodes.candidates[:, -1]])
    matrices = _project_out(nodes.matrices, pivots)
    matrices[..., -2] = matrices[..., -1]
    return Nodes(chosen, nodes.candidates[:, :-1], matrices[..., :-1], nodes.lower_bounds)


def _project_out(matrices: Array, pivots: Array) -> Array:
    shares = (pivots / np.vecdot(pivots, pivots)[:, None])[:, None, :] @ matrices
    parts = np.einsum("ki,kj->kij", pivots, shares[:, 0])
    return np.subtract(matrices, parts, out=parts)


def _chunks(count: int, size: int) -> Iterator[slice]:
    step = max(_BATCH // size, 1)
    return (slice(start, start + step) for start in range(0, count, step))
