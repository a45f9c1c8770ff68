"""A convex quadratic: the squared loss itself, or the Newton model of another smooth loss."""

from collections.abc import Callable

import numpy as np

from penopt.base.arrays import EPS, Array, Values, column
from penopt.base.face import Jacobian
from penopt.designs.design import Design, Single
from penopt.model.model import Model
from penopt.model.records import Solution

# Up to these sizes H is cheaper than the products it spares. A Newton model is used only once.
LARGEST_EAGER_GRAM = 600
_LARGEST_EAGER_HESSIAN = 400
_LARGEST_ALWAYS_FACTORED = 250
_LARGEST_FACTORED = 4000
_PRODUCTS_BEFORE_SINGLE = 8  # about what the conversion to single precision costs


class Quadratic:
    """q(x) = ½xᵀHx − linearᵀx, with H = Zᵀ diag(weights) Z − total·meansᵀmeans.

    A small H is held as a matrix, ``gram``. A large one is applied as a product with Z, until
    the products have cost as much as a factorization would.
    ``size`` is such that |linearⱼ| is about size·√Hⱼⱼ at most; ``rank`` bounds that of H.
    """

    linear: Array

    def __init__(
        self, model: Model, weights: Values, size: float, total: float, means: Array | None = None
    ) -> None:
        self._model, self._design, self._weights, self._means = model, model.design, weights, means
        self._total, self.rows = total, model.n
        self.size = size / self._total**0.5
        self.rank = model.design.levels * (model.design.base.n - model.intercept)
        self._own = weights is model.weights
        self._products = 0
        self._block: tuple[Array, Array] | None = None
        self.gram: Array | None = None
        held = self._own and model.has_gram
        if held or model.p <= (LARGEST_EAGER_GRAM if self._own else _LARGEST_EAGER_HESSIAN):
            diagonal = self.hold().diagonal()
        else:
            diagonal = self._total * self._design.root_mean_squares**2
            if not self._own and self._design.is_sparse:  # few rows may hold a column's curvature
                diagonal = self._design.stored_squares(weights) + 1e-3 * diagonal
        if np.count_nonzero(diagonal > 0) < model.p:
            diagonal = np.where(diagonal > 0, diagonal, self._total * model.spreads**2)
        self.diagonal, self.root = diagonal, np.sqrt(diagonal)
        self._rounded = self.root * model.design.rounding_share

    @classmethod
    def of(cls, model: Model) -> "Quadratic":
        """Return the squared loss of a model, less its constant."""
        quadratic = cls(model, model.weights, model.scales.gradient, model.loss.total_weight)
        quadratic.linear = model.correlations
        return quadratic

    @classmethod
    def around(
        cls, model: Model, solution: Solution, curvature: Array, size: float
    ) -> tuple["Quadratic", Callable[[Array], Values]]:
        """Return the Newton model with the intercept minimized out, and that intercept's step."""
        point, total = model.evaluate(solution), curvature.sum()
        gradient, means, slope = point.gradient, None, 0.0
        if model.intercept:
            means, slope = model.design.correlate(curvature) / total, point.theta.sum()
            gradient = gradient - slope * means
        newton = cls(model, curvature, size, total, means)
        newton.linear = newton.product(solution.coef) - gradient
        return newton, lambda move: 0.0 if means is None else -slope / total - means.dot(move)

    def hold(self) -> Array:
        """Build H as a matrix."""
        if self.gram is None:
            self.gram = self._model.gram if self._own else self._gram_of(self._design, np.asarray)
        return self.gram

    def product(self, x: Array) -> Array:
        return self._through(self._design, x) if self.gram is None else self.gram.dot(x)

    def estimate(self, x: Array) -> Array:
        """Return Hx to about seven digits, which halves the memory that a large product reads."""
        self._products += 1
        if self.gram is not None:
            return self.gram.dot(x)
        worthwhile = self._products > _PRODUCTS_BEFORE_SINGLE or "single" in vars(self._design)
        return self._through(self._design.single if worthwhile else self._design, x)

    def bent(self, change: Array) -> Array:
        """Return the model's change in the loss's gradient, for a change in the predictions."""
        return self._weights * change

    def gradient(self, x: Array) -> Array:
        return self.product(x) - self.linear

    def rounding(self, x: Array) -> Array:
        """Estimate the rounding error of each entry of the gradient."""
        return (8 * EPS * (self.size + self._design.own_terms(x, self.root))) * self._rounded

    def merits_factoring(self, size: int) -> bool:
        """Tell whether to factor ``size`` rows and columns of H, rather than go on by products."""
        if size <= _LARGEST_ALWAYS_FACTORED:
            return True
        if not self._design.has_matrix:
            return False
        design, built = self._design, self._model.p if self._model.suits_gram else size
        # In nanoseconds, as measured; only the ratios matter.
        product, cost = 4e4 + 0.2 * design.p**2, 5 * size**2 + 0.009 * size**3
        if self.gram is None:
            product = 6e4 + design.entries * (2.5 if design.is_sparse else 0.16)
            cost += built**2 * (6 if design.is_sparse else 0.017 * design.n)
        return self._fits(size) and cost < self._products * product

    @property
    def suits_kernel(self) -> bool:
        """Whether the rows are fewer than the columns, and few enough for a system of their own."""
        single = self._design.responses == 1 and self._design.has_matrix
        return single and self.rows < self._design.p and self._fits(2 * self.rows)

    def submatrix(self, index: Array) -> Array:
        """Return a copy of some rows and columns of H."""
        if self.gram is not None or self._model.suits_gram:
            return self.hold().take(index, 0).take(index, 1)
        if self._block is None or not np.array_equal(self._block[0], index):
            self._block = index, self._gram_of(self._design.take(index), lambda v: v[..., index])
        return self._block[1].copy()

    def along(self, index: Array, weights: Array, starts: Array) -> Array:
        """Return BᵀHB. Column k of B has the ``weights`` at ``index``, from starts[k] on."""
        if self.gram is not None:
            block = self.submatrix(index) * (weights[:, None] * weights)
            return np.add.reduceat(np.add.reduceat(block, starts), starts, axis=1)
        from scipy import sparse

        ends = np.append(starts, len(index))
        basis = sparse.csc_array((weights, index, ends), shape=(self._design.p, len(starts)))
        return self._gram_of(self._design.combined(basis), lambda v: v @ basis)

    def factor_product(self, x: Array) -> Array:
        """Return Ax, where H = AᵀA and A has one row for each row of the data."""
        return np.sqrt(self._weights) * self._predict(self._design, x)

    def factor_transposed(self, y: Array) -> Array:
        """Return Aᵀy."""
        y = np.sqrt(self._weights) * y
        products = self._design.correlate(y)
        return products if self._means is None else products - y.sum() * self._means

    def kernel(self, jacobian: Jacobian, steps: Values) -> Array:
        """Return A·J·diag(steps)·Aᵀ."""
        design, kernel = self._design, np.zeros((self.rows, self.rows))
        diagonal, lift = jacobian.mapped(lambda j: j, 1 / steps)
        if (free := diagonal.nonzero()[0]).size:
            kernel += design.take(free).kernel(diagonal[free])
        if lift.size:
            kernel += design.combined(jacobian.axes).kernel(lift)
        if self._means is not None:
            kernel -= self._weights @ kernel / self._total
            kernel -= (kernel @ self._weights / self._total)[:, None]
        root = np.sqrt(self._weights)
        return kernel * root * column(root)

    def _fits(self, size: int) -> bool:
        """Tell whether a square matrix of this size is no burden beside the data."""
        return size <= _LARGEST_FACTORED and size**2 <= 4 * self._design.entries + 4e5

    def _predict(self, design: Design | Single, x: Array) -> Array:
        fitted = design.predict(x)
        return fitted if self._means is None else fitted - self._means.dot(x)

    def _through(self, design: Design | Single, x: Array) -> Array:
        if self._own and design is self._design:
            return self._design.normal(self._weights, x)
        return design.correlate(self._weights * self._predict(design, x))

    def _gram_of(self, design: Design, restated: Callable[[Array], Array]) -> Array:
        """Return H on some columns or combinations, in whose terms a gradient is ``restated``."""
        gram = design.gram(self._weights)
        if self._means is not None:
            means = restated(self._means)
            gram -= (self._total * means)[:, None] * means
        return gram
