"""The total variation of an image, or of an array of any number of dimensions."""

import math
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, Values
from penopt.base.errors import InputError
from penopt.base.immutable import cached
from penopt.base.registry import PENALTIES
from penopt.base.tolerances import FEW_ROUNDINGS
from penopt.base.validation import count, flag
from penopt.linalg.cosines import Cosines
from penopt.penalties.base import Penalty
from penopt.penalties.combined import Composed
from penopt.penalties.elastic_net import Lasso
from penopt.penalties.group import GroupLasso


@PENALTIES.add(fixture="total_variation", example=lambda p: ((1, p),))
class TotalVariation(Composed):
    """Ω(β) = Σ over pixels of the norm of the differences to the next pixel along each axis.

    Parameters
    ----------
    shape : tuple of int
        The image is ``coef.reshape(shape)``. A difference that would leave it counts as 0.
    isotropic : bool
        Whether that norm is the 2-norm. The 1-norm favours edges along the axes.
    """

    def __init__(self, shape: Any, isotropic: bool = True) -> None:
        self.shape = tuple(count(side, "Each side of shape") for side in np.ravel(shape).tolist())
        self.isotropic = flag(isotropic, "isotropic")
        self._axes, size = (
            [k for k, side in enumerate(self.shape) if side > 1],
            math.prod(self.shape),
        )
        if not self._axes:
            raise InputError(
                f"An image of shape {self.shape} has no differences. Give more pixels."
            )
        several = isotropic and len(self._axes) > 1
        outer = GroupLasso.regular(len(self._axes), np.ones(size)) if several else Lasso()
        super().__init__(outer, None)

    def operator(self, p: int) -> Matrix:
        if p != math.prod(self.shape):
            raise InputError(
                f"TotalVariation({self.shape}) needs {math.prod(self.shape):,} coefficients, "
                f"not {p:,}."
            )
        return self._differences

    def null_space(self, p: int) -> Array:
        return np.full((p, 1), p**-0.5)

    def onto_null_space(self, beta: Array) -> Array:
        return np.full(len(beta), beta.mean())

    @cached
    def cosines(self) -> Cosines:
        return Cosines(self.shape)

    def gauge_near(self, u: Array, multiplier: Array) -> Values:
        """Mend the multiplier v by least squares, so that Dᵀv = u, and return its largest norm.

        What rounding leaves of u can flow off along one row and one column of the image.
        """
        D, u = self._differences, u - u.mean()
        mended = multiplier + D @ self.cosines.solve(
            u - multiplier @ D, np.r_[np.inf, self.cosines.laplacian[1:]]
        )
        left = np.abs(u - mended @ D).max() + FEW_ROUNDINGS * np.abs(mended).max()
        return max(self.outer.dual_norm(mended) + sum(self.shape) * left, 1.0)

    def formula(self, beta: str) -> str:
        size = "×".join(map(str, self.shape))
        return f"Σ over {size} pixels ‖∇({beta})‖{'₂' if self.isotropic else '₁'}"

    def __repr__(self) -> str:
        return f"TotalVariation({self.shape}{'' if self.isotropic else ', isotropic=False'})"

    @cached
    def _differences(self) -> Matrix:
        from scipy import sparse

        size, blocks = math.prod(self.shape), []
        for axis in self._axes:
            stride = math.prod(self.shape[axis + 1 :])
            inside = 1.0 * (np.arange(size) // stride % self.shape[axis] < self.shape[axis] - 1)
            blocks.append(sparse.diags_array([-inside, inside[:-stride]], offsets=[0, stride]))
        matrix = sparse.vstack(blocks, format="csr")
        matrix.eliminate_zeros()
        return matrix


def grid_of(penalty: Penalty) -> tuple[TotalVariation, float] | None:
    """Return the total variation that a penalty is a multiple of, and that factor."""
    own, factor = getattr(penalty, "inner", penalty), getattr(penalty, "factor", 1.0)
    return (own, factor) if type(own) is TotalVariation and penalty.plain else None
