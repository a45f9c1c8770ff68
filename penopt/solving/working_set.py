"""Some columns of a model, gathered into a smaller model, and the way between the two."""

import numpy as np

from penopt.base.arrays import Array
from penopt.model.model import Model
from penopt.model.records import Solution

_SMALLEST_SCREENED = 60
_GRAM_PASSES = 20
_SMALLEST_SCREENED_WITH_ROWS = 150  # under linear constraints each round is a costly solve


class WorkingSet:
    """The columns in play: their ``index`` in the model, and the model's ``part`` on them."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.index = np.arange(0)
        self.part: Model | None = None
        least = (
            _SMALLEST_SCREENED_WITH_ROWS if model.constrains_combinations else _SMALLEST_SCREENED
        )
        design, base = model.design, model.design.base
        # Many responses share one Gram matrix, which then costs less than a few passes over X.
        shared = model.loss.quadratic and base.p <= min(
            base.n, _GRAM_PASSES * (design.responses - 1)
        )
        self.applies = base.p > least and model.screenable and not shared

    @property
    def holds_gram(self) -> bool:
        return self.part is not None and self.part.has_gram

    def sample(self) -> Model:
        """Return a model of the kind that the inner solver will be given."""
        model, first = self._model, np.arange(1)
        if not self.applies:
            return model
        return self.part or model.restricted(model.design.take(first), first)

    def include(self, columns: Array, extend_gram: bool = True) -> None:
        """Gather new columns, and extend the Gram matrix by their products alone."""
        model, old = self._model, self.part
        if old is not None and columns.size:
            outside = np.ones(model.p, dtype=bool)
            outside[self.index] = False
            columns = columns[outside[columns]]
        if not columns.size:
            return
        columns = model.design.arranged(columns)
        added, extend_gram = model.design.take(columns), extend_gram and self.holds_gram
        self.index = np.concatenate([self.index, columns])
        self.part = model.restricted(added if old is None else old.design.joined(added), self.index)
        if old is not None and extend_gram and self.part.suits_gram:
            self.part.gram = gram = np.empty((self.part.p, self.part.p))
            gram[: old.p, : old.p], gram[old.p :, old.p :] = old.gram, added.gram(model.weights)
            gram[: old.p, old.p :] = cross = old.design.cross(model.weights, added)
            gram[old.p :, : old.p] = cross.T

    def keep(self, kept: Array) -> None:
        """Drop all columns but those at some positions of the set, unless none would be left."""
        if (old := self.part) is None or not kept.size:
            return
        held, self.index = self.holds_gram, self.index[kept]
        self.part = self._model.restricted(old.design.take(kept), self.index)
        if held:
            self.part.gram = old.gram.take(kept, 0).take(kept, 1)

    def narrow(self, solution: Solution) -> Solution:
        multipliers = solution.multipliers and [
            own[self.index] if piece.matrix is None else own
            for piece, own in zip(self._model.pieces, solution.multipliers, strict=True)
        ]
        coef = solution.coef[self.index]
        return Solution(coef, solution.intercept, solution.lam, multipliers, solution.theta)

    def widen(self, narrow: Solution) -> Solution:
        """Embed a solution of the part, and evaluate it on all columns."""
        assert self.part is not None
        model = self._model
        coef = np.zeros((*narrow.coef.shape[:-1], model.p))
        coef[..., self.index] = narrow.coef
        solution = narrow.changed(coef=coef)
        model.evaluate(solution, self.part.design, narrow.coef)
        if narrow.multipliers is not None:  # outside, the penalty or a bound holds the gradient
            gradient, solution.multipliers = model.lagrangian_gradient(solution), []
            held = model.unblocked(gradient)
            for piece, own in zip(model.pieces, narrow.multipliers, strict=True):
                wide = own
                if piece.matrix is None:
                    wide = -held if piece.penalized else held - gradient
                    wide[self.index] = own
                solution.multipliers.append(wide)
        return solution
