"""A start for splitting where every term is a sum of kinks: the quantile loss, and L1 terms.

Splitting finds such faces a few kinks at a time. An interior-point method needs about twenty
factorizations, however many there are.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.run import Run
from penopt.linalg.systems import Solve, normal_solver
from penopt.native import central_path
from penopt.native.blocks import Block

_GAP = 1e-11  # beyond it the normal equations lose their digits
_DAMPING = 1e-7  # of each step, on both sides; a wide system is unstable without it


def applies(blocks: list[Block]) -> bool:
    terms = [block.kinks for block in blocks]
    sloped = (own is not None and np.any(own[1] < own[2]) for own in terms)
    return all(own is not None for own in terms) and any(sloped)


class Kinked:
    """The terms of a split problem as one vector of kinks, solved by normal equations.

    The rest of the objective is a quadratic, with the Hessian ``smooth`` in the parts that
    `normal_solver` takes. ``stationarity(x, multipliers)`` is the Lagrangian's gradient.
    """

    def __init__(
        self,
        blocks: list[Block],
        smooth: list[Any],
        stationarity: Callable[[Array, list[Array]], Array],
        metric: Array,
    ) -> None:
        self._blocks, self._smooth, self._stationarity = blocks, smooth, stationarity
        self._anchor, self.size = _DAMPING * metric, len(metric)
        self._cuts = np.cumsum([block.matrix.shape[0] for block in blocks])[:-1]
        terms: list[Any] = [block.kinks for block in blocks]
        self._centre, left, right, self._bend = np.hstack(terms)
        self._live = left < right
        steps = [block.step + np.zeros(block.matrix.shape[0]) for block in blocks]
        self._give = _DAMPING * np.concatenate(steps)[self._live]
        self._left, self._right = left[self._live], right[self._live]

    def solve(self, scale: float, run: Run) -> tuple[Array, list[Array]]:
        """Return x and the multipliers, close to optimal for an objective of this ``scale``."""
        x, u, *_ = central_path.follow(self, self._left, self._right, scale, _GAP, run)
        return x, self._by_block(u, self._bend * self._image(x))

    def residuals(self, x: Array, u: Array) -> tuple[Array, Array]:
        image = self._image(x)
        multipliers = self._by_block(u, self._bend * image)
        return -self._stationarity(x, multipliers), (image - self._centre)[self._live]

    def factor(self, theta: Array) -> Solve:
        theta = theta + self._give
        rows = [None if block.plain else block.matrix for block in self._blocks]
        weights = self._by_block(1 / theta, self._bend.copy())
        solve_normal = normal_solver(
            self._anchor, [*self._smooth, *zip(rows, weights, strict=True)]
        )

        def solve(right: Array) -> Array:
            top, bottom = right[: self.size], right[self.size :]
            parts = zip(self._blocks, self._by_block(bottom / theta, 0 * self._bend), strict=True)
            move = solve_normal(top + sum(block.transposed @ own for block, own in parts))
            return np.concatenate([move, (self._image(move)[self._live] - bottom) / theta])

        return solve

    def _image(self, x: Array) -> Array:
        return np.concatenate([block.matrix @ x for block in self._blocks])

    def _by_block(self, at_kinks: Array, totals: Array) -> list[Array]:
        """Add values for the rows that have a kink to ``totals``, and cut those into blocks."""
        totals[self._live] += at_kinks
        return np.split(totals, self._cuts)
