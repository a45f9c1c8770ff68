"""The bound from the multipliers of a conic program. Nothing that its solver says is trusted."""

import math

import numpy as np

from penopt.base.arrays import TINY
from penopt.base.box import Box
from penopt.base.tolerances import FEW_ROUNDINGS
from penopt.certify.feasibility import least_price
from penopt.linalg.twofold import Twofold
from penopt.model.program import Cones, Program, Saddle, Smooth

_INNER_MARGIN = 100.0


def dual_value(program: Program, saddle: Saddle) -> tuple[float, float]:
    """Return a number below the program's optimum, and the rounding that has been taken off it.

    With linear + ΣAᵀv = 0, the value linearᵀx + Σ vᵀ(Ax − centre) − h*(v) is the same at every x.
    It is taken at the solver's x, where its terms do not cancel.
    """
    x, size = saddle.x, len(program.linear)
    residual, terms = Twofold(program.linear), np.abs(program.linear)
    values, perturbed = [program.constant, *(program.linear * x.high)], 0.0
    for block, dual in zip(program.blocks, saddle.duals, strict=True):
        function, z, v = block.function, block.image(x), dual.high
        if isinstance(function, Box):
            inside = _not_below(dual, function.left) and _not_below(-dual, -function.right)
            values += [*function.dual_terms(z.high, v)] if inside else [-math.inf]
        elif isinstance(function, Cones):
            labels, count = np.arange(len(function.shapes)).repeat(function.lengths), len(v)
            heads = np.cumsum(function.lengths) - function.lengths
            signs = np.full(count, -1.0)
            signs[heads] = 1.0
            dual = _into_cones(dual, labels, heads, signs)
            values += [*(dual * z).sums(labels, len(heads)).high]
        else:
            assert isinstance(function, Smooth)
            gap = function.gap(z.high, v / function.factor)
            values.append(function.factor * (function.value(z.high) - gap))
            perturbed += np.abs(v) @ np.abs(z.high)
        summed = block.map.transposed().times(dual)
        width = len(summed.high)
        residual += Twofold.joined([summed, Twofold(np.zeros(size - width))])
        terms[:width] += np.abs(v) @ abs(block.map.matrix)
        if block.is_rounded:
            perturbed += np.abs(v) @ block.sizes(x.high)
    total = float(np.abs(values).sum())
    if not total < math.inf:
        return -math.inf, 0.0
    # Where all multipliers of a column vanish, the objective itself sets their scale.
    terms += total / np.maximum(program.units, np.abs(x.high))
    outer = slice(program.outer)
    share = least_price(
        residual.high[outer],
        terms[outer],
        program.rows,
        lambda: program.independent_columns()[outer],
    )
    # An inner variable cannot outgrow the objective that it serves, so nothing magnifies these.
    share += _INNER_MARGIN * np.max(
        (np.abs(residual.high) / (terms + TINY))[program.outer :], initial=0
    )
    rounding = FEW_ROUNDINGS * (2 * total + perturbed)
    return math.fsum(values) - rounding - (share * total if total else 0.0), rounding


def _not_below(values: Twofold, limits: np.ndarray) -> bool:
    return bool(np.all((values.high > limits) | ((values.high == limits) & (values.low >= 0))))


def _into_cones(dual: Twofold, labels: np.ndarray, heads: np.ndarray, signs: np.ndarray) -> Twofold:
    """Lower the heads until minus the multipliers lie in their second-order cones."""
    squares = (dual * dual * signs).sums(labels, len(heads)).high
    tails = np.sqrt(np.bincount(labels, dual.high**2 * (signs < 0)))
    head, shortfall = dual.high[heads], np.zeros(len(signs))
    with np.errstate(all="ignore"):
        needed = np.where(head < 0, np.maximum(-squares, 0.0) / (tails - head), tails + head)
    shortfall[heads] = 2 * needed
    return dual - shortfall
