"""From the data's units to the solvers' coordinates, and back."""

import copy
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, Values, is_sparse, times
from penopt.base.errors import InputError
from penopt.base.immutable import cached
from penopt.constraints import Bounds, constraint_terms, for_responses, shifted_term
from penopt.designs.design import Design
from penopt.designs.products import Products
from penopt.designs.responses import Responses
from penopt.designs.standardizing import standardized
from penopt.linalg.operators import Operator
from penopt.model import compilation
from penopt.model.elimination import eliminated
from penopt.model.model import Model
from penopt.model.origin import Origin
from penopt.model.records import Solution, Stored
from penopt.model.response import centred_response
from penopt.model.statement import Statement
from penopt.penalties.around import Around, with_scaled_priors
from penopt.penalties.base import Penalty, Term
from penopt.penalties.combined import Composed
from penopt.penalties.elastic_net import L1L2
from penopt.penalties.matrices import flattened


class Coordinates:
    """Builds the model of some data, and maps its solutions to the data's units and back.

    With ``eliminate``, the model and ``statement`` may lack columns that are held at 0; ``kept``
    then lists the others. ``whole``, `to_data`, `from_data` and ``deviations`` have all columns.
    With ``compiles``, expressions become native terms. Their inner variables are then among the
    model's coefficients, whose ``owners`` say to which column each adds.
    """

    def __init__(self, whole: Statement, eliminate: bool = True, compiles: bool = True) -> None:
        reduced = eliminated(whole) if eliminate and whole.constraints else None
        self.kept: Array | None
        self.statement, self.kept = reduced or (whole, None)
        self.whole, self.owners, self.obstacle = whole, None, ""
        data, loss, penalty, constraints, intercept, standardize = self.statement
        X, y, weights, offset, responses = data.X, data.y, data.weights, data.offset, data.responses
        shares: Values = 1 / data.n
        rows: Array | slice = slice(None)
        if weights is not None:
            shares = weights / weights.sum()
            if not shares.all():
                rows = shares > 0
                X, y, shares, weights = X[rows], y[rows], shares[rows], weights[rows]
                loss, offset = loss.on_rows(rows), None if offset is None else offset[rows]
        loss, y = loss.bind(y, weights, responses)
        X, base, self.deviations = _designed(X, shares, intercept, standardize, loss.references)
        if not base.has_matrix and (responses > 1 or loss.coupled):
            raise InputError("A large operator takes one response, and no multinomial or Cox loss.")
        design = base if responses == 1 else Responses(base, responses, loss.coupled)
        penalty, prior = flattened(penalty, data.p, responses), None
        if responses > 1:
            constraints = for_responses(constraints, data.p, responses)
        shifts = not any(map(callable, constraints))
        if shifts and isinstance(penalty, Around) and penalty.built_in:
            prior, penalty = penalty.prior, penalty.inner
        self.scale: Array | None = None
        if self.deviations is not None:
            self.scale = deviations = np.tile(self.deviations, responses)
            if not deviations.all():
                self.scale = np.where(deviations > 0, deviations, 1.0)
            penalty = penalty if penalty.plain else with_scaled_priors(penalty, deviations)
            if not deviations.all():
                penalty = _blind_to(penalty, deviations == 0, design, bool(constraints))
            if self.kept is not None:
                self.deviations = standardized(whole.data.X[rows], shares, intercept)[1]
        self.is_compiled = compiles and not (penalty.built_in and shifts)
        if self.is_compiled:
            penalty, constraints, self.owners, self.obstacle = compilation.compiled(
                penalty, constraints, design.p, self.scale, lifts=responses == 1 and base.has_matrix
            )
        elif not (penalty.built_in and shifts):
            penalty, constraints, *_ = compilation.literal(
                penalty, constraints, data.p * responses, self.scale
            )
        if self.owners is not None:
            X = times(X[:, self.owners], self.owners >= 0)
            design = Design.build(X, shares, intercept)
            if self.scale is not None:
                self.scale = np.where(self.owners < 0, 1.0, self.scale[self.owners])
                design = design.divided(self.scale)
        elif shifts and prior is None and isinstance(penalty, Around) and penalty.built_in:
            prior = penalty.prior / (1.0 if self.scale is None else self.scale)
            penalty = penalty.inner
        self.model = self._model(X, y, design, loss, penalty, constraints, offset, prior)

    def _model(
        self, X: Matrix, y: Array, design: Design, loss: Any, penalty: Penalty,
        constraints: tuple[Any, ...], offset: Array | None, prior: Array | None,
    ) -> Model:  # fmt: skip
        intercept, scale, terms = self.statement.intercept, self.scale, []
        limits: tuple[Values, ...] = ()
        if constraints:
            terms = constraint_terms(constraints, design.p, scale)
            if (scale is not None or prior is not None) and terms[-1].matrix is None:
                box = constraint_terms(constraints, design.p, None)[-1].atom
                limits = (box.lower, box.upper) if isinstance(box, Bounds) else ()
        centre = prior if prior is None or scale is None else prior * scale
        if centre is not None:
            terms = [shifted_term(term, centre) for term in terms]
        response = centred_response(design, y, loss, intercept, offset, centre)
        origin = Origin(
            X, y, design, intercept, scale, response.level, limits, prior, response.offset,
            response.held,
        )  # fmt: skip
        model = Model(design, response.y, response.loss, penalty, terms, intercept, origin)
        model.offset_size = response.size
        return model

    @cached
    def literal(self) -> "Coordinates":
        """The same problem with the user's own expressions."""
        return Coordinates(self.whole, compiles=False) if self.is_compiled else self

    @property
    def sums(self) -> Matrix | None:
        """The map from the model's coefficients to the user's, if it has inner variables."""
        return None if self.owners is None else compilation.summing(self.owners, self.whole.data.p)

    def within(self, terms: list[Term]) -> "Coordinates":
        """Return the problem with further constraints. Their bounds come last, in the model."""
        narrower, kept = copy.copy(self), list(self.model.constraints)
        if kept and kept[-1].matrix is None and isinstance(own := kept[-1].atom, Bounds):
            box = terms[-1].atom
            both = Bounds(np.maximum(own.lower, box.lower), np.minimum(own.upper, box.upper))
            kept, terms = kept[:-1], [*terms[:-1], Term(both)]
        narrower.model = self.model.replaced(constraints=[*kept, *terms])
        return narrower

    def to_data(self, solution: Solution) -> Stored:
        """Return the coefficients of all columns and the intercept, in the data's units."""
        coef, intercept = self.model.origin.to_data(solution)
        return Stored(self.widened(coef), intercept)

    def from_data(self, coef: Array, intercept: Values) -> Solution:
        return self.model.origin.from_data(self.narrowed(coef), intercept)

    def widened(self, coef: Array) -> Array:
        """Return the model's coefficients, or a stack of them, in the shape that users see."""
        p, responses = self.whole.data.p, self.whole.data.responses
        if responses > 1:
            return coef.reshape(*coef.shape[:-1], responses, p).swapaxes(-1, -2)
        if (sums := self.sums) is not None:
            return (sums @ coef.T).T
        if self.kept is None:
            return coef
        whole = np.zeros((*coef.shape[:-1], p))
        whole[..., self.kept] = coef
        return whole

    def narrowed(self, coef: Array) -> Array:
        assert self.owners is None
        return coef.ravel(order="F") if self.kept is None else coef[self.kept]


def _designed(
    X: Matrix, shares: Values, intercept: bool, standardize: bool, references: Array | None
) -> tuple[Matrix, Design, Array | None]:
    """Return X, its design and its deviations. A loss may see only differences of some rows."""
    deviations = None
    if isinstance(X, Operator):
        if standardize:
            raise InputError(
                "The columns of a large operator are not known. Leave standardize out."
            )
        return X, Products(X, shares, implicit=intercept), None
    if standardize:
        design, deviations = standardized(X, shares, intercept)
    if references is not None:
        bases = X[references]
        X = (X - bases).tocsc() if is_sparse(X) else np.subtract(X, bases, out=bases)
        design = Design(X, shares)
        if deviations is not None:
            design = design.divided(np.where(deviations > 0, deviations, 1.0))
    elif not standardize:
        design = Design.build(X, shares, intercept)
    return X, design, deviations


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
