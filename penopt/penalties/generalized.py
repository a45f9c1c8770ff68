"""The generalized lasso and generalized ridge: penalties on a linear map of the coefficients."""

from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, Values
from penopt.base.labels import Labels, labelled_matrix
from penopt.base.registry import PENALTIES
from penopt.linalg.operators import Operator, is_foreign_operator, read_operator
from penopt.linalg.systems import normal_solver
from penopt.penalties.combined import Composed
from penopt.penalties.elastic_net import Lasso, Ridge


@PENALTIES.add(fixture="matrix_l1", example=lambda p: (np.tri(p - 2, p),))
class GeneralizedLasso(Composed):
    """The generalized lasso, Ω(β) = ‖Dβ‖₁.

    Parameters
    ----------
    D : array_like, sparse matrix or linear operator
        One column per coefficient. A data frame's columns are matched with those of X by name.
    """

    def __init__(self, D: Any) -> None:
        super().__init__(Lasso(), *_read(D))


@PENALTIES.add(fixture="matrix_half_squares", example=lambda p: (np.tri(p - 2, p),))
class GeneralizedRidge(Composed):
    """Generalized ridge, Ω(β) = ½‖Dβ‖².

    Parameters
    ----------
    D : array_like, sparse matrix or linear operator
        One column per coefficient. A data frame's columns are matched with those of X by name.
    """

    def __init__(self, D: Any) -> None:
        super().__init__(Ridge(), *_read(D))

    def provides(self, method: str) -> bool:
        return super().provides(method) and not (method == "prox" and isinstance(self.D, Operator))

    def prox(self, v: Array, step: Values) -> Array:
        solve = normal_solver(np.ones(len(v)), [(self.D, np.full(self.D.shape[0], step))])
        z = solve(v)
        return z + solve(v - z - step * (self.D.T @ (self.D @ z)))


def _read(D: Any) -> tuple[Matrix, Labels]:
    return (read_operator(D, "D"), None) if is_foreign_operator(D) else labelled_matrix(D, "D")
