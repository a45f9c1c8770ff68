"""For 1 < α ≤ α*, fold the negative ridge term into the loss, which leaves a lasso.

With RSS/n = ‖z − Rβ‖² + constant and R⁻¹ = U·diag(σ)·Wᵀ, the smooth part has the Hessian 2H, where
H = RᵀR − ½λ(α − 1)·I = AᵀA for A = diag(√k)·WᵀR and the curvatures k = 1 − ½λ(α − 1)σ².
"""

import math

import numpy as np

from penopt.base.arrays import EPS, Array
from penopt.generalized.objective import Objective
from penopt.penalties import Lasso
from penopt.problem import Problem

# Stands in for the zero curvature at α*. It moves the objective by no more than rounding does.
_LEAST_CURVATURE = 256 * EPS
_FALLING = 1e-10  # a relative slope along a flat direction that is more than rounding
_NEWTON_STEPS = 3
_SETTLED = 1e-13  # a relative gap that further steps need not improve


class Fold:
    """The lasso behind one α above 1. Raises an UnboundedError if there is no minimum."""

    def __init__(self, objective: Objective, lam: float, alpha: float) -> None:
        limit, p = objective.alpha_max(lam), objective.data.p
        if objective.inverse is None or alpha > limit:
            raise objective.unbounded(lam, f"alpha = {alpha:.10g}")
        self._objective, self._lam, self._alpha = objective, lam, alpha
        inverse, singular, right = objective.inverse
        share = 1.0 if alpha == limit else 0.5 * lam * (alpha - 1) * singular[0] ** 2
        curvatures = 1 - share * (singular / singular[0]) ** 2
        roots = np.sqrt(np.maximum(curvatures, _LEAST_CURVATURE))
        folded = right @ objective.triangle[:p]
        self._design, self._response = roots[:, None] * folded[:, :p], folded[:, p] / roots
        self._inverse, self._least_root = inverse @ right.T / roots, roots[0]
        condition = objective.design.root_mean_squares @ np.linalg.norm(inverse, axis=1)
        self._hessian_error = 2 * objective.backward_error * condition / roots[0] ** 2  # relative
        # Along a flat direction d the objective is linear: it falls if 2|zᵀRd| > λα‖d‖₁.
        self._flat = curvatures < _LEAST_CURVATURE
        self.at_limit = bool(self._flat.any())
        held = lam * alpha * np.abs(self._inverse).sum(axis=0)
        self._require_bounded((2 * np.abs(self._response) > held * (1 + _FALLING))[self._flat])

    def problem(self) -> Problem:
        """Return the lasso, to be solved at lam = λα/2."""
        root = math.sqrt(len(self._design))
        return Problem(root * self._design, root * self._response, Lasso(), intercept=False)

    def finish(self, coef: Array) -> tuple[Array, float]:
        """Refine the lasso's solution on the caller's data, and bound its distance from V(α).

        Folding inflates the lasso's objective near α*, so its own relative gap says too little.
        Any subgradient g gives the bound ¼·gᵀH⁻¹g.
        """
        threshold, used = self._lam * self._alpha, coef != 0
        basis, upper = np.linalg.qr(self._design[:, used])
        for step in range(_NEWTON_STEPS + 1):
            measure = self._objective.measure(coef, self._lam, self._alpha)
            gradient = measure.gradient
            # A zero's subgradient is free within ±λα. The Newton step shows the best choice.
            whitened = np.linalg.solve(upper.T, gradient[used])
            free = np.clip(
                basis @ whitened @ self._design, gradient - threshold, gradient + threshold
            )
            norm = float(np.linalg.norm(np.where(used, gradient, free) @ self._inverse))
            moved = coef.copy()
            moved[used] -= np.linalg.solve(upper, whitened) / 2
            settled = norm**2 / 4 <= _SETTLED * measure.size or step == _NEWTON_STEPS
            if settled or np.any(np.sign(moved) != np.sign(coef)):
                break
            coef = moved
        # A mix of several flat directions may fall though none does alone.
        slopes = math.sqrt(_LEAST_CURVATURE) * np.abs(self._design[self._flat] @ coef)
        self._require_bounded(slopes > _FALLING * math.sqrt(self._objective.null_loss))
        if self.at_limit or self._hessian_error >= 1:
            return coef, math.inf  # rounding cannot tell this α from one with no minimum
        norm += self._gradient_error(coef, measure.mse)
        return coef, float(norm**2 / (4 * (1 - self._hessian_error)))

    def _gradient_error(self, coef: Array, mse: float) -> float:
        """Bound the rounding of the gradient, in the norm of H⁻¹."""
        objective, sizes = self._objective, np.abs(coef)
        lengths = objective.design.root_mean_squares
        terms = 2 * lengths * math.sqrt(mse) + self._lam * ((self._alpha - 1) * sizes + self._alpha)
        of_sums = objective.backward_error * terms @ np.linalg.norm(self._inverse, axis=1)
        return float(of_sums + 2 * objective.residual_error(sizes @ lengths) / self._least_root)

    def _require_bounded(self, falling: Array) -> None:
        if falling.any():
            asked = f"alpha = {self._alpha:.10g}, the limit itself,"
            raise self._objective.unbounded(self._lam, asked)
