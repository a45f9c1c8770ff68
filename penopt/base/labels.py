"""Match the labels of a pandas Series or a data frame with the names of X, or with each other."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from penopt.base.arrays import Array, Matrix, Values
from penopt.base.errors import InputError
from penopt.base.tables import listing
from penopt.base.validation import (
    finite_matrix,
    labels_of,
    read_only,
    real_array,
    row_labels,
)

Labels: TypeAlias = tuple[str, ...] | None


class Named(Protocol):
    """What penalties and constraints need to know of X. A `Schema` provides it."""

    @property
    def columns(self) -> Labels: ...

    @property
    def names(self) -> Labels: ...

    @property
    def groups(self) -> list[list[int]]: ...

    def indices(self, name: str) -> list[int]: ...


def matching(labels: Labels, wanted: Labels, name: str, per: str) -> Array | None:
    """Return the position of each wanted label, or None where entries go by position.

    The labels 0, 1, 2, … are pandas' default. They count only if the other side has them too.
    """
    if labels is None or wanted is None or labels == wanted:
        return None
    if set(labels) != set(wanted) and (is_default(labels) or is_default(wanted)):
        return None
    faults = {
        "lack": sorted(set(wanted) - set(labels)),
        "include the unknown": sorted(set(labels) - set(wanted)),
        "repeat": [
            label for label, times in (Counter(labels) | Counter(wanted)).items() if times > 1
        ],
    }
    if found := [f"{fault} {listing(some)}" for fault, some in faults.items() if some]:
        raise InputError(
            f"The labels of {name} {' and '.join(found)}. Give one label per {per}, as reindex() "
            f"does, or go by position with {name}.to_numpy()."
        )
    position = {label: k for k, label in enumerate(labels)}
    return np.array([position[label] for label in wanted])


def is_default(labels: Sequence[str]) -> bool:
    return all(label == str(k) for k, label in enumerate(labels))


def arranged(values: Values, labels: Labels, wanted: Labels, name: str, per: str) -> Values:
    """Return a vector in the order of the wanted labels."""
    order = matching(labels, wanted, name, per)
    return values if order is None else read_only(values[order])


def by_coefficient(values: Values, labels: Labels, X: Named | None, name: str) -> Values:
    """Return a vector in the order of the coefficients. A factor's entry serves all its levels."""
    if labels is None or X is None or X.names is None:
        return values
    if X.names != X.columns and not is_default(labels):
        known, names = {*X.names, *(X.columns or ())}, X.names
        spread = [
            [names[j] for j in X.indices(each)] if each in known else [each] for each in labels
        ]
        values = read_only(values.repeat([len(own) for own in spread]))
        labels = tuple(label for own in spread for label in own)
    return arranged(values, labels, X.names, name, "column of X")


def labelled_matrix(values: Any, name: str) -> tuple[Matrix, Labels]:
    """Return a checked matrix and the labels of its columns. Its rows may each be a Series."""
    if not isinstance(values, list | tuple) or not any(map(row_labels, values)):
        return finite_matrix(values, name), labels_of(values)
    labels = min(filter(None, map(row_labels, values)), key=is_default)  # real ones first
    rows = [
        arranged(real_array(row, name), row_labels(row), labels, name, "column") for row in values
    ]
    return finite_matrix(rows, name), labels


def by_column(matrix: Matrix, labels: Labels, X: Named | None, name: str) -> Matrix:
    """Return a matrix with its columns in the order of the coefficients."""
    order = matching(labels, None if X is None else X.names, name, "coefficient")
    return matrix if order is None else read_only(matrix[:, order])
