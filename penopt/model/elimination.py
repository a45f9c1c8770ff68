"""Leave out the columns whose coefficients are held at 0, so that solvers see no such bound."""

import numpy as np

from penopt.base.arrays import Array
from penopt.constraints import Bounds, constraint_terms
from penopt.linalg.operators import Operator
from penopt.model.statement import Statement


def eliminated(statement: Statement) -> tuple[Statement, Array] | None:
    """Return the same problem on the other columns, and their indices.

    None means that no column is held at 0, or that the problem cannot be stated without it.
    """
    data, penalty, constraints = statement.data, statement.penalty, statement.constraints
    bounds = tuple(each for each in constraints if isinstance(each, Bounds))
    if not bounds or any(map(callable, constraints)) or data.responses > 1:
        return None
    if isinstance(data.X, Operator) or not (penalty.built_in and penalty.provides("restrict")):
        return None
    box = constraint_terms(constraints, data.p, None)[-1].atom
    kept = np.flatnonzero((box.lower != 0) | (box.upper != 0))
    if len(kept) in (0, data.p):
        return None
    rest = [each.restrict(kept) for each in constraints if each not in bounds]
    if not all(abs(each.A).sum(axis=1).all() for each in rest):  # a row on those columns alone
        return None
    if np.isfinite([box.lower[kept], box.upper[kept]]).any():
        rest.append(box.restrict(kept))
    parts = data.restrict(kept), statement.loss, penalty.restrict(kept), tuple(rest)
    return Statement(*parts, statement.intercept, statement.standardize), kept
