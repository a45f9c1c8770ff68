"""What a fit must remember of its training data in order to read new data."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, Values
from penopt.base.errors import InputError
from penopt.base.immutable import cached
from penopt.base.tables import listing
from penopt.base.validation import (
    as_frame,
    feature_names,
    read_offset,
    real_array,
    real_column,
    real_matrix,
    require_finite,
)
from penopt.linalg.operators import Operator, is_foreign_operator, read_operator

# Text is a factor with up to FEW_LEVELS values, or up to MOST_LEVELS if they average two rows.
FEW_LEVELS, MOST_LEVELS = 10, 60
_AMOUNT = re.compile(r"[-+−(\s$€£¥]*[.,]?\d[\d.,．\s]*([eE][-+]?\d+)?[-\s%$€£¥)]*")


@dataclass(frozen=True)
class Schema:
    """The columns of the training data, and how their text became numbers.

    Attributes
    ----------
    columns : tuple of str or None
        The original names, if X had any.
    levels : mapping
        The levels of each column that is a factor. Each level has one indicator.
    target : str or None
        The name of y.
    classes : tuple of str or None
        The labels of y that count as 0 and 1, if they were text; or all those of a multinomial y.
    responses : tuple of str or None
        The names of the columns of y, if it has several.
    offset : str or None
        The name of the offset, if there was one.
    """

    columns: tuple[str, ...] | None = None
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    target: str | None = None
    classes: tuple[Any, ...] | None = None
    responses: tuple[str, ...] | None = None
    offset: str | None = None

    def __post_init__(self) -> None:
        if repeated := [name for name, times in Counter(self.names).items() if times > 1]:
            raise InputError(f"Several predictors would be named {listing(repeated)}. Rename one.")

    @cached
    def names(self) -> tuple[str, ...] | None:
        """The name of each coefficient: that of its column, or ``column=level``."""
        return self.columns and tuple(name for c in self.columns for name in self._expanded(c))

    @cached
    def groups(self) -> list[list[int]]:
        """The indices of each original column's coefficients; empty if X had no names."""
        index = iter(range(len(self.names or ())))
        return [[next(index) for _ in self._expanded(column)] for column in self.columns or ()]

    def indices(self, name: str) -> list[int]:
        """Return the indices of the coefficients of a column, or of one ``column=level``."""
        if name not in self._indices:
            known = f"It has {listing(self.columns)}" if self.columns else "Pass a data frame"
            raise InputError(f"X has no column named {name!r}. {known}.")
        return list(self._indices[name])

    def encode(self, values: Mapping[str, Any]) -> Array:
        """Return the matrix of the named columns: text for a factor, and otherwise numbers."""
        parts, faults = [], []
        for column in self.columns or ():
            if column not in self.levels:
                parts.append(values[column][None])
                continue
            code = {level: k for k, level in enumerate(self.levels[column])}
            codes = np.array([code.get(label, -1) for label in values[column]])
            parts.append(np.arange(len(code))[:, None] == codes)
            if unseen := sorted(set(values[column]) - code.keys()):
                faults.append(
                    f"Column {column!r} holds {listing(unseen)}, which the fit has not seen. Its "
                    f"levels are {listing(list(code))}. Leave out or recode those rows, or refit."
                )
        if faults:
            raise InputError("\n".join(faults))
        return np.concatenate(parts, dtype=float).T

    def read(self, X: Any, p: int) -> Matrix:
        """Return new data as a checked matrix with the p columns of the training data."""
        given = feature_names(X)
        if self.columns and given is not None and (given != self.columns or self.levels):
            series = dict(zip(given, as_frame(X).iter_columns(), strict=True))
            if missing := [name for name in self.columns if name not in series]:
                raise InputError(f"X lacks {listing(missing)}, which the fit uses. Add them.")
            X, given = (
                self.encode({c: self._values(c, series[c]) for c in self.columns}),
                self.names,
            )
        matrix = _matrix(X)
        if matrix.shape[1] != p:
            raise InputError(f"X has {matrix.shape[1]} columns, but the fit has {p} coefficients.")
        if not isinstance(matrix, Operator):
            require_finite(matrix, "X", given)
        return matrix

    def read_offset(self, offset: Any, rows: int, responses: tuple[int, ...]) -> Values:
        """Return the checked offset of new data. A number serves all rows."""
        if offset is None and self.offset is not None:
            raise InputError(
                "The fit was made with an offset, so predictions need one: pass offset=, or "
                "offset=0 to leave it out."
            )
        given = 0.0 if offset is None else offset
        given = np.full(rows, given) if np.isscalar(given) else given
        names, known = feature_names(given), read_offset(given, rows, math.prod(responses))
        wanted = self.responses or (self.classes and tuple(map(str, self.classes)))
        if names and wanted and len(names) > 1 and set(names) == set(wanted):
            return known[:, [names.index(name) for name in wanted]]
        return known

    @cached
    def _indices(self) -> dict[str, list[int]]:
        single = {name: [j] for j, name in enumerate(self.names or ())}
        return single | dict(zip(self.columns or (), self.groups, strict=True))

    def _expanded(self, column: str) -> list[str]:
        return [f"{column}={level}" for level in self.levels.get(column, ())] or [column]

    def _values(self, column: str, series: Any) -> Any:
        return _labels(series) if column in self.levels else real_column(series, "X")


@dataclass(frozen=True)
class Coded:
    """A matrix with the schema that produced it. It is accepted wherever X is."""

    matrix: Matrix
    schema: Schema

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.matrix, dtype=dtype, copy=copy)


def coded(X: Any) -> Coded:
    """Turn X into numbers. In a data frame, text and categories become indicators."""
    if isinstance(X, Coded):
        return X
    if isinstance(X, Operator) or is_foreign_operator(X):
        return Coded(_matrix(X), Schema())
    columns = feature_names(X)
    if not columns or all(dtype.is_numeric() for dtype in as_frame(X).schema.dtypes()):
        return Coded(real_matrix(X), Schema(columns))
    if not len(as_frame(X)):
        raise InputError("X is empty. It needs a row and a column.")
    import narwhals as nw

    values: dict[str, Any] = {}
    levels, faults = {}, []
    for name, series in zip(columns, as_frame(X).iter_columns(), strict=True):
        declared = series.dtype in (nw.Categorical, nw.Enum)
        try:
            if not (declared or series.dtype == nw.String):
                values[name] = real_column(series, "X")
                continue
            values[name] = _labels(series)
            _require_factor(name, values[name], declared)
            order = series.dtype.categories if series.dtype == nw.Enum else None
            seen = set(series.to_list())
            ranked = sorted(seen, key=lambda v: (isinstance(v, str), v)) if order is None else order
            levels[name] = tuple(str(level) for level in ranked if level in seen)
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))
    schema = Schema(columns, levels)
    return Coded(real_matrix(schema.encode(values)), schema)


def _matrix(X: Any) -> Matrix:
    if isinstance(X, Operator):
        return X
    return read_operator(X, "X") if is_foreign_operator(X) else real_matrix(X)


def binary_response(y: Any) -> tuple[Any, tuple[str, ...] | None]:
    """Turn two text labels into 0 and 1, in sorted order, and return them too. Numbers pass."""
    if hasattr(y, "__dask_graph__") or np.ma.is_masked(y):
        return real_array(y, "y"), None
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    text = [isinstance(v, str) for v in labels.flat] if labels.dtype.kind in "OUT" else []
    if not any(text):
        return y, None
    if not all(text):
        raise InputError(f"y has no label at row {text.index(False)}. Drop such rows.")
    classes = tuple(sorted(map(str, set(labels.flat))))
    if len(classes) != 2:
        raise InputError(
            f"The logistic loss needs two labels, but the response has {len(classes)}: "
            f"{listing(classes)}. Recode it, or keep the rows of two labels."
        )
    return (labels == classes[1]).astype(float), classes


def words_among_numbers(labels: Sequence[str]) -> list[int] | None:
    """Return the positions of the words if most labels are amounts, such as 1.5, $3 or 4%."""
    words = {label for label in set(labels) if not _AMOUNT.fullmatch(label)}
    positions = [k for k, label in enumerate(labels) if label in words]
    mostly = 2 * len(positions) < len(labels) or 2 * len(words) <= len(set(labels))
    return positions if mostly else None


def has_few_levels(labels: Sequence[str]) -> bool:
    """Tell whether text repeats enough to be a factor without being declared one."""
    return len(set(labels)) <= max(FEW_LEVELS, min(MOST_LEVELS, len(labels) // 2))


def lookalikes(labels: Sequence[str]) -> list[str]:
    """Return the labels that may be one level typed in several ways, such as "No" and "no."."""
    keys = {v: unicodedata.normalize("NFKC", v).casefold().strip(" .") for v in set(labels)}
    times = Counter(keys.values())
    return sorted(label for label, key in keys.items() if times[key] > 1)


def _require_factor(name: str, labels: list[str], declared: bool) -> None:
    distinct = len(set(labels))
    if not declared and (words := words_among_numbers(labels)) is not None:
        cells = ", ".join(f"{labels[k]!r} at row {k}" for k in words[:5])
        fault = f"holds numbers as text{f', with {cells}' * bool(words)}. Convert it to numbers"
    elif distinct == len(labels):
        raise InputError(f"Column {name!r} of X names the rows: its labels all differ. Drop it.")
    elif not (declared or has_few_levels(labels)):
        fault = f"holds {distinct} different labels in {len(labels)} rows. Drop it"
    elif not declared and (alike := lookalikes(labels)):
        fault = f"holds {listing(alike)}, which look alike. Spell each level in one way"
    else:
        return
    raise InputError(f"Column {name!r} of X {fault}, or make it categorical to keep each value.")


def _labels(series: Any) -> list[str]:
    if (gaps := series.is_null().to_numpy()).any():
        raise InputError(
            f"Column {str(series.name)!r} of X has no value at row {gaps.argmax()}. Drop such "
            "rows, or fill them with a label of their own."
        )
    return [str(label) for label in series.to_list()]
