"""The caller's data, checked once and guarded against later changes."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Values, is_sparse
from penopt.base.errors import InputError
from penopt.base.validation import (
    LARGEST_VALUE,
    feature_names,
    finite_columns,
    finite_vector,
    label_codes,
    read_only,
    require_finite,
    require_same_order,
    weight_vector,
)
from penopt.linalg.operators import Operator
from penopt.model.schema import binary_response, coded

# Above this many entries a dense X is read in place: a copy would cost more than most solves.
COPY_LIMIT = 500_000


class Data:
    """X, y and the sample weights in float64, with the `Schema` that turned them into numbers.

    With ``binary``, y may hold two text labels. A ``response`` of "labels" becomes their numbers,
    and one of "survival" keeps its columns. Otherwise each column of y is one of ``responses``.
    """

    is_compressed = False  # if so, the rows are rounded stand-ins with the data's moments

    responses = 1
    offset: Array | None = None

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        binary: bool = False,
        response: str = "numbers",
        offset: Any = None,
    ) -> None:
        require_same_order(X=X, y=y, sample_weight=sample_weight, offset=offset)
        table = coded(X)
        self.X, self.schema = table.matrix, table.schema
        if isinstance(target := getattr(y, "name", None), str) and target:
            self.schema = replace(self.schema, target=target)
        y, classes = binary_response(y) if binary else (y, None)
        if response == "labels":
            y, classes = label_codes(y, "y")
            if odd := [each for each in classes if isinstance(each, float) and each % 1]:
                raise InputError(f"y must hold the label of a class, but it holds {odd[0]:g}.")
        if classes:
            self.schema = replace(self.schema, classes=classes)
        self.n, self.p = self.X.shape
        self.y = finite_columns(y, "y", self.n)
        if self.y.ndim == 2 and response == "numbers":
            self.responses, self.schema = (
                self.y.shape[1],
                replace(self.schema, responses=feature_names(y)),
            )
        elif classes and response == "labels":
            self.responses = len(classes)
        if offset is not None:
            self.offset = self.schema.read_offset(offset, self.n, (self.responses,))
            name = getattr(offset, "name", None)
            self.schema = replace(
                self.schema, offset=name if isinstance(name, str) and name else "offset"
            )
        self.weights: Array | None = None
        if sample_weight is not None:
            self.weights = weight_vector(sample_weight, "sample_weight", self.n)
            if not self.weights.any():
                raise InputError("Every sample_weight is zero. At least one must be positive.")
            if classes and response == "labels":
                require_every_class(self.y[self.weights > 0], classes, "the rows that have weight")

        self._checksums: Array | None = None
        if isinstance(self.X, Operator):
            return
        if is_sparse(self.X):
            require_finite(self.X, "X", self.names)
        elif self.X.size <= COPY_LIMIT:
            self.X = read_only(self.X.copy(order="K"))
            require_finite(self.X, "X", self.names)
        else:
            contiguous = self.X.flags.c_contiguous or self.X.flags.f_contiguous
            self.X = read_only(self.X.view() if contiguous else self.X.copy())
            # Irregular weights, so that no natural edit of X leaves the sums as they were.
            self._probe = np.random.default_rng(0).uniform(0.5, 2.5, self.n)
            self._checksums = self._column_sums()
            if not np.abs(self._checksums).max() <= LARGEST_VALUE:
                require_finite(self.X, "X", self.names)

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.schema.names

    def read_answer(self, coef: Any, intercept: Any) -> tuple[Array, Values]:
        """Check someone's coefficients and intercept. One intercept may serve all responses."""
        if self.responses == 1:
            level = finite_vector(np.ravel(intercept), "intercept", 1, "problem")
            return finite_vector(coef, "coef", self.p, "column of X"), float(level[0])
        if (shape := np.shape(coef)) != (self.p, self.responses):
            raise InputError(
                f"coef has shape {shape} but needs {(self.p, self.responses)}: a row for each "
                "column of X. scikit-learn's coef_ is its transpose."
            )
        levels = np.full(self.responses, intercept) if np.isscalar(intercept) else intercept
        levels = finite_vector(levels, "intercept", self.responses, "response")
        return finite_columns(coef, "coef", self.p), levels

    def restrict(self, index: Array) -> "Data":
        """Return a private copy of some columns. Its schema, which results use, stays whole."""
        part = copy.copy(self)
        part.X, part.p, part._checksums = self.X[:, index], len(index), None
        return part

    def require_unchanged(self) -> None:
        """Refuse to go on if an X that is read in place has been modified."""
        if self._checksums is None:
            return
        sums = self._column_sums()
        for j in np.flatnonzero(sums != self._checksums):
            # Another number of BLAS threads sums in another order.
            rounding = 1e-14 * (self._probe @ np.abs(self.X[:, j]))
            if not abs(sums[j] - self._checksums[j]) <= rounding < np.inf:
                raise InputError(
                    f"Column {j} of X was modified after this Problem was built. A large X is "
                    "read in place: build a new Problem, or pass X.copy()."
                )

    def _column_sums(self) -> Array:
        with np.errstate(all="ignore"):
            return self._probe @ self.X


def require_every_class(codes: Array, classes: tuple[Any, ...], where: str) -> None:
    """Without a row of its own, a class's intercept would fall for ever."""
    if not (counts := np.bincount(codes.astype(int), minlength=len(classes))).all():
        raise InputError(
            f"The class {classes[counts.argmin()]!r} does not occur in {where}. Drop its rows, "
            "or merge it with another class."
        )
