"""Kinlay's objective on one data set, and the factorizations that every α and λ share."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import Array, dense
from penopt.base.errors import InputError, UnboundedError
from penopt.designs.design import Design
from penopt.linalg.leastsquares import rank_tolerance
from penopt.model.data import Data

MOST_COLUMNS = 5000  # outside [0, 1] the work is on dense p×p matrices
_BLOCK_ENTRIES = 2**21
_PROVED_GAP = 1e-9


def penalty_value(coef: Array, alpha: float) -> float:
    """Return Σ (½(1 − α)βⱼ² + α|βⱼ|)."""
    return float(0.5 * (1 - alpha) * (coef @ coef) + alpha * np.abs(coef).sum())


def triangular_factor(*blocks: Array) -> Array:
    """Return the R of the QR factorization of stacked blocks of rows."""
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))


class Measure(NamedTuple):
    mse: float
    slope: Array  # the gradient, without the |β| term where β is 0
    kkt: float
    tolerance: float  # the largest gap that counts as none


class Objective:
    """RSS/n + λ·Σ (½(1 − α)βⱼ² + α|βⱼ|), with the intercept removed by centring."""

    def __init__(self, data: Data, intercept: bool) -> None:
        self.data, self.intercept = data, intercept
        self.design = Design.build(data.X, 1 / data.n, intercept)
        self.y, self._y_mean = data.y, 0.0
        if intercept:
            response = Design(data.y[:, None], 1 / data.n).centred()
            self.y, self._y_mean = response.matrix[:, 0], float(response.means[0])
        self.null_loss = float(self.y @ self.y) / data.n

    def intercept_for(self, coef: Array) -> float:
        return self._y_mean - float(coef @ self.design.means) if self.intercept else 0.0

    def measure(self, coef: Array, lam: float, alpha: float) -> Measure:
        """Judge coefficients on the caller's own data."""
        residual, spreads = self.design.predict(coef) - self.y, self.design.spreads
        mse, sizes = float(residual @ residual) / self.data.n, np.abs(coef)
        smooth = (2 / self.data.n) * self.design.correlate(residual) + lam * (1 - alpha) * coef
        slope = smooth + lam * alpha * np.sign(coef)
        violation = np.abs(slope) - (coef == 0) * (lam * alpha)
        reach = 2 * spreads * (math.sqrt(self.null_loss) + sizes @ spreads)
        reach += lam * (abs(1 - alpha) * sizes + abs(alpha))
        kkt = max(float(np.max(violation / np.where(reach > 0, reach, 1.0))), 0.0)
        terms = mse + lam * float(0.5 * abs(1 - alpha) * (coef @ coef) + abs(alpha) * sizes.sum())
        return Measure(mse, slope, kkt, _PROVED_GAP * max(terms, 1e-5 * self.null_loss))

    def alpha_max(self, lam: float) -> float:
        """Return α* = 1 + 2·eigmin(XᵀX/n)/λ, past which the objective is unbounded below."""
        if lam == 0:
            return math.inf
        return 1.0 if self.inverse is None else 1 + 2 / float(self.inverse[1][0]) ** 2 / lam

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
    def inverse(self) -> tuple[Array, Array, Array] | None:
        """The SVD of R⁻¹, or None if the columns are dependent.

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
        return np.linalg.svd(inverse)
