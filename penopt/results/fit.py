"""What a solve returns."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.base.display import Displayed, html_table, html_text
from penopt.base.errors import InputError
from penopt.base.immutable import Immutable, cached
from penopt.base.tables import data_frame, text_table
from penopt.base.validation import require_same_order
from penopt.losses import Loss
from penopt.model.schema import Schema

_NOT_UNIQUE = "Other coefficients are optimal too (unique=False). "
CAVEATS = {
    "global": "",
    "local": "Guarantee: local, so the gap holds only near this fit. ",
    "stationary": "Guarantee: stationary, a local solution. ",
}
_MOST_SHOWN = 8  # responses
_UNUSED_SHARE = 1e-6  # of a budget; a smaller remainder may be the solver's tolerance


class Fit(Immutable, Displayed):
    """A certified solution, in the data's own units.

    Attributes
    ----------
    coef : ndarray of shape (p,), or (p, K) for K responses or classes
    intercept : float, or ndarray of shape (K,)
    lam : float
        The least λ at which these coefficients solve the Tikhonov problem. It is below the
        ``lam`` asked for where a range of λ shares the solution, such as above ``lam_max``.
    r, loss : float
        Ω and L at the solution.
    objective, lower_bound : float
        What the form minimizes (L + λ·Ω, L or Ω) at the solution, and a bound below its optimum.
    gap, kkt : float
        The relative duality gap (NaN if none can be had) and the KKT residual.
    guarantee : str
        "global" if ``lower_bound`` holds for all coefficients, "local" if it holds only near
        these, and "stationary" if there is no bound and only the first-order conditions hold.
    unique : bool or None
        Whether no other coefficients are optimal; None if that cannot be decided.
    is_global : bool
        False only for a local solution of a non-convex problem.
    form, strength : str, float
        What was asked for: "lam", "r" or "delta", and its value.
    solver : str
        The route that produced the answer.
    feature_names : tuple of str or None
        One per coefficient. The indicators of a factor are named ``column=level``.
    classes : tuple of str or None
        The labels that count as 0 and 1, if the response was text; or all of a multinomial one.
    """

    def __init__(
        self,
        coef: Array,
        intercept: Values,
        *,
        lam: float | Callable[[], float],
        r: float,
        loss: float,
        objective: float,
        lower_bound: float,
        guarantee: str,
        gap: float,
        kkt: float,
        unique: bool | None | Callable[[], bool | None],
        form: str,
        strength: float,
        solver: str,
        schema: Schema,
        family: Loss,
        is_global: bool = True,
        prover: Any = None,
        analyst: Any = None,
    ) -> None:
        level = float(intercept) if coef.ndim == 1 else intercept + np.zeros(coef.shape[1])
        vars(self).update(
            coef=coef, intercept=level, r=float(r), loss=float(loss), gap=float(gap),
            kkt=float(kkt), form=form, strength=strength, solver=solver, is_global=is_global,
            objective=float(objective), lower_bound=float(lower_bound), guarantee=guarantee,
            feature_names=schema.names, classes=schema.classes, _schema=schema, _family=family,
            _deferred={"lam": lam, "unique": unique},  # these can cost more than the solve
            _prover=prover, _analyst=analyst,
        )  # fmt: skip

    coef: Array
    intercept: Values
    r: float
    loss: float
    objective: float
    lower_bound: float
    guarantee: str
    gap: float
    kkt: float
    form: str
    strength: float
    solver: str
    is_global: bool
    feature_names: tuple[str, ...] | None
    classes: tuple[Any, ...] | None
    _schema: Schema
    _family: Loss
    _deferred: dict[str, Any]
    _prover: Callable[["Fit", int], Any] | None = None
    _analyst: Callable[["Fit"], Any] | None = None

    @property
    def lam(self) -> float:
        return float(self._resolve("lam"))

    @property
    def unique(self) -> bool | None:
        return self._resolve("unique")

    @property
    def slack(self) -> bool:
        """Whether a budget ``r`` was given that does not bind, so that the fit is unpenalized."""
        return self.form == "r" and self.r < self.strength * (1 - _UNUSED_SHARE) and self.lam == 0

    @property
    def df(self) -> float:
        """The degrees of freedom Σ ∂ŷᵢ/∂yᵢ at a fixed λ. The intercept is not counted.

        This, `dcoef_dlam`, `leverage` and `refit` come from the face of Ω and of the constraints
        on which the fit lies. They raise an `InputError` where they do not exist.
        """
        return self._analysis.sensitivity.df

    @property
    def dcoef_dlam(self) -> Array:
        """The derivative of ``coef`` in λ. At a knot it is that along the fit's own face."""
        return self._analysis.dcoef_dlam()

    @property
    def leverage(self) -> Array:
        """∂ŷᵢ/∂yᵢ for each row, the diagonal of the hat matrix. It includes the intercept."""
        return self._analysis.leverage()

    def refit(self) -> "Fit":
        """Return the certified minimizer of L alone, among the coefficients on this fit's face.

        Zeros, ties and active constraints stay as they are. For the lasso this is the unpenalized
        fit to the columns in use.
        """
        return self._analysis.refit()

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Return the linear predictor, offset + intercept + X·coef.

        A data frame's columns are matched by name if the problem was built from one. A problem
        that had an offset needs one here too, which may be a single number.
        """
        require_same_order(X=X, offset=offset)
        matrix = self._schema.read(X, len(self.coef))
        known = self._schema.read_offset(offset, matrix.shape[0], self.coef.shape[1:])
        return self.intercept + matrix @ self.coef + known

    def predict_mean(self, X: Any, offset: Any = None) -> Array:
        """Return predictions on the scale of y: such as probabilities, or Cox's relative risks."""
        return self._family.mean(self.predict(X, offset))

    def prove(self, digits: int = 16) -> Any:
        """Enclose the exact solution, and prove that its λ and its r give the same fit.

        Parameters
        ----------
        digits : int
            The significant digits of ``decimal``, at most 1,000.

        Returns
        -------
        Proof

        Raises
        ------
        InputError
            If proofs do not cover the problem or its size, or the extra ``proof`` is missing.
        NotProvedError
            If the optimality conditions could not be verified.
        """
        if self._prover is None:
            raise InputError(
                "A proof needs the training data, which a pickled, copied or loaded fit does not "
                "hold. Solve the problem again, and prove that fit."
            )
        return self._prover(self, digits)

    def to_frame(self) -> Any:
        """Return a pandas data frame of the intercept and then the coefficients, by feature.

        Its heading, ``columns.name``, says if the budget is slack and which label counts as 1.
        """
        names = ["intercept", *labels(self.feature_names, len(self.coef))]
        frame = data_frame(dict(zip(self._headings, self._table.T, strict=True)), names)
        return frame.rename_axis(columns=" ".join(remarks(self)) or None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON, for `load_model` and ``penopt predict``.

        The file is replaced in one step. It holds the coding of factors, but no training rows.
        """
        from penopt.results.saved import save_model

        save_model(self, path)

    def __repr__(self) -> str:
        summary, rows = self._overview()
        return f"{summary}\n{text_table(['feature', *self._headings[:_MOST_SHOWN]], rows)}"

    def _repr_html_(self) -> str:
        summary, rows = self._overview()
        return html_text(summary) + html_table(["feature", *self._headings[:_MOST_SHOWN]], rows)

    @property
    def _table(self) -> Array:
        return np.vstack([self.intercept, self.coef.reshape(len(self.coef), -1)])

    @property
    def _headings(self) -> list[str]:
        several = self.coef.ndim > 1
        return response_labels(self._schema, self.coef.shape[1]) if several else ["coef"]

    def _overview(self) -> tuple[str, list[list[str]]]:
        names, table = ["intercept", *labels(self.feature_names, len(self.coef))], self._table
        shown = 1 + np.flatnonzero(table[1:].any(axis=1))
        rows = [[names[j], *(f"{v:.8g}" for v in table[j, :_MOST_SHOWN])] for j in (0, *shown[:30])]
        if len(shown) > 30:
            rows.append([f"… and {len(shown) - 30} more", *[""] * (len(rows[0]) - 1)])
        summary = (
            f"Fit at {self.form} = {self.strength:.8g}: r = {self.r:.8g}, loss = {self.loss:.8g}, "
            f"{np.count_nonzero(self.coef)} of {self.coef.size} coefficients non-zero\n"
            f"{CAVEATS[self.guarantee]}{_NOT_UNIQUE * (self.unique is False)}"
            f"Relative gap {self.gap:.1e}, KKT residual {self.kkt:.1e}, by {self.solver}"
        )
        return "\n".join([summary, *remarks(self)]), rows

    def __getstate__(self) -> dict[str, Any]:
        deferred = {"lam": self.lam, "unique": self.unique}
        state = vars(self) | {"_deferred": deferred, "_prover": None, "_analyst": None}
        state.pop("_analysis", None)  # all four reach the data
        return state

    @cached
    def _analysis(self) -> Any:
        if self._analyst is None:
            raise InputError(
                "This needs a certified fit with its training data, which a pickled, copied or "
                "loaded fit does not hold. Solve the problem again, and ask that fit."
            )
        return self._analyst(self)

    def _resolve(self, name: str) -> Any:
        value = self._deferred[name]
        if callable(value):
            value = self._deferred[name] = value()
        return value


def labels(names: tuple[str, ...] | None, p: int) -> list[str]:
    return [f"x{j}" for j in range(p)] if names is None else list(names)


def response_labels(schema: Schema, count: int) -> list[str]:
    named = schema.responses or schema.classes
    return [f"y{k}" for k in range(count)] if named is None else list(map(str, named))


def remarks(fit: Fit) -> list[str]:
    """Return what a reader must know in order to interpret the coefficients."""
    said = [f"The budget is slack: the fit uses {fit.r:.8g} of {fit.strength:.8g}."] * fit.slack
    if fit.classes and fit.coef.ndim == 1:
        said.append(f"The label {fit.classes[1]!r} counts as 1, and {fit.classes[0]!r} as 0.")
    return said
