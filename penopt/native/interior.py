"""The generalized lasso on long sparse signals: a primal-dual interior-point method.

For min ½xᵀHx − cᵀx + λ‖Dx‖₁ each step solves [[H, Dᵀ], [D, −Θ]] with a sparse LU. Splitting
factors H + σDᵀD instead, which squares the condition of D: on 100,000 points that is beyond
float64 for second differences.
"""

import numpy as np

from penopt.base.arrays import EPS, Array, Matrix, is_sparse, side_by_side, times
from penopt.base.run import Run
from penopt.linalg.systems import Solve, require_little_fill, sparse_lu
from penopt.model.model import Model
from penopt.model.records import Solution
from penopt.native import central_path

_SMALLEST = 150
_LARGEST_DENSE = 2000
_WIDEST_BAND = 40


def applies(model: Model) -> bool:
    """Tell whether the method is faster than splitting."""
    long = model.p > _SMALLEST and model.design.is_sparse
    return long and _has_form(model) and is_sparse(model.pieces[0].matrix)


def can_rescue(model: Model) -> bool:
    """Tell whether the system is small enough to solve where splitting lacks the digits."""
    if not _has_form(model):
        return False
    D: Matrix = model.pieces[0].matrix
    return sum(D.shape) <= _LARGEST_DENSE


def _has_form(model: Model) -> bool:
    if model.direct or model.constraints or not model.loss.quadratic:
        return False
    (atom, matrix, *_), *others = model.pieces
    weights = atom.l1_l2()
    plain = weights is not None and np.all(weights[0]) and not np.any(weights[1])
    return bool(plain) and not others and matrix is not None


def solve(model: Model, lam: float, run: Run, finish: bool) -> Solution:
    """Follow the central path; with ``finish``, end by solving exactly on the face it reveals."""
    system = _System(model)
    atom = model.pieces[0].atom
    limit = lam * atom.l1_l2()[0] + np.zeros(system.D.shape[0])
    x, u, sides, converged = central_path.follow(
        system, -limit, limit, model.scales.loss, 1e-14, run
    )
    if finish:
        x, u = _on_face(system, x, u, sides, limit, run)
    coef = x[: model.p]
    return Solution(coef, lam=lam, multipliers=[u], route="interior point", converged=converged)


def _on_face(
    system: "_System", x: Array, u: Array, signs: Array, limit: Array, run: Run
) -> tuple[Array, Array]:
    """Solve with the knots' multipliers at their limits and Dx = 0 elsewhere; mend wrong knots."""
    for _ in range(20):
        run.check_time()
        flat = signs == 0
        u = np.where(flat, u, signs * limit)
        solve_step = system.factor(np.where(flat, 0.0, 1e100))
        for _ in range(3):  # iterative refinement
            top, image = system.residuals(x, u)
            move = solve_step(np.concatenate([top, -image * flat]))
            x, u = x + move[: len(x)], u + move[len(x) :] * flat
        wrong = signs * (system.D @ x) < -4 * EPS * np.abs(x).max()
        excess = np.abs(u) / limit - 1
        peaks = (excess >= np.roll(excess, 1)) & (excess >= np.roll(excess, -1))
        missed = flat & (excess > 1e-14) & (peaks | (excess == excess.max()))
        if not (wrong.any() or missed.any()):
            break
        signs = np.where(missed, np.sign(u), signs * ~wrong)
    return x, u


class _System:
    """The constant parts of the Newton system, ordered into a band where that is possible."""

    def __init__(self, model: Model) -> None:
        from scipy import sparse
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        rows, D = model.design.explicit()[0], model.pieces[0].matrix
        assert D is not None
        require_little_fill(rows)
        ones = np.ones(model.p)
        # Where a constant signal is free and repeats the intercept, it takes the intercept's place.
        level = rows @ ones
        if model.intercept and not (level[0] and np.ptp(level) == 0 and not np.any(D @ ones)):
            rows = side_by_side([rows, np.ones((model.n, 1))])
            D = side_by_side([D, np.zeros((D.shape[0], 1))])
        weighted = times(rows, (model.weights + np.zeros(model.n))[:, None])
        self.H, self.D = sparse.csr_array(rows.T @ weighted), sparse.csr_array(D)
        self.linear = model.y @ weighted
        self.size = len(self.linear)
        self._unit = float(self.H.diagonal().mean()) or 1.0
        # The faint diagonal keeps a singular H, or dependent rows of D, from stopping the LU.
        top = self.H / self._unit + 1e-15 * sparse.eye_array(self.H.shape[0])
        self._matrix = sparse.block_array([[top, self.D.T], [self.D, None]], format="csr")
        self._order = reverse_cuthill_mckee(self._matrix, symmetric_mode=True)
        self._ordered = self._matrix[self._order][:, self._order].tocoo()
        self._width = int(np.abs(self._ordered.row - self._ordered.col).max())

    def residuals(self, x: Array, u: Array) -> tuple[Array, Array]:
        return self.linear - self.H @ x - u @ self.D, self.D @ x

    def factor(self, theta: Array) -> Solve:
        """Factor [[H, Dᵀ], [D, −diag(theta)]]."""
        diagonal = np.concatenate([np.zeros(self.size), -theta * self._unit - 1e-30])
        solve = self._banded(diagonal) if self._width <= _WIDEST_BAND else self._general(diagonal)
        scale = np.concatenate([np.ones(self.size), np.full(len(theta), self._unit)])
        return lambda right: scale * solve(scale * right / self._unit)

    def _banded(self, diagonal: Array) -> Solve:
        from scipy.linalg import lapack

        entries, width, order = self._ordered, self._width, self._order
        band = np.zeros((3 * width + 1, len(diagonal)), order="F")
        band[2 * width + entries.row - entries.col, entries.col] = entries.data
        band[2 * width] += diagonal[order]
        factors, pivots, _ = lapack.dgbtrf(band, width, width, overwrite_ab=1)

        def solve(right: Array) -> Array:
            solution = np.empty(len(right))
            solution[order] = lapack.dgbtrs(factors, width, width, right[order], pivots)[0]
            return solution

        return solve

    def _general(self, diagonal: Array) -> Solve:
        from scipy import sparse

        return sparse_lu(self._matrix + sparse.diags_array(diagonal))
