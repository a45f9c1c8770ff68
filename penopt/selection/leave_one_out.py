"""Ridge's leave-one-out errors from one decomposition.

Without row i the other rows' shares grow by 1/(1 − shareᵢ), which is the same as λ shrinking by
(1 − shareᵢ). At that λ, the left-out error is the full fit's residual over 1 − leverage.
"""

import numpy as np

from penopt.base.arrays import EPS, Array
from penopt.model.model import Model
from penopt.model.principal_axes import column_axes, row_axes

_LARGEST_SIDE = 6000
_ACCURACY = 1e-7  # a bound on the relative rounding error; beyond it the folds are refitted


def ridge_errors(model: Model, lams: Array) -> Array | None:
    """Return y less its prediction for each weighted row and λ; None if the formula is inexact."""
    if not model.is_ridge:
        return None
    if model.n < 2 or min(model.n, model.p) > _LARGEST_SIDE or not np.isfinite(lams).all():
        return None
    strengths = np.multiply.outer(1 - model.design.shares, lams)
    with np.errstate(all="ignore"):
        return (_tall if model.p < model.n - 1 else _wide)(model, strengths)


def _tall(model: Model, strengths: Array) -> Array | None:
    weights, (squares, right) = model.weights + np.zeros(model.n), column_axes(model)
    scores = model.design.predict(right).T
    parts, constant = (weights * model.y) @ scores, model.intercept / model.loss.total_weight
    leverage = weights[:, None] * (constant + _resolve(scores**2, squares, strengths))
    residuals = model.y[:, None] - _resolve(scores * parts, squares, strengths)
    exact = _rounding(squares, strengths) <= _ACCURACY * (1 - leverage)
    return residuals / (1 - leverage) if exact.all() else None


def _wide(model: Model, strengths: Array) -> Array | None:
    root, (squares, left) = np.sqrt(model.weights) + np.zeros(model.n), row_axes(model)
    residuals = _resolve(left * ((root * model.y) @ left), squares, strengths) / root[:, None]
    exact = _rounding(squares, strengths) <= _ACCURACY
    return residuals / _resolve(left**2, squares, strengths) if exact.all() else None


def _resolve(terms: Array, squares: Array, strengths: Array) -> Array:
    """Return Σₖ termsᵢₖ / (squaresₖ + λ), with λ the same in every row or one for each."""
    if strengths.ndim == 1:
        return terms @ (1 / (squares[:, None] + strengths))
    return np.stack([(terms / (squares + lam[:, None])).sum(axis=1) for lam in strengths.T], axis=1)


def _rounding(squares: Array, strengths: Array) -> Array:
    return EPS * squares[-1] / (max(squares[0], 0.0) + strengths)
