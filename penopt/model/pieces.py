"""The terms of a penalty or of the constraints, with steps that suit the data."""

from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import Array, Matrix, Values
from penopt.penalties.base import Penalty


class Piece(NamedTuple):
    """A term h(matrix·b) with the prox steps that suit the data's scale."""

    atom: Any
    matrix: Matrix | None
    step: Values
    penalized: bool

    def image(self, coef: Array) -> Array:
        return coef if self.matrix is None else self.matrix @ coef

    def adjoint(self, vector: Array) -> Array:
        return vector if self.matrix is None else vector @ self.matrix

    def absolute(self) -> "Piece":
        return self._replace(matrix=None if self.matrix is None else abs(self.matrix))


def pooled(steps: Array, atom: Any, power: float = -1.0) -> Values:
    """Take a power mean of steps over each block of an atom, as its prox demands."""
    if isinstance(atom, Penalty) and atom.l1_l2() is not None:
        return steps
    labels = atom.blocks(len(steps))
    if labels is None:
        return float((steps**power).sum() / len(steps)) ** (1 / power)
    totals, counts = np.bincount(labels, steps**power), np.bincount(labels)
    return (totals[labels] / counts[labels]) ** (1 / power)
