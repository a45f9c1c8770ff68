"""Assert that an answer is optimal, and say what went wrong if it is not."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from penopt.analysis.proofs import FLOAT_DIGITS, NotProvedError, read_digits
from penopt.base.arrays import Array, Values
from penopt.base.errors import InputError, PenoptError
from penopt.base.tables import text_table
from penopt.base.tolerances import DEFAULT_TOLERANCE
from penopt.base.validation import real_array
from penopt.certify.certificate import Certificate
from penopt.model.records import Form
from penopt.problem import Problem
from penopt.results.fit import Fit, labels, response_labels
from penopt.testing.neighbours import Neighbour, column_deviations, neighbours

# A solver with the wrong convention has seldom converged fully either. So a neighbouring problem
# explains an answer whose gap there is this small, and this many times smaller than the stated one.
_NEAR, _NEARER = 1e-5, 1e3
_ROUNDING_GAP = 1e-13  # neighbours within it tie, and the first is named
_SHOWN = 5


def assert_optimal(
    problem: Problem,
    coef: Any,
    intercept: Any = 0.0,
    *,
    lam: float | None = None,
    r: float | None = None,
    delta: float | None = None,
    tol: float = DEFAULT_TOLERANCE,
    digits: int | None = None,
) -> Certificate:
    """Pass if an answer solves one form of a problem. Any optimum passes where there are many.

    Parameters
    ----------
    problem : Problem
    coef, intercept
        The answer, in the data's own units and in the shapes that a `Fit` has.
    lam, r, delta : float
        Exactly one: min L + λ·Ω, min L subject to Ω ≤ r, or min Ω subject to L ≤ δ.
    tol : float
        The largest relative gap, as in `Problem.certify`.
    digits : int, optional
        Also require this many right digits, at most 16, as `Proof.correct_digits` counts them.
        A problem with many solutions has none to require.

    Raises
    ------
    AssertionError
        With the gap, the worst coordinates and the likely cause.
    """
    __tracebackhide__ = True
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a penopt.Problem, not {type(problem).__name__}.")
    form = Form.read(lam, r, delta)
    if digits is not None and read_digits(digits) > FLOAT_DIGITS:
        raise InputError(f"digits must be at most {FLOAT_DIGITS}, all that float64 holds.")
    try:
        coef, intercept = read_answer(problem, coef, intercept)
    except InputError as error:
        raise AssertionError(f"The answer cannot be optimal: {error}") from None
    answer = Neighbour("", problem, form, coef, intercept)
    certificate = certified(answer, tol)
    found = correct_digits(answer) if digits else None
    counted = "" if found is None else f"Its coefficients have {found} right digits of {digits}.\n"
    if certificate.ok and (found is None or found >= (digits or 0)):
        return certificate
    if certificate.ok:
        raise AssertionError(f"At {form} the gap is within tol. {counted}".rstrip())
    raise AssertionError(
        f"At {form} the answer is {certificate} (tol = {tol:g}).\n{counted}"
        f"Likely cause: {likely_cause(answer, certificate)}\n"
        f"{_worst_coordinates(answer)}"
    )


def read_answer(problem: Problem, coef: Any, intercept: Any) -> tuple[Array, Values]:
    coef = real_array(coef, "coef")
    if (
        coef.shape == (1, problem.data.p) and problem.data.responses == 1
    ):  # as a classifier of two classes has it
        coef = coef[0]
    return problem.data.read_answer(coef, intercept)


def certified(answer: Neighbour, tol: float = DEFAULT_TOLERANCE) -> Certificate:
    strength: dict[str, Any] = {answer.form.kind: answer.form.value}
    return answer.problem.certify(answer.coef, answer.intercept, tol=tol, **strength)


def correct_digits(answer: Neighbour) -> int | None:
    """Count the digits that agree with the proved solution; None if there are many solutions."""
    proof = answer.optimum().prove()
    if proof.unique is None:
        raise NotProvedError("The solution is not proved unique, so digits cannot be counted.")
    return proof.correct_digits(answer.coef) if proof.unique else None


def likely_cause(answer: Neighbour, certificate: Certificate) -> str:
    """Name the neighbouring problem that a failed answer solves, if there is one."""
    limit, matches = min(_NEAR, _gap(certificate) / _NEARER), []
    with suppress(PenoptError):
        best = answer.optimum()
        for neighbour in neighbours(answer):
            with suppress(PenoptError):  # a neighbour without a solution explains nothing
                gap = _gap(certified(neighbour))
                if gap <= limit and _explains(neighbour, answer, best):
                    matches.append((max(gap, _ROUNDING_GAP), neighbour.cause))
    if matches:
        return min(matches, key=lambda match: match[0])[1]
    if not answer.coef.any():
        return (
            "the solve has not converged, or its penalty is far too strong. Every coefficient is "
            "zero, as happens too when lam is off by a factor of n."
        )
    if certificate.infeasibility > certificate.gap:
        return "the solve has not converged. The answer breaks a constraint or the bound."
    return "the solve has not converged. The answer solves no neighbouring problem either."


def _explains(neighbour: Neighbour, answer: Neighbour, best: Fit) -> bool:
    """Compare predictions: a gap is relative, so a neighbour with a vast objective excuses all."""
    other = neighbour.optimum()
    there = _moments(neighbour, neighbour.coef - other.coef, neighbour.intercept - other.intercept)
    here = _moments(answer, answer.coef - best.coef, answer.intercept - best.intercept)
    # A solver that has hardly left 0 is near the optimum of every far stronger penalty.
    moved = _NEARER * there[1] < _moments(neighbour, neighbour.coef, 0.0)[1]
    return _NEARER * sum(there) <= sum(here) and (moved or not best.coef.any())


def _moments(answer: Neighbour, coef: Array, intercept: Values) -> tuple[float, float]:
    """Return the squared mean and the variance of some predictions on an answer's rows."""
    data = answer.problem.data
    eta = data.X @ coef + intercept
    if answer.problem.loss.response == "labels":  # what all classes share has no effect
        eta -= eta.mean(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        mean = np.average(eta, axis=0, weights=data.weights)
        variance = np.average((eta - mean) ** 2, axis=0, weights=data.weights)
        return float(np.sum(mean**2)), float(np.sum(variance))


def _gap(certificate: Certificate) -> float:
    """Combine the measures on the scale of the gap, which is quadratic in the KKT residual."""
    measures = np.array([certificate.gap, certificate.kkt**2, certificate.infeasibility])
    return math.inf if np.isnan(measures).any() else float(measures.max())


def _worst_coordinates(answer: Neighbour) -> str:
    """List the coefficients whose errors move the predictions most."""
    problem, best = answer.problem, answer.optimum()
    p, width = problem.data.p, problem.data.responses
    given, optimal = (np.append(each.coef, each.intercept) for each in (answer, best))
    errors, size = np.abs(given - optimal), p * width
    responses = response_labels(problem.data.schema, width)
    ends = [f", {response}" for response in responses] if width > 1 else [""]
    names = [
        name + end for name in (*labels(problem.feature_names, p), "intercept") for end in ends
    ]
    moves = errors[:size] * column_deviations(problem).repeat(width)
    worst = [*np.lexsort((-errors[:size], -moves))[:_SHOWN], size + errors[size:].argmax()]
    entries = [(names[j], given[j], optimal[j]) for j in worst if errors[j]]
    rows = [[name, f"{own:.8g}", f"{true:.8g}", f"{own - true:.1e}"] for name, own, true in entries]
    against = "the optimum" if best.unique else "one optimum (there may be others)"
    table = text_table(["feature", "given", "optimal", "error"], rows)
    return f"Worst coordinates, against {against}:\n{table}"
