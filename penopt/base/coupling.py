"""The part of a loss's Hessian that ties predictions together: H = diag(curvature) − AᵀA."""

from abc import ABC, abstractmethod

import numpy as np

from penopt.base.arrays import EPS, Array, Matrix, Values, dense


class Coupling(ABC):
    """The matrix A. Its products act on the last axis, so they take stacks of vectors too."""

    @abstractmethod
    def times(self, v: Array) -> Array: ...

    @abstractmethod
    def transposed_times(self, u: Array) -> Array: ...

    def of(self, matrix: Matrix) -> Array:
        """Return A·matrix."""
        return self.times(dense(matrix).T).T


class Mixing(Coupling):
    """Row i of A adds up the K predictions of row i of the data, with the ``factors`` (K, n)."""

    def __init__(self, factors: Array) -> None:
        self.factors = factors

    def times(self, v: Array) -> Array:
        return (v.reshape(*v.shape[:-1], *self.factors.shape) * self.factors).sum(axis=-2)

    def transposed_times(self, u: Array) -> Array:
        return (u[..., None, :] * self.factors).reshape(*u.shape[:-1], -1)


def bent(curvature: Values, coupling: Coupling | None, v: Array) -> Array:
    """Return Hv."""
    if coupling is None:
        return curvature * v
    return curvature * v - coupling.transposed_times(coupling.times(v))


def hessian_root(curvature: Array, coupling: Coupling, columns: Array) -> Array:
    """Return an R, with at most one row for each of ``columns``, where RᵀR·columns = H·columns."""
    root = np.sqrt(curvature)
    basis = np.linalg.qr(columns * root[:, None])[0].T / root
    images = bent(curvature, coupling, basis)
    values, axes = np.linalg.eigh(images @ basis.T)  # they lie between 0 and 1
    return (axes / np.sqrt(np.maximum(values, 16 * EPS))).T @ images
