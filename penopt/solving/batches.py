"""Many values of λ at once, for the lasso and ridge: one matrix product certifies a batch."""

import contextlib
import math
from dataclasses import replace

import numpy as np

from penopt.base.arrays import Array, Values, pick
from penopt.base.errors import NotConvergedError
from penopt.base.immutable import cached
from penopt.certify import scaling
from penopt.certify.certificate import Certificate, verdict
from penopt.model.model import Model
from penopt.model.records import Bound, Form, Measured, Point, Solution
from penopt.native import homotopy, ridge
from penopt.native.lanczos import Lanczos
from penopt.solving import ends, routes
from penopt.solving.solver import Solver

_LARGEST_BATCH = 100_000  # numbers in each array of a batch, unless X itself is far larger
_SMALLEST_SCREENED = 250
# With this many rows for each column, a path that falls this far takes in most of the columns.
_TALL, _FILLING = 4, 0.005


class Batches:
    """Advances along the path of one solver, several values of λ at a time."""

    def __init__(self, solver: Solver) -> None:
        self._solver, self._model, self._columns = solver, solver.model, solver.working_set
        lasso = routes.is_lasso_ball(self._columns.sample(), Form("r", 1.0))
        self.apply = (
            solver.asked is None
            and not solver.model.by_products
            and (lasso or solver.model.is_ridge)
        )
        general = ridge.is_general(solver.model) and ridge.applies(solver.model)
        self._decomposed = solver.asked is None and general
        self._trend: Values = 0.0  # the gradient's latest derivative in λ
        self._lanczos: Lanczos | None = None

    def origin(self, lam: float) -> Solution:
        """Return the lasso's solution of least Ω, at ``lam`` or at lam_max if that is larger."""
        model = self._model
        if model.null_space.size:
            null = self._solver.solve(Form("lam", math.inf))
            return null.changed(lam=max(null.lam, lam))
        start = model.start()
        start.lam = max(float(model.penalty.dual_norm(model.evaluate(start).gradient)), lam)
        return start

    def single(self, form: Form, previous: Solution | None) -> Solution:
        """Solve at one strength. General-form ridge shares a decomposition, but no certificate."""
        if self._decomposed and form.kind == "lam" and 0 < form.value < math.inf:
            with contextlib.suppress(NotConvergedError):
                solution = self._solver.penalized(form.value, previous, routes.SVD)
                return ends.nearby_end(self._solver, form, solution) or solution
        return self._solver.solve(form, previous)

    def advance(self, lams: Array, previous: Solution) -> Solution | None:
        """Return certified solutions at the first few of the decreasing ``lams``, as a stack.

        ``previous`` is the solution at a larger λ. None means that not even the first was proved.
        """
        model, least = self._model, lams[-1]
        lams = lams[: max(8, max(_LARGEST_BATCH, model.design.entries // 4) // (model.n + model.p))]
        with np.errstate(all="ignore"):
            try:
                if model.is_ridge:
                    return self._proved(self._ridge(lams, least))
                fills = model.n > _TALL * model.p and least < _FILLING * previous.lam
                whole = (
                    model.p <= _SMALLEST_SCREENED or model.has_gram or fills and model.suits_gram
                )
                if self._columns.applies and not whole:
                    return self._screened(lams, previous)
                stack = self._walk(model, slice(None), lams, previous)
                return stack and self._proved(stack)
            except np.linalg.LinAlgError:
                return None

    def _ridge(self, lams: Array, least: float) -> Solution:
        if ridge.applies(self._model):
            coef = ridge.Spectrum.of(self._model, lams[-1]).coef(lams)
            return Solution(coef, lam=lams, route="svd", stable=True)
        self._lanczos = self._lanczos or Lanczos(self._model, least, self._solver.run)
        return Solution(self._lanczos.coef(lams), lam=lams, route="lanczos", stable=True)

    def _screened(self, lams: Array, previous: Solution) -> Solution | None:
        """Take in the columns due to enter first, and go as far as those should last."""
        model, columns, l1 = self._model, self._columns, self._weights
        levels = self._entry_levels(previous)
        support = int(np.count_nonzero(levels == np.inf))
        room = 100 + support // 3
        ranked = np.argpartition(-levels, last := min(support + room, model.p - 1))
        lams = lams[: max(8, np.count_nonzero(lams >= 0.75 * levels[ranked[last]]))]
        wanted = np.zeros(model.p, dtype=bool)
        wanted[ranked[:last]] = levels[ranked[:last]] >= 0.8 * lams[-1]
        wanted |= levels == np.inf
        if np.count_nonzero(~wanted[columns.index]) > 100:
            columns.keep(wanted[columns.index].nonzero()[0])
        columns.include(wanted.nonzero()[0] if wanted.any() else ranked[:1])
        for _ in range(4):
            part, index = columns.part, columns.index
            if part is None or (stack := self._walk(part, index, lams, previous)) is None:
                return None
            wide = columns.widen(stack)
            gradients = model.evaluate(wide).gradient
            evidence = scaling.on_columns(model, part, index, wide, self._solver.run)
            if (proved := self._accepted(wide, *evidence)) is not None:
                self._note_trend(previous, gradients, stack.lam, len(proved.lam))
                return proved
            excess = np.abs(gradients)
            excess[:, index] = 0.0
            if not (missing := (excess > stack.lam[:, None] * l1).any(axis=0).nonzero()[0]).size:
                break
            columns.include(missing[np.argsort(-excess[-1, missing] / l1[missing])[:room]])
        return None

    def _entry_levels(self, previous: Solution) -> Array:
        """Forecast the λ at which each column enters; it is infinite for those in use."""
        trend, l1 = 0.9 * self._trend, self._weights  # damped, since each knot bends the path
        at_zero = self._model.evaluate(previous).gradient - previous.lam * trend
        levels = np.abs(at_zero) / np.maximum(l1 - np.sign(at_zero) * trend, 1e-3 * l1)
        levels[(previous.coef != 0) | (l1 == 0)] = np.inf
        return levels

    def _note_trend(self, previous: Solution, gradients: Array, lams: Array, proved: int) -> None:
        """Look ahead where the batch was cut short, and otherwise back."""
        other, lam = gradients[-1], lams[-1]
        if proved == len(lams):
            other, lam = self._model.evaluate(previous).gradient, previous.lam
            if proved > 3:
                other, lam = gradients[-4], lams[-4]
        if lam != lams[proved - 1]:
            self._trend = (other - gradients[proved - 1]) / (lam - lams[proved - 1])

    def _walk(
        self, part: Model, index: Array | slice, lams: Array, previous: Solution
    ) -> Solution | None:
        if not part.suits_gram:
            return None
        descent, start = -self._model.evaluate(previous).gradient[index], previous.coef[index]
        coef = homotopy.walk(
            part.gram, descent, self._weights[index], start, previous.lam, lams, self._solver.run
        )
        # At a knot the entering coefficient is only rounding.
        coef *= np.abs(coef) > 1e-12 * part.scales.response / part.spreads
        stack = Solution(coef, lam=lams[: len(coef)], route="homotopy", stable=True)
        return stack if len(coef) else None

    def _proved(self, stack: Solution) -> Solution | None:
        return self._accepted(stack, *scaling.whole(self._model, stack, self._solver.run))

    def _accepted(self, stack: Solution, measured: Measured, bound: Bound) -> Solution | None:
        """Keep the rows of a stack up to the first that the certificate rejects."""
        proof = verdict(self._model, Form("lam", stack.lam), measured, bound, self._solver.run.tol)
        if np.count_nonzero(proof.ok) == len(proof.ok):
            stack.certificate = proof
            return stack
        kept = slice(int(proof.ok.argmin()))
        if not kept.stop:
            return None
        proof = Certificate(*(pick(values, kept) for values in vars(proof).values()))
        point = Point(*(values[kept] for values in self._model.evaluate(stack)[:4]))
        return replace(
            stack, coef=stack.coef[kept], lam=stack.lam[kept], point=point, certificate=proof
        )

    @cached
    def _weights(self) -> Array:
        weights = self._model.penalty.l1_l2()
        assert weights is not None
        return weights[0] + np.zeros(self._model.p)


def last_of(stack: Solution) -> Solution:
    assert stack.point is not None
    point = Point(*(values[-1] for values in stack.point[:4]))
    return Solution(stack.coef[-1], lam=float(stack.lam[-1]), point=point)
