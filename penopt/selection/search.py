"""Cross-validation: score a grid of strengths, grow a default one, and refit at the best."""

import numbers
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InfeasibleError, InputError, NotConvergedError, UnboundedError
from penopt.base.validation import count
from penopt.losses import Logistic
from penopt.model.data import require_every_class
from penopt.model.records import Form
from penopt.selection.folds import Refitting
from penopt.selection.growth import MOST_ROUNDS, Growth
from penopt.selection.leave_one_out import ridge_errors
from penopt.selection.result import CrossValidation, Curve
from penopt.selection.scoring import read_scoring
from penopt.selection.splits import Split, is_leave_one_out, read_splits


def cross_validate(
    whole: Any,
    build: Callable[..., Any],
    default_lams: Callable[[int], Array],
    given: Form | None,
    *,
    cv: Any,
    over: Any,
    size: Any,
    rule: Any,
    scoring: Any,
    groups: Any,
    n_jobs: Any,
    options: dict[str, Any],
) -> CrossValidation:
    """Choose a strength for the problem ``whole``, whose like ``build`` makes from other rows."""
    over = _read_choices(over, given, rule, n_jobs)
    whole.data.require_unchanged()
    scorer = read_scoring(scoring, whole.loss, whole.data.y, whole.data.weights)
    search = _Search(
        whole, Refitting(build, whole.loss, over, options, scorer), cv, groups, rule, n_jobs
    )
    if given:
        curve = search.curve(given.value)
    elif over == "r" and whole.penalty.degree == 0:  # subset sizes, some of which no λ selects
        curve = search.curve(np.unique(whole.path(size=size, **options).r))
    else:
        curve = search.grown(default_lams(count(size, "size")))
    best = whole.solve(**{over: float(curve.grid[curve.chosen[rule]])}, **options)
    return CrossValidation(over, rule, scorer, curve, best)


class _Search:
    """Scores strengths on one set of splits, each strength once."""

    def __init__(
        self, whole: Any, refitting: Refitting, cv: Any, groups: Any, rule: str, n_jobs: int | None
    ) -> None:
        self.whole, self.refitting, self.cv, self.groups = whole, refitting, cv, groups
        self.rule, self.n_jobs, data = rule, n_jobs, whole.data
        self.weights = np.ones(data.n) if data.weights is None else data.weights
        self.by_row = is_leave_one_out(cv) and groups is None
        self._scored: dict[float, Array] = {}

    def curve(self, grid: Array) -> Curve:
        if (new := np.array(sorted(set(grid.tolist()) - self._scored.keys()))).size:
            scores = self._by_formula(new)
            if scores is None:
                scores = self.refitting.scores(self.whole.data, self.splits, new, self.n_jobs)
            self._scored.update(zip(new.tolist(), scores.T, strict=True))
        scores = np.array([self._scored[strength] for strength in grid.tolist()]).T
        sign = -1 if self.refitting.scorer.greater_is_better else 1
        return Curve(self.refitting.over, grid, scores, self._fold_weights(), sign)

    def grown(self, lams: Array) -> Curve:
        """Score the default values of λ, or their values of Ω, and more while an end is best."""
        curve = self.curve(self._strengths(lams))
        if len(lams) > 1:
            growth = Growth(self.whole, lams, self.refitting.options)
            for _ in range(MOST_ROUNDS):
                try:
                    if not (more := growth.further(lams, curve, self.rule)).size:
                        break
                    order = np.argsort(-np.append(lams, more))
                    curve = self.curve(np.append(curve.grid, self._strengths(more))[order])
                except (InfeasibleError, UnboundedError):  # a fold has no solution out there
                    break
                except NotConvergedError as error:
                    warnings.warn(
                        f"A better strength may lie beyond the grid, which could not grow: {error}",
                        stacklevel=4,
                    )
                    break
                lams = np.append(lams, more)[order]
        return curve if self.refitting.over == "lam" else self.curve(np.unique(curve.grid))

    @cached_property
    def splits(self) -> list[Split]:
        X, y, weights = self.whole.data.X, self.whole.data.y, self.weights
        loss, classes = self.whole.loss, self.whole.data.schema.classes
        stratify = loss.response != "numbers" or (isinstance(loss, Logistic) and y.ndim == 1)
        if loss.response == "survival":
            y = y[:, -1]
        elif stratify and loss.response == "numbers" and not np.isin(y, (0, 1)).all():
            y = y > y.mean()  # proportions are no classes
        splits = read_splits(self.cv, X, y, self.groups, stratify=stratify)
        splits = [split for split in splits if weights[split[1]].any()]
        if not splits or not all(weights[train].any() for train, _ in splits):
            raise InputError("The splits leave only rows of weight 0 to train or test on.")
        for k, (train, _) in enumerate(splits if loss.response == "labels" else ()):
            require_every_class(
                y[train][weights[train] > 0], classes, f"the training rows of fold {k}"
            )
        if self.rule == "1se" and len(splits) < 2:
            raise InputError('rule="1se" needs at least two splits, for a standard error.')
        return splits

    def _fold_weights(self) -> Array:
        """A row's weight cancels in a fold of its own, so it must weigh the fold instead."""
        if self.by_row:
            return self.weights[self.weights > 0]
        single = all(len(test) == 1 for _, test in self.splits)
        return np.array([self.weights[test[0]] if single else 1.0 for _, test in self.splits])

    def _by_formula(self, grid: Array) -> Array | None:
        """Return ridge's leave-one-out scores. Standardized folds have scales of their own."""
        whole, refitting = self.whole, self.refitting
        plain = refitting.over == "lam" and refitting.options["solver"] == "auto"
        if not (self.by_row and plain) or whole.standardize:
            return None
        if (errors := ridge_errors(whole.model, grid)) is None:
            return None
        if refitting.scorer.is_loss:
            return 0.5 * whole.loss.total_weight * errors**2
        y, weights = (each[self.weights > 0, None] for each in (whole.data.y, self.weights))
        score = partial(refitting.scorer.score, whole.loss)
        return np.array(list(map(score, y, (y - errors)[..., None], weights)))

    def _strengths(self, lams: Array) -> Array:
        if self.refitting.over == "lam":
            return lams
        return self.whole.path(lam=lams, **self.refitting.options).r


def _read_choices(over: Any, given: Form | None, rule: Any, n_jobs: Any) -> str:
    """Check the options, and return which strength is searched."""
    if not (isinstance(rule, str) and rule in ("min", "1se")):
        raise InputError(f'rule must be "min" or "1se", not {rule!r}.')
    if n_jobs is not None and not (isinstance(n_jobs, numbers.Integral) and n_jobs):
        raise InputError(f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}.")
    if over is None:
        return given.kind if given else "lam"
    if not (isinstance(over, str) and over in ("lam", "r")):
        raise InputError(f'over must be "lam" or "r", not {over!r}.')
    if given and given.kind != over:
        raise InputError(
            f'over="{over}" needs its grid as {over}=[...], not as {given.kind}=[...].'
        )
    return over
