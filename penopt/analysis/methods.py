"""What stands behind `Problem`: one set of methods for each kind of penalty."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from penopt.analysis import correspondence, crosscheck, proofs
from penopt.analysis.fit_analysis import FitAnalysis
from penopt.analysis.judging import judge
from penopt.analysis.knots import lasso_knots
from penopt.analysis.uniqueness import is_unique
from penopt.base.arrays import Array, Values
from penopt.base.errors import NotConvergedError
from penopt.base.run import OutOfTime, Run
from penopt.base.tolerances import DEFAULT_TOLERANCE
from penopt.certify.certificate import Certificate
from penopt.certify.judge import certify
from penopt.designs.products import needs_matrix
from penopt.model.coordinates import Coordinates
from penopt.model.data import Data
from penopt.model.records import Form, Solution
from penopt.results.assembly import assemble
from penopt.results.fit import Fit
from penopt.results.interval import Interval
from penopt.results.path import Path
from penopt.solving import Solver, path


class Options(NamedTuple):
    """How the caller wants a problem solved."""

    solver: str = "auto"
    tol: float = DEFAULT_TOLERANCE
    time_limit: float | None = None


class Methods:
    """The methods of a convex problem. Those of a non-convex one override all public ones."""

    def __init__(self, data: Data, coordinates: Coordinates) -> None:
        self.data, self.coordinates, self.model = data, coordinates, coordinates.model

    def solve(self, form: Form, options: Options) -> Fit:
        with self._solver(options, form) as engine:
            return self._fit(form, engine.solve(form), options.tol)

    def path(self, forms: Form | None, size: int, options: Options) -> Path:
        with self._solver(options) as engine:
            forms = forms or Form("lam", path.default_grid(engine, size))
            solutions, order = path.trace(engine, forms)
        return assemble(self.coordinates, forms, solutions, self.data.schema, order)

    def grid(self, size: int, options: Options) -> Array:
        """Return the default values of λ."""
        with self._solver(options) as engine:
            return path.default_grid(engine, size)

    def knots(self) -> Any:
        with self._solver() as engine:
            return lasso_knots(engine)

    def lam_max(self) -> float:
        with self._solver() as engine:
            return correspondence.lam_max(engine)

    def r_max(self) -> float:
        with self._solver() as engine:
            return correspondence.r_max(engine)

    def lam_for(self, r: float, options: Options | None = None) -> Interval:
        with self._solver(options) as engine:
            return correspondence.lam_for(engine, r)

    def r_for(self, lam: float) -> Interval:
        with self._solver() as engine:
            return correspondence.r_for(engine, lam)

    def cross_check(
        self, forms: list[Form] | None, options: Options, prove: bool
    ) -> crosscheck.Report:
        if self.model.by_products:  # CVXPY takes matrices only
            raise needs_matrix()
        with self._solver(Options(time_limit=options.time_limit)) as engine:
            forms = (
                forms or Form("lam", path.default_grid(engine, 9, whole_spectrum=False)[1:]).each()
            )
            return crosscheck.cross_check(
                engine, self.coordinates, forms, options.solver, options.tol, prove
            )

    def certify(self, form: Form, coef: Array, intercept: Values, tol: float) -> Certificate:
        with self._solver() as engine:
            return judge(engine, form, coef, intercept, tol)

    def prover(self, form: Form, lam: float) -> Callable[[Fit, int], proofs.Proof]:
        """Return what `Fit.prove` calls, for a fit with this multiplier."""
        whole = self.coordinates.whole
        return lambda fit, digits: proofs.prove(whole, form, fit.coef, fit.intercept, lam, digits)

    def analyst(self, form: Form, lam: float, options: Options) -> Callable[[Fit], FitAnalysis]:
        """Return what `Fit.df` and its like call, for a fit with this multiplier."""

        def solution(fit: Fit) -> Solution:
            if self.coordinates.owners is None:
                return self.coordinates.from_data(fit.coef, fit.intercept).changed(lam=lam)
            with self._solver(options) as engine:  # a fit keeps no inner variables
                return engine.solve(form)

        def unpenalized(coordinates: Coordinates) -> Fit:
            return Methods(self.data, coordinates).solve(Form("lam", 0.0), options)

        return partial(FitAnalysis, self.coordinates, unpenalized, solution)

    @contextmanager
    def _solver(self, options: Options | None = None, form: Form | None = None) -> Iterator[Solver]:
        """Start a run on unchanged data, and restate its failures in the caller's terms."""
        name, tol, time_limit = options or Options()
        engine = Solver(self.model, Run(tol, time_limit), name)
        self.data.require_unchanged()
        try:
            yield engine
        except OutOfTime:
            raise NotConvergedError(
                f"The work did not finish within time_limit = {time_limit:g} s. Allow more time."
            ) from None
        except NotConvergedError as error:
            best, error.fit = error.fit, None if isinstance(error.fit, Solution) else error.fit
            if isinstance(best, Solution) and len(best.coef) == self.model.p:
                form = form or Form("lam", best.lam)
                with np.errstate(all="ignore"):
                    best = replace(best, point=None)
                    certify(self.model, form, best, Run(tol))
                error.fit = self._fit(form, best, tol)
            raise

    def _fit(self, form: Form, solution: Solution, tol: float) -> Fit:
        def least_lam() -> float:
            with self._solver(Options(tol=tol)) as engine:
                return correspondence.least_lam(engine, solution)

        def unique() -> bool | None:
            with self._solver(Options(tol=tol)) as engine:
                return is_unique(engine, form, solution, self.coordinates.sums)

        if solution.certificate:
            plain = correspondence.is_plainly_least(self.model, solution)
            lam = solution.lam if plain else least_lam
            analyst = self.analyst(form, solution.lam, Options(tol=tol))
            return self._result(form, solution, lam=lam, unique=unique, analyst=analyst)
        return self._result(form, solution, lam=solution.lam, unique=None, analyst=None)

    def _result(self, form: Form, solution: Solution, **facts: Any) -> Fit:
        proof, prover = solution.certificate, self.prover(form, solution.lam)
        facts.setdefault("analyst", self.analyst(form, solution.lam, Options()))
        return Fit(
            *self.coordinates.to_data(solution),
            r=proof.r, loss=proof.loss, gap=proof.gap, kkt=proof.kkt,
            objective=proof.objective, lower_bound=proof.lower_bound, guarantee=proof.guarantee,
            form=form.kind, strength=form.value, solver=solution.route,
            schema=self.data.schema, family=self.coordinates.whole.loss, prover=prover, **facts,
        )  # fmt: skip
