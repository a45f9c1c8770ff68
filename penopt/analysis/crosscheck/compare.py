"""Run the legs at each strength and decide whether they agree."""

import contextlib
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from penopt.analysis import correspondence, proofs
from penopt.analysis.crosscheck.legs import Leg, native_method
from penopt.analysis.crosscheck.plain_model import PlainModel
from penopt.analysis.crosscheck.report import PROVED, Report, Row
from penopt.analysis.uniqueness import is_unique
from penopt.base.arrays import dense
from penopt.base.errors import NotConvergedError
from penopt.base.progress import with_progress
from penopt.base.run import OutOfTime
from penopt.base.tolerances import rank_tolerance
from penopt.expressions import cvx
from penopt.model.coordinates import Coordinates
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.model.typical import typical_lam
from penopt.solving import Solver

_NAMES = {"tikhonov": "the Tikhonov leg", "ivanov": "the Ivanov leg", "fista": "the FISTA leg"}
_WORST_CONDITION = 1e5  # squared, it leaves the legs' accuracy of 1e-11 one digit


class _Distance(NamedTuple):
    """Relative differences between two answers."""

    coef: float
    fitted: float
    objective: float
    gradient: float


def cross_check(
    referee: Solver,
    coordinates: Coordinates,
    forms: list[Form],
    solver: str,
    tol: float,
    prove: bool = False,
) -> Report:
    """Check each strength. The referee's certified solve pairs λ with r; it is not a leg."""
    model, literal, run = referee.model, coordinates.literal, referee.run
    first = cvx.solver_name(solver)
    second = "CLARABEL" if first != "CLARABEL" else "SCS"
    legs = {
        name: [Leg(literal.model, first, run), Leg(literal.model, second, run)] for name in _NAMES
    }
    legs["fista"] = [Leg(model, "native", run)]
    plain = PlainModel(literal, tol, run)
    order = sorted(range(len(forms)), key=lambda k: forms[k].value, reverse=forms[0].kind != "r")
    rows, previous = [_unfinished(form) for form in forms], None
    with contextlib.suppress(OutOfTime):
        for k in with_progress(order, len(order), "cross-check"):
            try:
                reference = referee.solve(forms[k], previous)
            except NotConvergedError as error:
                run.check_time()
                if error.fit is None or error.fit.certificate is None:
                    raise
                reference = error.fit
            # The proof goes first, so that a problem that it does not cover is refused at once.
            proof = _proof(coordinates, forms[k], reference) if prove else None
            rows[k] = _Comparison(referee, coordinates, forms[k], reference, tol).row(legs, plain)
            if proof is not None:
                rows[k] = _with_proof(rows[k], proof)
            previous = reference if 0 < reference.lam < math.inf else None
    methods = (
        f"CVXPY legs by {first.lower()}; native leg by {native_method(model)}; the plain model "
        f"{'solved and ' * plain.is_solved}evaluated at each answer."
    )
    return Report(tuple(rows), tol, methods, prove)


def _proof(
    coordinates: Coordinates, form: Form, reference: Solution
) -> proofs.Proof | proofs.NotProvedError:
    coef, intercept = coordinates.to_data(reference)
    try:
        return proofs.prove(coordinates.whole, form, coef, intercept, reference.lam)
    except proofs.NotProvedError as failure:
        return failure


def _with_proof(row: Row, proof: proofs.Proof | proofs.NotProvedError) -> Row:
    """A proof never hides a leg that is off, and legs that agree never replace a proof."""
    if isinstance(proof, proofs.Proof):
        verdict = PROVED if row.verdict == "agree" else row.verdict
        return row._replace(verdict=verdict, proved_digits=proof.digits)
    verdict = "inconclusive" if row.verdict == "agree" else row.verdict
    return row._replace(verdict=verdict, note="; ".join(filter(None, [row.note, str(proof)])))


def _unfinished(form: Form) -> Row:
    nan = math.nan
    lam, r = (form.value, nan) if form.kind == "lam" else (nan, form.value)
    return Row(lam, r, nan, nan, nan, nan, "inconclusive", (), "stopped by time_limit", nan, nan)


class _Comparison:
    """Compares in the model of the user's own expressions, which the CVXPY legs solve."""

    def __init__(
        self, referee: Solver, coordinates: Coordinates, form: Form, reference: Solution, tol: float
    ) -> None:
        self.model, self._coordinates, self.tol = coordinates.literal.model, coordinates, tol
        self.reference = self._restated(reference)
        self.lam = form.value if form.kind == "lam" else reference.lam
        self.r = form.value if form.kind == "r" else reference.certificate.r
        self._lam_slack = tol * max(self.lam, 1e-2 * typical_lam(referee.model))
        # Both cost solves or factorizations, so they are asked only about a difference.
        self.unique: Callable[[], bool | None] = cache(
            lambda: is_unique(referee, Form("lam", self.lam), reference, coordinates.sums)
        )
        self.multipliers = cache(lambda: correspondence.lam_for(referee, self.r))

    def row(self, legs: dict[str, list[Leg]], plain: PlainModel) -> Row:
        answers, faults, notes = {}, {}, []
        for name, attempts in legs.items():
            form = Form("r", self.r) if name == "ivanov" else Form("lam", self.lam)
            if form == Form("lam", math.inf):
                continue
            tried = []
            for leg in attempts:
                if (answer := leg.solve(form)) is not None:
                    tried.append(answer := self._restated(answer) if name == "fista" else answer)
                    if self._matches(name, answer):
                        break
            else:
                faults[name] = self._is_firm(name, tried)
                tried.sort(key=lambda each: -self._distance(each, self.reference).objective)
            if tried:
                answers[name] = tried[-1]
                if leg is not attempts[0] and name not in faults:
                    notes.append(f"{_NAMES[name]} needed {leg.solver.lower()}")
        pairs = [self._distance(*pair) for pair in itertools.combinations(answers.values(), 2)]
        apart = _Distance(*np.max(pairs, axis=0).tolist()) if pairs else _Distance(*[math.nan] * 4)
        if self.lam == math.inf:
            notes.append("no finite λ gives this r, so only the Ivanov leg applies")
        elif not faults and apart.coef > 2 * self.tol:
            notes.append("the coefficients are not unique")
        for name, firm in faults.items():
            notes.append(f"{_NAMES[name]} {'is off' if firm else 'did not converge'}")
        dual = answers["ivanov"].lam if "ivanov" in answers else math.nan
        if (
            "ivanov" not in faults
            and self.lam < math.inf
            and abs(dual - self.lam) > self._lam_slack
        ):
            notes.append(f"every λ in {self.multipliers()} is valid at this r")
        if self.reference.certificate and (objection := plain.objection(self.reference, self.lam)):
            faults["plain"] = True
            notes.append(objection)
        verdict = "disagree" if any(faults.values()) else "inconclusive" if faults else "agree"
        radii = {name: float(self.model.penalty.value(each.coef)) for name, each in answers.items()}
        return Row(
            self.lam, self.r, dual, apart.coef, apart.fitted, apart.objective,
            verdict, tuple(faults), "; ".join(notes),
            radii.get("tikhonov", math.nan), radii.get("fista", math.nan),
        )  # fmt: skip

    def _restated(self, solution: Solution) -> Solution:
        """Move a solution of the compiled model into the one with the user's expressions."""
        own = self._coordinates
        if own.literal is own:
            return solution
        moved = own.literal.from_data(*own.to_data(solution))
        level = moved.intercept if self.model.free_intercept else 0.0
        return replace(
            moved, intercept=level, lam=solution.lam, converged=solution.converged,
            certificate=solution.certificate,
        )  # fmt: skip

    def _matches(self, name: str, answer: Solution) -> bool:
        if not self._close(answer, self.reference):
            return False
        if name != "ivanov" or self.lam == math.inf:
            return True
        if abs(answer.lam - self.lam) <= self._lam_slack:
            return True
        try:
            valid = self.multipliers()
        except NotConvergedError:
            return False
        return valid.lo - self._lam_slack <= answer.lam <= valid.hi + self._lam_slack

    def _close(self, one: Solution, other: Solution) -> bool:
        apart, tol = self._distance(one, other), self.tol
        if not (apart.objective <= tol and apart.gradient <= 100 * tol):
            return False
        if apart.coef <= tol and apart.fitted <= tol:
            return True
        shared = apart.fitted <= tol or not self.model.loss.strictly_convex
        return shared and not self.unique()

    def _is_firm(self, name: str, tried: list[Solution]) -> bool:
        """Tell a leg that converged to another answer from one that merely stopped short."""
        if not tried or not all(answer.converged for answer in tried):
            return False
        apart = self._distance(tried[0], self.reference)
        steep = name == "fista" and self.model.direct and apart.gradient > 100 * self.tol
        if not (self.reference.certificate and (steep or _is_well_conditioned(self.model))):
            return False  # a solver stalls in a flat valley, and reports that it has converged
        if name != "fista":  # a status proves nothing, but two solvers with one answer do
            if len(tried) < 2:
                return False
            mutual = self._distance(*tried)
            lam_error = abs(tried[0].lam - self.lam)
            duals_apart = max(abs(tried[0].lam - tried[1].lam), self.tol * self.lam / 100)
            fits_apart = max(mutual.fitted, self.tol / 100)
            return lam_error > 1000 * duals_apart or apart.fitted > 1000 * fits_apart
        if not self.model.loss.smooth:
            return True
        flat_valley = apart.gradient <= 100 * self.tol and apart.objective <= self.tol**2
        return not flat_valley

    def _distance(self, one: Solution, other: Solution) -> _Distance:
        model, scales = self.model, self.model.scales
        first, second, own = (model.evaluate(each) for each in (one, other, self.reference))
        least = 1e-2 * scales.response
        coef = _relative(
            (one.coef - other.coef) * model.spreads, self.reference.coef * model.spreads, least
        )
        fitted = _relative(
            first.eta - second.eta,
            own.eta - model.design.constants(self.reference.intercept),
            least,
        )
        values = [self._objective(model, each) for each in (one, other)]
        objective = abs(values[0] - values[1]) / max(abs(values[1]), 1e-2 * scales.loss)
        gradient = 0.0
        if model.loss.smooth:  # it is −λ·∂Ω, so this stays sharp for a small λ
            change = (first.gradient - second.gradient) / model.spreads
            gradient = _relative(change, own.gradient / model.spreads, 1e-5 * scales.gradient)
        return _Distance(coef, fitted, objective, gradient)

    def _objective(self, model: Model, solution: Solution) -> float:
        excess = model.evaluate(solution).loss - model.least_loss
        return excess + (
            self.lam * model.penalty.value(solution.coef) if 0 < self.lam < math.inf else 0
        )


def _is_well_conditioned(model: Model) -> bool:
    """Tell whether the columns have like sizes, and no near dependence but exact ones."""
    if model.spreads.max() > _WORST_CONDITION**0.5 * model.spreads.min():
        return False
    if not model.suits_gram or model.p > model.n:
        return True
    matrix, means = model.design.explicit()
    singular = np.linalg.svd((dense(matrix) - means) / model.spreads, compute_uv=False)
    singular = singular[singular > rank_tolerance(matrix.shape) * singular[0]]
    return bool(np.all(singular[:1] <= _WORST_CONDITION * singular))


def _relative(difference: np.ndarray, reference: np.ndarray, least: float) -> float:
    return float(np.abs(difference).max() / max(np.abs(reference).max(), least))
