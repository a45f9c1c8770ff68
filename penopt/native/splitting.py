"""Splitting for sums, linear maps, constraints and non-smooth losses.

The problem is min f(x) + Σ hₖ(Dₖx), with x the coefficients and the intercept. An augmented
Lagrangian method, with semismooth Newton inner solves, finds the faces of all the terms. The
exact finish is then Newton's method on the optimality conditions in x and the multipliers.
"""

import contextlib
from functools import partial

import numpy as np

from penopt.base.arrays import (
    EPS,
    Array,
    Matrix,
    Values,
    dense,
    side_by_side,
    soft_threshold,
    times,
)
from penopt.base.immutable import cached
from penopt.base.run import Run
from penopt.linalg.systems import normal_solver, require_little_fill
from penopt.model.model import Model
from penopt.model.proximal import prox_of
from penopt.model.records import Solution
from penopt.native import kinked
from penopt.native.blocks import Block, curvature_rows, snap

_NEWTON_LIMIT = 40
_LARGEST_DENSE = 150


class Splitting:
    """The splitting solver of one model at one λ."""

    def __init__(self, model: Model, lam: float, run: Run) -> None:
        from scipy import sparse

        self.model, self.lam, self.run = model, lam, run
        p, extra = model.p, model.levels
        small, self._means = p <= _LARGEST_DENSE, np.zeros(p)
        if model.design.is_sparse:
            matrix, self._means = model.design.explicit()
            require_little_fill(matrix)
        self.metric = np.append(1 / model.steps, [model.scales.stiffness] * extra)
        self.sizes = model.scales.gradient * np.append(model.spreads, [1.0] * extra)
        identity = np.eye(p, p + extra) if small else sparse.eye_array(p, p + extra, format="csr")
        self._pieces = [piece for piece in model.pieces if lam > 0 or not piece.penalized]
        self.blocks = []
        for atom, matrix, step, penalized in self._pieces:
            plain, strength = matrix is None, lam if penalized else 1.0
            matrix = identity if matrix is None else matrix @ identity
            prox = prox_of(model, atom, matrix.shape[0], run)
            self.blocks.append(Block(atom, prox, strength, matrix, step, plain))
        self._root = np.sqrt(model.weights) + np.zeros(model.n)
        if not model.loss.smooth:
            rows, atom = times(self._design, self._root[:, None]), model.loss_atom
            self.blocks.append(Block(atom, atom.prox, 1.0, rows, 1 / model.scales.stiffness))
        self._gram = None
        if model.loss.quadratic and model.suits_gram and (small or not model.design.is_sparse):
            ends = np.c_[np.tile(self._means, (extra, 1)), np.eye(extra)]
            self._gram = model.loss.total_weight / model.design.responses * ends.T @ ends
            self._gram[:p, :p] += model.gram
        self._exact = all(block.atom.built_in for block in self.blocks)

    def solve(self, start: Solution, accuracy: float, finish: bool) -> Solution:
        """Iterate to a relative KKT residual of ``accuracy``, or with ``finish`` to rounding."""
        x, u = self._unpack(start)
        error = self._error(x, u)
        best, warm = (error, x, u), start.multipliers is not None
        goal = accuracy if not finish else 20 * EPS if self._exact else 1e-12
        if finish and warm and best[0] > goal:
            best = self._finish(x, u, 100.0)
        if finish and best[0] > goal and (inside := self._from_inside()) is not None:
            error, x, u = inside
            best, warm = self._finish(x, u, 100.0), True
        sigma, top = (100.0 if warm else 1.0), 1e11 if self._exact else 1e4
        apart, stalls = np.inf, 0
        for count in range(100):
            if finish and best[0] > goal and error < 1e-3 and (count or not warm):
                best = min(best, self._finish(x, u, sigma), key=lambda state: state[0])
            if best[0] <= goal:
                break
            tolerance = max(0.03 * min(error, apart, 1e-2), 4 * EPS)
            x, u, steps = self._minimize(x, u, sigma, tolerance)
            before, (apart, error) = apart, self._errors(x, u)
            stalls = 0 if error < 0.7 * best[0] or best[0] > 1e-11 else stalls + 1
            best = min(best, (error, x, u), key=lambda state: state[0])
            if stalls > 5:
                break
            # The multiplier update loses σ roundings, which show in the gradient alone.
            if apart < 0.01 * error and error < 30 * EPS * sigma:
                sigma = max(sigma / 30, 1.0) if apart < 1e-13 else sigma
            elif steps == _NEWTON_LIMIT and error > 1e3 * best[0]:  # too stiff for float64
                (error, x, u), sigma, top = best, sigma / 100, sigma / 10
            elif steps < 25 and (apart > 0.02 * before or count == 0):
                sigma = min(sigma * (10 if steps < 6 else 3), top)
        solution = self._pack(best[1], best[2])
        solution.converged = best[0] <= max(accuracy, 1e-11)
        return solution

    def _from_inside(self) -> tuple[float, Array, list[Array]] | None:
        """Return the error, x and u at the end of a central path, if one leads close enough."""
        loss = self.model.loss
        if (loss.smooth and not loss.quadratic) or not kinked.applies(self.blocks):
            return None
        smooth = self._loss_curvature(0 * self.metric)
        stationarity = partial(self._stationarity, rough=True)
        system = kinked.Kinked(self.blocks, smooth, stationarity, self.metric)
        with contextlib.suppress(np.linalg.LinAlgError):
            x, u = system.solve(self.model.scales.loss, self.run)
            # The error is relative to x, which an unstable step may have blown up.
            if (error := self._error(x, u)) * (self._sizes_at(x)[0] / self.sizes[0]) < 1e-4:
                return error, x, u
        return None

    def _minimize(
        self, x: Array, u: list[Array], sigma: float, tolerance: float
    ) -> tuple[Array, list[Array], int]:
        """Minimize the proximal augmented Lagrangian in x; return it with the new multipliers."""
        centre, anchor = x, self.metric * (1e-4 / sigma)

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
            parts = self._loss_curvature(x)
            for block, image, own, z in zip(self.blocks, images, u, nearest, strict=True):
                jacobian = block.jacobian(image, own, z, sigma)
                parts += curvature_rows(block, jacobian, lambda j: sigma * (1 - j))
            move = -normal_solver(anchor, parts)(gradient)
            descent = float(gradient @ move)
            if not descent < 0:
                break
            # The slope along the step is monotone, so its root needs no function values.
            low, high, low_slope, high_slope, length = 0.0, 1.0, descent, 0.0, 1.0
            for trial in range(40):
                gradient, images, nearest, updated = state(x + length * move)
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
        return x, updated, count

    def _finish(self, x: Array, u: list[Array], sigma: float) -> tuple[float, Array, list[Array]]:
        """Apply Newton's method to ∇f + ΣDᵀu = 0 and Dx = prox(Dx + u); return the best point."""
        best, misses = (self._error(x, u), x, u), 0
        give = min(1e-7, 1e-3 / sigma) if self._exact else 1e-6  # regularizes dependent rows

        def inverse(j: Array) -> Array:
            return 1 / (j + give)

        def stiffness(j: Array) -> Array:
            return (1 - j) / (j + give)

        for _ in range(12):
            self.run.check_time()
            parts, shifted, jacobians = self._loss_curvature(x), [], []
            for block, own in zip(self.blocks, u, strict=True):
                image = block.matrix @ x
                nearest = block.nearest(image, own, 1.0)
                jacobians.append(block.jacobian(image, own, nearest, 1.0))
                parts += curvature_rows(block, jacobians[-1], stiffness)
                shifted.append(own + jacobians[-1].apply(inverse, block.step, image - nearest))
            move = -normal_solver(1e-11 * self.metric, parts)(self._stationarity(x, shifted))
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
                best = (error, x, u)
            if misses > 2 or best[0] <= 2 * EPS or not error < 1:
                break
        return best

    def _stationarity(self, x: Array, u: list[Array], rough: bool = False) -> Array:
        total = self._loss_gradient(x, rough)
        for block, own in zip(self.blocks, u, strict=True):
            total += block.transposed @ own
        return total

    def _loss_gradient(self, x: Array, rough: bool) -> Array:
        """The Gram matrix is faster than the data, but has lost digits that the finish needs."""
        model, coef = self.model, x[: self.model.p]
        if rough and self._gram is not None:
            return self._gram @ x - np.append(model.correlations, [0.0] * model.levels)
        if not model.loss.smooth:
            return np.zeros(len(x))
        eta = model.design.predict(coef) + model.design.constants(self._level(x))
        theta = model.loss.gradient(model.y, eta, model.weights)
        gradient = model.design.correlate(theta) + theta.sum() * self._means
        return np.append(gradient, model.design.totals(theta)) if model.intercept else gradient

    def _level(self, x: Array) -> Values:
        model = self.model
        if not model.intercept:
            return 0.0
        return model.design.as_level(x[model.p :]) + self._means @ x[: model.p]

    @cached
    def _design(self) -> Matrix:
        """The columns as a plain matrix, followed by that of the intercept."""
        model, matrix = self.model, self.model.design.explicit()[0]
        return side_by_side([matrix, model.design.indicators()]) if model.intercept else matrix

    def _loss_curvature(self, x: Array) -> list[tuple[Matrix, Array | None]]:
        model = self.model
        if self._gram is not None:
            return [(self._gram, None)]
        if not model.loss.smooth:
            return []
        at = (model.y, self._design @ x, model.weights)
        parts = [(self._design, model.loss.curvature(*at) + np.zeros(model.n))]
        if (coupling := model.loss.coupling(*at)) is None:
            return parts
        rows, mixed = dense(self._design), coupling.of(self._design)
        return [((rows.T * parts[0][1]) @ rows - mixed.T @ mixed, None)]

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
        return worst, float(error) if np.isfinite(error) else np.inf

    def _unpack(self, start: Solution) -> tuple[Array, list[Array]]:
        model = self.model
        x = model.packed(start.coef, start.intercept - self._means @ start.coef)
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

    def _pack(self, x: Array, u: list[Array]) -> Solution:
        model, coef = self.model, x[: self.model.p].copy()
        for piece, block, own in zip(self._pieces, self.blocks, u, strict=False):
            if block.has_face:
                nearest = block.nearest(block.matrix @ x, own, 1.0)
                snap(coef, piece.matrix, nearest, block.atom.face(nearest))
        idle = [0 * piece.image(coef) for piece in model.pieces[: -len(self._pieces) or None]]
        multipliers = idle + u[: len(self._pieces)]
        intercept = self._level(np.append(coef, x[model.p :])) if model.free_intercept else 0.0
        theta = None if model.loss.smooth else self._root * u[-1]
        return Solution(coef, intercept, self.lam, multipliers, theta, route="splitting")
