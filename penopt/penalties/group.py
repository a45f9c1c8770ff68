"""The group lasso, with overlapping groups or with a lasso term inside the groups."""

from itertools import chain
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values, pick, soft_threshold
from penopt.base.errors import InputError
from penopt.base.face import Face
from penopt.base.immutable import cached
from penopt.base.labels import Labels, Named, arranged
from penopt.base.registry import PENALTIES
from penopt.base.validation import number, penalty_weights, require_length, row_labels
from penopt.penalties.base import (
    Penalty,
    Term,
    coordinate_basis,
    show,
    unplaced_expr,
    unplaced_value,
)

_LEAST_NORM = 1e-200  # spares a division by zero
_DISJOINT_ONLY = ("prox", "face", "dual_norm", "restrict")
_ADVICE = "groups must be a list of lists of column indices or names, such as [[0, 1], [2, 3, 4]]"


@PENALTIES.add("group-lasso", "group_l2", lambda p: ([[0, 1], range(2, p)],))
class GroupLasso(Penalty):
    """The group lasso, Ω(β) = Σ_g w_g‖β_g‖₂.

    Parameters
    ----------
    groups : list of lists of int or str, optional
        The columns of each group, by index or by name; a factor's name stands for all its levels.
        Groups may overlap; a coefficient is then zero if any of its groups is. A column in no
        group is unpenalized. By default each column of a data frame is a group, which keeps the
        levels of each factor together.
    weights : array_like, optional
        One non-negative weight per group; by default the square root of its size. ∞ leaves a
        group's columns out. Where each group is one named column, a pandas Series goes by label.
    """

    built_in = True
    degree = 1.0
    overlapping = False
    _depth = 0  # of a `regular` one
    l1: Values = 0.0  # the weights of an added lasso term

    def __init__(self, groups: Any = None, weights: Any = None) -> None:
        lists = None if groups is None else _as_lists(groups)
        given = None if weights is None else penalty_weights(weights)
        if lists is None or any(isinstance(member, str) for group in lists for member in group):
            self._by_name, self._unplaced = (lists, given, row_labels(weights)), True
        else:
            vars(self).update(_layout(lists, given))

    @classmethod
    def regular(cls, depth: int, weights: Array) -> "GroupLasso":
        """Return the penalty whose groups are the columns of ``beta.reshape(depth, -1)``."""
        own, members = cls.__new__(cls), np.arange(depth * len(weights))
        vars(own).update(
            members=members, labels=members % len(weights), weights=weights, _depth=depth
        )
        return own

    @cached
    def members(self) -> Array:
        """All groups' columns in one vector. With names, only a problem can supply it."""
        raise InputError(
            "GroupLasso needs the column names of X unless its groups are indices. Give X to a "
            "Problem as a data frame, and use problem.penalty; or pass groups such as [[0, 1]]."
        )

    labels = weights = members  # each member's group, and each group's weight
    _by_name: tuple[list[list[Any]] | None, Array | None, Labels] | None = None

    @property
    def groups(self) -> list[Array]:
        """The column indices of each group."""
        return [self.members[self.labels == k] for k in range(len(self.weights))]

    def _placed(self, X: Named | None) -> tuple[Penalty, list[int]]:
        own = self
        if self._by_name is not None and X is not None and X.columns is not None:
            lists, weights, labels = self._by_name
            lists = lists or [[column] for column in X.columns]
            if all(len(group) == 1 and isinstance(group[0], str) for group in lists):
                names = tuple(group[0] for group in lists)
                weights = arranged(weights, labels, names, "weights", "group")
            indices = [
                [
                    j
                    for each in group
                    for j in (X.indices(each) if isinstance(each, str) else [each])
                ]
                for group in lists
            ]
            own = self._replace(**_layout(indices, weights), _by_name=None)
        infinite = own.weights == np.inf
        finite = own._replace(weights=np.where(infinite, 1.0, own.weights), _unplaced=False)
        return finite, own.members[infinite[own.labels]].tolist()

    def provides(self, method: str) -> bool:
        return super().provides(method) and not (self.overlapping and method in _DISJOINT_ONLY)

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        if self._unplaced:
            return unplaced_expr(self, beta)
        parts = [cp.norm1(cp.multiply(self.l1, beta))] if self._has_l1 else []
        sizes = np.bincount(self.labels)
        ordered = np.argsort(self.labels, kind="stable")
        # One cone constraint for all groups of a size compiles far faster than one per group.
        for size in np.unique(sizes):
            index = self.members[ordered[sizes[self.labels[ordered]] == size]]
            rows = cp.reshape(beta[index], (len(index) // size, size), order="C")
            parts.append(self.weights[sizes == size] @ cp.norm(rows, 2, axis=1))
        return sum(parts[1:], parts[0]) if parts else 0 * cp.sum(beta)

    def value(self, beta: Array) -> Values:
        if self._unplaced:
            return unplaced_value(self, beta)
        beta = np.asarray(beta)
        groups = self.weights.dot(self._norms(beta))
        return groups + (self.l1 * np.abs(beta)).sum() if self._has_l1 else groups

    def prox(self, v: Array, step: Values) -> Array:
        if self.overlapping:
            return super().prox(v, step)
        z = soft_threshold(v, step * self.l1) if self._has_l1 else np.array(v, dtype=float)
        if self._depth:
            shrink = (
                pick(step, slice(len(self.weights))) * self.weights / (self._norms(z) + _LEAST_NORM)
            )
            return (z.reshape(self._depth, -1) * np.maximum(1 - shrink, 0.0)).ravel()
        inside = z[self.members]
        norms = np.sqrt(np.bincount(self.labels, inside * inside)) + _LEAST_NORM
        shrink = pick(step, self.members) * (self.weights / norms)[self.labels]
        z[self.members] = inside * np.maximum(1 - shrink, 0.0)
        return z

    def dual_norm(self, u: Array) -> Values:
        if self.overlapping:
            return super().dual_norm(u)
        if not self._has_l1:
            return (self._norms(u) / np.where(self.weights, self.weights, np.inf)).max(initial=0)
        l1, size = self.l1 + np.zeros(len(u)), np.abs(u)
        alone = ~self._covered(len(u)) & (l1 > 0)
        # Newton's method from below on the convex ‖soft(u_g, t·l1)‖ − t·w_g, for all groups.
        level, inside = np.zeros(len(self.weights)), l1[self.members]
        for _ in range(100):
            rest = np.maximum(size[self.members] - level[self.labels] * inside, 0.0)
            norms = np.sqrt(np.bincount(self.labels, rest**2))
            slope = self.weights * norms + np.bincount(self.labels, rest * inside)
            live = (slope > 0) & (self.weights > 0)
            rise = live * norms * (norms - level * self.weights) / np.where(live, slope, 1.0)
            level = level + rise
            if np.all(rise <= 1e-15 * level):
                break
        return max(level.max(initial=0), (size[alone] / l1[alone]).max(initial=0))

    def null_space(self, p: int) -> Array:
        return coordinate_basis(~self._covered(p) & (self.l1 == 0))

    def face(self, beta: Array) -> Face:
        size, norms = len(beta), self._norms(beta)
        inverse = 1 / np.where(norms, norms, np.inf)
        # For each column: its group's weight and inverse norm, which are 0 outside all groups.
        weights, inverses, labels = np.zeros(size), np.zeros(size), np.zeros(size, dtype=int)
        weights[self.members], inverses[self.members] = (
            self.weights[self.labels],
            inverse[self.labels],
        )
        labels[self.members] = self.labels
        axis, curvature = beta * inverses, weights * inverses
        gradient, flat = weights * axis, curvature == 0
        pinned = flat & (weights > 0)
        if self._has_l1:
            gradient += self.l1 * np.sign(beta)
            pinned |= (beta == 0) & (self.l1 > 0)
        curvature[pinned], labels[flat | pinned] = np.inf, -1
        return Face(gradient, curvature, labels, axis)

    def restrict(self, index: Array) -> Penalty:
        place = np.full(max(self.members.max(initial=0), index.max()) + 1, -1)
        place[index] = np.arange(len(index))
        kept = place[self.members] >= 0
        labels = self.labels[kept]
        groups = np.bincount(labels, minlength=len(self.weights)) > 0
        labels = (groups.cumsum() - 1)[labels]
        members, l1 = place[self.members[kept]], pick(self.l1, index)
        return self._replace(
            members=members, labels=labels, weights=self.weights[groups], l1=l1, _depth=0
        )

    def blocks(self, p: int) -> Array | None:
        if self.overlapping:
            return None
        labels = np.arange(p) + len(self.weights)
        labels[self.members] = self.labels
        return labels

    def terms(self, p: int) -> list[Term]:
        if not self.overlapping:
            return [Term(self)]
        from scipy import sparse

        copies = self._replace(members=np.arange(len(self.members)), overlapping=False)
        return [Term(copies, sparse.eye_array(p, format="csr")[self.members])]

    def scaled(self, factor: float) -> Penalty:
        return self._replace(weights=factor * self.weights, l1=factor * self.l1)

    def merged(self, other: Penalty) -> Penalty | None:
        weights = other.l1_l2()
        if weights is None or np.any(weights[1]) or self.overlapping:
            return None
        return self._replace(l1=self.l1 + weights[0])

    def check_size(self, p: int) -> None:
        if self.members.max() >= p:
            raise InputError(
                f"groups name column {self.members.max()}, but X has columns 0 to {p - 1} only."
            )
        require_length(self.l1, "weights", p)
        super().check_size(p)

    def formula(self, beta: str) -> str:
        groups = f"Σ_g {show(self.weights)}_g·‖({beta})_g‖₂"
        return f"{groups} + Σ {show(self.l1)}·|{beta}|" if self._has_l1 else groups

    def __repr__(self) -> str:
        if self._by_name is not None:
            return f"{type(self).__name__}({self._by_name[0] or ''})"
        groups = f"{type(self).__name__}({len(self.weights)} groups)"
        return f"({groups} + Lasso({show(self.l1)}))" if self._has_l1 else groups

    @property
    def _has_l1(self) -> bool:
        return bool(np.count_nonzero(self.l1) if isinstance(self.l1, np.ndarray) else self.l1)

    def _norms(self, beta: Array) -> Array:
        if self._depth:
            table = beta.reshape(self._depth, -1)
            return np.sqrt(np.einsum("kj,kj->j", table, table))
        return np.sqrt(np.bincount(self.labels, beta[self.members] ** 2))

    def _covered(self, p: int) -> Array:
        covered = np.zeros(p, dtype=bool)
        covered[self.members[self.weights[self.labels] > 0]] = True
        return covered


@PENALTIES.add("sparse-group-lasso", example=lambda p: ([[0, 1], range(2, p)], 0.4))
def SparseGroupLasso(groups: Any = None, alpha: float = 0.5, weights: Any = None) -> Penalty:
    """Return the sparse group lasso, Ω(β) = α‖β‖₁ + (1 − α)·Σ_g w_g‖β_g‖₂.

    Parameters
    ----------
    groups, weights
        As for `GroupLasso`.
    alpha : float
        The weight of the lasso term, in [0, 1].
    """
    from penopt.penalties.elastic_net import L1L2

    alpha = number(alpha, "alpha", 0.0, 1.0)
    return GroupLasso(groups, weights)._times(1 - alpha) + L1L2(alpha, 0.0)


def _as_lists(groups: Any) -> list[list[Any]]:
    try:
        given = list(groups)
        lists = list(map(list, given))
    except TypeError:
        raise InputError(f"{_ADVICE}.") from None
    if any(isinstance(group, str) for group in given):
        raise InputError(f"{_ADVICE}. Put each name in a list.")
    if not lists or not all(lists):
        raise InputError(f"{_ADVICE}, and no group may be empty.")
    return lists


def _layout(lists: list[list[Any]], weights: Array | None) -> dict[str, Any]:
    """Return the attributes of a `GroupLasso` whose groups are indices."""
    try:
        members = np.array(list(chain.from_iterable(lists)))
    except (TypeError, ValueError):
        raise InputError(f"{_ADVICE}.") from None
    if members.dtype.kind not in "iu" or members.ndim != 1:
        raise InputError(f"{_ADVICE}.")
    if members.min() < 0:
        raise InputError(f"{_ADVICE}; {members.min()} is negative.")
    sizes, ordered = list(map(len, lists)), np.sort(members)
    overlapping = bool(np.count_nonzero(ordered[1:] == ordered[:-1]))
    if overlapping and any(len(set(group)) < len(group) for group in lists):
        raise InputError(f"{_ADVICE}; a group lists the same column twice.")
    require_length(weights, "weights", len(sizes), "group")
    return {
        "members": members.astype(np.int64),
        "labels": np.arange(len(sizes)).repeat(sizes),
        "weights": np.sqrt(sizes) if weights is None else weights,
        "overlapping": overlapping,
        "_unplaced": weights is not None and weights.max() == np.inf,
    }
