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


class Fold:
    """The lasso behind one α above 1. Raises an UnboundedError if there is no minimum."""

    def __init__(self, objective: Objective, lam: float, alpha: float) -> None:
        limit, p = objective.alpha_max(lam), objective.data.p
        if objective.inverse is None or alpha > limit:
            raise objective.unbounded(lam, f"alpha = {alpha:.10g}")
        self._objective, self._lam, self._alpha = objective, lam, alpha
        left, singular, right = objective.inverse
        share = 1.0 if alpha == limit else 0.5 * lam * (alpha - 1) * singular[0] ** 2
        curvatures = 1 - share * (singular / singular[0]) ** 2
        roots = np.sqrt(np.maximum(curvatures, _LEAST_CURVATURE))
        folded = right @ objective.triangle[:p]
        self._design, self._response = roots[:, None] * folded[:, :p], folded[:, p] / roots
        self._inverse = left * (singular / roots)
        # Along a flat direction d the objective is linear: it falls if 2|zᵀRd| > λα‖d‖₁.
        self._flat = curvatures < _LEAST_CURVATURE
        if self._flat.any():
            held = lam * alpha * np.abs(self._inverse).sum(axis=0)
            self._require_bounded((2 * np.abs(self._response) > held * (1 + 1e-10))[self._flat])

    def problem(self) -> Problem:
        """Return the lasso, to be solved at lam = λα/2."""
        root = math.sqrt(len(self._design))
        return Problem(root * self._design, root * self._response, Lasso(), intercept=False)

    def finish(self, coef: Array) -> tuple[Array, float]:
        """Refine the lasso's solution on the caller's data, and bound its distance from V(α).

        Folding inflates the lasso's objective near α*, so its own relative gap says too little.
        Any subgradient g gives the bound ¼·gᵀH⁻¹g.
        """
        edge, used = self._lam * self._alpha, coef != 0
        aim = np.zeros(len(coef))
        for attempt in range(5):
            _, slope, _, tolerance = self._objective.measure(coef, self._lam, self._alpha)
            if attempt:
                # A zero's subgradient is free within ±λα. The Newton step shows the best choice.
                basis, upper = np.linalg.qr(self._design[:, used])
                whitened = np.linalg.solve(upper.T, slope[used])
                aim = (basis @ whitened) @ self._design
            subgradient = np.where(used, slope, np.clip(aim, slope - edge, slope + edge))
            gap = float(np.sum((subgradient @ self._inverse) ** 2) / 4)
            if gap <= 1e-4 * tolerance or attempt == 4:
                break
            if attempt:
                moved = coef.copy()
                moved[used] -= np.linalg.solve(upper, whitened) / 2
                if np.any(np.sign(moved) != np.sign(coef)):
                    break
                coef = moved
        if self._flat.any():  # a mix of several flat directions may fall though none does alone
            pull = math.sqrt(_LEAST_CURVATURE) * np.abs(self._design[self._flat] @ coef)
            self._require_bounded(pull > 1e-10 * math.sqrt(self._objective.null_loss))
        return coef, gap

    def _require_bounded(self, falling: Array) -> None:
        if falling.any():
            asked = f"alpha = {self._alpha:.10g}, the limit itself,"
            raise self._objective.unbounded(self._lam, asked)
