"""From the data's units to the solvers' coordinates, and back."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array, Values, is_sparse
from penopt.constraints import Bounds, constraint_terms
from penopt.designs.design import Design
from penopt.designs.standardizing import standardized
from penopt.linalg.leastsquares import least_squares
from penopt.losses import Loss
from penopt.model.data import Data
from penopt.model.model import Model
from penopt.model.records import Solution
from penopt.penalties.base import Penalty
from penopt.penalties.combined import Composed
from penopt.penalties.elastic_net import L1L2


class Coordinates:
    """Builds the model of some data, and maps its solutions to the data's units and back."""

    def __init__(
        self,
        data: Data,
        loss: Loss,
        penalty: Penalty,
        constraints: tuple[Any, ...],
        intercept: bool,
        standardize: bool,
    ) -> None:
        self._data, X, y = data, data.X, data.y
        shares: Values = 1 / data.n
        if data.weights is not None:
            shares = data.weights / data.weights.sum()
            if not shares.all():
                X, y, shares = X[shares > 0], y[shares > 0], shares[shares > 0]
        self.scale: Array | None = None
        self.deviations: Array | None = None
        if standardize:
            design, self.deviations = standardized(X, shares, intercept)
            self.scale = self.deviations
            if not self.deviations.all():
                self.scale = np.where(self.deviations > 0, self.deviations, 1.0)
                penalty = _blind_to(penalty, self.deviations == 0, design, bool(constraints))
        else:
            design = Design.build(X, shares, intercept)
        self.y_centre = 0.0
        if intercept and loss.of_residuals:
            first, y = y[0], y - y[0]  # exact for a huge mean and for a constant y
            centre = loss.best_constant(y, shares)
            y, self.y_centre = y - centre, first + centre
        terms = constraint_terms(constraints, data.p, self.scale)
        self.model = Model(design, y, loss, penalty, terms, intercept)
        self._limits = constraint_terms(constraints, data.p, None)[-1:] if standardize else []

    def to_data(self, solution: Solution) -> tuple[Array, Values]:
        """Return the coefficients and the intercept in the data's units."""
        if solution.refined and solution.lam == 0 and (exact := self._uncentred_fit()) is not None:
            return exact[1:], exact[0]
        intercept = 0.0
        if self.model.intercept:
            means = None if solution.point is None else solution.point.offset
            if means is None:
                means = solution.coef @ self.model.design.means
            intercept = self.y_centre - means + solution.intercept
        coef = solution.coef + 0.0  # a copy, with no negative zeros
        if self.scale is not None:
            coef /= self.scale
        for atom, matrix in self._limits:
            if matrix is None and isinstance(atom, Bounds):  # undo the rounding of the division
                for limit in (atom.lower, atom.upper):
                    coef = np.where(solution.coef == limit * self.scale, limit, coef)
        return coef, intercept

    def _uncentred_fit(self) -> Array | None:
        """Refit a small unique least-squares solution, since centring costs it digits."""
        data, model = self._data, self.model
        plain = model.intercept and model.loss.quadratic and data.weights is None
        if (
            not plain
            or not model.y.any()
            or is_sparse(data.X)
            or data.X.size > 20_000
            or data.p >= data.n
        ):
            return None
        exact = least_squares(np.column_stack([np.ones(data.n), data.X]), data.y)
        return exact.coef if exact.rank > data.p else None

    def from_data(self, coef: Array, intercept: float) -> Solution:
        scaled = coef if self.scale is None else coef * self.scale
        if not self.model.intercept:
            return Solution(scaled, intercept)
        return Solution(scaled, intercept - self.y_centre + scaled @ self.model.design.means)


def _blind_to(penalty: Penalty, constant: Array, design: Design, constrained: bool) -> Penalty:
    """Hide constant columns from Ω: their standard deviation, and so their s∘β, is 0."""
    from scipy import sparse

    weights = penalty.l1_l2()
    idle = not constrained and not design.root_mean_squares[constant].any()
    if idle and (weights is not None or not penalty.convex or penalty.provides("restrict")):
        return penalty  # it holds such coefficients at 0 anyway
    if weights is not None:
        return L1L2(weights[0] * ~constant, weights[1] * ~constant)
    return Composed(penalty, sparse.diags_array(1.0 - constant, format="csr"))
