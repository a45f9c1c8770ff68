"""Read affine CVXPY expressions as sparse matrices. Entries are numbered row by row."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import Array, Expression, Matrix, Values, dense, is_sparse

_WIDEST = 8  # symbols to an entry, beyond which the entry becomes a symbol itself


class Unrecognized(Exception):
    """The expression has a part with no native form. The message names that part."""


class Affine(NamedTuple):
    """Entry i is constantᵢ + Σₖ factorsᵢₖ·(the symbol numbered symbolsᵢₖ)."""

    symbols: Array
    factors: Array
    constant: Array

    @classmethod
    def joined(cls, parts: list["Affine"]) -> "Affine":
        width = max(part.symbols.shape[1] for part in parts)

        def padded(values: Array) -> Array:
            extra = width - values.shape[1]
            return np.pad(values, ((0, 0), (0, extra))) if extra else values

        return cls(
            np.concatenate([padded(part.symbols) for part in parts]),
            np.concatenate([padded(part.factors) for part in parts]),
            np.concatenate([part.constant for part in parts]),
        )

    @classmethod
    def of(cls, symbols: Array) -> "Affine":
        return cls(symbols[:, None], np.ones((len(symbols), 1)), np.zeros(len(symbols)))

    def take(self, rows: Array) -> "Affine":
        return Affine(self.symbols[rows], self.factors[rows], self.constant[rows])

    def scaled(self, factors: Values) -> "Affine":
        return Affine(self.symbols, (self.factors.T * factors).T, self.constant * factors)


class Symbols:
    """The entries of some variables, followed by the linear forms in them that have been met."""

    def __init__(self, variables: list[Any]) -> None:
        starts = np.cumsum([0, *(variable.size for variable in variables)])
        self.size = self._count = int(starts[-1])
        self._read = {
            id(variable): Affine.of(np.arange(start, start + variable.size))
            for variable, start in zip(variables, starts, strict=False)
        }
        self.variables, self._nodes = variables, list(variables)
        self._forms: list[Matrix] = []
        self._named: dict[bytes, Array] = {}

    def affine(self, node: Expression) -> Affine:
        if id(node) not in self._read:
            self._read[id(node)] = self._affine(node)
            self._nodes.append(node)  # so that no other node takes its id
        return self._read[id(node)]

    def single(self, entries: Affine) -> Affine:
        """Return the same entries with one symbol each. Equal arguments get equal symbols."""
        if entries.symbols.shape[1] == 1:
            return entries
        if not entries.symbols.size:
            zeros = np.zeros((len(entries.constant), 1))
            return Affine(zeros.astype(int), zeros, entries.constant)
        if np.all(entries.symbols == entries.symbols[:, :1]):
            factors = entries.factors.sum(axis=1, keepdims=True)
            return Affine(entries.symbols[:, :1], factors, entries.constant)
        if (key := entries.symbols.tobytes() + entries.factors.tobytes()) not in self._named:
            self._named[key] = self._introduced(entries)
        return Affine.of(self._named[key])._replace(constant=entries.constant)

    def matrix(self, entries: Affine) -> Matrix:
        """Return the linear part of some entries, with a column for each entry of a variable."""
        from scipy import sparse

        (rows, width), used = entries.symbols.shape, entries.symbols.ravel()
        parts = (entries.factors.flatten(), used.copy(), np.arange(rows + 1) * width)
        if used.max(initial=0) < self.size:
            matrix = sparse.csr_array(parts, shape=(rows, self.size))
        else:
            matrix = sparse.csr_array(parts, shape=(rows, self._count)) @ self._table()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def _table(self) -> Matrix:
        """Return the form of each symbol. Runs of forms in the variables alone are read at once."""
        from scipy import sparse

        table, pending = [sparse.eye_array(self.size, format="csr")], []
        for form in (*self._forms, None):
            if isinstance(form, Affine):
                pending.append(form)
                continue
            table += [self.matrix(Affine.joined(pending))] if pending else []
            table, pending = table if form is None else [*table, form], []
        self._forms = table[1:]
        return sparse.vstack(table, format="csr")

    def _introduced(self, form: Affine | Matrix) -> Array:
        if isinstance(form, Affine) and (
            form.symbols.max() >= self.size or form.symbols.shape[1] > _WIDEST
        ):
            form = self.matrix(form)
        self._forms.append(form)
        count = len(form.constant) if isinstance(form, Affine) else form.shape[0]
        self._count += count
        return np.arange(self._count - count, self._count)

    def _affine(self, node: Expression) -> Affine:
        if node.is_constant():
            none = np.zeros((node.size, 0))
            return Affine(none.astype(int), none, constant_of(node).ravel())
        if (sources := rearrangement(node)) is not None:
            parts = [self.affine(arg) for arg in node.args]
            return (parts[0] if len(parts) == 1 else Affine.joined(parts)).take(sources)
        if is_sum(node):
            parts = [self.affine(arg).take(spread(arg, node)) for arg in node.args]
            symbols, factors, constants = zip(*parts, strict=True)
            total = Affine(np.hstack(symbols), np.hstack(factors), np.sum(constants, axis=0))
            return self.single(total) if total.symbols.shape[1] > _WIDEST else total
        if (scaling := multiple(node)) is not None:
            return self.affine(scaling[0]).take(spread(scaling[0], node)).scaled(scaling[1])
        arg, mixing = linear_map(node)
        inner = self.affine(arg)
        mixed = self._introduced(as_sparse(mixing) @ self.matrix(inner))
        return Affine.of(mixed)._replace(constant=mixing @ inner.constant)


def constant_of(node: Expression) -> Array:
    values = np.asarray(dense(node.value))
    if values.dtype.kind == "c" or not np.isfinite(values).all():
        raise Unrecognized("a constant that is not a finite real number")
    return values.astype(float).reshape(node.shape)


def spread(arg: Expression, node: Expression) -> Any:
    """Return the entry of an argument that broadcasting gives each entry of the node."""
    if arg.size == node.size:
        return slice(None)
    return np.broadcast_to(np.arange(arg.size).reshape(arg.shape), node.shape).ravel()


def rearrangement(node: Expression) -> Array | None:
    """If the node only picks entries of its arguments, return their numbers in all arguments."""
    if not isinstance(node, _atoms()["rearranging"]):
        return None
    numbers, start = [], 0
    for arg in node.args:
        numbers.append(np.arange(start, start := start + arg.size).reshape(arg.shape))
    return np.asarray(node.numeric(numbers)).ravel().astype(int)


def is_sum(node: Expression) -> bool:
    return isinstance(node, _atoms()["sum"])


def multiple(node: Expression) -> tuple[Expression, Values] | None:
    """If the node is an argument times constants, entry by entry, return both."""
    import cvxpy as cp

    if isinstance(node, _atoms()["negation"]):
        return node.args[0], -1.0
    if not isinstance(node, cp.multiply | _atoms()["quotient"]):
        return None
    fixed, free = node.args if node.args[0].is_constant() else node.args[::-1]
    factors = constant_of(fixed).ravel()[spread(fixed, node)]
    return free, factors if isinstance(node, cp.multiply) else 1 / factors


def linear_map(node: Expression) -> tuple[Expression, Matrix]:
    """Return the argument of a sum or of a matrix product, and the matrix that acts on it."""
    import cvxpy as cp
    from scipy import sparse

    if isinstance(node, cp.Sum):
        arg = node.args[0]
        ones = np.ones(arg.size)
        if node.size == 1:
            return arg, ones[None]
        return arg, sparse.csr_array((ones, (owners(node), np.arange(arg.size))))
    if isinstance(node, cp.cumsum) and node.ndim == 1:
        return node.args[0], np.tri(node.size)
    if not isinstance(node, cp.MulExpression) or max(arg.ndim for arg in node.args) > 2:
        raise Unrecognized(type(node).__name__)
    on_left = node.args[0].is_constant()
    fixed, arg = node.args if on_left else node.args[::-1]
    matrix = fixed.value if is_sparse(fixed.value) else constant_of(fixed)
    matrix = matrix[None] if matrix.ndim == 1 else matrix if on_left else matrix.T
    if (copies := arg.size // matrix.shape[1]) == 1:
        return arg, matrix
    factors = (matrix, sparse.eye_array(copies))
    return arg, sparse.kron(*(factors if on_left else factors[::-1]), format="csr")


def owners(node: Expression) -> Array:
    """Return, for each entry of its first argument, the entry of a reduction that it enters."""
    shape = node.args[0].shape
    if node.size == 1:
        return np.zeros(node.args[0].size, dtype=int)
    kept = np.array(shape)
    kept[np.array(node.axis)] = 1
    return np.broadcast_to(np.arange(node.size).reshape(kept), shape).ravel()


def as_sparse(matrix: Matrix) -> Matrix:
    from scipy import sparse

    return sparse.csr_array(matrix)


@cache
def _atoms() -> dict[str, Any]:
    """Find CVXPY's classes from what its public functions build."""
    import cvxpy as cp

    x = cp.Variable((2, 2))
    examples = (
        x[0], x[[0]], x.T, cp.vec(x, order="C"), cp.hstack([x]), cp.vstack([x]),
        cp.concatenate([x]), cp.promote(x[0, 0], (2,)), cp.broadcast_to(x[0], (2, 2)),
    )  # fmt: skip
    return {
        "rearranging": tuple(type(each) for each in examples),
        "sum": type(x + x), "negation": type(-x), "quotient": type(x / 2),
    }  # fmt: skip
