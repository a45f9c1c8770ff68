"""The optimality equations on a face, and an enclosure of their root.

The unknowns are the free columns, a multiplier for each active kink, and λ unless it is given.
"""

from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat, ctx, fmpq, fmpq_mat

from penopt.analysis.proofs.face import Face
from penopt.analysis.proofs.numbers import ZERO, Number, middle, rationals
from penopt.analysis.proofs.statement import Kink, require_small
from penopt.base.arrays import Array
from penopt.losses import Squared

_NEWTON_STEPS = 80
_LARGEST_RATIONAL = 250  # unknowns; the digits of a rational solve grow with their number
_INFLATION = 16  # the box is this many times as wide as the last step
_WILD = 2**2000  # a Newton iterate beyond this has diverged


class State(NamedTuple):
    """Everything at one point, or over a box of points."""

    x: list[Number]
    lam: Number
    multipliers: dict[Kink, Number]
    loss: Number
    omega: Number  # Ω as the face extends it
    theta: Array  # the derivative of the smooth loss in each prediction
    curvature: Array
    omega_gradient: list[Number]
    gradient: list[Number]  # of the Lagrangian, without Xᵀθ


class GroupVanished(Exception):
    """Newton's method took a group through 0."""


class Equations:
    """Stationarity on the free columns, the active kinks, and Ω = r or L = δ."""

    def __init__(self, face: Face, kind: str, target: Number, rational: bool = False) -> None:
        self.face, self.kind, self.target, self.rational = face, kind, target, rational
        self.problem = problem = face.problem
        self.free = [j for j in face.free if j not in face.implied]
        self.rows = [kink for kink in face.active if kink not in face.held]
        known = [j for j in (*face.pins, *face.implied) if face.point[j]]
        self.columns, self.size = self.free + known, len(self.free + self.rows) + (kind != "lam")
        require_small(self.size, problem.n * len(self.columns))
        self._matrix: Any = fmpq_mat if rational else arb_mat
        if problem.is_smooth:
            self._block = self._entries(self.columns)
            self._transposed = self._from(self._block.T)
            self._design = self._transposed.transpose()
        # The linear parts of L and of Ω.
        self.slopes = [[ZERO] * (problem.p + 1) for _ in range(2)]
        self._constant = ZERO
        for kink in face.kinks + face.chain:
            slope = kink.slope(kink.side) if kink.side else face.held.get(kink, ZERO)
            if slope != 0:  # a forbidden side has no slope, and so cannot pass unnoticed
                self._constant -= slope * kink.centre
                for j, a in kink.terms:
                    self.slopes[kink.penalized][j] += slope * a
        quadratic_loss = problem.loss is Squared
        curved = kind != "lam" and (face.squares or (kind == "delta" and quadratic_loss))
        self.is_affine = (quadratic_loss or not problem.is_smooth) and not (face.live or curved)

    @property
    def suits_rationals(self) -> bool:
        scales = [self.problem.scales[j] for j in self.columns if j < self.problem.p]
        irrational = any(isinstance(scale, arb) for scale in scales)
        return self.is_affine and not irrational and self.size <= _LARGEST_RATIONAL

    def root(self) -> State | None:
        """Enclose a root, or return None if the Jacobian is singular or the test fails.

        If z − J⁻¹F(z) lies in a box around z for every J that the Jacobian takes on that box,
        a root lies there too: the interval Newton test. An affine F needs no box.
        """
        z = self.start()
        try:
            if self.is_affine:
                state = self.at(z)
                return self.at(z - self._step(state, state))
            for _ in range(_NEWTON_STEPS):
                state = self.at(z)
                step = self._step(state, state)
                if not all(abs(each) < _WILD for each in step):
                    return None
                z = np.array([each.mid() for each in z - step], dtype=object)
                self._require_live(state.x, (centre := self.at(z)).x)
                least, pairs = arb(2) ** (-ctx.prec // 3), list(zip(step, z, strict=True))
                if any(d.abs_lower() > least * abs(c) for d, c in pairs):
                    continue
                radii = [(_INFLATION * abs(d) + least * least * abs(c)).upper() for d, c in pairs]
                box = z + [arb(0, radius) for radius in radii]
                found = z - self._step(centre, self.at(box), nonstop=True)
                if all(f.is_finite() and b.contains(f) for b, f in zip(box, found, strict=True)):
                    return self.at(found)
        except ZeroDivisionError:
            pass
        return None

    def descent(self) -> list[Number] | None:
        """Return a point far down a face on which the objective is linear in some direction."""
        z = self.start()
        try:
            state = self.at(z)
            return self.at(z - self._step(state, state, fmpq(1, 2 ** (ctx.prec // 2)))).x
        except ZeroDivisionError:
            return None

    def at(self, z: Array) -> State:
        face, problem, x = self.face, self.problem, [v or ZERO for v in self.face.point]
        for j, value in zip(self.free, z, strict=False):
            x[j] = value
        lam = self.target if self.kind == "lam" else z[-1]
        loss, omega = (sum((s[j] * x[j] for j in self.columns), ZERO) for s in self.slopes)
        loss, theta, curvature = loss + self._constant, np.zeros(0), np.zeros(0)
        if problem.is_smooth:
            eta = self._times(self._design, [x[j] for j in self.columns])
            smooth, theta, curvature = problem.row_losses(eta)
            loss += smooth
        slopes = list(self.slopes[True])
        for row, w in face.squares:
            omega += w * (value := row.at(x)) * value / 2
            for j, a in row.terms:
                slopes[j] += w * value * a
        for members, w, norm in self._live_groups(x):
            omega += w * norm
            for j in members:
                slopes[j] += w * problem.variances[j] * x[j] / norm
        gradient = [
            a if b is ZERO else a + lam * b for a, b in zip(self.slopes[0], slopes, strict=True)
        ]
        multipliers = dict(zip(self.rows, z[len(self.free) :], strict=False))
        for kink, u in multipliers.items():
            for j, a in kink.terms:
                gradient[j] += u * a
        return State(x, lam, multipliers, loss, omega, theta, curvature, slopes, gradient)

    def correlate(self, theta: Array, columns: list[int]) -> Array:
        """Return entries of Xᵀθ at full precision."""
        require_small(0, len(theta) * len(columns))
        return self._times(self._from(self._entries(columns).T), theta)

    def hessian(self, state: State) -> list[list[Number]]:
        """Return that of L + λ·Ω on the free columns, padded with zeros to the system's size."""
        problem, count = self.problem, len(self.free)
        rows = [[ZERO] * self.size for _ in range(self.size)]
        if problem.is_smooth and count:
            if problem.loss is Squared and problem.is_uniform:
                gram = self._transposed * self._design * problem.shares[0]
            else:
                weights = (
                    state.curvature if self.rational else np.array(list(map(arb, state.curvature)))
                )
                gram = self._transposed * self._from(weights[:, None] * self._block)
            for row, entries in zip(rows[:count], gram.tolist(), strict=False):
                row[:count] = entries[:count]
        place = {j: k for k, j in enumerate(self.free)}
        outer = [(row.terms, state.lam * w) for row, w in self.face.squares]
        for members, w, norm in self._live_groups(state.x):
            outer += [([(j, problem.scales[j])], state.lam * w / norm) for j in members]
            axis = [(j, problem.variances[j] * state.x[j] / norm) for j in members]
            outer.append((axis, -state.lam * w / norm))
        for terms, w in outer:
            inside = [(place[j], a) for j, a in terms if j in place]
            for i, a in inside:
                for k, b in inside:
                    rows[i][k] += w * a * b
        return rows

    def _step(self, point: State, box: State, damping: Number = ZERO, **options: Any) -> Array:
        """Solve the Jacobian over a box against the residual at a point."""
        if not self.size:
            return np.zeros(0, dtype=object)
        self.face.charge(self.size)
        residual = [point.gradient[j] + g for j, g in zip(self.free, self._xt(point), strict=False)]
        residual += [kink.at(point.x) for kink in self.rows]
        rows, place = self.hessian(box), {j: k for k, j in enumerate(self.free)}
        for i, kink in enumerate(self.rows, len(self.free)):
            for j, a in kink.terms:
                if j in place:
                    rows[i][place[j]] = rows[place[j]][i] = a
        if self.kind != "lam":
            residual.append((point.omega if self.kind == "r" else point.loss) - self.target)
            for (j, k), g in zip(place.items(), self._xt(box), strict=False):
                rows[k][-1] = box.omega_gradient[j]
                rows[-1][k] = rows[k][-1] if self.kind == "r" else g + self.slopes[False][j]
        for k in range(len(self.free) if damping else 0):
            rows[k][k] += damping * (middle(rows[k][k]) or 1)
        solved = self._matrix(rows).solve(self._matrix(self.size, 1, residual), **options)
        return np.array(solved.entries(), dtype=object)

    def _xt(self, state: State) -> Any:
        smooth = self.problem.is_smooth
        return self._times(self._transposed, state.theta) if smooth else [ZERO] * len(self.free)

    def start(self) -> Array:
        start = [self.face.point[j] for j in self.free] + [ZERO] * len(self.rows)
        start += [self.face.lam] * (self.kind != "lam")
        return np.array(start if self.rational else [arb(v).mid() for v in start], dtype=object)

    def _live_groups(self, x: list[Number]) -> Any:
        for members, w in (self.face.groups[g] for g in self.face.live):
            square = sum(self.problem.variances[j] * x[j] * x[j] for j in members)
            yield members, w, arb(square).sqrt()

    def _require_live(self, old: list[Number], new: list[Number]) -> None:
        variances = self.problem.variances
        for g in self.face.live:
            if not sum(variances[j] * old[j] * new[j] for j in self.face.groups[g][0]) > 0:
                raise GroupVanished(g)

    def _entries(self, columns: list[int]) -> Array:
        block = self.problem.columns(columns)
        return rationals(block) if self.rational else block

    def _from(self, block: Array) -> Any:
        return self._matrix(*block.shape, block.ravel().tolist())

    def _times(self, matrix: Any, vector: Any) -> Array:
        return np.array(
            (matrix * self._matrix(len(vector), 1, list(vector))).entries(), dtype=object
        )
