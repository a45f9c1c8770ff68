"""Solutions at many strengths."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.arrays import Array
from penopt.coordinates import Coordinates
from penopt.errors import InputError, UnboundedError
from penopt.model import Form, Solution
from penopt.progress import with_progress
from penopt.results import labels, matched_columns
from penopt.solving import Solver
from penopt.tables import data_frame, text_table
from penopt.validation import real_array


@dataclass(frozen=True, repr=False, eq=False)
class Path:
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

    def __repr__(self) -> str:
        shown = np.unique(np.linspace(0, len(self) - 1, 20).round().astype(int))
        rows = [
            [f"{self.lam[k]:.6g}", f"{self.r[k]:.6g}", f"{self.loss[k]:.6g}",
             str(np.count_nonzero(self.coef[k])), f"{self.gap[k]:.0e}"]
            for k in shown
        ]  # fmt: skip
        title = f"Path of {len(self)} fits" + (f", {len(shown)} shown" * (len(shown) < len(self)))
        return f"{title}\n{text_table(['lam', 'r', 'loss', 'non-zero', 'gap'], rows, 0)}"


def read_strengths(lam: Any = None, r: Any = None, delta: Any = None) -> list[Form] | None:
    """Return one form per value of the strength given, or None if none is."""
    given = {k: v for k, v in {"lam": lam, "r": r, "delta": delta}.items() if v is not None}
    if len(given) > 1:
        raise InputError(f"Give only one of {' and '.join(given)}, or neither for a default grid.")
    for name, values in given.items():
        array = np.atleast_1d(real_array(values, name))
        if array.ndim > 1 or not array.size:
            raise InputError(f"{name} must be a number or a non-empty list of numbers.")
        return [Form.read(**{name: value}) for value in array.tolist()]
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
    return np.geomspace(1.0, depth, size) * (top or model.typical_lam)


def trace(solver: Solver, forms: list[Form]) -> list[Solution]:
    """Solve from the most to the least regularized, each from the solution before."""
    order = sorted(range(len(forms)), key=lambda k: forms[k].value, reverse=forms[0].kind != "r")
    solutions: dict[int, Solution] = {}
    previous = None
    for k in with_progress(order, len(order), "path"):
        solutions[k] = solution = solver.solve(forms[k], previous)
        if previous is not None:
            previous.point = None  # n + p numbers each, which a long path need not keep
        previous = solution if 0 < solution.lam < math.inf else None
    return [solutions[k] for k in range(len(forms))]


def assemble(
    coordinates: Coordinates,
    forms: list[Form],
    solutions: list[Solution],
    names: tuple[str, ...] | None,
) -> Path:
    stack = Solution(
        np.array([solution.coef for solution in solutions]),
        np.array([solution.intercept for solution in solutions]),  # type: ignore[arg-type]
    )
    coef, intercept = coordinates.to_data(stack)
    asked = np.array([form.value for form in forms])
    lam, r, loss, gap = np.array(
        [(s.lam, s.certificate.r, s.certificate.loss, s.certificate.gap) for s in solutions]
    ).T
    lam, r = asked if forms[0].kind == "lam" else lam, asked if forms[0].kind == "r" else r
    return Path(lam, r, coef, intercept + np.zeros(len(forms)), loss, gap, names)
