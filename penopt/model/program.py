"""A problem as one conic program, the form in which the hardest cases are solved and analysed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from penopt.base.arrays import Array, dense
from penopt.base.box import Box
from penopt.base.coupling import Coupling
from penopt.linalg.maps import LinearMap
from penopt.linalg.rank import independent_columns
from penopt.linalg.twofold import Twofold

AT_MOST_ZERO, ZERO = Box(0.0, np.inf), Box()


class Cones(NamedTuple):
    """The constraint that consecutive rows lie in cones of one kind, as Clarabel defines them.

    ``shapes`` holds each cone's length, or its matrix's order, or its power's exponent.
    """

    kind: str  # "second order", "semidefinite", "exponential" or "power"
    shapes: tuple[float, ...]

    @property
    def lengths(self) -> Array:
        shapes = np.array(self.shapes, dtype=int)
        known = {"second order": shapes, "semidefinite": shapes * (shapes + 1) // 2}
        return known.get(self.kind, np.full(len(shapes), 3))


class Smooth(NamedTuple):
    """A smooth function, times ``factor``. ``gap(z, u)`` is at least h(z) + h*(u) − uᵀz."""

    value: Callable[[Array], float]
    gradient: Callable[[Array], Array]
    curvature: Callable[[Array], Array]
    gap: Callable[[Array, Array], float]
    factor: float = 1.0
    coupling: Callable[[Array], Coupling | None] = lambda z: None  # noqa: E731


class Block(NamedTuple):
    """One term, function(map·x − centre). The map may cover only the leading entries of x."""

    map: LinearMap
    centre: Twofold
    function: Box | Cones | Smooth
    is_data: bool = False  # its rows are those of X
    is_rounded: bool = False  # its numbers are the user's only to rounding

    @property
    def is_opaque(self) -> bool:
        """Whether it holds cones that only Clarabel can take."""
        return isinstance(self.function, Cones) and self.function.kind != "second order"

    def image(self, x: Twofold) -> Twofold:
        return self.map.times(x[: self.map.matrix.shape[1]]) - self.centre

    def sizes(self, x: Array) -> Array:
        """Return for each row the sum of the sizes of its terms."""
        matrix = self.map.matrix
        return abs(matrix) @ np.abs(x[: matrix.shape[1]]) + np.abs(self.centre.high)

    def take(self, rows: Array, function: Box | Cones) -> "Block":
        return self._replace(map=self.map.take(rows), centre=self.centre[rows], function=function)


class Saddle(NamedTuple):
    """A solver's x and the multipliers of each block, with their relative ``accuracy``."""

    x: Twofold
    duals: list[Twofold]
    accuracy: float
    idle: list[Array]  # the rows whose multipliers are zero in the limit


@dataclass(frozen=True)
class Program:
    """Minimize constant + linearᵀx plus the blocks.

    x holds the coefficients and any intercept, ``outer`` in number, then inner variables. ``units``
    and ``scale`` are the expected sizes of x and of the objective; they only steer solvers.
    """

    blocks: tuple[Block, ...]
    linear: Array
    constant: float
    start: Twofold
    units: Array
    scale: float
    outer: int

    def __add__(self, other: "Program") -> "Program":
        return replace(
            self,
            blocks=self.blocks + other.blocks,
            linear=self.linear + other.linear,
            constant=self.constant + other.constant,
        )

    def scaled(self, factor: float) -> "Program":
        """Multiply the objective. A factor of 0 leaves only the constraints."""
        blocks = []
        for block in self.blocks:
            function = block.function
            if is_constraint(function):
                blocks.append(block)
            elif isinstance(function, Box) and factor:
                blocks.append(block._replace(function=function.scaled(factor)))
            elif isinstance(function, Smooth) and factor:
                scaled = function._replace(factor=factor * function.factor)
                blocks.append(block._replace(function=scaled))
        return replace(
            self, blocks=tuple(blocks), linear=factor * self.linear, constant=factor * self.constant
        )

    def padded(self, matrix: Array) -> Array:
        """Return some rows densely, with a column for each entry of x."""
        full = np.zeros((matrix.shape[0], len(self.linear)))
        full[:, : matrix.shape[1]] = dense(matrix)
        return full

    def stacked(self, blocks: list[Block]) -> Array:
        rows = [self.padded(block.map.matrix) for block in blocks]
        return np.vstack([np.zeros((0, len(self.linear))), *rows])

    def independent_columns(self) -> Array:
        """Mark entries of x such that the others, by the rank rule, add nothing to any block."""
        structure = self.stacked([block for block in self.blocks if not block.is_data])
        data = self.stacked([block for block in self.blocks if block.is_data])
        return independent_columns(structure, data)

    @property
    def rows(self) -> int:
        return sum(len(block.centre.high) for block in self.blocks)


def is_constraint(function: Box | Cones | Smooth) -> bool:
    if not isinstance(function, Box):
        return isinstance(function, Cones)
    return bool(np.all(np.isinf(function.right) & (function.compliance == 0)))


def block_of(matrix: Array, function: Box | Cones, centre: Array | None = None) -> Block:
    rows = matrix.shape[0]
    function = function.spread(rows) if isinstance(function, Box) else function
    return Block(LinearMap(matrix), Twofold(np.zeros(rows) if centre is None else centre), function)
