"""Ridge, plain or in general form: one decomposition serves every λ and every r."""

import numpy as np

from penopt.base.arrays import EPS, Array, Values, column, dense
from penopt.model.model import Model
from penopt.model.principal_axes import (
    column_axes,
    general_axes,
    general_size,
    ridge_roots,
    row_axes,
)
from penopt.model.records import Form, Solution

_LARGEST_SVD = 20_000  # entries; beyond it the eigenvalues of the smaller Gram matrix are faster
_LARGEST_SIDE = 4000
_LARGEST_DENSE = 50_000_000  # entries
_LEAST_CHOLESKY_LAM = 1e-5  # of the Hessian's trace; below it ridge needs to know its spectrum
GRAM_CONDITION = 1e5  # up to here a Gram matrix loses at most 300 times what an SVD does
_LARGEST_GENERAL, _QUICK_GENERAL = 2e10, 1e8  # rows·columns² of a generalized SVD
_MOST_DENSIFIED = 100  # times the entries of X; beyond it sparse factorizations are quicker


def is_general(model: Model) -> bool:
    """Tell whether the model is ridge regression on a linear map of the coefficients."""
    return model.penalty.built_in and model.mapped and ridge_roots(model) is not None


def applies(model: Model) -> bool:
    """Tell whether the model is ridge regression, on data small enough to decompose."""
    if is_general(model):
        entries, width = general_size(model)
        dense_enough = entries <= _MOST_DENSIFIED * model.design.entries
        return entries * width <= (_LARGEST_GENERAL if dense_enough else _QUICK_GENERAL)
    largest = min(_LARGEST_SIDE**2, 1e6 + 3 * model.design.entries)
    return model.is_ridge and model.design.has_matrix and min(model.n, model.p) ** 2 <= largest


def is_quickest(model: Model, lam: float) -> bool:
    """Tell whether a decomposition is the best way to one λ, and not only to many."""
    if not (lam > 0 and applies(model)):
        return False
    if not model.is_ridge:
        entries, width = general_size(model)
        return entries * width <= _QUICK_GENERAL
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
        squared = squares.max(initial=0.0) > GRAM_CONDITION * (squares.min(initial=np.inf) + lam)
        return model.derived(cls, True) if squared and entries <= _LARGEST_DENSE else spectrum

    def coef(self, lam: Values) -> Array:
        """Return the solution at one λ > 0, or one row for each of several."""
        combined = (self._parts / (self.squares + column(lam))) @ self._basis
        return self._design.correlate(combined) / self.l2 if self._dual else combined

    def lam_for(self, radius: float) -> float:
        return _lam_for(self.squares, self._energy, radius, EPS ** (1 + self._by_svd))


def _lam_for(squares: Array, energy: Array, radius: float, resolution: float) -> float:
    """Solve Ω(λ) = ½Σ energy/(squares + λ)² = r, by Newton's method on the concave Ω^(−1/2)."""
    lam = resolution * squares.max(initial=0.0)
    if lam == 0 or 0.5 * np.sum(energy / (squares + lam) ** 2) <= radius:
        return 0.0
    for _ in range(100):
        terms = energy / (squares + lam) ** 2
        total = terms.sum()
        step = (np.sqrt(total / (2 * radius)) - 1) * total / (terms @ (1 / (squares + lam)))
        lam += step
        if step <= 2 * EPS * lam:
            break
    return float(lam)


def solve(model: Model, form: Form) -> Solution:
    if not model.is_ridge:
        return _solve_general(model, form)
    lam = form.value
    if form.kind == "r":
        lam = Spectrum.of(model, np.inf).lam_for(form.value)
        lam = Spectrum.of(model, lam).lam_for(form.value)
    if lam == 0:
        return model.start()
    return Solution(Spectrum.of(model, lam).coef(lam), lam=lam, route="svd", stable=True)


def _solve_general(model: Model, form: Form) -> Solution:
    """The multipliers come from the decomposition too, since Db cancels where λ is large."""
    (_, c, s, right, images), parts = general_axes(model)
    lam = form.value
    if form.kind == "r":
        squares = (c[s > 0] / s[s > 0]) ** 2
        lam = _lam_for(squares, squares * parts[s > 0] ** 2, form.value, EPS**2)
    if lam == 0:
        return model.start()
    amounts, roots = c * parts / (c**2 + lam * s**2), ridge_roots(model) or []
    each = np.split(
        lam * images @ amounts, np.cumsum([len(root) for root in roots[:-1]], dtype=int)
    )
    multipliers = list(map(np.multiply, roots, each))
    return Solution(right[: model.p] @ amounts, 0.0, lam, multipliers, route="svd", stable=True)
