"""Solutions at many strengths."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from penopt.arrays import Array
from penopt.coordinates import Coordinates
from penopt.display import Displayed
from penopt.errors import InputError, UnboundedError
from penopt.progress import with_progress
from penopt.records import Form, Solution
from penopt.results import labels, matched_columns
from penopt.solving import Solver
from penopt.solving.batches import Batches, last_of
from penopt.tables import data_frame, text_table
from penopt.validation import real_array


@dataclass(frozen=True, repr=False, eq=False)
class Path(Displayed):
    """Certified solutions at several strengths, in the order given.

    Attributes
    ----------
    lam, r : ndarray
        The strengths asked for, and their counterparts: Ω at each solution, or a multiplier.
    coef : ndarray
        One row of coefficients per strength.
    intercept, loss, gap : ndarray
    feature_names : tuple of str or None
    """

    lam: Array
    r: Array
    coef: Array
    intercept: Array
    loss: Array
    gap: Array
    feature_names: tuple[str, ...] | None

    def __len__(self) -> int:
        return len(self.lam)

    def predict(self, X: Any) -> Array:
        """Return the linear predictors, one row per strength."""
        matrix = matched_columns(X, self.feature_names, self.coef.shape[1])
        return (matrix @ self.coef.T + self.intercept).T

    def to_frame(self) -> Any:
        """Return a pandas data frame of the coefficients, indexed by λ and r."""
        names = labels(self.feature_names, self.coef.shape[1])
        frame = data_frame({"lam": self.lam, "r": self.r}).set_index(["lam", "r"])
        frame = type(frame)(self.coef, index=frame.index, columns=names)
        frame.insert(0, "intercept", self.intercept, allow_duplicates=True)
        return frame

    def plot(self, ax: Any = None, against: str = "lam") -> Any:
        """Draw each coefficient against "lam" or "r", and return the matplotlib axes."""
        from penopt.plots import plot_path

        return plot_path(self, ax, against=against)

    def __repr__(self) -> str:
        shown = np.unique(np.linspace(0, len(self) - 1, 20).round().astype(int))
        rows = [
            [f"{self.lam[k]:.6g}", f"{self.r[k]:.6g}", f"{self.loss[k]:.6g}",
             str(np.count_nonzero(self.coef[k])), f"{self.gap[k]:.0e}"]
            for k in shown
        ]  # fmt: skip
        title = f"Path of {len(self)} fits" + (f", {len(shown)} shown" * (len(shown) < len(self)))
        return f"{title}\n{text_table(['lam', 'r', 'loss', 'non-zero', 'gap'], rows, 0)}"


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


def assemble(
    coordinates: Coordinates,
    forms: Form,
    solutions: list[Solution],
    names: tuple[str, ...] | None,
    order: Array | None = None,
) -> Path:
    """Gather solutions, which are in the order of the strengths unless ``order`` is given."""
    kind, asked = forms
    order = np.arange(len(asked)) if order is None else order
    coef = np.empty((len(asked), coordinates.model.p))
    lam, r, loss, gap, intercept = np.empty((5, len(asked)))
    done = 0
    for solution in solutions:
        rows, proof = order[done : (done := done + np.size(solution.lam))], solution.certificate
        coef[rows], intercept[rows], lam[rows] = solution.coef, solution.intercept, solution.lam
        r[rows], loss[rows], gap[rows] = proof.r, proof.loss, proof.gap
    coef, intercept = coordinates.to_data(Solution(coef, intercept))
    lam, r = asked if kind == "lam" else lam, asked if kind == "r" else r
    return Path(lam, r, coef, intercept + np.zeros(len(asked)), loss, gap, names)
