"""A first-order method for several terms, by products alone and in a fixed number of vectors.

One step T of the primal-dual hybrid gradient method is x⁺ = x − M⁻¹(∇f + Σ Dᵀu), and then a prox
for each u at 2x⁺ − x. M bounds the curvature of f plus Σ ρDᵀD; for total variation it holds DᵀD
itself. Halpern's iteration reflects T and leans towards an anchor, which is moved at restarts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import EPS, TINY, Array
from penopt.base.run import Run
from penopt.linalg.operators import spectral_bound
from penopt.model.model import Model
from penopt.model.pieces import Piece
from penopt.model.records import Form, Solution
from penopt.penalties.projection import project
from penopt.penalties.total_variation import grid_of

_LOOK = 25  # steps between two looks at the residual
_SUFFICIENT, _NECESSARY, _LONGEST = (
    0.2,
    0.8,
    0.3,
)  # for a restart: two decays, and a share of all steps
_FIRST_WEIGHT, _MOST_CHANGE = 1.0, 10.0


@dataclass
class _Term:
    piece: Piece
    squares: float  # a bound on ‖D‖²
    rows: slice  # its place in the state


class Halpern:
    """The state is one vector: x, any intercepts, then the multiplier of each term.

    A loss that is not smooth, or that is limited by δ, is a term too; its multiplier comes last.
    """

    def __init__(self, model: Model, form: Form, lam: float, run: Run) -> None:
        self._model, self._form, self._lam, self._run = model, form, lam, run
        self._size = end = model.p + model.levels * model.free_intercept
        self._terms = []
        for k, piece in enumerate(model.pieces):
            rows = slice(end, end := end + len(piece.image(np.zeros(model.p))))
            self._terms.append(_Term(piece, model.derived(_squares, k), rows))
        self._is_dual = not model.loss.smooth or form.kind == "delta"
        self._loss_rows, self._length = slice(end, None), end + model.n * self._is_dual
        self._grid, self._weight = grid_of(model.penalty), _FIRST_WEIGHT
        self._stiffness, self._root = model.scales.stiffness, np.sqrt(model.weights)
        if model.loss.quadratic or model.loss.robust and model.loss.smooth:
            self._stiffness = model.loss.total_weight
        self._curvature, self._found = model.derived(_design_squares), lam

    def solutions(self, start: Solution) -> Iterator[Solution]:
        """Yield ever better solutions, without end."""
        state = anchor = self._state(start)
        reflection = 2.0 if self._model.loss.quadratic or self._is_dual else 1.0
        inner, total, first, last = 0, 0, np.inf, np.inf
        while True:
            stepped, inner, total = self._step(state), inner + 1, total + 1
            if inner == 1:
                first = last = self._distance(stepped - state)
            elif inner % _LOOK == 0:
                self._run.check_time()
                yield self._solution(stepped)
                now = self._distance(stepped - state)
                stalled = last < now <= _NECESSARY * first
                if (
                    self._is_too_steep(state, stepped)
                    or stalled
                    or now <= _SUFFICIENT * first
                    or inner >= _LONGEST * total
                ):
                    self._rebalance(stepped, anchor)
                    state, anchor, inner = stepped, stepped, 0
                    continue
                last = now
            share = inner / (inner + 1)
            stepped *= share * reflection
            stepped += share * (1 - reflection) * state + (1 - share) * anchor
            state = stepped

    def _step(self, state: Array) -> Array:
        model, p, new = self._model, self._model.p, np.empty(self._length)
        x, level = state[: self._size], self._stiffness * self._curvature
        theta = (
            state[self._loss_rows]
            if self._is_dual
            else model.loss.gradient(model.y, self._eta(x), model.weights)
        )
        slope = model.design.correlate(theta)
        for term in self._terms:
            slope += term.piece.adjoint(state[term.rows])
        rho = self._weight * level
        if self._grid is None:
            new[:p] = x[:p] - slope / (level + rho * len(self._terms))
        else:
            level += rho * (len(self._terms) - 1)
            new[:p] = x[:p] - self._grid[0].smoothed(slope, level, rho / self._terms[0].squares)
        if model.free_intercept:
            new[p : self._size] = x[p:] - model.design.totals(theta) / self._stiffness
        ahead = 2 * new[: self._size] - x
        points = [
            term.piece.image(ahead[:p]) + state[term.rows] * (term.squares / rho)
            for term in self._terms
        ]
        for term, point, nearest in zip(
            self._terms, points, self._nearest(points, rho), strict=True
        ):
            np.multiply(point - nearest, rho / term.squares, out=new[term.rows])
        if self._is_dual:
            new[self._loss_rows] = self._loss_step(theta, self._eta(ahead))
        return new

    def _nearest(self, points: list[Array], rho: float) -> list[Array]:
        """Return each term's prox. Under a budget, λ is the least that keeps them within it."""
        pairs = list(zip(self._terms, points, strict=True))

        def proxes(_: Any, lam: float) -> Any:
            steps = (
                (lam if term.piece.penalized else 1.0) * term.squares / rho for term, _ in pairs
            )
            return np.concatenate(
                [term.piece.atom.prox(v, t) for (term, v), t in zip(pairs, steps, strict=True)]
            )

        def split(joined: Array) -> list[Array]:
            return [
                joined[t.rows.start - self._size : t.rows.stop - self._size] for t in self._terms
            ]

        def value(joined: Array) -> float:
            each = zip(self._terms, split(joined), strict=True)
            return sum(term.piece.atom.value(z) for term, z in each if term.piece.penalized)

        if self._form.kind != "r":
            return split(proxes(None, self._lam))
        joined, self._found = project(
            value, proxes, np.concatenate(points), self._form.value, 1.0, self._found,
            EPS * self._lam, 0.01 * self._run.tol,
        )  # fmt: skip
        return split(joined)

    def _loss_step(self, theta: Array, eta: Array) -> Array:
        model, root, rate = self._model, self._root, self._stiffness / self._model.loss.total_weight
        point = root * eta + theta / (root * rate)
        if not model.loss.smooth:
            return (point - model.loss_atom.prox(point, 1 / rate)) * (root * rate)
        point -= root * model.y
        length, radius = np.linalg.norm(point), np.sqrt(2 * self._form.value)
        self._found = self._lam * radius / max(length - radius, EPS * radius)
        return point * (root * max(1 - radius / (length + TINY), 0.0))

    def _rebalance(self, state: Array, anchor: Array) -> None:
        """Weigh the multipliers against x by how far each has moved since the last restart."""
        primal, dual = self._squared_parts(state - anchor)
        if primal > 0 and dual > 0:
            self._weight *= np.clip((dual / primal) ** 0.25, 1 / _MOST_CHANGE, _MOST_CHANGE)
        if self._form.kind == "delta":  # so that the loss's multiplier is its gradient again
            ratio = np.clip(self._found / self._lam, 1 / _MOST_CHANGE, _MOST_CHANGE)
            state[self._size :] *= ratio
            self._lam *= ratio

    def _squared_parts(self, move: Array) -> tuple[float, float]:
        level, x = self._stiffness * self._curvature, move[: self._model.p]
        rho = self._weight * level
        primal = rho * len(self._terms) * (x @ x)
        if self._grid is not None:
            image = self._terms[0].piece.image(x)
            primal += rho * (image @ image / self._terms[0].squares - x @ x)
        return primal, sum(
            term.squares / rho * (move[term.rows] @ move[term.rows]) for term in self._terms
        )

    def _distance(self, move: Array) -> float:
        x = move[: self._model.p]
        return float(
            np.sqrt(sum(self._squared_parts(move)) + self._stiffness * self._curvature * (x @ x))
        )

    def _is_too_steep(self, state: Array, stepped: Array) -> bool:
        """Raise the bound on the curvature of a loss that has none of its own, where it is passed."""
        model = self._model
        if model.loss.of_residuals or self._is_dual:
            return False
        curvature = model.loss.curvature(model.y, self._eta(stepped[: self._size]), model.weights)
        if steep := (steepest := np.max(curvature / model.design.shares)) > self._stiffness:
            self._stiffness = 1.5 * steepest
        return bool(steep)

    def _eta(self, x: Array) -> Array:
        design = self._model.design
        eta = design.predict(x[: design.p])
        return eta + design.constants(x[design.p :]) if self._model.free_intercept else eta

    def _state(self, start: Solution) -> Array:
        state, ratio = np.zeros(self._length), self._lam / (start.lam or np.inf)
        state[: self._size] = self._model.packed(start.coef, start.intercept)[: self._size]
        for term, own in zip(self._terms, start.multipliers or (), strict=False):
            state[term.rows] = own * (ratio if term.piece.penalized else 1.0)
        return state

    def _solution(self, state: Array) -> Solution:
        model, ratio = self._model, self._found / self._lam if self._form.kind == "delta" else 1.0
        coef, last = state[: model.p].copy(), model.pieces[-1]
        if not last.penalized and last.matrix is None:
            coef = last.atom.prox(coef)
        return Solution(
            coef, model.design.as_level(state[model.p : self._size]) if model.free_intercept else 0.0,
            self._found, [ratio * state[term.rows] for term in self._terms],
            None if model.loss.smooth else state[self._loss_rows].copy(), route="primal-dual",
        )  # fmt: skip


def _squares(model: Model, k: int) -> float:
    piece = model.pieces[k]
    return (
        1.0
        if piece.matrix is None
        else spectral_bound(lambda x: piece.adjoint(piece.image(x)), model.p)
    )


def _design_squares(model: Model) -> float:
    return spectral_bound(lambda x: model.design.normal(model.design.shares, x), model.p)
