"""Follow stationary points from the null fit down in λ, each from the one before."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Values, column
from penopt.base.errors import InputError, NotConvergedError, UnboundedError
from penopt.base.immutable import cached
from penopt.base.progress import with_progress
from penopt.model.records import Form, Solution
from penopt.native.quadratic import Quadratic
from penopt.nonconvex.descent import Descent, minimize
from penopt.nonconvex.shapes import Proximal, Separable, Shape
from penopt.nonconvex.stationarity import judge
from penopt.penalties import Custom, Lasso
from penopt.penalties.elastic_net import L1L2
from penopt.penalties.folded import FoldedConcave
from penopt.solving import Solver, existence, path

_ROUTE = "proximal descent"
_TALL_DEPTH, _WIDE_DEPTH = 1e-3, 0.05  # the least λ of a default grid, as a share of the largest
_RUNGS, _MOST_RUNGS = 100, 300  # values of λ on the way down: within that depth, and in all
_DOUBLINGS = 100  # to either side of the lasso's lam_max, in search of another penalty's
_FLAT_ROW = 1e-7  # the curvature of a row whose prediction may be running off


class Continuation:
    """Tikhonov solutions of one model with a smooth loss, within one run."""

    def __init__(self, engine: Solver, penalty: Any, factor: float) -> None:
        self.model, self.run, self.penalty, self.factor = engine.model, engine.run, penalty, factor
        self._descent = Descent(self.model, self.run)
        weights = (penalty.l1, penalty.l2) if isinstance(penalty, FoldedConcave) else (1.0, 0.0)
        self.tangent = engine.about(self.model.replaced(penalty=factor * L1L2(*weights)))  # at 0

    def grid(self, size: int) -> Array:
        depth = _TALL_DEPTH if self.model.n > self.model.p else _WIDE_DEPTH
        return self._top * depth ** (np.arange(size) / max(size - 1, 1))

    def trace(self, lams: list[float], truncate: bool = False) -> list[Solution]:
        """Solve at descending λ; with ``truncate``, only until the data are separated."""
        model, solved = self.model, dict[float, Solution]()
        asked = {lam for lam in lams if 0 < lam < math.inf}
        tall = model.loss.quadratic and model.p <= model.n and model.suits_gram
        follow = (
            self._on_gram if tall and isinstance(self.penalty, FoldedConcave) else self._on_data
        )
        try:
            for solution in follow(self._steps(asked), asked) if asked else ():
                solved[solution.lam] = solution
        except UnboundedError:
            if not (truncate and solved):
                raise
            return list(solved.values())
        return [solved.get(lam) or self._end(lam) for lam in lams]

    def solve(self, lam: float, start: Solution) -> Solution:
        """Return a verified stationary point that is no worse than the start."""
        shape = self._shape(lam)
        solution = self._descent.solve(
            shape, Solution(start.coef, start.intercept, point=start.point)
        )
        solution.lam, solution.route = lam, _ROUTE
        self._require_minimizer(shape, solution)
        return self.verified(solution, shape)

    def verified(self, solution: Solution, shape: Shape | None = None) -> Solution:
        shape = shape or self._shape(solution.lam)
        (solution.certificate,) = judge(self.model, shape, solution, self.run.tol)
        if not solution.certificate:
            raise NotConvergedError(
                f"No stationary point was found at lam = {solution.lam:.10g}: the KKT residual is "
                f"{solution.certificate.kkt:.1e}. Raise tol or lam, or use standardize=True."
            )
        return solution

    def _on_data(self, steps: list[float], asked: set[float]) -> Iterator[Solution]:
        latest = self.tangent.solve(Form("lam", math.inf))
        for lam in with_progress(steps, len(steps), "path"):
            latest = self.solve(lam, latest)
            if lam in asked:  # a long path need not keep n + p more numbers for each solution
                yield replace(latest, point=None)

    def _on_gram(self, steps: list[float], asked: set[float]) -> Iterator[Solution]:
        """Take every step on one Gram matrix, and then judge all the fits in one pass."""
        quadratic, rows = Quadratic.of(self.model), []
        coef = self.tangent.solve(Form("lam", math.inf)).coef
        trend, above = np.zeros(len(coef)), 2 * steps[0]
        for lam in with_progress(steps, len(steps), "path"):
            # Between knots the solution is affine in λ, so a straight line often spares the solve.
            before, guess = coef, coef + (lam - above) * trend
            start = coef if np.count_nonzero(guess * coef < 0) else guess
            coef = minimize(quadratic, self._shape(lam), start, self.run)
            same_signs = not np.count_nonzero(np.sign(coef) != np.sign(before))
            trend, above = (coef - before) * (same_signs / (lam - above)), lam
            if lam in asked:
                rows.append(coef)
        lams = sorted(asked, reverse=True)
        stack = Solution(np.array(rows), lam=np.array(lams))
        verdicts = judge(self.model, self._shape(column(stack.lam)), stack, self.run.tol)
        for coef, lam, verdict in zip(rows, lams, verdicts, strict=True):
            solution = Solution(coef, lam=lam, route=_ROUTE, certificate=verdict)
            yield solution if verdict else self.solve(lam, solution)

    def _steps(self, asked: set[float]) -> list[float]:
        """Fill each wide gap between the λ asked for with values of the default grid."""
        rungs = self.grid(_RUNGS)
        ratio = rungs[1] / rungs[0]
        rungs = np.append(rungs, rungs[-1] * ratio ** np.arange(1, _MOST_RUNGS - _RUNGS))
        steps, lams = set(asked), sorted(asked, reverse=True)
        for above, lam in zip([rungs[0], *lams], lams, strict=False):
            if lam < above * ratio**1.5:
                steps.update(rungs[(lam < rungs) & (rungs < above)].tolist())
        return sorted(steps, reverse=True)

    def _shape(self, lam: Values) -> Shape:
        if isinstance(self.penalty, Custom):
            return Proximal(self.penalty, self.factor, lam, self.model.steps.min())
        return Separable(self.penalty, self.factor, lam)

    @cached
    def _top(self) -> float:
        """lam_max, or for a `Custom` a λ near the least at which a proximal step stays at 0."""
        top = float(path.default_grid(self.tangent, 1, whole_spectrum=False)[0])
        shape = self._shape(top)
        if isinstance(shape, Separable):
            return top
        v = -shape.length * self.model.evaluate(self.model.start()).gradient
        shares = 2.0 ** np.arange(-_DOUBLINGS, _DOUBLINGS)
        return top * next((c for c in shares if v.any() and not shape.prox(v, c).any()), 1.0)

    def _end(self, lam: float) -> Solution:
        """Answer at λ = 0 or ∞, where the problem is convex."""
        if lam and isinstance(self.penalty, Custom):
            raise InputError(f"Where {self.penalty!r} is least is not known. Give a finite lam.")
        end = self.tangent.solve(Form("lam", lam))
        r = self.penalty.value(end.coef, *[lam] * isinstance(self.penalty, FoldedConcave))
        return replace(end, lam=lam, certificate=replace(end.certificate, r=self.factor * r))

    def _require_minimizer(self, shape: Shape, solution: Solution) -> None:
        """Raise if columns on which the term is flat separate the data: L then falls for ever."""
        model, coef = self.model, solution.coef
        if model.loss.escape_directions(model.y) is None:
            return
        if np.min(model.loss.curvature(model.y, model.evaluate(solution).eta, 1.0)) > _FLAT_ROW:
            return
        value, support = shape.value(coef), coef.nonzero()[0]
        doubled = (coef * (1 + (np.arange(model.p) == j)) for j in support)
        if (flat := support[[shape.value(each) <= value for each in doubled]]).size:
            part = model.replaced(design=model.design.take(flat), penalty=Lasso())
            try:
                existence.require_no_escape(part, Solution(coef[flat]), self.run)
            except UnboundedError:
                raise UnboundedError(
                    f"No minimizer exists at lam = {solution.lam:.10g}: {flat.size} columns "
                    f"separate the data, and {model.penalty!r} does not grow with their "
                    "coefficients. Raise lam, or add a ridge term."
                ) from None
