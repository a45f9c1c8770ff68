"""Which rows are at risk at each time of an event, and sums over them."""

import numpy as np

from penopt.base.arrays import Array, Matrix
from penopt.base.immutable import cached


class RiskSets:
    """The times of events are numbered stratum by stratum, and row i is at risk at a run of them.

    It survives those from ``first`` up to but not including ``last``. An event's own time is
    ``last``. No sum here subtracts, so none loses digits, however unequal its terms are.
    """

    def __init__(self, start: Array, stop: Array, event: Array, strata: Array) -> None:
        ranks = np.unique(np.r_[start, stop], return_inverse=True)[1].reshape(2, -1)
        opening, closing = ranks + strata * (ranks.max() + 1)
        times, self.own = np.unique(closing[event], return_inverse=True)
        self.count, self.events, self.size = len(times), np.flatnonzero(event), len(stop)
        self.first = times.searchsorted(opening, "right")
        self.last = times.searchsorted(closing, "right") - event
        self._nested = not self.first.any()

    def survivors(self, values: Array) -> Array:
        """Return, for each time, the sum over the rows that survive it. Columns go apart."""
        if not self._nested:
            return self.ancestors @ (self.nodes @ values)
        totals = (
            np.bincount(self.last, values, self.count + 1)
            if values.ndim == 1
            else self._leaving @ values
        )
        return np.cumsum(totals[::-1], axis=0, out=totals[::-1])[-2::-1]

    def survived(self, values: Array) -> Array:
        """Return, for each row, the sum over the times that it survives."""
        if not self._nested:
            return self.nodes.T @ (self.ancestors.T @ values)
        totals = np.concatenate([0 * values[:1], values.cumsum(axis=0)])
        return totals[self.last]

    def deaths(self, values: Array) -> Array:
        """Return, for each time, the sum over the rows whose event it is."""
        return (
            np.bincount(self.own, values[self.events], self.count)
            if values.ndim == 1
            else self.dying @ values
        )

    @cached
    def references(self) -> Array:
        """For each row, one row that stands for all that risk sets link it with."""
        end = self.last.copy()
        end[self.events] += 1
        live, edges = self.first < end, np.zeros(self.count + 1)
        np.add.at(edges, self.first[live], 1)
        np.add.at(edges, end[live] - 1, -1)
        linked = edges.cumsum()[: self.count - 1] > 0  # each time with the next
        component = np.r_[0, np.cumsum(~linked)]
        leader = np.empty(self.count, dtype=int)
        leader[component[self.own]] = self.events
        return np.where(live, leader[component[self.first * live]], np.arange(self.size))

    @property
    def nodes(self) -> Matrix:
        """Marks the rows of each node of a binary tree of times. A run is about log n nodes."""
        return self._tree[0]

    @property
    def ancestors(self) -> Matrix:
        """Marks the nodes above each time."""
        return self._tree[1]

    @cached
    def _tree(self) -> tuple[Matrix, Matrix]:
        leaves = 1 << self.count.bit_length()
        low, high, rows = self.first + leaves, self.last + leaves, np.arange(self.size)
        nodes, members = [rows[:0]], [rows[:0]]
        while (running := low < high).any():
            low, high, rows = low[running], high[running], rows[running]
            for ends, odd in ((low, low % 2 == 1), (high - 1, high % 2 == 1)):
                nodes.append(ends[odd])
                members.append(rows[odd])
            low, high = (low + 1) // 2, high // 2
        used, places = np.unique(np.concatenate(nodes), return_inverse=True)
        above = (np.arange(self.count)[:, None] + leaves) >> np.arange(leaves.bit_length())
        times, levels = np.isin(above, used).nonzero()
        return (
            _marks(places, np.concatenate(members), (len(used), self.size)),
            _marks(times, used.searchsorted(above[times, levels]), (self.count, len(used))),
        )

    @cached
    def dying(self) -> Matrix:
        """Marks the rows whose event each time is."""
        return _marks(self.own, self.events, (self.count, self.size))

    @cached
    def _leaving(self) -> Matrix:
        return _marks(self.last, np.arange(self.size), (self.count + 1, self.size))


def _marks(rows: Array, columns: Array, shape: tuple[int, int]) -> Matrix:
    from scipy import sparse

    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)
