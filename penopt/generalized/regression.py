"""The outer search over α."""

import math
from typing import Any

import numpy as np

from penopt.base.errors import InputError, UnboundedError
from penopt.base.validation import (
    LARGEST_VALUE,
    count,
    flag,
    number,
    real_array,
    weight_vector,
)
from penopt.expressions import cvx
from penopt.generalized.holdout import nearest_ridge, validate
from penopt.generalized.inner import Minimum, minimize
from penopt.generalized.objective import Objective
from penopt.generalized.results import GeneralizedFit
from penopt.model.data import Data
from penopt.model.schema import coded
from penopt.selection import read_splits


def generalized_regression(
    X: Any,
    y: Any,
    lam: Any,
    alpha: Any = (-20, 20),
    *,
    intercept: bool = True,
    standardize: bool = False,
    select: str = "objective",
    solver: str = "auto",
    cv: Any = 5,
    size: int = 11,
) -> GeneralizedFit:
    """Minimize RSS/n + λ·Σ (½(1 − α)βⱼ² + α|βⱼ|) over β, and over α in a range.

    This is Kinlay's scaling: ``lam`` is twice that of a `Problem` with the same solution.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame of shape (n, p)
    y : array_like of shape (n,)
    lam : float, or with ``select="cv"`` a list of them
    alpha : (float, float) or float
        The range of α, or one value. It may reach below 0 and above 1.
    intercept : bool
        Whether to fit an intercept, which is never penalized.
    standardize : bool
        Penalize s∘β, with s the columns' standard deviations. ``coef`` stays in the data's units.
    select : {"objective", "cv"}
        "objective" takes the α with the least objective, which is always an end of the range.
        "cv" takes the α and λ with the least held-out squared error, among those that have a
        minimum on every training fold, and fits them to all rows.
    solver : str
        For the inner problems: "auto", "fista", or a CVXPY solver such as "scs".
    cv : int, splitter or list of (train, test) indices
        As for `Problem.cross_validate`. Used by ``select="cv"``.
    size : int
        How many α validation tries in each part of the range: below 0, in [0, 1] and above 1.

    Raises
    ------
    UnboundedError
        If the range is infinite or reaches past α* (see `alpha_max`).
    """
    if select not in ("objective", "cv"):
        raise InputError(f"select must be 'objective' or 'cv', not {select!r}.")
    solver = str(solver).lower()
    if solver not in ("auto", "fista"):
        cvx.solver_name(solver)
    lams = weight_vector(np.atleast_1d(real_array(lam, "lam")), "lam")
    if len(lams) > 1 and select != "cv":
        raise InputError("The objective cannot choose among several lam. Pass select='cv'.")
    low, high = _read_range(alpha)
    if (data := Data(X, y)).responses > 1:
        raise InputError(
            f"Generalized regression takes one response, but y has {data.responses} columns. Fit "
            "each in turn."
        )
    objective = _objective(data, intercept, standardize)
    if not lams.any():  # α has no effect, so any finite part of the range stands for it
        low, high = (end if math.isfinite(end) else nearest_ridge(low, high) for end in (low, high))
    elif low == -math.inf:
        raise objective.unbounded(float(lams.max()), "a range of alpha that starts at -inf")

    validation = None
    if select == "cv":
        splits, size = read_splits(cv, X, y), count(size, "size", 2)
        validation = validate(objective, lams, (low, high), splits, size, solver)
        chosen = validation.mse.argmin()
        lam, alpha = float(validation.lam[chosen]), float(validation.alpha[chosen])
        searched = validation.alpha[validation.lam == lam]
        low, high = float(searched.min()), float(searched.max())
        minima = [minimize(objective, lam, alpha, solver)]
    else:
        minima = _ends(objective, float(lams[0]), low, high, solver)
    best = min(minima, key=lambda each: each.objective)
    bound = min(each.lower_bound for each in minima)
    coef, level = objective.to_data(best.coef)
    return GeneralizedFit(
        objective=best.objective, alpha=best.alpha, lam=best.lam, coef=coef, intercept=level,
        lower_bound=bound, null_mse=objective.null_loss,
        is_global=best.objective - bound <= best.tolerance, r=best.r, mse=best.mse, kkt=best.kkt,
        alpha_range=(low, high), validation=validation, solver=best.solver,
        feature_names=data.names,
        _objective=objective, _minima=tuple(minima), _asked_solver=solver,
    )  # fmt: skip


def alpha_max(X: Any, lam: float, *, intercept: bool = True, standardize: bool = False) -> float:
    """Return α* = 1 + 2·eigmin(XᵀX/n)/λ, with X centred and standardized as in the fit.

    Generalized regression has a minimum at every finite α < α* and at none above. At α* itself
    it depends on y, except that α = 1 always has one.
    """
    data = Data(X, np.zeros(coded(X).matrix.shape[0]))
    return _objective(data, intercept, standardize).alpha_max(number(lam, "lam"))


def _objective(data: Data, intercept: Any, standardize: Any) -> Objective:
    return Objective(data, flag(intercept, "intercept"), flag(standardize, "standardize"))


def _ends(objective: Objective, lam: float, low: float, high: float, solver: str) -> list[Minimum]:
    """Solve the ends of the range. V is a minimum of functions affine in α, so one of them wins."""
    if lam == 0:
        return [minimize(objective, lam, nearest_ridge(low, high), solver)]
    upper = minimize(objective, lam, high, solver)
    if low == high:
        return [upper]
    return [minimize(objective, lam, low, solver, cutoff=upper.objective), upper]


def _read_range(alpha: Any) -> tuple[float, float]:
    ends = real_array(alpha, "alpha").ravel().tolist()
    if len(ends) not in (1, 2) or not ends[0] <= ends[-1]:
        raise InputError(
            f"alpha must be one number or a range (low, high) with low <= high, not {alpha!r}."
        )
    if math.isinf(ends[0]) and ends[0] == ends[-1]:
        raise UnboundedError(f"alpha = {ends[0]} has no minimum. Use a finite value or range.")
    if any(LARGEST_VALUE < abs(end) < math.inf for end in ends):
        raise InputError(f"alpha must be at most {LARGEST_VALUE:g} in size, not {alpha!r}.")
    return ends[0], ends[-1]
