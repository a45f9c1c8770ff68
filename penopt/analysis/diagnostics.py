"""How ill-posed a design is, and what ridge does about it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from penopt.base.arrays import EPS, Array, Values
from penopt.base.display import Displayed
from penopt.base.errors import InputError
from penopt.base.tables import data_frame, text_table
from penopt.base.tolerances import rank_tolerance
from penopt.base.validation import feature_names, flag, number, real_array
from penopt.designs.design import Design
from penopt.designs.standardizing import standardized
from penopt.linalg.leastsquares import dense_matrix
from penopt.results.fit import labels

_SHOWN = 20


@dataclass(frozen=True, repr=False, eq=False)
class Collinearity(Displayed):
    """Linear dependence among columns that are scaled to unit length, and centred if asked.

    Attributes
    ----------
    rank : int
        The intercept is not counted.
    condition_number : float
        The largest singular value over the smallest; infinite if the columns are dependent.
    vif : ndarray
        Variance inflation factors 1/(1 − R²ⱼ), with R²ⱼ from regressing column j on the others.
        Infinite for a column that the others determine.
    duplicates : tuple of tuple of int
        Groups of columns that are multiples of each other, after centring.
    constant : tuple of int
        Columns that are zero, after centring.
    singular_values : ndarray
    feature_names : tuple of str or None
    """

    rank: int
    condition_number: float
    vif: Array
    duplicates: tuple[tuple[int, ...], ...]
    constant: tuple[int, ...]
    singular_values: Array
    feature_names: tuple[str, ...] | None

    def to_frame(self) -> Any:
        """Return each column's ``vif``, and the first column that it duplicates, if any."""
        names = labels(self.feature_names, len(self.vif))
        first = {j: names[group[0]] for group in self.duplicates for j in group[1:]}
        copied = [first.get(j) for j in range(len(names))]
        return data_frame({"vif": self.vif, "duplicate_of": copied}, names)

    def __repr__(self) -> str:
        names = labels(self.feature_names, len(self.vif))
        lines = [
            f"Rank {self.rank} of {len(names)} columns, "
            f"condition number {self.condition_number:.4g}"
        ]
        groups = [("Duplicates", group) for group in self.duplicates[:_SHOWN]]
        for title, group in [*groups, ("Constant", self.constant)]:
            if group:
                more = ", …" if len(group) > _SHOWN else ""
                lines.append(f"{title}: {', '.join(names[j] for j in group[:_SHOWN])}{more}")
        worst = np.argsort(-self.vif, kind="stable")[:_SHOWN]
        rows = [[names[j], f"{self.vif[j]:.4g}"] for j in worst]
        lines.append(text_table(["feature", "variance inflation"], rows))
        if len(names) > _SHOWN:
            lines.append(f"… and {len(names) - _SHOWN} more")
        return "\n".join(lines)


def collinearity(X: Any, *, intercept: bool = True) -> Collinearity:
    """Summarize the linear dependence among the columns of X, whatever their units.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame of shape (n, p)
    intercept : bool
        Whether the model has an intercept, so that the columns are centred first.
    """
    matrix = dense_matrix(X, "X")
    columns = _columns(matrix, intercept)
    peaks = np.abs(columns).max(axis=0)
    varying = peaks > 0
    columns = columns / np.where(varying, peaks, 1.0)  # so that no square underflows
    columns /= np.where(varying, np.linalg.norm(columns, axis=0), 1.0)
    # Centring magnifies the rounding of a column that lies far from zero.
    offset = np.max(np.abs(matrix[0, varying]) / peaks[varying], initial=0.0)
    tolerance = rank_tolerance(matrix.shape) + min(4 * EPS * offset, 1e-8)

    tall = columns.shape[0] > columns.shape[1]
    _, singular, right = np.linalg.svd(
        np.linalg.qr(columns, mode="r") if tall else columns, full_matrices=False
    )
    rank = int(np.count_nonzero(singular > tolerance * singular[0]))
    spread = float(singular[0] / singular[rank - 1]) if rank else 1.0
    # A column is free of the others exactly if its axis lies in the row space.
    outside = 1 - np.sum(right[:rank] ** 2, axis=0)
    determined = (rank < len(peaks)) & (outside > tolerance + min((tolerance * spread) ** 2, 1e-4))
    vif = np.where(determined, math.inf, np.sum((right[:rank].T / singular[:rank]) ** 2, axis=1))
    return Collinearity(
        rank=rank,
        condition_number=spread if rank == len(peaks) else math.inf,
        vif=vif,
        duplicates=_duplicates(columns, np.flatnonzero(varying & determined), tolerance),
        constant=tuple(np.flatnonzero(~varying).tolist()),
        singular_values=singular,
        feature_names=feature_names(X),
    )


@dataclass(frozen=True, repr=False, eq=False)
class RidgeSpectrum(Displayed):
    """What min RSS/(2n) + λ·½‖β‖² does along each principal direction of the design.

    Attributes
    ----------
    singular_values : ndarray
        The non-zero singular values s, largest first.
    n : int
        The number of rows.
    """

    singular_values: Array
    n: int

    @property
    def rank(self) -> int:
        return len(self.singular_values)

    def shrinkage(self, lam: Any) -> Array:
        """Return s²/(s² + nλ), the share of each least-squares component that ridge keeps.

        A list of λ gives one row for each.
        """
        strengths = real_array(lam, "lam")
        if not np.all(strengths >= 0):
            raise InputError(f"lam must be a non-negative number or a list of them, not {lam!r}.")
        return 1 / (1 + (np.sqrt(self.n * strengths)[..., None] / self.singular_values) ** 2)

    def degrees_of_freedom(self, lam: Any) -> Values:
        """Return Σ s²/(s² + nλ), the trace of the hat matrix. The intercept is not counted."""
        total = self.shrinkage(lam).sum(axis=-1)
        return total if total.ndim else float(total)

    def lam_for(self, degrees_of_freedom: float) -> float:
        """Return the λ with that many effective degrees of freedom, from 0 up to the rank."""
        from scipy.optimize import brentq

        wanted = number(degrees_of_freedom, "degrees_of_freedom", 0.0, self.rank)
        if wanted in (0, self.rank):
            return 0.0 if wanted == self.rank else math.inf
        # If every s were the same, nλ would be s²·(rank/wanted − 1): the extremes bracket it.
        logs = 2 * np.log(self.singular_values) + math.log((self.rank - wanted) / wanted / self.n)
        root = brentq(
            lambda t: self.degrees_of_freedom(math.exp(t)) - wanted,
            logs[-1] - 1, logs[0] + 1, xtol=4 * EPS, maxiter=500,
        )  # fmt: skip
        return math.exp(root)

    def __repr__(self) -> str:
        values = np.array2string(self.singular_values, precision=4, threshold=_SHOWN)
        return f"Ridge spectrum of rank {self.rank} from {self.n} rows; singular values\n{values}"


def ridge_spectrum(X: Any, *, intercept: bool = True, standardize: bool = False) -> RidgeSpectrum:
    """Return ridge's shrinkage factors and effective degrees of freedom, for every λ at once.

    λ is that of ``Problem(X, y, Ridge(), intercept=intercept, standardize=standardize)``.
    """
    matrix = dense_matrix(X, "X")
    columns = _columns(matrix, intercept)
    if flag(standardize, "standardize"):
        design, deviations = standardized(matrix, 1 / len(matrix), intercept)
        if columns[:, deviations == 0].any():
            raise InputError(
                "A constant column has no standard deviation to scale by. Drop it and pass "
                "intercept=True."
            )
        columns = design.explicit()[0]
    # The rank is judged in equal units, or a column in tiny units would pass for rounding.
    rank = collinearity(matrix, intercept=intercept).rank
    largest_first = np.argsort(-np.abs(columns).max(axis=0))  # keeps the small values accurate
    singular = np.linalg.svd(columns[:, largest_first], compute_uv=False)[:rank]
    return RidgeSpectrum(singular[singular > 0], len(matrix))


def _columns(matrix: Array, intercept: bool) -> Array:
    design = Design(matrix, 1 / len(matrix))
    return design.centred().matrix if flag(intercept, "intercept") else matrix


def _duplicates(columns: Array, suspects: Array, tolerance: float) -> tuple[tuple[int, ...], ...]:
    """Group unit columns that are equal up to sign, comparing only those with like projections."""
    probe = np.random.default_rng(0).normal(size=len(columns))
    keys = np.abs(probe @ columns)[suspects] / np.linalg.norm(probe)
    order = np.argsort(keys)
    groups = []
    for alike in np.split(suspects[order], np.flatnonzero(np.diff(keys[order]) > tolerance) + 1):
        while len(alike) > 1:
            first, block = columns[:, alike[0]], columns[:, alike]
            apart = np.linalg.norm(block * np.sign(first @ block) - first[:, None], axis=0)
            same = apart <= tolerance
            if same.sum() > 1:
                groups.append(tuple(sorted(alike[same].tolist())))
            alike = alike[~same]
    return tuple(sorted(groups))
