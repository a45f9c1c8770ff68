"""A first-order method for several terms, by products alone and in a fixed number of vectors.

A step of the primal-dual hybrid gradient method is x⁺ = x − M⁻¹(∇f + Σ Dᵀu), and then a prox for
each u at 2x⁺ − x. M bounds the curvature of f plus Σ ρDᵀD. For total variation it is diagonal in
cosines, where it holds DᵀD exactly, and a blur nearly so. Each step is over-relaxed.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from penopt.base.arrays import EPS, TINY, Array, Values
from penopt.base.run import Run
from penopt.linalg.cosines import Cosines
from penopt.linalg.operators import spectral_bound
from penopt.model.model import Model
from penopt.model.pieces import Piece
from penopt.model.records import Form, Solution
from penopt.penalties.projection import project
from penopt.penalties.total_variation import grid_of

_LOOK = 25  # steps between two looks at the residuals
_RELAXATION, _QUADRATIC_RELAXATION = 1.4, 1.9  # the limits are 1.5 and 2
_FIRST_WEIGHT, _MOST_CHANGE = 0.3, 2.0
_BALANCE = 4.0  # the dual residual that is aimed at, over the primal one
_EPOCH = 0.15  # the looks between two restarts, as a share of those so far
_MOST_STRETCH = 1e-3
_GAIN = 0.3  # the power of the imbalance by which ρ moves
_CALMING, _CALM_SHARE = (0.1, 0.03, 0.01), 0.05  # of ρ, each for this share of the steps so far


@dataclass
class _Term:
    piece: Piece
    squares: float  # its ρ is the common one over this, which is at least ‖D‖²
    rows: slice  # its place in the state


class HybridGradient:
    """The state is one vector: x, any intercepts, then the multiplier of each term.

    A loss that is not smooth, or that is limited by δ, is a term too; its multiplier comes last.
    """

    def __init__(self, model: Model, form: Form, lam: float, run: Run) -> None:
        self._model, self._form, self._lam, self._run = model, form, lam, run
        self._size = end = model.p + model.levels * model.free_intercept
        self._grid = grid[0].cosines if (grid := grid_of(model.penalty)) else None
        self._terms = []
        for k, piece in enumerate(model.pieces):
            rows = slice(end, end := end + len(piece.image(np.zeros(model.p))))
            self._terms.append(_Term(piece, model.derived(_squares, k), rows))
        self._is_dual = not model.loss.smooth or form.kind == "delta"
        self._loss_rows, self._length = slice(end, None), end + model.n * self._is_dual
        self._stiffness, self._root = model.scales.stiffness, np.sqrt(model.weights)
        if model.loss.quadratic or model.loss.robust and model.loss.smooth:
            self._stiffness = model.loss.total_weight
        self._curvature, self._found = model.derived(_design_squares, self._grid), lam
        self._weigh(_FIRST_WEIGHT * self._stiffness * np.max(self._curvature))

    def solutions(self, start: Solution) -> Iterator[Solution]:
        """Yield ever better solutions, without end."""
        state, looks = self._state(start), 0
        while True:
            total, ratios = np.zeros(self._length), []
            for _ in range(length := 1 + int(_EPOCH * looks)):
                for _ in range(_LOOK):
                    total += self._relax(state)
                ratios.append(self._imbalance(state, stepped := self._step(state)))
                self._raise_stiffness(stepped)
                yield self._at_limit(self._solution(stepped))
            # Polyhedral terms make the iterates spiral, and then their mean is nearer the end.
            state, looks = min(state, total / (length * _LOOK), key=self._residual), looks + length
            self._rebalance(state, np.exp(np.mean(np.log(ratios))))

    def witness(self, solution: Solution, looks: int) -> Solution:
        """Return a nearby point that gives a better bound, after so many looks.

        As ρ falls, the multipliers barely move but soon become stationary, at the cost of x.
        """
        other = HybridGradient(self._model, Form("lam", solution.lam), solution.lam, self._run)
        other._stiffness, state = self._stiffness, other._state(solution)
        for share in _CALMING:
            other._weigh(share * self._rho)
            for _ in range(int(_CALM_SHARE * _LOOK * looks)):
                other._relax(state)
        return other._solution(other._step(state))

    def _at_limit(self, solution: Solution) -> Solution:
        """Stretch an image about its mean until it meets r or δ, which the steps do only slowly."""
        model, (kind, limit), coef = self._model, self._form, solution.coef
        if kind == "lam" or self._grid is None or not (size := model.penalty.value(coef)):
            return solution
        wanted = (
            limit if kind == "r" else size + (model.evaluate(solution).loss - limit) / solution.lam
        )
        if not abs(wanted / size - 1) < _MOST_STRETCH or (model.constraints and wanted > size):
            return solution
        stretched = coef.mean() + (coef - coef.mean()) * (wanted / size)
        return solution.changed(coef=stretched)

    def _relax(self, state: Array) -> Array:
        """Take one step, in place."""
        self._run.check_time()
        is_quadratic, move = self._model.loss.quadratic or self._is_dual, self._step(state)
        move -= state
        move *= _QUADRATIC_RELAXATION if is_quadratic else _RELAXATION
        state += move
        return state

    def _weigh(self, rho: float) -> None:
        """Set the common ρ, and with it M."""
        self._rho, self._metric = rho, self._stiffness * self._curvature + rho * len(self._terms)
        if self._grid is not None:
            others = sum(term.piece.matrix is None for term in self._terms)
            own = (self._grid.laplacian + others) / self._terms[0].squares
            self._metric += rho * (own - others - 1)

    def _step(self, state: Array) -> Array:
        model, p, new = self._model, self._model.p, np.empty(self._length)
        x, rho = state[: self._size], self._rho
        if self._is_dual:
            theta = state[self._loss_rows]
        else:
            theta = model.loss.gradient(model.y, self._eta(x), model.weights)
        slope = model.design.correlate(theta)
        for term in self._terms:
            slope += term.piece.adjoint(state[term.rows])
        new[:p] = x[:p] - (self._grid.solve if self._grid else np.divide)(slope, self._metric)
        if model.free_intercept:
            new[p : self._size] = x[p:] - model.design.totals(theta) / self._stiffness
        ahead = 2 * new[: self._size] - x
        points = [
            term.piece.image(ahead[:p]) + state[term.rows] * (term.squares / rho)
            for term in self._terms
        ]
        for term, point, near in zip(self._terms, points, self._nearest(points, rho), strict=True):
            point -= near
            np.multiply(point, rho / term.squares, out=new[term.rows])
        if self._is_dual:
            new[self._loss_rows] = self._loss_step(theta, self._eta(ahead))
        return new

    def _nearest(self, points: list[Array], rho: float) -> list[Array]:
        """Return each term's prox. Under a budget, λ is the least that keeps them within it."""
        terms, first = self._terms, self._size

        def proxes(lam: float) -> list[Array]:
            return [
                t.piece.atom.prox(point, (lam if t.piece.penalized else 1.0) * t.squares / rho)
                for t, point in zip(terms, points, strict=True)
            ]

        def split(joined: Array) -> list[Array]:
            return [joined[t.rows.start - first : t.rows.stop - first] for t in terms]

        def value(joined: Array) -> float:
            each = zip(terms, split(joined), strict=True)
            return sum(t.piece.atom.value(z) for t, z in each if t.piece.penalized)

        if self._form.kind != "r":
            return proxes(self._lam)
        joined, self._found = project(
            value, lambda _, lam: np.concatenate(proxes(lam)), np.concatenate(points),
            self._form.value, 1.0, self._found, EPS * self._lam, 0.01 * self._run.tol,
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

    def _residual(self, state: Array) -> float:
        """Return the squared length of a step, in the norm in which the method contracts."""
        move = self._step(state) - state
        x = move[: self._model.p]
        total = self._stiffness * np.mean(self._curvature) * (x @ x)
        for term in self._terms:
            rho = self._rho / term.squares
            total += rho * np.sum((move[term.rows] / rho - term.piece.image(x)) ** 2)
        return float(total)

    def _imbalance(self, state: Array, stepped: Array) -> float:
        """Return the primal residuals' share of the gap over that of the dual residuals."""
        x, move, primal, dual = stepped[: self._model.p], stepped - state, TINY, TINY
        for term in self._terms:
            u, rho = np.abs(stepped[term.rows]), self._rho / term.squares
            shift = term.piece.image(move[: len(x)])
            primal += u.max() * np.abs(move[term.rows] / rho - shift).sum()
            if term.piece.penalized and u.any():
                dual += u @ np.abs(term.piece.image(x)) * rho * np.abs(shift).max() / u.max()
        return float(np.clip(_BALANCE * primal / dual, EPS, 1 / EPS))

    def _rebalance(self, state: Array, imbalance: float) -> None:
        self._weigh(self._rho * np.clip(imbalance**_GAIN, 1 / _MOST_CHANGE, _MOST_CHANGE))
        if self._form.kind == "delta":  # so that the loss's multiplier is its gradient again
            ratio = np.clip(self._found / self._lam, 1 / _MOST_CHANGE, _MOST_CHANGE)
            state[self._size :] *= ratio
            self._lam *= ratio

    def _raise_stiffness(self, state: Array) -> None:
        """For a loss with no bound on its curvature, raise ours where it is passed."""
        model = self._model
        if not (model.loss.of_residuals or self._is_dual):
            curvature = model.loss.curvature(model.y, self._eta(state[: self._size]), model.weights)
            if (steepest := np.max(curvature / model.design.shares)) > self._stiffness:
                self._stiffness = 1.5 * steepest
                self._weigh(self._rho)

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
        level = model.design.as_level(state[model.p : self._size]) if model.free_intercept else 0.0
        return Solution(
            coef, level, self._found, [ratio * state[term.rows] for term in self._terms],
            None if model.loss.smooth else state[self._loss_rows].copy(), route="primal-dual",
        )  # fmt: skip


def _squares(model: Model, k: int) -> float:
    piece = model.pieces[k]
    if (grid := grid_of(model.penalty)) and (k == 0 or piece.matrix is None):
        return float(grid[0].cosines.laplacian.max())
    if piece.matrix is None:
        return 1.0
    return spectral_bound(lambda x: piece.adjoint(piece.image(x)), model.p)


def _design_squares(model: Model, grid: Cosines | None) -> Values:
    """Bound XᵀX, with the rows' shares, by a number or by a spectrum in cosines."""

    def normal(x: Array) -> Array:
        return model.design.normal(model.design.shares, x)

    return spectral_bound(normal, model.p) if grid is None else grid.spectrum_above(normal)
