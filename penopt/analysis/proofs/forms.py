"""Reduce each form to a proved minimizer of L + λ·Ω, at a precision that decides it.

Such a point also minimizes L subject to Ω ≤ its own Ω, and for λ > 0, Ω subject to L ≤ its own L.
"""

import math
import threading

import numpy as np
from flint import arb, arb_mat, ctx

from penopt.analysis.proofs import dependence
from penopt.analysis.proofs.equations import Equations
from penopt.analysis.proofs.face import Face
from penopt.analysis.proofs.numbers import ZERO, Number, decimal, exact, interval, is_sharp
from penopt.analysis.proofs.proof import FLOAT_DIGITS, NotProvedError, Proof
from penopt.analysis.proofs.search import Root, Undecided, optimal_root
from penopt.analysis.proofs.statement import ExactProblem, require_small
from penopt.model.records import Form
from penopt.model.statement import Statement
from penopt.results.interval import Interval

_SPARE_BITS = 74
_PRECISIONS = (1, 3, 9)  # multiples of the first one tried
_PAST_LEAST = 1 + 2.0**-30  # takes a rounded lam_max to where the null fit surely is optimal
_PRECISION_LOCK = threading.RLock()  # flint has one precision for all threads


def prove_form(
    statement: Statement,
    form: Form,
    guess: list[float],
    lam: float,
    digits: int,
    mixing: float | None,
) -> Proof:
    support = sum(map(bool, guess))
    require_small(support, statement.data.n * max(support, 1), statement.data.p)
    bits = math.ceil(max(digits, FLOAT_DIGITS) * math.log2(10)) + _SPARE_BITS
    guess = [*guess[:-1], guess[-1] if statement.intercept else 0.0]
    for multiple in _PRECISIONS:
        failures = []
        with _PRECISION_LOCK, ctx.workprec(multiple * bits):
            attempt = _Attempt(ExactProblem(statement, mixing), form, guess, digits, mixing)
            for start, binds in _multipliers(form, lam):
                try:
                    return attempt.prove(start, binds, is_last=multiple == _PRECISIONS[-1])
                except NotProvedError as failure:
                    failures.append(failure)
        if not any(isinstance(failure, Undecided) for failure in failures):
            break
    raise NotProvedError(
        f"The fit at {form} is not proved: {failures[0]}. Solve with a smaller tol or at a "
        "slightly different strength, or rely on fit.gap."
    )


def _multipliers(form: Form, lam: float) -> list[tuple[float, bool]]:
    """List values of λ to try, each with whether it only starts a search for a binding bound."""
    if form.kind == "lam":
        return [(form.value, False)]
    if form.value == math.inf:
        return [(0.0 if form.kind == "r" else math.inf, False)]
    is_finite = 0 < lam < math.inf
    binding = (lam if is_finite else 1.0, True)
    null = [(lam * _PAST_LEAST, False)] * is_finite + [(math.inf, False)]
    if form.kind == "delta":
        return [binding, *null] if lam < math.inf else [*null, binding]
    if form.value == 0:
        return null
    return [binding, (0.0, False)] if lam > 0 else [(0.0, False), binding]


class _Attempt:
    def __init__(
        self,
        problem: ExactProblem,
        form: Form,
        guess: list[float],
        digits: int,
        mixing: float | None,
    ) -> None:
        self.problem, self.form, self.guess = problem, form, guess
        self.digits, self.mixing = digits, 1.0 if mixing is None else mixing

    def prove(self, lam: float, binds: bool, is_last: bool) -> Proof:
        (kind, value), face = self.form, Face(self.problem, self.guess, lam)
        root = optimal_root(face, *((kind, exact(value)) if binds else ("lam", face.lam)))
        r, room = self._room(root, lam, binds)
        if (
            not (room >= 0 and self._is_sharp(root))
            and not room < 0
            and root.system.suits_rationals
        ):
            system = Equations(face, root.system.kind, root.system.target, rational=True)
            root = root._replace(state=system.root() or root.state)
            r, room = self._room(root, lam, binds)
        if not room >= 0:
            error = NotProvedError if room < 0 else Undecided
            raise error(f"the solution on its face is not within the bound {kind}")
        x, loss = root.state.x, exact(value) if binds and kind == "delta" else root.state.loss
        if not (
            self._is_sharp(root)
            or is_last
            and all(v.contains(0) for v in x if not is_sharp(v, self.digits))
        ):
            raise Undecided("its equations are too ill-conditioned for this many digits")
        lower, upper = np.array([(0.0, 0.0) if v is ZERO else interval(v) for v in x[:-1]]).T
        return Proof(
            lower, upper, interval(x[-1]),
            Interval(lam, lam) if lam == math.inf else interval(root.state.lam),
            interval(r), interval(loss), self._is_unique(root, lam, binds, room),
            tuple(decimal(v, self.digits) for v in x[:-1]), decimal(x[-1], self.digits),
            self.digits, "local" if self.mixing < 0 < lam else "global",
        )  # fmt: skip

    def _is_sharp(self, root: Root) -> bool:
        return all(is_sharp(value, self.digits) for value in root.state.x)

    def _room(self, root: Root, lam: float, binds: bool) -> tuple[Number, Number]:
        """Return Ω, and a margin that is not negative if the root solves the form asked for."""
        (kind, value), state = self.form, root.state
        if binds:
            return exact(value) if kind == "r" else state.omega, ZERO
        r = state.omega if lam > 0 else self.problem.penalty(state.x)
        if kind == "lam" or value == math.inf:
            return r, 1
        if kind == "r":
            return r, exact(value) - r
        return r, exact(value) - state.loss if r == 0 else -1  # no Ω is below 0

    def _is_unique(self, root: Root, lam: float, binds: bool, room: Number) -> bool | None:
        face = root.system.face
        if self.mixing < 0 < lam:
            return None
        if self.mixing > 1 and lam > 0:
            _require_convex(self.problem, self.guess, lam)
            return True
        unique = dependence.is_unique(*root, None if binds else face.lam)
        if binds or self.form.kind == "lam":
            return unique
        if lam == 0:
            return unique if unique or room > 0 else None
        if not unique and lam < math.inf:  # λ = ∞ is tried next, and has no solutions with Ω > 0
            raise NotProvedError("other solutions at this lam may have a larger penalty")
        if unique and self.form.kind == "delta":  # a slack δ also admits a loss that is not least
            (null := Face(self.problem, self.guess, math.inf)).lay_out()
            return True if all(j in null.pins for j in range(self.problem.p)) else None
        return unique


def _require_convex(problem: ExactProblem, guess: list[float], lam: float) -> None:
    """Prove that a negative ridge term leaves the Hessian H positive definite.

    It is, if RᵀHR is strictly diagonally dominant with a positive diagonal for some R.
    """
    require_small(problem.p, problem.n * problem.p)
    face = Face(problem, guess, lam)
    face.kinks = []
    face.lay_out()
    system = Equations(face, "lam", face.lam)
    hessian = arb_mat(system.hessian(system.at(system.start())))
    try:
        factor = np.linalg.inv(np.linalg.cholesky(np.array(hessian.tolist(), dtype=float)))
    except np.linalg.LinAlgError:
        factor = np.eye(system.size)
    rows = ((left := arb_mat(factor.tolist())) * hessian * left.transpose()).tolist()
    if not all(2 * row[i] > sum(map(abs, row), arb(0)) for i, row in enumerate(rows)):
        raise Undecided("alpha is too near its limit to show that the objective is convex")
