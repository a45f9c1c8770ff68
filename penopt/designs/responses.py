"""One design for each of several responses, without their Kronecker product."""

import copy

import numpy as np

from penopt.base.arrays import Array, Matrix, Values, dense, pick
from penopt.base.coupling import Coupling, Mixing
from penopt.base.errors import InputError
from penopt.base.immutable import cached
from penopt.designs.design import Design

LARGEST_EXPLICIT = 30_000_000  # entries of the block matrix, for methods that factor one


class Responses(Design):
    """K copies of the design ``base``. Coefficients and predictions go response by response.

    ``places`` lists the coefficients that are present, if not all. With ``contrasts`` each row's
    K predictions are less the last, a shift that the loss ignores; K − 1 intercepts then remain.
    """

    is_sparse = implicit = False

    def __init__(
        self, base: Design, responses: int, contrasts: bool, places: Array | None = None
    ) -> None:
        self._base, self.responses, self.contrasts, self.places = base, responses, contrasts, places
        self.n, self.p = responses * base.n, responses * base.p if places is None else len(places)
        self.levels, self.gathered, self.entries = (
            responses - contrasts,
            base.gathered,
            base.entries,
        )
        self.shares = self._per_row(base.shares) / responses
        self.columns = np.arange(base.p)  # of the whole design

    @property
    def base(self) -> Design:
        return self._base

    def like(self, base: Design) -> Design:
        return Responses(base, self.responses, self.contrasts, self.places)

    def predict(self, coef: Array) -> Array:
        table = self.table(coef)
        fitted = self.base.predict(self._contrasted(table).reshape(-1, self.base.p))
        return fitted.reshape(*coef.shape[:-1], self.n)

    def correlate(self, vector: Array) -> Array:
        products = self.base.correlate(vector.reshape(-1, self.base.n))
        return self.flat(self._balanced(products.reshape(*vector.shape[:-1], self.responses, -1)))

    def normal(self, weights: Values, coef: Array) -> Array:
        """Return ZᵀWZ·coef under a multiple of the shares, by one Gram matrix if that is small."""
        if not self._shares_gram:
            return super().normal(weights, coef)
        total = np.sum(weights) / np.sum(self.shares) / self.responses
        return total * self.flat(
            self._balanced(self._contrasted(self.table(coef)) @ self.shared_gram)
        )

    @cached
    def shared_gram(self) -> Array:
        """The Gram matrix of one response, under the shares of the rows."""
        return self.base.gram(self.base.shares)

    def table(self, coef: Array) -> Array:
        """Return the coefficients with a row for each response and a column for each of base's."""
        if self.places is not None:
            coef, given = np.zeros((*coef.shape[:-1], self.responses * self.base.p)), coef
            coef[..., self.places] = given
        return coef.reshape(*coef.shape[:-1], self.responses, self.base.p)

    def flat(self, table: Array) -> Array:
        coef = table.reshape(*table.shape[:-2], -1)
        return coef if self.places is None else coef.take(self.places, axis=-1)

    def constants(self, levels: Values) -> Values:
        return self.intercepts(levels).repeat(self.base.n, axis=-1)

    def intercepts(self, levels: Values) -> Array:
        """Return one intercept for each response."""
        levels = levels + np.zeros(self.levels)
        if not self.contrasts:
            return levels
        return np.concatenate([levels, 0 * levels[..., :1]], axis=-1)

    def totals(self, vector: Array) -> Values:
        sums = vector.reshape(*vector.shape[:-1], self.responses, -1).sum(axis=-1)
        return sums[..., : self.levels]

    def mean_predictions(self, coef: Array) -> Values:
        return self.table(coef) @ (self.base.means + np.zeros(self.base.p))

    def term_sizes(self, coef: Array, magnitudes: Array) -> Values:
        return np.linalg.norm(self.table(np.abs(coef) * magnitudes).sum(axis=-1), axis=-1)

    def own_terms(self, coef: Array, magnitudes: Array) -> Values:
        sums = self.table(np.abs(coef) * magnitudes).sum(axis=-1)
        return sums.sum() if self.contrasts else sums[self._located[0]]

    def arranged(self, index: Array) -> Array:
        return index

    def take(self, index: Array) -> Design:
        response, column = self.locate(index)
        used, column = np.unique(column, return_inverse=True)
        return self._part_of(self.base.take(used), self.columns[used], response, column)

    def joined(self, other: Design) -> Design:
        assert isinstance(other, Responses)
        fresh = np.flatnonzero(~np.isin(other.columns, self.columns))
        base, columns = self.base, np.r_[self.columns, other.columns[fresh]]
        if fresh.size:
            base = base.joined(other.base if len(fresh) == other.base.p else other.base.take(fresh))
        (own, first), (theirs, second) = self.locate(), other.locate()
        order = np.argsort(columns)
        second = order[np.searchsorted(columns, other.columns, sorter=order)][second]
        return self._part_of(base, columns, np.r_[own, theirs], np.r_[first, second])

    def locate(self, index: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Return the response and the column of base for some coefficients."""
        return self._located[0][index], self._located[1][index]

    @cached
    def _located(self) -> tuple[Array, Array]:
        return np.divmod(np.arange(self.p) if self.places is None else self.places, self.base.p)

    def gram(self, weights: Values, coupling: Coupling | None = None) -> Array:
        response, column = self.locate()
        if self._is_shared(weights) and coupling is None:
            total = np.sum(weights) / np.sum(self.shares) / self.responses
            between = self._between(response, response)
            return total * between * self.shared_gram[np.ix_(column, column)]
        # A loss with contrasts has a Hessian that ignores them already.
        gram, weights = np.zeros((self.p, self.p)), weights.reshape(self.responses, -1)
        if coupling is not None:
            assert isinstance(coupling, Mixing)
            mixed = self._rows[column] * coupling.factors[response]
            gram = -(mixed @ mixed.T)
        for k, own in enumerate(weights):
            index = np.flatnonzero(response == k)
            rooted = self._rows[column[index]] * np.sqrt(own)
            gram[np.ix_(index, index)] += rooted @ rooted.T
        return gram

    def cross(self, weights: Values, right: Design) -> Array:
        assert isinstance(right, Responses)
        (first, rows), (second, columns) = self.locate(), right.locate()
        between = self._between(first, second)
        shared = self.base.cross(pick(weights, slice(self.base.n)), right.base)
        return between * shared[np.ix_(rows, columns)]

    def combined(self, basis: Matrix) -> Design:
        require_small(self.n * basis.shape[1])
        return Design(self.predict(dense(basis).T).T, self.shares)

    def explicit(self) -> tuple[Matrix, Array]:

        require_small(self.p * self.base.n * (1 + self.contrasts))
        matrix = self.blocks(self._rows.T)
        return matrix if self.places is None else matrix[:, self.places], np.zeros(self.p)

    def blocks(self, matrix: Matrix) -> Matrix:
        """Return the sparse matrix that does for all responses what a given one does for one."""
        from scipy import sparse

        pattern = sparse.csc_array(self._contrasted(np.eye(self.responses)))
        return sparse.kron(pattern, sparse.csc_array(matrix), format="csc")

    @cached
    def removed(self) -> Values:  # type: ignore[override]
        return self._per_coefficient(self.base.removed)

    @property
    def means(self) -> Values:
        return self._per_coefficient(self.base.means)

    @cached
    def offsets(self) -> Values:
        return self._per_coefficient(self.base.offsets)

    @cached
    def root_mean_squares(self) -> Array:
        return self._per_coefficient(self.base.root_mean_squares)

    @cached
    def spreads(self) -> Array:
        return self._per_coefficient(self.base.spreads)

    @cached
    def size_limit(self) -> float:
        return self.base.size_limit

    @cached
    def single(self) -> Design:
        if self._shares_gram or self.base.single is self.base:
            return self
        rough = copy.copy(self)
        rough._base = self.base.single  # type: ignore[assignment]
        return rough

    @cached
    def _shares_gram(self) -> bool:
        return self.base.p <= min(2 * self.base.n, 0.5 * self.entries**0.5 + 200)

    def _per_coefficient(self, sizes: Values) -> Values:
        """Restate a size of each column of base, for a column that is zero in other responses."""
        sizes = sizes / self.responses**0.5
        return sizes[self.locate()[1]] if isinstance(sizes, np.ndarray) else sizes

    def _per_row(self, values: Values) -> Values:
        return np.tile(values, self.responses) if isinstance(values, np.ndarray) else values

    def _is_shared(self, weights: Values) -> bool:
        ratios = np.asarray(weights / self.shares)
        return bool(np.ptp(ratios) <= 1e-15 * ratios.max())

    def _contrasted(self, table: Array) -> Array:
        return table - table[..., -1:, :] if self.contrasts else table

    def _balanced(self, table: Array) -> Array:
        """The adjoint of `_contrasted`, in place."""
        if self.contrasts:
            table[..., -1, :] = -table[..., :-1, :].sum(axis=-2)
        return table

    def _between(self, first: Array, second: Array) -> Array:
        if not self.contrasts:
            return first[:, None] == second
        return self._balanced(self._contrasted(np.eye(self.responses)))[np.ix_(first, second)]

    def _part_of(self, base: Design, columns: Array, response: Array, column: Array) -> Design:
        part = Responses(base, self.responses, self.contrasts, response * base.p + column)
        part.columns = columns
        return part

    @cached
    def _rows(self) -> Array:
        """The columns of base, as the rows of a dense array."""
        matrix, means = self.base.explicit()
        return np.ascontiguousarray((dense(matrix) - means).T)


def require_small(entries: int) -> None:
    if entries > LARGEST_EXPLICIT:
        raise InputError(
            f"This problem needs the rows of all responses as one matrix, of {entries:,} entries; "
            f"the limit is {LARGEST_EXPLICIT:,}. Fit fewer responses at a time, or use a positive "
            "lam with a smooth loss and one of Lasso, ElasticNet, Ridge, L21 and NuclearNorm."
        )
