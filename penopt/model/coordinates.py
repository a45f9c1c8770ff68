"""From the data's units to the solvers' coordinates, and back."""

from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.constraints import constraint_terms
from penopt.designs.design import Design
from penopt.designs.standardizing import standardized
from penopt.losses import Loss
from penopt.model import user_functions
from penopt.model.data import Data
from penopt.model.model import Model
from penopt.model.origin import Origin
from penopt.penalties.base import Penalty
from penopt.penalties.combined import Composed
from penopt.penalties.elastic_net import L1L2


class Statement(NamedTuple):
    """A problem as the user stated it."""

    data: Data
    loss: Loss
    penalty: Penalty
    constraints: tuple[Any, ...]
    intercept: bool
    standardize: bool


class Coordinates:
    """Builds the model of some data, and maps its solutions to the data's units and back."""

    def __init__(self, statement: Statement) -> None:
        data, loss, penalty, constraints, intercept, standardize = self.statement = statement
        X, y = data.X, data.y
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
        y_centre, centred = 0.0, y
        if intercept and loss.of_residuals:
            # Taking off the most central entry is exact for a huge mean and for a constant y.
            central = y[np.abs(y - loss.best_constant(y, shares)).argmin()]
            rest = loss.best_constant(centred := y - central, shares)
            centred, y_centre = centred - rest, central + rest
        if not penalty.built_in or any(map(callable, constraints)):
            penalty, constraints = user_functions.joined(penalty, constraints, data.p, self.scale)
        terms = constraint_terms(constraints, data.p, self.scale) if constraints else []
        limits: tuple[Values, ...] = ()
        if standardize and terms and terms[-1].matrix is None:
            box = constraint_terms(constraints, data.p, None)[-1].atom
            limits = box.lower, box.upper
        origin = Origin(X, y, design, intercept, self.scale, y_centre, limits)
        self.model = Model(design, centred, loss, penalty, terms, intercept, origin)
        self.to_data, self.from_data = origin.to_data, origin.from_data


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
