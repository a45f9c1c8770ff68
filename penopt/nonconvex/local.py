"""The methods of a problem with Ω = c·Σ|βⱼ|^q and q < 1, whose solutions are local."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from penopt.analysis.methods import Methods, Options
from penopt.base.arrays import Array
from penopt.base.errors import InputError, NotConvergedError
from penopt.base.progress import with_progress
from penopt.model.coordinates import Coordinates
from penopt.model.data import Data
from penopt.model.records import Form
from penopt.nonconvex.relaxation import Relaxation
from penopt.results.assembly import assemble
from penopt.results.fit import Fit
from penopt.results.path import Path


class LocalMethods(Methods):
    """Stationary points by convex relaxation. Whatever needs a global solution is refused."""

    def __init__(self, data: Data, coordinates: Coordinates, q: float, factor: float) -> None:
        super().__init__(data, coordinates)
        self.q, self.factor = q, factor

    def solve(self, form: Form, options: Options) -> Fit:
        with self._relaxation(options) as relaxation:
            solution = relaxation.solve(form)
        return self._result(form, solution, lam=solution.lam, unique=None, is_global=False)

    def path(self, forms: Form | None, size: int, options: Options) -> Path:
        forms = forms or Form("lam", self.grid(size, options))
        with self._relaxation(options) as relaxation:
            each = with_progress(forms.each(), len(forms.value), "path")
            solutions = [relaxation.solve(form) for form in each]
        return assemble(self.coordinates, forms, solutions, self.data.schema)

    def grid(self, size: int, options: Options) -> Array:
        """Start at the λ above which no single column pays, if the loss is taken as quadratic."""
        self.data.require_unchanged()
        model, q = self.model, self.q
        moves = np.abs(model.evaluate(model.start()).gradient) * model.steps
        ratio = (2 - 2 * q) ** (1 - q) / (2 - q) ** (2 - q)
        top = ratio * np.max(moves ** (2 - q) / model.steps) / self.factor
        return np.geomspace(1.0, 1e-4 if model.n > model.p else 1e-3, size) * (1.001 * top or 1.0)

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(
            f"{self.model.penalty!r} is not convex and its solutions are local, but this needs "
            "global ones. Use solve(), path() or cross_validate(); L0() is non-convex and exact."
        )

    knots = lam_max = r_max = lam_for = r_for = cross_check = certify = _refuse

    @contextmanager
    def _relaxation(self, options: Options) -> Iterator[Relaxation]:
        with self._solver(options) as engine:
            try:
                yield Relaxation(engine, options.solver, self.q, self.factor)
            except NotConvergedError as error:
                error.fit = None  # it solves a stage, not this problem
                raise
