"""What criteria need to know of the fits along λ: from ridge's spectrum, or from a path."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from penopt.analysis.sensitivity import Sensitivity, require_room
from penopt.base.arrays import EPS, Array, Values, column
from penopt.base.tolerances import rank_tolerance
from penopt.model.model import Model
from penopt.model.principal_axes import (
    column_axes,
    general_axes,
    general_size,
    ridge_operator,
    row_axes,
    with_intercept,
)
from penopt.model.records import Form, Solution
from penopt.native.ridge import GRAM_CONDITION
from penopt.solving import Solver, path

_MARGIN = 100.0  # on λ, beyond the extreme squared singular values
_SMALL_COLUMN = 1e-8  # of a column's own scale of λ, which rounding in the others must not hide
_WEAK_COLUMN = 0.1  # a useful column enters by this share of lam_max, if all are of one size
_INTERPOLATED = 1e-8  # 1 − leverage, below which it is mostly rounding


class Span(NamedTuple):
    """The ends of a default grid of λ, and the limits to which they may move."""

    top: float
    bottom: float
    highest: float
    lowest: float
    unmasked: float = 0.0  # below it, no useful column is kept out by being small


class RidgeTrace:
    """Ridge, plain or in general form, in closed form at every positive λ.

    ``squares`` are the squared generalized singular values, and ``parts`` the response along them.
    """

    def __init__(self, model: Model) -> None:
        self.model, root = model, np.sqrt(model.weights) + np.zeros(model.n)
        left, squares, resolved = _axes(model, root)
        parts, penalized = (root * model.y) @ left, squares < math.inf
        self.left, self.parts = left[:, penalized], parts[penalized]
        self.squares, self.resolved = squares[penalized], resolved[penalized]
        # What no λ can fit: dimensions, and parts of the response and of each row's unit vector.
        self.spare = model.n - len(squares)
        self.residual = (root * model.y - left @ parts) * bool(self.spare)
        self.outside = (1 - np.vecdot(left, left)) * bool(self.spare)

    def span(self) -> Span:
        model, D, squares = self.model, ridge_operator(self.model), self.squares[self.resolved]
        if not squares.size:  # λ changes nothing
            return Span(1.0, 1.0, 1.0, 1.0)
        fitted, penalized = (
            model.loss.total_weight * model.spreads**2,
            (D * D).sum(axis=0)[: model.p],
        )
        own = (fitted[penalized > 0] / penalized[penalized > 0]).min()
        least = min(EPS * fitted.sum() / penalized.max(), _SMALL_COLUMN * own)
        return Span(squares.max() * _MARGIN, max(squares.min() / _MARGIN, least), math.inf, least)

    def fits(self, lams: Array) -> Iterator["RidgeFit"]:
        return (RidgeFit(self, lam) for lam in lams)


def _axes(model: Model, root: Array) -> tuple[Array, Array, Array]:
    """Return the left singular vectors, the squared values, and which stand clear of rounding.

    What Ω leaves alone has an infinite value. Plain ridge takes the quicker way if it is accurate.
    """
    if model.is_ridge:
        require_room(model.n * min(model.n, model.p))
        squares, axes = (column_axes if model.p < model.n else row_axes)(model)
        if squares.size and squares[0] * GRAM_CONDITION > squares[-1]:
            if model.p < model.n:
                axes = root[:, None] * model.design.predict(axes).T / np.sqrt(squares)
            level = root[:, None] * with_intercept(model, axes[:, :0]) / np.linalg.norm(root)
            squares = np.append(squares, [math.inf] * level.shape[1])
            return np.hstack([axes, level]), squares, squares > 0
    require_room(general_size(model)[0])
    left, c, s, _, _ = general_axes(model)[0]
    with np.errstate(divide="ignore"):
        return left, (c / s) ** 2, c > rank_tolerance((model.n, model.p))


class RidgeFit:
    """``excess`` is L less its infimum, and ``residual_df`` is n less the hat matrix's trace."""

    def __init__(self, trace: RidgeTrace, lam: float) -> None:
        self._trace, self.lam, self._lost = trace, lam, lam / (trace.squares + lam)
        self._terms = 0.5 * trace.squares * (trace.parts / (trace.squares + lam)) ** 2
        self.excess = 0.5 * (trace.residual @ trace.residual + self._lost**2 @ trace.parts**2)
        self.penalty, self.residual_df = self._terms.sum(), trace.spare + self._lost.sum()

    def penalty_slope(self) -> float:
        """Return dΩ/dλ."""
        return -2 * self._terms @ self._lost / self.lam

    def left_out_loss(self) -> float:
        """Without row i the other shares grow, which is the same as λ shrinking by 1 − shareᵢ."""
        trace = self._trace
        lam: Values = column(self.lam * (1 - trace.model.design.shares))
        lost = trace.left * (lam / (trace.squares + lam))
        errors = (trace.residual + lost @ trace.parts) / (
            trace.outside + np.vecdot(lost, trace.left)
        )
        return float(0.5 * errors @ errors)


class PathTrace:
    """Certified fits at λ times ``shrink``, each stretch of them from the nearest fit above it."""

    def __init__(self, solver: Solver, shrink: float) -> None:
        self._solver, self._shrink = solver, shrink
        self._starts: list[Solution] = []

    def span(self) -> Span:
        model, (top, bottom) = self._solver.model, path.default_grid(self._solver, 2)
        sizes = model.design.root_mean_squares
        uneven = sizes[sizes > 0].min() / sizes.max() if sizes.any() else 1.0
        unmasked = _WEAK_COLUMN * top * uneven ** (model.penalty.degree or 1)
        null = self._solver.solve(Form("lam", math.inf)).lam <= top
        bottom, top = min(bottom, unmasked), top / self._shrink
        return Span(top, bottom, top if null else math.inf, 0.0, unmasked)

    def start(self, lam: float) -> Solution | None:
        above = (known for known in self._starts if lam <= known.lam)
        return min(above, key=lambda known: known.lam, default=None)

    def fits(self, lams: Array) -> Iterator["PathFit"]:
        """Yield the fits at falling values of λ."""
        lams = self._shrink * lams
        for found in path.trace(self._solver, Form("lam", lams), self.start(lams[0]))[0]:
            for k, r in enumerate(np.atleast_1d(found.certificate.r)):
                one = Solution(found.coef[k], lam=found.lam[k]) if found.coef.ndim > 1 else found
                self._starts += [one] * bool(0 < one.lam < math.inf)
                yield PathFit(self._solver.model, one, r)


class PathFit:
    """Like `RidgeFit`, from the face of any fit."""

    def __init__(self, model: Model, solution: Solution, penalty: float) -> None:
        self._model, self._own = model, Sensitivity(model, solution)
        self.lam, self.penalty = solution.lam, penalty
        self.excess = model.loss.excess(model.y, self._own.eta, model.weights)
        self.residual_df = model.n - model.levels - self._own.df

    def penalty_slope(self) -> float:
        return float(self._own.face.gradient @ self._own.velocity)

    def left_out_loss(self) -> float:
        """Predict each row after one Newton step, on the face, for the objective without it."""
        model, own = self._model, self._own
        if own.leverage.max() > 1 - _INTERPOLATED:
            return math.inf
        theta = model.loss.gradient(model.y, own.eta, model.weights)
        eta = own.eta + theta * own.variances / (1 - own.leverage)
        return model.loss.excess(model.y, eta, model.weights)
