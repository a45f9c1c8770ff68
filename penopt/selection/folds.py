"""A path on each fold's training rows, scored on its test rows."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, is_sparse, pick
from penopt.base.errors import InfeasibleError, UnboundedError
from penopt.base.progress import with_progress
from penopt.losses import Loss
from penopt.model.data import Data
from penopt.results.path import predictions
from penopt.selection.scoring import Scorer
from penopt.selection.splits import Split


@dataclass(frozen=True)
class Refitting:
    """What all folds share. It travels to the workers, so it holds no data or solver state."""

    build: Callable[..., Any]  # from the rows and their loss to a problem
    loss: Loss
    over: str
    options: dict[str, Any]
    scorer: Scorer

    def scores(self, data: Data, splits: list[Split], grid: Array, n_jobs: int | None) -> Array:
        """Return one row of scores for each split."""
        shared = (
            data.X.tocsr() if is_sparse(data.X) else data.X,
            data.y,
            data.weights,
            data.offset,
            grid,
        )
        rows: Iterable[Array]
        if n_jobs is None and "joblib" not in sys.modules:  # so no backend has been chosen
            rows = (self._score(*shared, split) for split in splits)
        else:
            from joblib import Parallel, delayed

            calls = (delayed(self._score)(*shared, split) for split in splits)
            rows = Parallel(n_jobs, return_as="generator")(calls)
        return np.array(list(with_progress(rows, len(splits), "folds")))

    def _score(
        self, X: Matrix, y: Array, weights: Any, offset: Any, grid: Array, split: Split
    ) -> Array:
        train, test = split
        problem = self.build(
            X[train], y[train], loss=self.loss.on_rows(train), sample_weight=pick(weights, train),
            offset=pick(offset, train),
        )  # fmt: skip
        solved, coef, intercept = self._fits(problem, grid)
        weights = np.ones(len(y)) if weights is None else weights

        def score(rows: Array) -> Array:
            rows = rows[weights[rows] > 0]
            eta = predictions(X[rows], coef, intercept) + (0.0 if offset is None else offset[rows])
            return self.scorer.score(self.loss.on_rows(rows), y[rows], eta, weights[rows])

        scores = np.full(len(grid), -np.inf if self.scorer.greater_is_better else np.inf)
        if self.scorer.is_loss and self.loss.response == "survival":
            # The test rows' risk sets are small, so they count by what they add to the rest.
            both, share = np.r_[train, test], weights[train].sum() / weights[test].sum()
            scores[solved] = (1 + share) * score(both) - share * score(train)
        else:
            scores[solved] = score(test)
        return scores

    def _fits(self, problem: Any, grid: Array) -> tuple[list[int], Array, Array]:
        """Return the positions of the strengths that have a solution, and those solutions."""
        try:
            path = problem.path(**{self.over: grid}, **self.options)
            return list(range(len(grid))), path.coef, path.intercept
        except (InfeasibleError, UnboundedError) as error:
            failure = error
        found = {}
        for k, strength in enumerate(grid):
            try:
                fit = problem.solve(**{self.over: strength}, **self.options)
            except (InfeasibleError, UnboundedError):
                continue
            found[k] = fit.coef, fit.intercept
        if not found:
            raise type(failure)(f"On the training rows of a fold, at every strength: {failure}")
        coef, intercept = map(np.array, zip(*found.values(), strict=True))
        return list(found), coef, intercept
