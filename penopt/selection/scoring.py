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
    """``score(loss, y, eta, weights)`` gives one number for each of a stack of predictions."""

    name: str
    score: Callable[[Loss, Array, Array, Array], Any]
    greater_is_better: bool = False
    is_loss: bool = False


def read_scoring(scoring: Any, loss: Loss, y: Array, weights: Array | None) -> Scorer:
    """Return the scorer that ``cross_validate(scoring=...)`` names."""
    if scoring is None:
        return Scorer("loss", _excess_loss, is_loss=True)
    if callable(scoring):
        score = partial(_by_function, scoring, weights is not None)
        name = getattr(scoring, "__name__", "")
        rising = _rewards_good_predictions(scoring, loss, y, weights)
        return Scorer(name if name.isidentifier() else "score", score, rising)
    if not (isinstance(scoring, str) and scoring in _NAMED):
        raise InputError(
            f"scoring must be None for the problem's loss, one of {', '.join(map(repr, _NAMED))}, "
            f"or a function of (y, prediction), not {scoring!r}."
        )
    allowed = {"labels": ["misclassification"], "survival": []}.get(
        loss.response, _NAMED if y.ndim == 1 else ["mae"]
    )
    if scoring not in allowed:
        raise InputError(
            f"scoring={scoring!r} does not apply to this y. Leave it out, or pass a function."
        )
    if loss.response == "numbers" and scoring != "mae" and not 0 <= y.min() <= y.max() <= 1:
        raise InputError(
            f"scoring={scoring!r} needs labels 0 and 1, or proportions, but y runs from "
            f"{y.min():g} to {y.max():g}. Recode y, or use scoring='mae'."
        )
    return Scorer(scoring, _NAMED[scoring], scoring == "auc")


def _excess_loss(loss: Loss, y: Array, eta: Array, weights: Array) -> Array:
    """The saturated loss depends on y alone, so left in it would only inflate the folds' spread."""
    responses = eta[0].size // len(y)
    loss, y = loss.bind(y, weights, responses)
    shares = loss.total_weight * np.tile(weights / weights.sum(), responses) / responses
    eta = eta if responses == 1 else eta.swapaxes(1, 2).reshape(len(eta), -1)
    values = (
        loss.value(y, eta, shares) if loss.quadratic else [loss.value(y, e, shares) for e in eta]
    )
    return np.asarray(values) - loss.least_value(y, shares)


def _absolute_error(loss: Loss, y: Array, eta: Array, weights: Array) -> Array:
    errors = np.abs(y - loss.mean(eta))
    return (errors if y.ndim == 1 else errors.sum(axis=-1)) @ weights / weights.sum()


def _misclassification(loss: Loss, y: Array, eta: Array, weights: Array) -> Array:
    wrong = np.where(loss.mean(eta) > 0.5, 1 - y, y) if eta.ndim == 2 else eta.argmax(axis=-1) != y
    return wrong @ weights / weights.sum()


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


def _rewards_good_predictions(function: Any, loss: Loss, y: Array, weights: Array | None) -> bool:
    """Tell a score such as R² from an error, since minimizing it would choose the worst fit."""
    perfect = y
    if loss.response != "numbers":  # certain classes, or risks that fall with the time survived
        perfect = (
            np.eye(int(y.max()) + 1)[y.astype(int)]
            if y.ndim == 1
            else 1 / (1 + y[:, -2].argsort().argsort())
        )
    mean = np.average(perfect, axis=0, weights=weights)
    good = mean + _NEARLY_PERFECT * (perfect - mean)
    backwards, order = np.empty(good.shape), np.lexsort(np.atleast_2d(good.T))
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
