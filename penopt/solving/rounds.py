"""Solve on a few columns, check the others against the data, and grow until none objects."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from penopt.base.arrays import Array
from penopt.base.immutable import cached
from penopt.base.run import Run
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.native.quadratic import LARGEST_EAGER_GRAM
from penopt.penalties.projection import project
from penopt.solving import existence
from penopt.solving.screening import Screen
from penopt.solving.working_set import WorkingSet

Inner = Callable[[Model, Form, Solution], Solution]
Guide = Callable[[Model, Form, Solution, float], Solution]

_FIRST_SIZE = 32
_NEAR_MISS = 0.85  # of λ
_LARGEST_ROUGH_GRAM = 1200  # beyond it, rough solves by products cost less than its extension
_STAGE_LIMIT = 14  # a bound on Ω may be slack, and then no λ would end the stages


@dataclass
class _Pace:
    """How far the rounds of one solve have come."""

    rounds: int = 0
    calm_rounds: int = 0  # with few objections
    stages: int = 0
    stage: float = math.inf  # the latest λ on the way down


class Rounds:
    """Grows one working set, which carries over from one strength to the next within a run."""

    def __init__(self, model: Model, run: Run) -> None:
        self._model, self._run, self._screen = model, run, Screen(model)
        self.columns = WorkingSet(model)
        self.latest: Solution | None = None
        self._prunings = self._objections = 0

    def solve(
        self, inner: Inner, form: Form, start: Solution, guide: Guide | None = None
    ) -> Solution:
        """Solve by ``inner``. A ``guide`` solves roughly, and at larger λ, on the way there."""
        model, columns = self._model, self.columns
        if not columns.applies:
            self.latest = inner(model, form, start)
            return self.latest
        solution = replace(start)  # so that its gradient is freed after the first round
        entering, pace = self._begin(form, solution), _Pace()
        target = form.value if form.kind == "lam" else 0.0
        while True:
            self._run.check_time()
            rough, least_lam = self._prepare(solution, entering, target, pace, guide is not None)
            assert columns.part is not None
            if guide is not None and rough:
                narrow = guide(columns.part, form, columns.narrow(solution), least_lam)
            else:
                narrow = inner(columns.part, form, columns.narrow(solution))
            if model.constrains_combinations and not narrow.converged:
                columns.applies = False  # perhaps these columns cannot meet the constraints
                return self.solve(inner, form, start)
            self.latest = solution = columns.widen(narrow)
            staged = 0 < least_lam == solution.lam
            entering = self._violators(solution, target or solution.lam * (0.3 if staged else 1.0))
            saturated = form.kind != "lam" and solution.lam == 0 and len(columns.index) >= model.n
            finished = not staged and (solution.converged or not rough)
            if finished and (saturated or not entering.size):
                return solution

    def _prepare(
        self, solution: Solution, entering: Array, target: float, pace: _Pace, guided: bool
    ) -> tuple[bool, float]:
        """Set the next round's columns. Return whether it is rough, and its least λ if any."""
        columns, least_lam = self.columns, 0.0
        if guided and (target or pace.stages < _STAGE_LIMIT):
            pace.stage = self._stage(solution, entering, pace.stage)
            least_lam = pace.stage if target < pace.stage < math.inf else 0.0
        support = int(np.count_nonzero(solution.coef))
        many, large = self._objections > max(10, support // 16), support > LARGEST_EAGER_GRAM
        pace.rounds += 1
        pace.stages += bool(least_lam)
        pace.calm_rounds += not many
        # While columns still object, an exact solve would be wasted. Rough solves need not
        # make progress, so their number is limited.
        arriving = many or (large and self._objections and pace.calm_rounds < 4)
        hurry = arriving and self._prunings < 20 and not self._pass_dominates(len(entering))
        rough = guided and bool(least_lam or hurry)
        costly = large and not rough and not columns.holds_gram
        if many or costly:
            self._prune(solution)
        if costly and pace.rounds > 1:  # a column found later would repeat the solve
            entering = self._violators(solution, 0.95 * solution.lam)
        size = len(columns.index) + len(entering)
        columns.include(entering, extend_gram=not rough or size < _LARGEST_ROUGH_GRAM)
        return rough, least_lam

    def _begin(self, form: Form, start: Solution) -> Array:
        """Include the columns that no solve can do without, and return the first to enter."""
        model, columns = self._model, self.columns
        columns.include(used := start.coef.nonzero()[0])
        if model.constraints and not existence.admits_zero(model):
            columns.include(self._feasible_support)
        if columns.part is not None and not used.size:  # they were chosen beforehand
            return used
        lam = form.value if form.kind == "lam" else start.lam
        if form.kind == "r" and not lam and model.direct and model.n > 10 * model.p:
            # Each column of tall data is costly. Guess λ as if they were orthogonal, and aim below.
            steps, penalty = model.penalty_steps, model.penalty
            trial = start.coef - steps * model.evaluate(start).gradient
            guess = float(np.abs(trial / steps).max())
            lam = 0.7 * project(penalty.value, penalty.prox, trial, form.value, steps, guess)[1]
        entering = self._violators(start, lam)
        return entering if entering.size or used.size else np.arange(1)

    def _stage(self, solution: Solution, entering: Array, previous: float) -> float:
        """Return the next λ on the way down, or infinity while none is needed.

        Far below the gradients still outside, a solve uses every column that it has. Once those
        are a good share of the n rows, they must leave again one pivot at a time.
        """
        model = self._model
        crowded = len(self.columns.index) + len(entering) > model.n / 2
        if not (crowded and entering.size and model.penalty.provides("dual_norm")):
            return math.inf if previous == math.inf else 0.0
        outside = np.zeros(model.p)
        outside[entering] = model.evaluate(solution).gradient[entering]
        return min(0.35 * float(model.penalty.dual_norm(outside)), 0.5 * previous)

    def _pass_dominates(self, arriving: int) -> bool:
        """Tell whether an exact solve costs less than the pass over X that a rough one adds."""
        few = len(self.columns.index) + arriving < 150
        return few and self._model.loss.quadratic and self._model.design.entries > 5e6

    def _violators(self, solution: Solution, lam: float) -> Array:
        """Return the worst of the outside columns that a proximal step moves off zero."""
        index = self.columns.index
        objectors = self._screen.objectors(solution, index)
        room, part = self._least_room, self.columns.part
        if part is not None and len(index) > room:
            sizes = np.abs(solution.coef[index]) * part.spreads
            room = max(room, int(np.count_nonzero(sizes > 1e-7 * sizes.max())))
        chosen = objectors(lam, room)
        self._objections = count = int(np.count_nonzero(chosen))
        if 0 < count < room / 2:  # the near misses would otherwise cost their own round
            chosen |= objectors(_NEAR_MISS * lam, 2 * count + room // 8)
        return chosen.nonzero()[0]

    def _prune(self, solution: Solution) -> None:
        """Let most idle columns go when they have come to dominate the work."""
        index = self.columns.index
        used = solution.coef[index] != 0
        idle = len(index) - int(np.count_nonzero(used))
        if idle < max(100, len(index) // 3) or self._prunings > 100:
            return
        self._prunings += 1  # a bound on them makes termination certain
        assert self.columns.part is not None
        narrow, point = self.columns.narrow(solution), self._model.evaluate(solution)
        narrow.point = point._replace(gradient=point.gradient[index])
        objectors = Screen(self.columns.part).objectors(narrow, used)
        self.columns.keep((used | objectors(0.5 * solution.lam, idle // 5)).nonzero()[0])

    @cached
    def _least_room(self) -> int:
        """A round should cost about as much as the pass over all columns that follows it."""
        model = self._model
        balanced = min(model.design.entries**0.5 / 30, (3 * model.p) ** 0.5)
        return int(max(_FIRST_SIZE, min(max(balanced, model.p // 400), model.n / 5)))

    @cached
    def _feasible_support(self) -> Array:
        return existence.feasible_support(self._model, self._run)
