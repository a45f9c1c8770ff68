"""Ridge in closed form: one decomposition serves every λ and every r."""

import numpy as np

from penopt.base.arrays import EPS, Array, Values, column, dense
from penopt.model.model import Model
from penopt.model.principal_axes import column_axes, row_axes
from penopt.model.records import Form, Solution

_LARGEST_SVD = 20_000  # entries; beyond it the eigenvalues of the smaller Gram matrix are faster
_LARGEST_SIDE = 4000
_LARGEST_DENSE = 50_000_000  # entries
_LEAST_CHOLESKY_LAM = 1e-5  # of the Hessian's trace; below it ridge needs to know its spectrum
_GRAM_CONDITION = 1e5  # up to here a Gram matrix loses at most 300 times what an SVD does


def applies(model: Model) -> bool:
    """Tell whether the model is ridge regression, on data small enough to decompose."""
    largest = min(_LARGEST_SIDE**2, 1e6 + 3 * model.design.entries)
    return model.is_ridge and min(model.n, model.p) ** 2 <= largest


def is_quickest(model: Model, lam: float) -> bool:
    """Tell whether a decomposition is the best way to one λ, and not only to many."""
    if not (lam > 0 and applies(model)):
        return False
    if model.p > model.n or model.design.entries <= 20_000:
        return True
    trace = model.loss.total_weight * np.sum(model.spreads**2 / model.ridge_weights)
    return bool(lam < _LEAST_CHOLESKY_LAM * trace / model.p**0.5)


class Spectrum:
    """The singular values s of A = √w·Z/√l2 and the response's parts along them.

    The solution is V·diag(s / (s² + λ))·Uᵀ√w·y, divided by √l2.
    """

    def __init__(self, model: Model, by_svd: bool) -> None:
        design, self.l2 = model.design, model.ridge_weights
        self._by_svd = by_svd
        self._design, self._root = design, np.sqrt(model.weights) + np.zeros(model.n)
        inverse = 1 / np.sqrt(self.l2) + np.zeros(model.p)
        response, self._dual = self._root * model.y, False
        if by_svd:
            matrix, means = design.explicit()
            scaled = self._root[:, None] * (dense(matrix) - means) * inverse
            left, singular, right = np.linalg.svd(scaled, full_matrices=False)
            self.squares, self._basis = singular**2, right * inverse * (design.spreads > 0)
            self._parts = singular * (response @ left)
            self._energy = self._parts**2
        elif model.p <= model.n:
            self.squares, right = column_axes(model)
            self._basis = right * (design.spreads > 0)
            self._parts = self._basis @ model.correlations
            self._energy = self._parts**2
        else:
            self.squares, left = row_axes(model)
            self._basis, self._parts, self._dual = left.T * self._root, response @ left, True
            self._energy = np.maximum(self.squares, 0.0) * self._parts**2
        self.squares = np.maximum(self.squares, 0.0)

    @classmethod
    def of(cls, model: Model, lam: float) -> "Spectrum":
        """Return a decomposition that is accurate down to ``lam``."""
        entries = model.n * model.p
        spectrum = model.derived(cls, entries <= _LARGEST_SVD)
        squares = spectrum.squares
        squared = squares.max(initial=0.0) > _GRAM_CONDITION * (squares.min(initial=np.inf) + lam)
        return model.derived(cls, True) if squared and entries <= _LARGEST_DENSE else spectrum

    def coef(self, lam: Values) -> Array:
        """Return the solution at one λ > 0, or one row for each of several."""
        combined = (self._parts / (self.squares + column(lam))) @ self._basis
        return self._design.correlate(combined) / self.l2 if self._dual else combined

    def lam_for(self, radius: float) -> float:
        """Solve Ω(λ) = r by Newton's method on Ω^(−1/2), which is concave and nearly linear."""
        lam = EPS ** (1 + self._by_svd) * self.squares.max(initial=0.0)
        if lam == 0 or 0.5 * np.sum(self._energy / (self.squares + lam) ** 2) <= radius:
            return 0.0
        for _ in range(100):
            terms = self._energy / (self.squares + lam) ** 2
            total = terms.sum()
            step = (
                (np.sqrt(total / (2 * radius)) - 1) * total / (terms @ (1 / (self.squares + lam)))
            )
            lam += step
            if step <= 2 * EPS * lam:
                break
        return float(lam)


def solve(model: Model, form: Form) -> Solution:
    lam = form.value
    if form.kind == "r":
        lam = Spectrum.of(model, np.inf).lam_for(form.value)
        lam = Spectrum.of(model, lam).lam_for(form.value)
    if lam == 0:
        return model.start()
    return Solution(Spectrum.of(model, lam).coef(lam), lam=lam, route="svd", stable=True)
