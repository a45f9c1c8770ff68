"""Training and test rows, from a number of folds, a splitter or explicit indices."""

import numbers
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.base.validation import count

Split: TypeAlias = tuple[Array, Array]

_MOST_ROWS_LEFT_OUT = 5000  # the indices of n such folds take n² numbers


@dataclass(frozen=True)
class WalkForward:
    """Splits for rows in time order: each block of test rows follows all its training rows.

    The last block ends at the last row. scikit-learn accepts this object as ``cv`` too.

    Parameters
    ----------
    n_splits : int
        The number of test blocks.
    test_size : int, optional
        Rows in a block; by default n // (n_splits + 1).
    window : int, optional
        Train on at most this many of the latest rows. By default on all earlier rows.
    gap : int
        Rows dropped between training and test, for responses that overlap in time.
    """

    n_splits: int = 5
    test_size: int | None = None
    window: int | None = None
    gap: int = 0

    def __post_init__(self) -> None:
        count(self.n_splits, "n_splits")
        count(self.gap, "gap", 0)
        for name in ("test_size", "window"):
            if getattr(self, name) is not None:
                count(getattr(self, name), name)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the indices of training and test rows, earliest block first."""
        n = _row_count(X)
        size = self.test_size or max(n // (self.n_splits + 1), 1)
        first = n - self.n_splits * size
        if first - self.gap < 1:
            raise InputError(
                f"{self.n_splits} test blocks of {size} rows and a gap of {self.gap} leave none "
                f"of the {n} rows to train on. Lower n_splits, test_size or gap."
            )
        for start in range(first, n, size):
            end = start - self.gap
            begin = max(end - (self.window or end), 0)
            yield np.arange(begin, end), np.arange(start, start + size)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits


def read_splits(
    cv: Any, X: Any, y: Any, groups: Any = None, *, stratify: bool = False
) -> list[Split]:
    """Return checked pairs of training and test indices.

    Parameters
    ----------
    cv : int, "loo", splitter or iterable
        A number of folds of consecutive rows; "loo" to leave out one row at a time; an object
        with ``split(X, y, groups)``; or pairs (train, test) of indices or Boolean masks.
    X, y : array_like
    groups : array_like of shape (n,), optional
        Rows with the same label stay in the same fold. A splitter is handed the labels.
    stratify : bool
        Whether a number of folds, without groups, spreads each value of y evenly.
    """
    n = _row_count(X)
    if groups is not None and np.shape(groups) != (n,):
        raise InputError(f"groups has shape {np.shape(groups)} but needs one label per row ({n}).")
    if is_leave_one_out(cv) or isinstance(cv, numbers.Integral):
        fold = _fold_numbers(cv, n, y if stratify else None, groups)
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]
    if isinstance(cv, str | bytes | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            'cv must be a number of folds, "loo", a splitter such as penopt.WalkForward(), or '
            f"pairs of training and test indices, not {cv!r}."
        )
    if hasattr(cv, "split"):
        try:
            cv = list(cv.split(X, y) if groups is None else cv.split(X, y, groups))
        except ValueError as error:
            raise InputError(f"The splitter cannot split these rows: {error}") from error
    splits = [_checked(pair, n, k) for k, pair in enumerate(cv)]
    if not splits:
        raise InputError("cv holds no splits. A generator is spent after one use: pass a list.")
    return splits


def is_leave_one_out(cv: Any) -> bool:
    return isinstance(cv, str) and cv == "loo"


def _fold_numbers(cv: Any, n: int, classes: Any, groups: Any) -> Array:
    """Return for each row the fold that tests it."""
    units = np.arange(n) if groups is None else _codes(groups)
    available, what = int(units.max()) + 1, "rows" if groups is None else "groups"
    if is_leave_one_out(cv) and available > _MOST_ROWS_LEFT_OUT:
        raise InputError(
            f'cv="loo" refits once for each of at most {_MOST_ROWS_LEFT_OUT} {what}, and there '
            f"are {available}. Use a number of folds, such as cv=10."
        )
    folds = max(available, 2) if is_leave_one_out(cv) else count(cv, "cv", 2)
    if folds > available:
        raise InputError(f"{folds} folds need {folds} {what}, but there are only {available}.")
    if groups is not None:
        sizes, filled = np.bincount(units), np.zeros(folds)
        fold = np.empty(available, dtype=int)
        for group in np.argsort(-sizes, kind="stable"):  # largest first, into the emptiest fold
            fold[group] = filled.argmin()
            filled[fold[group]] += sizes[group]
        return fold[units]
    codes = np.zeros(n, dtype=int) if classes is None or folds == n else _codes(np.ravel(classes))
    # Dealing the rows out class by class fixes each fold's share; it then takes consecutive rows.
    rows, dealt, fold = np.argsort(codes, kind="stable"), np.arange(n) % folds, np.empty(n, int)
    fold[rows] = dealt[np.lexsort((dealt, codes[rows]))]
    return fold


def _codes(labels: Any) -> Array:
    """Number the distinct labels in the order of their first appearance."""
    try:
        _, first, codes = np.unique(np.asarray(labels), return_index=True, return_inverse=True)
    except TypeError:
        raise InputError("Labels must be all numbers or all text, with none missing.") from None
    return first.argsort().argsort()[codes]


def _checked(pair: Any, n: int, k: int) -> Split:
    try:
        train, test = (np.asarray(part) for part in pair)
    except (TypeError, ValueError):
        raise InputError(f"Split {k} of cv is not a pair (training rows, test rows).") from None
    train = _rows(train, n, f"The training rows of split {k}")
    test = _rows(test, n, f"The test rows of split {k}")
    if (shared := test[np.isin(test, train)]).size:
        raise InputError(f"Split {k} both trains and tests on row {shared[0]}. Keep them apart.")
    return train, test


def _rows(index: Array, n: int, name: str) -> Array:
    if index.dtype == bool and index.shape == (n,):
        index = np.flatnonzero(index)
    if not index.size:
        raise InputError(f"{name} are empty. Every split needs rows on both sides.")
    if index.ndim != 1 or index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= n:
        raise InputError(f"{name} must be positions from 0 to {n - 1}, or a mask of length {n}.")
    return index


def _row_count(X: Any) -> int:
    return int(np.shape(X)[0])
