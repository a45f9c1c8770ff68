"""The lasso path on a Gram matrix, walked from knot to knot."""

import numpy as np

from penopt.arrays import Array
from penopt.run import Run

_NEVER = 1e30  # a bound that no step reaches
_DEPENDENT = 1e-11  # a column this close to the span of the active ones cannot enter


def walk(
    gram: Array, pull: Array, l1: Array, coef: Array, lam: float, targets: Array, run: Run
) -> Array:
    """Return the solutions at the decreasing ``targets``, or at as many as can be reached.

    ``coef`` is the solution at ``lam`` and ``pull`` is the negative gradient there. Ties can
    mislead the walk, so its answers need a certificate.

    The state holds the coefficient of each active column and the pull of each other one; both
    are linear in λ between knots. A knot sweeps one column of the Gram matrix in or out. The
    swept matrix is kept as G − Σ ±rᵀr, so a knot costs one product with the rows r so far.
    """
    diagonal = gram.diagonal()
    units = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    size, weights = len(gram), l1 * units
    inside = (coef != 0) | ((l1 == 0) & (diagonal > 0))
    active, signs = inside.nonzero()[0], np.sign(coef)
    state = np.where(inside, coef / units, pull * units)
    rate = np.zeros(size)
    bounds = np.where(inside, _NEVER, weights) + np.zeros((2, 1))  # above, and below
    bounds[0, (signs < 0) & (l1 > 0)] = bounds[1, (signs > 0) & (l1 > 0)] = 0.0

    count = len(active)
    rows = np.empty((count + min(6 * size, 200 + 2 * size, 1000 + count), size))
    row_signs = np.ones(len(rows))
    if count:
        block = gram[active] * units * units[active, None]
        lower = np.linalg.cholesky(block[:, active])
        inverse = _triangular_inverse(lower)
        block[np.arange(count), active] -= 1.0
        np.matmul(inverse, block, out=rows[:count])
        # Both solves use the swept matrix's active columns; the first removes inherited error.
        slopes = (signs * weights)[active]
        solved = np.array([pull[active] * units[active] - lam * slopes, slopes]) @ inverse.T
        changes = -(solved @ rows[:count])
        changes[:, active] = solved @ inverse
        state, rate = state + changes[0], changes[1]

    sides, found, remaining = np.array([[1.0], [-1.0]]), [], targets.tolist()[::-1]
    while True:
        margins = np.maximum(lam * bounds - sides * state, 1e-200)
        speeds = (bounds + sides * rate) / margins
        side, j = divmod(int(speeds.argmax()), size)
        fall = min(1 / speeds[side, j], lam) if speeds[side, j] > 0 else lam
        if remaining[-1] >= lam - fall * (1 + 1e-12):
            falls = []
            while remaining and remaining[-1] >= lam - fall * (1 + 1e-12):
                falls.append(lam - remaining.pop())
            found.append((state + np.array(falls)[:, None] * rate) * (inside * units))
        if not remaining or count == len(rows):
            return np.concatenate(found) if found else np.zeros((0, size))
        state += fall * rate
        lam -= fall
        run.check_time()

        swept = gram[j] * (units[j] * units) - (row_signs[:count] * rows[:count, j]) @ rows[:count]
        if inside[j]:
            pivot, sign = swept[j] - 2, signs[j]
            if not pivot < 0:
                return np.concatenate(found) if found else np.zeros((0, size))
            push = -rate[j] / pivot
            rate += push * swept
            state[j], rate[j] = sign * lam * weights[j], push - sign * weights[j]
            swept[j], bounds[:, j] = pivot + 1, weights[j]
        else:
            pivot, sign = swept[j], 1 - 2 * side
            bounds[:, j] = _NEVER
            if not pivot > _DEPENDENT:
                continue
            push = (rate[j] + sign * weights[j]) / pivot
            rate -= push * swept
            state[j], rate[j], signs[j] = 0.0, push, sign
            swept[j], bounds[1 - side, j] = pivot - 1, 0.0
        inside[j] = not inside[j]
        rows[count], row_signs[count] = swept * abs(pivot) ** -0.5, 1.0 if pivot > 0 else -1.0
        count += 1


def _triangular_inverse(lower: Array) -> Array:
    """Invert by halves, so that matrix products do the work; NumPy has no triangular solver."""
    half = len(lower) // 2
    if half < 24:
        return np.linalg.inv(lower)
    top, bottom = _triangular_inverse(lower[:half, :half]), _triangular_inverse(lower[half:, half:])
    inverse = np.zeros_like(lower)
    inverse[:half, :half], inverse[half:, half:] = top, bottom
    inverse[half:, :half] = -bottom @ (lower[half:, :half] @ top)
    return inverse
