"""The problem in the solvers' coordinates, and the records that pass between solvers.

The coefficients are b = s∘β and act on centred columns. With the squared loss, centring y too
removes the intercept; other losses keep it as a variable.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from penopt.arrays import EPS, Array, Matrix, Values
from penopt.constraints import Bounds
from penopt.design import Design
from penopt.errors import InputError
from penopt.expression import ConeProgram
from penopt.losses import Loss
from penopt.penalties.base import Penalty, Term
from penopt.run import Run
from penopt.validation import number

_LARGEST_GRAM = 6000


class Form(NamedTuple):
    """Which of the three problems is meant, and its strength."""

    kind: Literal["lam", "r", "delta"]
    value: Values

    @classmethod
    def read(cls, lam: Any = None, r: Any = None, delta: Any = None) -> "Form":
        if (lam is None) + (r is None) + (delta is None) != 2:
            raise InputError(
                "Give exactly one strength: lam (penalized form), r (bound on the penalty) or "
                "delta (bound on the loss)."
            )
        if lam is not None:
            return cls("lam", number(lam, "lam"))
        if r is not None:
            return cls("r", number(r, "r", -math.inf))
        return cls("delta", number(delta, "delta", -math.inf))

    def __str__(self) -> str:
        return f"{self.kind} = {self.value:.10g}"


class Point(NamedTuple):
    """Predictions, the loss, its gradient θ in the predictions, and Zᵀθ."""

    eta: Array
    loss: Values
    theta: Array
    gradient: Array


@dataclass
class Solution:
    """A solver's answer: coefficients, with the multipliers that are meant to prove them."""

    coef: Array
    intercept: float = 0.0
    lam: Values = 0.0
    multipliers: list[Array] | None = None  # one per piece; None where the gradient decides
    theta: Array | None = None  # the subgradient of a non-smooth loss
    route: str = ""
    converged: bool = True  # the solver's own opinion
    point: Point | None = None
    certificate: Any = None


class Piece(NamedTuple):
    """A term h(matrix·b) with the prox steps that suit the data's scale."""

    atom: Any
    matrix: Matrix | None
    step: Values
    penalized: bool

    def image(self, coef: Array) -> Array:
        return coef if self.matrix is None else self.matrix @ coef

    def pull_back(self, vector: Array) -> Array:
        return vector if self.matrix is None else vector @ self.matrix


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
    ) -> None:
        self.design, self.y, self.loss, self.penalty = design, y, loss, penalty
        self.constraints, self.intercept = constraints, intercept
        self.n, self.p = design.n, design.p
        self.weights = loss.total_weight * design.shares
        self.free_intercept = intercept and not loss.quadratic
        self.cache: dict[str, Any] = {}  # only what depends on the model alone

    def replaced(self, **changes: Any) -> "Model":
        names = ("design", "y", "loss", "penalty", "constraints", "intercept")
        return Model(**({name: getattr(self, name) for name in names} | changes))

    def restricted(self, design: Design, index: Array) -> "Model":
        """Return the model of some columns, whose design the caller has gathered."""
        bounds = [Term(atom.restrict(index)) for atom, _ in self.constraints]
        part = self.replaced(
            design=design, penalty=self.penalty.restrict(index), constraints=bounds
        )
        part.scales = self.scales
        return part

    def start(self, lam: float = 0.0) -> Solution:
        return Solution(np.zeros(self.p), self._null_intercept, lam)

    def evaluate(self, solution: Solution, fitted: Array | None = None) -> Point:
        """Compute, once, the loss and its gradient from the data. ``fitted`` is Z·b if known."""
        if solution.point is None:
            if fitted is None:
                fitted = self.design.predict(solution.coef)
            eta = fitted + solution.intercept if solution.intercept else fitted
            theta = solution.theta
            if theta is None:
                theta = self.loss.gradient(self.y, eta, self.weights)
            loss = self.loss.value(self.y, eta, self.weights)
            solution.point = Point(eta, loss, theta, self.design.correlate(theta))
        return solution.point

    def gradient_size(self, theta: Values) -> Values:
        """Return the bound on |zⱼᵀθ| for a column of unit spread."""
        if not isinstance(theta, np.ndarray):
            return self.loss.total_weight * theta / self.weights
        return np.sqrt(self.loss.total_weight * np.vecdot(theta, theta / self.weights))

    def gradient_rounding(self, solution: Solution) -> Values:
        """Estimate the rounding error of zⱼᵀθ for a column of unit spread."""
        point, scales = self.evaluate(solution), self.scales
        stiffness = scales.stiffness
        if self.loss.smooth:
            stiffness = self.gradient_size(self.loss.curvature(self.y, point.eta, self.weights))
        size = np.abs(solution.coef) @ self.spreads + abs(solution.intercept) + scales.response
        own = self.gradient_size(point.theta)
        # The cap keeps huge cancelling coefficients from excusing their own error.
        return np.minimum(64 * EPS * (own + stiffness * size), 1e-7 * (own + scales.gradient))

    def penalty_rounding(self, coef: Array) -> float:
        """Estimate the rounding error of Ω(coef)."""
        value = abs(self.penalty.value(coef))
        if not self.penalty.built_in:
            return 1e-12 * (value + self.typical_penalty)
        images = [(piece, abs(piece.matrix) @ np.abs(coef)) for piece in self.pieces
                  if piece.penalized and piece.matrix is not None]  # fmt: skip
        return 16 * EPS * value + sum(piece.atom.value(8 * EPS * size) for piece, size in images)

    def prox(self, atom: Any, size: int, run: Run, trusted: bool = False) -> Any:
        """Return an atom's prox(v, step); from its expression if it has none, or none to trust."""
        if atom.built_in and (not isinstance(atom, Penalty) or atom.provides("prox")):
            return atom.prox
        trusted = trusted or "distrust prox" in run.scratch
        if isinstance(atom, Penalty) and atom.provides("prox") and not trusted:
            return _checked(atom.prox)
        if atom not in run.scratch:
            build = atom.expr if isinstance(atom, Penalty) else lambda b: (0, atom.expr(b))
            run.scratch[atom] = ConeProgram(build, size)
        return run.scratch[atom].prox

    def pooled(self, steps: Array, atom: Any) -> Values:
        """Average steps over the blocks of an atom, as its prox demands."""
        if isinstance(atom, Penalty) and atom.l1_l2() is not None:
            return steps
        labels = atom.blocks(len(steps))
        if labels is None:
            return float(np.exp(np.log(steps).mean()))
        totals, counts = np.bincount(labels, np.log(steps)), np.bincount(labels)
        return np.exp(totals[labels] / counts[labels])

    @cached_property
    def direct(self) -> bool:
        """Whether one prox and one gradient make a step, so that FISTA applies."""
        if self.constraints or not self.loss.smooth:
            return False
        if self.penalty.provides("prox"):
            return self.penalty.provides("face") or not self.penalty.built_in
        return not self.penalty.built_in and not self.penalty.provides("terms")

    @cached_property
    def screenable(self) -> bool:
        """Whether columns can be left out at zero and checked afterwards."""
        weights = self.penalty.l1_l2()
        sparse = weights is None or np.count_nonzero(weights[0])
        bounded = all(
            matrix is None and isinstance(atom, Bounds) and atom.admits_zero()
            for atom, matrix in self.constraints
        )
        usable = self.penalty.provides("restrict") and self.penalty.provides("prox")
        return bool(sparse) and bounded and usable

    @cached_property
    def gram(self) -> Array:
        return self.design.gram(self.weights)

    @property
    def suits_gram(self) -> bool:
        """Whether the p×p Gram matrix is no burden beside the data."""
        return self.p <= 600 or (self.p <= _LARGEST_GRAM and self.p**2 <= 3 * self.design.entries)

    @cached_property
    def spreads(self) -> Array:
        """The columns' sizes, with a stand-in for a column of zeros."""
        spreads = self.design.spreads
        return spreads if spreads.all() else np.where(spreads > 0, spreads, spreads.max() or 1.0)

    @cached_property
    def steps(self) -> Array:
        """The inverse curvature of the loss along each coefficient."""
        return 1 / (self.scales.stiffness * self.spreads**2)

    @cached_property
    def penalty_steps(self) -> Values:
        return self.pooled(self.steps, self.penalty)

    @cached_property
    def pieces(self) -> list[Piece]:
        """The terms of the penalty, then those of the constraints."""
        pieces = []
        for terms, penalized in ((self.penalty.terms(self.p), True), (self.constraints, False)):
            for atom, matrix in terms:
                steps = self.steps if matrix is None else (matrix * matrix) @ self.steps
                steps = np.where(steps > 0, steps, 1.0)
                pieces.append(Piece(atom, matrix, self.pooled(steps, atom), penalized))
        return pieces

    @cached_property
    def loss_atom(self) -> Any:
        return self.loss.atom(self.y, self.weights)

    @cached_property
    def null_space(self) -> Array:
        return self.penalty.null_space(self.p)

    @cached_property
    def least_loss(self) -> float:
        return self.loss.least_value(self.y, self.weights)

    @cached_property
    def scales(self) -> "Scales":
        eta = np.full(self.n, self._null_intercept)
        excess = self.loss.value(self.y, eta, self.weights) - self.least_loss
        if not excess > 8 * EPS * abs(self.least_loss):  # y is constant and sets no scale
            eta = eta + (self.spreads.mean() if self.loss.of_residuals else 1.0)
            excess = self.loss.value(self.y, eta, self.weights) - self.least_loss
        gradient = float(self.gradient_size(self.loss.gradient(self.y, eta, self.weights)))
        response = 2 * float(excess) / gradient
        return Scales(float(excess), gradient, response, gradient / response)

    @cached_property
    def typical_coef(self) -> Array:
        """Coefficients of the size that the data calls for."""
        descent = -self.steps * self.evaluate(self.start()).gradient
        fitted = self.design.predict(descent)
        size = math.sqrt(np.sum(self.design.shares * fitted**2))
        if size > 0:
            return descent * (self.scales.response / size)
        return self.scales.response / self.spreads * np.cos(np.arange(self.p))

    @cached_property
    def typical_penalty(self) -> float:
        """A positive number of the size by which Ω varies."""
        rough = np.abs(self.typical_coef) * np.cos(np.arange(self.p))
        values = np.array([self.penalty.value(b) for b in (self.typical_coef, rough, 0 * rough)])
        values = values[np.isfinite(values)]
        return (float(np.ptp(values)) if values.size else 0.0) or 1.0

    @property
    def typical_lam(self) -> float:
        return self.scales.loss / self.typical_penalty

    @cached_property
    def _null_intercept(self) -> float:
        return self.loss.best_constant(self.y, self.weights) if self.free_intercept else 0.0


class Scales(NamedTuple):
    """Sizes at the null model, which make every tolerance free of units."""

    loss: float
    gradient: float
    response: float
    stiffness: float


def _checked(prox: Any) -> Any:
    """Shield the solvers from a user's prox that edits its argument or misshapes its result."""

    def call(v: Array, step: Values) -> Array:
        result = np.asarray(prox(v.copy(), step), dtype=float)
        if result.shape != v.shape:
            raise InputError(
                f"The prox returned shape {result.shape} for an argument of shape {v.shape}. "
                "Test it with penopt.testing.check_penalty."
            )
        if not np.isfinite(result).all():
            raise FloatingPointError("the prox returned NaN or infinity")
        return result

    return call
