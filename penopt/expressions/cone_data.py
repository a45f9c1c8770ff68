"""CVXPY's conic form of an expression, with the place of its argument and its constant term."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import Array, Matrix
from penopt.expressions import cvx
from penopt.expressions.programs import split_model

_MARKER = np.pi * 1e77  # its multiples occur in no user's model


class ConeData(NamedTuple):
    """f(z) = min constant + linearᵀx + ½xᵀ·quadratic·x over x = (z, inner variables).

    The rows of right − matrix·x lie in the cones that ``dims`` lists, in Clarabel's order.
    """

    matrix: Matrix
    right: Array
    dims: Any
    linear: Array
    quadratic: Matrix
    constant: float


def compile_expression(build: Callable[[Any], Any], size: int) -> ConeData:
    import cvxpy as cp
    from scipy import sparse

    markers = _MARKER * np.arange(1, size + 1)
    with cvx.quietly():
        variable = cp.Variable(size)
        expression, constraints = split_model(build(variable))
        problem = cp.Problem(cp.Minimize(expression), [variable == markers, *constraints])
        data, chain, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={})
        matrix, right, width = sparse.csr_array(data["A"]), data["b"], len(data["c"])
        # With all its numbers set to zero, the program's optimal value is the constant term.
        blank = {"c": 0 * data["c"], "A": 0 * data["A"], "b": 0 * right}
        blank["P"] = sparse.csc_array((width, width))
        raw = chain.solve_via_data(problem, data | blank)
        constant = float(chain.invert(raw, inverse).opt_val)
    marked = np.isin(np.abs(right), markers)
    own = matrix[marked].indices[np.argsort(np.abs(right[marked]))]
    order = np.concatenate([own, np.setdiff1d(np.arange(width), own)])
    quadratic = sparse.csr_array(data.get("P", (width, width)))[order][:, order]
    data["dims"].zero -= size
    return ConeData(
        matrix[~marked][:, order],
        right[~marked],
        data["dims"],
        data["c"][order],
        quadratic,
        constant,
    )
