"""Reduce a tall Dask array, in one pass, to a small least-squares problem that is equivalent.

The squared loss sees the rows only through the means and the covariance of (X, y). One QR
factorization gives both, without the squared condition number of XᵀX, and a few weighted rows
with the same moments stand in for the data.
"""

import math
import re
from typing import Any, NoReturn

import numpy as np

from penopt.base.arrays import EPS, Array
from penopt.base.errors import InputError
from penopt.base.validation import (
    feature_names,
    real_array,
    require_finite,
    require_same_order,
    weight_vector,
)
from penopt.losses import Loss, Squared, SquareRoot
from penopt.model.schema import Coded, Schema
from penopt.penalties import Penalty
from penopt.problem import Problem
from penopt.results.path import Path

LARGEST_P = 5000
# Tasks that return their rows in another order each time they run.
_UNORDERED = re.compile("diskshuffle|shuffle.?p2p|p2p.?shuffle|hash.?join")


class CompressedProblem(Problem):
    """A `Problem` on stand-in rows, which have the data's moments but are no observations.

    Attributes
    ----------
    rows : int
        The number of rows that were compressed.
    """

    rows: int

    def cross_validate(self, *args: Any, **options: Any) -> NoReturn:
        """Refuse: holding out stand-in rows says nothing about new data."""
        raise InputError(
            "A compressed problem has no observations left to hold out. Compress the training "
            "rows and the test rows separately, and score each fit with test.loss_at(fit)."
        )

    def loss_at(self, fit: Any) -> Any:
        """Return L on the compressed rows for a `Fit`, or at each strength of a `Path`."""
        data, coef = self.data, np.asarray(fit.coef)
        if coef.ndim > 1 + isinstance(fit, Path):
            raise InputError("A compressed problem has one response, but the fit has several.")
        renamed = fit.feature_names and data.names and fit.feature_names != data.names
        if coef.shape[-1] != data.p or renamed:
            raise InputError("The fit's columns are not those of this problem, in the same order.")
        assert data.weights is not None
        # The first row holds the means; taking it out keeps large ones from cancelling.
        at_means = np.atleast_1d(fit.intercept + coef @ data.X[0] - data.y[0])
        errors = np.atleast_2d(coef) @ (data.X - data.X[0]).T + at_means[:, None]
        shares = self.loss.total_weight * data.weights / data.weights.sum()
        losses = np.array([self.loss.value(data.y - data.y[0], row, shares) for row in errors])
        return losses if coef.ndim == 2 else float(losses[0])

    def __repr__(self) -> str:
        note = f"Compressed from {self.rows:,} rows, with the same L at every β, to a"
        return f"{note}\n{super().__repr__()}"


def compress(
    X: Any,
    y: Any,
    penalty: Penalty | None = None,
    loss: Loss | None = None,
    *,
    intercept: bool = True,
    standardize: bool = False,
    sample_weight: Any = None,
    constraints: Any = (),
    offset: Any = None,
) -> CompressedProblem:
    """Read tall data once, and return a small problem with the same L(β, b₀) everywhere.

    So ``coef``, ``intercept``, ``loss``, ``lam``, ``r`` and ``delta`` all keep their meaning.
    Only cross-validation is lost, since it needs the rows.

    Parameters
    ----------
    X : Dask array or Dask data frame of shape (n, p)
        With p at most 5,000. A data frame takes one more pass, to count its rows.
    y, sample_weight, offset : Dask array, Dask series or array_like of shape (n,)
        A Dask series is joined to a Dask data frame by their index; all else goes by position.
    loss : Squared or SquareRoot, optional
        No other loss is a function of the moments.
    penalty, intercept, standardize, constraints
        As for `Problem`.
    """
    try:
        import dask.array as da
    except ImportError as error:
        raise ImportError('compress() needs Dask. Install it: pip install "dask[array]"') from error

    if loss is not None and not isinstance(loss, Squared | SquareRoot):
        raise InputError(f"Only the Squared and SquareRoot losses can be compressed, not {loss!r}.")
    names = feature_names(_header(X))
    given = {"X": X, "y": y, "sample_weight": sample_weight, "offset": offset}
    X, y, sample_weight, offset = _in_step(given)
    X = _dask_array(X, "X")
    if X.ndim != 2 or 0 in X.shape or X.shape[1] > LARGEST_P:
        raise InputError(
            f"X must be a matrix with some rows and 1 to {LARGEST_P} columns, not of shape "
            f"{X.shape}."
        )
    n, p = X.shape

    def problem(rows: Array, weights: Array | None) -> CompressedProblem:
        design = Coded(rows[:, :p], Schema(names, offset=None if offset is None else "offset"))
        compressed = CompressedProblem(
            design, rows[:, p], penalty, loss, intercept=intercept, standardize=standardize,
            sample_weight=weights, constraints=constraints,
        )  # fmt: skip
        compressed.data.is_compressed = True
        return compressed

    problem(np.eye(2, p + 1), None)  # reports a bad argument before the long pass, not after it
    X = X.rechunk((tuple(size for size in X.chunks[0] if size), p))
    weights = da.ones(n, chunks=X.chunks[:1]) if sample_weight is None else sample_weight
    y = _column(y, "y", X) if offset is None else _column(y, "y", X) - _column(offset, "offset", X)
    parts = (X, y, _column(weights, "sample_weight", X))
    # Subtracting one of the rows is exact for huge means and for constant columns.
    first = (part.blocks[0] for part in parts)
    origin = da.map_blocks(_origin, *first, names, chunks=(1, p + 1), meta=np.empty((0, 0)))
    stacked = da.map_blocks(
        _block_factor, *parts, origin, names, np.cumsum((0, *X.chunks[0])),
        chunks=(tuple(min(size, p + 2) for size in X.chunks[0]), p + 2), meta=np.empty((0, 0)),
    )  # fmt: skip
    # tsqr would form each block's Q, which is not needed, so it starts from their R factors.
    stacked = stacked.rechunk((8 * (p + 2), p + 2))
    factor, origin = da.compute(da.linalg.tsqr(stacked)[1], origin)
    if factor[0, 0] == 0:
        raise InputError("Every sample_weight is zero. At least one must be positive.")
    factor = factor / factor[0, 0]
    compressed = problem(*_stand_ins(origin[0] + factor[0, 1:], factor[1:, 1:], n))
    compressed.rows = n
    return compressed


def _header(values: Any) -> Any:
    """Return a Dask data frame or series as a pandas one without rows. Anything else passes."""
    if not hasattr(values, "to_dask_array"):
        return values
    from dask.dataframe.utils import make_meta

    return make_meta(values)


def _in_step(parts: dict[str, Any]) -> list[Any]:
    """Turn Dask frames and series into slices of one array, which Dask evaluates once.

    Converted one by one, each would repeat a sort or merge, and get its own order of rows.
    """
    if len({_shuffle_tasks(part) for part in parts.values() if part is not None}) > 1:
        raise InputError(
            "X, y and sample_weight do not come from one run of their sort, merge or shuffle, so "
            "their rows may not pair up. Pass columns of one Dask data frame, as in "
            "compress(frame[names], frame.y), or persist() the frame before you split it."
        )
    frames = {name: part for name, part in parts.items() if hasattr(part, "to_dask_array")}
    if frames and any(hasattr(parts[name], "iloc") for name in parts.keys() - frames.keys()):
        # from_pandas sorts by the index, which a pandas series beside its result has not been.
        indexes = {name: part.index.to_series().compute() for name, part in frames.items()}
        require_same_order(**parts | indexes)
    if not frames:
        require_same_order(**parts)
        return list(parts.values())
    import dask.dataframe as dd

    pieces, spans, width = [], {}, 0
    for name, part in frames.items():
        real_array(_header(part), name)  # checks the columns' types
        piece = (part.to_frame() if part.ndim == 1 else part).astype(float)
        spans[name] = slice(width, width := width + len(piece.columns))
        pieces.append(piece.rename(columns={c: f"{name} {c}" for c in piece.columns}))
    try:
        joined = dd.concat(pieces, axis=1, ignore_unknown_divisions=True)
        array = joined.to_dask_array(lengths=True)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Dask cannot read {' and '.join(frames)} as one table: {error} Pass columns of one "
            "Dask data frame."
        ) from error
    return list((parts | {name: array[:, span] for name, span in spans.items()}).values())


def _shuffle_tasks(values: Any) -> frozenset[Any]:
    graph = values.__dask_graph__() if hasattr(type(values), "__dask_graph__") else ()
    return frozenset(key for key in graph if _UNORDERED.search(str(key)))


def _dask_array(values: Any, name: str) -> Any:
    import dask.array as da

    if not isinstance(values, da.Array):
        return da.from_array(real_array(values, name))
    if math.isnan(values.size):
        raise InputError(f"{name} has chunks of unknown size. Call {name}.compute_chunk_sizes().")
    return values


def _column(values: Any, name: str, X: Any) -> Any:
    """Return one value per row as a column, in the same chunks as X."""
    vector = _dask_array(values, name)
    if vector.shape not in (X.shape[:1], (len(X), 1)):
        raise InputError(f"{name} has shape {vector.shape} but needs one entry per row ({len(X)}).")
    return (vector[:, None] if vector.ndim == 1 else vector).rechunk((X.chunks[0], 1))


def _checked(X: Any, y: Any, weights: Any, names: Any, start: int) -> tuple[Array, Array, Array]:
    try:
        X, y = real_array(X, "X"), real_array(y, "y")
        require_finite(X, "X", names)
        require_finite(y[:, 0], "y")
        return X, y, weight_vector(weights, "sample_weight")
    except InputError as error:
        raise InputError(f"Counting rows from row {start}: {error}") from None


def _origin(X: Any, y: Any, weights: Any, names: Any) -> Array:
    """Return a row that counts: one of weight zero may hold any placeholder."""
    X, y, weights = _checked(X, y, weights, names, 0)
    row = weights.argmax()
    return np.append(X[row], y[row])[None] * (weights[row] > 0)


def _block_factor(
    X: Any, y: Any, weights: Any, origin: Array, names: Any, starts: Array, block_id: Any = None
) -> Array:
    """Return the R factor of √w∘[1, X, y], with X and y measured from the origin."""
    X, y, weights = _checked(X, y, weights, names, starts[block_id[0]])
    block = np.hstack([np.ones_like(y), X, y])
    block[:, 1:] -= origin
    block *= np.sqrt(weights)[:, None]
    return np.asarray(np.linalg.qr(block, mode="r"))


def _stand_ins(means: Array, root: Array, n: int) -> tuple[Array, Array]:
    """Return rows and weights with the given means, and the covariance rootᵀ·root."""
    deviations = np.linalg.norm(root, axis=0)
    varying = deviations > 0
    if not varying.any():
        return means[None], np.ones(1)
    # Dropping what is only rounding keeps dependent columns dependent, which matters at λ = 0.
    _, sizes, right = np.linalg.svd(root / np.where(varying, deviations, 1.0), full_matrices=False)
    kept = sizes > EPS * max(len(means), math.sqrt(n)) * sizes[0]
    root = sizes[kept, None] * right[kept] * deviations
    # Rows at means ± distance·root, with weights to match. A distance beyond the means keeps their
    # rounding out of the covariance.
    distance = max(math.sqrt(2 * len(root)), (np.abs(means[varying]) / deviations[varying]).max())
    weights = np.full(2 * len(root), 0.5 / distance**2)
    rows = np.vstack([means, means + distance * root, means - distance * root])
    return rows, np.append(1 - weights.sum(), weights)
