"""Solutions at many strengths."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.display import Displayed
from penopt.base.tables import data_frame, text_table
from penopt.model.schema import Schema
from penopt.results.fit import labels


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
    _schema: Schema

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self._schema.names

    def __len__(self) -> int:
        return len(self.lam)

    def predict(self, X: Any) -> Array:
        """Return the linear predictors, one row per strength."""
        matrix = self._schema.read(X, self.coef.shape[1])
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
