"""The criteria, each a function of one fit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from penopt.analysis.sensitivity import require_room
from penopt.base.arrays import dense
from penopt.base.errors import InputError
from penopt.base.validation import positive
from penopt.linalg.leastsquares import least_squares
from penopt.losses import Squared
from penopt.model.model import Model
from penopt.model.principal_axes import ridge_roots
from penopt.selection.traces import PathFit, RidgeFit

CRITERIA = {
    "aic": "AIC",
    "bic": "BIC",
    "gcv": "GCV",
    "alo": "approximate leave-one-out loss",
    "lcurve": "curvature of the L-curve",
}

Scored = RidgeFit | PathFit


def read_criterion(name: Any, model: Model, noise_variance: Any) -> Callable[[Scored], float]:
    """Return the function that gives a fit's score."""
    if not (isinstance(name, str) and name in CRITERIA):
        raise InputError(
            f"criterion must be one of {', '.join(map(repr, CRITERIA))}, not {name!r}."
        )
    to_deviance = 2 * model.n / model.loss.total_weight  # for the squared loss, to RSS
    if name in ("aic", "bic"):
        variance = _dispersion(model, noise_variance)
        price = 2.0 if name == "aic" else math.log(model.design.base.n)
        constant = model.n * math.log(2 * math.pi * variance) * model.loss.quadratic
        rows = model.n - model.levels
        return lambda fit: (
            constant + to_deviance * fit.excess / variance + price * (rows - fit.residual_df)
        )
    if noise_variance is not None:
        raise InputError(f"Only AIC and BIC use noise_variance. Leave it out for {name!r}.")
    if name == "gcv":
        return lambda fit: np.divide(to_deviance * fit.excess, fit.residual_df**2)
    if name == "alo":
        if model.design.responses > 1:
            raise InputError("'alo' takes one response. Use 'gcv', 'aic' or cross_validate().")
        return lambda fit: fit.left_out_loss()
    squares = ridge_roots(model.replaced(loss=Squared(), constraints=[]))
    return lambda fit: _curvature(fit, 2 if squares else model.penalty.degree or 1)


def _curvature(fit: Scored, degree: float) -> float:
    """Return the curvature of (½·log L, log Ω / degree), the logarithms of two norms.

    Along the path dL = −λ·dΩ, so second derivatives cancel and only dΩ/dλ is needed.
    """
    decline = np.divide(-fit.lam * fit.penalty_slope(), fit.penalty)
    ratio = np.divide(fit.lam * fit.penalty, fit.excess)
    turn = ratio * (1 - decline - decline * ratio) / (2 * degree * decline)
    return turn / np.hypot(ratio / 2, 1 / degree) ** 3 if decline > 0 else math.nan


def _dispersion(model: Model, given: Any) -> float:
    """Return the variance given, or that of least squares' residuals; 1 for other likelihoods."""
    if model.loss.of_residuals and not model.loss.quadratic:
        raise InputError(f"AIC and BIC need a likelihood, and {model.loss!r} is none. Use 'alo'.")
    if given is not None:
        return positive(given, "noise_variance")
    if model.loss.has_dispersion:
        raise InputError("AIC and BIC need this loss's dispersion. Give it as noise_variance.")
    if not model.loss.quadratic:
        return 1.0
    if model.n > model.p + model.levels:
        require_room(model.n * model.p)
        matrix, means = model.design.explicit()
        root = np.sqrt(model.design.shares) + np.zeros(model.n)
        fit = least_squares(root[:, None] * (dense(matrix) - means), root * model.y)
        squares = np.sum((root * (model.y - model.design.predict(fit.coef))) ** 2)
        if 0.5 * model.loss.total_weight * squares > model.nearly_exact_loss:
            return float(model.n * squares / (model.n - fit.rank - model.levels))
    raise InputError(
        "AIC and BIC need the variance of the noise, but least squares leaves no residuals here to "
        "estimate it from. Give noise_variance, or use 'alo' or 'gcv'."
    )
