"""Default grids, and the walk along a list of strengths."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError, NotConvergedError, UnboundedError
from penopt.base.progress import with_progress
from penopt.base.tolerances import rank_tolerance
from penopt.base.validation import real_array
from penopt.model.model import Model
from penopt.model.records import Form, Solution
from penopt.model.typical import typical_lam
from penopt.solving import Solver
from penopt.solving.batches import Batches, last_of

_TALL_DEPTH, _WIDE_DEPTH = 1e-3, 1e-2  # the least λ of a default grid, as a share of the largest
_LEAST_DEPTH = 1e-40  # columns whose sizes differ by more than its root need standardizing
_SLIGHT = 1e-2  # the share of a direction that a ridge term leaves, or takes, at the grid's ends
_MOST_DECOMPOSED = 300  # columns; with more, their sizes stand in for the eigenvalues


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


def default_grid(solver: Solver, size: int, *, whole_spectrum: bool = True) -> Array:
    """Return λ values, evenly spaced in the logarithm, from the null fit downwards.

    With ``whole_spectrum`` they go on until a ridge term leaves every direction nearly alone.
    """
    model = solver.model
    depth = _TALL_DEPTH if model.n > model.p else _WIDE_DEPTH
    try:
        top = solver.solve(Form("lam", math.inf)).lam or typical_lam(model)
    except (UnboundedError, NotConvergedError):
        if model.penalty.built_in:
            raise
        top = math.inf
    if not top < math.inf:  # no λ gives the null fit: go from strong shrinkage to almost none
        top, depth = typical_lam(model) / _SLIGHT, _TALL_DEPTH * depth
    if whole_spectrum:
        depth = min(depth, max(_SLIGHT * _least_ridge_eigenvalue(model) / top, _LEAST_DEPTH))
    return depth ** (np.arange(size) / max(size - 1, 1)) * top


def _least_ridge_eigenvalue(model: Model) -> float:
    """Return the λ at which a ridge term halves the weakest direction; ∞ without such a term."""
    weights = (model.penalty.l1_l2() or (0.0, 0.0))[1] + np.zeros(model.p)
    ridged = weights > 0
    if not ridged.any():
        return math.inf
    curvatures = 1 / (model.steps[ridged] * weights[ridged])
    if model.p > _MOST_DECOMPOSED:
        return float(curvatures.min() if model.n > model.p else np.median(curvatures))
    # Decomposing the correlations keeps small columns from drowning in the large ones' rounding.
    gram = model.gram[np.ix_(ridged, ridged)]
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    values, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
    if not (kept := values > rank_tolerance((model.n, model.p)) * values[-1]).any():
        return math.inf
    inverse_root = vectors[:, kept] / np.sqrt(np.outer(curvatures, values[kept]))
    return float(np.linalg.norm(inverse_root, 2) ** -2)


def trace(
    solver: Solver, forms: Form, start: Solution | None = None
) -> tuple[list[Solution], Array]:
    """Solve from the most to the least regularized, each from the solution before.

    ``start`` is a solution that is at least as regularized as the first.
    Return the solutions, of which one may be a stack of several, and the order of the strengths.
    """
    kind, values = forms
    order = (values if kind == "r" else -values).argsort(kind="stable")
    values, batches = values[order], Batches(solver)
    batched = kind == "lam" and batches.apply
    solutions, previous, done = [], start, 0
    if batched and start is None and values[0] < math.inf and not solver.model.is_ridge:
        previous = batches.origin(float(values[0]))
    for k in with_progress(range(len(values)), len(values), "path"):
        if k < done:
            continue
        stack = None
        if batched and 0 < values[k] < math.inf and (previous or solver.model.is_ridge):
            ahead = values[k:]
            stack = batches.advance(ahead[ahead > 0], previous or solver.model.start())
        solution = stack or batches.single(Form(kind, float(values[k])), previous)
        # A long path need not keep n + p more numbers for each solution.
        solutions.append(replace(solution, point=None))
        if (done := done + np.size(solution.lam)) == len(values):
            break
        previous = last_of(stack) if stack else solution if 0 < solution.lam < math.inf else None
    return solutions, order
