"""Solve on a few columns, check the others against the data, and grow until none objects."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from penopt.arrays import Array
from penopt.model import Form, Model, Solution
from penopt.penalties.elastic_net import L1L2
from penopt.run import Run

Inner = Callable[[Model, Form, Solution], Solution]

_FIRST_SIZE = 40
_SMALLEST_SCREENED = 60
_ONE = np.arange(1)


class WorkingSet:
    """The columns in play. They carry over from one strength to the next within a run."""

    def __init__(self, model: Model, run: Run) -> None:
        self.model, self.run = model, run
        self.index = np.zeros(0, dtype=int)
        self.part: Model | None = None
        self.applies = model.p > _SMALLEST_SCREENED and model.screenable
        self.latest: Solution | None = None

    def solve(self, inner: Inner, form: Form, start: Solution) -> Solution:
        model = self.model
        if not self.applies:
            self.latest = inner(model, form, start)
            return self.latest
        solution = start
        self.include(np.flatnonzero(start.coef))
        lam = form.value if form.kind == "lam" else start.lam
        entering = self.violators(solution, lam)
        if self.part is None and not entering.size:
            entering = _ONE
        while True:
            self.run.check_time()
            self.include(entering)
            assert self.part is not None
            self.latest = solution = self.widen(inner(self.part, form, self.narrow(solution)))
            entering = self.violators(solution, solution.lam)
            saturated = form.kind != "lam" and solution.lam == 0 and len(self.index) >= model.n
            if not entering.size or saturated:
                return solution

    def sample(self) -> Model:
        """Return a model of the kind that the inner solver will be given."""
        if not self.applies:
            return self.model
        return self.part or self.model.restricted(self.model.design.take(_ONE), _ONE)

    def violators(self, solution: Solution, lam: float) -> Array:
        """Return the outside columns that a proximal step moves off zero, the worst of them."""
        model, steps = self.model, self.model.penalty_steps
        trial = solution.coef - steps * self._unblocked(model.evaluate(solution).gradient)
        weights = model.penalty.l1_l2()
        shrunk = (model.penalty if weights is None else L1L2(*weights)).prox(trial, steps * lam)
        urgency = np.abs(shrunk) * model.spreads
        urgency[self.index] = 0.0
        entering = urgency.nonzero()[0]
        sizes = np.abs(solution.coef[self.index]) * model.spreads[self.index]
        room = max(_FIRST_SIZE, np.count_nonzero(sizes > 1e-7 * sizes.max(initial=0.0)))
        if entering.size > room:
            entering = entering[np.argpartition(urgency[entering], -room)[-room:]]
        if weights is None and (labels := model.penalty.blocks(model.p)) is not None:
            return np.flatnonzero(np.isin(labels, labels[entering]))
        return np.sort(entering)

    def include(self, columns: Array) -> None:
        """Gather new columns, and extend the Gram matrix by their products alone."""
        model, old = self.model, self.part
        inside = np.zeros(model.p, dtype=bool)
        inside[self.index] = True
        columns = columns[~inside[columns]]
        if not columns.size:
            return
        added = model.design.take(columns)
        self.index = np.concatenate([self.index, columns])
        self.part = model.restricted(added if old is None else old.design.joined(added), self.index)
        if old is not None and "gram" in vars(old) and self.part.suits_gram:
            cross = old.design.gram(model.weights, added)
            self.part.gram = np.block([[old.gram, cross], [cross.T, added.gram(model.weights)]])

    def narrow(self, solution: Solution) -> Solution:
        multipliers = solution.multipliers and [u[self.index] for u in solution.multipliers]
        coef = solution.coef[self.index]
        return replace(solution, coef=coef, multipliers=multipliers, point=None)

    def widen(self, narrow: Solution) -> Solution:
        """Embed a solution of the part, and evaluate it on all columns."""
        assert self.part is not None
        coef = np.zeros(self.model.p)
        coef[self.index] = narrow.coef
        solution = replace(narrow, coef=coef, point=None)
        gradient = self.model.evaluate(solution, self.part.design.predict(narrow.coef)).gradient
        if narrow.multipliers is not None:  # outside, the penalty or a bound holds the gradient
            held = self._unblocked(gradient)
            solution.multipliers = [-held, held - gradient][: len(narrow.multipliers)]
            for wide, own in zip(solution.multipliers, narrow.multipliers, strict=True):
                wide[self.index] = own
        return solution

    def _unblocked(self, gradient: Array) -> Array:
        """Zero the gradient where a bound at 0 stops the coefficient from following it."""
        for bounds, _ in self.model.constraints:
            blocked = np.where(gradient > 0, bounds.lower == 0, bounds.upper == 0)
            gradient = np.where(blocked, 0.0, gradient)
        return gradient
