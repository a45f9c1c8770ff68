"""Kinlay's objective on one data set, and the factorizations that every α and λ share."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import EPS, Array, Values, dense
from penopt.base.errors import InputError, UnboundedError
from penopt.base.tolerances import rank_tolerance
from penopt.designs.design import Design
from penopt.designs.standardizing import standardized
from penopt.model.data import Data

MOST_COLUMNS = 5000  # outside [0, 1] the work is on dense p×p matrices
_BLOCK_ENTRIES = 2**21
_EXACT_FIT = 1e-5  # of the null loss; gaps of a smaller objective are measured against this


def triangular_factor(*blocks: Array) -> Array:
    """Return the R of the QR factorization of stacked blocks of rows."""
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))


class Measure(NamedTuple):
    """The objective at some coefficients."""

    mse: float
    r: float
    gradient: Array  # without the |β| term where β is 0
    kkt: float
    size: float  # of the objective's terms, which may cancel
    rounding: float  # a bound on the error of mse + λ·r


class Inverse(NamedTuple):
    """R⁻¹, with its singular values and its right singular vectors as rows."""

    matrix: Array
    singular: Array
    right: Array


class Objective:
    """RSS/n + λ·Σ (½(1 − α)bⱼ² + α|bⱼ|) in b = scale∘β, with the intercept removed by centring.

    Centring, products and factorizations are exact for data whose columns are each off by
    ``backward_error`` of their length. That is 4ε√max(n, p), since rounding errors add up like a
    random walk, and every bound allows for it.
    """

    def __init__(self, data: Data, intercept: bool, standardize: bool) -> None:
        self.intercept, self.standardize = intercept, standardize
        self.kept, self.scale = np.full(data.p, True), np.ones(data.p)
        if standardize:
            self.design, self.scale = standardized(data.X, 1 / data.n, intercept)
            if not self.scale.all():
                data = self._without_constant_columns(data)
                self.design, self.scale = standardized(data.X, 1 / data.n, intercept)
        else:
            self.design = Design.build(data.X, 1 / data.n, intercept)
        self.data, self.y, self._y_mean = data, data.y, 0.0
        if intercept:
            response = Design(data.y[:, None], 1 / data.n).centred()
            self.y, self._y_mean = response.matrix[:, 0], float(response.means[0])
        self.null_loss = float(self.y @ self.y) / data.n
        self.backward_error = 4 * EPS * math.sqrt(max(data.n, data.p))

    def to_data(self, coef: Array) -> tuple[Array, float]:
        """Return the coefficients of all columns and the intercept, in the data's units."""
        full = np.zeros(len(self.kept))
        full[self.kept] = coef / self.scale
        return full, self._y_mean - float(coef @ self.design.means) if self.intercept else 0.0

    def from_data(self, coef: Array) -> Array:
        return coef[self.kept] * self.scale

    def measure(self, coef: Array, lam: float, alpha: float) -> Measure:
        """Judge coefficients on the caller's own data."""
        residual, lengths = self.design.predict(coef) - self.y, self.design.root_mean_squares
        mse, sizes = float(residual @ residual) / self.data.n, np.abs(coef)
        smooth = (2 / self.data.n) * self.design.correlate(residual) + lam * (1 - alpha) * coef
        gradient = smooth + lam * alpha * np.sign(coef)
        violation = np.abs(gradient) - (coef == 0) * (lam * alpha)
        largest = 2 * lengths * (math.sqrt(self.null_loss) + sizes @ lengths)
        largest += lam * (abs(1 - alpha) * sizes + abs(alpha))
        kkt = max(float(np.max(violation / np.where(largest > 0, largest, 1.0))), 0.0)
        ridge, l1 = 0.5 * (1 - alpha) * float(coef @ coef), alpha * float(sizes.sum())
        terms, error = mse + lam * (abs(ridge) + abs(l1)), self.residual_error(sizes @ lengths)
        rounding = error * (2 * math.sqrt(mse) + error) + 2 * self.backward_error * terms
        size = max(terms, _EXACT_FIT * self.null_loss)
        return Measure(mse, ridge + l1, gradient, kkt, size, rounding)

    def residual_error(self, summed: Values) -> float:
        """Bound the error of a residual's root mean square, given Σ|bⱼ|·(length of column j)."""
        return float(self.backward_error * (math.sqrt(self.null_loss) + summed))

    def alpha_max(self, lam: float) -> float:
        """Return α* = 1 + 2·eigmin(XᵀX/n)/λ, past which the objective is unbounded below."""
        if lam == 0:
            return math.inf
        return 1.0 if self.inverse is None else 1 + 2 / float(self.inverse.singular[0]) ** 2 / lam

    def unbounded(self, lam: float, asked: str) -> UnboundedError:
        """Explain that ``asked`` has no minimum, with the admissible range and the remedies."""
        limit = self.alpha_max(lam)
        if self.inverse is None:
            admissible = "-inf < alpha <= 1, because the columns of X are linearly dependent"
            remedy = "Use a finite range that ends at 1 or below"
        else:
            admissible = f"-inf < alpha < {limit:.10g}, which is 1 + 2*eigmin(X'X/n)/lam"
            remedy = "Use a finite range that ends below that limit, or lower lam to raise it"
        return UnboundedError(
            f"The objective is unbounded below for {asked} with lam = {lam:.10g}. The "
            f"admissible range is {admissible}. {remedy}; select='cv' leaves out the part above "
            "the limit."
        )

    @cached_property
    def triangle(self) -> Array:
        """The triangular factor [R z] of [X y]/√n, so that RSS/n = ‖z − Rβ‖²."""
        n, p = self.data.n, self.data.p
        if p > MOST_COLUMNS:
            raise InputError(
                f"An alpha outside [0, 1] allows at most {MOST_COLUMNS:,} columns, and X has "
                f"{p:,}. Drop columns, or keep alpha within (0, 1)."
            )
        matrix, means = self.design.explicit()
        factor, height = np.zeros((0, p + 1)), max(_BLOCK_ENTRIES // p, 4 * p)
        for start in range(0, n, height):
            rows = slice(start, start + height)
            block = np.column_stack([dense(matrix[rows]) - means, self.y[rows]])
            factor = triangular_factor(factor, block)
        return factor / math.sqrt(n)

    @cached_property
    def inverse(self) -> Inverse | None:
        """R⁻¹, or None if the columns are dependent.

        Its largest singular value gives eigmin(XᵀX/n) accurately whatever the columns' units,
        which the smallest singular value of R would not.
        """
        n, p = self.data.n, self.data.p
        if p > n - self.intercept:
            return None
        upper, tolerance = self.triangle[:p, :p], rank_tolerance((n, p))
        lengths = np.abs(upper).max(axis=0)
        if np.any(np.abs(upper.diagonal()) <= tolerance * lengths):
            return None
        inverse = np.linalg.inv(upper)
        if not np.abs(lengths[:, None] * inverse).max() * tolerance < 1:
            return None
        return Inverse(inverse, *np.linalg.svd(inverse)[1:])

    def _without_constant_columns(self, data: Data) -> Data:
        """Their standardized coefficient is 0 whatever β is, so the penalty cannot see them."""
        self.kept = self.scale > 0
        if not self.kept.any() or self.design.root_mean_squares[~self.kept].any():
            raise InputError(
                "With standardize=True a constant column would be unpenalized. Keep only columns "
                "that vary, and use intercept=True."
            )
        return Data(data.X[:, self.kept], data.y)
