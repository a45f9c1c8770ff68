"""Mehrotra's interior-point method for a quadratic plus a sum of kinks.

The problem is min q(x) + Σ max(leftᵢ·zᵢ, rightᵢ·zᵢ), with z affine in x. The multiplier uᵢ of
zᵢ lies between leftᵢ and rightᵢ.
"""

from typing import NamedTuple, Protocol

import numpy as np

from penopt.base.arrays import Array
from penopt.base.run import Run
from penopt.linalg.systems import Solve


class System(Protocol):
    """The linear algebra of one problem, with H the Hessian of q and D the derivative of z."""

    size: int

    def residuals(self, x: Array, u: Array) -> tuple[Array, Array]:
        """Return −∇q − Dᵀu, and z."""

    def factor(self, theta: Array) -> Solve:
        """Factor [[H, Dᵀ], [D, −diag(theta)]]."""


class End(NamedTuple):
    x: Array
    u: Array
    sides: Array  # the sign that each zᵢ is heading for
    converged: bool


def follow(system: System, left: Array, right: Array, scale: float, gap: float, run: Run) -> End:
    """Go on until the duality gap is at most ``gap`` times the ``scale`` of the objective."""
    x, u = np.zeros(system.size), (left + right) / 2
    # z = rise − fall, with rise ⟂ (right − u) and fall ⟂ (u − left).
    rooms, sides = np.array([right - u, u - left]), np.array([[1.0], [-1.0]])
    jumps = scale / len(u) / rooms
    before, converged = (jumps, rooms), False
    for _ in range(100):
        run.check_time()
        products = jumps * rooms
        if converged := products.sum() <= gap * scale:
            break
        solve_step = system.factor((jumps / rooms).sum(axis=0))
        (top, image), target = system.residuals(x, u), 0 * products
        for corrector in (False, True):
            aim = target / rooms
            move = solve_step(np.concatenate([top, aim[0] - aim[1] - image]))
            d_rooms = -sides * move[len(x) :]
            d_jumps = aim - jumps - jumps * d_rooms / rooms
            length = 1 / max(-(d_rooms / rooms).min(), -(d_jumps / jumps).min(), 0.99)
            if not corrector:
                remaining = ((jumps + length * d_jumps) * (rooms + length * d_rooms)).mean()
                target = remaining**3 / products.mean() ** 2 - d_jumps * d_rooms
        length *= 0.99
        x, u = x + length * move[: len(x)], u + length * move[len(x) :]
        before = jumps, rooms
        jumps, rooms = jumps + length * d_jumps, rooms + length * d_rooms
    off_kink = rooms / before[1] < jumps / before[0]  # there the room vanishes faster than the jump
    return End(x, u, 1.0 * off_kink[0] - off_kink[1], converged)
