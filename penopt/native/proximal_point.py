"""Long proximal steps for wide data, each solved by Newton's method on its n dual variables.

With H = AᵀA and g the gradient at x, the step minimizes gᵀd + ½‖Ad‖² + λΩ(x + d) + ‖d‖²/2σ.
Its dual variable y solves y = A·d(y), where x + d(y) = prox(x − σ(g + Aᵀy)). That equation has
the derivative I + σ·A·J·Aᵀ, with J the Jacobian of the prox, so its system is only n×n.
This is known as the semismooth Newton augmented Lagrangian method, SSNAL.
"""

from collections.abc import Iterator

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.base.run import Run
from penopt.linalg.systems import cholesky_solver
from penopt.native.quadratic import Quadratic
from penopt.penalties.base import Penalty

_STEP_LIMIT = 30
_NEWTON_LIMIT = 50


def iterate(
    quadratic: Quadratic, penalty: Penalty, lam: float, x: Array, steps: Values, run: Run
) -> Iterator[Array]:
    """Yield the points reached by steps σ, which grow from ``steps`` while solves stay easy."""
    stretch = 10.0
    for _ in range(_STEP_LIMIT):
        new, count = _step(quadratic, penalty, lam, x, stretch * steps, run)
        if new is None:
            stretch /= 3
            continue
        x, stretch = new, stretch * (3 if count < 8 else 2 if count < 20 else 1)
        yield x


def _step(
    quadratic: Quadratic, penalty: Penalty, lam: float, x: Array, sigma: Values, run: Run
) -> tuple[Array | None, int]:
    """Return the next point, or None if it was not found, and the number of Newton steps."""

    def respond(y: Array, slope: Array) -> tuple[Array, float]:
        """Return x + d(y) and the dual objective, which is to be lowered; slope is g + Aᵀy."""
        new = penalty.prox(x - sigma * slope, sigma * lam)
        move = new - x
        return new, 0.5 * y.dot(y) - move.dot(slope + 0.5 * move / sigma) - lam * penalty.value(new)

    y, slope = np.zeros(quadratic.rows), quadratic.gradient(x)
    new, value = respond(y, slope)
    for count in range(_NEWTON_LIMIT):
        run.check_time()
        move = new - x
        residual = quadratic.factor_product(move) - y
        if residual.dot(residual) <= 0.03 * move.dot(move / sigma):  # the step's own duality gap
            return new, count
        system = quadratic.kernel(penalty.face(new).prox_jacobian(sigma * lam), sigma)
        system.flat[:: len(y) + 1] += 1.0
        direction = cholesky_solver(system)(residual)
        turn, rate, length = quadratic.factor_transposed(direction), direction.dot(residual), 1.0
        for _ in range(20):
            trial, trial_value = respond(y + length * direction, slope + length * turn)
            above_tangent = trial_value - value + length * rate
            if above_tangent <= 0.99 * length * rate:
                break
            length *= max(0.5 * length * rate / above_tangent, 0.1)
        else:
            break  # rounding hides any further progress
        y, slope, new, value = y + length * direction, slope + length * turn, trial, trial_value
    return None, count
