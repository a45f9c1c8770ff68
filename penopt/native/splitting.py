"""Splitting for sums, linear maps, constraints and non-smooth losses.

The problem is min f(x) + Σ hₖ(Dₖx), with x the coefficients and the intercept. An augmented
Lagrangian method, with semismooth Newton inner solves, finds the faces of all the terms. The
exact finish is then Newton's method on the optimality conditions in x and the multipliers.
"""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import (
    EPS,
    TINY,
    Array,
    soft_threshold,
    times,
)
from penopt.base.errors import NotConvergedError
from penopt.base.face import Jacobian
from penopt.base.run import Run
from penopt.expressions.programs import InexactConicSolve
from penopt.linalg.systems import normal_solver
from penopt.model.model import Model
from penopt.model.proximal import prox_of
from penopt.model.records import Form, Solution
from penopt.native.blocks import Block, curvature_rows, snap
from penopt.native.primal_dual import PrimalDual
from penopt.native.smooth_part import LARGEST_DENSE, SmoothPart
from penopt.native.term_rows import NoRows, TermRows

_NEWTON_LIMIT = 40
_GOOD_ENOUGH = 1e-12  # at the end of a central path, where no finish gains the last digits
_NEAR_THE_END = 1e-8
_LARGEST_DENSE_SYSTEM = 600
_STEADINESS = 1e-13  # the least ratio of a proximal term to the stiffest curvature
_LONGEST_STRIDE, _SHORT_STRIDE = 1.6, 0.05  # in log λ
_LONGEST_SEARCH, _WIDEST_SEARCH = 40, 1e6  # steps and the factor on λ, after which it is given up


class _Patience(NamedTuple):
    """Below an error of ``level``, so many rounds may fail to shrink it by the factor ``gain``."""

    level: float
    gain: float
    stalls: int
    recovery: float = 0.0  # a round that shrinks the last round's error by this is no stall


_PATIENCE, _SHORT_PATIENCE = _Patience(1e-11, 0.7, 5), _Patience(1e-9, 0.1, 0, 0.3)


class _State(NamedTuple):
    error: float
    x: Array
    u: list[Array]
    lam: float


class Splitting:
    """The splitting solver of one model at one λ, or from that λ to where a ``limit`` is met."""

    def __init__(self, model: Model, lam: float, run: Run, limit: Form | None = None) -> None:
        from scipy import sparse

        self.model, self.lam, self.run, self._limit = model, lam, run, limit
        p, extra = model.p, model.levels
        small, self._loss = p <= LARGEST_DENSE, SmoothPart(model)
        self.metric = np.append(1 / model.steps, [model.scales.stiffness] * extra)
        self.sizes = model.scales.gradient * np.append(model.spreads, [1.0] * extra)
        identity = np.eye(p, p + extra) if small else sparse.eye_array(p, p + extra, format="csr")
        self._pieces = [piece for piece in model.pieces if lam > 0 or not piece.penalized]
        self.blocks = []
        for atom, matrix, step, penalized in self._pieces:
            plain, strength = matrix is None, lam if penalized else 1.0
            matrix = identity if matrix is None else matrix @ identity
            prox = prox_of(model, atom, matrix.shape[0], run)
            self.blocks.append(Block(atom, prox, strength, matrix, step, plain, penalized))
        self._root = np.sqrt(model.weights) + np.zeros(model.n)
        if not model.loss.smooth:
            rows, atom = times(self._loss.matrix, self._root[:, None]), model.loss_atom
            self.blocks.append(Block(atom, atom.prox, 1.0, rows, 1 / model.scales.stiffness))
        # A sparse factor that dense rows correct loses all its digits where it is nearly singular.
        self._steadiness = _STEADINESS * (p > _LARGEST_DENSE_SYSTEM and not self._loss.has_gram)
        self._central: _State | None = None
        self._stride, self._turn = _LONGEST_STRIDE, 0.0
        self._exact = all(block.atom.built_in for block in self.blocks)

    def solve(self, start: Solution, accuracy: float, finish: bool) -> Solution:
        """Iterate to a relative KKT residual of ``accuracy``, or with ``finish`` to rounding."""
        x, u = self._unpack(start)
        error, first = self._error(x, u), self.lam
        best, warm = _State(error, x, u, self.lam), start.multipliers is not None
        goal = accuracy if not finish else 20 * EPS if self._exact else 1e-12
        if finish and warm and best[0] > goal:
            best = self._finish(x, u, 100.0)
        patience = _PATIENCE
        if finish and best[0] > goal:
            if (inside := self._from_inside(self._unpack(self.model.start())[0], goal)) is not None:
                best, warm, (error, x, u, _) = inside, True, inside
                goal, patience = max(goal, _GOOD_ENOUGH), _SHORT_PATIENCE
            self._use(best.lam)
        sigma, top = (100.0 if warm else 1.0), 1e11 if self._exact else 1e4
        apart, stalls, failures, pause = np.inf, 0, 0, 0
        for count in range(100):
            near = error < 1e-3 or (self._limit is not None and apart < 1e-2 and error < 0.1)
            if finish and best[0] > goal and near and (count or not warm) and count >= pause:
                best = min(best, self._finish(x, u, sigma), key=lambda state: state[0])
                failures += 1
                pause = count + failures // 2  # without strict complementarity it never succeeds
            if best[0] <= goal:
                break
            tolerance = max(0.03 * min(error, apart, 1e-2), 4 * EPS)
            x, u, steps = self._minimize(x, u, sigma, tolerance)
            before, last, (apart, error) = apart, error if count else np.inf, self._errors(x, u)
            gains = error < patience.gain * best[0] or error < patience.recovery * last
            stalls = 0 if gains or best[0] > patience.level else stalls + 1
            best = min(best, _State(error, x, u, self.lam), key=lambda state: state[0])
            if stalls > patience.stalls:
                break
            if self._limit is not None:
                x, u, far = self._towards_limit(x, u, sigma)
                if (
                    count > _LONGEST_SEARCH
                    or not 1 / _WIDEST_SEARCH < self.lam / first < _WIDEST_SEARCH
                ):
                    best = _State(np.inf, x, u, self.lam) if far else best
                    break
            # The multiplier update loses σ roundings, which show in the gradient alone.
            if apart < 0.01 * error and error < 30 * EPS * sigma:
                sigma = max(sigma / 30, 1.0) if apart < 1e-13 else sigma
            elif (steps == _NEWTON_LIMIT or sigma > 1e4) and error > 1e3 * best[0]:  # too stiff
                (error, x, u, lam), sigma, top = best, sigma / 100, sigma / 10
                self._use(lam)
            elif steps < 25 and (apart > 0.02 * before or count == 0):
                sigma = min(sigma * (10 if steps < 6 or (steps < 15 and failures > 2) else 3), top)
        # Where no face was found, the central path's end is stationary to rounding. Tying its
        # entries would spoil that.
        central = self._central if goal < best.error else None
        best = central if central and central.error < _NEAR_THE_END else best
        self._use(best.lam)
        solution = self._pack(best.x, best.u, ties=best is not central)
        solution.converged = best[0] <= max(accuracy, patience.level)
        return solution

    def _from_inside(self, x: Array, goal: float) -> _State | None:
        """Follow a central path, and finish from its end, if the terms have one."""
        model, best, limit = self.model, None, self._limit
        if limit is not None and not self._is_budget:
            limit = Form("delta", limit.value - model.least_loss)
        with contextlib.suppress(np.linalg.LinAlgError, NoRows):
            rows = TermRows(self.blocks)
            method = PrimalDual(rows, self._loss, self.metric, model.scales.loss, limit)
            for point, u, lam in method.follow(x, self.lam, self.run):
                self._use(lam)
                if rows.weights.size:  # cones, which often lack strict complementarity
                    self._central = _State(self._error(point, u), point, u, lam)
                state = self._finish(point, u, 100.0)
                # The error is relative to x, which an unstable step may have blown up.
                if state.error * (self._sizes_at(state.x)[0] / self.sizes[0]) < 1e-4:
                    best = min(best or state, state, key=lambda each: each.error)
                if state.error <= goal:
                    break
            if best is None and limit is not None:  # a search by whole solves is then quicker
                raise NotConvergedError("its central path missed the limit")
        return best

    def _minimize(
        self, x: Array, u: list[Array], sigma: float, tolerance: float
    ) -> tuple[Array, list[Array], int]:
        """Minimize the proximal augmented Lagrangian in x; return it with the new multipliers."""
        centre, anchor = x, self.metric * max(1e-4 / sigma, self._steadiness * sigma)

        def state(x: Array) -> tuple[Array, list[Array], list[Array], list[Array]]:
            images = [block.matrix @ x for block in self.blocks]
            nearest, updated = [], []
            for block, image, own in zip(self.blocks, images, u, strict=True):
                nearest.append(block.nearest(image, own, sigma))
                updated.append(own + (image - nearest[-1]) * (sigma / block.step))
            gradient = self._stationarity(x, updated, rough=tolerance > 1e-10)
            return gradient + anchor * (x - centre), images, nearest, updated

        gradient, images, nearest, updated = state(x)
        count = 0
        while count < _NEWTON_LIMIT:
            count += 1
            self.run.check_time()
            parts, jacobians = self._loss.curvature(x), []
            for block, image, own, z in zip(self.blocks, images, u, nearest, strict=True):
                jacobians.append(block.jacobian(image, own, z, sigma))
                parts += curvature_rows(block, jacobians[-1], lambda j: sigma * (1 - j))
            move = -(solve := normal_solver(anchor, parts))(gradient)
            descent = float(gradient @ move)
            if not descent < 0:
                break
            # The slope along the step is monotone, so its root needs no function values.
            low, high, low_slope, high_slope, length = 0.0, 1.0, descent, 0.0, 1.0
            for trial in range(40):
                try:
                    gradient, images, nearest, updated = state(x + length * move)
                except InexactConicSolve:  # the search closes in on kinks, where SCS is slowest
                    if trial == 39:
                        raise
                    length = (low + length) / 2
                    continue
                slope = float(gradient @ move)
                if abs(slope) <= -0.1 * descent or (slope < 0 and trial == 0):
                    break
                if slope < 0:
                    low, low_slope = length, slope
                else:
                    high, high_slope = length, slope
                share = low_slope / (low_slope - high_slope) if trial % 2 == 0 else 0.3
                if trial < 39:
                    length = low + (high - low) * min(max(share, 1e-3), 0.9)
            x = x + length * move
            worst = np.abs(gradient / self._sizes_at(x)).max()
            if worst <= max(tolerance, 8 * EPS * sigma):
                break
        self._latest = solve, jacobians
        return x, updated, count

    def _towards_limit(
        self, x: Array, u: list[Array], sigma: float
    ) -> tuple[Array, list[Array], bool]:
        """Take a Newton step in λ on the latest augmented Lagrangian; tell if it was a long one."""
        solve, jacobians = self._latest
        rates = self._rates(u, jacobians, lambda j: j)
        velocity = -solve(self._adjoint(rates))
        miss, gradient = self._shortfall(x, u)
        slope = float(gradient @ velocity)
        wanted = miss / (min(slope, -TINY) if self._is_budget else max(slope, TINY))
        # Where λ has turned back, its steps shorten, as in a bisection.
        self._stride *= 0.5 if wanted * self._turn < 0 else 1.2
        self._stride, self._turn = min(self._stride, _LONGEST_STRIDE), wanted
        ratio = np.clip(1 + wanted / self.lam, np.exp(-self._stride), np.exp(self._stride))
        self._use(ratio * self.lam)
        u = [
            own * ratio if block.penalized else own
            for block, own in zip(self.blocks, u, strict=True)
        ]
        return x, u, abs(np.log(ratio)) > _SHORT_STRIDE

    def _rates(self, u: list[Array], jacobians: list[Jacobian], function: Any) -> list[Array]:
        """Return how each multiplier changes with λ, while x stays."""
        return [
            jacobian.apply(function, 1.0, own / self.lam) if block.penalized else 0 * own
            for block, own, jacobian in zip(self.blocks, u, jacobians, strict=True)
        ]

    def _shortfall(self, x: Array, u: list[Array]) -> tuple[float, Array]:
        """Return the limit less Ω or L, as the terms' faces continue them, and their gradient."""
        assert self._limit is not None
        model, miss = self.model, self._limit.value
        if not self._is_budget and model.loss.smooth:
            return miss - model.least_loss - self._loss.value(x, False), self._loss.gradient(
                x, False
            )
        gradient, miss = np.zeros(len(x)), miss - model.least_loss * (not self._is_budget)
        for block, own in zip(self.blocks, u, strict=True):
            if block.penalized if self._is_budget else block is self.blocks[-1]:
                nearest = block.nearest(image := block.matrix @ x, own, 1.0)
                miss -= block.atom.value(nearest) + own @ (image - nearest) / block.strength
                gradient += block.transposed @ own / block.strength
        return miss, gradient

    @property
    def _is_budget(self) -> bool:
        return self._limit is not None and self._limit.kind == "r"

    def _use(self, lam: float) -> None:
        self.lam = lam
        for block in self.blocks:
            block.strength = lam if block.penalized else 1.0

    def _adjoint(self, u: list[Array]) -> Any:
        return sum(block.transposed @ own for block, own in zip(self.blocks, u, strict=True))

    def _finish(self, x: Array, u: list[Array], sigma: float) -> "_State":
        """Apply Newton's method to ∇f + ΣDᵀu = 0 and Dx = prox(Dx + u); return the best point.

        A limit is one more equation, for λ.
        """
        best, misses, first = _State(self._error(x, u), x, u, self.lam), 0, self.lam
        give = min(1e-7, 1e-3 / sigma) if self._exact else 1e-6  # regularizes dependent rows

        def inverse(j: Array) -> Array:
            return 1 / (j + give)

        def stiffness(j: Array) -> Array:
            return (1 - j) / (j + give)

        for _ in range(12):
            self.run.check_time()
            parts, shifted, jacobians = self._loss.curvature(x), [], []
            for block, own in zip(self.blocks, u, strict=True):
                image = block.matrix @ x
                nearest = block.nearest(image, own, 1.0)
                jacobians.append(block.jacobian(image, own, nearest, 1.0))
                parts += curvature_rows(block, jacobians[-1], stiffness)
                shifted.append(own + jacobians[-1].apply(inverse, block.step, image - nearest))
            solve = normal_solver(max(1e-11, self._steadiness / give) * self.metric, parts)
            move = -solve(self._stationarity(x, shifted))
            if self._limit is not None:
                rates = self._rates(u, jacobians, lambda j: j / (j + give))
                velocity, (miss, gradient) = -solve(self._adjoint(rates)), self._shortfall(x, u)
                if not abs(change := (miss - gradient @ move) / (gradient @ velocity)) < self.lam:
                    break
                move, shifted = (
                    move + change * velocity,
                    [own + change * rate for own, rate in zip(shifted, rates, strict=True)],
                )
                self._use(self.lam + change)
            if not self._sizes_at(move)[0] < 3 * self._sizes_at(x)[0]:
                break  # on a wrong face the objective may be unbounded
            x = x + move
            u = [
                own + jacobian.apply(stiffness, block.step, block.matrix @ move)
                for block, own, jacobian in zip(self.blocks, shifted, jacobians, strict=True)
            ]
            error = self._error(x, u)
            misses += not error < 0.5 * best[0]
            if error < best[0]:
                best = _State(error, x, u, self.lam)
            if misses > 2 or best[0] <= 2 * EPS or not error < 1:
                break
        self._use(first)
        return best

    def _stationarity(self, x: Array, u: list[Array], rough: bool = False) -> Array:
        return self._loss.gradient(x, rough) + self._adjoint(u)

    def _sizes_at(self, x: Array) -> Array:
        """Return the sizes against which the gradient's entries are judged."""
        return self.sizes * (1 + np.abs(x) @ (self.metric / self.sizes))

    def _error(self, x: Array, u: list[Array]) -> float:
        return self._errors(x, u)[1]

    def _errors(self, x: Array, u: list[Array]) -> tuple[float, float]:
        """Return the relative residual of the terms' conditions, and of all the conditions."""
        sizes, worst = self._sizes_at(x), 0.0
        unit = sizes[0] / np.sqrt(self.metric[0])
        for block, own in zip(self.blocks, u, strict=True):
            image, root = block.matrix @ x, np.sqrt(block.step)
            nearest, largest = block.nearest(image, own, 1.0), np.abs(own * root).max()
            worst = max(worst, (np.abs(image - nearest) / root).max() / (unit + largest))
            if block.atom.built_in and worst < 1e-12:  # a large λ magnifies what is left
                shift = soft_threshold(image - nearest, 8 * EPS * (block.sizes @ np.abs(x)))
                rise = block.atom.value(nearest + shift) - block.atom.value(nearest)
                worst = max(worst, 1e-3 * block.strength * abs(rise) / unit**2)
            sizes = sizes + largest * np.sqrt(self.metric)
        error = max(worst, np.abs(self._stationarity(x, u) / sizes).max())
        if self._limit is not None:
            miss, gradient = self._shortfall(x, u)
            error = max(error, abs(miss) / (np.abs(gradient) @ np.abs(x) + abs(self._limit.value)))
        return worst, float(error) if np.isfinite(error) else np.inf

    def _unpack(self, start: Solution) -> tuple[Array, list[Array]]:
        model = self.model
        x = model.packed(start.coef, start.intercept - self._loss.means @ start.coef)
        u = [np.zeros(block.matrix.shape[0]) for block in self.blocks]
        if start.multipliers is not None:
            ratio = self.lam / start.lam if start.lam > 0 else 0.0
            pairs = zip(model.pieces, start.multipliers, strict=True)
            u[: len(self._pieces)] = [
                own * (ratio if piece.penalized else 1.0)
                for piece, own in pairs
                if self.lam > 0 or not piece.penalized
            ]
        if start.theta is not None and not model.loss.smooth:
            u[-1] = start.theta / self._root
        return x, u

    def _pack(self, x: Array, u: list[Array], ties: bool) -> Solution:
        model, coef = self.model, x[: self.model.p].copy()
        for piece, block, own in zip(self._pieces, self.blocks, u, strict=False):
            if block.has_face:
                nearest = block.nearest(block.matrix @ x, own, 1.0)
                snap(coef, piece.matrix, nearest, block.atom.face(nearest), ties)
        idle = [0 * piece.image(coef) for piece in model.pieces[: -len(self._pieces) or None]]
        multipliers = idle + u[: len(self._pieces)]
        intercept = self._loss.level(np.append(coef, x[model.p :])) if model.free_intercept else 0.0
        theta = None if model.loss.smooth else self._root * u[-1]
        return Solution(coef, intercept, self.lam, multipliers, theta, route="splitting")
