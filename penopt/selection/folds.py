"""A path on each fold's training rows, scored on its test rows."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, is_sparse
from penopt.base.errors import InfeasibleError, UnboundedError
from penopt.base.progress import with_progress
from penopt.model.data import Data
from penopt.selection.scoring import Scorer
from penopt.selection.splits import Split


@dataclass(frozen=True)
class Refitting:
    """What all folds share. It travels to the workers, so it holds no data or solver state."""

    build: Callable[..., Any]  # from X, y and sample_weight to a problem
    over: str
    options: dict[str, Any]
    scorer: Scorer

    def scores(self, data: Data, splits: list[Split], grid: Array, n_jobs: int | None) -> Array:
        """Return one row of scores for each split."""
        shared = (data.X.tocsr() if is_sparse(data.X) else data.X, data.y, data.weights, grid)
        rows: Iterable[Array]
        if n_jobs is None and "joblib" not in sys.modules:  # so no backend has been chosen
            rows = (self._score(*shared, split) for split in splits)
        else:
            from joblib import Parallel, delayed

            calls = (delayed(self._score)(*shared, split) for split in splits)
            rows = Parallel(n_jobs, return_as="generator")(calls)
        return np.array(list(with_progress(rows, len(splits), "folds")))

    def _score(self, X: Matrix, y: Array, weights: Any, grid: Array, split: Split) -> Array:
        train, test = split
        kept, held = (None, np.ones(len(test))) if weights is None else (weights[k] for k in split)
        problem = self.build(X[train], y[train], sample_weight=kept)
        solved, eta = self._predictions(problem, grid, X[test])
        scores = np.full(len(grid), -np.inf if self.scorer.greater_is_better else np.inf)
        scores[solved] = self.scorer.score(y[test], eta, held)
        return scores

    def _predictions(self, problem: Any, grid: Array, X: Matrix) -> tuple[list[int], Array]:
        """Return the positions of the strengths that have a solution, and their predictions."""
        try:
            path = problem.path(**{self.over: grid}, **self.options)
            return list(range(len(grid))), (X @ path.coef.T + path.intercept).T
        except (InfeasibleError, UnboundedError) as error:
            failure = error
        found = {}
        for k, strength in enumerate(grid):
            try:
                fit = problem.solve(**{self.over: strength}, **self.options)
            except (InfeasibleError, UnboundedError):
                continue
            found[k] = X @ fit.coef + fit.intercept
        if not found:
            raise type(failure)(f"On the training rows of a fold, at every strength: {failure}")
        return list(found), np.array(list(found.values()))
