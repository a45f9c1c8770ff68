"""Questions about best subsets, each turned into the losses that a subset must beat.

Here Ω is the size itself. `Search.size` and `Search.hull` describe the subsets found so far; they
are exact once the matching search has ended.
"""

import copy
import math
from collections.abc import Callable

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError, NotConvergedError
from penopt.base.run import OutOfTime, Run
from penopt.model.records import Form
from penopt.nonconvex.subsets import Columns, Incumbents, Support
from penopt.nonconvex.tree import Offer, Tree
from penopt.results.interval import Interval

MOST_SUBSETS = 10**10
MOST_RIVALS = 64  # that are worth refitting; with more, the uncertainty itself goes into the gap
_ATTEMPT = 8e7  # units of work, about a second's worth, given to a search with more subsets


class TooLarge(InputError):
    """A search is past the limit, and a short attempt did not finish it."""

    def __init__(self, p: int) -> None:
        super().__init__(
            f"This exact search among {p} columns is too large: the limit is {MOST_SUBSETS:.0e} "
            f"subsets, which covers r ≤ {largest_size(p)} columns. Ask solve() or path() for "
            "such an r; or pass time_limit, and take the best fit found from the "
            "NotConvergedError; or use Lq(0.5) or Lasso()."
        )


class Unresolved(NotConvergedError):
    """The answer depends on subsets whose losses the search cannot compute."""

    def __init__(self, size: float) -> None:
        super().__init__(
            f"Some columns are nearly, but not exactly, dependent, so subsets of {size:g} or more "
            "cannot be compared in float64. Drop such columns (penopt.collinearity finds them), "
            f"centre a variable before taking its powers, or ask for at most {size - 1:g} columns."
        )


def widened(losses: Array, uncertainty: float) -> Array:
    """Return the most that the search can compute for each loss; −∞ for a negative one."""
    return np.where(losses >= 0, (np.sqrt(np.maximum(losses, 0)) + uncertainty) ** 2, -math.inf)


def largest_size(p: int) -> int:
    """Return the largest k for which the subsets of at most k columns are within the limit."""
    total = 0
    for k in range(p + 1):
        if (total := total + math.comb(p, k)) > MOST_SUBSETS:
            return k - 1
    return p


class Search:
    """The searches of one call, which share their best subsets and their clock."""

    def __init__(self, columns: Columns, run: Run) -> None:
        self.columns, self.run, self.best = columns, run, Incumbents(columns)
        self.losses, self.sizes = self.best.loss, np.arange(columns.rank + 1)
        self.unexplored = columns.rest  # after a time-out, no unseen subset has a lower loss
        self._allowance = math.inf
        # Every subset with a loss under its size's cutoff, from the latest search.
        self._close: dict[Support, float] = {}
        self._close_cutoffs = np.full(len(self.sizes), -math.inf)

    def restarted(self) -> "Search":
        """Return a search with the same subsets, and no deadline."""
        other = copy.copy(self)
        other.run = Run()
        return other

    def settle(self, forms: list[Form]) -> None:
        """Find the best subset for each form."""
        self._prove(lambda: np.max([self.cutoffs(form) for form in forms], axis=0))
        if (unresolved := self.columns.unresolved_size) < math.inf:
            for form in forms:
                size = self.size(form)
                if self.thresholds(form, size, self.losses[size], np.array(unresolved)) > 0:
                    raise Unresolved(unresolved)

    @staticmethod
    def thresholds(form: Form, size: int, loss: float, sizes: Array) -> Array:
        """Return the losses at which subsets of some sizes would tie with a form's solution."""
        if form.kind == "r":
            return np.where(sizes <= form.value, loss, -math.inf)
        if form.kind == "delta":
            return np.where(sizes < size, form.value, -math.inf)
        if form.value == math.inf:
            return np.full(sizes.shape, -math.inf)
        return loss + form.value * (size - sizes)

    def size(self, form: Form) -> int:
        """Return the size of the solution; the least one if there are several."""
        if form.kind == "r":
            return len(self.best.supports[int(min(form.value, self.sizes[-1]))])
        if form.value == math.inf:
            return 0
        values = self.losses if form.kind == "delta" else self.losses + form.value * self.sizes
        target = max(form.value, values[-1]) if form.kind == "delta" else values.min()
        return int(np.argmax(values <= target + self.columns.rounding(target)))

    def cutoffs(self, form: Form) -> Array:
        """Return for each size the loss below which a subset would replace the solution."""
        size, rounding = self.size(form), self.columns.rounding
        loss = self.losses[size]
        if form.kind != "delta":
            smaller = self.thresholds(form, size, loss, self.sizes)
            others = smaller - rounding(smaller)
            if form.kind == "r":
                return others
        else:
            smaller = np.full(len(self.sizes), max(form.value, self.columns.rest))
            if loss > smaller[0] + rounding(smaller[0]):  # nothing feasible yet
                return smaller + rounding(smaller)
            others = np.where(self.sizes == size, loss - rounding(loss), -math.inf)
        return np.where(self.sizes < size, smaller + rounding(smaller), others)

    def multipliers(self, size: int) -> Interval:
        """Return the λ at which the best subset of this size solves the Tikhonov problem."""
        self.settle([Form("r", k) for k in range(size + 1)])
        self.settle_above([size])
        return self.hull(size)

    def settle_above(self, sizes: list[int]) -> None:
        """Find the larger subsets that set the least multiplier of some settled sizes."""
        if self.columns.unresolved_size < math.inf:
            raise Unresolved(self.columns.unresolved_size)

        def cutoffs() -> Array:
            lines = [
                np.where(self.sizes > k, self.losses[k] - hull.lo * (self.sizes - k), -math.inf)
                for k in sizes
                if not (hull := self.hull(k)).empty  # further subsets cannot fill it again
            ]
            highest = np.max([*lines, np.full(len(self.sizes), -math.inf)], axis=0)
            return highest - self.columns.rounding(highest)

        self._prove(cutoffs)

    def hull(self, size: int) -> Interval:
        """Return the slopes of the lines through (size, loss) that no other subset lies under."""
        steps = self.sizes - size
        slopes = (self.losses[size] - self.losses) / np.where(steps, steps, 1)
        low, high = slopes[steps > 0].max(initial=0.0), slopes[steps < 0].min(initial=math.inf)
        if low > high + self.columns.rounding(self.losses[size]):
            return Interval.nothing()
        return Interval(float(min(low, high)) + 0.0, float(high) + 0.0)

    def has_rival(self, form: Form) -> bool:
        """Tell whether another subset solves a settled Tikhonov or Ivanov problem too."""
        size = self.size(form)
        ties = self.thresholds(form, size, self.losses[size], self.sizes)
        return bool(self.rivals(ties + self.columns.rounding(ties), self.best.supports[size], 1))

    def rivals(self, cutoffs: Array, own: Support, most: int) -> list[Support]:
        """Return other subsets with a loss under their size's cutoff, and stop at ``most``."""
        found: dict[Support, None] = {}
        cutoffs, own = cutoffs.copy(), tuple(sorted(own))

        def offer(support: Support, loss: float) -> None:
            if (support := tuple(sorted(support))) != own:
                found[support] = None
            if len(found) >= most:
                cutoffs[:] = -math.inf

        if self.columns.total < cutoffs[0]:
            offer((), self.columns.total)
        if np.all(cutoffs <= self._close_cutoffs):
            for support, loss in self._close.items():
                if loss < cutoffs[len(support)]:
                    offer(support, loss)
        else:
            self._branch(lambda: cutoffs, offer)
        return list(found)

    def _prove(self, wanted: Callable[[], Array]) -> None:
        def cutoffs() -> Array:  # a node stands for larger subsets too, and none beats `rest`
            highest_ahead = np.maximum.accumulate(wanted()[::-1])[::-1]
            return np.where(highest_ahead > self.columns.rest, highest_ahead, -math.inf)

        self._seed(cutoffs)
        if self.columns.least_eigenvalue:
            self._branch(cutoffs, self.best.offer)
        else:
            self._branch_widely(cutoffs)

    def _branch_widely(self, cutoffs: Callable[[], Array]) -> None:
        """Keep the near misses too. With dependent columns `rivals` would search again for them."""
        margin = 2 * self.columns.uncertainties(self._deepest(cutoffs()))[0]
        close: dict[Support, float] = {}

        def offer(support: Support, loss: float) -> None:
            nonlocal close, margin
            self.best.offer(support, loss)
            if margin:
                limits, close[tuple(sorted(support))] = widened(cutoffs(), margin), loss
                close = {each: own for each, own in close.items() if own < limits[len(each)]}
                margin *= len(close) <= MOST_RIVALS

        self._branch(lambda: widened(cutoffs(), margin) if margin else cutoffs(), offer)
        if margin:
            self._close, self._close_cutoffs = close, widened(cutoffs(), margin)

    def _seed(self, cutoffs: Callable[[], Array]) -> None:
        """Find good subsets quickly, so that the bounds prune from the start."""
        self._allow(self.sizes[-1])
        for size in self.best.select_forward():
            if size >= self._deepest(cutoffs()):
                break
            self._tick(self.columns.matrix.size * (size > largest_size(self.columns.count)))
        tried: set[Support] = set()
        budget = _ATTEMPT / 8
        while self._deepest(cutoffs()) > 2:
            subsets = self.best.supports[1 : self._deepest(cutoffs()) + 1]
            if (fresh := next((s for s in reversed(subsets) if s not in tried), None)) is None:
                return
            tried.add(fresh)
            for work in self.best.exchange(fresh):
                self.run.check_time()
                if (budget := budget - work) < 0:
                    return

    def _branch(self, cutoffs: Callable[[], Array], offer: Offer) -> None:
        self._allow(self._deepest(cutoffs()))
        tree = Tree(self.columns, cutoffs, offer, self._tick)
        try:
            tree.search()
        except OutOfTime:
            self.unexplored = tree.unexplored
            raise

    def _deepest(self, cutoffs: Array) -> int:
        return int(np.flatnonzero(cutoffs > self.columns.rest).max(initial=0))

    def _allow(self, size: int) -> None:
        within = size <= largest_size(self.columns.count) or self.run.time_limit < math.inf
        self._allowance = math.inf if within else _ATTEMPT

    def _tick(self, work: float) -> None:
        self.run.check_time()
        self._allowance -= work
        if self._allowance < 0:
            raise TooLarge(self.columns.count)
