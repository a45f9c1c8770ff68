"""SLOPE, the sorted L1 norm, and the L∞ norm as its special case."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.errors import InputError
from penopt.base.face import Face
from penopt.base.registry import PENALTIES
from penopt.base.validation import require_length, weight_vector
from penopt.penalties.base import Penalty, show

_SHORTEST_SIFTED = 1000
_MOST_PAIRS = 1_000_000


@PENALTIES.add("slope", "sorted_l1", lambda p: (np.linspace(2, 1, p),))
class Slope(Penalty):
    """SLOPE, Ω(β) = Σ wⱼ|β|₍ⱼ₎, where |β|₍₁₎ ≥ |β|₍₂₎ ≥ … are the sorted magnitudes.

    Parameters
    ----------
    weights : array_like
        One weight per column: non-negative, non-increasing, and not all zero.
    """

    built_in = has_dual = sign_invariant = True
    degree = 1.0

    def __init__(self, weights: Any) -> None:
        self.weights = weight_vector(weights, "weights")
        if np.count_nonzero(self.weights[1:] > self.weights[:-1]) or self.weights[0] == 0:
            raise InputError(
                "Slope's weights must be non-increasing and start above 0. Sort them, "
                "largest first."
            )

    def ranked(self, p: int) -> Array:
        """Return the weights of the p largest magnitudes."""
        return self.weights[:p]

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        return cp.dotsort(cp.abs(beta), self.ranked(beta.size))

    def in_units(self, beta: Expression, units: Array) -> Expression:
        """State the dual of the assignment problem. CVXPY's dotsort needs p³ bytes to compile."""
        import cvxpy as cp

        weights, counts = np.unique(self.ranked(p := beta.size), return_counts=True)
        if p * len(weights) > _MOST_PAIRS:
            raise InputError(
                f"SLOPE's CVXPY model would have {p * len(weights):,} constraints, one for each "
                f"column and distinct weight; the limit is {_MOST_PAIRS:,}. Use solver='auto' or "
                "'fista', which solve it natively."
            )
        columns, ranks = np.divmod(np.arange(p * len(weights)), len(weights))
        sizes, own, shared = cp.Variable(p), cp.Variable(p), cp.Variable(len(weights))
        rules = [
            cp.abs(cp.multiply(units / units.max(), beta)) <= sizes,
            cp.multiply(weights[ranks], sizes[columns]) <= own[columns] + shared[ranks],
            shared[0] == 0,  # a constant can move between the two
        ]
        return units.max() * (cp.sum(own) + counts @ shared), rules

    def value(self, beta: Array) -> Values:
        return _descending(beta).dot(self.ranked(len(beta)))

    def prox(self, v: Array, step: Values) -> Array:
        from scipy.optimize import isotonic_regression

        size, weights = np.abs(v), self.ranked(len(v))
        order = size.argsort() if len(v) < _SHORTEST_SIFTED else _contenders(size, step * weights)
        result = np.zeros(len(v))
        if order.size:
            shrunk = isotonic_regression(size[order] - step * weights[len(order) - 1 :: -1]).x
            result[order] = np.maximum(shrunk, 0.0)
        return np.copysign(result, v)

    def dual_norm(self, u: Array) -> Values:
        return (_descending(u).cumsum() / self.ranked(len(u)).cumsum()).max()

    def face(self, beta: Array) -> Face:
        size, signs, weights = np.abs(beta), np.sign(beta), self.ranked(len(beta))
        ordered = _descending(beta)[::-1]
        # Each coefficient's cluster holds the ranks from first to last.
        first = len(beta) - ordered.searchsorted(size, "right")
        last = len(beta) - 1 - ordered.searchsorted(size)
        counts, used = last - first + 1, size > 0
        totals = np.bincount(len(beta) - ordered.searchsorted(ordered[::-1], "right"), weights)
        # A tie binds coefficients together only if their weights differ.
        bound = weights[first] > weights[last] * used
        return Face(
            signs * totals[first] / counts,
            np.where(bound, np.inf, 0.0),
            np.where(bound & used, first, -1),
            signs / np.sqrt(counts),
        )

    def restrict(self, index: Array) -> Penalty:
        return self

    def merged(self, other: Penalty) -> Penalty | None:
        l1, l2 = other.l1_l2() or (0.0, 1.0)
        joins = type(self) is Slope and other.built_in and np.ndim(l1) == 0 and not np.any(l2)
        return Slope(self.weights + l1) if joins else None

    def check_size(self, p: int) -> None:
        require_length(self.weights, "weights", p)
        super().check_size(p)

    def formula(self, beta: str) -> str:
        return f"Σ {show(self.weights)}∘(|{beta}| sorted, largest first)"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({show(self.weights)})"


@PENALTIES.add("linf", "max")
class LInf(Slope):
    """The maximum norm, Ω(β) = max |βⱼ|."""

    def __init__(self) -> None:
        pass

    def ranked(self, p: int) -> Array:
        return np.eye(1, p)[0]

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        return cp.norm_inf(beta)

    def provides(self, method: str) -> bool:
        return super().provides(method) and method != "restrict"  # its solutions are dense

    def check_size(self, p: int) -> None:
        Penalty.check_size(self, p)

    def formula(self, beta: str) -> str:
        return f"max |{beta}|"

    __repr__, in_units = Penalty.__repr__, Penalty.in_units


def _contenders(sizes: Array, thresholds: Array) -> Array:
    """Return, in ascending order of size, the entries that the prox may leave non-zero.

    If it leaves k, they all exceed the k-th threshold. So a bound on k gives a tighter one.
    """
    kept, before = (sizes > thresholds[-1]).nonzero()[0], len(sizes)
    while 0 < len(kept) < 0.9 * before:
        kept, before = kept[sizes[kept] > thresholds[len(kept) - 1]], len(kept)
    return kept[sizes[kept].argsort()]


def _descending(values: Array) -> Array:
    sizes = np.abs(values)
    sizes.sort()
    return sizes[::-1]
