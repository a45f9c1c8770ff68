"""The methods of a problem whose solutions are stationary points."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from penopt.analysis import correspondence
from penopt.analysis.methods import Methods, Options
from penopt.base.arrays import Array
from penopt.base.errors import InputError, NotConvergedError
from penopt.base.progress import with_progress
from penopt.model.coordinates import Coordinates
from penopt.model.data import Data
from penopt.model.records import Form, Solution
from penopt.nonconvex.continuation import Continuation
from penopt.nonconvex.relaxation import Relaxation
from penopt.penalties.folded import FoldedConcave
from penopt.results.assembly import assemble
from penopt.results.fit import Fit
from penopt.results.path import Path


class LocalMethods(Methods):
    """The Tikhonov form, by continuation in λ. Whatever needs global solutions is refused."""

    def __init__(self, data: Data, coordinates: Coordinates, penalty: Any, factor: float) -> None:
        super().__init__(data, coordinates)
        self.penalty, self.factor = penalty, factor

    def solve(self, form: Form, options: Options) -> Fit:
        (solution,) = self._solutions(Form(form.kind, np.array([form.value])), options)
        proved = solution.certificate.guarantee == "global"
        unique = True if proved and 0 < form.value < math.inf else None  # by strong convexity
        return self._result(form, solution, lam=solution.lam, unique=unique, is_global=proved)

    def path(self, forms: Form | None, size: int, options: Options) -> Path:
        kind, values = forms or Form("lam", self.grid(size, options))
        order = np.argsort(-values, kind="stable")
        solutions = self._solutions(Form(kind, values[order]), options, truncate=forms is None)
        forms, order = Form(kind, values[: len(solutions)]), order[: len(solutions)]
        return assemble(self.coordinates, forms, solutions, self.data.schema, order)

    def grid(self, size: int, options: Options) -> Array:
        with self._continuation(options) as continuation:
            return continuation.grid(size)

    def lam_max(self) -> float:
        """Return the least λ at which the null fit is stationary."""
        if not isinstance(self.penalty, FoldedConcave):
            self._refuse()
        with self._continuation(Options()) as continuation:
            return correspondence.lam_max(continuation.tangent)

    def _solutions(self, forms: Form, options: Options, truncate: bool = False) -> list[Solution]:
        if forms.kind != "lam":
            self._refuse_bound()
        if str(options.solver).lower() != "auto":
            raise InputError(f"{self.model.penalty!r} has one solver. Leave solver at 'auto'.")
        with self._continuation(options) as continuation:
            return continuation.trace(forms.value.tolist(), truncate)

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(
            f"{self.model.penalty!r} is not convex and its solutions are local, but this needs "
            "global ones. Use solve(), path() or cross_validate(); L0() is non-convex and exact."
        )

    def _refuse_bound(self, *arguments: Any, **options: Any) -> NoReturn:
        reason = "its solutions are local, so no λ need meet a bound"
        if isinstance(self.penalty, FoldedConcave):
            reason = "its shape moves with lam, so there is no fixed Ω to bound or to minimize"
        raise InputError(
            f"A bound r or delta does not correspond to a lam here: {self.model.penalty!r} is not "
            f"convex and {reason}. Give lam."
        )

    knots = cross_check = certify = _refuse
    r_max = lam_for = r_for = _refuse_bound

    @contextmanager
    def _continuation(self, options: Options) -> Iterator[Continuation]:
        with self._solver(options) as engine:
            try:
                yield Continuation(engine, self.penalty, self.factor)
            except NotConvergedError as error:
                error.fit = None  # it solves a convex stage, not this problem
                raise


class BridgeMethods(LocalMethods):
    """Ω = c·Σ|βⱼ|^q with q < 1, whose fixed shape allows all three forms and any loss."""

    r_max = lam_for = r_for = LocalMethods._refuse

    def grid(self, size: int, options: Options) -> Array:
        """Start at the λ above which no single column pays, if the loss is taken as quadratic."""
        self.data.require_unchanged()
        model, q = self.model, self.penalty.q
        moves = np.abs(model.evaluate(model.start()).gradient) * model.steps
        ratio = (2 - 2 * q) ** (1 - q) / (2 - q) ** (2 - q)
        top = ratio * np.max(moves ** (2 - q) / model.steps) / self.factor
        return np.geomspace(1.0, 1e-4 if model.n > model.p else 1e-3, size) * (1.001 * top or 1.0)

    def _solutions(self, forms: Form, options: Options, truncate: bool = False) -> list[Solution]:
        with self._continuation(options) as continuation:
            q, run = self.penalty.q, continuation.run
            relaxation = Relaxation(self.model, run, options.solver, q, self.factor)
            each = with_progress(forms.each(), len(forms.value), "path")
            return [self._finished(continuation, form, relaxation.solve(form)) for form in each]

    def _finished(self, continuation: Continuation, form: Form, found: Solution) -> Solution:
        """Let columns back in where they have a price, and verify the multiplier of a bound."""
        if not (self.model.loss.smooth and 0 < found.lam < math.inf):
            return found
        if form.kind == "lam":
            return replace(continuation.solve(form.value, found), point=None)
        kkt = continuation.verified(found.changed()).certificate.kkt
        return replace(found, certificate=replace(found.certificate, kkt=kkt))
