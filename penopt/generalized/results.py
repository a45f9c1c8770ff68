"""What a generalized regression returns."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from penopt.analysis import proofs
from penopt.analysis.crosscheck import Report
from penopt.base.arrays import Array
from penopt.base.display import Displayed
from penopt.base.errors import UnboundedError
from penopt.base.progress import with_progress
from penopt.base.tables import data_frame, text_table
from penopt.base.validation import finite_vector
from penopt.generalized.holdout import Validation, alpha_grid
from penopt.generalized.inner import Minimum, convex_problem, minimize
from penopt.generalized.objective import Objective
from penopt.losses import Squared
from penopt.model.records import Form
from penopt.model.statement import Statement
from penopt.penalties import Lasso
from penopt.results.fit import labels

_SHOWN = 30
_PROFILE_SIZE = 21  # values of α in each part of the range
_ROUNDING = 1e-12  # of a mean squared error


@dataclass(frozen=True, eq=False)
class Profile:
    """V(α), the least objective at each α. Where there is none it is −∞, and the rest is NaN.

    Attributes
    ----------
    alpha, objective, lower_bound : ndarray
    r : ndarray
        The Ivanov radius of each solution.
    coef : ndarray
        One row for each α.
    """

    alpha: Array
    objective: Array
    lower_bound: Array
    r: Array
    coef: Array

    def to_frame(self) -> Any:
        """Return everything but the coefficients as a pandas data frame."""
        return data_frame({name: values for name, values in vars(self).items() if name != "coef"})


@dataclass(frozen=True, repr=False, eq=False)
class GeneralizedFit(Displayed):
    """A minimizer of RSS/n + λ·P(β), where P(β) = Σ (½(1 − α)βⱼ² + α|βⱼ|).

    Attributes
    ----------
    objective, alpha, lam : float
    coef : ndarray
    intercept : float
    lower_bound : float
        No β does better at any α of the range; after validation, at the chosen α.
    is_global : bool
        Whether ``lower_bound`` meets ``objective``, to 1e-9 of the size of its terms, or to 1e-6
        where rounding allows no better.
    r : float
        P at the solution. A global solution also minimizes RSS subject to P(β) ≤ r.
    mse, null_mse : float
        RSS/n on the training rows, and that of the intercept alone (or of 0, if there is none).
    kkt : float
        The largest relative violation of the optimality conditions in β.
    alpha_range : tuple of float
        The range that was searched.
    validation : Validation or None
        The held-out error of every candidate, with ``select="cv"``.
    solver : str
        The route that produced the answer.
    feature_names : tuple of str or None
    """

    objective: float
    alpha: float
    lam: float
    coef: Array
    intercept: float
    lower_bound: float
    is_global: bool
    r: float
    mse: float
    null_mse: float
    kkt: float
    alpha_range: tuple[float, float]
    validation: Validation | None
    solver: str
    feature_names: tuple[str, ...] | None
    _objective: Objective = field(repr=False)
    _minima: tuple[Minimum, ...] = field(repr=False)
    _asked_solver: str = field(repr=False)

    @property
    def alpha_max(self) -> float:
        """α* = 1 + 2·eigmin(XᵀX/n)/λ, past which the objective is unbounded below."""
        self._objective.data.require_unchanged()
        return self._objective.alpha_max(self.lam)

    @property
    def worse_than_null(self) -> bool:
        """Whether the fit has a larger training error than no coefficients at all."""
        return self.mse > self.null_mse * (1 + _ROUNDING)

    def predict(self, X: Any) -> Array:
        """Return intercept + X·coef. A data frame's columns are matched by name."""
        return self.intercept + self._objective.data.schema.read(X, len(self.coef)) @ self.coef

    def profile(self, alpha: Any = None) -> Profile:
        """Return V(α) at this λ, on the given values or on a grid over ``alpha_range``."""
        self._objective.data.require_unchanged()
        if alpha is None:
            alpha = np.union1d(alpha_grid(*self.alpha_range, _PROFILE_SIZE), self.alpha)
        grid = finite_vector(np.atleast_1d(alpha), "alpha")
        values = np.full((3, len(grid)), [[-math.inf], [-math.inf], [math.nan]])
        coef = np.full((len(grid), len(self.coef)), math.nan)
        for k in with_progress(range(len(grid)), len(grid), "profile"):
            try:
                found = minimize(self._objective, self.lam, float(grid[k]), self._asked_solver)
            except UnboundedError:
                continue
            values[:, k] = found.objective, found.lower_bound, found.r
            coef[k] = self._objective.to_data(found.coef)[0]
        return Profile(grid, values[0], values[1], values[2], coef)

    def cross_check(self, *, solver: str = "scs", tol: float = 1e-6) -> Report:
        """Solve the inner problems again through CVXPY and by FISTA, and compare with this fit.

        There is one row for each end of the range, or for the α chosen by validation. It is the
        `Problem.cross_check` of the convex problem behind that α, in that problem's own λ and r.
        For α < 0 that is the ridge problem of the sign pattern found.
        """
        self._objective.data.require_unchanged()
        rows = []
        for found in self._minima:
            problem, lam, scale, offset = convex_problem(
                self._objective, found.lam, found.alpha, found.coef
            )
            report = problem.cross_check(lam=lam, solver=solver, tol=tol)
            own = self._objective.from_data(self.coef) if found.alpha == self.alpha else found.coef
            row, own = report.rows[0], (own - offset) / scale
            level = np.mean(problem.data.y - problem.data.X @ own) if problem.intercept else 0.0
            if not problem.certify(own, level, lam=lam, tol=tol):
                note = "the fit does not solve this problem"
                row = row._replace(verdict="disagree", off=(*row.off, "fit"), note=note)
            rows.append(row._replace(note=f"alpha = {found.alpha:g}  {row.note}".rstrip()))
        return replace(report, rows=tuple(rows))

    def prove(self, digits: int = 16) -> proofs.Proof:
        """Enclose the exact solution at this α and λ, as `Fit.prove` does.

        For α < 0 it is the minimum over its own sign pattern, and the proof's ``guarantee`` is
        "local". The choice of α is not proved.

        Parameters
        ----------
        digits : int
        """
        own, kept = self._objective, self._objective.kept
        statement = Statement(own.data, 2 * Squared(), Lasso(), (), own.intercept, own.standardize)
        guess = self.coef[kept], self.intercept, self.lam
        proof = proofs.prove(statement, Form("lam", self.lam), *guess, digits, mixing=self.alpha)
        lower, upper, found = np.zeros(len(kept)), np.zeros(len(kept)), iter(proof.decimal)
        lower[kept], upper[kept] = proof.lower, proof.upper
        decimal = tuple(next(found) if each else "0" for each in kept)
        unique = proof.unique if kept.all() else False  # nothing restrains a constant column
        return replace(proof, lower=lower, upper=upper, decimal=decimal, unique=unique)

    def plot(self, ax: Any = None) -> Any:
        """Draw V(α) with this solution on it, and return the axes."""
        from penopt.plots import plot_profile

        return plot_profile(self, ax)

    def to_frame(self) -> Any:
        """Return a pandas data frame of the intercept and the coefficients, indexed by feature."""
        names = ["intercept", *labels(self.feature_names, len(self.coef))]
        return data_frame({"coef": np.append(self.intercept, self.coef)}, names)

    def __repr__(self) -> str:
        names, shown = labels(self.feature_names, len(self.coef)), np.flatnonzero(self.coef)
        rule = "the training objective"
        if self.validation is not None:
            rule = f"validation (held-out MSE {self.validation.mse.min():.8g})"
        proof = "A proved global minimum" if self.is_global else "Not proved to be global"
        rows = [["intercept", f"{self.intercept:.8g}"]]
        rows += [[names[j], f"{self.coef[j]:.8g}"] for j in shown[:_SHOWN]]
        lines = [
            f"Generalized regression at lam = {self.lam:.8g}: alpha = {self.alpha:.8g}, chosen "
            f"from [{self.alpha_range[0]:.6g}, {self.alpha_range[1]:.6g}] by {rule}",
            f"Objective {self.objective:.10g}, RSS/n = {self.mse:.8g}, r = {self.r:.8g}, "
            f"{len(shown)} of {len(names)} coefficients non-zero",
            f"{proof}: lower bound {self.lower_bound:.10g}, by {self.solver}",
        ]
        if self.worse_than_null:
            null = "the intercept alone" if self._objective.intercept else "predicting 0"
            lines.append(
                f"It fits worse than {null} (RSS/n = {self.null_mse:.8g}): outside [0, 1] the "
                "penalty rewards coefficients. Lower lam, narrow the range, or use select='cv'."
            )
        lines.append(text_table(["feature", "coef"], rows))
        if len(shown) > _SHOWN:
            lines.append(f"… and {len(shown) - _SHOWN} more")
        return "\n".join(lines)
