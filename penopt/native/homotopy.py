"""The lasso path on a Gram matrix, walked from knot to knot."""

from bisect import bisect_left

import numpy as np

from penopt.base.arrays import Array
from penopt.base.run import Run
from penopt.linalg.pencil import triangular_inverse

_DEPENDENT = 1e-11  # a column this close to the span of the active ones cannot enter


def walk(
    gram: Array, descent: Array, l1: Array, coef: Array, lam: float, targets: Array, run: Run
) -> Array:
    """Return the solutions at the decreasing ``targets``, or at as many as can be reached.

    ``coef`` is the solution at ``lam`` and ``descent`` the negative gradient there. Ties can
    mislead the walk, so its answers need a certificate.

    The state holds the coefficient of each active column and the negative gradient of each other
    one; both are linear in λ between knots. A knot sweeps one column of the Gram matrix in or out.
    The swept matrix is kept as G − Σ ±rᵀr, so a knot costs one product with the rows r so far.
    """
    diagonal = gram.diagonal()
    units = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    size, weights = len(gram), l1 * units
    inside = (coef != 0) | ((l1 == 0) & (diagonal > 0))
    active, signs = inside.nonzero()[0], np.sign(coef)
    state = np.where(inside, coef / units, descent * units)
    rate = np.zeros(size)

    count = len(active)
    rows = np.empty((count + min(6 * size, 200 + 2 * size, 1000 + count), size))
    row_signs = np.ones(len(rows))
    if count:
        block = gram[active] * units * units[active, None]
        lower = np.linalg.cholesky(block[:, active])
        inverse = triangular_inverse(lower)
        block[np.arange(count), active] -= 1.0
        np.matmul(inverse, block, out=rows[:count])
        # Both solves use the swept matrix's active columns; the first removes inherited error.
        slopes = (signs * weights)[active]
        solved = np.array([descent[active] * units[active] - lam * slopes, slopes]) @ inverse.T
        changes = -(solved @ rows[:count])
        changes[:, active] = solved @ inverse
        state, rate = state + changes[0], changes[1]

    # Rows: the distances to the upper and to the lower bound, and the state; then how they fall.
    sides = np.array([[1.0], [-1.0], [-1.0]])
    bounds = np.array([[1.0], [1.0], [0.0]]) * (weights * ~inside)
    levels, falls = lam * bounds - sides * state, bounds + sides * rate
    levels[:2][inside & (sides[:2] * signs * l1 >= 0)] = np.inf  # a coefficient's one bound is 0
    margins, closing = levels[:2].ravel(), falls[:2].ravel()
    remaining, scales = targets.tolist()[::-1], inside * units
    pieces, starts, shares = [], [], []  # the linear pieces that hold targets, and how many each
    while remaining and count < len(rows):
        np.maximum(margins, 1e-200, out=margins)
        speeds = closing / margins
        side, j = divmod(first := int(speeds.argmax()), size)
        fall = min(1 / speed, lam) if (speed := speeds.item(first)) > 0 else lam
        if remaining[-1] >= (end := lam - fall * (1 + 1e-12)):
            shares.append(len(remaining) - (left := bisect_left(remaining, end)))
            del remaining[left:]
            pieces += [levels[2] * scales, falls[2] * scales]
            starts.append(lam)
            if not remaining:
                break
        levels -= fall * falls
        lam -= fall
        run.check_time()

        swept = gram[j] * units.item(j) * units
        swept -= (row_signs[:count] * rows[:count, j]).dot(rows[:count])
        weight, own, pivot = weights.item(j), -falls.item(2, j), swept.item(j)
        if scales.item(j):  # leaving: the state becomes its negative gradient, at ±λ·l1
            pivot, sign = pivot - 2, signs.item(j)
            if not pivot < 0:
                break
            push, at = -own / pivot, sign * lam * weight
            own, scales[j] = push - sign * weight, 0.0
            level = lam * weight - at, lam * weight + at, at
        elif pivot > _DEPENDENT:  # entering: the state becomes its coefficient, at 0
            signs[j] = sign = 1 - 2 * side
            push = -(own + sign * weight) / pivot
            own, weight, scales[j] = -push, 0.0, units[j]
            level = (0.0, np.inf, 0.0) if side else (np.inf, 0.0, 0.0)
        else:
            levels[:2, j] = np.inf
            continue
        falls += sides * (push * swept)
        levels[0, j], levels[1, j], levels[2, j] = level
        falls[0, j], falls[1, j], falls[2, j] = weight + own, weight - own, -own
        row_signs[count] = direction = 1.0 if pivot > 0 else -1.0
        swept[j] = pivot - direction
        np.multiply(swept, abs(pivot) ** -0.5, out=rows[count])
        count += 1
    held, counts = np.array(pieces).reshape(-1, 2, size), np.array(shares, dtype=int)
    below = np.array(starts).repeat(counts) - targets[: sum(shares)]
    return held[:, 0].repeat(counts, 0) - below[:, None] * held[:, 1].repeat(counts, 0)
