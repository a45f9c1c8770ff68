"""A model's loss, penalty and constraints as conic programs over one shared x."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from penopt.base.arrays import Array, Matrix, side_by_side, times
from penopt.base.box import Box
from penopt.base.errors import InputError, NotConvergedError
from penopt.base.piecewise import Piecewise
from penopt.base.tolerances import rank_tolerance
from penopt.constraints import Bounds
from penopt.designs.products import needs_matrix
from penopt.expressions.cone_data import compile_expression
from penopt.linalg.maps import LinearMap
from penopt.linalg.twofold import Twofold
from penopt.model.columns import columns_of
from penopt.model.model import Model
from penopt.model.program import AT_MOST_ZERO, ZERO, Block, Cones, Program, Smooth, block_of
from penopt.model.records import Solution
from penopt.model.typical import kink_size
from penopt.penalties.around import Around
from penopt.penalties.base import Penalty
from penopt.penalties.separable import PiecewiseSum


class Lowered:
    """The three parts of a model. The loss is stated less its infimum, on the user's own data."""

    def __init__(self, model: Model) -> None:
        if model.by_products:
            raise NotConvergedError(str(needs_matrix()))
        self._model, self.columns = model, columns_of(model.origin)
        self.outer = model.p + model.levels  # the entries of x that are not inner variables
        self._costs = {
            "loss": [np.zeros(0)],
            "penalty": [np.zeros(0)],
            "constraints": [np.zeros(0)],
        }
        self._size, self._constant = self.outer, 0.0
        self.loss_rows: list[tuple[Array | slice, float]] = [(slice(None), 1.0)]
        blocks: dict[str, list[Block]] = {"loss": self._loss(), "penalty": [], "constraints": []}
        for atom, matrix, _, penalized in model.pieces:
            name = "penalty" if penalized else "constraints"
            is_rounded = model.origin.scale is not None or not atom.built_in
            is_rounded |= penalized and not atom.plain or model.origin.prior is not None
            own = self._term(atom, matrix, name)
            blocks[name] += [b._replace(is_rounded=is_rounded) for b in own if b.centre.high.size]

        units = model.scales.response / model.spreads
        inner = np.full(self._size - self.outer, max(units.max(), model.scales.response))
        units = np.concatenate([units, [model.scales.response] * model.levels, inner])
        start = Twofold.joined([self.point(model.start()), Twofold(0 * inner)])

        def program(name: str) -> Program:
            costs = [np.pad(cost, (0, self._size - len(cost))) for cost in self._costs[name]]
            linear = np.sum(costs, axis=0)
            return Program(
                tuple(blocks[name]), linear, 0.0, start, units, model.scales.loss, self.outer
            )

        self.loss, self.constraints = program("loss"), program("constraints")
        self.penalty = replace(program("penalty"), constant=self._constant, scale=kink_size(model))

    @classmethod
    def of(cls, model: Model) -> "Lowered":
        return model.derived(cls)

    def at(self, lam: float) -> Program:
        """Return the Tikhonov problem. At λ = 0 the domain of the penalty still counts."""
        if lam == 0 and self._model.penalty.built_in:
            return self.loss + self.constraints
        return self.loss + self.penalty.scaled(lam) + self.constraints

    def point(self, solution: Solution) -> Twofold:
        """Return the entries of x that are not inner variables."""
        return self.columns.point(self._model.origin.to_data(solution))

    def _loss(self) -> list[Block]:
        model, data = self._model, self.columns.map
        loss, y, weights = model.loss, model.origin.y, model.weights
        known = model.origin.known
        if (pieces := loss.pieces(weights)) is not None:
            parts = pieces.boxes()[3]
            self.loss_rows = [(rows, sign) for rows, sign, *_ in parts]
            return [
                Block(data.take(rows).scaled(sign), (-known[rows] + centre) * sign, box, True, True)
                for rows, sign, centre, box in parts
            ]
        if (box := loss.box(weights)) is not None:
            return [Block(data, -known + y, box.spread(model.n), is_data=True)]
        if loss.smooth:
            methods: tuple[Any, ...] = (
                loss.excess,
                loss.gradient,
                loss.curvature,
                loss.fenchel_gap,
                loss.coupling,
            )
            *own, coupling = (partial(method, y, w=weights) for method in methods)
            return [Block(data, -known, Smooth._make([*own, 1.0, coupling]), is_data=True)]
        # The square-root loss is the least t with (t, √w∘(η − y)) in a second-order cone.
        root = np.sqrt(weights) + np.zeros(model.n)
        self._costs["loss"].append(head := np.eye(1, self._size + 1, self._size)[0])
        self._size += 1
        rows = data.scaled_rows(root).below(head[None])
        centre = Twofold.joined([Twofold(np.zeros(1)), (-known + y) * root])
        return [Block(rows, centre, Cones("second order", (model.n + 1,)), is_data=True)]

    def theta(self, duals: list[Twofold]) -> Array:
        """Return the loss's subgradient, from the multipliers of a program that starts with it."""
        model, theta = self._model, np.zeros(self._model.n)
        if len(duals[0].high) > model.n:  # the square-root loss's cone
            return duals[0].high[1:] * np.sqrt(model.weights)
        for (rows, sign), dual in zip(self.loss_rows, duals, strict=False):
            theta[rows] += sign * dual.high
        return theta

    def _term(self, atom: Any, matrix: Matrix | None, name: str) -> list[Block]:
        from scipy import sparse

        rows = sparse.csr_array(sparse.eye_array(self._model.p) if matrix is None else matrix)
        zeros = np.zeros(rows.shape[0])
        if isinstance(atom, Bounds):
            lower, upper = atom.lower + zeros, atom.upper + zeros
            fixed = lower == upper
            above, below = np.isfinite(upper) & ~fixed, np.isfinite(lower) & ~fixed
            return [
                block_of(rows[fixed], ZERO, upper[fixed]),
                block_of(rows[above], AT_MOST_ZERO, upper[above]),
                block_of(-rows[below], AT_MOST_ZERO, -lower[below]),
            ]
        if not isinstance(atom, Penalty):
            return self._compiled(lambda z: (0, atom.expr(z)), rows, name)
        if atom.built_in and (weights := atom.l1_l2()) is not None:
            l1, l2 = (own + zeros for own in weights)
            return [
                block_of(rows[l1 > 0], Box(-l1[l1 > 0], l1[l1 > 0])),
                block_of(rows[l2 > 0], Box(compliance=1 / l2[l2 > 0])),
            ]
        if isinstance(atom, Around) and atom.built_in and (net := atom.inner.l1_l2()):
            l1, l2 = net
            atom = PiecewiseSum(Piecewise.of(len(zeros), -l1, l1, l2).shifted(atom.prior))
        if isinstance(atom, PiecewiseSum):
            least, value, slope, parts = atom.pieces.boxes()
            self._costs[name].append(slope @ rows)
            self._constant += (value - slope * least).sum()
            return [block_of(sign * rows[own], box, sign * at) for own, sign, at, box in parts]
        if (
            atom.built_in
            and (atom.degree or 1) > 1
            and atom.blocks(len(zeros)) is not None
            and atom.face(zeros).bend is None
        ):
            return [Block(LinearMap(rows), Twofold(zeros), _smooth(atom))]
        return self._compiled(lambda z: atom.in_units(z, zeros + 1), rows, name)

    def _compiled(self, build: Any, rows: Matrix, name: str) -> list[Block]:
        """Give the inner variables of CVXPY's conic form the next places in x."""
        from scipy import sparse

        data = compile_expression(build, size := rows.shape[0])
        dims, count = data.dims, len(data.linear) - size
        if dims.pnd:
            raise InputError("PowConeND is not supported. State the penalty with PowCone3D.")
        gap = sparse.csr_array((size, self._size - rows.shape[1]))
        places = sparse.block_diag([side_by_side([rows, gap]), sparse.eye_array(count)], "csr")
        self._size += count
        self._costs[name].append(data.linear @ places)
        self._constant += data.constant
        cones = [
            Cones("second order", tuple(dims.soc)),
            Cones("semidefinite", tuple(dims.psd)),
            Cones("exponential", (0,) * dims.exp),
            Cones("power", tuple(dims.p3d)),
        ]
        functions: list[Box | Cones] = [ZERO, AT_MOST_ZERO, *cones]
        lengths = [dims.zero, dims.nonneg, *(own.lengths.sum() for own in cones)]
        matrix, blocks = data.matrix @ places, []
        for function, end, length in zip(functions, np.cumsum(lengths), lengths, strict=True):
            own, sign = slice(end - length, end), 1.0 if isinstance(function, Box) else -1.0
            blocks.append(block_of(sign * matrix[own], function, sign * data.right[own]))
        roots, curvatures = _factored(data.quadratic)
        return [*blocks, block_of(roots @ places, Box(compliance=1 / curvatures))]


def _factored(quadratic: Matrix) -> tuple[Matrix, Array]:
    """Return R and d > 0 with Rᵀ·diag(d)·R equal to a positive semidefinite matrix."""
    from scipy import sparse

    diagonal = quadratic.diagonal()
    used = np.flatnonzero(diagonal)
    select = sparse.eye_array(len(diagonal), format="csr")[used]
    if quadratic.count_nonzero() == len(used):
        return select, diagonal[used]
    root = np.sqrt(diagonal[used])
    values, vectors = np.linalg.eigh(quadratic[used][:, used].toarray() / np.outer(root, root))
    kept = values > rank_tolerance(vectors.shape) * values[-1]
    return sparse.csr_array(times(vectors.T[kept], root)) @ select, values[kept]


def _smooth(atom: Penalty) -> Smooth:
    return Smooth(
        atom.value,
        lambda z: atom.face(z).gradient,
        lambda z: atom.face(z).curvature,
        lambda z, u: abs(atom.value(z) + atom.conjugate(u) - u @ z),
    )
