"""The global optimum of a criterion over λ: score a grid, grow it, and refine its best dips."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from penopt.analysis.fit_analysis import require_convex, require_rows
from penopt.analysis.fit_face import require_faces
from penopt.analysis.knots import has_knots, lasso_knots
from penopt.analysis.methods import Methods, Options
from penopt.analysis.sensitivity import require_smooth
from penopt.base.arrays import Array
from penopt.base.errors import InputError, NotConvergedError, UnboundedError
from penopt.model.principal_axes import ridge_roots
from penopt.model.records import Form
from penopt.selection.choice import Selection
from penopt.selection.criteria import Scored, read_criterion
from penopt.selection.traces import PathTrace, RidgeTrace
from penopt.solving import Solver

# The grid's step in log λ, the step to which it is refined, and how many local optima are.
_FINE = math.log(10) / 20, 3e-3, 3
_COSTLY = math.log(10) / 10, 0.12, 1  # ALO needs a factorization for each value, and is jagged
# Every few values, ALO's descent ends if it is this many times its least, at this df over n.
_STRETCH, _RISEN, _CROWDED = 2, 1.05, 0.2
_INTERPOLATING = 0.8  # df over n
_GROWTH, _MOST_ROUNDS = 100.0, 3  # the factor by which an end moves, and how often
_TIE = 1e-9  # a relative difference of scores that may be rounding
_LEAST_CORNER = 1.0  # a curvature; at it the L-curve turns within about a factor e in each norm


def select(
    methods: Methods, criterion: Any, given: Form | None, noise_variance: Any, options: Options
) -> Selection:
    model = methods.model
    require_convex(methods.coordinates)
    require_rows(methods.coordinates)
    require_smooth(model)
    require_faces(model)
    with methods._solver(options) as solver:
        search = _Search(solver, criterion, read_criterion(criterion, model, noise_variance), given)
        grid = search.run()
        lam, end = search.best()
        form = Form("lam", lam)
        best = methods._fit(form, solver.solve(form, search.path.start(lam)), options.tol)
    grid = np.union1d(grid, lam)[::-1] if given is None else grid
    point, columns = search.found[lam], np.array([search.found[each] for each in grid.tolist()]).T
    return Selection(
        criterion, best, point.score, point.loss, not end, search.caveat(), grid, *columns
    )


class _Point(NamedTuple):
    score: float
    loss: float
    r: float
    df: float


class _Search:
    """Scores each λ once."""

    def __init__(
        self, solver: Solver, criterion: str, score: Callable[[Scored], float], given: Form | None
    ) -> None:
        self._solver, self._criterion, self._score = solver, criterion, score
        self._given, model = None if given is None else given.value, solver.model
        closed = ridge_roots(model) and (
            given is None or all(0 < v < math.inf for v in given.value)
        )
        self._costly = criterion == "alo" and not closed
        # Leaving a row out raises the shares of the others, as a smaller λ would.
        shrink = 1 - np.sum((model.design.shares + np.zeros(model.n)) ** 2) * self._costly
        self.path = PathTrace(solver, shrink)
        self._trace: RidgeTrace | PathTrace = RidgeTrace(model) if closed else self.path
        self.found: dict[float, _Point] = {}

    def run(self) -> Array:
        """Score a grid and what lies between its points; return the grid."""
        model, grid, name = self._solver.model, self._given, self._criterion
        # Between two knots df is constant and RSS falls with λ, so these are least at a knot.
        if has_knots(model) and (name in ("aic", "bic") or name == "gcv" and model.n > model.p + 1):
            knots = np.array(lasso_knots(self._solver))
            grid = knots if grid is None else grid
            self.add(np.append(grid, knots[(grid.min() <= knots) & (knots <= grid.max())]))
            return grid
        step, finest, dips = _COSTLY if self._costly else _FINE
        self.add(grid := self.grown(step) if grid is None else grid)
        for dip in self.dips()[:dips]:
            self.refine(dip, finest)
        return grid

    def add(self, lams: Array) -> None:
        if not (new := sorted(set(lams.tolist()) - self.found.keys(), reverse=True)):
            return
        rows = self._solver.model.n - self._solver.model.levels
        fits: Iterator[Scored] = self._trace.fits(np.array(new))
        for lam, fit in zip(new, fits, strict=True):
            self._solver.run.check_time()
            with np.errstate(all="ignore"):  # a score that does not exist is never chosen
                score = float(self._score(fit))
            self.found[lam] = _Point(score, float(fit.excess), fit.penalty, rows - fit.residual_df)

    def grown(self, step: float) -> Array:
        """Score the default grid, and more of it while the best value is at an end."""
        top, bottom, highest, lowest, unmasked = self._trace.span()
        lams = _spaced(top, bottom, step)
        looks = (
            range(np.count_nonzero(lams >= unmasked), len(lams), _STRETCH) if self._costly else []
        )
        for stretch in np.split(lams, looks):
            self.add(stretch)
            if self._costly and self._overfits(bottom := stretch[-1]):
                break
        for _ in range(_MOST_ROUNDS):
            try:
                if (end := self.best()[1]) == "largest":
                    self.add(_spaced(top, top := min(top * _GROWTH, highest), step))
                elif end == "smallest":
                    self.add(_spaced(bottom, bottom := max(bottom / _GROWTH, lowest), step))
            except (NotConvergedError, UnboundedError):  # the result will say that an end is best
                self._solver.run.check_time()
                break
        return self._curve()[0]

    def _overfits(self, lam: float) -> bool:
        """Tell whether ALO has risen for good, since the columns that enter now fit noise."""
        point, least = self.found[lam], self._curve()[1].min()
        return point.df > _CROWDED * self._solver.model.n and point.score > _RISEN * least

    def best(self) -> tuple[float, str | None]:
        """Return the best λ, and which end of the range is as good, if one is."""
        lams, errors = self._curve()
        if not (scored := np.flatnonzero(errors < math.inf)).size:
            raise InputError(
                "The criterion has no value at any lam that was tried: each fit is constant, or "
                "reproduces some rows exactly. Give other values of lam, or use cross_validate()."
            )
        for end, name in ((scored[0], "largest"), (scored[-1], "smallest")):
            if errors[end] <= errors.min() + _TIE * abs(errors.min()):
                return float(lams[end]), name
        return float(lams[errors.argmin()]), None

    def caveat(self) -> str | None:
        model, name, (lam, end) = self._solver.model, self._criterion, self.best()
        best, few = self.found[lam], (own for own in self.found.values() if 2 * own.df < model.n)
        if name == "lcurve" and best.score < _LEAST_CORNER:
            return f"The L-curve has no real corner: its greatest curvature is {best.score:.2g}."
        if name == "alo" and any(own.score == math.inf for own in few):
            return (
                "Values of lam that fit a row exactly, such as the only row of a level, could not "
                "be scored. Cross-validation can score them."
            )
        if end:
            return f"There is no interior optimum: the score is best at the {end} lam tried."
        if name == "gcv" and best.df > _INTERPOLATING * model.n and self._trace is self.path:
            return "The fit nearly interpolates y, where GCV tends to 0/0. Prefer leave-one-out."
        return None

    def dips(self) -> list[float]:
        """Return the local optima, best first."""
        lams, errors = self._curve(positive=True)
        padded = np.pad(errors, 1, constant_values=math.inf)
        local = np.flatnonzero((errors < padded[:-2]) & (errors <= padded[2:]))
        return lams[local[errors[local].argsort()]].tolist()

    def refine(self, lam: float, finest: float) -> None:
        """Halve the grid's steps around a local optimum, then try the vertex of a quartic."""
        while True:
            lams, errors = self._curve(positive=True)
            k = int(np.argmax(lams == lam))
            near = lams[max(k - 1, 0) : k + 2]
            if np.log(near[:-1] / near[1:]).max(initial=0.0) <= finest:
                break
            self.add(finer := np.sqrt(lam) * np.sqrt(near[near != lam]))
            lam = min([lam, *finer.tolist()], key=self._error)
        around, smooth = slice(k - 2, k + 3), not float(self.found[lam].df).is_integer()
        if smooth and 2 <= k < len(lams) - 2 and np.isfinite(errors[around]).all():
            quartic = np.polynomial.Polynomial.fit(
                np.log(lams[around] / lam), errors[around] - errors[k], 4
            )
            vertex = min(map(float, quartic.deriv().roots().real), key=abs, default=0.0)
            if abs(vertex) < finest:
                self.add(np.array([lam * math.exp(vertex)]))

    def _error(self, lam: float) -> float:
        score = self.found[lam].score * (-1 if self._criterion == "lcurve" else 1)
        return score if math.isfinite(score) else math.inf

    def _curve(self, positive: bool = False) -> tuple[Array, Array]:
        """Return the values of λ in falling order, and their scores with lower as better."""
        lams = [
            lam for lam in sorted(self.found, reverse=True) if 0 < lam < math.inf or not positive
        ]
        return np.array(lams), np.array([self._error(lam) for lam in lams])


def _spaced(first: float, last: float, step: float) -> Array:
    return np.geomspace(first, last, math.ceil(abs(math.log(last / first)) / step) + 1)
