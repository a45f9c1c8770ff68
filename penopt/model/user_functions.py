"""Give users' CVXPY functions the meaning that they have together in one CVXPY problem."""

from collections.abc import Callable
from functools import partial
from typing import Any

from penopt.base.arrays import Array, Expression
from penopt.base.errors import InputError
from penopt.constraints import linear_terms, listed
from penopt.expressions import cvx
from penopt.expressions.programs import split_model
from penopt.penalties import Custom, Penalty


def joined(
    penalty: Penalty, constraints: tuple[Any, ...], p: int, scale: Array | None
) -> tuple[Penalty, tuple[Any, ...]]:
    """Return a penalty and constraints that share no variable but β.

    Constraints on a variable of the penalty move into the penalty. The linear edges of the
    penalty's domain are repeated as constraints, so that they hold exactly, and at λ = 0 too.
    """
    import cvxpy as cp

    functions = [each for each in constraints if callable(each)]
    for function in functions:
        linear_terms(function, p)  # raises for a function that CVXPY cannot take
    with cvx.quietly():
        beta = cp.Variable(p)
        used = {function: _ids(listed(function(beta))) for function in functions}
        own, again = (
            _ids(_parts(penalty, beta)) if not penalty.built_in and penalty.convex else {beta.id}
            for _ in range(2)
        )
    if beta.id not in own and not any(beta.id in used[each] for each in _linked(own, used)):
        raise InputError(
            f"The penalty {penalty!r} ignores its argument. Build it from that variable."
        )
    linked = _linked({beta.id} | own, used)
    if any(ids and function not in linked for function, ids in used.items()):
        raise InputError(
            "A constraint's function ignores its argument, and shares no variable with one that "
            "does not. Build it from the variable that it is given."
        )
    if lasting := (own & again) - {beta.id}:  # made outside the function, so others can see them
        moved = _linked(lasting, {function: ids - {beta.id} for function, ids in used.items()})
        penalty = Custom(partial(_with_constraints, penalty, moved, scale))
        constraints = tuple(each for each in constraints if not (callable(each) and each in moved))
    if not penalty.built_in and penalty.convex:
        edges = partial(_linear_edges, penalty, scale)
        with cvx.quietly():
            constraints += (edges,) if edges(beta) else ()
    return penalty, constraints


def _parts(penalty: Penalty, beta: Expression) -> list[Any]:
    expression, rules = split_model(penalty.expr(beta))
    return [expression, *rules]


def _ids(parts: list[Any]) -> set[int]:
    return {variable.id for part in parts for variable in part.variables()}


def _linked(ids: set[int], used: dict[Any, set[int]]) -> list[Any]:
    """Return the functions that use some of these variables, or of those functions' variables."""
    while (wider := ids.union(*(own for own in used.values() if own & ids))) != ids:
        ids = wider
    return [function for function, own in used.items() if own & ids]


def _with_constraints(
    penalty: Penalty, functions: list[Callable[..., Any]], scale: Array | None, scaled: Expression
) -> tuple[Expression, list[Any]]:
    expression, *rules = _parts(penalty, scaled)
    beta = scaled if scale is None else scaled / scale
    return expression, rules + [rule for function in functions for rule in listed(function(beta))]


def _linear_edges(penalty: Penalty, scale: Array | None, beta: Expression) -> list[Any]:
    import cvxpy as cp

    expression, *rules = _parts(penalty, beta if scale is None else cp.multiply(scale, beta))
    return [
        rule
        for rule in (*rules, *expression.domain)
        if isinstance(rule, cp.constraints.Equality | cp.constraints.Inequality)
        and rule.expr.is_affine()
        and _ids([rule]) == {beta.id}
    ]
