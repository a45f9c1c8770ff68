"""Run someone's solver over hard cases and score it."""

import copy
import math
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from penopt.base.display import Displayed
from penopt.base.errors import InputError, NotConvergedError
from penopt.base.tables import data_frame, text_table
from penopt.base.validation import flag, number, positive
from penopt.model.records import Form
from penopt.penalties import Penalty
from penopt.testing.cases import Case, hard_cases
from penopt.testing.neighbours import Neighbour
from penopt.testing.optimality import certified, correct_digits, likely_cause, read_answer

_NOTE_WIDTH = 90


class Score(NamedTuple):
    """How a solver did on one case.

    Attributes
    ----------
    case : str
    verdict : str
        "ok"; "wrong" for an answer that is not optimal and came with no warning; "warned" for
        one that came with a warning; "invalid" for NaN, a wrong shape or changed data; "raised";
        "undecided" if penopt itself fell short, which is no pass.
    gap, seconds : float
    note : str
        The likely cause, or the exception.
    digits : int or None
        With ``prove=True``, the right digits of the coefficients, if one solution is proved.
    """

    case: str
    verdict: str
    gap: float
    seconds: float
    note: str
    digits: int | None = None


@dataclass(frozen=True, repr=False)
class Scorecard(Displayed):
    """One `Score` per case. It is true, like ``ok``, if every case passed."""

    scores: tuple[Score, ...]
    tol: float
    with_digits: bool = False

    @property
    def failures(self) -> tuple[Score, ...]:
        return tuple(score for score in self.scores if score.verdict != "ok")

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def to_frame(self) -> Any:
        """Return the scores as a pandas data frame."""
        names = Score._fields if self.with_digits else Score._fields[:-1]
        return data_frame({name: [getattr(score, name) for score in self.scores] for name in names})

    def __repr__(self) -> str:
        rows = [
            [
                case,
                verdict,
                "" if math.isnan(gap) else f"{gap:.1e}",
                *["" if digits is None else str(digits)] * self.with_digits,
                note.partition(". ")[0][:_NOTE_WIDTH],
            ]
            for case, verdict, gap, _, note, digits in self.scores
        ]
        header = ["case", "verdict", "gap", *["digits"] * self.with_digits, "note"]
        silent = sum(score.verdict == "wrong" for score in self.scores)
        return (
            f"{text_table(header, rows, left=len(header))}\n"
            f"{len(rows) - len(self.failures)} of {len(rows)} cases passed at tol = {self.tol:g}; "
            f"{silent} wrong with no warning."
        )


def check_solver(
    fn: Callable[..., Any],
    penalty: Penalty | None = None,
    *,
    form: str = "lam",
    intercept: bool = True,
    cases: Iterable[Case] | None = None,
    tol: float = 1e-6,
    verbose: bool = True,
    prove: bool = False,
) -> Scorecard:
    """Run a solver over `hard_cases` and print a scorecard. A failure is scored, not raised.

    Parameters
    ----------
    fn : callable
        ``fn(X, y, strength)`` returns ``(coef, intercept)``, ``coef`` alone, or a fitted
        estimator with ``coef_`` and ``intercept_``. It is given its own copies of the data,
        and the case's ``keywords``.
    penalty, intercept
        What it is meant to solve: by default RSS/(2n) + λ‖β‖₁ with an intercept.
    form : {"lam", "r", "delta"}
        What the strength means.
    cases : iterable of Case, optional
        From `hard_cases` or `planted`, in place of ``penalty`` and ``intercept``.
    tol : float
        The largest relative gap, as in `Problem.certify`.
    verbose : bool
        Whether to print the scorecard.
    prove : bool
        Whether to count the right digits of each answer, against a proof. Verdicts do not change.
    """
    if not callable(fn):
        raise InputError(f"fn must be a function fn(X, y, strength), not {fn!r}.")
    if form not in ("lam", "r", "delta"):
        raise InputError(f"form must be 'lam', 'r' or 'delta', not {form!r}.")
    tol = number(positive(tol, "tol"), "tol", 0.0, 1.0)
    if cases is not None and (penalty is not None or not intercept):
        raise InputError("Each case has its own penalty and intercept. Give those or cases.")
    cases = hard_cases(penalty, intercept=intercept) if cases is None else list(cases)
    if not cases or not all(isinstance(case, Case) for case in cases):
        raise InputError("cases must be a non-empty list of what hard_cases or planted return.")
    forms = [Form.read(**{form: getattr(case, form)}) for case in cases]
    scores = (_score(fn, *each, tol, prove) for each in zip(cases, forms, strict=True))
    card = Scorecard(tuple(scores), tol, flag(prove, "prove"))
    if verbose:
        print(card)
    return card


def _score(fn: Callable[..., Any], case: Case, form: Form, tol: float, prove: bool) -> Score:
    X, y, began = case.X.copy(), case.y.copy(), time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = fn(X, y, form.value, **copy.deepcopy(case.keywords))
        except Exception as error:
            note = " ".join(f"{type(error).__name__}: {error}".split())
            return Score(case.name, "raised", math.nan, time.perf_counter() - began, note)
    seconds = time.perf_counter() - began
    if not (np.array_equal(case.X, X) and np.array_equal(case.y, y)):
        return Score(case.name, "invalid", math.nan, seconds, "the solver changed X or y.")
    try:
        answer = Neighbour("", case.problem, form, *read_answer(case.problem, *_parts(result)))
    except ValueError as error:
        return Score(case.name, "invalid", math.nan, seconds, str(error))
    try:
        certificate = certified(answer, tol)
    except NotConvergedError:
        note = "penopt could not certify an optimum to compare with."
        return Score(case.name, "undecided", math.nan, seconds, note)
    digits = None
    with suppress(NotConvergedError):
        digits = correct_digits(answer) if prove else None
    if certificate.ok:
        return Score(case.name, "ok", certificate.gap, seconds, "", digits)
    warned = any(not issubclass(w.category, DeprecationWarning | FutureWarning) for w in caught)
    cause = likely_cause(answer, certificate)
    return Score(
        case.name, "warned" if warned else "wrong", certificate.gap, seconds, cause, digits
    )


def _parts(result: Any) -> tuple[Any, Any]:
    for coef, intercept in (("coef_", "intercept_"), ("coef", "intercept")):
        if hasattr(result, coef):
            return getattr(result, coef), getattr(result, intercept, 0.0)
    if isinstance(result, tuple) and len(result) == 2:
        return result
    return result, 0.0
