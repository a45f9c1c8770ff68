"""Penalties on a matrix of coefficients, with a row for each column of X.

Solvers see that matrix as one vector, response by response.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Expression, Values
from penopt.base.errors import InputError
from penopt.base.face import Face
from penopt.base.labels import Named, by_coefficient
from penopt.base.registry import PENALTIES
from penopt.base.validation import number, penalty_weights, read_only, require_length, row_labels
from penopt.penalties.around import Around
from penopt.penalties.base import Penalty, show
from penopt.penalties.combined import Composed, Scaled, Sum
from penopt.penalties.custom import Custom
from penopt.penalties.elastic_net import L1L2
from penopt.penalties.group import GroupLasso
from penopt.penalties.lq import Lq
from penopt.penalties.nuclear import Nuclear
from penopt.penalties.slope import LInf


class MatrixPenalty(Penalty):
    """Stands for a penalty on vectors, which depends on the shape. A vector is one column."""

    built_in = True

    def flat(self, p: int, responses: int) -> Penalty:
        raise NotImplementedError

    def value(self, beta: Array) -> Values:
        return self._flat_for(np.shape(beta)).value(np.ravel(beta, order="F"))

    def prox(self, v: Array, step: Values) -> Array:
        return self._flat_for(v.shape).prox(v.ravel("F"), step).reshape(v.shape, order="F")

    def _flat_for(self, shape: tuple[int, ...]) -> Penalty:
        return self.flat(shape[0], int(np.prod(shape[1:])))


@PENALTIES.add("l21", "rows_l2", lambda p: (0.6,))
class L21(MatrixPenalty):
    """The multi-task penalty, Ω(B) = Σ wⱼ(α‖Bⱼ‖₂ + ½(1 − α)‖Bⱼ‖₂²) over the rows Bⱼ.

    A column of X is then in use for all responses or for none.

    Parameters
    ----------
    alpha : float
        The mixing weight in [0, 1]: 1 is the multi-task lasso and 0 is ridge.
    weights : array_like, optional
        One non-negative wⱼ per column of X, as for `Lasso`.
    """

    def __init__(self, alpha: float = 1.0, weights: Any = None) -> None:
        self.alpha = number(alpha, "alpha (the mixing weight; the strength is lam)", 0.0, 1.0)
        self.weights = None if weights is None else penalty_weights(weights)
        if self.weights is not None:
            self._labels = row_labels(weights)
            self._unplaced = self._labels is not None or self.weights.max() == np.inf

    def _placed(self, X: Named | None) -> tuple[Penalty, list[int]]:
        weights = by_coefficient(self.weights, self._labels, X, "weights")
        finite = read_only(np.where(weights == np.inf, 1.0, weights))
        return L21(self.alpha, finite), np.flatnonzero(weights == np.inf).tolist()

    def flat(self, p: int, responses: int) -> Penalty:
        weights: Values = 1.0 if self.weights is None else self.weights
        l1, l2 = self.alpha * weights, _tiled((1 - self.alpha) * weights, responses)
        if responses == 1 or self.alpha == 0:
            return L1L2(_tiled(l1, responses), l2)
        norm = GroupLasso.regular(responses, l1 + np.zeros(p))
        if self.alpha == 1:
            return norm
        return GroupNet(norm, l2) if np.ndim(l2) else norm + L1L2(0.0, l2)

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        weights = np.ones(beta.shape[0]) if self.weights is None else self.weights
        rows = cp.reshape(beta, (len(weights), beta.size // len(weights)), order="F")
        norms = self.alpha * weights @ cp.norm(rows, 2, axis=1)
        if self.alpha == 1:
            return norms
        squares = cp.sum_squares(cp.multiply(np.sqrt(weights)[:, None], rows))
        return norms + (1 - self.alpha) / 2 * squares

    def check_size(self, p: int) -> None:
        require_length(self.weights, "weights", p)

    def formula(self, beta: str) -> str:
        norm, ridge = f"‖row j of {beta}‖₂", f"{show((1 - self.alpha) / 2)}·‖row j‖₂²"
        mixed = norm if self.alpha == 1 else f"({show(self.alpha)}·{norm} + {ridge})"
        return f"Σⱼ {mixed}" if self.weights is None else f"Σⱼ {show(self.weights)}ⱼ·{mixed}"

    def __repr__(self) -> str:
        weights = "" if self.weights is None else f", weights={show(self.weights)}"
        return f"L21({show(self.alpha)}{weights})"


@PENALTIES.add("nuclear", "nuclear")
class NuclearNorm(MatrixPenalty):
    """The nuclear norm, Ω(B) = the sum of the singular values of B. It lowers the rank of B."""

    degree = 1.0

    def __init__(self) -> None:
        pass

    def flat(self, p: int, responses: int) -> Penalty:
        if min(p, responses) == 1:
            return GroupLasso.regular(p * responses, np.ones(1))
        return Nuclear(responses)

    def expr(self, beta: Expression) -> Expression:
        import cvxpy as cp

        return cp.normNuc(beta) if beta.ndim == 2 else cp.norm2(beta)

    def formula(self, beta: str) -> str:
        return f"Σ singular values of {beta}"


class GroupNet(Penalty):
    """A group lasso plus ½·Σ l2ⱼβⱼ², where l2 is constant in a group and 0 only with its weight."""

    built_in = True

    def __init__(self, norm: Penalty, l2: Array) -> None:
        self.norm, self.l2 = norm, l2

    def expr(self, beta: Expression) -> Expression:
        return self.norm.expr(beta) + L1L2(0.0, self.l2).expr(beta)

    def value(self, beta: Array) -> Values:
        return self.norm.value(beta) + 0.5 * (self.l2 * beta).dot(beta)

    def prox(self, v: Array, step: Values) -> Array:
        return self.norm.prox(v, step) / (1 + step * self.l2)

    def conjugate(self, u: Array) -> Values:
        return L1L2(0.0, self.l2).conjugate(self.norm.prox(u, 1.0))

    def dual_norm(self, u: Array) -> Values:
        return self.norm.dual_norm(u)

    def null_space(self, p: int) -> Array:
        return self.norm.null_space(p)

    def face(self, beta: Array) -> Face:
        own = self.norm.face(beta)
        assert own.labels is not None and own.axis is not None
        return replace(
            own, gradient=own.gradient + self.l2 * beta, curvature=own.curvature + self.l2,
            bend=(own.labels + 1, own.axis * np.sqrt(self.l2)),
        )  # fmt: skip

    def restrict(self, index: Array) -> Penalty:
        return GroupNet(self.norm.restrict(index), self.l2[index])

    def blocks(self, p: int) -> Array | None:
        return self.norm.blocks(p)


def check_shape(penalty: Penalty, p: int, responses: int) -> None:
    """Raise an InputError unless the penalty can be applied to coefficients of this shape."""
    if responses == 1 or penalty.built_in:
        penalty.check_size(p)
    elif isinstance(penalty, Sum):
        for part in penalty.parts:
            check_shape(part, p, responses)
    else:
        flattened(penalty, p, responses).check_size(p * responses)


class _EachResponse(Composed):
    """One composed penalty, summed over the responses."""

    def __init__(self, own: Composed, p: int, responses: int) -> None:
        from scipy import sparse

        D = sparse.kron(sparse.eye_array(responses), own.operator(p), format="csr")
        super().__init__(flattened(own.outer, D.shape[0] // responses, responses), D)
        self._own, self._responses = own, responses

    def null_space(self, p: int) -> Array:
        return np.kron(np.eye(self._responses), self._own.null_space(p // self._responses))

    def onto_null_space(self, beta: Array) -> Array:
        return np.concatenate([*map(self._own.onto_null_space, beta.reshape(self._responses, -1))])

    def __repr__(self) -> str:
        return repr(self._own)


def flattened(penalty: Penalty, p: int, responses: int) -> Penalty:
    """Return the penalty as a function of one vector.

    A penalty that is stated for one response is summed over them, but a group takes in them all.
    """
    own = type(penalty).__module__.startswith("penopt.") or penalty.built_in
    match penalty if own else None:
        case MatrixPenalty() as matrix:
            return matrix.flat(p, responses)
        case Scaled(inner=inner, factor=factor):
            flat = flattened(inner, p, responses)
            return penalty if flat is inner else factor * flat
        case Sum(parts=parts):
            each = tuple(flattened(part, p, responses) for part in parts)
            return penalty if each == parts and responses == 1 else sum(each[1:], each[0])
        case Around(inner=inner, prior=prior):
            if prior.size not in (p, p * responses):
                raise InputError(f"prior has shape {prior.shape}, but coef is {p} × {responses}.")
            whole = np.broadcast_to(prior.reshape(p, -1), (p, responses)).ravel("F")
            return Around(flattened(inner, p, responses), whole)
        case _ if responses == 1:
            return penalty
        case L1L2(l1=l1, l2=l2):
            return L1L2(_tiled(l1, responses), _tiled(l2, responses))
        case GroupLasso(members=members, labels=labels, l1=l1, _depth=0):
            members = (members + p * np.arange(responses)[:, None]).ravel()
            labels, l1 = _tiled(labels, responses), _tiled(l1, responses)
            return penalty._replace(members=members, labels=labels, l1=l1, _depth=0)
        case Composed() as composed:
            return _EachResponse(composed, p, responses)
        case Lq(convex=True) | LInf():
            return penalty
    if penalty.built_in or not penalty.convex:
        raise InputError(
            f"{penalty!r} takes one response. For several, use Lasso, ElasticNet, Ridge, L21, "
            "NuclearNorm, a group or generalized penalty, or Custom on the matrix. A classifier "
            "also takes multi_class='ovr'."
        )
    prox = partial(_matrix_prox, penalty, p) if penalty.provides("prox") else None
    return Custom(partial(on_matrix, penalty.expr, p), prox)


def on_matrix(function: Any, p: int, flat: Expression) -> Any:
    """Call a user's function of the CVXPY matrix of coefficients."""
    import cvxpy as cp

    return function(cp.reshape(flat, (p, flat.size // p), order="F"))


def _matrix_prox(penalty: Penalty, p: int, v: Array, step: Values) -> Array:
    return np.ravel(penalty.prox(v.reshape(p, -1, order="F"), step), order="F")


def _tiled(values: Values, times: int) -> Values:
    return np.tile(values, times) if isinstance(values, np.ndarray) else values
