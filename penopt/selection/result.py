"""What cross-validation returns."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.display import Displayed
from penopt.base.errors import InputError
from penopt.base.immutable import Immutable
from penopt.base.tables import data_frame, text_table
from penopt.results.fit import Fit
from penopt.selection.scoring import Scorer

_TIE = 1e-13  # a relative difference of means that is only rounding


class Curve:
    """The folds' scores over a grid, and the position that each rule chooses."""

    def __init__(self, over: str, grid: Array, scores: Array, weights: Array, sign: int) -> None:
        self.grid, self.scores = grid, scores
        shares = weights / weights.sum()
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            self.mean = shares @ scores
            self.se = np.sqrt(shares @ (scores - self.mean) ** 2 / (len(shares) - 1))
        if not np.isfinite(self.mean).any():
            raise InputError("No strength of the grid has a solution in every fold. Widen it.")
        self.error = sign * self.mean  # lower is better
        least = self.error.min() + _TIE * abs(self.error.min())
        self.is_best = self.error <= least
        order = np.argsort(-grid if over == "lam" else grid, kind="stable")
        best = int(order[self.is_best[order].argmax()])
        within = self.error[order] <= least + np.nan_to_num(self.se[best])
        self.chosen = {"min": best, "1se": int(order[within.argmax()])}


class CrossValidation(Immutable, Displayed):
    """The validation score over a grid of strengths, and the fit at the chosen one.

    Attributes
    ----------
    best : Fit
        The fit to all rows at the strength that ``rule`` chose.
    over, rule : str
        "lam" or "r"; "min" or "1se".
    scoring : str
        "loss", or the name of the score that was asked for.
    greater_is_better : bool
        True for AUC, and for a function that rewards good predictions.
    grid : ndarray
        The strengths, in the order given.
    fold_loss : ndarray of shape (folds, len(grid))
        The score on each fold's test rows: half the mean squared error by default. It is
        infinitely bad where the fold's problem has no solution.
    mean, se : ndarray
        The mean over folds and its standard error (NaN for a single split).
    strength_min, strength_1se : float
        The strength with the best mean, and the most regularized one whose mean is within one
        standard error of that.
    index_min, index_1se : int
        Their positions in ``grid``.
    """

    def __init__(self, over: str, rule: str, scorer: Scorer, curve: Curve, best: Fit) -> None:
        self.over, self.rule, self.best = over, rule, best
        self.scoring, self.greater_is_better = scorer.name, scorer.greater_is_better
        self.grid, self.fold_loss = curve.grid, curve.scores
        self.mean, self.se = curve.mean, curve.se
        self.index_min, self.index_1se = curve.chosen["min"], curve.chosen["1se"]
        self.strength_min = float(self.grid[self.index_min])
        self.strength_1se = float(self.grid[self.index_1se])

    def to_frame(self) -> Any:
        """Return the grid with the mean and standard error, as a pandas data frame."""
        return data_frame({self.over: self.grid, "mean": self.mean, "se": self.se})

    def plot(self, ax: Any = None) -> Any:
        """Draw the validation curve, and return the matplotlib axes."""
        from penopt.plots import plot_cross_validation

        return plot_cross_validation(self, ax)

    def __repr__(self) -> str:
        rows = [
            [rule + " (best)" * (rule == self.rule), f"{self.grid[k]:.6g}", f"{self.mean[k]:.6g}",
             f"{self.se[k]:.3g}"]
            for rule, k in (("min", self.index_min), ("1se", self.index_1se))
        ]  # fmt: skip
        folds, size = self.fold_loss.shape
        lines = [
            f"Cross-validation over {size} values of {self.over}, in {folds} folds",
            text_table(["rule", self.over, f"validation {self.scoring}", "standard error"], rows),
        ]
        if size > 1 and self.strength_min in (self.grid.min(), self.grid.max()):
            lines.append("The best score is at an end of the grid.")
        return "\n".join(lines)
