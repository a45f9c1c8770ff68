"""Default grids, and the walk along a list of strengths."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError, UnboundedError
from penopt.base.progress import with_progress
from penopt.base.validation import real_array
from penopt.model.records import Form, Solution
from penopt.solving import Solver
from penopt.solving.batches import Batches, last_of


def read_strengths(lam: Any = None, r: Any = None, delta: Any = None) -> Form | None:
    """Return the form with its array of strengths, or None if none is given."""
    given = {k: v for k, v in {"lam": lam, "r": r, "delta": delta}.items() if v is not None}
    if len(given) > 1:
        raise InputError(f"Give only one of {' and '.join(given)}, or neither for a default grid.")
    for name, values in given.items():
        array = np.atleast_1d(real_array(values, name))
        if array.ndim > 1 or not array.size:
            raise InputError(f"{name} must be a number or a non-empty list of numbers.")
        kind = Form.read(**{name: array.min()}).kind  # the least is NaN if any is
        return Form(kind, array.copy())
    return None


def default_grid(solver: Solver, size: int) -> Array:
    """Return λ values, evenly spaced in the logarithm, from the null model downwards."""
    model = solver.model
    depth = 1e-3 if model.n > model.p else 1e-2
    try:
        top = solver.solve(Form("lam", math.inf)).lam
    except UnboundedError:
        if model.penalty.built_in:
            raise
        top = math.inf
    if top == math.inf:  # go from strong shrinkage to almost none
        top, depth = 100 * model.typical_lam, 1e-3 * depth
    return depth ** (np.arange(size) / max(size - 1, 1)) * (top or model.typical_lam)


def trace(solver: Solver, forms: Form) -> tuple[list[Solution], Array]:
    """Solve from the most to the least regularized, each from the solution before.

    Return the solutions, of which one may be a stack of several, and the order of the strengths.
    """
    kind, values = forms
    order = (values if kind == "r" else -values).argsort(kind="stable")
    values, batches = values[order], Batches(solver)
    batched = kind == "lam" and batches.apply
    solutions, previous, done = [], None, 0
    if batched and values[0] < math.inf and not solver.model.is_ridge:
        previous = batches.origin(float(values[0]))
    for k in with_progress(range(len(values)), len(values), "path"):
        if k < done:
            continue
        stack = None
        if batched and 0 < values[k] < math.inf and (previous or solver.model.is_ridge):
            ahead = values[k:]
            stack = batches.advance(ahead[ahead > 0], previous or solver.model.start())
        solution = stack or solver.solve(Form(kind, float(values[k])), previous)
        # A long path need not keep n + p more numbers for each solution.
        solutions.append(replace(solution, point=None))
        if (done := done + np.size(solution.lam)) == len(values):
            break
        previous = last_of(stack) if stack else solution if 0 < solution.lam < math.inf else None
    return solutions, order
