"""The face of a fit: the directions in which every term of Ω and every constraint stays smooth."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from penopt.base.arrays import EPS, Array, Matrix, Values, times
from penopt.base.errors import InputError
from penopt.base.face import Face, Jacobian
from penopt.base.immutable import cached
from penopt.constraints import Bounds, LinearConstraint
from penopt.designs.products import needs_matrix
from penopt.model.coordinates import Coordinates
from penopt.model.model import Model
from penopt.model.pieces import Piece, pooled
from penopt.model.records import Solution
from penopt.penalties.base import Term

_AT_KINK = 1e-12  # of the largest term of a prediction; a row this near its kink is taken as on it
_LONG_STEP = 2.0**100  # so that 1/j − 1 keeps all the digits of a curvature


def require_faces(model: Model) -> None:
    if model.by_products:
        raise needs_matrix()
    for atom, _, _, penalized in model.pieces:
        if not (atom.provides("face") if penalized else isinstance(atom, Bounds)):
            raise InputError(
                "This needs the face on which the fit lies, which is not known for "
                f"{repr(atom) if penalized else 'a constraint that is not linear'}. Choose the "
                "strength with cross_validate()."
            )


class FitFace:
    """The face as equations on the model's coefficients, with the derivatives of Ω along it.

    Attributes
    ----------
    held, levels : ndarray
        The coefficients that cannot move, and their values.
    rows, sides : list
        The other equations, rows·b = sides.
    gradient : ndarray
    roots : list
        Sparse matrices R with λ·∇²Ω = Σ RᵀR.
    """

    def __init__(self, model: Model, coef: Array, lam: float) -> None:
        require_faces(model)
        self.model, self.levels, self.gradient = model, coef.copy(), np.zeros(model.p)
        self.held = np.zeros(model.p, dtype=bool)
        self.rows: list[Matrix] = []
        self.sides: list[Array] = []
        self.roots: list[Matrix] = []
        blur = _AT_KINK * (np.abs(coef * model.spreads).max() or model.scales.response)
        for piece in model.pieces:
            self._add(piece, coef, piece.absolute().image(blur / model.spreads), lam)

    def _add(self, piece: Piece, coef: Array, blur: Array, lam: float) -> None:
        z, face = _snapped(piece.atom, piece.image(coef), blur)
        jacobian, rigid = face.prox_jacobian(_LONG_STEP), piece.penalized and not lam < math.inf

        def pinned(j: Array) -> Array:  # an infinite λ pins whatever is curved
            return 1.0 * ((j < 1) | ((piece.atom.degree or 1) > 1) if rigid else j == 0)

        def root(j: Array) -> Array:
            return np.sqrt(lam * (1 / np.where(j > 0, j, 1.0) - 1) / _LONG_STEP)

        self.gradient += piece.adjoint(face.gradient)
        if piece.penalized and not rigid and (curved := _rows(jacobian, root)) is not None:
            self.roots.append(_composed(curved, piece))
        single, lift = jacobian.mapped(pinned, 1.0)
        if piece.matrix is None and not lift.any():
            self.held |= single > 0
            self.levels[single > 0] = z[single > 0]
        elif (rows := _rows(jacobian, pinned)) is not None:
            self.rows.append(_composed(rows, piece))
            self.sides.append(rows @ z * (np.abs(rows @ z) > 16 * EPS * (abs(rows) @ np.abs(z))))

    @cached
    def reduced(self) -> tuple[Array, Matrix | None, Matrix | None]:
        """The coefficients that can move, their groups of equal ones, and the equations left.

        The groups are columns of ones, and the equations act on them. None stands for none.
        """
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        if not self.rows:
            return np.flatnonzero(~self.held), None, None
        rows, p = sparse.vstack(self.rows, format="csr"), self.model.p
        rows.eliminate_zeros()
        first, counts = rows.indptr[:-1], np.diff(rows.indptr)
        pairs = first[counts == 2]
        pairs = pairs[rows.data[pairs] == -rows.data[pairs + 1]]
        edges = np.ones(len(pairs)), (rows.indices[pairs], rows.indices[pairs + 1])
        labels = connected_components(sparse.coo_array(edges, shape=(p, p)), directed=False)[1]
        stuck = np.append(labels[self.held], labels[rows.indices[first[counts == 1]]])
        index = np.flatnonzero(~np.isin(labels, stuck))
        names, group = np.unique(labels[index], return_inverse=True)
        members = np.ones(len(index)), (np.arange(len(index)), group)
        groups = sparse.csr_array(members, shape=(len(index), len(names)))
        rest = rows[:, index] @ groups
        rest = rest * (abs(rest) > _AT_KINK * (abs(rows[:, index]) @ groups))  # or it has cancelled
        rest.eliminate_zeros()
        return index, groups, rest[np.diff(rest.indptr) > 0] if rest.nnz else None

    def terms(self) -> list[Term]:
        """Return the face as constraints on the model's coefficients."""
        found = [
            Term(Bounds(own, own), rows) for rows, own in zip(self.rows, self.sides, strict=True)
        ]
        ends = (np.where(self.held, self.levels, far) for far in (-np.inf, np.inf))
        return [*found, Term(Bounds(*ends))]

    def constraints(self, coordinates: Coordinates) -> list[Any]:
        """Return the face as constraints in the data's units."""
        from scipy import sparse

        levels = coordinates.to_data(Solution(self.levels)).coef
        held = coordinates.widened(self.held) > 0
        found: list[Any] = [Bounds(np.where(held, levels, -np.inf), np.where(held, levels, np.inf))]
        places = sparse.eye_array(len(held), format="csr")
        places = places[coordinates.narrowed(np.arange(len(held)))]
        if coordinates.scale is not None:
            places = times(places, coordinates.scale[:, None])
        for rows, sides in zip(self.rows, self.sides, strict=True):
            if (prior := self.model.origin.prior) is not None:
                sides = sides + rows @ (places @ prior)
            found.append(LinearConstraint(rows @ places, sides, sides))
        return found if held.any() else found[1:]


def _snapped(atom: Any, z: Array, blur: Array) -> tuple[Array, Face]:
    """Move a term's argument onto the kinks within ``blur`` of it; return it with its face."""
    if isinstance(atom, Bounds):
        for limit in (atom.lower, atom.upper):
            z = np.where(np.abs(z - limit) <= blur, limit, z)
        return (z := atom.prox(z)), atom.face(z)
    face = atom.face(z)
    if slope := np.abs(face.gradient).max():
        steps: Values = pooled(np.where(blur > 0, blur, blur.max()), atom, 0.1) / slope
        near = atom.face(moved := atom.prox(z, steps))
        jacobian = near.prox_jacobian(1.0)
        if not (jacobian.diagonal.all() and jacobian.along.all()):  # something is pinned
            return moved, near
    return z, face


def _rows(jacobian: Jacobian, function: Callable[[Array], Array]) -> Matrix | None:
    """Return the non-zero rows of function(J), if it has any."""
    from scipy import sparse

    diagonal, lift = jacobian.mapped(function, 1.0)
    if not (diagonal.any() or lift.any()):
        return None
    axes = sparse.csr_array(jacobian.axes)
    rows = (sparse.diags_array(diagonal) + axes @ sparse.diags_array(lift) @ axes.T).tocsr()
    return rows[abs(rows).sum(axis=1) > 16 * EPS * diagonal]


def _composed(rows: Matrix, piece: Piece) -> Matrix:
    from scipy import sparse

    return rows if piece.matrix is None else sparse.csr_array(rows @ piece.matrix)
