"""The lasso, ridge and the elastic net: one separable family."""

from typing import Any

import numpy as np

from penopt.base.arrays import (
    EPS,
    Array,
    Expression,
    Values,
    pick,
    soft_threshold,
    weighted_squares,
)
from penopt.base.face import Face
from penopt.base.labels import Named, by_coefficient
from penopt.base.registry import PENALTIES
from penopt.base.validation import number, penalty_weights, read_only, require_length, row_labels
from penopt.penalties.base import Penalty, coordinate_basis, show, unplaced_expr, unplaced_value


class L1L2(Penalty):
    """Ω(β) = Σ l1ⱼ|βⱼ| + ½·l2ⱼβⱼ². The numeric methods also accept stacks of vectors."""

    built_in = has_dual = sign_invariant = separable = True

    def __init__(self, l1: Values, l2: Values) -> None:
        self.l1, self.l2 = l1, l2
        self._has_l1 = bool(l1.any() if isinstance(l1, np.ndarray) else l1)
        self._has_l2 = bool(l2.any() if isinstance(l2, np.ndarray) else l2)

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        if self._unplaced:
            return unplaced_expr(self, beta)

        def scaled(atom: Any, weights: Values, power: int) -> Expression:
            # Outside the atom, a large weight leaves the solver's inner variables of order 1.
            largest = np.max(weights) or 1.0
            if not isinstance(weights, np.ndarray):
                return weights * atom(beta)
            return largest * atom(cp.multiply((weights / largest) ** (1 / power), beta))

        parts = [scaled(cp.norm1, self.l1, 1)] if self._has_l1 or not self._has_l2 else []
        if self._has_l2:
            parts.append(scaled(cp.sum_squares, self.l2 / 2, 2))
        return sum(parts[1:], parts[0])

    def in_units(self, beta: Expression, units: Array) -> Expression:
        l1, l2 = self.l1 * units, self.l2 * units**2
        size = max(l1.max(), l2.max()) or 1.0
        return size * self._replace(l1=l1 / size, l2=l2 / size).expr(beta)

    def value(self, beta: Array) -> Values:
        if self._unplaced:
            return unplaced_value(self, beta)
        total = (self.l1 * np.abs(beta)).sum(axis=-1) if self._has_l1 or not self._has_l2 else 0.0
        return total + 0.5 * weighted_squares(beta, self.l2) if self._has_l2 else total

    def prox(self, v: Array, step: Values) -> Array:
        shrunk = soft_threshold(v, step * self.l1) if self._has_l1 or not self._has_l2 else v
        return shrunk / (1 + step * self.l2) if self._has_l2 else shrunk

    def conjugate(self, u: Array) -> Values:
        excess = np.maximum(np.abs(u) - self.l1, 0.0) if self._has_l1 else np.abs(u)
        if isinstance(self.l2, np.ndarray):
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.where(excess > 0, 0.5 * excess * (excess / self.l2), 0.0).sum(axis=-1)
        if self._has_l2:
            return 0.5 * np.vecdot(excess, excess / self.l2)
        return np.where(excess.sum(axis=-1) > 0, np.inf, 0.0)[()]

    def dual_norm(self, u: Array) -> Values:
        return _largest_ratio(u, self.l1, (self.l1 > 0) | (self.l2 > 0))

    def domain_gauge(self, u: Array) -> Values:
        counted = (self.l1 > 0) & (self.l2 == 0)
        if counted is False:
            return 1.0
        return np.maximum(_largest_ratio(u, self.l1, counted) * (1 + 4 * EPS), 1.0)

    def null_space(self, p: int) -> Array:
        free = (self.l1 == 0) & (self.l2 == 0)
        return np.zeros((p, 0)) if free is False else coordinate_basis(np.broadcast_to(free, p))

    def face(self, beta: Array) -> Face:
        curvature = np.where((beta == 0) & (self.l1 > 0), np.inf, self.l2)
        return Face(self.l1 * np.sign(beta) + self.l2 * beta, curvature)

    def restrict(self, index: Array) -> Penalty:
        if not isinstance(self.l1 + self.l2, np.ndarray):
            return self
        return self._replace(l1=pick(self.l1, index), l2=pick(self.l2, index))

    def blocks(self, p: int) -> Array:
        return np.arange(p)

    def l1_l2(self) -> tuple[Values, Values]:
        return self.l1, self.l2

    def check_size(self, p: int) -> None:
        require_length(self.l1, "weights", p)
        require_length(self.l2, "weights", p)
        super().check_size(p)

    def scaled(self, factor: float) -> Penalty:
        return L1L2(factor * self.l1, factor * self.l2)

    def merged(self, other: Penalty) -> Penalty | None:
        if (weights := other.l1_l2()) is None:
            return None
        for own in (self.l1, self.l2):
            for theirs in weights:
                if isinstance(own, np.ndarray):
                    require_length(theirs, "weights", len(own))
        return L1L2(self.l1 + weights[0], self.l2 + weights[1])

    def formula(self, beta: str) -> str:
        parts = []
        if self._has_l1 or not self._has_l2:
            parts.append(_weighted(self.l1, f"‖{beta}‖₁", f"|{beta}|"))
        if self._has_l2:
            parts.append(_weighted(self.l2, f"½‖{beta}‖²", f"½({beta})²"))
        return " + ".join(parts)

    def __repr__(self) -> str:
        return f"L1L2(l1={show(self.l1)}, l2={show(self.l2)})"


@PENALTIES.add(
    "elastic-net",
    example=lambda p: (0.3,),
    alpha="share of the L1 term in elastic-net, sparse-group-lasso",
)
class ElasticNet(L1L2):
    """The elastic net, Ω(β) = Σ wⱼ(α|βⱼ| + ½(1 − α)βⱼ²).

    Parameters
    ----------
    alpha : float
        The mixing weight in [0, 1]: 1 is the lasso and 0 is ridge.
    weights : array_like, optional
        One non-negative wⱼ per column; 0 leaves a coefficient unpenalized, and ∞ leaves its
        column out. All 1 by default. A pandas Series is matched with the columns of X by label.
    """

    def __init__(self, alpha: float, weights: Any = None) -> None:
        self.alpha = number(alpha, "alpha (the mixing weight; the strength is lam)", 0.0, 1.0)
        self.weights = None if weights is None else penalty_weights(weights)
        if self.weights is not None:
            self._labels = row_labels(weights)
            self._unplaced = self._labels is not None or self.weights.max() == np.inf
        super().__init__(*self._mixed(1.0 if self.weights is None else self.weights))

    def _mixed(self, weights: Values) -> tuple[Values, Values]:
        def part(share: float) -> Values:
            return share * (weights if share or not self._unplaced else np.zeros(len(weights)))

        return part(self.alpha), part(1 - self.alpha)

    def _placed(self, X: Named | None) -> tuple[Penalty, list[int]]:
        weights = by_coefficient(self.weights, self._labels, X, "weights")
        finite = read_only(np.where(weights == np.inf, 1.0, weights))
        own = vars(L1L2(*self._mixed(finite))) | {"weights": finite, "_unplaced": False}
        return self._replace(**own), np.flatnonzero(weights == np.inf).tolist()

    def __repr__(self) -> str:
        arguments = [] if isinstance(self, Lasso | Ridge) else [show(self.alpha)]
        if self.weights is not None:
            arguments.append(f"weights={show(self.weights)}")
        return f"{type(self).__name__}({', '.join(arguments)})"


@PENALTIES.add("lasso", "l1")
class Lasso(ElasticNet):
    """The lasso, Ω(β) = Σ wⱼ|βⱼ|.

    Parameters
    ----------
    weights : array_like, optional
        One non-negative wⱼ per column; 0 leaves a coefficient unpenalized, and ∞ leaves its
        column out. All 1 by default. A pandas Series is matched with the columns of X by label.
    """

    def __init__(self, weights: Any = None) -> None:
        super().__init__(1.0, weights)

    def __eq__(self, other: object) -> bool:
        # SelectFromModel keeps every non-zero only if an estimator's penalty equals "l1".
        return other == "l1" if isinstance(other, str) else self is other

    __hash__ = ElasticNet.__hash__


@PENALTIES.add("ridge", "half_squares")
class Ridge(ElasticNet):
    """Ridge, Ω(β) = ½ Σ wⱼβⱼ².

    Parameters
    ----------
    weights : array_like, optional
        One non-negative wⱼ per column; 0 leaves a coefficient unpenalized, and ∞ leaves its
        column out. All 1 by default. A pandas Series is matched with the columns of X by label.
    """

    def __init__(self, weights: Any = None) -> None:
        super().__init__(0.0, weights)


def _largest_ratio(u: Array, weights: Values, counted: Values) -> Values:
    """Return max |uⱼ| / weightⱼ over the counted coordinates, with 0/0 = 0."""
    if counted is True and weights > 0:
        return np.abs(u).max(axis=-1) / weights
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(counted & (u != 0), np.abs(u) / weights, 0.0).max(axis=-1)


def _weighted(weights: Values, total: str, elementwise: str) -> str:
    if isinstance(weights, np.ndarray):
        return f"Σ {show(weights)}∘{elementwise}"
    return total if weights == 1 else f"{show(weights)}·{total}"
