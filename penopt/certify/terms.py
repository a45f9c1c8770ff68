"""What each term adds to a bound in float64, from one prox at its multiplier.

That prox gives a point z near the term's argument, and a subgradient u there. Everywhere,
h(·) ≥ h(z) + uᵀ(· − z), so no conjugate is needed.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import Array
from penopt.base.run import Run
from penopt.base.tolerances import FEW_ROUNDINGS, sum_rounding
from penopt.constraints import Bounds
from penopt.model.model import Model
from penopt.model.pieces import Piece
from penopt.model.proximal import prox_of
from penopt.model.records import Solution


class Minorant(NamedTuple):
    """An affine function below some terms: its value at the solution, and its slope."""

    value: float
    slope: Array
    unsure: Array  # the rounding of the slope


def minorant(
    model: Model, solution: Solution, terms: Iterable[tuple[Piece, Array]], run: Run
) -> Minorant:
    coef, total, slope, unsure = solution.coef, 0.0, np.zeros(model.p), np.zeros(model.p)
    for piece, u in terms:
        if not (strength := solution.lam if piece.penalized else 1.0):
            continue
        atom, image, step, sizes = piece.atom, piece.image(coef), piece.step, piece.absolute()
        if isinstance(atom, Bounds):
            u = atom.valid_multipliers(u)
            total, error = total - atom.complementarity(image, u), 0.0 * u
        else:
            nearby = prox_of(model, atom, len(u), run, trusted=True)(
                image + step * u, step * strength
            )
            u, height = u + (image - nearby) / step, strength * atom.value(nearby)
            error = FEW_ROUNDINGS * (np.abs(image) / step + np.abs(u))
            total += height + u @ (image - nearby) - sum_rounding(len(u)) * abs(height)
            total -= (step * error) @ np.abs(u)
        if piece.matrix is not None:
            total -= sum_rounding(model.p) * float(np.abs(u) @ sizes.image(np.abs(coef)))
        slope += piece.adjoint(u)
        unsure += sizes.adjoint(error + sum_rounding(len(u) + model.p) * np.abs(u))
    return Minorant(float(total), slope, unsure)


def with_multipliers(model: Model, solution: Solution) -> list[tuple[Piece, Array]]:
    if model.direct:
        whole = Piece(model.penalty, None, model.probing_steps, True)
        return [(whole, -model.evaluate(solution).gradient)]
    given = solution.multipliers or [0 * piece.image(solution.coef) for piece in model.pieces]
    return list(zip(model.pieces, given, strict=True))
