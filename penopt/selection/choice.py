"""What choosing by a criterion returns."""

from dataclasses import dataclass
from typing import Any

from penopt.base.arrays import Array
from penopt.base.display import Displayed
from penopt.base.tables import data_frame
from penopt.results.fit import Fit
from penopt.selection.criteria import CRITERIA


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Displayed):
    """A criterion over a grid of λ, and the fit at its optimum.

    Attributes
    ----------
    criterion : str
    best : Fit
        The certified fit at the optimum, which may lie between the points of a given grid.
    best_score, best_loss : float
        The least score, or for "lcurve" the greatest curvature; and ``loss`` there.
    interior : bool
        False if the score is as good at an end of the range of λ.
    caveat : str or None
        Why the choice should not be trusted: such as no interior optimum, or no real corner.
    grid, score : ndarray
        The values of λ and the criterion at each. It is infinite or NaN where it has no value.
    loss, r, df : ndarray
        L less its saturated value, Ω and the degrees of freedom at each.
    """

    criterion: str
    best: Fit
    best_score: float
    best_loss: float
    interior: bool
    caveat: str | None
    grid: Array
    score: Array
    loss: Array
    r: Array
    df: Array

    def to_frame(self) -> Any:
        """Return the grid with ``score``, ``loss``, ``r`` and ``df``, as a pandas data frame."""
        return data_frame(
            {"lam": self.grid, "score": self.score, "loss": self.loss, "r": self.r, "df": self.df}
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the criterion, or the L-curve with its corner, and return the matplotlib axes."""
        from penopt.plots import plot_selection

        return plot_selection(self, ax)

    def __repr__(self) -> str:
        extreme = "Greatest" if self.criterion == "lcurve" else "Least"
        summary = (
            f"{extreme} {CRITERIA[self.criterion]} from {len(self.grid)} values of lam: "
            f"{self.best_score:.8g}, at lam = {self.best.strength:.8g}"
        )
        return f"{summary}\n{self.caveat}" if self.caveat else summary
