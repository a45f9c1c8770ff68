"""A problem's exact objective, as text."""

from typing import Any

from penopt.losses import Loss
from penopt.model.data import Data
from penopt.penalties import Custom, Penalty


def describe(
    data: Data,
    loss: Loss,
    penalty: Penalty,
    constraints: tuple[Any, ...],
    intercept: bool,
    standardize: bool,
) -> str:
    mean = f"(1/{data.n})·Σᵢ" if data.weights is None else "(1/Σwᵢ)·Σᵢ wᵢ·"
    factor = "" if loss.factor == 1 else f"{loss.factor:.10g}·"
    argument = "s∘β" if standardize else "β"
    formula = penalty.formula(argument)
    if isinstance(penalty, Custom):
        formula += f" = {_quoted(penalty.expr, data.p)}"
    lines = [
        f"Problem with n = {data.n} rows and p = {data.p} columns",
        "  lam:    minimize L + λ·Ω",
        "  r:      minimize L subject to Ω ≤ r",
        "  delta:  minimize Ω subject to L ≤ δ",
        "where",
        f"  L  = {factor}{loss.formula(mean)}",
        f"  Ω  = {formula}",
        f"  ηᵢ = {'b₀ + xᵢᵀβ, with the intercept b₀ unpenalized' if intercept else 'xᵢᵀβ'}",
    ]
    if standardize:
        lines.append("  s  = the columns' standard deviations, with divisor n")
    for constraint in constraints:
        stated = _quoted(constraint, data.p) if callable(constraint) else constraint.formula()
        lines.append(f"subject to {stated}")
    return "\n".join(lines)


def _quoted(build: Any, p: int) -> str:
    """Return CVXPY's own rendering of what a user's function builds, on one short line."""
    import cvxpy as cp

    from penopt.expressions.cvx import LOCK

    def text(part: Any) -> str:
        return ", ".join(map(text, part)) if isinstance(part, list | tuple) else str(part)

    with LOCK:
        line = " ".join(text(build(cp.Variable(p, name="β"))).split())
    return line if len(line) <= 300 else f"{line[:300]} …"
