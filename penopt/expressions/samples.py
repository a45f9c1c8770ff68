"""Compare a compiled function with its CVXPY expression, at random points."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.base.piecewise import Piecewise
from penopt.expressions.affine import Unrecognized

_AGREEMENT = 1e-10  # relative; a fault shows in the first digits, and rounding in the last


def sample_scales(functions: list[Piecewise]) -> list[float]:
    """Return sizes of arguments that fall on all sides of the knots."""
    knots = np.abs(np.concatenate([np.zeros(0), *(own.knots.ravel() for own in functions)]))
    knots = knots[knots > 0]
    return [knots.min() / 2, knots.mean(), 4 * knots.max()] if knots.size else [0.3, 3.0]


@contextlib.contextmanager
def assigned(variables: list[Any], entries: Array) -> Iterator[None]:
    """Give variables these entries for a while, whatever signs they have declared."""
    before = [variable.value for variable in variables]
    parts = np.split(entries, np.cumsum([variable.size for variable in variables])[:-1])
    try:
        for variable, part in zip(variables, parts, strict=True):
            variable.save_value(part.reshape(variable.shape))
        yield
    finally:
        for variable, value in zip(variables, before, strict=True):
            variable.save_value(value)


def require_same(native: Values, stated: Values, size: Values) -> None:
    """Both may be outside the domain, where CVXPY gives NaN or an infinity."""
    outside = ~np.isfinite(native) & ~np.isfinite(stated)
    if not np.all(outside | (np.abs(native - stated) <= _AGREEMENT * np.where(outside, 0, size))):
        raise Unrecognized("a compiled form whose values are not the expression's")
