"""The least-squares problem that a subset search works on, and the best subsets found so far."""

import itertools
import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from penopt.base.arrays import Array, dense
from penopt.base.errors import InputError
from penopt.base.tolerances import rank_tolerance, sum_rounding
from penopt.model.model import Model

Support: TypeAlias = tuple[int, ...]

# A column counts as a combination of others if less than this share of its length is left.
DEPENDENT = 1e-10
_MOST_DENSIFIED = 50_000_000
_LARGEST_SVD = 1000
_MOST_EXAMINED = 5000  # subsets of one size, in the search for the fewest nearly dependent columns
_LARGEST_SCREENED = 40  # a larger subset that is dependent is only caught when it is refitted
_TIE = 1e-13  # subsets are tied if their losses differ by this share of √(L·L at 0)


class Columns:
    """L(β) = rest + ‖y − Aβ‖², where ``matrix`` is [A y] and A's columns have length 1.

    Zero columns and multiples of an earlier column are left out; ``kept`` lists the others.
    Unless it is very large, A is rotated to one row per unit of rank, so ``rest`` is the least L.

    Columns that are dependent by `DEPENDENT` but not by the rule of `least_squares` could fit
    better than the search can see. It takes ``unresolved_size`` columns, at least, to be so.
    """

    def __init__(self, model: Model) -> None:
        if model.design.is_sparse and model.n * model.p > _MOST_DENSIFIED:
            raise InputError(
                f"L0() works on a dense copy of X, of at most {_MOST_DENSIFIED:,} entries. "
                "Select columns with Lasso() first, or use Lq(0.5)."
            )
        root = np.sqrt(model.weights / 2) + np.zeros(model.n)
        explicit, means = model.design.explicit()
        A, y = root[:, None] * (dense(explicit) - means), root * model.y
        lengths = np.linalg.norm(A, axis=0)
        A /= np.where(lengths > 0, lengths, 1.0)
        first = _first_multiple(A)
        self.kept = np.flatnonzero((first == np.arange(model.p)) & (lengths > 0))
        self.lengths, self.repeated = lengths[self.kept], np.bincount(first)[self.kept] > 1
        self.count, self.total, self.rest = len(self.kept), float(y @ y), 0.0
        self.matrix = np.column_stack([A[:, self.kept], y])
        self.error = 2 * sum_rounding(model.n)  # in a column of A
        self.least_eigenvalue = 0.0  # of AᵀA, or a lower bound
        self.unresolved_size, self.merging_error = math.inf, 0.0
        self._least_singular = [1.0, 1.0]  # σ by subset size; the last serves the larger ones
        # The rule for rank sees columns before they are centred.
        raw = np.hypot(lengths, model.design.means * np.linalg.norm(root))
        shares, tolerance = lengths / np.where(raw > 0, raw, 1.0), rank_tolerance(A.shape)
        copies = np.flatnonzero(first != np.arange(model.p))
        if copies.size and _examine(A, shares, np.c_[first[copies], copies], tolerance)[0]:
            self.unresolved_size, self.merging_error = 2, 2 * DEPENDENT * math.sqrt(self.total)
        if 0 < min(model.n, self.count) <= _LARGEST_SVD:
            self._rotate(shares[self.kept], tolerance)
        self.rank = min(len(self.matrix), self.count)

    def rounding(self, loss: Array | float) -> Array:
        """Return the difference in L below which two subsets count as tied."""
        return _TIE * np.sqrt(np.maximum(loss, 0.0) * self.total) + _TIE**2 * self.total

    def uncertainties(self, size: int, likely: Support = ()) -> list[float]:
        """Return a bound on the error in √L of subsets up to a size, and then any estimate of it.

        A perturbation of the columns moves √L by at most ``error``·‖β‖₁, and ‖β‖ ≤ ‖y‖/σ. Among
        dependent columns a subset can have any σ. The estimate takes that of a ``likely`` one.
        """
        singular = [self._least_singular[min(size, len(self._least_singular) - 1)]]
        if size > 1 and not self.least_eigenvalue and self.unresolved_size == math.inf:
            singular = [DEPENDENT, max(min(singular[0], self._singular(likely)), DEPENDENT)]
        shares = (2 * _TIE + self.error * (1 + math.sqrt(size) / least) for least in singular)
        return [share * math.sqrt(self.total) + self.merging_error for share in shares]

    def is_least(self, loss: float) -> bool:
        """Tell whether no subset at all has a lower loss."""
        resolved = self.unresolved_size == math.inf
        return resolved and bool(loss <= self.rest + self.rounding(self.rest))

    def is_dependent(self, support: Support) -> bool:
        """Tell whether only rounding separates some columns. A small pivot can hide that."""
        return not self.least_eigenvalue and self._singular(support) <= self.error

    def _singular(self, support: Support) -> float:
        return float(np.linalg.svd(self.matrix[:, list(support)], compute_uv=False).min(initial=1))

    def residuals(self, support: Support) -> Array:
        """Return ``matrix`` less its projection on some columns."""
        basis = np.linalg.qr(self.matrix[:, list(support)])[0]
        return self.matrix - basis @ (basis.T @ self.matrix)

    def _rotate(self, shares: Array, tolerance: float) -> None:
        triangle = np.asarray(np.linalg.qr(self.matrix, mode="r"))
        left, singular, _ = np.linalg.svd(triangle[:, :-1], full_matrices=False)
        basis = left[:, singular > DEPENDENT]
        self.error += singular[singular <= DEPENDENT].max(initial=0.0)
        every = np.arange(self.count)[None]
        if singular[-1] <= DEPENDENT and _examine(triangle, shares, every, tolerance)[0]:
            self._find_unresolved_size(triangle, shares, tolerance)
        elif self.unresolved_size == math.inf:
            self._least_singular.append(float(singular[singular > DEPENDENT][-1]))
        self.matrix = basis.T @ triangle
        if len(self.matrix) == self.count:
            self.least_eigenvalue = singular[-1] ** 2
        self.rest = float(np.sum((triangle[:, -1] - basis @ self.matrix[:, -1]) ** 2))

    def _find_unresolved_size(self, triangle: Array, shares: Array, tolerance: float) -> None:
        for size in itertools.count(2):
            if not 0 < math.comb(self.count, size) <= _MOST_EXAMINED:
                break
            subsets = np.array(list(itertools.combinations(range(self.count), size)))
            unresolved, least = _examine(triangle, shares, subsets, tolerance)
            if unresolved:
                break
            self._least_singular.append(least)
        self.unresolved_size = min(self.unresolved_size, size)


def _examine(A: Array, shares: Array, subsets: Array, tolerance: float) -> tuple[bool, float]:
    """Tell if the two rules for rank differ on some subset, and give the least σ that counts."""
    blocks = A.T[subsets].mT
    singular = np.linalg.svd(blocks, compute_uv=False)
    raw = np.linalg.svd(blocks * shares[subsets][:, None], compute_uv=False)
    ranks = (raw > tolerance * np.maximum(raw[:, :1], 1.0)).sum(axis=1)
    resolved = singular > DEPENDENT
    return bool(np.any(ranks > resolved.sum(axis=1))), float(singular[resolved].min())


class Incumbents:
    """For each k, the best subset of at most k columns so far. Of tied ones it keeps the first."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.loss = np.full(columns.rank + 1, columns.total)
        self.supports: list[Support] = [()] * (columns.rank + 1)

    def offer(self, support: Support, loss: float) -> None:
        size, slack = len(support), self.columns.rounding(loss)
        for k in range(size, len(self.loss)):
            better = loss < self.loss[k] - slack
            if not (better or loss <= self.loss[k] + slack and size < len(self.supports[k])):
                break
            if k == size <= _LARGEST_SCREENED and self.columns.is_dependent(support):
                break
            self.loss[k], self.supports[k] = loss, support

    def select_forward(self) -> Iterator[int]:
        """Add the most useful column again and again, and yield each size reached."""
        matrix = self.columns.matrix.copy()
        support: Support = ()
        for _ in range(self.columns.rank):
            gain = gains(matrix)
            if (best := int(gain.argmax())) in support or gain[best] <= 0:
                return
            unit = matrix[:, best] / np.linalg.norm(matrix[:, best])
            matrix -= np.outer(unit, unit @ matrix)
            support = (*support, best)
            self.offer(support, self.columns.rest + matrix[:, -1] @ matrix[:, -1])
            yield len(support)

    def exchange(self, support: Support) -> Iterator[float]:
        """Try dropping, swapping and adding one column, and yield the work of each step."""
        neighbours = [support[:k] + support[k + 1 :] for k in range(len(support))]
        for base in (*neighbours, support):
            yield self.columns.matrix.size * (1 + len(base) / 50) + 20_000
            matrix = self.columns.residuals(base)
            self.offer(base, self.columns.rest + matrix[:, -1] @ matrix[:, -1])
            gain = gains(matrix)
            if gain.max(initial=0.0) > 0:
                best = int(gain.argmax())
                self.offer((*base, best), self.columns.rest + loss_with(matrix, best))


def gains(matrices: Array) -> Array:
    """Return by how much each column alone lowers L; −∞ for a dependent one. Takes stacks."""
    A, y = matrices[..., :-1], matrices[..., -1]
    squares = np.einsum("...ij,...ij->...j", A, A)
    products = (y[..., None, :] @ A)[..., 0, :]
    usable = squares > DEPENDENT**2
    return np.where(usable, products**2 / np.where(usable, squares, 1.0), -math.inf)


def loss_with(matrix: Array, j: int) -> float:
    """Return what column j leaves of y; ‖y‖² less its gain would cancel for a close fit."""
    a, y = matrix[:, j], matrix[:, -1]
    return float(np.sum((y - a * (a @ y / (a @ a))) ** 2))


def _first_multiple(A: Array) -> Array:
    """Return for each unit column the first column that equals it up to sign."""
    probe = np.sin(np.arange(1, len(A) + 1) ** 1.5)
    keys = (probe / np.linalg.norm(probe)) @ A
    order, first = np.argsort(np.abs(keys)), np.arange(A.shape[1])
    order = order[np.count_nonzero(A, axis=0)[order] > 0]
    runs = np.split(order, 1 + np.flatnonzero(np.diff(np.abs(keys[order])) > DEPENDENT))
    for run in (np.sort(run) for run in runs if len(run) > 1):
        while len(run) > 1:
            lead, others = A[:, run[:1]], A[:, run]
            same = np.linalg.norm(others - lead * (lead.T @ others), axis=0) <= DEPENDENT
            first[run[same]], run = run[0], run[~same]
    return first
