"""A primal-dual interior-point method that no scaling of the data disturbs.

Iterates and residuals are held in twice the working precision, and each Newton step is a weighted
least-squares problem solved by QR. So the central path can be followed to a gap of 1e-24, where
rounding to float64 gives the solution with its exact zeros and ties.

A row of a `Box` has the multiplier u, and for each finite limit the room that u has left and a
jump: z = compliance·u + (upper jump) − (lower jump), with room·jump = μ on the path. The starting
residuals shrink in step with μ, so a program needs no strictly feasible point.
"""

from typing import NamedTuple

import numpy as np

from penopt.base.arrays import TINY, Array
from penopt.base.box import Box
from penopt.base.coupling import hessian_root
from penopt.base.run import Run
from penopt.base.tolerances import TIE
from penopt.linalg.maps import LinearMap
from penopt.linalg.systems import StiffLeastSquares
from penopt.linalg.twofold import Twofold
from penopt.model.program import Cones, Program, Saddle, Smooth
from penopt.native.cones import Layout, Scaling

MOST_VARIABLES = 1500
LARGEST_COST = 4e9  # rows·variables², which is about a second for each step
_FINAL_GAP = 1e-24  # μ over the objective
_LEAST_OBJECTIVE = 1e-8  # of the program's scale; below it the objective no longer lowers the aim
_STEADY = 1e-10  # μ over the objective, down to which rounding never disturbs a step
_FEASIBLE = 1e-26  # a relative dual residual that costs the bound nothing
_TO_BOUNDARY = 0.99
_STEP_LIMIT = 250
_LOOK_BACK = 1e6  # what shrank a hundredfold while μ fell by this factor is zero in the limit


def cost(program: Program) -> float:
    """Return the work of one step; it is infinite for a program that this method cannot take."""
    if any(block.is_opaque for block in program.blocks):
        return np.inf
    size = len(program.linear)
    return np.inf if size > MOST_VARIABLES else max(program.rows, size) * size**2


class _Iterate(NamedTuple):
    x: Twofold
    u: Twofold  # for all rows; that of a cone is minus its dual vector
    jumps: Array
    s: Twofold  # the cones' own copy of their rows
    share: float  # what is left of the starting residuals


class _Step(NamedTuple):
    x: Array
    u: Array
    jumps: Array
    s: Array  # in the cones' scaling, like the next
    scaled_u: Array
    longest: float
    energy: float  # its squared length in the metric of the Newton system


def solve(program: Program, run: Run) -> Saddle:
    """Follow the central path as far as it goes, and make the last multipliers feasible."""
    with np.errstate(all="ignore"):
        system = _System(program)
        point, trail, idle = system.start(), [], 0
        best = steady = None
        for _ in range(_STEP_LIMIT):
            run.check_time()
            try:
                newton = _Newton(system, point)
                step, centring = newton.step()
            except np.linalg.LinAlgError:
                break
            newton.merit = newton.mu * max(system.degree, 1) + step.energy
            if not np.isfinite(newton.merit):
                break
            trail.append((newton.mu, point.x.high, newton.u.high))
            ended = newton.mu < 2 * newton.final_mu and step.energy <= 1e-6 * newton.mu
            idle = 0 if best is None or newton.merit < 0.9 * best.merit else idle + 1
            best = newton if best is None or newton.merit < best.merit or ended else best
            if steady is None or steady.mu > _STEADY * steady.objective:
                steady = newton
            # Where neither x nor the multipliers are unique, rounding blocks the path near ε.
            blocked = best.merit < 1e-13 * newton.objective
            if ended or idle > (3 if blocked else 40):
                break
            point = newton.advance(step, centring)
        if best is None or steady is None:
            raise np.linalg.LinAlgError("the interior-point method found no first step")
        return best.saddle(steady, trail)


class _System:
    """A program as one dense matrix, with the rows of boxes, of cones and of smooth terms."""

    def __init__(self, program: Program) -> None:
        self.program, kinds = program, (Box, Cones, Smooth)
        self.order = [
            k
            for kind in kinds
            for k, b in enumerate(program.blocks)
            if isinstance(b.function, kind)
        ]
        blocks = [program.blocks[k] for k in self.order]
        self.ends = np.cumsum([0, *(len(block.centre.high) for block in blocks)])
        matrix, remainder = program.stacked(blocks), None
        if any(block.map.remainder is not None for block in blocks):
            rests = (0 * own if rest is None else rest for own, rest in (b.map for b in blocks))
            remainder = np.vstack([program.padded(rest) for rest in rests])
        self.map, self.free = LinearMap(matrix, remainder), program.independent_columns()
        self.centre = Twofold.joined([Twofold(np.zeros(0)), *(block.centre for block in blocks)])
        self.scaled = matrix[:, self.free] * program.units[self.free]

        functions = [block.function for block in blocks]
        boxes = [own for own in functions if isinstance(own, Box)]
        self.box = Box(*np.hstack([np.zeros((3, 0)), *map(np.array, boxes)]))
        lengths = [own.lengths for own in functions if isinstance(own, Cones)]
        self.cones = Layout(np.concatenate([np.zeros(0, dtype=int), *lengths]))
        self.smooth = [
            (own, slice(*self.ends[k : k + 2]))
            for k, own in enumerate(functions)
            if isinstance(own, Smooth)
        ]
        count = len(self.box.left)
        self.box_rows, self.cone_rows = slice(count), slice(count, count + len(self.cones.labels))
        limits = np.concatenate([self.box.right, self.box.left])
        sides = np.flatnonzero(np.isfinite(limits))
        self.rows, self.limits = sides % max(count, 1), limits[sides]
        self.signs = np.where(sides < count, 1.0, -1.0)
        self.equalities = np.isinf(self.box.left) & np.isinf(self.box.right)
        self.equalities &= self.box.compliance == 0
        is_data = np.repeat([block.is_data for block in blocks], np.diff(self.ends))[:count]
        robust = is_data.astype(bool) & np.isfinite(self.box.right)
        self.largest_terms = np.where(robust, program.scale, np.inf)
        self.degree = len(sides) + self.cones.count
        sizes = np.abs(matrix) @ program.units
        self.row_sizes = np.where(sizes > 0, sizes, sizes.max(initial=0.0) or 1.0)
        # The least change in a row that one of its variables is expected to need.
        outer = np.arange(len(program.units)) < program.outer
        terms = np.abs(matrix[:count]) * np.where(outer, program.units, program.units.min())
        self.finest = np.minimum(
            np.where(terms > 0, terms, np.inf).min(axis=1), self.row_sizes[:count]
        )
        self.first_residuals: tuple[Array, Array] | None = None
        self.first_mu = program.scale

    def start(self) -> _Iterate:
        """Return a centred point, far enough out to dominate any solution of the expected size."""
        program, box, cones = self.program, self.box, self.cones
        image = (self.map.times(program.start) - self.centre).high
        sizes = np.abs(image) + self.row_sizes
        widths = box.right - box.left
        closed, own = np.isfinite(widths), sizes[self.box_rows]
        demands: list[float] = [
            program.scale,
            float(np.abs(program.linear) @ program.units),
            *(widths * own)[closed],
        ]
        demands.append(
            box.dual_terms(image[self.box_rows], box.gradient(image[self.box_rows])).sum()
        )
        self.first_mu = mu = 100 * max(demands) if self.degree else program.scale
        u, s = np.zeros(len(image)), np.zeros(len(cones.labels))
        one_sided = np.where(np.isfinite(box.left), mu / own, 0.0)
        u[self.box_rows] = np.where(closed, (box.left + box.right) / 2, one_sided)
        s[cones.heads] = np.sqrt(np.bincount(cones.labels, sizes[self.cone_rows] ** 2))
        u[self.cone_rows][cones.heads] = -mu / s[cones.heads]
        jumps = mu / (self.signs * (self.limits - u[self.rows]))
        return _Iterate(program.start, Twofold(u), jumps, Twofold(s), 1.0)

    def by_row(self, per_side: Array) -> Array:
        return np.bincount(self.rows, per_side, len(self.box.left))

    def stationarity(self, u: Twofold) -> Array:
        total = self.map.transposed().times(u) + self.program.linear
        return (total.high * self.program.units)[self.free]

    def by_block(self, rows: Twofold) -> list[Twofold]:
        return [rows[self.ends[k] : self.ends[k + 1]] for k in np.argsort(self.order)]


class _Newton:
    """The linearized conditions of the central path at one iterate, factored."""

    merit: float  # the duality gap plus the energy of the next step

    def __init__(self, system: _System, point: _Iterate) -> None:
        self.system, self.point = system, point
        program, box, boxes, cones = system.program, system.box, system.box_rows, system.cone_rows
        z = system.map.times(point.x) - system.centre
        self.image, self.u = z.high, Twofold(point.u.high.copy(), point.u.low.copy())
        self.rooms = system.signs * (-self.u[system.rows] + system.limits).high
        self.scaling = Scaling(system.cones, point.s, -self.u[cones])
        self.mu = point.share * system.first_mu
        if system.degree:
            self.mu = (self.rooms @ point.jumps + self.scaling.products.sum()) / system.degree

        self.roots = np.zeros(len(self.image))  # of the weights of all rows but the cones'
        own, slopes = self.image[boxes], box.gradient(self.image[boxes])
        # An outlier under a robust loss sets no scale.
        terms = np.minimum(box.dual_terms(own, slopes), system.largest_terms)
        objective = abs(program.linear @ point.x.high) + terms.sum()
        for smooth, rows in system.smooth:
            self.u.high[rows] = smooth.factor * smooth.gradient(self.image[rows])
            self.u.low[rows] = 0.0
            least = 1e-2 * min(self.mu, program.scale) / system.row_sizes[rows] ** 2
            curvature = smooth.factor * smooth.curvature(self.image[rows])
            self.roots[rows] = np.sqrt(np.where(curvature < np.inf, curvature, 0.0) + least)
            objective += smooth.factor * smooth.value(self.image[rows])
        self.objective = max(objective, _LEAST_OBJECTIVE * program.scale)
        self.scale = max(objective, program.scale)
        self.final_mu = _FINAL_GAP * self.objective
        # An equality gives way a little, as two inequalities would, so it may repeat others.
        largest = 100 * ((self.mu + self.scale) / system.finest + np.abs(self.u.high[boxes]))
        give = np.where(system.equalities, max(self.mu, self.final_mu) / largest**2 + TINY, 0.0)
        self.roots[boxes] = (
            box.compliance + system.by_row(point.jumps / self.rooms) + give
        ) ** -0.5

        left_over = z[boxes] - self.u[boxes] * box.compliance
        left_over -= system.by_row(system.signs * point.jumps)
        self.primal = np.concatenate([left_over.high, (z[cones] - point.s).high])
        self.dual = system.stationarity(self.u)
        if system.first_residuals is None:
            system.first_residuals = self.primal, self.dual
        weighted = system.scaled * self.roots[:, None]
        self._factors = []
        for smooth, rows in system.smooth:
            if (coupling := smooth.coupling(self.image[rows])) is not None:
                curvature = smooth.curvature(self.image[rows]) + TINY
                factor = smooth.factor**0.5 * hessian_root(curvature, coupling, system.scaled[rows])
                weighted[rows] = 0.0
                weighted[rows][: len(factor)] = factor @ system.scaled[rows]
                self._factors.append((rows, factor))
        self._others = np.r_[: cones.start, cones.stop : len(weighted)]
        self._weighted = np.vstack(
            [weighted[self._others], self.scaling.shrink(system.scaled[cones])]
        )
        self._solver = StiffLeastSquares(self._weighted)

    def step(self) -> tuple[_Step, float]:
        """Return Mehrotra's step, and the share of μ that it aims for."""
        system, least = self.system, min(self.final_mu / self.mu, 1.0)
        if least > 0.5:
            return self._direction(1.0), 1.0
        if not system.degree:
            centring = max(1e-2 if system.smooth else 0.0, least)
            return self._direction(centring), centring
        if system.smooth and (step := self._direction(1.0)).energy > 3 * self.mu * system.degree:
            return step, 1.0  # the smooth terms have bent the path away
        predictor = self._direction(0.0)
        length = min(predictor.longest, self._trusted(predictor))
        centring = max((1 - length) ** 3, 1e-3, least)
        step = self._direction(min(centring, 0.9), predictor)
        if step.longest < 0.3:  # the second-order term misleads far from the path
            centring = max(centring, 0.3)
            step = self._direction(min(centring, 0.9))
        return step, min(centring, 0.9)

    def advance(self, step: _Step, centring: float) -> _Iterate:
        point, system = self.point, self.system
        length = min(_TO_BOUNDARY * step.longest, self._trusted(step))
        return _Iterate(
            point.x + length * step.x,
            self.u + length * step.u,
            point.jumps + length * step.jumps,
            point.s + length * self.scaling.primal_step(step.s),
            point.share * (1 - length + length * centring) if system.degree or length < 1
            else point.share * centring,
        )  # fmt: skip

    def saddle(self, steady: "_Newton", trail: list[tuple[float, Array, Array]]) -> Saddle:
        """Set to zero what is heading there, and remove the rest of the dual residual.

        If this iterate's weights are too unequal for that, those of an earlier one serve, on the
        outer variables alone.
        """
        system, x, u = self.system, self.point.x, self.u
        earlier = [state for state in trail if state[0] >= _LOOK_BACK * self.mu]
        _, old_x, old_u = earlier[-1] if earlier and system.degree else (0.0, x.high, u.high)
        units = system.program.units
        noise = 1e-22 * np.clip(np.abs(x.high).max(), 1e-6 * units, units)
        kept = np.abs(x.high) > np.clip(1e-2 * np.abs(old_x), noise, TIE * units)
        idle = np.abs(u.high) <= 1e-2 * np.abs(old_u)
        idle[system.cone_rows] = idle[system.cone_rows][system.cones.heads][system.cones.labels]
        best = self._made_feasible(u, self._solver, len(self.dual))
        if best[0] > _FEASIBLE * self.objective:
            outer = int(system.free[: system.program.outer].sum())
            solver = StiffLeastSquares(steady._weighted[:, :outer])
            second = steady._made_feasible(u.where(~idle), solver, outer)
            best = min(best, second, key=lambda pair: pair[0])
        flags = [own.high > 0 for own in system.by_block(Twofold(1.0 * idle))]
        return Saddle(x.where(kept), system.by_block(best[1]), self.merit / self.scale, flags)

    def _made_feasible(
        self, u: Twofold, solver: StiffLeastSquares, width: int
    ) -> tuple[float, Twofold]:
        """Return the least residual reached on the first columns, and its multipliers."""
        system, best = self.system, (np.inf, u)
        sizes = 1 + np.abs(u.high) @ np.abs(system.scaled[:, :width]) / self.objective
        for count in range(60):
            residual = system.stationarity(u)[:width]
            size = np.abs(residual / sizes).max(initial=0.0)
            if count > 2 and not size < 0.8 * best[0]:
                break
            best = (size, u) if size < best[0] else best
            if size <= _FEASIBLE / 1e4 * self.objective:
                break
            u = self._clipped(u + self._unscaled(solver.solve(np.zeros(solver.rows), residual)[1]))
        return best

    def _direction(self, centring: float, predictor: _Step | None = None) -> _Step:
        system, point, scaling, rooms = self.system, self.point, self.scaling, self.rooms
        assert system.first_residuals is not None
        kept = centring * point.share * bool(system.degree)
        primal = self.primal - kept * system.first_residuals[0]
        aims, none = centring * self.mu - rooms * point.jumps, 0 * scaling.point
        if predictor is None:
            cone_aims = scaling.aim(centring * self.mu, none, none)
        else:
            aims += system.signs * predictor.u[system.rows] * predictor.jumps
            cone_aims = scaling.aim(centring * self.mu, predictor.s, -predictor.scaled_u)
        shifts, boxes = np.zeros(len(self.roots)), system.box_rows
        shifts[boxes] = primal[boxes] - system.by_row(system.signs * aims / rooms)
        cone_shifts = scaling.shrink(primal[system.cone_rows]) - cone_aims
        move, scaled = self._solver.solve(
            np.concatenate([(self.roots * shifts)[self._others], cone_shifts]),
            self.dual - kept * system.first_residuals[1],
        )
        x, u = np.zeros(len(system.free)), self._unscaled(scaled)
        x[system.free] = move * system.program.units[system.free]
        closing, scaled_u = system.signs * u[system.rows] / rooms, scaled[len(self._others) :]
        jumps, s = aims / rooms + point.jumps * closing, scaled_u + cone_aims
        rate = max(closing.max(initial=0.0), (-jumps / point.jumps).max(initial=0.0))
        rate = max(rate, scaling.approach(s), scaling.approach(-scaled_u), TINY)
        return _Step(x, u, jumps, s, scaled_u, 1 / rate, float(scaled @ scaled))

    def _unscaled(self, scaled: Array) -> Array:
        u, count = np.empty(len(self.roots)), len(self._others)
        u[self._others] = self.roots[self._others] * scaled[:count]
        u[self.system.cone_rows] = self.scaling.dual_step(scaled[count:])
        for rows, factor in self._factors:
            u[rows] = scaled[rows.start - len(self.system.cones.labels) :][: len(factor)] @ factor
        return u

    def _trusted(self, step: _Step) -> float:
        """Return a length up to 1 at which the smooth terms bend little more than assumed."""
        moves = [self.system.map.matrix[rows] @ step.x for _, rows in self.system.smooth]
        for length in 0.5 ** np.arange(60):
            surprise = 0.0
            for (smooth, rows), move in zip(self.system.smooth, moves, strict=True):
                slope = smooth.factor * smooth.gradient(self.image[rows] + length * move)
                surprise += (slope - self.u.high[rows] - length * step.u[rows]) @ move
            if surprise <= 0.5 * step.energy + self.final_mu:
                break
        return length

    def _clipped(self, u: Twofold) -> Twofold:
        system, limits = self.system, u.high.copy()
        outside = system.signs * (u[system.rows] - system.limits).high > 0
        limits[system.rows[outside]] = system.limits[outside]
        kept = np.ones(len(limits), dtype=bool)
        kept[system.rows[outside]] = False
        return u.where(kept, limits)
