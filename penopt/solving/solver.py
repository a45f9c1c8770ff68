"""Pick routes, certify what they return, and fall back until an answer is proved."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from penopt.base.errors import InputError, NotConvergedError, UnboundedError
from penopt.base.immutable import cached
from penopt.base.run import OutOfTime, Run
from penopt.certify.certificate import certify, certify_on_columns
from penopt.expressions import cvx
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.native import bounded, hinges, interior, ridge
from penopt.solving import endpoints, existence, frontier, routes, square_root
from penopt.solving.rounds import Rounds

_LARGEST_CONIC_FALLBACK = 2_000_000  # entries; beyond it a last resort could take hours


class Solver:
    """Certified solves of one model within one run, which share a working set.

    A NotConvergedError raised here carries a `Solution`; the front door turns it into a fit.
    """

    def __init__(self, model: Model, run: Run, name: str = "auto") -> None:
        self.model, self.run = model, run
        native = {"auto": "newton", "fista": "fista"}
        self.route = native.get(str(name).lower()) or cvx.solver_name(name, tuple(native))
        self._rounds = Rounds(model, run)
        self.working_set = self._rounds.columns

    def about(self, model: Model) -> "Solver":
        """Return a solver for an auxiliary model within the same run."""
        return Solver(model, self.run)

    def solve(self, form: Form, start: Solution | None = None) -> Solution:
        """Return a certified solution of any form."""
        try:
            existence.require_feasible(self.model, self.run)
            if form.kind == "lam" and form.value in (0, math.inf):
                return (endpoints.floor if form.value else endpoints.ceiling)(self)
            if form.kind != "lam" and (end := endpoints.beyond_frontier(self, form)):
                return end
            if self.route not in ("newton", "fista") and start is None:
                self._choose_columns(form)
            if form.kind == "lam":
                return self.penalized(form.value, start, self.route)
            return self._bounded(form, start)
        except OutOfTime:
            raise NotConvergedError(
                f"No certified answer at {form} within time_limit = {self.run.time_limit:g} s. "
                "Allow more time; the error's .fit is the latest iterate.",
                self._rounds.latest or self.model.start(form.value * (form.kind == "lam")),
            ) from None

    def penalized(self, lam: float, start: Solution | None, first: str = "newton") -> Solution:
        """Return a certified Tikhonov solution, by the route ``first`` if that can prove one."""
        model, form = self.model, Form("lam", lam)
        start = best = start or model.start()
        if first == "newton" and lam > 0 and self._squared is not None:
            start = square_root.warm_start(model, self._squared, lam, start)
        tried: list[Solution] = []
        taken = set()
        for route in self._fallbacks(first, lam):
            if route in taken:
                continue
            taken.add(route)
            solution = self._attempt(route, form, start if route != "splitting" else best, first)
            if solution is None:
                continue
            existence.require_minimizer(model, solution, self.run)
            if solution.certificate:
                return solution
            tried.append(solution)
            best = min(tried, key=lambda each: np.nan_to_num(each.certificate.kkt, nan=np.inf))
        if self.run.scratch.get("status") == "unbounded" and not model.penalty.built_in:
            raise UnboundedError(
                f"The objective falls without limit at {form}. Bound the penalty from below, "
                "or add constraints."
            )
        raise self.failure(form, best)

    def failure(self, form: Form, best: Solution) -> NotConvergedError:
        found = "" if best.certificate is None else f" The best is {best.certificate}."
        return NotConvergedError(
            f"No solver reached a certified answer at {form} with tol = {self.run.tol:g}.{found} "
            "Rescale the columns (standardize=True) or raise tol; the error's .fit is that answer.",
            best,
        )

    @cached
    def _squared(self) -> "Solver | None":
        squared = square_root.squared_model(self.model)
        return None if squared is None else self.about(squared)

    def _choose_columns(self, form: Form) -> None:
        """Spare a conic solver the rounds of a working set: give it the columns that are in use.

        It gets no coefficients, and its own answer decides whether more columns must enter.
        """
        model = self.model
        if self.working_set.applies and model.direct and model.penalty.built_in:
            with contextlib.suppress(NotConvergedError):
                self.working_set.include(self.about(model).solve(form).coef.nonzero()[0])

    def _bounded(self, form: Form, start: Solution | None) -> Solution:
        """Solve the Ivanov or Morozov form: directly if the route can, then along the frontier."""
        model, route, hint = self.model, self.route, start or self.model.start()
        if route == "newton" and form.kind == "r" and ridge.applies(model):
            route = "svd"
        direct = {
            "newton": form.kind == "r" and routes.is_lasso_ball(self.working_set.sample(), form),
            "fista": form.kind == "r" and model.direct,
        }.get(route, True)
        label = None
        if direct and (solution := self._attempt(route, form, hint, route)) is not None:
            # An estimate of λ can pass the certificate and still be short of digits.
            proof = solution.certificate
            if proof and solution.lam > 0 and max(proof.kkt, 10 * proof.infeasibility) < 1e-12:
                existence.require_minimizer(model, solution, self.run)
                return solution
            hint, label = solution, solution.route
            if solution.lam == 0 and (slack := endpoints.slack_solution(self, form)):
                return slack
        solution = frontier.search(self, form, hint, self.route if label is None else "newton")
        if label and solution.lam not in (0, math.inf):
            return replace(solution, route=label)
        return solution

    def _fallbacks(self, first: str, lam: float) -> Iterator[str]:
        """Yield the routes to try, in order; one may come twice."""
        model = self.model
        closed = first == "newton" and lam > 0 and ridge.applies(model)
        if closed and (model.p > model.n or model.design.entries <= 20_000):
            yield "svd"
        yield from (first, "newton")
        if closed:
            yield "svd"
        if model.direct or any(route.applies(model) for route in (bounded, hinges, interior)):
            yield "splitting"
        if lam > 0 and interior.can_rescue(model) and not interior.applies(model):
            yield "interior"
        if self.working_set.applies or model.design.entries <= _LARGEST_CONIC_FALLBACK:
            yield from ("CLARABEL", "SCS")

    def _attempt(self, route: str, form: Form, start: Solution, asked: str) -> Solution | None:
        """Follow one route and judge its answer; return None if it broke down."""
        model = self.model
        if route not in ("svd", "newton", asked) and not model.penalty.built_in:
            self.run.scratch["distrust prox"] = True  # the user's prox may be what failed
        try:
            with np.errstate(all="ignore"):  # the certificate catches what overflows
                if route == "svd":
                    solution = ridge.solve(model, form)
                else:
                    inner = partial(routes.follow, route, self.run)
                    guide = routes.guide_for(route, self.run, model, form)
                    solution = self._rounds.solve(inner, form, start, guide)
                self._certify(form, solution)
        except (FloatingPointError, np.linalg.LinAlgError, NotConvergedError):
            return None
        except InputError:
            if route == asked:
                raise
            return None
        return solution

    def _certify(self, form: Form, solution: Solution) -> None:
        model, part, index = self.model, self.working_set.part, self.working_set.index
        if part is not None and model.direct and solution.lam > 0 and model.penalty.l1_l2():
            solution.certificate = certify_on_columns(model, part, index, form, solution, self.run)
            if solution.certificate:
                return
        certify(model, form, solution, self.run)
