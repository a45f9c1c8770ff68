"""Which columns at zero object to a solution, and how strongly."""

from collections.abc import Callable
from functools import partial

import numpy as np

from penopt.base.arrays import Array
from penopt.base.immutable import cached
from penopt.model.model import Model
from penopt.model.records import Solution


class Screen:
    """Ranks the columns of one model by their violation of the optimality conditions."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def objectors(self, solution: Solution, ignored: Array) -> Callable[[float, int], Array]:
        """Return a function that marks about ``room`` of the worst violators at a λ.

        A block comes whole, and the columns ``ignored`` never count.
        """
        model, labels = self._model, self._labels
        gradient = model.unblocked(model.lagrangian_gradient(solution))
        if (weights := model.penalty.l1_l2()) is not None:
            levels = np.abs(gradient)
            levels /= weights[0]  # the λ at which each would enter
            levels[ignored] = 0.0
            return partial(self._highest, levels)
        steps = model.penalty_steps
        trial = solution.coef - steps * gradient

        def moved(lam: float, room: int) -> Array:
            sizes = np.abs(model.penalty.prox(trial, steps * lam)) * model.spreads
            sizes[ignored] = 0.0
            sizes = sizes if labels is None else np.bincount(labels, sizes * sizes)[labels]
            return self._highest(sizes, 0.0, room)

        return moved

    def _highest(self, scores: Array, least: float, room: int) -> Array:
        marked, labels = scores > least, self._labels
        if np.count_nonzero(marked) <= room:
            return marked
        chosen = marked.nonzero()[0]
        chosen = chosen[scores[chosen].argpartition(-room)[-room:]]
        marked = np.zeros(len(scores) if labels is None else labels.max() + 1, dtype=bool)
        marked[chosen if labels is None else labels[chosen]] = True
        return marked if labels is None else marked[labels]

    @cached
    def _labels(self) -> Array | None:
        penalty = self._model.penalty
        return penalty.blocks(self._model.p) if penalty.l1_l2() is None else None
