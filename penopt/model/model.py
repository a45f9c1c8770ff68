"""The problem in the solvers' coordinates.

The coefficients are b = s∘β and act on centred columns. With the squared loss, centring y too
removes the intercept; other losses keep it as a variable.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np

from penopt.base.arrays import EPS, Array, Values, dense, largest, weighted_squares
from penopt.base.coupling import bent
from penopt.base.immutable import cached
from penopt.base.tolerances import NEARLY_EXACT
from penopt.constraints import Bounds
from penopt.designs.design import LARGEST_EXPLICIT, Design
from penopt.linalg.operators import Operator
from penopt.losses import Loss
from penopt.model.origin import Origin
from penopt.model.pieces import Piece, pooled
from penopt.model.records import Point, Solution
from penopt.penalties.base import Penalty, Term
from penopt.penalties.separable import PiecewiseSum

_LARGEST_GRAM = 6000
_LARGEST_DENSIFIED = 20_000  # entries of a term's matrix; sparse arithmetic has its overhead
_OUTLYING = 100.0  # times the median size of y; a robust loss takes no scale from beyond it

Value = TypeVar("Value")


class Model:
    """Minimize L(y, intercept + Z·b) + λ·Ω(b) subject to the constraint terms."""

    def __init__(
        self,
        design: Design,
        y: Array,
        loss: Loss,
        penalty: Penalty,
        constraints: list[Term],
        intercept: bool,
        origin: Origin | None = None,
    ) -> None:
        self.design, self.y, self.loss, self.penalty = design, y, loss, penalty
        self.constraints, self.intercept = constraints, intercept
        self.n, self.p = design.n, design.p
        self.weights = loss.total_weight * design.shares
        self.free_intercept = intercept and not loss.quadratic
        self.levels = design.levels * intercept  # the number of intercepts
        self.offset_size = 0.0  # of the terms of the known part of the predictions
        self._derived: dict[Any, Any] = {}
        if origin is not None:
            self.origin = origin

    def derived(self, compute: Callable[..., Value], *arguments: Any, **aids: Any) -> Value:
        """Return compute(model, *arguments, **aids), once. It must not depend on the aids."""
        if (key := (compute, *arguments)) not in self._derived:
            self._derived[key] = compute(self, *arguments, **aids)
        return self._derived[key]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_derived": {}}

    @cached
    def origin(self) -> Origin:
        """The exact data. A model that no user stated is its own origin."""
        matrix, means = self.design.base.explicit()
        design = self.design.like(Design(matrix, self.design.base.shares, means))
        return Origin(matrix, self.y, design, self.intercept)

    def replaced(self, **changes: Any) -> "Model":
        names = ("design", "y", "loss", "penalty", "constraints", "intercept")
        same_data = changes.keys() <= {"loss", "penalty", "constraints"}
        parts = {name: getattr(self, name) for name in names} | changes
        model = Model(**parts, origin=vars(self).get("origin") if same_data else None)
        model.offset_size = self.offset_size
        return model

    def restricted(self, design: Design, index: Array) -> "Model":
        """Return the model of some columns, whose design the caller has gathered."""
        rules = [
            Term(atom.restrict(index)) if matrix is None else Term(atom, matrix[:, index])
            for atom, matrix in self.constraints
        ]
        part = Model(design, self.y, self.loss, self.penalty.restrict(index), rules, self.intercept)
        part.scales, part.least_loss = self.scales, self.least_loss
        part.nearly_exact_loss, part.offset_size = self.nearly_exact_loss, self.offset_size
        part.y_centre, part.standardized = self.y_centre, self.standardized
        return part

    def start(self, lam: float = 0.0) -> Solution:
        return Solution(np.zeros(self.p), self._null_intercept, lam)

    def evaluate(
        self, solution: Solution, columns: Design | None = None, coef: Array | None = None
    ) -> Point:
        """Compute, once, the loss and its gradient from the data.

        The non-zero coefficients may be given apart, as ``coef`` on some gathered ``columns``.
        """
        if solution.point is None:
            if columns is None or coef is None:
                columns, coef = self.design, solution.coef
            null = not np.count_nonzero(coef)
            eta = np.zeros((*coef.shape[:-1], self.n)) if null else columns.predict(coef)
            eta = eta + self.design.constants(solution.intercept) if solution.level else eta
            theta = solution.theta
            if theta is None:
                theta = self.loss.gradient(self.y, eta, self.weights)
            loss = self.loss.value(self.y, eta, self.weights)
            apart = columns is not self.design and self.intercept
            offset = columns.mean_predictions(coef) if apart else None
            gradient = self._correlate(theta, loss, columns, coef)
            solution.point = Point(eta, loss, theta, gradient, offset)
        return solution.point

    def _correlate(self, theta: Array, loss: Values, columns: Design, coef: Array) -> Array:
        """Return Zᵀθ. A stack's residuals combine y and the columns in use, which may be fewer.

        Combining their products instead would cost digits only where the fit is very close.
        """
        if theta.ndim == 2 and self.loss.quadratic and self.design.entries > 1e6:
            used = np.flatnonzero(coef.any(axis=0))
            if 0 < 2 * len(used) < len(coef) and loss.min() > 1e-3 * self.scales.loss:
                basis = np.vstack([columns.take(used).predict(np.eye(len(used))), self.y])
                products = self.design.correlate(self.weights * basis)
                return coef[:, used] @ products[:-1] - products[-1]
        return self.design.correlate(theta)

    def lagrangian_gradient(self, solution: Solution) -> Array:
        """Return the gradient of the loss plus that of the linear constraints."""
        gradient = self.evaluate(solution).gradient
        if solution.multipliers is not None:
            for piece, own in zip(self.pieces, solution.multipliers, strict=True):
                gradient = gradient if piece.matrix is None else gradient + piece.adjoint(own)
        return gradient

    def unblocked(self, gradient: Array) -> Array:
        """Zero the gradient where a bound at 0 stops the coefficient from following it."""
        for bounds, matrix in self.constraints:
            if matrix is None:
                blocked = np.where(gradient > 0, bounds.lower == 0, bounds.upper == 0)
                gradient = np.where(blocked, 0.0, gradient)
        return gradient

    def gradient_size(self, theta: Values) -> Values:
        """Return the bound on |zⱼᵀθ| for a column of unit spread."""
        if not isinstance(theta, np.ndarray):
            return self.loss.total_weight * theta / self.weights
        return np.sqrt(self.loss.total_weight * weighted_squares(theta, 1 / self.weights))

    @cached
    def direct(self) -> bool:
        """Whether one prox and one gradient make a step, so that FISTA applies."""
        if self.constraints or not self.loss.smooth:
            return False
        if self.penalty.provides("prox"):
            whole = not (self.penalty.built_in and self.penalty.provides("terms"))
            return whole or self.penalty.provides("face")
        return not self.penalty.built_in and not self.penalty.provides("terms")

    @cached
    def screenable(self) -> bool:
        """Whether columns can be left out at zero and checked afterwards."""
        if not self.design.has_matrix:
            return False
        weights = self.penalty.l1_l2()
        sparse = weights is None or np.count_nonzero(weights[0])
        linear = all(
            isinstance(atom, Bounds) and (matrix is not None or atom.admits_zero())
            for atom, matrix in self.constraints
        )
        usable = self.penalty.provides("restrict") and self.penalty.provides("prox")
        return bool(sparse) and linear and usable

    @cached
    def ridge_weights(self) -> Values:
        """The weights of an unconstrained ridge that penalizes every column; otherwise None."""
        weights = self.penalty.l1_l2()
        if weights is None or self.constraints or np.count_nonzero(weights[0]):
            return None
        if self.design.responses > 1:
            return None
        return weights[1] if np.all(weights[1]) else None

    @property
    def is_ridge(self) -> bool:
        """Whether this is ridge regression proper, which has a closed form."""
        return self.loss.quadratic and self.ridge_weights is not None

    @cached
    def gram(self) -> Array:
        return self.design.gram(self.weights)

    @property
    def has_gram(self) -> bool:
        """Whether the Gram matrix has been formed already."""
        return "gram" in vars(self)

    @cached
    def correlations(self) -> Array:
        return self.design.correlate(self.weights * self.y)

    @property
    def suits_gram(self) -> bool:
        """Whether the p×p Gram matrix is no burden beside the data."""
        return (
            self.p <= 600
            or self.design.has_matrix
            and (self.p <= _LARGEST_GRAM and self.p**2 <= 3 * self.design.entries)
        )

    @cached
    def spreads(self) -> Array:
        """The columns' sizes, with a stand-in for a column of zeros."""
        if self.design.gathered and self.has_gram:
            spreads = np.sqrt(np.abs(self.gram.diagonal()) / self.loss.total_weight)
        else:
            spreads = self.design.spreads
        if np.count_nonzero(spreads) == self.p:
            return spreads
        return np.where(spreads > 0, spreads, spreads.max() or 1.0)

    @cached
    def magnitudes(self) -> Array:
        """The sizes of the columns as they are stored, which set the rounding of products."""
        if not self.design.has_matrix:
            return self.spreads * self.design.rounding_share
        sampled = self.screenable or self.design.entries <= LARGEST_EXPLICIT
        if sampled or (self.has_gram and self.design.gathered):
            return self.spreads + self.design.offsets
        if self.has_gram:
            exact = np.sqrt(np.abs(self.gram.diagonal()) / self.loss.total_weight)
        else:
            exact = self.design.root_mean_squares
        return np.maximum(exact, self.spreads) + self.design.offsets

    @cached
    def y_centre(self) -> float:
        return largest(self.origin.y_centre)

    @cached
    def standardized(self) -> bool:
        return self.origin.scale is not None

    @cached
    def steps(self) -> Array:
        """The inverse curvature of the loss along each coefficient."""
        return 1 / (self.scales.stiffness * self.spreads**2)

    @cached
    def penalty_steps(self) -> Values:
        """Steps short enough for the stiffest coefficient of each block."""
        return pooled(self.steps, self.penalty)

    @cached
    def probing_steps(self) -> Values:
        """Steps long enough that rounding hides no coefficient's gradient."""
        return pooled(self.steps, self.penalty, 1.0)

    @cached
    def pieces(self) -> list[Piece]:
        """The terms of the penalty, then those of the constraints."""
        pieces = []
        for terms, penalized in ((self.penalty.terms(self.p), True), (self.constraints, False)):
            for atom, matrix in terms:
                if matrix is not None and math.prod(matrix.shape) <= _LARGEST_DENSIFIED:
                    matrix = dense(matrix)
                if isinstance(matrix, Operator):
                    steps = matrix.T.column_squares(self.steps)
                else:
                    steps = self.steps if matrix is None else (matrix * matrix) @ self.steps
                steps = np.where(steps > 0, steps, 1.0)
                pieces.append(Piece(atom, matrix, pooled(steps, atom, 0.1), penalized))
        return pieces

    @property
    def constrains_combinations(self) -> bool:
        """Whether some constraint acts on a linear map of the coefficients."""
        return any(matrix is not None for _, matrix in self.constraints)

    @property
    def only_bounds(self) -> bool:
        """Whether all constraints are bounds on single coefficients."""
        return all(isinstance(atom, Bounds) and matrix is None for atom, matrix in self.constraints)

    @cached
    def mapped(self) -> bool:
        """Whether some term acts on a linear map of the coefficients."""
        terms = (*self.penalty.terms(self.p), *self.constraints)
        return any(term.matrix is not None for term in terms)

    @cached
    def by_products(self) -> bool:
        """Whether X or the matrix of some term is an operator, so that nothing can be factored."""
        mapped = self.mapped and any(isinstance(piece.matrix, Operator) for piece in self.pieces)
        return mapped or not self.design.has_matrix

    @cached
    def loss_atom(self) -> Any:
        if (pieces := self.loss.pieces(self.weights)) is None:
            return self.loss.atom(self.y, self.weights)
        return PiecewiseSum(pieces.stretched(np.sqrt(self.weights)))

    @cached
    def null_space(self) -> Array:
        return self.penalty.null_space(self.p)

    @cached
    def least_loss(self) -> float:
        return self.loss.least_value(self.y, self.weights)

    @cached
    def nearly_exact_loss(self) -> float:
        """The excess loss of a fit whose residuals are `NEARLY_EXACT` of y."""
        if self.loss.quadratic and self.scales.loss > 0 and np.count_nonzero(self.y):
            squares = self.scales.loss + 0.5 * self.loss.total_weight * self.y_centre**2
            return NEARLY_EXACT**2 * squares
        own = self.loss.nearly_exact(self.origin.y, self.weights)
        if not own and self.loss.of_residuals:  # y is zero, so the columns set the scale
            own = self.loss.nearly_exact(np.full(self.n, self.scales.response), self.weights)
        return own or NEARLY_EXACT**2 * self.scales.loss

    @cached
    def scales(self) -> "Scales":
        eta = np.full(self.n, self.design.constants(self._null_intercept))
        y = self.y
        if self.loss.robust and self.loss.of_residuals and y.any():
            limit = _OUTLYING * np.median(np.abs(y[y != 0]))
            y = np.clip(y, -limit, limit)
        excess = self.loss.value(y, eta, self.weights) - self.least_loss
        if not excess > 8 * EPS * abs(self.least_loss):  # y is constant and sets no scale
            eta = eta + (self.spreads.mean() if self.loss.of_residuals else 1.0)
            excess = self.loss.value(y, eta, self.weights) - self.least_loss
        gradient = float(self.gradient_size(self.loss.gradient(y, eta, self.weights)))
        if not (gradient and excess > 0):  # the loss is flat around here
            excess = gradient = self.loss.total_weight
        response = 2 * float(excess) / gradient
        return Scales(float(excess), gradient, response, gradient / response)

    @cached
    def _null_intercept(self) -> Values:
        loss, responses = self.loss, self.design.responses
        if not self.free_intercept or (responses > 1 and loss.of_residuals):  # y is centred
            return 0.0
        if responses == 1 or loss.coupled:
            return loss.best_constant(self.y, self.weights)
        own = (self.design.constants(np.eye(1, responses, k)[0]) for k in range(responses))
        return np.array([loss.best_constant(self.y, self.weights * rows) for rows in own])

    def packed(self, coef: Array, intercept: Values) -> Array:
        """Return one vector of the coefficients and then any intercepts."""
        return np.append(coef, intercept + np.zeros(self.levels))

    def hessian_times(self, eta: Array, vectors: Array) -> Array:
        """Apply the loss's Hessian in the predictions to a vector, or to a stack."""
        parts = (self.y, eta, self.weights)
        return bent(self.loss.curvature(*parts), self.loss.coupling(*parts), vectors)


def once_per_model(compute: Callable[[Model], Value]) -> Callable[[Model], Value]:
    return wraps(compute)(lambda model: model.derived(compute))


class Scales(NamedTuple):
    """Sizes at the null model, which make every tolerance free of units."""

    loss: float
    gradient: float
    response: float
    stiffness: float
