"""Ridge's leave-one-out losses from one decomposition.

Without row i the other rows' shares grow by 1/(1 − shareᵢ), which is the same as λ shrinking by
(1 − shareᵢ). At that λ, the left-out error is the full fit's residual over 1 − leverage.
"""

import numpy as np

from penopt.arrays import EPS, Array
from penopt.model import Model
from penopt.problem import Problem

_LARGEST_SIDE = 6000
_ACCURACY = 1e-7  # a bound on the relative rounding error; beyond it the folds are refitted


def ridge_losses(problem: Problem, lams: Array) -> Array | None:
    """Return the loss of each weighted row at each λ, or None where the formula is not exact."""
    model, weights = problem.model, problem.penalty.l1_l2()
    if weights is None or np.any(weights[0]) or not np.all(weights[1]) or not model.loss.quadratic:
        return None
    if model.constraints or problem.standardize:  # each fold would have scales of its own
        return None
    if model.n < 2 or min(model.n, model.p) > _LARGEST_SIDE or not np.isfinite(lams).all():
        return None
    shares = model.design.shares
    strengths = np.multiply.outer(1 - shares, lams / model.loss.total_weight)
    with np.errstate(all="ignore"):
        errors = (_tall if model.p < model.n - 1 else _wide)(model, weights[1], strengths)
    return None if errors is None else 0.5 * model.loss.total_weight * errors**2


def _tall(model: Model, l2: Array, strengths: Array) -> Array | None:
    design, shares = model.design, model.design.shares + np.zeros(model.n)
    inverse = 1 / np.sqrt(l2) + np.zeros(model.p)
    squares, right = np.linalg.eigh(design.gram(design.shares) * np.outer(inverse, inverse))
    scores = design.predict(right.T * inverse).T
    parts = (shares * model.y) @ scores
    leverage = shares[:, None] * (model.intercept + _resolve(scores**2, squares, strengths))
    residuals = model.y[:, None] - _resolve(scores * parts, squares, strengths)
    exact = _rounding(squares, strengths) <= _ACCURACY * (1 - leverage)
    return residuals / (1 - leverage) if exact.all() else None


def _wide(model: Model, l2: Array, strengths: Array) -> Array | None:
    root = np.sqrt(model.design.shares) + np.zeros(model.n)
    kernel = model.design.kernel(1 / l2) * np.outer(root, root)
    if model.intercept:  # its direction becomes the first eigenvector, which is dropped
        kernel -= (kernel.trace() / model.n or 1.0) * np.outer(root, root)
    squares, left = (part[..., model.intercept :] for part in np.linalg.eigh(kernel))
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
