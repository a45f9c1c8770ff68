"""The methods of a problem with Ω = c·L0."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np

from penopt.analysis.crosscheck import Report
from penopt.analysis.methods import Methods, Options
from penopt.base.arrays import EPS, Array
from penopt.base.errors import InfeasibleError, InputError, NotConvergedError
from penopt.base.run import OutOfTime, Run
from penopt.base.tolerances import TIE, WORST_GAP
from penopt.certify.certificate import Certificate
from penopt.model.coordinates import Coordinates
from penopt.model.data import Data
from penopt.model.records import Form, Solution
from penopt.nonconvex.comparison import compare
from penopt.nonconvex.confirmation import Refit, confirmed, lowered, measure, refit
from penopt.nonconvex.search import Search, TooLarge, Unresolved, largest_size
from penopt.nonconvex.subsets import Columns
from penopt.results.assembly import assemble
from penopt.results.fit import Fit
from penopt.results.interval import Interval
from penopt.results.path import Path

_QUICK_FACTORIZATION = 3e9  # n·p·min(n, p)
_MOST_SHORTENED = 20  # dependent columns among which the smallest exact fit is always sought
_GRID_DEPTH = 1e-4
_CHECKED_SIZES = 8


class SearchTimedOut(NotConvergedError):
    """Carries the best ``fit``, and a ``lower_bound`` on the objective of its form."""

    def __init__(self, message: str, fit: Any = None, lower_bound: float = 0.0) -> None:
        super().__init__(message, fit)
        self.lower_bound = lower_bound


class SubsetMethods(Methods):
    """Best subsets by branch and bound. The searches count columns; ``factor`` is c."""

    def __init__(self, data: Data, coordinates: Coordinates, factor: float) -> None:
        super().__init__(data, coordinates)
        self.factor = factor

    def solve(self, form: Form, options: Options) -> Fit:
        with self._search(options, [form]) as search:
            solution = self._solution(search, form)
        return self._result(
            form, solution, lam=lambda: self._least_lam(form, self._size(solution)),
            unique=lambda: self._unique(search, form, solution),
        )  # fmt: skip

    def path(self, forms: Form | None, size: int, options: Options) -> Path:
        forms = forms or self._radii(min(size - 1, self._columns.rank))
        with self._search(options, each := forms.each()) as search:
            solutions = [self._solution(search, form) for form in each]
            if forms.kind != "lam":
                sizes = list(map(self._size, solutions))
                with suppress(TooLarge, OutOfTime, Unresolved):
                    search.settle([Form("r", k) for k in range(max(sizes) + 1)])
                    search.settle_above(sorted(set(sizes)))
                    for solution, k in zip(solutions, sizes, strict=True):
                        solution.lam = self._lower_end(search.hull(k))
        return assemble(self.coordinates, forms, solutions, self.data.schema)

    def grid(self, size: int, options: Options) -> Array:
        with self._search(options) as search:
            top = search.multipliers(0).lo / self.factor
        return np.geomspace(1.0, _GRID_DEPTH, size) * (top or 1.0)

    def knots(self) -> Any:
        raise InputError("Only the lasso has knots. With L0(), path() lists every best subset.")

    def lam_max(self) -> float:
        return self.lam_for(0.0).lo

    def r_max(self) -> float:
        form = Form("lam", 0.0)
        with self._search() as search:
            search.settle([form])
            return self.factor * search.size(form)

    def lam_for(self, r: float, options: Options | None = None) -> Interval:
        with self._search(options, [Form("r", r)]) as search:
            return self._multipliers(search, r)

    def r_for(self, lam: float) -> Interval:
        if lam == 0:
            return Interval(self.r_max(), math.inf)
        sides = [Form("lam", lam * (1 + shift)) for shift in (10 * TIE, -10 * TIE)]
        with self._search(forms=sides) as search:
            return Interval(*(self.factor * search.size(self._counted(form)) for form in sides))

    def cross_check(self, forms: list[Form] | None, options: Options, prove: bool) -> Report:
        if prove:
            raise InputError(
                "L0() is not convex, and proofs need a convex penalty. Drop prove=True."
            )
        radii = self._radii(min(_CHECKED_SIZES, self._columns.rank)).each()
        forms = forms or radii[1:] or radii
        return compare(self, forms, options.tol, Options(time_limit=options.time_limit))

    def certify(self, form: Form, coef: Array, intercept: float, tol: float) -> Certificate:
        model, best = self.model, self.solve(form, Options())
        kept = intercept * model.intercept
        _, loss, kkt = measure(model, self.coordinates.from_data(coef, kept))
        value, used = float(model.penalty.value(coef)), int(np.count_nonzero(coef))
        violation = abs(intercept - kept) / model.scales.response
        if form.kind == "delta":
            violation = max(violation, self._overshoot(form, loss))
        elif form.kind == "r" or form.value == math.inf:
            allowed = self._counted(form).value if form.kind == "r" else 0.0
            violation = max(violation, (used - allowed) / max(used, 1))
        objective = form.objective(loss, value)
        gap = max(self._gap(form, objective, best.lower_bound), best.gap)
        stationary = kkt <= 0.1 * math.sqrt(tol) or form.kind == "delta"
        ok = gap <= tol + best.gap and stationary and violation <= tol
        return Certificate(bool(ok), gap, kkt, violation, loss, value, objective, best.lower_bound)

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.model)

    def _radii(self, largest: int) -> Form:
        return Form("r", self.factor * np.arange(largest + 1.0))

    def _counted(self, form: Form) -> Form:
        """Restate a form for Ω = the number of columns."""
        if form == Form("lam", 0.0):  # any minimizer will do; the sparsest can be out of reach
            return Form("r", math.inf)
        if form.kind == "r":
            return Form("r", np.floor(form.value / self.factor * (1 + 4 * EPS)))
        return Form("lam", form.value * self.factor) if form.kind == "lam" else form

    @contextmanager
    def _search(
        self, options: Options | None = None, forms: list[Form] | None = None
    ) -> Iterator[Search]:
        """Settle the forms, and restate a time-out in the caller's terms."""
        solver, tol, time_limit = options or Options()
        if str(solver).lower() != "auto":
            raise InputError(
                f'L0() is solved by branch and bound: use solver="auto", not {solver!r}.'
            )
        run, forms = Run(tol, time_limit), forms or []
        self.data.require_unchanged()
        for form in forms:
            self._require_reachable(form, run)
        search = Search(self._columns, run)
        try:
            if forms:
                search.settle([self._counted(form) for form in forms])
                self._shorten(search)
            yield search
        except OutOfTime:
            raise self._timed_out(search, forms) from None

    def _require_reachable(self, form: Form, run: Run) -> None:
        n, p = self.model.n, self.model.p
        if form.kind == "r":
            if form.value < 0:
                raise InfeasibleError(f"No subset has {form}: the penalty is at least 0.")
            slow = n * p * min(n, p) > _QUICK_FACTORIZATION and run.time_limit == math.inf
            if slow and largest_size(p) < self._counted(form).value < min(n, p):
                raise TooLarge(p)
        elif form.kind == "delta" and form.value < self._lowered(least := self._columns.rest):
            raise InfeasibleError(f"No subset reaches {form}: the least loss is {least:.10g}.")

    def _lowered(self, objective: float) -> float:
        """Turn a bound from the search's arithmetic into one that holds for every subset."""
        columns = self._columns
        resolved = columns.unresolved_size == math.inf
        return lowered(objective, columns.uncertainties(columns.rank)[-1]) if resolved else 0.0

    def _shorten(self, search: Search) -> None:
        """Of the subsets that attain the least loss find the smallest, where that is cheap."""
        columns = self._columns
        cheap = columns.rank == columns.count or columns.count <= _MOST_SHORTENED
        if cheap and columns.is_least(search.losses[-1]):
            search.settle([Form("lam", 0.0)])

    def _solution(self, search: Search, form: Form) -> Solution:
        found, bound = confirmed(self.model, search, self._counted(form))
        solution = self._certified(
            form, found, bound * self.factor if form.kind == "delta" else bound
        )
        proof = solution.certificate
        if proof.gap > max(search.run.tol, WORST_GAP) or proof.infeasibility > search.run.tol:
            raise NotConvergedError(
                f"The best subset at {form} is too ill-conditioned to confirm ({proof.measures}). "
                "Drop nearly dependent columns; the error's .fit is that subset.",
                self._result(form, solution, lam=math.nan, unique=None, is_global=False),
            )
        return solution

    def _certified(self, form: Form, found: Refit, bound: float) -> Solution:
        value = self.factor * len(found.support)
        objective, violation = form.objective(found.loss, value), 0.0
        if form.kind == "delta":
            violation = self._overshoot(form, found.loss)
        else:  # the sum with λ·Ω has been rounded
            bound *= 1 - 4 * EPS
        bound = float(min(bound, objective))
        gap = self._gap(form, objective, bound) + (form.kind != "delta") * self._columns.error
        found.solution.certificate = Certificate(
            True, gap, found.kkt, violation, found.loss, value, objective, bound
        )
        return found.solution

    def _gap(self, form: Form, objective: float, bound: float) -> float:
        least = self.factor if form.kind == "delta" else self.model.nearly_exact_loss
        return (objective - bound) / max(objective, least)

    def _overshoot(self, form: Form, loss: float) -> float:
        """Return by what share a loss passes δ, beyond what counts as an exact fit."""
        excess = max(loss - form.value - self._columns.rounding(0.0), 0.0)
        return float(excess / max(form.value, self.model.nearly_exact_loss))

    def _size(self, solution: Solution) -> int:
        return round(solution.certificate.r / self.factor)

    def _timed_out(self, search: Search, forms: list[Form]) -> NotConvergedError:
        message = f"The search did not finish within time_limit = {search.run.time_limit:g} s."
        if len(forms) != 1:
            return NotConvergedError(f"{message} Allow more time, or ask for smaller subsets.")
        form, columns = forms[0], self._columns
        size = search.size(self._counted(form))
        price = form.value * self.factor if form.kind == "lam" and form.value < math.inf else 0.0
        bound = self._lowered(min(search.unexplored + price, search.losses[size] + price * size))
        if form.kind == "delta":
            bound = self.factor * (self._lowered(columns.total) > form.value)
        found = refit(self.model, columns, search.best.supports[size])
        proof = (solution := self._certified(form, found, bound)).certificate
        return SearchTimedOut(
            f"{message} The best objective found is {proof.objective:.8g}, and none is below "
            f"{proof.lower_bound:.8g}. Allow more time, or use the error's .fit and .lower_bound.",
            self._result(form, solution, lam=math.nan, unique=None, is_global=False),
            proof.lower_bound,
        )

    def _multipliers(self, search: Search, r: float) -> Interval:
        size = search.size(self._counted(Form("r", r)))
        if r > self.factor * size * (1 + 4 * EPS):  # a slack bound has no multiplier but 0
            attained = self._columns.is_least(search.losses[size])
            return Interval(0.0, 0.0) if attained else Interval.nothing()
        return Interval(*(end / self.factor for end in search.multipliers(size)))

    def _lower_end(self, interval: Interval) -> float:
        return math.nan if interval.empty else interval.lo / self.factor

    def _least_lam(self, form: Form, size: int) -> float:
        try:
            with self._search() as search:
                return self._lower_end(search.multipliers(size))
        except (TooLarge, Unresolved):
            return form.value if form.kind == "lam" else math.nan

    def _unique(self, solved: Search, form: Form, solution: Solution) -> bool | None:
        columns, counted = self._columns, self._counted(form)
        size = solved.size(counted)
        support, loss = list(solved.best.supports[size]), solved.losses[size]
        replaced = set(np.flatnonzero(solution.coef)) != set(columns.kept[support])
        if replaced or columns.unresolved_size < math.inf:
            return None
        if columns.repeated[support].any():
            return False
        if form.kind == "delta" and size and loss < form.value - columns.rounding(loss):
            return False  # the coefficients have room to move
        if counted.kind == "r" and size < counted.value:
            return columns.rank == self.model.p
        if size == 0 and (form.kind != "lam" or form.value == math.inf):
            return True
        search = solved.restarted()
        try:
            return not search.has_rival(counted if form.kind == "lam" else Form("r", size))
        except TooLarge:
            return None
