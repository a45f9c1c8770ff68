"""A problem's exact objective, as text."""

from typing import Any

from penopt.model.coordinates import Coordinates
from penopt.penalties import Custom
from penopt.penalties.folded import FoldedConcave

_BOUNDED_FORMS = ("  r:      minimize L subject to Ω ≤ r", "  delta:  minimize Ω subject to L ≤ δ")


def describe(coordinates: Coordinates) -> str:
    data, loss, penalty, constraints, intercept, standardize = coordinates.whole
    shape = (data.p, *[data.responses] * (data.responses > 1))
    mean = f"(1/{data.n})·Σᵢ" if data.weights is None else "(1/Σwᵢ)·Σᵢ wᵢ·"
    factor = "" if loss.factor == 1 else f"{loss.factor:.10g}·"
    argument = "s∘β" if standardize else "β"
    formula = penalty.formula(argument)
    if isinstance(penalty, Custom) and penalty.convex:
        formula += f" = {_quoted(penalty.expr, shape)}"
    several = f", for {data.responses} {'classes' if loss.response == 'labels' else 'responses'}"
    summed = "Σ over responses of " * (len(shape) > 1 and loss.response == "numbers")
    eta = "offsetᵢ + " * (data.offset is not None)
    lines = [
        f"Problem with n = {data.n} rows and p = {data.p} columns" + several * (len(shape) > 1),
        "  lam:    minimize L + λ·Ω",
        *_BOUNDED_FORMS * (not isinstance(penalty, FoldedConcave)),
        "where",
        f"  L  = {factor}{summed}{loss.formula(mean)}",
        f"  Ω  = {formula}",
        f"  ηᵢ = {eta}{'b₀ + xᵢᵀβ, with the intercept b₀ unpenalized' if intercept else 'xᵢᵀβ'}",
    ]
    if standardize:
        lines.append("  s  = the columns' standard deviations, with divisor n")
    for constraint in constraints:
        stated = _quoted(constraint, shape) if callable(constraint) else constraint.formula()
        lines.append(f"subject to {stated}")
    if coordinates.obstacle:
        lines.append(
            f"Ω is solved in conic form, since there is no native form for {coordinates.obstacle}."
        )
    elif coordinates.model.penalty.built_in and not penalty.built_in:
        inner = coordinates.owners is not None
        native = coordinates.model.penalty.formula("x" if inner else argument)
        unknowns = f", on {coordinates.model.p} unknowns x that include its inner variables" * inner
        around = " around a centre" * (coordinates.model.origin.prior is not None)
        lines.append(f"Ω is recognized as {native}{around}{unknowns}.")
    return "\n".join(lines)


def _quoted(build: Any, shape: tuple[int, ...]) -> str:
    """Return CVXPY's own rendering of what a user's function builds, on one short line."""
    import cvxpy as cp

    from penopt.expressions.cvx import LOCK

    def text(part: Any) -> str:
        return ", ".join(map(text, part)) if isinstance(part, list | tuple) else str(part)

    with LOCK:
        line = " ".join(text(build(cp.Variable(shape, name="β"))).split())
    return line if len(line) <= 300 else f"{line[:300]} …"
