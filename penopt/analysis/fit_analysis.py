"""What a `Fit` learns from its face, in the data's units."""

from collections.abc import Callable

import numpy as np

from penopt.analysis.fit_face import FitFace
from penopt.analysis.sensitivity import Sensitivity
from penopt.base.arrays import Array
from penopt.base.errors import InputError
from penopt.base.immutable import cached
from penopt.model.coordinates import Coordinates
from penopt.model.records import Solution
from penopt.results.fit import Fit


def require_convex(coordinates: Coordinates) -> None:
    if not (penalty := coordinates.whole.penalty).convex:
        raise InputError(
            f"{penalty!r} is not convex, so its fits jump as y or lam moves, and their derivatives "
            "do not measure how closely they follow the data. Use cross_validate()."
        )


def require_rows(coordinates: Coordinates) -> None:
    if coordinates.whole.data.is_compressed:
        raise InputError("This needs the rows of X, which a compressed problem no longer has.")


class FitAnalysis:
    """Answers for one fit. ``unpenalized`` solves at λ = 0, and ``solution`` recalls the fit's."""

    def __init__(
        self,
        coordinates: Coordinates,
        unpenalized: Callable[[Coordinates], Fit],
        solution: Callable[[Fit], Solution],
        fit: Fit,
    ) -> None:
        require_convex(coordinates)
        coordinates.whole.data.require_unchanged()
        self._coordinates, self._unpenalized = coordinates, unpenalized
        self._solution = solution(fit)

    @cached
    def sensitivity(self) -> Sensitivity:
        return Sensitivity(self._coordinates.model, self._solution)

    def dcoef_dlam(self) -> Array:
        if not self.sensitivity.is_regular:
            raise InputError(
                "The coefficients have no derivative in lam, because the columns in use are "
                "dependent and other coefficients fit as well. Drop the duplicates "
                "(penopt.collinearity finds them), or add a ridge term."
            )
        scale = self._coordinates.scale
        return self._coordinates.widened(
            self.sensitivity.velocity / (1 if scale is None else scale)
        )

    def leverage(self) -> Array:
        require_rows(self._coordinates)
        data = self._coordinates.whole.data
        rows = slice(None) if data.weights is None else data.weights > 0
        leverage = np.zeros((data.n, data.responses))
        leverage[rows] = self.sensitivity.leverage.reshape(data.responses, -1).T
        return leverage.reshape(data.y.shape)

    def refit(self) -> Fit:
        own, whole = self._coordinates, self._coordinates.whole
        face = FitFace(own.model, self._solution.coef, self._solution.lam)
        if own.owners is not None or whole.data.responses > 1:  # users cannot state such a face
            return self._unpenalized(own.within(face.terms()))
        constraints = (*whole.constraints, *face.constraints(own))
        return self._unpenalized(Coordinates(whole._replace(constraints=constraints)))
