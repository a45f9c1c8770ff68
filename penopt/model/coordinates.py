"""From the data's units to the solvers' coordinates, and back."""

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.constraints import constraint_terms
from penopt.designs.design import Design
from penopt.designs.standardizing import standardized
from penopt.model import user_functions
from penopt.model.elimination import eliminated
from penopt.model.model import Model
from penopt.model.origin import Origin
from penopt.model.records import Solution, Stored
from penopt.model.statement import Statement
from penopt.penalties.base import Penalty
from penopt.penalties.combined import Composed
from penopt.penalties.elastic_net import L1L2


class Coordinates:
    """Builds the model of some data, and maps its solutions to the data's units and back.

    With ``eliminate``, the model and ``statement`` may lack columns that are held at 0; ``kept``
    then lists the others. ``whole``, `to_data`, `from_data` and ``deviations`` have all columns.
    """

    def __init__(self, whole: Statement, eliminate: bool = True) -> None:
        reduced = eliminated(whole) if eliminate and whole.constraints else None
        self.kept: Array | None
        self.statement, self.kept = reduced or (whole, None)
        self.whole = whole
        data, loss, penalty, constraints, intercept, standardize = self.statement
        X, y = data.X, data.y
        shares: Values = 1 / data.n
        rows: Array | slice = slice(None)
        if data.weights is not None:
            shares = data.weights / data.weights.sum()
            if not shares.all():
                rows = shares > 0
                X, y, shares = X[rows], y[rows], shares[rows]
        self.scale: Array | None = None
        self.deviations: Array | None = None
        if standardize:
            design, self.deviations = standardized(X, shares, intercept)
            self.scale = self.deviations
            if not self.deviations.all():
                self.scale = np.where(self.deviations > 0, self.deviations, 1.0)
                penalty = _blind_to(penalty, self.deviations == 0, design, bool(constraints))
            if self.kept is not None:
                self.deviations = standardized(whole.data.X[rows], shares, intercept)[1]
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

    def to_data(self, solution: Solution) -> Stored:
        """Return the coefficients of all columns and the intercept, in the data's units."""
        stored = self.model.origin.to_data(solution)
        return stored if self.kept is None else Stored(self.widened(stored.coef), stored.intercept)

    def from_data(self, coef: Array, intercept: float) -> Solution:
        return self.model.origin.from_data(self.narrowed(coef), intercept)

    def widened(self, coef: Array) -> Array:
        """Put zeros in for the columns that the model lacks."""
        if self.kept is None:
            return coef
        whole = np.zeros((*coef.shape[:-1], self.whole.data.p))
        whole[..., self.kept] = coef
        return whole

    def narrowed(self, coef: Array) -> Array:
        return coef if self.kept is None else coef[self.kept]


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
