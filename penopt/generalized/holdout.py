"""Choose α, and λ from a grid, by the error on held-out rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.progress import with_progress
from penopt.base.tables import data_frame
from penopt.generalized.inner import minimize
from penopt.generalized.objective import Objective
from penopt.model.data import Data

# Coefficients can grow without limit as α nears α*, so the search stops this far from 1 to α*.
_SHARE_OF_LIMIT = 0.95


@dataclass(frozen=True, eq=False)
class Validation:
    """The candidates of a search by validation, with one entry each in every array.

    Attributes
    ----------
    lam, alpha : ndarray
    mse : ndarray
        The mean over folds of the held-out mean squared error.
    se : ndarray
        Its standard error over the folds; NaN for a single split.
    """

    lam: Array
    alpha: Array
    mse: Array
    se: Array

    def to_frame(self) -> Any:
        """Return the candidates as a pandas data frame."""
        return data_frame(vars(self))


def alpha_grid(low: float, high: float, size: int) -> Array:
    """Spread ``size`` values over each part of a range: below 0, from 0 to 1, and above 1."""
    edges = [low, *(edge for edge in (0.0, 1.0) if low < edge < high), high]
    return np.unique(np.linspace(edges[:-1], edges[1:], size))


def nearest_ridge(low: float, high: float) -> float:
    """Return the α of a range that is nearest 0. It stands for them all at λ = 0."""
    return min(max(0.0, low), high)


def validate(
    whole: Objective,
    lams: Array,
    alphas: tuple[float, float],
    splits: list[tuple[Array, Array]],
    size: int,
    solver: str,
) -> Validation:
    """Score the α of the range that are admissible on every training fold and on all rows."""
    data = whole.data

    def training(rows: Array) -> Objective:
        return Objective(Data(data.X[rows], data.y[rows]), whole.intercept, whole.standardize)

    low, high = alphas
    tightest = whole
    if high > 1:  # α* orders the folds alike at every λ; they are rebuilt to spare memory
        for rows, _ in splits:
            tightest = min(tightest, training(rows), key=lambda each: each.alpha_max(1.0))
    candidates = []
    for lam in lams.tolist():
        limit = tightest.alpha_max(lam) if high > 1 else math.inf
        if lam == 0:
            candidates.append((lam, nearest_ridge(low, high)))
        elif low <= 1 or low < limit:
            start = max(low, 1.0)
            top = high if high < limit else min(high, start + _SHARE_OF_LIMIT * (limit - start))
            candidates += [(lam, alpha) for alpha in alpha_grid(low, top, size).tolist()]
    if not candidates:
        where = "" if tightest is whole else " on a training fold"
        raise tightest.unbounded(float(lams.min()), f"every alpha from {low:g} up{where}")

    errors = np.empty((len(splits), len(candidates)))
    for place in with_progress(range(errors.size), errors.size, "validation"):
        k, j = divmod(place, len(candidates))
        if j == 0:
            fold, held_out = training(splits[k][0]), splits[k][1]
            X, y = data.X[held_out], data.y[held_out]
        coef, intercept = fold.to_data(minimize(fold, *candidates[j], solver, prove=False).coef)
        errors[k, j] = np.mean((y - intercept - X @ coef) ** 2)
    spread = errors.std(axis=0, ddof=1) if len(splits) > 1 else np.full(len(candidates), np.nan)
    lam_values, alpha_values = np.array(candidates).T
    return Validation(
        lam_values, alpha_values, errors.mean(axis=0), spread / math.sqrt(len(splits))
    )
