"""Replace users' CVXPY functions by native terms, wherever they are recognized."""

from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import Array
from penopt.constraints import Bounds, LinearConstraint, compiled_constraints, from_limits
from penopt.expressions.affine import Unrecognized
from penopt.model import user_functions
from penopt.penalties.base import Penalty
from penopt.penalties.combined import Composed, Scaled, Sum
from penopt.penalties.compiler import compile_penalty, summing


class Compilation(NamedTuple):
    """A penalty and constraints on some unknowns; see `Compiled` for their ``owners``.

    ``obstacle`` names what kept a penalty's expression from being compiled.
    """

    penalty: Penalty
    constraints: tuple[Any, ...]
    owners: Array | None = None
    obstacle: str = ""


def compiled(
    penalty: Penalty, constraints: tuple[Any, ...], p: int, scale: Array | None, lifts: bool
) -> Compilation:
    """The penalty acts on scale∘β and the constraints on β. Inner variables need ``lifts``."""
    if any(map(callable, constraints)):
        joined, with_edges = user_functions.joined(penalty, constraints, p, scale)
        if joined is not penalty:  # it has taken in constraints on its variables
            penalty, constraints = joined, with_edges
        constraints = compiled_constraints(constraints, p)
    obstacle = ""
    if not penalty.built_in and penalty.convex and not _brings_methods(penalty):
        try:
            return _native(penalty, constraints, p, scale, lifts)
        except Unrecognized as error:
            obstacle = str(error)
    return literal(penalty, constraints, p, scale)._replace(obstacle=obstacle)


def literal(
    penalty: Penalty, constraints: tuple[Any, ...], p: int, scale: Array | None
) -> Compilation:
    """Keep every expression as the user wrote it."""
    if not penalty.built_in or any(map(callable, constraints)):
        penalty, constraints = user_functions.joined(penalty, constraints, p, scale)
    return Compilation(penalty, constraints)


def _native(
    penalty: Penalty, constraints: tuple[Any, ...], p: int, scale: Array | None, lifts: bool
) -> Compilation:
    from scipy import sparse

    native, limits, owners = compile_penalty(penalty, p)
    if owners is not None:
        if not lifts or any(map(callable, constraints)):
            raise Unrecognized("inner variables, beside several responses or other constraints")
        constraints = tuple(_lifted(each, summing(owners, p)) for each in constraints)
        scale = None if scale is None else np.where(owners < 0, 1.0, scale[owners])
    if scale is not None:
        limits = [own._replace(matrix=own.matrix @ sparse.diags_array(scale)) for own in limits]
    return Compilation(native, (*constraints, *map(from_limits, limits)), owners)


def _lifted(constraint: Bounds | LinearConstraint, sums: Any) -> LinearConstraint:
    if isinstance(constraint, LinearConstraint):
        return constraint._replace(A=constraint.A @ sums)
    lower, upper = (end + np.zeros(sums.shape[0]) for end in (constraint.lower, constraint.upper))
    return LinearConstraint(sums, lower, upper)


def _brings_methods(penalty: Penalty) -> bool:
    """Tell whether the user has written a prox, which is then the one to use and to test."""
    match penalty:
        case Sum(parts=parts):
            return any(map(_brings_methods, parts))
        case Scaled(inner=inner) | Composed(outer=inner):
            return _brings_methods(inner)
    return not penalty.built_in and penalty.provides("prox")
