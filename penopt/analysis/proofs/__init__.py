"""Proofs in ball and rational arithmetic. They share no code with the solvers or certificates."""

from importlib.util import find_spec

from penopt.analysis.proofs.proof import FLOAT_DIGITS, NotProvedError, Proof
from penopt.base.arrays import Array, Values
from penopt.base.errors import InputError
from penopt.base.validation import count
from penopt.model.records import Form
from penopt.model.statement import Statement

__all__ = ["FLOAT_DIGITS", "NotProvedError", "Proof", "prove", "read_digits"]

MOST_DIGITS = 1000


def read_digits(digits: int) -> int:
    """Refuse a request that no proof could meet, before any work is spent on it."""
    if count(digits, "digits") > MOST_DIGITS:
        raise InputError(f"digits must be at most {MOST_DIGITS:,}, not {digits:,}.")
    if find_spec("flint") is None:
        raise InputError("Proofs need python-flint. Install it: pip install 'penopt[proof]'.")
    return int(digits)


def prove(
    statement: Statement,
    form: Form,
    coef: Array,
    intercept: Values,
    lam: float,
    digits: int = FLOAT_DIGITS,
    mixing: float | None = None,
) -> Proof:
    """Enclose the exact solution near a guess at the coefficients and their multiplier.

    With ``mixing``, the penalty is the elastic net of that α, which may lie outside [0, 1].
    """
    digits = read_digits(digits)
    if statement.data.is_compressed:
        raise InputError(
            "A proof needs the original rows, and a compressed problem holds rounded stand-ins. "
            "Prove a Problem on the data itself, or rely on fit.gap."
        )
    if statement.data.responses > 1:
        raise InputError(
            "Proofs do not cover a matrix of coefficients. Prove one response at a time, or rely "
            "on fit.gap."
        )
    from penopt.analysis.proofs.forms import prove_form

    statement.data.require_unchanged()
    return prove_form(statement, form, [*coef.tolist(), intercept], float(lam), digits, mixing)
