"""Matrices that are known only by their products, such as SciPy's and PyLops' linear operators."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, Values
from penopt.base.errors import InputError
from penopt.base.immutable import cached
from penopt.base.validation import complex_data

LARGEST_BUILT = 1_100_000  # entries; a smaller operator is made a matrix, which serves all methods
_ADJOINT_ERROR = 1e-10  # relative; rounding in float64 stays far below it
_SPARSE_SHARE = 0.05
_PROBES, _POWER_STEPS = 8, 12
_ALIKE = 6.0  # the ratio that so few probes can show between columns of one size


class Operator:
    """Stands in for a matrix in products, and can be indexed and scaled without being formed."""

    __array_ufunc__ = None  # so that vector @ operator comes here

    def __init__(
        self,
        shape: tuple[int, int],
        forward: Callable[[Array], Array],
        adjoint: Callable[[Array], Array],
    ) -> None:
        self.shape, self._forward, self._adjoint = shape, forward, adjoint
        self.size = 16 * sum(shape)  # a guess at the work of a product

    @property
    def T(self) -> "Operator":
        return Operator(self.shape[::-1], self._adjoint, self._forward)

    def __matmul__(self, right: Any) -> Any:
        if isinstance(right, np.ndarray):
            if right.ndim == 1:
                return self._forward(right)
            return np.array([self._forward(own) for own in right.T]).reshape(-1, self.shape[0]).T
        shape = self.shape[0], right.shape[1]
        return Operator(shape, partial(_chain, self, right), partial(_chain, right.T, self.T))

    def __rmatmul__(self, left: Any) -> Any:
        return (self.T @ left.T).T

    def __getitem__(self, index: Any) -> "Operator":
        """Take some rows, or with ``[:, index]`` some columns."""
        from scipy import sparse

        if not isinstance(index, tuple):
            return self.T[:, index].T
        return self @ sparse.eye_array(self.shape[1], format="csc")[:, index[1]]

    def __abs__(self) -> "Operator":
        """Stand in for the sizes of a product's terms, which set its rounding."""
        (rows, columns), norm = self.shape, self.norm
        return Operator(self.shape, partial(_spread, norm, rows), partial(_spread, norm, columns))

    @cached
    def norm(self) -> float:
        return spectral_bound(lambda x: self._adjoint(self._forward(x)), self.shape[1]) ** 0.5

    def column_squares(
        self, weights: Values, centre: Callable[[Array], Array] = np.asarray
    ) -> Array:
        """Estimate Σᵢ weightsᵢ·Aᵢⱼ² for each column, as one number if they may all be alike."""
        draws, total = np.random.default_rng(0), np.zeros(self.shape[1])
        for _ in range(_PROBES):
            signs = draws.choice([-1.0, 1.0], self.shape[0])
            total += self._adjoint(centre(np.sqrt(weights) * signs)) ** 2 / _PROBES
        low, high = np.quantile(total, [0.1, 0.9])
        if high <= _ALIKE * low:
            return np.maximum(np.full(len(total), total.mean()), total * (total > _ALIKE * high))
        return np.maximum(total, low)


def _chain(outer: Any, inner: Any, vector: Array) -> Array:
    return outer @ (inner @ vector)


def _spread(norm: float, size: int, vector: Array) -> Array:
    return np.full(size, norm * np.linalg.norm(vector) / size**0.5)


def spectral_bound(product: Callable[[Array], Array], size: int) -> float:
    """Return a number that is almost surely above the largest eigenvalue of a symmetric map."""
    from scipy.linalg import eigvalsh_tridiagonal

    steps = lanczos(product, np.random.default_rng(0).normal(size=size))
    diagonal, lengths = zip(
        *(step for _, step in zip(range(_POWER_STEPS), steps, strict=False)), strict=True
    )
    return 1.05 * float(eigvalsh_tridiagonal(diagonal, lengths[:-1])[-1])


def lanczos(product: Callable[[Array], Array], start: Array) -> Any:
    """Yield the diagonal and the subdiagonal of Lanczos' matrix, keeping two vectors only."""
    vector, before, length = start / np.linalg.norm(start), 0 * start, 0.0
    while True:
        following = product(vector) - length * before
        following -= (diagonal := vector @ following) * vector
        yield diagonal, (length := float(np.linalg.norm(following)))
        if not length > 1e-14 * abs(diagonal):
            return
        before, vector = vector, following / length


def is_foreign_operator(values: Any) -> bool:
    return hasattr(type(values), "matvec") and hasattr(type(values), "rmatvec")


def read_operator(given: Any, name: str) -> Matrix:
    """Test the adjoint of a user's operator. Return an `Operator`, or a matrix if it is small."""
    rows, columns = map(int, given.shape)
    own = Operator(
        (rows, columns),
        partial(_foreign_product, given.matvec, rows, name),
        partial(_foreign_product, given.rmatvec, columns, name),
    )
    _require_adjoint(own, name)
    if rows * columns > LARGEST_BUILT:
        return own
    from scipy import sparse

    narrow = own if columns <= rows else own.T
    matrix = narrow @ np.eye(narrow.shape[1])
    matrix = matrix if narrow is own else matrix.T
    return (
        sparse.csc_array(matrix)
        if np.count_nonzero(matrix) < _SPARSE_SHARE * matrix.size
        else matrix
    )


def _foreign_product(method: Callable[[Array], Any], size: int, name: str, vector: Array) -> Array:
    # Copies, since an operator may work in place or hand back its own buffer.
    result = np.asarray(method(np.array(vector, dtype=float)))
    if result.dtype.kind == "c":
        raise complex_data(name)
    return np.array(result, dtype=float).reshape(size)


def _require_adjoint(own: Operator, name: str) -> None:
    draws = np.random.default_rng(0)
    x, y = draws.normal(size=own.shape[1]), draws.normal(size=own.shape[0])
    try:
        image, back = own @ x, y @ own
    except NotImplementedError:
        raise InputError(f"{name} has no adjoint. Give the operator an rmatvec.") from None
    # Each of the two products is about as large as this, however many terms it has.
    size = np.linalg.norm(image) + np.linalg.norm(back)
    if not np.isfinite(size):
        raise InputError(f"The products of {name} are not finite. Check the operator.")
    if not abs(y @ image - back @ x) <= _ADJOINT_ERROR * size:
        raise InputError(
            f"The rmatvec of {name} is not the adjoint of its matvec: for random x and y, "
            f"y·({name}x) = {y @ image:.12g} but ({name}ᵀy)·x = {back @ x:.12g}. Correct it (a "
            "blur needs the flipped kernel and the same boundary rule), and compute in float64."
        )
