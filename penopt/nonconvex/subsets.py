"""The least-squares problem that a subset search works on, and the best subsets found so far."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from penopt.base.arrays import EPS, Array, dense
from penopt.base.errors import InputError
from penopt.model.model import Model

Support: TypeAlias = tuple[int, ...]

# A column counts as a combination of others if less than this share of its length is left.
DEPENDENT = 1e-10
_MOST_DENSIFIED = 50_000_000
_LARGEST_SVD = 1000


class Columns:
    """L(β) = rest + ‖y − Aβ‖², where ``matrix`` is [A y] and A's columns have length 1.

    Zero columns and multiples of an earlier column are left out; ``kept`` lists the others.
    Unless it is very large, A is rotated to one row per unit of rank, so ``rest`` is the least L.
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
        self.error = 64 * EPS  # in a column of A
        self.least_eigenvalue = 0.0  # of AᵀA, or a lower bound
        if 0 < min(model.n, self.count) <= _LARGEST_SVD:
            self._rotate()
        self.rank = min(len(self.matrix), self.count)

    def rounding(self, loss: Array | float) -> Array:
        """Return the difference in L below which two subsets count as tied."""
        return 1e-13 * np.sqrt(np.maximum(loss, 0.0) * self.total) + 1e-26 * self.total

    def residuals(self, support: Support) -> Array:
        """Return ``matrix`` less its projection on some columns."""
        basis = np.linalg.qr(self.matrix[:, list(support)])[0]
        return self.matrix - basis @ (basis.T @ self.matrix)

    def coef(self, support: Support, p: int) -> Array:
        """Return the least-squares coefficients on a support, for all p columns of the model."""
        chosen, coef = list(support), np.zeros(p)
        basis, triangle = np.linalg.qr(self.matrix[:, chosen])
        solved = np.linalg.solve(triangle, self.matrix[:, -1] @ basis)
        coef[self.kept[chosen]] = solved / self.lengths[chosen]
        return coef

    def _rotate(self) -> None:
        triangle = np.asarray(np.linalg.qr(self.matrix, mode="r"))
        left, singular, _ = np.linalg.svd(triangle[:, :-1], full_matrices=False)
        basis = left[:, singular > DEPENDENT]
        self.error += 2 * singular[singular <= DEPENDENT].max(initial=0.0)
        self.matrix = basis.T @ triangle
        if len(self.matrix) == self.count:
            self.least_eigenvalue = singular[-1] ** 2
        self.rest = float(np.sum((triangle[:, -1] - basis @ self.matrix[:, -1]) ** 2))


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
