"""Cross-validation: a path on each fold's training rows, scored on its test rows."""

import numbers
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, is_sparse
from penopt.base.errors import InfeasibleError, InputError, UnboundedError
from penopt.base.progress import with_progress
from penopt.losses import Logistic
from penopt.problem import Problem
from penopt.selection import leave_one_out
from penopt.selection.result import CrossValidation
from penopt.selection.splits import Split, is_leave_one_out, read_splits


@dataclass(frozen=True)
class _Task:
    """What all folds share. It travels to the workers, so it holds no solver state."""

    parts: dict[str, Any]
    over: str
    grid: Array
    options: dict[str, Any]

    def score(self, X: Matrix, y: Array, weights: Array | None, split: Split) -> Array:
        """Return the test loss at each strength. Centring and scaling see training rows only."""
        train, test = split
        kept = None if weights is None else weights[train]
        coef, intercept = self._solutions(
            Problem(X[train], y[train], sample_weight=kept, **self.parts)
        )
        loss, solved = self.parts["loss"], ~np.isnan(intercept)
        shares = 1 / len(test) if weights is None else weights[test] / weights[test].sum()
        shares, held_out = loss.total_weight * shares, y[test]
        eta = (X[test] @ coef.T + intercept).T[solved]
        scores = np.full(len(self.grid), np.inf)
        if loss.quadratic:
            scores[solved] = loss.value(held_out, eta, shares)
        else:
            scores[solved] = [loss.value(held_out, row, shares) for row in eta]
        return scores

    def _solutions(self, problem: Problem) -> tuple[Array, Array]:
        """Return coefficients and intercepts; the intercept is NaN where there is no solution."""
        try:
            path = problem.path(**_arguments(self.over, self.grid, self.options))
            return path.coef, path.intercept
        except (InfeasibleError, UnboundedError) as error:
            failure = error
        coef = np.zeros((len(self.grid), problem.data.p))
        intercept = np.full(len(self.grid), np.nan)
        for k, strength in enumerate(self.grid):
            try:
                fit = problem.solve(**_arguments(self.over, strength, self.options))
            except (InfeasibleError, UnboundedError):
                continue
            coef[k], intercept[k] = fit.coef, fit.intercept
        if np.isnan(intercept).all():
            raise type(failure)(f"On the training rows of a fold, at every strength: {failure}")
        return coef, intercept


def read_choices(over: Any, lam: Any, r: Any, rule: Any, n_jobs: Any) -> str:
    """Check the options, and return which strength is searched."""
    if not (isinstance(rule, str) and rule in ("min", "1se")):
        raise InputError(f'rule must be "min" or "1se", not {rule!r}.')
    if n_jobs is not None and not (isinstance(n_jobs, numbers.Integral) and n_jobs):
        raise InputError(f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}.")
    given = "r" if r is not None else "lam" if lam is not None else None
    if over is None:
        return given or "lam"
    if not (isinstance(over, str) and over in ("lam", "r")):
        raise InputError(f'over must be "lam" or "r", not {over!r}.')
    if given not in (None, over):
        raise InputError(f'over="{over}" needs its grid as {over}=[...], not as {given}=[...].')
    return over


def cross_validate(
    problem: Problem,
    cv: Any,
    groups: Any,
    over: str,
    grid: Array,
    rule: str,
    n_jobs: int | None,
    options: dict[str, Any],
) -> CrossValidation:
    """Score every strength in every fold, and refit at the chosen one."""
    data, scores = problem.data, None
    data.require_unchanged()
    weights = np.ones(data.n) if data.weights is None else data.weights
    if is_leave_one_out(cv) and groups is None and over == "lam" and options["solver"] == "auto":
        scores, fold_weights = leave_one_out.ridge_losses(problem, grid), weights[weights > 0]
    if scores is None:
        splits = read_splits(
            cv, data.X, data.y, groups, stratify=isinstance(problem.loss, Logistic)
        )
        splits = [split for split in splits if weights[split[1]].any()]
        if not splits or not all(weights[train].any() for train, _ in splits):
            raise InputError("The splits leave only rows of weight 0 to train or test on.")
        if rule == "1se" and len(splits) < 2:
            raise InputError('rule="1se" needs at least two splits, for a standard error.')
        names = ("penalty", "loss", "intercept", "standardize", "constraints")
        task = _Task({name: getattr(problem, name) for name in names}, over, grid, options)
        results = _run(task, problem, splits, n_jobs)
        scores = np.array(list(with_progress(results, len(splits), "folds")))
        # A row's weight cancels in a fold of its own, so it must weigh the fold instead.
        single = all(len(test) == 1 for _, test in splits)
        fold_weights = np.array([weights[test[0]] if single else 1.0 for _, test in splits])
    return CrossValidation(
        over,
        rule,
        grid,
        scores,
        fold_weights,
        lambda at: problem.solve(**_arguments(over, at, options)),
    )


def _arguments(over: str, strength: Any, options: dict[str, Any]) -> dict[str, Any]:
    return {over: strength, **options}


def _run(task: _Task, problem: Problem, splits: list[Split], n_jobs: int | None) -> Iterable[Array]:
    data = problem.data
    shared = (data.X.tocsr() if is_sparse(data.X) else data.X, data.y, data.weights)
    if n_jobs is None and "joblib" not in sys.modules:  # so no backend has been chosen
        return (task.score(*shared, split) for split in splits)
    from joblib import Parallel, delayed

    calls = (delayed(task.score)(*shared, split) for split in splits)
    return Parallel(n_jobs, return_as="generator")(calls)
