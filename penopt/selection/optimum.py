"""The global optimum of a criterion over λ: score a grid, grow it, and refine its best dips."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from penopt.analysis.fit_analysis import require_convex, require_rows
from penopt.analysis.fit_face import require_faces
from penopt.analysis.knots import has_knots
from penopt.analysis.methods import Methods, Options
from penopt.analysis.sensitivity import require_smooth
from penopt.base.arrays import Array
from penopt.base.errors import InputError, NotConvergedError, UnboundedError
from penopt.model.principal_axes import ridge_roots
from penopt.model.records import Form
from penopt.selection.choice import Selection
from penopt.selection.criteria import Scored, read_criterion
from penopt.selection.traces import PathTrace, RidgeTrace

_STEP = math.log(10) / 20  # of the default grid, in log λ
_FINEST_STEP, _DIPS = 3e-3, 3  # how far, and how many, local optima are refined
_COSTLY_STEP, _COSTLY_FINEST_STEP = 2 * _STEP, 0.06  # where each value takes a factorization
_SUBDIVISIONS = 4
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
    methods.data.require_unchanged()
    score, trace = read_criterion(criterion, model, noise_variance), None
    if ridge_roots(model) and (given is None or all(0 < lam < math.inf for lam in given.value)):
        trace = RidgeTrace(model)
    costly = criterion == "alo" and trace is None
    # Leaving a row out raises the shares of the others, as a smaller λ would.
    shrink = 1 - np.sum((model.design.shares + np.zeros(model.n)) ** 2) * costly
    search = _Search(trace or PathTrace(methods, options, shrink), score, criterion == "lcurve")

    # Between two knots df is constant and RSS falls with λ, so these criteria are least at a knot.
    at_knots = criterion in ("aic", "bic") or (criterion == "gcv" and model.n > model.p + 1)
    if at_knots and has_knots(model):
        knots = np.array(methods.knots())
        grid = knots if given is None else given.value
        search.add(np.append(grid, knots[(grid.min() <= knots) & (knots <= grid.max())]))
    else:
        grid = search.grown(_COSTLY_STEP if costly else _STEP) if given is None else given.value
        search.add(grid)
        for dip in search.dips()[: 1 if costly else _DIPS]:
            search.refine(dip, _COSTLY_FINEST_STEP if costly else _FINEST_STEP)
    lam, end = search.best()
    grid = np.union1d(grid, lam)[::-1] if given is None else grid
    (value, loss, _), caveat = search.found[lam], None
    if end:
        caveat = f"There is no interior optimum: the score is best at the {end} lam that was tried."
    if criterion == "lcurve" and value < _LEAST_CORNER:
        caveat = f"The L-curve has no real corner: its greatest curvature is only {value:.2g}."
    columns = np.array([search.found[each] for each in grid.tolist()]).T
    best = methods.solve(Form("lam", lam), options)
    return Selection(criterion, best, value, loss, not end, caveat, grid, *columns)


class _Search:
    """Scores each λ once. ``found`` holds its score, the excess loss and Ω."""

    def __init__(
        self, trace: RidgeTrace | PathTrace, score: Callable[[Scored], float], maximize: bool
    ) -> None:
        self._trace, self._score, self._sign = trace, score, -1 if maximize else 1
        self.found: dict[float, tuple[float, float, float]] = {}

    def add(self, lams: Array) -> None:
        if not (new := sorted(set(lams.tolist()) - self.found.keys(), reverse=True)):
            return
        for lam, fit in zip(new, self._trace.fits(np.array(new)), strict=True):
            with np.errstate(all="ignore"):  # a score that does not exist is never chosen
                self.found[lam] = float(self._score(fit)), fit.excess, fit.penalty

    def grown(self, step: float) -> Array:
        """Score the default grid, and more of it while the best value is at an end."""
        top, bottom, highest, lowest = self._trace.span()
        self.add(_spaced(top, bottom, step))
        with contextlib.suppress(NotConvergedError, UnboundedError):  # the end is then reported
            for _ in range(_MOST_ROUNDS):
                if (end := self.best()[1]) == "largest":
                    self.add(_spaced(top, top := min(top * _GROWTH, highest), step))
                elif end == "smallest":
                    self.add(_spaced(bottom, bottom := max(bottom / _GROWTH, lowest), step))
        return self._curve()[0]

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

    def dips(self) -> list[float]:
        """Return the local optima, best first."""
        lams, errors = self._curve(positive=True)
        padded = np.pad(errors, 1, constant_values=math.inf)
        local = np.flatnonzero((errors < padded[:-2]) & (errors <= padded[2:]))
        return lams[local[errors[local].argsort()]].tolist()

    def refine(self, lam: float, finest: float) -> None:
        """Subdivide the grid around a local optimum, then try the vertex of a quartic."""
        while True:
            lams, errors = self._curve(positive=True)
            k = int(np.argmax(lams == lam))
            near = lams[max(k - 1, 0) : k + 2]
            if np.log(near[:-1] / near[1:]).max(initial=0.0) <= finest:
                break
            self.add(
                finer := np.geomspace(near, lam, _SUBDIVISIONS, endpoint=False)[
                    :, near != lam
                ].ravel()
            )
            lam = min([lam, *finer.tolist()], key=self._error)
        around = slice(k - 2, k + 3)
        if 2 <= k < len(lams) - 2 and np.isfinite(errors[around]).all():
            quartic = np.polynomial.Polynomial.fit(
                np.log(lams[around] / lam), errors[around] - errors[k], 4
            )
            vertex = min(quartic.deriv().roots().real, key=abs, default=0.0)
            if abs(vertex) < finest:
                self.add(np.array([lam * math.exp(vertex)]))

    def _error(self, lam: float) -> float:
        score = self.found[lam][0]
        return self._sign * score if math.isfinite(score) else math.inf

    def _curve(self, positive: bool = False) -> tuple[Array, Array]:
        """Return the values of λ in falling order, and their scores with lower as better."""
        lams = [
            lam for lam in sorted(self.found, reverse=True) if 0 < lam < math.inf or not positive
        ]
        return np.array(lams), np.array([self._error(lam) for lam in lams])


def _spaced(first: float, last: float, step: float) -> Array:
    return np.geomspace(first, last, math.ceil(abs(math.log(last / first)) / step) + 1)
