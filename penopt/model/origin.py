"""The user's own numbers behind a model, and the way between them and the solvers'."""

from dataclasses import dataclass

import numpy as np

from penopt.base.arrays import Array, Matrix, Values
from penopt.base.immutable import cached
from penopt.designs.design import Design
from penopt.linalg.twofold import Twofold, product
from penopt.model.records import Solution, Stored


@dataclass(frozen=True)
class Origin:
    """X and y as they were given, of which the model holds (X − means) / scale and y − y_centre.

    ``limits`` are the bounds on single coefficients, in the data's units. The model's coefficients
    are measured from any ``prior``. Its loss adds ``held`` to the predictions by itself.
    """

    X: Matrix
    y: Array
    design: Design
    intercept: bool
    scale: Array | None = None
    y_centre: Values = 0.0
    limits: tuple[Values, ...] = ()
    prior: Array | None = None
    offset: Array | None = None
    held: Array | None = None

    @cached
    def known(self) -> Twofold:
        """What the offset and the prior add to the predictions, less what the loss adds."""
        total = Twofold(np.zeros(len(self.y)) if self.offset is None else self.offset)
        if self.prior is not None:
            priors = self.prior.reshape(self.design.responses, -1)
            total += Twofold.joined([product(self.X, Twofold(own)) for own in priors])
        return total if self.held is None else total - self.held

    def to_data(self, solution: Solution) -> Stored:
        """Return the coefficients and the intercept in the data's units."""
        if solution.stored is not None:
            return solution.stored
        design = self.design
        intercept = design.intercepts(solution.intercept if self.intercept else 0.0)
        if self.intercept:
            means = None if solution.point is None else solution.point.offset
            if means is None:
                means = design.mean_predictions(solution.coef)
            intercept = self.y_centre - means + intercept
            if design.contrasts:
                intercept = intercept - intercept.mean(axis=-1, keepdims=True)
        return Stored(self.unscaled(solution.coef), intercept)

    def unscaled(self, scaled: Array) -> Array:
        coef = scaled + 0.0  # a copy, with no negative zeros
        if self.scale is not None:
            coef /= self.scale
        if self.prior is not None:
            coef += self.prior
        for limit in self.limits:  # undo the rounding of both
            scale = 1.0 if self.scale is None else self.scale
            centre = 0.0 if self.prior is None else self.prior * scale
            coef = np.where(scaled == limit * scale - centre, limit, coef)
        return coef

    def from_data(self, coef: Array, intercept: Values) -> Solution:
        scaled, stored = coef if self.prior is None else coef - self.prior, Stored(coef, intercept)
        scaled = scaled if self.scale is None else scaled * self.scale
        if self.intercept:
            intercept = intercept - self.y_centre + self.design.mean_predictions(scaled)
            intercept = intercept[:-1] - intercept[-1] if self.design.contrasts else intercept
        return Solution(scaled, intercept if self.intercept else 0.0, stored=stored)
