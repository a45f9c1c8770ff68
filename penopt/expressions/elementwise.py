"""Read a CVXPY expression whose entries each depend on one linear form, such as a berHu."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from penopt.base import curved
from penopt.base.arrays import Array, Expression, Values
from penopt.base.curved import Curved
from penopt.base.piecewise import NotPiecewise, Piecewise
from penopt.expressions.affine import (
    Affine,
    Symbols,
    Unrecognized,
    constant_of,
    is_sum,
    multiple,
    rearrangement,
    spread,
)


class Elementwise(NamedTuple):
    """Entry i is a function of the symbol numbered symbolsᵢ: the pieces plus the curves.

    ``symbols`` is None for a constant.
    """

    symbols: Array | None
    pieces: Piecewise
    curves: tuple[Curved, ...] = ()

    def take(self, rows: Array) -> "Elementwise":
        symbols = None if self.symbols is None else self.symbols[rows]
        return Elementwise(
            symbols, self.pieces.take(rows), tuple(c.take(rows) for c in self.curves)
        )

    def scaled(self, factors: Values) -> "Elementwise":
        curves = tuple(curve.scaled(factors) for curve in self.curves)
        return Elementwise(self.symbols, self.pieces.scaled(factors), curves)

    def __add__(self, other: "Elementwise") -> "Elementwise":  # type: ignore[override]
        if self.symbols is None or other.symbols is None:
            fixed, free = (self, other) if self.symbols is None else (other, self)
            return free._replace(pieces=free.pieces.scaled(1.0, fixed.pieces.values[0]))
        if not np.array_equal(self.symbols, other.symbols):
            raise Unrecognized("a function of several linear forms")
        return Elementwise(self.symbols, self.pieces + other.pieces, self.curves + other.curves)

    def inside(self, outer: Piecewise) -> "Elementwise":
        try:
            if not self.curves:
                return self._replace(pieces=outer.after(self.pieces))
        except NotPiecewise:
            pass
        raise Unrecognized("a function of a curved function")

    def as_affine(self, absolute: bool = False) -> Affine | None:
        """Return the entries if they are affine; if ``absolute``, what they are the sizes of."""
        own = self.pieces
        if self.curves or self.symbols is None or len(own.knots) > 1 or own.curvature.any():
            return None
        if np.any(own.left != (-own.right if absolute else own.right)):
            return None
        if absolute and (own.values.any() or np.any(own.right < 0)):
            return None
        return Affine(self.symbols[:, None], own.right.T, (own.values - own.right * own.knots)[0])


def line(entries: Affine) -> Elementwise:
    """Restate entries that have one symbol each."""
    slopes = entries.factors[:, 0]
    pieces = Piecewise.of(len(slopes), slopes, slopes).scaled(1.0, entries.constant)
    return Elementwise(entries.symbols[:, 0], pieces)


def of_outer(inner: Elementwise, left: float, right: float, curvature: float = 0.0) -> Elementwise:
    """Apply a function with one knot, at 0."""
    own = inner.pieces
    if inner.as_affine() is None or not own.right.all():
        return inner.inside(Piecewise.of(own.knots.shape[1], left, right, curvature))
    rate = own.right[0]
    slopes = np.sort([left * rate, right * rate], axis=0)[:: 1 if left <= right else -1]
    pieces = Piecewise.of(len(rate), slopes[0], slopes[1], curvature * rate**2)
    return inner._replace(pieces=pieces.shifted(own.knots - own.values / rate))


def read(node: Expression, symbols: Symbols) -> Elementwise:
    import cvxpy as cp

    def argument(arg: Expression) -> Elementwise:
        return read(arg, symbols).take(spread(arg, node))

    if node.is_constant():
        fixed = Piecewise.of(node.size, 0.0, 0.0).scaled(1.0, constant_of(node).ravel())
        return Elementwise(None, fixed)
    if (scaling := multiple(node)) is not None:
        return argument(scaling[0]).scaled(scaling[1])
    free = [arg for arg in node.args if not arg.is_constant()]
    if is_sum(node) and (len(free) == 1 or not node.is_affine()):
        return reduce(Elementwise.__add__, map(argument, node.args))
    if node.is_affine():
        return line(symbols.single(symbols.affine(node)))
    if (sources := rearrangement(node)) is not None:
        return _joined([read(arg, symbols) for arg in node.args]).take(sources)
    if isinstance(node, cp.abs):
        return of_outer(argument(node.args[0]), -1.0, 1.0)
    if isinstance(node, cp.maximum | cp.minimum):
        slopes = (0.0, 1.0) if isinstance(node, cp.maximum) else (1.0, 0.0)
        parts = sorted(map(argument, node.args), key=lambda part: part.symbols is not None)
        return reduce(lambda low, new: low + of_outer(new + low.scaled(-1.0), *slopes), parts)
    if isinstance(node, _huber()):
        edge = np.array([[-1.0], [1.0]]) * float(node.M.value) + np.zeros(node.size)
        bends = np.array([[0.0], [2.0], [0.0]]) + np.zeros(node.size)
        return argument(node.args[0]).inside(Piecewise(edge, edge**2, 2 * edge, 2 * edge, bends))
    if isinstance(node, cp.Power) and (q := float(node.p_used)) >= 1:
        return _power(argument(node.args[0]), q)
    shapes = {cp.exp: curved.EXP, cp.logistic: curved.SOFTPLUS, cp.log: curved.MINUS_LOG}
    if type(node) in shapes:
        own = _curve(shapes[type(node)], argument(node.args[0]))
        return own.scaled(-1.0) if type(node) is cp.log else own
    if isinstance(node, cp.entr | cp.kl_div | cp.rel_entr) and len(free) == 1:
        return _entropy(node, *map(argument, node.args))
    raise Unrecognized(type(node).__name__)


def _power(inner: Elementwise, q: float) -> Elementwise:
    if q in (1, 2):
        return inner if q == 1 else of_outer(inner, 0.0, 0.0, 2.0)
    if (sizes := inner.as_affine(absolute=True)) is not None:
        return _curve(curved.power(q), line(sizes))
    if q in (4, 8):  # CVXPY takes other powers of numbers that are not negative only
        return _curve(curved.power(q), inner)
    raise Unrecognized(f"the power {q:g}")


def _entropy(
    node: Expression, first: Elementwise, second: Elementwise | None = None
) -> Elementwise:
    """With φ(t) = t·log t − t + 1, x·log(x/c) is c·φ(x/c) + x − c."""
    import cvxpy as cp

    if first.symbols is None:  # c·log(c/x) is −c·log(x/c)
        assert second is not None
        fixed, free = first, second
    else:
        fixed, free = second or read(cp.Constant(np.ones(node.size)), Symbols([])), first
    if not (sizes := fixed.pieces.values[0]).min() > 0:
        raise Unrecognized("a divergence from numbers that are not all positive")
    shape, apart = curved.DIVERGENCE if free is first else curved.MINUS_LOG, fixed.scaled(-1) + free
    own = _curve(shape, free.scaled(1 / sizes)).scaled(sizes)
    if isinstance(node, cp.kl_div) != (free is first):
        own += apart
    return own.scaled(-1.0) if isinstance(node, cp.entr) else own


def _curve(shape: curved.Shape, inner: Elementwise) -> Elementwise:
    if (entries := inner.as_affine()) is None:
        raise Unrecognized(f"the {shape.name} of an expression that is not affine")
    size = len(entries.constant)
    curve = Curved(shape, np.ones(size), entries.factors[:, 0], entries.constant)
    return Elementwise(inner.symbols, Piecewise.of(size, 0.0, 0.0), (curve,))


def _joined(parts: list[Elementwise]) -> Elementwise:
    if len(parts) == 1:
        return parts[0]
    if any(part.curves for part in parts):
        raise Unrecognized("a stack of curved functions")
    sizes = [part.pieces.knots.shape[1] for part in parts]
    symbols = [
        np.zeros(size, dtype=int) if part.symbols is None else part.symbols
        for part, size in zip(parts, sizes, strict=True)
    ]
    return Elementwise(np.concatenate(symbols), Piecewise.joined([part.pieces for part in parts]))


def _huber() -> Any:
    import cvxpy as cp

    return type(cp.huber(0.0))
