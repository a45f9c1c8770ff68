"""Follow the plan of routes, certify what each returns, and stop at an answer that is proved."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from penopt.base.errors import InputError, NotConvergedError, UnboundedError
from penopt.base.immutable import cached
from penopt.base.run import OutOfTime, Run
from penopt.base.tolerances import KKT_FACTOR
from penopt.certify.judge import certify
from penopt.designs.products import needs_matrix
from penopt.expressions import cvx
from penopt.model.model import Model
from penopt.model.records import Bound, Form, Solution
from penopt.solving import ends, existence, frontier, programs, routes, square_root
from penopt.solving.rounds import Rounds
from penopt.solving.routes import Route

_LARGEST_SECOND_OPINION = 3e8  # the cost up to which the barrier method may add digits
_EXACT_LAM = 1e-11  # the KKT residual at which a route's own estimate of λ has all its digits
_PROX_AGREEMENT = 1e-6  # relative
_PROX_SET_ASIDE = " (the prox disagrees with expr and was set aside: see testing.check_penalty)"
_LOOSEST_ADVICE = 1e-4  # a larger tol is no remedy worth naming


class Solver:
    """Certified solves of one model within one run, which share a working set.

    A NotConvergedError raised here carries a `Solution`; the front door turns it into a fit.
    """

    def __init__(self, model: Model, run: Run, name: str = "auto") -> None:
        self.model, self.run = model, run
        self.asked: Route | None = None
        if str(name).lower() == "fista":
            self.asked = routes.FISTA if model.direct else None
        elif str(name).lower() != "auto":
            if model.by_products:
                raise needs_matrix()
            self.asked = routes.through_cvxpy(cvx.solver_name(name, ("auto", "fista")))
        self._rounds = Rounds(model, run)
        self.working_set = self._rounds.columns
        self._needs_barrier = False  # the other routes have failed once, and would again

    def about(self, model: Model) -> "Solver":
        """Return a solver for an auxiliary model within the same run."""
        return Solver(model, self.run)

    def solve(self, form: Form, start: Solution | None = None) -> Solution:
        """Return a certified solution of any form."""
        try:
            existence.require_feasible(self.model, self.run)
            if end := ends.answer(self, form):
                return end
            if self.asked not in (None, routes.FISTA) and start is None:
                self._choose_columns(form)
            if form.kind != "lam":
                return self._bounded(form, start)
            try:
                solution = self.penalized(form.value, start, self.asked)
            except NotConvergedError:
                if null := ends.above_lam_max(self, form):
                    return null
                raise
            return ends.nearby_end(self, form, solution) or solution
        except OutOfTime as stop:
            latest = stop.args[0] if stop.args else self._rounds.latest
            raise NotConvergedError(
                f"No certified answer at {form} within time_limit = {self.run.time_limit:g} s. "
                "Allow more time; the error's .fit is the latest iterate.",
                latest or self.model.start(form.value * (form.kind == "lam")),
            ) from None

    def plan(self, lam: float, first: Route | None = None) -> Iterator[Route]:
        """Yield the routes to try at a λ, each once."""
        preferred = [first] * (first is not None) + [routes.BARRIER] * self._needs_barrier
        taken = set()
        for position, route in enumerate((*preferred, *routes.TABLE)):
            assert route is not None
            if self.model.by_products and not route.by_products:
                continue
            if route.name not in taken and (
                position < len(preferred) or route.applies(self.model, lam)
            ):
                taken.add(route.name)
                yield route

    def penalized(self, lam: float, start: Solution | None, first: Route | None = None) -> Solution:
        """Return a certified Tikhonov solution, by the route ``first`` if that can prove one."""
        model, form = self.model, Form("lam", lam)
        start = best = start or model.start()
        tried: list[Solution] = []
        reasons = {}
        for route in self.plan(lam, first):
            if route is routes.SPLITTING and lam > 0 and self._squared is not None and not tried:
                best = square_root.warm_start(model, self._squared, lam, start)
            begin = best if route is routes.SPLITTING else start
            solution = self._attempt(route, form, begin, route is first)
            if isinstance(solution, str):
                reasons[route.name] = solution
                continue
            existence.require_minimizer(model, solution, self.run)
            if solution.certificate:
                self._needs_barrier |= solution.route.startswith("barrier") and bool(
                    tried or reasons
                )
                return self._with_remark(self._sharpened(solution))
            tried.append(solution)
            best = min(tried, key=_shortfall)
        if self.run.conic_status == "unbounded" and not model.penalty.plain:
            raise UnboundedError(
                f"The objective falls without limit at {form}. Bound the penalty from below, "
                "or add constraints."
            )
        raise self.failure(form, best, reasons)

    def tighter_bounds(self, solution: Solution) -> Iterator[Bound]:
        """Yield ever costlier bounds at a solution's λ, for a form that needs more digits."""
        model, own, form = self.model, solution.bound, Form("lam", solution.lam)
        assert own is not None
        yield own
        if solution.route.startswith("barrier"):
            return
        with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
            if not own.rounding:
                certify(
                    model, form, again := replace(solution, bound=None), self.run, carefully=True
                )
                assert again.bound is not None
                yield again.bound._replace(kkt=min(own.kkt, again.bound.kkt))
            if programs.fits(model, _LARGEST_SECOND_OPINION):
                other = programs.solve_model(model, solution.lam, self.run).bound
                assert other is not None
                yield other._replace(kkt=own.kkt)

    def failure(
        self, form: Form, best: Solution, reasons: dict[str, str] | None = None
    ) -> NotConvergedError:
        """Explain a failure. ``best`` is judged again, as an answer to this form."""
        message = f"No answer at {form} could be certified to tol = {self.run.tol:g}."
        if best.certificate is not None:
            with np.errstate(all="ignore"):
                best = replace(best)
                certify(self.model, form, best, self.run)
            message += f" The best, which is the error's .fit, has a {best.certificate.measures}."
        message += "".join(f" Route {name!r} {why}." for name, why in (reasons or {}).items())
        if best.certificate is not None and (needed := 10 * _shortfall(best)) <= _LOOSEST_ADVICE:
            message += f" tol = {10 ** math.ceil(math.log10(needed + 1e-300)):g} would accept it."
        else:
            message += (
                " float64 may hold no better answer: look for columns that are nearly equal "
                "(penopt.collinearity). Dropping one, or standardize=True, changes the problem."
            )
        return NotConvergedError(message, best)

    @cached
    def _squared(self) -> "Solver | None":
        squared = square_root.squared_model(self.model)
        return None if squared is None else self.about(squared)

    def _with_remark(self, solution: Solution) -> Solution:
        """Say in the route if a user's prox does not leave a certified solution where it is."""
        model, steps = self.model, self.model.penalty_steps if self._has_users_prox else 0.0
        if self._has_users_prox and solution.lam > 0:
            trial = solution.coef - steps * model.evaluate(solution).gradient
            with np.errstate(all="ignore"):
                moved = np.asarray(model.penalty.prox(trial.copy(), steps * solution.lam))
            slack = max(_PROX_AGREEMENT, 1e3 * self.run.tol) * np.abs(trial).max()
            if not np.all(np.abs(moved - solution.coef) <= slack):
                solution.route += _PROX_SET_ASIDE
        return solution

    @cached
    def _has_users_prox(self) -> bool:
        penalty = self.model.penalty
        return not penalty.built_in and penalty.provides("prox") and self.model.direct

    def _sharpened(self, solution: Solution) -> Solution:
        """Solve again by the barrier method if that would gain digits, and is affordable."""
        assert solution.bound is not None
        blunt = not solution.bound.sharp or solution.certificate.gap > self.run.tol
        if not blunt or solution.route.startswith("barrier"):
            return solution
        if not programs.fits(self.model, _LARGEST_SECOND_OPINION):
            return solution
        second = self._attempt(routes.BARRIER, Form("lam", solution.lam), solution, False)
        if isinstance(second, str) or not second.certificate:
            return solution
        self._needs_barrier = second.certificate.gap <= max(self.run.tol, solution.certificate.gap)
        return second if self._needs_barrier else solution

    def _choose_columns(self, form: Form) -> None:
        """Spare a conic solver the rounds of a working set: give it the columns that are in use.

        It gets no coefficients, and its own answer decides whether more columns must enter.
        """
        model = self.model
        if self.working_set.applies and model.direct and model.penalty.built_in:
            with contextlib.suppress(NotConvergedError):
                self.working_set.include(self.about(model).solve(form).coef.nonzero()[0])

    def _bounded(self, form: Form, start: Solution | None) -> Solution:
        """Solve the Ivanov or Morozov form: directly if a route can, then along the frontier."""
        model, route, hint = self.model, self.asked, start or self.model.start()
        if route is None and form.kind == "r" and routes.SVD.applies(model, 1.0):
            route = routes.SVD
        elif route is None and routes.is_lasso_ball(self.working_set.sample(), form):
            route = routes.NEWTON
        elif route is None and (first := next(self.plan(1.0), None)) and first.meets(model, form):
            route = first
        elif route is routes.FISTA and form.kind != "r":
            return frontier.search(self, form, hint, route)
        if route is None or isinstance(solution := self._attempt(route, form, hint, True), str):
            return frontier.search(self, form, hint)
        assert solution.bound is not None
        proof = solution.certificate
        exact = max(proof.kkt, 100 * proof.infeasibility) < _EXACT_LAM and proof.gap <= self.run.tol
        exact = exact and solution.bound.sharp
        if route.meets(model, form) and not programs.fits(model, _LARGEST_SECOND_OPINION):
            exact = proof.gap <= self.run.tol  # a search would repeat the same method
        if proof and solution.lam > 0 and exact:
            existence.require_minimizer(model, solution, self.run)
            return solution
        if solution.lam == 0 and (slack := ends.slack_solution(self, form)):
            return slack
        found = frontier.search(self, form, solution)
        if self.asked is not None and solution.route.startswith(self.asked.name):
            return replace(found, route=f"{self.asked.name} + {found.route}")
        return found

    def _attempt(self, route: Route, form: Form, start: Solution, asked: bool) -> Solution | str:
        """Follow one route and judge its answer; or say why it broke down."""
        model, run = self.model, self.run
        if not (asked or model.penalty.built_in) and route.name in ("splitting", "clarabel", "scs"):
            run.distrusts_prox |= model.direct  # the user's prox may be what failed

        def inner(part: Model, form: Form, start: Solution) -> Solution:
            if (solution := route.solve(part, form, start, run)) is None:
                raise NotConvergedError("it met too many knots")
            return solution

        try:
            with np.errstate(all="ignore"):  # the certificate catches what overflows
                part = None
                if route.on_columns:
                    solution = self._rounds.solve(inner, form, start, route.guide(model, form, run))
                    if self.working_set.applies and self.working_set.part is not None:
                        part = self.working_set.part, self.working_set.index
                else:
                    solution = inner(model, form, start)
                if route.name not in ("barrier", "primal-dual"):
                    solution.bound = None
                locally = not routes.has_global_bound(model) and not programs.fits(
                    model, _LARGEST_SECOND_OPINION
                )
                certify(model, form, solution, run, part, locally)
        except (FloatingPointError, np.linalg.LinAlgError, NotConvergedError, InputError) as error:
            chosen = asked or (route.on_columns and route is next(self.plan(form.value)))
            if chosen and isinstance(error, InputError):  # a limit on size that the user must hear
                raise
            return f"broke down ({str(error).rstrip('.')})"
        return solution


def _shortfall(solution: Solution) -> float:
    """Return the least tolerance at which a solution would pass."""
    proof = solution.certificate
    return float(
        np.nan_to_num([proof.gap, proof.kkt / KKT_FACTOR, proof.infeasibility], nan=np.inf).max()
    )
