"""Columns of the user's own X, applied in twice the working precision."""

from dataclasses import replace

import numpy as np

from penopt.base.arrays import Array, Values, dense, side_by_side
from penopt.base.immutable import cached
from penopt.designs.responses import Responses, require_small
from penopt.linalg.maps import LinearMap, entries, entrywise, per_entry
from penopt.linalg.twofold import Twofold, product
from penopt.model.origin import Origin
from penopt.model.records import Solution, Stored


def columns_of(origin: Origin, index: Array | None = None) -> "Columns":
    if not origin.design.has_matrix:
        return _OperatorColumns(origin)
    return (Columns if origin.design.responses == 1 else _ResponseColumns)(origin, index)


class Columns:
    """Some columns of X, then the intercept's, as a map from x = (scale∘β, level) to predictions.

    A column far from zero is shifted by one of its entries, which is exact. The level is the
    intercept of the shifted columns. Where there is a prior, β is measured from it.
    """

    def __init__(self, origin: Origin, index: Array | None = None) -> None:
        self._origin, self.index = origin, slice(None) if index is None else index
        X = origin.X if index is None else origin.X[:, index]
        self._shift = np.zeros(X.shape[1])
        if origin.intercept:
            low, high = (dense(ends).ravel() for ends in (X.min(axis=0), X.max(axis=0)))
            near = np.where(low > 0, low, np.minimum(high, 0.0))
            self._shift = near * (high - low <= np.abs(near))  # by Sterbenz's lemma
            X = entrywise(X, entries(X) - per_entry(X, self._shift)) if near.any() else X
            X = side_by_side([X, np.ones((X.shape[0], 1))])
        self.map, self._scale = LinearMap(X), 1.0 + 0 * self._shift
        if origin.scale is not None:
            self._scale = origin.scale[self.index]
            divisors = np.append(self._scale, [1.0] * origin.intercept)
            scaled = Twofold(entries(X)) / per_entry(X, divisors)
            self.map = LinearMap(entrywise(X, scaled.high), entrywise(X, scaled.low))

    def predictions(self, x: Twofold) -> Twofold:
        return self.map.times(x)

    def point(self, stored: Stored) -> Twofold:
        """Return the x of a user's coefficients, which must be zero on the other columns."""
        coef, prior = Twofold(stored.coef[self.index]), self._origin.prior
        return self._point(coef if prior is None else coef - prior[self.index], stored.intercept)

    def stored(self, solution: Solution) -> Stored:
        """Round a solution to the data's units, with an intercept in which nothing cancels."""
        origin = self._origin
        level = Twofold(np.atleast_1d(origin.y_centre)) + origin.design.intercepts(
            solution.intercept
        )
        return self._with_mean(origin.unscaled(solution.coef), level)

    def rounded(self, x: Twofold, scaled: Array) -> Stored:
        """Return the coefficients ``scaled``, with the intercept that keeps x's mean prediction."""
        origin, own = self._origin, x[: len(scaled)]
        coef, exact = origin.unscaled(scaled), own / self._scale
        at_limit = np.any([coef == limit for limit in origin.limits], axis=0)
        exact += 0.0 if origin.prior is None else origin.prior
        coef = np.where((scaled == own.high) & ~at_limit, exact.high + 0.0, coef)
        return self._with_mean(coef, self._mean_prediction(x) if origin.intercept else x)

    def _point(self, coef: Twofold, intercept: Values) -> Twofold:
        level = product(self._shift[None], coef) + intercept
        return Twofold.joined([coef * self._scale, level[: self._origin.intercept]])

    def _with_mean(self, coef: Array, mean: Twofold) -> Stored:
        design = self._origin.design
        if not self._origin.intercept:
            return Stored(coef, design.intercepts(0.0))
        rest = mean - self._mean_prediction(self.point(Stored(coef, 0.0)))
        return Stored(coef, design.as_level((rest - rest.high.mean() * design.contrasts).high))

    def _mean_prediction(self, x: Twofold) -> Twofold:
        return product(self._means.high[None], x) + self._means.low @ x.high

    @cached
    def _means(self) -> Twofold:
        shares = self._origin.design.shares + np.zeros(self._origin.design.n)
        totals = self.map.transposed().times(Twofold(shares))
        # The shares sum to 1 only to rounding, and the last column shows by how much.
        return totals - totals * (totals[-1] - 1.0).high


class _OperatorColumns(Columns):
    """All columns of an operator, whose products have the working precision only."""

    def __init__(self, origin: Origin) -> None:
        self._origin, self.index = origin, slice(None)

    def predictions(self, x: Twofold) -> Twofold:
        return Twofold(self._origin.X @ x.high[:-1]) + x.high[-1]

    def stored(self, solution: Solution) -> Stored:
        return self._origin.to_data(solution)

    def _point(self, coef: Twofold, intercept: Values) -> Twofold:
        return Twofold.joined([coef, Twofold(np.array([intercept]))])


class _ResponseColumns(Columns):
    """The same for several responses. With contrasts, levels are measured from the last one."""

    def __init__(self, origin: Origin, index: Array | None = None) -> None:
        assert isinstance(design := origin.design, Responses)
        self._origin, self.index = origin, slice(None) if index is None else index
        self._design = design
        response, column = design.locate(self.index)
        used, column = np.unique(column, return_inverse=True)
        self._one = Columns(replace(origin, design=design.base, prior=None), used)
        self._scale, width = self._one._scale[column], len(used) + origin.intercept
        levels = np.arange(design.levels * origin.intercept) * width + len(used)
        self._places, self._shape = (
            np.r_[response * width + column, levels],
            (design.responses, width),
        )

    @cached
    def map(self) -> LinearMap:  # type: ignore[override]
        """Only methods that factor a matrix ask for this."""
        design, (matrix, rest) = self._design, self._one.map
        require_small(matrix.size * design.responses * (1 + design.contrasts))
        whole = (None if part is None else design.blocks(part) for part in (matrix, rest))
        return LinearMap(*(None if part is None else part[:, self._places] for part in whole))

    def predictions(self, x: Twofold) -> Twofold:
        each = [self._one.predictions(own) for own in self._by_response(x)]
        return Twofold.joined([own - each[-1] for own in each] if self._design.contrasts else each)

    def _point(self, coef: Twofold, intercept: Values) -> Twofold:
        (responses, width), free = self._shape, self._origin.intercept
        parts = zip(self._by_response(coef), intercept + np.zeros(responses), strict=True)
        x = Twofold.joined([self._one._point(own[: width - free], level) for own, level in parts])
        last = x[-1:] * (self._origin.design.contrasts * (self._places % width >= width - free))
        return x[self._places] - last

    def _mean_prediction(self, x: Twofold) -> Twofold:
        return Twofold.joined([self._one._mean_prediction(own) for own in self._by_response(x)])

    def _by_response(self, x: Twofold) -> list[Twofold]:
        table = np.zeros((2, self._shape[0] * self._shape[1]))
        table[:, self._places[: len(x.high)]] = x.high, x.low
        return [Twofold(*own) for own in table.reshape(2, *self._shape).swapaxes(0, 1)]
