"""Turn what the caller passes into float64 arrays and numbers, or say why that is impossible."""

import math
import numbers
from itertools import combinations
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, dense, is_sparse
from penopt.base.errors import InputError

# Squares and their sums must stay inside the range of float64.
LARGEST_VALUE = 1e100


def as_frame(values: Any) -> Any:
    """Return an in-memory data frame of any library as a narwhals frame, and else None."""
    if not _may_be_frame(values):
        return None
    import narwhals as nw

    try:
        if hasattr(type(values), "to_struct_array"):  # a pyarrow Table or RecordBatch
            return nw.from_arrow(values, backend="pyarrow")
        frame = nw.from_native(values, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"Several columns share a name. Give each its own. {error}") from None
    return frame if isinstance(frame, nw.DataFrame) else None


def feature_names(X: Any) -> tuple[str, ...] | None:
    """Return the column names of a data frame, or None for anything else."""
    if (frame := as_frame(X)) is None:
        return None
    names = tuple(str(name) for name in frame.columns)
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"X has several columns named {repeated!r}. Give each its own name.")
    return names


def labels_of(values: Any) -> tuple[str, ...] | None:
    """Return the labels of a pandas Series or the columns of a data frame, and else None."""
    return feature_names(values) or row_labels(values)


def row_labels(values: Any) -> tuple[str, ...] | None:
    """Return the index of a pandas Series or frame, and else None."""
    index = _index(values)
    return None if index is None or index is values else tuple(str(label) for label in index)


def require_same_order(**arguments: Any) -> None:
    """Refuse pandas objects with one index in different orders: rows are paired by position."""
    indexes = {name: index for name, v in arguments.items() if (index := _index(v)) is not None}
    for (first, one), (second, other) in combinations(indexes.items(), 2):
        if len(one) == len(other) and not one.equals(other) and set(one) == set(other):
            raise InputError(
                f"{first} and {second} have the same index in different orders. Align them with "
                f"{second}.loc[{first}.index], or pair rows by position with {second}.to_numpy()."
            )


def real_array(values: Any, name: str) -> Array:
    """Convert to float64 without copying where possible. NaN and infinity pass."""
    if type(values) is not np.ndarray:
        values = _unwrapped(values, name)
    try:
        array = np.asarray(dense(values))
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind == "c":
        raise complex_data(name)
    if array.dtype.kind not in "fiub":
        for position, value in np.ndenumerate(array):
            real = isinstance(value, numbers.Number | np.bool_) and not isinstance(value, complex)
            if not real or array.dtype.kind != "O":
                raise InputError(
                    f"{name} holds {value!r}{_place(position, None)}, which is not a real number. "
                    "Encode text and dates as numbers, and fill or drop missing values."
                )
    return array.astype(np.float64, copy=False)


def complex_data(name: str) -> InputError:
    return InputError(
        f"{name} is complex. Stack the real and imaginary parts: y becomes [Re y; Im y], and X "
        "becomes [Re X; Im X] for real coefficients, or [[Re X, −Im X], [Im X, Re X]] for complex."
    )


def real_column(series: Any, name: str) -> Array:
    """Convert one column of a narwhals frame to float64. A missing number becomes NaN."""
    import narwhals as nw

    place = f"Column {str(series.name)!r} of {name}"
    # Converting first would turn categories of numbers into numbers.
    if not (series.dtype.is_numeric() or series.dtype in (nw.Boolean, nw.Object, nw.Unknown)):
        raise InputError(
            f"{place} holds {series.dtype} values, not real numbers. Drop it, or convert it to "
            "numbers, such as elapsed time for dates."
        )
    return real_array(series.to_numpy(), place)


def real_matrix(values: Any, name: str = "X") -> Matrix:
    """Convert to a non-empty float64 matrix: a CSC copy if sparse. NaN and infinity pass."""
    matrix = values if is_sparse(values) else real_array(values, name)
    if matrix.ndim != 2:
        raise InputError(
            f"{name} must have two dimensions (rows, columns) but has shape {matrix.shape}. "
            f"For a single column pass {name}.reshape(-1, 1)."
        )
    if 0 in matrix.shape:
        raise InputError(f"{name} is empty (shape {matrix.shape}). It needs a row and a column.")
    if is_sparse(matrix):
        from scipy import sparse

        matrix = sparse.csc_array(matrix, copy=True)
        matrix.data = real_array(matrix.data, name)
        matrix.sum_duplicates()
    return matrix


def require_finite(values: Matrix, name: str, names: tuple[str, ...] | None = None) -> None:
    """Raise an InputError that locates the first NaN, infinite or overlarge entry."""
    entries = values.data if is_sparse(values) else values
    flat = entries.ravel(order="K")
    if flat.size > 5000:  # one pass with no temporary array settles the usual case
        with np.errstate(all="ignore"):
            if flat @ flat <= LARGEST_VALUE**2:
                return
    usable = np.abs(entries) <= LARGEST_VALUE
    if np.count_nonzero(usable) == usable.size:
        return
    position = np.unravel_index(np.argmin(usable), entries.shape)
    value = entries[position]
    if is_sparse(values):
        position = tuple(axis[position[0]] for axis in values.tocoo().coords)
    remedy = "Rescale the data" if np.isfinite(value) else "Drop or fill such entries"
    shown = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
    raise InputError(
        f"{name} contains {shown}{_place(position, names)}. {remedy}: every value must be "
        f"finite and at most {LARGEST_VALUE:g} in size."
    )


def finite_matrix(values: Any, name: str) -> Matrix:
    """Return a checked private copy of a dense or sparse matrix."""
    matrix = real_matrix(values, name)
    require_finite(matrix, name, feature_names(values))
    return matrix if is_sparse(matrix) else read_only(matrix.copy())


def finite_vector(values: Any, name: str, size: int | None = None, per: str = "row of X") -> Array:
    """Return a checked private copy of a vector; a single column counts as one."""
    vector = real_array(values, name)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1 or vector.size == 0:
        raise InputError(f"{name} must be a non-empty vector but has shape {vector.shape}.")
    if size is not None:
        require_length(vector, name, size, per)
    require_finite(vector, name)
    return read_only(vector.copy())


def finite_columns(values: Any, name: str, rows: int) -> Array:
    """Return a checked private copy of a vector, or of a matrix of several columns."""
    matrix = real_array(values, name)
    if matrix.ndim != 2 or matrix.shape[1] < 2:
        return finite_vector(matrix, name, rows)
    if len(matrix) != rows:
        raise InputError(
            f"{name} has shape {matrix.shape} but needs {rows} rows, one per row of X."
        )
    require_finite(matrix, name, feature_names(values))
    return read_only(matrix.copy(order="F"))


def read_offset(offset: Any, rows: int, responses: int) -> Array:
    """Return a number for each row and response. One column serves all responses."""
    given = finite_columns(offset, "offset", rows)
    if given.ndim == 2 and given.shape[1] != responses:
        raise InputError(f"offset has {given.shape[1]} columns but needs 1 or one per response.")
    return given if responses == 1 else np.broadcast_to(given.reshape(rows, -1), (rows, responses))


def weight_vector(values: Any, name: str, size: int | None = None, per: str = "row of X") -> Array:
    weights = finite_vector(values, name, size, per)
    if weights.min() < 0:
        raise InputError(
            f"{name} must not be negative, but entry {weights.argmin()} is {weights.min():g}."
        )
    return weights


def penalty_weights(values: Any, name: str = "weights") -> Array:
    """Return checked weights of which some may be +∞."""
    given = real_array(values, name)
    infinite = given == np.inf
    weights = weight_vector(np.where(infinite, 1.0, given), name)
    return read_only(np.where(infinite.ravel(), np.inf, weights)) if infinite.any() else weights


def label_codes(labels: Any, name: str) -> tuple[Array, tuple[Any, ...]]:
    """Return each label's position among the distinct ones, in sorted order, and those."""
    values = np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1 or not values.size:
        raise InputError(f"{name} must hold one label for each row, but has shape {values.shape}.")
    try:
        if np.ma.is_masked(labels) or np.any(values != values):  # NaN differs from itself
            raise TypeError
        distinct, codes = np.unique(values, return_inverse=True)
    except TypeError:
        raise InputError(f"{name} must be all numbers or all text, with none missing.") from None
    return read_only(codes), tuple(distinct.tolist())


def require_length(values: Any, name: str, size: int, per: str = "column of X") -> None:
    """Check the length of per-coordinate values; a scalar fits any length."""
    if isinstance(values, np.ndarray) and len(values) != size:
        raise InputError(f"{name} has {len(values)} entries but needs {size}, one per {per}.")


def number(value: Any, name: str, low: float = 0.0, high: float = math.inf) -> float:
    """Return a float in the closed range from low to high."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, (float, numbers.Real)):
        raise InputError(f"{name} must be one real number, not {value!r}.")
    if not low <= float(value) <= high:
        allowed = f"between {low:g} and {high:g}"
        if high == math.inf:
            allowed = "a non-negative number" if low == 0 else f"a number of at least {low:g}"
        raise InputError(f"{name} must be {allowed}, not {float(value):g}.")
    return float(value)


def positive(value: Any, name: str) -> float:
    result = number(value, name, -math.inf)
    if not 0 < result < math.inf:
        raise InputError(f"{name} must be positive and finite, not {result:g}.")
    return result


def count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _may_be_frame(values: Any) -> bool:
    # Spares arrays the import. Asks the type, since a pandas Series answers to its labels.
    return hasattr(type(values), "columns")


def _index(values: Any) -> Any:
    if hasattr(type(values), "get_indexer"):  # an index itself
        return values
    if not hasattr(type(values), "iloc") or hasattr(type(values), "__dask_graph__"):
        return None
    return values.index


def _unwrapped(values: Any, name: str) -> Any:
    """Deal with the containers that NumPy would misread, or load whole without a word."""
    kind = type(values)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, real_array(values.data, name))
    if hasattr(kind, "__dask_graph__"):
        raise InputError(
            f"{name} is a Dask collection, which would be loaded whole. Reduce tall data with "
            f"penopt.compress(X, y, penalty), or pass {name}.compute() if it fits in memory."
        )
    if _may_be_frame(values) and hasattr(kind, "collect"):
        raise InputError(f"{name} is a lazy frame. Pass {name}.collect().")
    if (frame := as_frame(values)) is None:
        return values
    if all(dtype.is_float() for dtype in frame.schema.dtypes()):
        return frame.to_numpy() if frame.columns else np.empty(frame.shape)  # without a copy
    return np.array([real_column(series, name) for series in frame.iter_columns()]).T


def _place(position: tuple[Any, ...], names: tuple[str, ...] | None) -> str:
    if len(position) == 2:
        label = f"{position[1]}" if names is None else repr(names[position[1]])
        return f" at row {position[0]}, column {label}"
    return f" at row {position[0]}" if position else ""
