"""What cross-validation returns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.display import Displayed
from penopt.base.errors import InputError
from penopt.base.immutable import Immutable
from penopt.base.tables import data_frame, text_table
from penopt.results.fit import Fit


class CrossValidation(Immutable, Displayed):
    """The validation loss over a grid of strengths, and the fit at the chosen one.

    Attributes
    ----------
    best : Fit
        The fit to all rows at the strength that ``rule`` chose.
    over, rule : str
        "lam" or "r"; "min" or "1se".
    grid : ndarray
        The strengths, in the order given.
    fold_loss : ndarray of shape (folds, len(grid))
        The problem's own loss on each fold's test rows: half the mean squared error by default.
        It is infinite where the fold's problem has no solution.
    mean, se : ndarray
        The mean over folds and its standard error (NaN for a single split).
    strength_min, strength_1se : float
        The strength with the least mean, and the most regularized one whose mean is within one
        standard error of that.
    index_min, index_1se : int
        Their positions in ``grid``.
    """

    def __init__(
        self,
        over: str,
        rule: str,
        grid: Array,
        fold_loss: Array,
        fold_weights: Array,
        refit: Callable[[float], Fit],
    ) -> None:
        self.over, self.rule, self.grid, self.fold_loss = over, rule, grid, fold_loss
        shares = fold_weights / fold_weights.sum()
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            self.mean = shares @ fold_loss
            self.se = np.sqrt(shares @ (fold_loss - self.mean) ** 2 / (len(shares) - 1))
        if not np.isfinite(self.mean).any():
            raise InputError("No strength of the grid has a solution in every fold. Widen it.")
        order = np.argsort(-grid if over == "lam" else grid, kind="stable")
        means = self.mean[order]
        least = means.min() + 1e-13 * abs(means.min())  # rounding must not break a tie
        self.index_min = int(order[np.argmax(means <= least)])
        allowed = least + np.nan_to_num(self.se[self.index_min])
        self.index_1se = int(order[np.argmax(means <= allowed)])
        self.strength_min = float(grid[self.index_min])
        self.strength_1se = float(grid[self.index_1se])
        self.best = refit(self.strength_min if rule == "min" else self.strength_1se)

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
            text_table(["rule", self.over, "validation loss", "standard error"], rows),
        ]
        if size > 1 and self.strength_min in (self.grid.min(), self.grid.max()):
            lines.append("The least loss is at an end of the grid.")
        return "\n".join(lines)
