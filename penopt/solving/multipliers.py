"""Every λ at which a fit is optimal, from the optimality conditions at that fit.

λ is valid if L′(d) + λ·Ω′(d) ≥ 0 along every feasible direction d. So the least is the steepest
−L′/Ω′ among directions that raise Ω, and the greatest is the least L′/−Ω′ among those that lower
it. Each end is one conic program: minimize t subject to L′(d) ≤ t − a and λ₀·Ω′(d) ≤ t − b, with
(a, b) = (1, 0) or (0, 1). That program is always feasible, and bounded if any λ is valid.
"""

import math

import numpy as np

from penopt.base.arrays import EPS, TINY, Array, Matrix, side_by_side, times
from penopt.base.box import Box
from penopt.base.errors import NotConvergedError
from penopt.base.immutable import cached
from penopt.base.run import Run
from penopt.base.tolerances import TIE
from penopt.linalg.rank import common_null_basis
from penopt.linalg.twofold import Twofold
from penopt.model.lowering import Lowered
from penopt.model.model import Model
from penopt.model.program import AT_MOST_ZERO, Block, Program, block_of
from penopt.model.records import Solution
from penopt.model.tangent import Tangent, tangent
from penopt.solving import programs

_SAME = 1e-7  # an end this close to the fit's own λ is that λ
_WELL_POSED = 1e3  # the factor within which λ₀ must have guessed the end
_SLOPE_ERRORS = (TIE / 10, 1e-10, 1e-8)  # relative; each is tried if no λ is valid within the last
_MOST_RANKED = 600  # variables
_LARGEST_BLURRED = 3e5  # entries of X up to which each row's own rounding is modelled
_UNFELT = 1e-11  # of the penalty's slopes: rounding below it may be summed by columns


class Multipliers:
    """The first-order model of a problem at one certified fit."""

    def __init__(self, model: Model, solution: Solution, run: Run) -> None:
        lowered, (x, errors) = Lowered.of(model), programs.lifted(model, solution, run)
        self._model, self._solution, self._run = model, solution, run
        self._loss, self._penalty, limits = (
            tangent(part, x, errors)
            for part in (lowered.loss, lowered.penalty, lowered.constraints)
        )
        self._constraints = [
            *self._loss.constraints,
            *self._penalty.constraints,
            *limits.constraints,
        ]
        self._whole, self._outer = lowered.loss, lowered.outer
        self._inner_error = float(
            np.max(errors[self._outer :] / self._whole.units[self._outer :], initial=0)
        )
        self._penalty_sizes = _sizes(self._penalty, self._outer)
        self._loss_sizes = _sizes(self._loss, self._outer)
        self._data = lowered.columns.map
        # The gradient in the predictions is known only as well as they are.
        point, weights = model.evaluate(solution), model.design.shares + np.zeros(model.n)
        self._gradient = model.gradient_size(point.theta) * weights
        self._blur = 16 * EPS * self._gradient
        if not model.loss.robust or model.loss.smooth:
            terms = abs(self._data.matrix) @ np.abs(x.high[: self._outer]) + model.scales.response
            if model.loss.smooth:
                curvature = model.loss.curvature(model.y, point.eta, model.weights)
            else:
                curvature = model.weights / max(point.loss, TIE * model.scales.loss)
            self._blur += 64 * EPS * curvature * terms

    def least(self) -> float:
        lam = self._solution.lam
        end = lam if self._is_single else self._end(lower=True)
        return lam if lam < math.inf and end >= lam * (1 - self._same) else end

    def greatest(self) -> float:
        lam = self._solution.lam
        end = lam if self._is_single else self._end(lower=False)
        return lam if end <= lam * (1 + self._same) else end

    @cached
    def _is_single(self) -> bool:
        """Whether Ω changes along a line on which everything is smooth, which leaves one λ."""
        blocks = [*self._constraints, *self._loss.kinks, *self._penalty.kinks]
        size = len(self._whole.linear)
        if self._solution.lam == math.inf or size > _MOST_RANKED:
            return False
        structure = self._whole.stacked([block for block in blocks if not block.is_data])
        data = self._whole.stacked([block for block in blocks if block.is_data])
        lines = common_null_basis(structure, data)
        least = max(1e-6, 1e3 * self._inner_error) * self._penalty_sizes @ np.abs(lines)
        return bool(np.any(np.abs(self._penalty.slope @ lines) > least))

    @property
    def _same(self) -> float:
        return max(_SAME, 100 * self._inner_error)

    def _end(self, lower: bool) -> float:
        model, lam = self._model, self._solution.lam
        rises, falls = self._penalty_sizes[: model.p], np.abs(self._loss.slope[: model.p])
        natural = (falls.max() or self._loss_sizes.max()) / (rises.max() or 1.0) or 1.0
        guess, tried = lam if 0 < lam < math.inf else natural, False
        for _ in range(6):
            end = self._ratio(guess, lower)
            if end == math.inf and not lower and not tried and guess < natural:
                guess, tried = natural, True  # the loss's rounding may have hidden the way down
            elif end in (0, math.inf) or 1 / _WELL_POSED <= end / guess <= _WELL_POSED:
                return end
            else:
                guess = end
        raise NotConvergedError(
            "The range of lam at this fit could not be established: it is lost in the rounding of "
            "the gradient. The fits themselves do not depend on it."
        )

    def _ratio(self, guess: float, lower: bool) -> float:
        """Return the ratio of the two slopes along the best direction.

        If the fit's own error leaves no λ valid, a direction gains in one slope and costs nothing
        in the other. A gain that small is not believed, and the errors are widened.
        """
        sign = 1.0 if lower else -1.0
        for relative in _SLOPE_ERRORS:
            last, relative = relative == _SLOPE_ERRORS[-1], max(relative, self._inner_error)
            blur = self._blur + self._gradient * relative * (relative > _SLOPE_ERRORS[0])
            try:
                program = self._program(guess, lower, relative, blur)
                saddle = programs.solve(program, self._run, "The range of lam")
            except NotConvergedError:
                if last:
                    raise
                continue
            d = saddle.x.high[: len(self._whole.linear)]
            fall, rise = -sign * self._loss.along(d), sign * self._penalty.along(d)
            unresolved = max(1e-18, 30 * saddle.accuracy) * self._whole.scale
            moved = np.abs(self._data.matrix @ d[: self._outer])
            no_fall = fall <= unresolved + 4 * blur @ moved
            no_rise = guess * (rise - 4 * relative * self._penalty_sizes @ np.abs(d)) <= unresolved
            doubtful = no_rise and abs(fall) < 10 * _SLOPE_ERRORS[-1] * self._gradient @ moved
            if last or not (doubtful and lower and not no_fall):
                break
        if lower:
            return 0.0 if no_fall else math.inf if no_rise else fall / rise
        return math.inf if no_rise else 0.0 if no_fall else fall / rise

    def _program(self, guess: float, lower: bool, relative: float, blur: Array) -> Program:
        """x holds d, then the height of each kink, then t."""
        from scipy import sparse

        whole, scale, parts = self._whole, self._whole.scale, (self._loss, self._penalty)
        size, counts = len(whole.linear), [sum(len(b.centre.high) for b in p.kinks) for p in parts]
        total = size + sum(counts) + 1
        # An entry's unit makes one of the slopes about as large as the objective.
        sizes = guess * self._penalty_sizes
        sizes[self._outer :] += self._loss_sizes[self._outer :]
        units = np.divide(scale, sizes, out=np.full(size, np.inf), where=sizes > 0)
        units[: self._outer] = np.minimum(units, whole.units)[: self._outer]
        units[np.isinf(units)] = units[: self._model.p].max()
        units = np.concatenate([units, np.full(total - size, scale)])
        blocks, slopes, place = list(self._constraints), np.zeros((2, total)), size
        for slope, part, factor in zip(slopes, parts, (1.0, guess), strict=True):
            slope[:size], slope[-1] = factor * part.slope, -1.0
            for kink in part.kinks:
                count, box = len(kink.centre.high), kink.function
                assert isinstance(box, Box)
                between = sparse.csc_array((count, place - kink.map.matrix.shape[1]))
                for limit in (box.left, box.right):
                    rows = _scaled_rows(kink, factor * limit, [between, -sparse.eye_array(count)])
                    blocks.append(rows)
                slope[place : place + count], place = 1.0, place + count
        blocks.append(block_of(slopes, AT_MOST_ZERO, -scale * np.array([lower, not lower], float)))

        # Both slopes are uncertain, and a direction pays for what it could gain from that.
        errors = guess * relative * self._penalty_sizes + 16 * EPS * np.abs(self._loss.slope)
        by_column, p = blur @ abs(self._data.matrix), self._model.p
        felt = np.any(by_column[:p] > _UNFELT * guess * self._penalty_sizes[:p])
        if felt and self._data.matrix.size <= _LARGEST_BLURRED:
            box = Box(-blur - TINY, blur + TINY).spread(len(blur))
            blocks.append(Block(self._data, Twofold(0 * blur), box, is_data=True))
        else:
            errors[: self._outer] += by_column
        unsure = errors > 0
        identity = sparse.eye_array(size, format="csr")[unsure]
        blocks.append(block_of(identity, Box(-errors[unsure], errors[unsure])))
        blocks = [block for block in blocks if block.centre.high.size]
        return Program(
            tuple(blocks),
            np.eye(1, total, total - 1)[0],
            0.0,
            Twofold(0 * units),
            units,
            scale,
            self._outer,
        )


def _scaled_rows(kink: Block, factors: Array, beside: list[Matrix]) -> Block:
    from scipy import sparse

    rows = times(sparse.csc_array(kink.map.matrix), factors[:, None])
    return block_of(side_by_side([rows, *beside]), AT_MOST_ZERO)._replace(is_data=kink.is_data)


def _sizes(part: Tangent, outer: int) -> Array:
    """Return for each entry of d the sum of the sizes of the terms in a slope."""
    sizes = np.abs(part.slope)
    prices = sizes[outer:].max(initial=0.0)  # the multipliers of inner constraints are this large
    weighted = [(block, np.abs(u)) for block, u in part.gradients]
    weighted += [(block, np.abs(np.array(block.function[:2])).max(axis=0)) for block in part.kinks]
    weighted += [(block, np.full(len(block.centre.high), prices)) for block in part.constraints]
    for block, weights in weighted:
        width = min(block.map.matrix.shape[1], outer)
        sizes[:width] += (weights @ abs(block.map.matrix))[:width]
    return sizes
