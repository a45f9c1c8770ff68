"""Solve on a few columns, check the others against the data, and grow until none objects."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from penopt.arrays import Array
from penopt.model import Model
from penopt.penalties.elastic_net import L1L2
from penopt.records import Form, Solution
from penopt.run import Run

Inner = Callable[[Model, Form, Solution], Solution]

_FIRST_SIZE = 32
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
        self._prunings = self._objections = 0
        # A round should cost about as much as the pass over all columns that follows it.
        balanced = min(model.design.entries**0.5 / 30, (3 * model.p) ** 0.5)
        self._least_room = int(max(_FIRST_SIZE, min(max(balanced, model.p // 400), model.n / 5)))

    def solve(
        self, inner: Inner, form: Form, start: Solution, guide: Inner | None = None
    ) -> Solution:
        """Solve by ``inner``. A ``guide`` solves roughly, and at larger λ, on the way there."""
        model = self.model
        if not self.applies:
            self.latest = inner(model, form, start)
            return self.latest
        solution, stage, rounds = start, math.inf, 0
        self.include(np.flatnonzero(start.coef))
        entering = self.violators(solution, form.value if form.kind == "lam" else start.lam)
        if self.part is None and not entering.size:
            entering = _ONE
        while True:
            self.run.check_time()
            current = form
            if guide is not None and form.kind == "lam":
                stage = self._stage(solution, entering, stage)
                current = Form("lam", stage) if form.value < stage < math.inf else form
            # While many columns still object, an exact solve would be wasted. Rough solves need
            # not make progress, so their number is limited.
            support = int(np.count_nonzero(solution.coef))
            many = self._objections > max(10, support // 16)
            rounds += not many
            arriving = many or (support > 1000 and self._objections > 0 and rounds < 3)
            self.prune(solution, len(entering) * many)
            self.include(entering)
            assert self.part is not None
            rough = guide is not None and (current != form or (arriving and self._prunings < 20))
            solver = guide if guide is not None and rough else inner
            narrow = solver(self.part, current, self.narrow(solution))
            self.latest = solution = self.widen(narrow)
            entering = self.violators(solution, form.value if form.kind == "lam" else solution.lam)
            saturated = form.kind != "lam" and solution.lam == 0 and len(self.index) >= model.n
            finished = current == form and (solution.converged or not rough)
            if (finished and not entering.size) or saturated:
                return solution

    def _stage(self, solution: Solution, entering: Array, previous: float) -> float:
        """Return the next λ on the way down, or infinity while none is needed.

        Far below the gradients still outside, a solve uses every column that it has. Once those
        are a good share of the n rows, they must leave again one pivot at a time.
        """
        model = self.model
        crowded = len(self.index) + len(entering) > model.n / 3
        if not (crowded and entering.size and model.penalty.provides("dual_norm")):
            return math.inf if previous == math.inf else 0.0
        outside = np.zeros(model.p)
        outside[entering] = model.evaluate(solution).gradient[entering]
        return min(0.35 * float(model.penalty.dual_norm(outside)), 0.5 * previous)

    def prune(self, solution: Solution, arriving: int) -> None:
        """Let idle columns go when they have come to dominate the work."""
        model, old = self.model, self.part
        used = solution.coef[self.index] != 0
        idle = len(used) - np.count_nonzero(used)
        if old is None or not arriving or idle < max(100, len(used) // 3) or self._prunings > 100:
            return
        self._prunings += 1  # a bound on them makes termination certain
        pull = np.abs(model.evaluate(solution).gradient[self.index])
        kept = np.flatnonzero(used | (pull >= np.quantile(pull[~used], 0.7)))
        self.index = self.index[kept]
        self.part = model.restricted(old.design.take(kept), self.index)
        if "gram" in vars(old):
            self.part.gram = old.gram.take(kept, axis=0).take(kept, axis=1)

    def sample(self) -> Model:
        """Return a model of the kind that the inner solver will be given."""
        if not self.applies:
            return self.model
        return self.part or self.model.restricted(self.model.design.take(_ONE), _ONE)

    def violators(self, solution: Solution, lam: float) -> Array:
        """Return the worst of the outside columns that a proximal step moves off zero."""
        model, steps = self.model, self.model.penalty_steps
        trial = solution.coef - steps * self._unblocked(model.evaluate(solution).gradient)
        weights = model.penalty.l1_l2()
        prox = (model.penalty if weights is None else L1L2(*weights)).prox
        labels = model.penalty.blocks(model.p) if weights is None else None

        def urgency(level: float) -> Array:
            moves = np.abs(prox(trial, steps * level)) * model.spreads
            moves[self.index] = 0.0
            return moves if labels is None else np.bincount(labels, moves**2)[labels]

        def worst(scores: Array, room: int) -> Array:
            chosen = scores.nonzero()[0]
            if chosen.size <= room:
                return chosen
            chosen = chosen[np.argpartition(scores[chosen], -room)[-room:]]
            if labels is None:
                return np.sort(chosen)
            return np.flatnonzero(np.isin(labels, labels[chosen]))  # a block comes whole

        sizes = np.abs(solution.coef[self.index]) * model.spreads[self.index]
        room = max(self._least_room, int(np.count_nonzero(sizes > 1e-7 * sizes.max(initial=0.0))))
        entering = worst(urgency(lam), room)
        self._objections = entering.size
        if 0 < entering.size < room / 2:  # the near misses would otherwise cost their own round
            return np.union1d(entering, worst(urgency(0.85 * lam), 2 * entering.size + room // 8))
        return entering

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
        coef = np.zeros((*narrow.coef.shape[:-1], self.model.p))
        coef[..., self.index] = narrow.coef
        solution = replace(narrow, coef=coef, point=None)
        gradient = self.model.evaluate(solution, self.part.design, narrow.coef).gradient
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
