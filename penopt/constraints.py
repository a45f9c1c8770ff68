"""Constraints on the coefficients, in the data's own units."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Matrix, Values, dense, is_sparse, pick, times
from penopt.base.errors import ImpossibleLimit, InputError
from penopt.base.face import Face
from penopt.base.immutable import Immutable
from penopt.base.labels import (
    Labels,
    Named,
    arranged,
    by_coefficient,
    by_column,
    labelled_matrix,
    matching,
)
from penopt.base.validation import read_only, real_array, require_length, row_labels
from penopt.expressions import cvx
from penopt.expressions.affine import Symbols, Unrecognized
from penopt.expressions.limits import Limits, read_limits
from penopt.expressions.programs import require_convex
from penopt.penalties.base import Term, show
from penopt.penalties.matrices import on_matrix


class Bounds(Immutable):
    """The constraint lower ≤ β ≤ upper.

    Parameters
    ----------
    lower, upper : float or array_like, optional
        One limit for all coefficients or one for each. None and infinity mean no limit. A pandas
        Series is matched with the columns of X by label.
    """

    built_in = True
    _labels: tuple[Labels, Labels] = (None, None)  # of lower and of upper

    def __init__(self, lower: Any = None, upper: Any = None) -> None:
        ends = _limit(lower, "lower", -np.inf), _limit(upper, "upper", np.inf)
        if any(labels := (row_labels(lower), row_labels(upper))):
            ends, self._labels = _lined_up(ends, labels)
        self.lower, self.upper = ends
        if self._labels[0] != self._labels[1] and all(map(np.ndim, ends)):
            return  # only the columns of X can tell which entries belong together
        if isinstance(self.lower, np.ndarray):
            require_length(self.upper, "upper", len(self.lower), "entry of lower")
        empty = (self.lower > self.upper) | (self.lower == np.inf) | (self.upper == -np.inf)
        if np.any(empty):
            raise ImpossibleLimit(
                f"lower exceeds upper at entry {np.argmax(empty)}, so no coefficients can "
                "satisfy the constraint. Swap or widen the limits."
            )

    def placed(self, X: Named) -> "Bounds":
        """Return the constraint with its entries in the order of the coefficients."""
        return self._ordered(lambda limit, labels, name: by_coefficient(limit, labels, X, name))

    def _ordered(self, order: Callable[[Values, Labels, str], Values]) -> "Bounds":
        if not any(self._labels):
            return self
        return Bounds(*map(order, (self.lower, self.upper), self._labels, ("lower", "upper")))

    def expr(self, beta: Expression) -> list[Any]:
        lower, upper = self.lower + np.zeros(beta.size), self.upper + np.zeros(beta.size)
        fixed = np.flatnonzero(lower == upper)
        below = np.flatnonzero(np.isfinite(lower) & (lower < upper))
        above = np.flatnonzero(np.isfinite(upper) & (lower < upper))
        return (
            ([beta[fixed] == lower[fixed]] if fixed.size else [])
            + ([beta[below] >= lower[below]] if below.size else [])
            + ([beta[above] <= upper[above]] if above.size else [])
        )

    def value(self, z: Array) -> float:
        return 0.0  # feasibility is measured apart

    def prox(self, v: Array, step: Values = 1.0) -> Array:
        return np.minimum(np.maximum(v, self.lower), self.upper)

    def face(self, z: Array) -> Face:
        return Face(0 * z, np.where((z == self.lower) | (z == self.upper), np.inf, 0.0))

    def blocks(self, p: int) -> Array:
        return np.arange(p)

    def restrict(self, index: Array) -> "Bounds":
        return self._replace(lower=pick(self.lower, index), upper=pick(self.upper, index))

    def scaled(self, factors: Values) -> "Bounds":
        return self._replace(lower=self.lower * factors, upper=self.upper * factors)

    def valid_multipliers(self, u: Array) -> Array:
        """Zero the multipliers that point to a side with no limit."""
        return u * np.isfinite(np.where(u > 0, self.upper, self.lower))

    def complementarity(self, z: Array, u: Array) -> float:
        """Return Σ|u|·(the distance to the limit that u points to), infinite for no limit."""
        limits = np.where(u > 0, self.upper, np.where(u < 0, self.lower, z))
        return float(np.abs(u) @ np.abs(limits - z))

    def admits_zero(self) -> bool:
        return bool(np.all(self.lower <= 0) and np.all(self.upper >= 0))

    def formula(self, subject: str = "β") -> str:
        if np.all(self.lower == self.upper):
            return f"{subject} = {show(self.lower)}"
        lower = f"{show(self.lower)} ≤ " if np.isfinite(self.lower).any() else ""
        return lower + subject + (f" ≤ {show(self.upper)}" if np.isfinite(self.upper).any() else "")

    def __repr__(self) -> str:
        return f"Bounds({show(self.lower)}, {show(self.upper)})"


class LinearConstraint(Immutable):
    """The constraint lower ≤ Aβ ≤ upper; equal limits give an equality.

    Parameters
    ----------
    A : array_like or sparse matrix
        One row per constraint and one column per coefficient. A vector is one row. The labels of
        a Series or the columns of a data frame are matched with the columns of X.
    lower, upper : float or array_like, optional
        One limit for all rows or one for each. None and infinity mean no limit. A pandas Series
        is matched with the rows of a data frame A by label.
    """

    _labels: Labels = None  # of the columns of A

    def __init__(self, A: Any, lower: Any = None, upper: Any = None) -> None:
        rows = row_labels(A)
        if not is_sparse(A) and (numbers := real_array(A, "A")).ndim < 2:
            A, rows = [A] if rows else np.atleast_2d(numbers), None
        self.A, self._labels = labelled_matrix(A, "A")
        self.limits = Bounds(lower, upper)._ordered(
            lambda limit, labels, name: arranged(limit, labels, rows, name, "row of A")
        )
        require_length(self.limits.lower, "lower", self.A.shape[0], "row of A")
        require_length(self.limits.upper, "upper", self.A.shape[0], "row of A")

    def placed(self, X: Named) -> "LinearConstraint":
        """Return the constraint with the columns of A in the order of the coefficients."""
        if self._labels is None:
            return self
        return self._replace(A=by_column(self.A, self._labels, X, "A"), _labels=None)

    def restrict(self, index: Array) -> "LinearConstraint":
        return self._replace(A=self.A[:, index])

    def formula(self) -> str:
        return self.limits.formula("Aβ")

    def __repr__(self) -> str:
        rows, columns = self.A.shape
        limits = f"{show(self.limits.lower)}, {show(self.limits.upper)}"
        return f"LinearConstraint(A: {rows}×{columns}, {limits})"


class ConvexSet:
    """The users' constraints that are not linear in β alone, together, so they may share variables.

    ``chosen`` pairs each function with the positions of those constraints in its result.
    """

    built_in = False

    def __init__(self, chosen: list[tuple[Callable[[Expression], Any], list[int]]]) -> None:
        self._chosen = chosen

    def expr(self, beta: Expression) -> list[Any]:
        stated = [(listed(function(beta)), positions) for function, positions in self._chosen]
        return [constraints[k] for constraints, positions in stated for k in positions]

    def value(self, z: Array) -> float:
        return 0.0

    def violation(self, z: Array) -> float | None:
        """Return the relative violation, or None if it depends on other variables."""
        import cvxpy as cp

        with cvx.quietly():
            rules = self.expr(beta := cp.Variable(len(z), value=z))
            alone = all(used.id == beta.id for rule in rules for used in rule.variables())
            return relative_violation(rules, z) if alone else None

    def blocks(self, p: int) -> None:
        return None


def relative_violation(rules: list[Any], z: Array) -> float:
    """Measure CVXPY constraints, whose variable has the value z, beside the size of each side."""
    worst, largest = 0.0, np.abs(z).max()
    edges = [edge for rule in rules for side in rule.args for edge in side.domain]
    with np.errstate(all="ignore"):
        for position, rule in enumerate((*rules, *edges)):
            sides = [np.abs(dense(side.value)).max() for side in rule.args]
            size = max(sides) if position < len(rules) and all(sides) else max(*sides, largest)
            worst = max(worst, np.nan_to_num(np.max(rule.violation()), nan=np.inf) / (size or 1.0))
    return float(worst)


def read_constraints(constraints: Any, X: Named) -> tuple[Any, ...]:
    """Return the constraints as a tuple, by position; a single one may come bare."""
    given = tuple(listed(constraints))
    for constraint in given:
        if not (isinstance(constraint, Bounds | LinearConstraint) or callable(constraint)):
            raise InputError(
                "Each constraint must be a Bounds, a LinearConstraint, or a function from the "
                f"CVXPY variable to a list of constraints, not {constraint!r}."
            )
    return tuple(each if callable(each) else each.placed(X) for each in given)


def held_at_zero(columns: Any, p: int) -> Bounds:
    """Return the constraint that leaves out some of p columns, given as indices or as a mask."""
    room = np.full(p, np.inf)
    room[columns] = 0.0
    return Bounds(0.0 - room, room)


def constraint_terms(constraints: tuple[Any, ...], p: int, scale: Array | None) -> list[Term]:
    """Restate the constraints on scale∘β. All bounds merge into one term, which comes last."""
    terms, others = [], []
    for constraint in constraints:
        if isinstance(constraint, Bounds):
            require_length(constraint.lower, "lower", p)
            require_length(constraint.upper, "upper", p)
            terms.append(Term(constraint))
        elif isinstance(constraint, LinearConstraint):
            if (columns := constraint.A.shape[1]) != p:
                raise InputError(f"A has {columns} columns but needs {p}, one per column of X.")
            terms.append(Term(constraint.limits, constraint.A))
        else:
            linear, positions = linear_terms(constraint, p)
            terms += linear
            others += [(constraint, positions)] if positions else []
    terms += [Term(ConvexSet(others))] if others else []
    boxes = [atom for atom, matrix in terms if matrix is None and isinstance(atom, Bounds)]
    terms = [term for term in terms if not any(term.atom is box for box in boxes)]
    if scale is not None:
        terms = [Term(atom, _unscaled(matrix, scale)) for atom, matrix in terms]
    if boxes:
        lower = np.max([box.lower + np.zeros(p) for box in boxes], axis=0)
        upper = np.min([box.upper + np.zeros(p) for box in boxes], axis=0)
        terms.append(Term(Bounds(lower, upper).scaled(1.0 if scale is None else scale)))
    return terms


def _unscaled(matrix: Matrix | None, scale: Array) -> Matrix:
    from scipy import sparse

    return sparse.diags_array(1 / scale).tocsr() if matrix is None else times(matrix, 1 / scale)


def linear_terms(function: Callable[[Expression], Any], p: int) -> tuple[list[Term], list[int]]:
    """Read the linear constraints off a user's function, and list the positions of the others."""
    require_convex(lambda beta: (_zero(), listed(function(beta))), p, "constraint")
    found, others = _read(function, p, linear_only=True)
    return [
        Term(own.limits, own.A) if isinstance(own, LinearConstraint) else Term(own) for own in found
    ], others


def compiled_constraints(constraints: tuple[Any, ...], p: int) -> tuple[Any, ...]:
    """Restate as limits on linear forms whatever says no more, such as a bound on a max norm."""
    result = []
    for constraint in constraints:
        found, others = _read(constraint, p, False) if callable(constraint) else ([constraint], [])
        result += [*found, *[partial(_chosen, constraint, others)] * bool(others)]
    return tuple(result)


def _read(
    function: Callable[[Expression], Any], p: int, linear_only: bool
) -> tuple[list[Any], list[int]]:
    import cvxpy as cp

    found, others = [], []
    with cvx.quietly(), np.errstate(all="ignore"):
        symbols = Symbols([beta := cp.Variable(p)])
        for position, rule in enumerate(listed(function(beta))):
            try:
                if [variable.id for variable in rule.variables()] != [beta.id]:
                    raise Unrecognized("a constraint on other variables")
                found.append(read_limits(rule, symbols, linear_only))
            except Unrecognized:
                others.append(position)
    return [from_limits(own) for own in Limits.stacked(found)], others


def _chosen(function: Callable[[Expression], Any], positions: list[int], beta: Expression) -> Any:
    rules = listed(function(beta))
    return [rules[k] for k in positions]


def _zero() -> Expression:
    import cvxpy as cp

    return cp.Constant(0)


def from_limits(limits: Limits) -> Bounds | LinearConstraint:
    """State lower ≤ Aβ ≤ upper, as plain bounds if each row holds one coefficient."""
    A, lower, upper = limits
    if np.any(np.diff(A.indptr) != 1):
        return LinearConstraint(A.toarray() if 4 * A.nnz > np.prod(A.shape) else A, lower, upper)
    ends = np.sort([lower / A.data, upper / A.data], axis=0) + 0.0
    low, high = np.full(A.shape[1], -np.inf), np.full(A.shape[1], np.inf)
    np.maximum.at(low, A.indices, ends[0])
    np.minimum.at(high, A.indices, ends[1])
    return Bounds(low, high)


def shifted_term(term: Term, centre: Array) -> Term:
    """Restate linear limits on b as limits on b − centre."""
    limits, image = term.atom, centre if term.matrix is None else term.matrix @ centre
    return Term(
        limits._replace(lower=limits.lower - image, upper=limits.upper - image), term.matrix
    )


def for_responses(constraints: tuple[Any, ...], p: int, responses: int) -> tuple[Any, ...]:
    """Restate constraints on one vector of all coefficients. Limits hold for each response."""
    from scipy import sparse

    def tiled(limits: Bounds, size: int) -> Bounds:
        for name in ("lower", "upper"):
            require_length(getattr(limits, name), name, size)
        return limits.restrict(np.arange(size * responses) % size)

    def restated(own: Any) -> Any:
        if not isinstance(own, LinearConstraint):
            return partial(on_matrix, own, p) if callable(own) else tiled(own, p)
        constraint_terms((own,), p, None)  # raises if A has the wrong size
        A = sparse.kron(sparse.eye_array(responses), own.A, format="csc")
        return own._replace(A=A, limits=tiled(own.limits, own.A.shape[0]))

    return tuple(map(restated, constraints))


def listed(constraints: Any) -> list[Any]:
    if constraints is None:
        return []
    return list(constraints) if isinstance(constraints, list | tuple) else [constraints]


def _lined_up(
    ends: tuple[Values, Values], labels: tuple[Labels, Labels]
) -> tuple[tuple[Values, Values], tuple[Labels, Labels]]:
    """Put upper in the order of lower, if both have labels."""
    if (order := matching(labels[1], labels[0], "upper", "entry of lower")) is None:
        return ends, labels
    return (ends[0], read_only(ends[1][order])), (labels[0], labels[0])


def _limit(values: Any, name: str, missing: float) -> Values:
    if isinstance(values, list | tuple):
        values = [missing if value is None else value for value in values]
    limit = real_array(missing if values is None else values, name)
    if row_labels(values) and limit.shape[1:] == (1,):  # a frame of one column
        limit = limit[:, 0]
    if limit.ndim > 1 or np.isnan(limit).any():
        raise InputError(
            f"{name} must be a number or a vector, without NaN. Use None for no limit."
        )
    return read_only(limit.copy()) if limit.ndim else float(limit)
