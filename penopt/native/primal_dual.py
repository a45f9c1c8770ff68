"""A primal-dual interior-point method for a smooth loss plus `TermRows`, in any of the three forms.

Splitting finds faces a few kinks at a time; this needs about twenty factorizations, however many
there are. A penalized row has the multiplier λ·u. In a box, z = compliance·u + Σ ±jump, and each
jump times the room that u has left on its side is μ. A group has (head, copy of z) and (weight, −u)
in second-order cones, scaled as by Nesterov and Todd. A limit on Ω or L adds one equation, for λ.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from penopt.base.arrays import TINY, Array
from penopt.base.run import Run
from penopt.linalg.systems import normal_solver
from penopt.model.records import Form
from penopt.native.term_rows import TermRows

_CHECKS = (1e-7, 1e-10, 1e-13)  # relative gaps at which an iterate is offered
# Of each step; a wide system is unstable without it. For the multipliers it falls with the gap.
_LEAST_DAMPING, _MOST_DAMPING, _DAMPING_PER_GAP = 1e-14, 1e-8, 1e-4
_TO_BOUNDARY, _BROKEN, _STEP_LIMIT = 0.99, 0.05, 70
_LARGEST_RISE = 10.0  # of λ in one step


class Smooth(Protocol):
    """The smooth part of the loss, as a function of x."""

    def value(self, x: Array) -> float: ...
    def gradient(self, x: Array, rough: bool) -> Array: ...
    def curvature(self, x: Array) -> list[Any]: ...
    def trusted(self, move: Array) -> float: ...


class _Step(NamedTuple):
    x: Array
    u: Array
    jumps: Array
    heads: Array
    copies: Array
    lam: float
    slack: float
    length: float


class PrimalDual:
    """``scale`` is the size of the objective and ``metric`` the curvature that each entry has."""

    def __init__(
        self, rows: TermRows, loss: Smooth, metric: Array, scale: float, limit: Form | None
    ) -> None:
        self._rows, self._loss, self._metric, self._scale, self._limit = (
            rows,
            loss,
            metric,
            scale,
            limit,
        )
        box, labels = rows.box, rows.labels
        self._boxes, self._cones = slice(count := len(box.left)), slice(count, None)
        ends = np.concatenate([box.right, box.left])
        sides = np.flatnonzero(np.isfinite(ends))
        self._owners, self._ends = sides % max(count, 1), ends[sides]
        self._signs = np.where(sides < count, 1.0, -1.0)
        self._firsts = np.empty(len(rows.weights), dtype=int)  # a row of each group
        self._firsts[labels] = count + np.arange(len(labels))
        self._degree = len(sides) + len(rows.weights) + (limit is not None)
        self._limited = rows.penalized  # the rows that a limit counts
        if limit is not None and limit.kind == "delta":
            self._limited = ~rows.penalized & np.isfinite(np.r_[box.left + box.right, 0 * labels])

    def follow(self, x: Array, lam: float, run: Run) -> Iterator[tuple[Array, list[Array], float]]:
        """Yield x, the blocks' multipliers and λ, ever closer to the solution."""
        self._start(x, lam)
        checks, stalls, floor = list(_CHECKS), 0, _LEAST_DAMPING
        for _ in range(_STEP_LIMIT if self._degree else 0):
            run.check_time()
            self._linearize(rough=self._mu > 1e-9 * self._scale)
            gap = self._mu * self._degree / self._size
            if not np.isfinite(gap):
                return
            if (gap <= checks[0] and self._left_over <= 1e3 * checks[0]) or stalls > 1:
                yield self._x, self._rows.by_block(self._strengths * self._u), self._lam
                if stalls > 1 or not (checks := [check for check in checks if check < gap]):
                    return
            self._factor(damping := min(max(_DAMPING_PER_GAP * gap, floor), _MOST_DAMPING))
            guess = self._direction(0.0, None)
            step = self._direction(max((1 - guess.length) ** 3, 1e-4) * self._mu, guess)
            if step.length < 0.2:  # the second-order term misleads far from the path
                step = self._direction(0.5 * self._mu, None)
            if step.length < _BROKEN and damping < _MOST_DAMPING:  # the system has lost its digits
                floor = 30 * damping
                continue
            stalls = stalls + 1 if step.length < (0.2 if gap < _CHECKS[1] else 1e-3) else 0
            self._advance(step)

    def _start(self, x: Array, lam: float) -> None:
        rows, box = self._rows, self._rows.box
        self._x, self._lam, z = x, lam, rows.at(x)
        strengths = np.where(rows.penalized, lam, 1.0)
        sizes = np.abs(z) + np.sqrt(2 * self._scale * rows.steps)
        closed = np.isfinite(box.right - box.left)
        spent = (
            np.where(closed, box.right - box.left, 0.0) * (strengths * np.abs(z))[self._boxes]
        ).sum()
        mu = (self._scale + spent) / max(self._degree, 1) ** 0.5
        self._u = np.zeros(len(z))
        open_ended = np.isfinite(box.left) * mu / (strengths * sizes)[self._boxes]
        self._u[self._boxes] = (
            np.where(closed, box.left, open_ended) + np.where(closed, box.right - box.left, 0) / 2
        )
        self._jumps = mu / (
            strengths[self._owners] * self._signs * (self._ends - self._u[self._owners])
        )
        self._heads, self._copies = (
            mu / (strengths[self._firsts] * rows.weights),
            0 * z[self._cones],
        )
        self._slack, self._mu, self._left_over = mu, mu, 1.0

    def _linearize(self, rough: bool) -> None:
        rows, u, cones = self._rows, self._u, self._cones
        self._strengths = strengths = np.where(rows.penalized, self._lam, 1.0)
        self._z, self._gradient = rows.at(self._x), self._loss.gradient(self._x, rough)
        self._rooms = self._signs * (self._ends - u[self._owners])
        total = (strengths[self._owners] * self._jumps) @ self._rooms
        self._bent = self._z.copy()
        self._bent[self._boxes] -= rows.box.compliance * u[self._boxes]
        self._values = u * (self._z + self._bent) / 2
        if self._heads.size:
            self._products = self._heads * rows.weights - self._sum(self._copies * u[cones])
            total += strengths[self._firsts] @ self._products
        if self._limit is not None:
            total += self._slack
        self._mu, self._excess = total / self._degree, self._loss.value(self._x)
        self._size = max(
            abs(self._excess) + np.abs(strengths * self._values).sum(), 1e-6 * self._scale
        )

    def _factor(self, damping: float) -> None:
        """Θ·du = (what is left of z) + A·dx, where Θ is diagonal plus one axis for each group."""
        rows, labels, u = self._rows, self._rows.labels, self._u[self._cones]
        theta = damping * self._strengths * rows.steps
        theta[self._boxes] += rows.box.compliance + self._by_row(self._jumps / self._rooms)
        self._axes, self._lifts = u, self._heads
        if self._heads.size:
            own = np.sqrt(self._determinant(self._heads, self._copies))
            self._dual = np.sqrt(self._determinant(rows.weights, u))
            twice = np.sqrt(2 + 2 * self._products / (own * self._dual))
            self._axes = (self._copies / own[labels] + u / self._dual[labels]) / twice[labels]
            self._stretch = 2 * own / self._dual
            self._apex = (self._heads / own + rows.weights / self._dual) / twice
            theta[self._cones] += self._stretch[labels] / 2
            level = theta[self._firsts]
            self._lifts = -self._stretch / (
                level * (level + self._stretch * self._sum(self._axes**2))
            )
        self._inverse = 1 / theta
        parts = rows.curvature(
            self._strengths * self._inverse, self._axes, self._strengths[self._firsts] * self._lifts
        )
        self._solve = normal_solver(
            _MOST_DAMPING * self._metric, self._loss.curvature(self._x) + parts
        )
        if self._limit is not None:
            velocity = -self._solve(rows.transposed_times(self._u * rows.penalized))
            self._velocity = velocity, self._divided(rows.times(velocity))

    def _direction(self, mu: float, guess: _Step | None) -> _Step:
        rows, u, strengths, labels = self._rows, self._u, self._strengths, self._rows.labels
        aims = mu / strengths[self._owners]
        if guess is not None:
            aims = aims + guess.jumps * self._signs * guess.u[self._owners]
        aims /= self._rooms
        left = self._bent.copy()
        left[self._boxes] -= self._by_row(self._signs * aims)
        if self._heads.size:
            pulls = mu / (strengths[self._firsts] * self._dual**2)
            head, tail = pulls * rows.weights, pulls[labels] * u[self._cones]
            if guess is not None:
                more = self._second_order(guess.u[self._cones])
                head, tail = head + more[0], tail + more[1]
            left[self._cones] -= tail
        first = self._divided(left)
        dx = -self._solve(self._gradient + rows.transposed_times(strengths * (u + first)))
        du, dlam, dslack, rate = first + self._divided(rows.times(dx)), 0.0, 0.0, _TO_BOUNDARY
        if self._limit is not None:
            dlam, dslack = self._change_in_lam(mu, dx, du)
            dx, du = dx + dlam * self._velocity[0], du + dlam * self._velocity[1]
            rate = max(
                rate,
                -1.1 * dlam / self._lam,
                dlam / (_LARGEST_RISE * self._lam),
                -dslack / self._slack,
            )
        closing = self._signs * du[self._owners] / self._rooms
        jumps, heads, copies = aims + self._jumps * (closing - 1), self._heads, self._copies
        rate = max(closing.max(initial=rate), (-jumps / self._jumps).max(initial=rate))
        if heads.size:
            along, own = self._sum(self._axes * du[self._cones]), du[self._cones]
            heads = head - self._heads + self._stretch * self._apex * along
            copies = tail - self._copies
            copies += self._stretch[labels] * (own / 2 + self._axes * along[labels])
            rate = max(rate, self._approach(self._heads, self._copies, heads, copies))
            rate = max(rate, self._approach(rows.weights, u[self._cones], 0 * heads, own))
        length = min(_TO_BOUNDARY / rate, self._loss.trusted(dx))
        return _Step(dx, du, jumps, heads, copies, dlam, dslack, length)

    def _second_order(self, du: Array) -> tuple[Array, Array]:
        """Return Mehrotra's term for the cones: W(p \\ (a∘(p + a))), with p = Wv and a = W·dv."""
        labels = self._rows.labels
        p, p_tail = self._scaled(self._rows.weights, -self._u[self._cones])
        a, a_tail = self._scaled(0.0, -du)
        b, b_tail = p + a, p_tail + a_tail
        head, tail = a * b + self._sum(a_tail * b_tail), a[labels] * b_tail + b[labels] * a_tail
        head = (p * head - self._sum(p_tail * tail)) / self._dual**2
        head, tail = self._scaled(head, (tail - head[labels] * p_tail) / p[labels])
        return self._stretch / 2 * head, self._stretch[labels] / 2 * tail

    def _scaled(self, head: Any, tail: Array) -> tuple[Array, Array]:
        along = self._sum(self._axes * tail)
        turn = head + along / (1 + self._apex)
        return self._apex * head + along, tail + self._axes * turn[self._rows.labels]

    def _change_in_lam(self, mu: float, dx: Array, du: Array) -> tuple[float, float]:
        """Meet level + slack = limit, with the slack in the units of the loss on the way to μ."""
        assert self._limit is not None
        counted, budget = self._limited, self._limit.kind == "r"
        slope = self._rows.transposed_times(self._u * counted) + (0.0 if budget else self._gradient)
        level = self._values @ counted + (0.0 if budget else self._excess)
        bent, price = self._bent * counted, self._lam if budget else 1.0
        miss = self._limit.value - level - mu / price - slope @ dx - bent @ du
        rate = slope @ self._velocity[0] + bent @ self._velocity[1]
        rate = (
            min(rate, 0.0) - self._slack / price**2
            if budget
            else max(rate, 0.0) + self._slack / self._lam
        )
        return miss / rate, mu - self._slack

    def _advance(self, step: _Step) -> None:
        length = step.length
        self._x, self._u = self._x + length * step.x, self._u + length * step.u
        self._jumps, self._heads = (
            self._jumps + length * step.jumps,
            self._heads + length * step.heads,
        )
        self._copies, self._lam = self._copies + length * step.copies, self._lam + length * step.lam
        self._slack, self._left_over = (
            self._slack + length * step.slack,
            self._left_over * (1 - length),
        )

    def _divided(self, z: Array) -> Array:
        """Return Θ⁻¹z."""
        u = self._inverse * z
        if self._heads.size:
            along = self._lifts * self._sum(self._axes * z[self._cones])
            u[self._cones] += self._axes * along[self._rows.labels]
        return u

    def _approach(self, head: Array, tail: Array, rise: Array, move: Array) -> float:
        """Return 1 over the length at which a step first leaves one of the cones."""
        size = self._determinant(head, tail)
        half, square = (
            (head * rise - self._sum(tail * move)) / size,
            (rise**2 - self._sum(move**2)) / size,
        )
        return float((np.sqrt(np.maximum(half**2 - square, 0.0)) - half).max())

    def _determinant(self, head: Array, tail: Array) -> Array:
        return np.maximum(head**2 - self._sum(tail**2), TINY)

    def _sum(self, values: Array) -> Array:
        return np.bincount(self._rows.labels, values)

    def _by_row(self, per_side: Array) -> Array:
        return np.bincount(self._owners, per_side, self._boxes.stop)
