"""How a fit responds to y and to λ, from the Newton system reduced to its face.

With B a basis of the face and C = [Z·B, 1], the Hessian is H = CᵀWC + λ·Bᵀ∇²Ω·B. The hat matrix is
C·H⁻¹·CᵀW, and the coefficients move with λ along −B·H⁻¹·Bᵀ∇Ω.
"""

import math

import numpy as np

from penopt.analysis.fit_face import FitFace
from penopt.base.arrays import TINY, Array, Matrix, dense
from penopt.base.coupling import hessian_root
from penopt.base.errors import InputError
from penopt.base.immutable import cached
from penopt.base.tolerances import TIE
from penopt.linalg.pencil import inverse_root, reduced_width, solution_space
from penopt.linalg.rank import echelon, null_basis, unit_rows
from penopt.model.model import Model
from penopt.model.principal_axes import with_intercept
from penopt.model.records import Solution

LARGEST_DENSE = 60_000_000  # entries


def require_smooth(model: Model) -> None:
    if not model.loss.smooth:
        raise InputError(
            f"This needs the second derivatives of the loss, and {model.loss!r} has none. Use a "
            "smooth loss such as Huber(), or choose the strength with cross_validate()."
        )


def require_room(entries: int) -> None:
    if entries > LARGEST_DENSE:
        raise InputError(
            f"This needs a dense matrix of {entries:,} entries, and the limit is "
            f"{LARGEST_DENSE:,}. Take a stronger penalty, or use cross_validate()."
        )


class Sensitivity:
    """The derivatives of one solution at a fixed λ, in the model's coordinates."""

    def __init__(self, model: Model, solution: Solution) -> None:
        require_smooth(model)
        self.model, self.solution = model, solution
        self.face = FitFace(model, solution.coef, solution.lam)
        self.index, self._groups, self._equations = self.face.reduced

    @cached
    def eta(self) -> Array:
        return self.model.design.predict(self.solution.coef) + self.model.design.constants(
            self.solution.intercept
        )

    @cached
    def weights(self) -> Array:
        """The Hessian W of the loss in the predictions, apart from any coupling."""
        model = self.model
        return model.loss.curvature(model.y, self.eta, model.weights) + np.zeros(model.n)

    @cached
    def df(self) -> float:
        """The trace of the hat matrix, less the intercept's 1. Without curvature it is a rank."""
        if self.face.roots:
            images = self._rooted(self.system[0]) @ self._inverse
            return max(float(np.vecdot(images, images).sum()) - self.model.levels, 0.0)
        if (rank := self._structural_rank()) is None:
            rank = self._inverse.shape[1]
        return float(max(rank - self.model.levels, 0))

    @cached
    def variances(self) -> Array:
        """The diagonal of C·H⁻¹·Cᵀ."""
        images = self.system[0] @ self._inverse
        return np.vecdot(images, images)

    @property
    def leverage(self) -> Array:
        if self.model.loss.coupled:
            raise InputError(
                "Leverages need a loss that is a sum over single predictions, which the Cox and "
                "multinomial losses are not. Use cross_validate(), or the criterion 'aic'."
            )
        return self.weights * self.variances

    @property
    def is_regular(self) -> bool:
        """Whether H is invertible, so that no direction of the face leaves the objective alone."""
        return self._inverse.shape[0] == self._inverse.shape[1]

    @cached
    def velocity(self) -> Array:
        """The derivative of the coefficients in λ; one of many, if H is singular."""
        velocity, basis = np.zeros(self.model.p), self.system[3]
        if self.solution.lam < math.inf:
            slopes = self.face.gradient[self.index]
            slopes = slopes if basis is None else slopes @ basis
            inverse = self._inverse[: len(slopes)]
            step = -inverse @ (slopes @ inverse)
            velocity[self.index] = step if basis is None else basis @ step
        return velocity

    @cached
    def system(self) -> tuple[Array, Array, Array, Matrix | None]:
        """C; a matrix whose Gram matrix is H; the sizes of its columns; and B on ``index``."""
        from scipy import sparse

        model, basis = self.model, self._groups
        if self._equations is not None:
            require_room(max(self._equations.shape) * self._equations.shape[1])
            basis = basis @ echelon(null_basis(unit_rows(self._equations.toarray())))[0]
        width = len(self.index) if basis is None else basis.shape[1]
        require_room(model.n * width)
        columns, squares, roots = np.zeros((model.n, 0)), model.spreads[self.index] ** 2, None
        if width:
            matrix, means = model.design.take(self.index).explicit()
            if basis is not None:
                matrix, means = matrix @ basis, means @ basis
            columns = dense(matrix) - means if means.any() else dense(matrix)
        if self.face.roots:
            roots = sparse.vstack(self.face.roots, format="csr")[:, self.index]
            roots = roots if basis is None else roots @ basis
            if reduced_width(model.n, roots) < width:
                space = solution_space(columns, roots)
                columns, roots = columns @ space, roots @ space
                basis = space if basis is None else basis @ space
        squares = squares if basis is None else squares @ (basis * basis)
        columns = with_intercept(model, columns)
        stack = self._rooted(columns)
        squares = np.append(squares, [1.0] * model.levels) * (self.weights.sum() or 1.0)
        if roots is not None:
            require_room(math.prod(roots.shape))
            roots = np.pad(dense(roots), ((0, 0), (0, model.levels)))
            stack, squares = np.vstack([stack, roots]), squares + np.sum(roots**2, axis=0)
        return columns, stack, np.sqrt(squares), basis

    def _rooted(self, columns: Array) -> Array:
        """Return a matrix whose Gram matrix is CᵀWC."""
        model = self.model
        if not (model.loss.coupled and columns.size):
            return np.sqrt(self.weights)[:, None] * columns
        coupling = model.loss.coupling(model.y, self.eta, model.weights)
        assert coupling is not None
        return hessian_root(self.weights + TINY, coupling, columns) @ columns

    @cached
    def _inverse(self) -> Array:
        """T with H⁻¹ = TTᵀ."""
        return inverse_root(*self.system[1:3])

    def _structural_rank(self) -> int | None:
        """Return the rank of C if sparsity proves it, as for a signal that is observed directly.

        Columns that each have a row to themselves are independent, and so are equations that each
        start in another column.
        """
        model, equations = self.model, self._equations
        if model.loss.coupled or not (
            model.design.is_sparse and self.index.size and self.weights.all()
        ):
            return None
        matrix = model.design.take(self.index).explicit()[0]
        matrix = matrix if self._groups is None else matrix @ self._groups
        alone = (matrix != 0).sum(axis=1) == 1
        if not np.all(squares := alone @ (matrix * matrix)):
            return None
        constant = alone @ matrix / squares  # the only coefficients that could predict 1
        count, repeats_intercept = matrix.shape[1], np.abs(matrix @ constant - 1).max() <= TIE
        if equations is not None:
            starts = np.minimum.reduceat(equations.indices, equations.indptr[:-1])
            if len(np.unique(starts)) < len(starts):
                return None
            count -= len(starts)
            sizes = abs(equations) @ np.abs(constant)
            repeats_intercept &= np.all(np.abs(equations @ constant) <= TIE * sizes)
        return count + (model.intercept and not repeats_intercept)
