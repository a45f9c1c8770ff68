"""How predictions on held-out rows are scored."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.losses import Loss

# Predictions this share of the way from the mean to y are good, and inside any score's domain.
_NEARLY_PERFECT = 0.9


class Scorer(NamedTuple):
    """``score(y, eta, weights)`` gives one number for each row of linear predictors ``eta``."""

    name: str
    score: Callable[[Array, Array, Array], Any]
    greater_is_better: bool = False
    is_loss: bool = False


def read_scoring(scoring: Any, loss: Loss, y: Array, weights: Array | None) -> Scorer:
    """Return the scorer that ``cross_validate(scoring=...)`` names."""
    if scoring is None:
        return Scorer("loss", partial(_excess_loss, loss), is_loss=True)
    if callable(scoring):
        score = partial(_by_function, scoring, weights is not None, loss)
        name = getattr(scoring, "__name__", "")
        rising = _rewards_good_predictions(scoring, y, weights)
        return Scorer(name if name.isidentifier() else "score", score, rising)
    if not (isinstance(scoring, str) and scoring in _NAMED):
        raise InputError(
            f"scoring must be None for the problem's loss, one of {', '.join(map(repr, _NAMED))}, "
            f"or a function of (y, prediction), not {scoring!r}."
        )
    if scoring != "mae" and not 0 <= y.min() <= y.max() <= 1:
        raise InputError(
            f"scoring={scoring!r} needs labels 0 and 1, or proportions, but y runs from "
            f"{y.min():g} to {y.max():g}. Recode y, or use scoring='mae'."
        )
    return Scorer(scoring, partial(_NAMED[scoring], loss), scoring == "auc")


def _excess_loss(loss: Loss, y: Array, eta: Array, weights: Array) -> Array:
    """The saturated loss depends on y alone, so left in it would only inflate the folds' spread."""
    shares = loss.total_weight * weights / weights.sum()
    values = (
        loss.value(y, eta, shares) if loss.quadratic else [loss.value(y, e, shares) for e in eta]
    )
    return np.asarray(values) - loss.least_value(y, shares)


def _absolute_error(loss: Loss, y: Array, eta: Array, weights: Array) -> Array:
    return np.abs(y - loss.mean(eta)) @ weights / weights.sum()


def _misclassification(loss: Loss, y: Array, eta: Array, weights: Array) -> Array:
    return np.where(loss.mean(eta) > 0.5, 1 - y, y) @ weights / weights.sum()


def _auc(loss: Loss, y: Array, eta: Array, weights: Array) -> Array:
    """A row is y of a positive and 1 − y of a negative. Tied predictions count half."""
    positive, negative = weights * y, weights * (1 - y)
    if not (positive.any() and negative.any()):
        raise InputError(
            "scoring='auc' needs both classes among the test rows of every fold, and one fold has "
            "a single class. Use fewer folds, stratified ones, or scoring='misclassification'."
        )
    areas = np.empty(len(eta))
    for k, predictions in enumerate(eta):
        rank = np.unique(predictions, return_inverse=True)[1]
        tied = np.bincount(rank, negative)
        areas[k] = np.bincount(rank, positive) @ (tied.cumsum() - tied / 2)
    return areas / (positive.sum() * negative.sum())


_NAMED = {"auc": _auc, "misclassification": _misclassification, "mae": _absolute_error}


def _by_function(
    function: Any, weighted: bool, loss: Loss, y: Array, eta: Array, weights: Array
) -> list[float]:
    return [_call(function, y, row, weights if weighted else None) for row in loss.mean(eta)]


def _rewards_good_predictions(function: Any, y: Array, weights: Array | None) -> bool:
    """Tell a score such as R² from an error, since minimizing it would choose the worst fit."""
    mean = np.average(y, weights=weights)
    good = mean + _NEARLY_PERFECT * (y - mean)
    backwards, order = np.empty(len(y)), np.argsort(y)
    backwards[order] = good[order[::-1]]
    scores = [_call(function, y, prediction, weights) for prediction in (good, backwards)]
    return scores[0] > scores[1] and not math.isclose(*scores)


def _call(function: Any, y: Array, prediction: Array, weights: Array | None) -> float:
    keywords = {} if weights is None else {"sample_weight": weights.copy()}
    try:
        value = float(function(y.copy(), prediction.copy(), **keywords))
    except TypeError as error:
        call = "scoring(y, prediction" + ", sample_weight=weights" * bool(keywords)
        raise InputError(f"{call}) must return one number, but failed: {error}") from error
    if math.isnan(value):
        raise InputError(
            f"scoring returned NaN for {len(y)} row(s). It must score every fold, and constant "
            "predictions too."
        )
    return value
