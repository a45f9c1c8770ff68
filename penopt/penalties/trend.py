"""Trend filtering, total variation and the fused lasso."""

import math
from collections import deque
from functools import lru_cache
from itertools import chain

import numpy as np

from penopt.base.arrays import EPS, Array, Matrix, Values, soft_threshold
from penopt.base.errors import InputError
from penopt.base.face import Face
from penopt.base.registry import PENALTIES
from penopt.base.validation import count, positive
from penopt.penalties.base import Penalty
from penopt.penalties.combined import Composed, Sum
from penopt.penalties.elastic_net import Lasso


@PENALTIES.add(
    "trend-filter", "differences_l1", lambda p: (2,), order="differences of trend-filter"
)
class TrendFilter(Composed):
    """Trend filtering, Ω(β) = Σ |differences of β of the given order|.

    Parameters
    ----------
    order : int
        1 is total variation and gives constant pieces; 2 gives linear pieces, and so on.
    """

    def __init__(self, order: int = 1) -> None:
        self.order = count(order, "order")
        super().__init__(Lasso(), None)

    def operator(self, p: int) -> Matrix:
        if p <= self.order:
            raise InputError(
                f"TrendFilter({self.order}) needs more than {self.order} coefficients, not {p}."
            )
        return _differences(self.order, p)

    def provides(self, method: str) -> bool:
        return super().provides(method) and (self.order == 1 or method not in ("prox", "face"))

    def value(self, beta: Array) -> Values:
        return np.abs(np.diff(beta, self.order)).sum()

    def prox(self, v: Array, step: Values) -> Array:
        return _taut_string(v, step) if self.order == 1 else super().prox(v, step)

    def dual_norm(self, u: Array) -> Values:
        return np.abs(self.term_multipliers(u)[0]).max()

    def term_multipliers(self, u: Array) -> list[Array]:
        polynomials = self.null_space(len(u))
        sums = u - polynomials @ (polynomials.T @ u)
        for _ in range(self.order):  # running sums invert Dᵀ
            sums = -np.cumsum(sums)[:-1]
        return [sums]

    def null_space(self, p: int) -> Array:
        grid = np.linspace(-1.0, 1.0, p)
        return np.linalg.qr(np.polynomial.legendre.legvander(grid, self.order - 1))[0]

    def onto_null_space(self, beta: Array) -> Array:
        return np.full(len(beta), beta.mean()) if self.order == 1 else beta

    def face(self, beta: Array) -> Face:
        jumps = np.sign(np.diff(beta))
        runs = np.concatenate([[0], np.cumsum(jumps != 0)])
        gradient = -np.diff(jumps, prepend=0.0, append=0.0)
        return Face(gradient, np.full(len(beta), np.inf), runs, np.bincount(runs)[runs] ** -0.5)

    def merged(self, other: Penalty) -> Penalty | None:
        l1, l2 = other.l1_l2() or (0.0, 0.0)
        uniform = not isinstance(l1, np.ndarray) and l1 > 0 and not np.any(l2)
        if self.order > 1 or not uniform:
            return None
        return FusedLasso() if l1 == 1 else l1 * FusedLasso(1 / l1)

    def formula(self, beta: str) -> str:
        return f"‖diff({beta}, {self.order})‖₁"

    def __repr__(self) -> str:
        return f"TrendFilter({self.order})"


@PENALTIES.add(
    "fused-lasso", example=lambda p: (2.0,), fusion="weight of the differences in fused-lasso"
)
class FusedLasso(Sum):
    """The fused lasso, Ω(β) = Σ|βⱼ| + fusion·Σ|βⱼ₊₁ − βⱼ|.

    Parameters
    ----------
    fusion : float
        The weight of the differences beside that of the coefficients.
    """

    degree = 1.0

    def __init__(self, fusion: float = 1.0) -> None:
        self.fusion = positive(fusion, "fusion")
        super().__init__(Lasso(), self.fusion * TrendFilter(1))

    def prox(self, v: Array, step: Values) -> Array:
        return soft_threshold(_taut_string(v, self.fusion * step), step)  # keeps runs whole

    def domain_gauge(self, u: Array) -> Values:
        """The prox is u less its projection on the dual ball, which holds the unit cube."""
        return 1 + 4 * EPS * (1 + self.fusion) + np.abs(self.prox(u, 1.0)).max()

    def face(self, beta: Array) -> Face:
        runs = self.parts[1].face(beta)
        assert runs.labels is not None
        labels = np.where(beta == 0, -1, runs.labels)
        return Face(runs.gradient + np.sign(beta), runs.curvature, labels, runs.axis)

    def __repr__(self) -> str:
        return f"FusedLasso({self.fusion:.10g})"


@lru_cache(maxsize=8)
def _differences(order: int, p: int) -> Matrix:
    from scipy import sparse

    stencil = [(-1.0) ** (order - k) * math.comb(order, k) for k in range(order + 1)]
    return sparse.diags_array(stencil, offsets=range(order + 1), shape=(p - order, p), format="csr")


def _taut_string(v: Array, step: float) -> Array:
    """Minimize step·Σ|zᵢ₊₁ − zᵢ| + ½‖z − v‖² in linear time.

    The running sum of z is the shortest path through the tube of radius ``step`` around the
    running sum of v. Each wall keeps the convex hull of its points beyond the last bend.
    """
    v = np.asarray(v, dtype=float)
    size, mean = len(v), v.mean()
    # The path can bend at a wall only where the wall itself bends that way.
    walls = np.where(np.diff(v) > 0, 1.0, -1.0)
    heights = np.cumsum(v - mean) + np.append(step * walls, 0.0)
    points = zip(range(1, size), walls.tolist(), heights.tolist(), strict=False)
    ends = [(size, side, heights.item(-1)) for side in (1.0, -1.0)]
    bends, sides = [0], [0.0]
    x0, y0 = 0, 0.0
    upper: deque[tuple[int, float]] = deque()
    lower: deque[tuple[int, float]] = deque()
    for x, side, y in chain(points, ends):
        own, other = (upper, lower) if side > 0 else (lower, upper)
        while own:
            x1, y1 = own[-1]
            xb, yb = own[-2] if len(own) > 1 else (x0, y0)
            if side * ((y1 - yb) * (x - xb) - (y - yb) * (x1 - xb)) < 0:
                break
            own.pop()
        while not own and other and other[0][0] < x:
            x1, y1 = other[0]
            if side * ((y - y0) * (x1 - x0) - (y1 - y0) * (x - x0)) >= 0:
                break
            x0, y0 = other.popleft()
            bends.append(x0)
            sides.append(-side)
        own.append((x, y))
    # Summing each run afresh avoids the rounding of the long running sum.
    lengths = np.diff(bends, append=size)
    totals = np.add.reduceat(v, bends) + step * np.diff(sides, append=0.0)
    return np.repeat(totals / lengths, lengths)
