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
from penopt.model.statement import Statement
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
    """Answers for one fit, whose multiplier is ``lam``. ``unpenalized`` solves at λ = 0."""

    def __init__(
        self,
        coordinates: Coordinates,
        unpenalized: Callable[[Statement], Fit],
        lam: float,
        fit: Fit,
    ) -> None:
        require_convex(coordinates)
        coordinates.whole.data.require_unchanged()
        self._coordinates, self._unpenalized = coordinates, unpenalized
        self._solution = coordinates.from_data(fit.coef, fit.intercept).changed(lam=lam)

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
        moved, origin = (
            self._coordinates.to_data(Solution(share * self.sensitivity.velocity)).coef
            for share in (1.0, 0.0)
        )
        return moved - origin

    def leverage(self) -> Array:
        require_rows(self._coordinates)
        data = self._coordinates.whole.data
        leverage = np.zeros(data.n)
        leverage[slice(None) if data.weights is None else data.weights > 0] = (
            self.sensitivity.leverage
        )
        return leverage

    def refit(self) -> Fit:
        whole = self._coordinates.whole
        face = FitFace(self._coordinates.model, self._solution.coef, self._solution.lam)
        constraints = (*whole.constraints, *face.constraints(self._coordinates))
        return self._unpenalized(whole._replace(constraints=constraints))
