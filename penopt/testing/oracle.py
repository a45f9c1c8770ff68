"""What a penalty's CVXPY expression says, and the points at which to ask it."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.base.errors import NotConvergedError
from penopt.expressions.programs import ConeProgram, evaluate

_FLAT = 1e-9  # a relative change in Ω that may be the noise of a conic solve


class Probe(NamedTuple):
    """The arguments of one prox."""

    v: Array
    step: Values


class Oracle:
    """Values and proximal points from an expression alone, each computed once."""

    def __init__(self, expr: Callable[[Any], Any], p: int) -> None:
        self.expr, self.p = expr, p
        self._values: dict[bytes, float] = {}
        self._proxes: dict[bytes, Array] = {}

    def value(self, beta: Array) -> float:
        key = beta.tobytes()
        if key not in self._values:
            self._values[key] = evaluate(self.expr, beta)
        return self._values[key]

    def prox(self, v: Array, step: Values) -> Array:
        key = np.append(v, step).tobytes()
        if key not in self._proxes:
            self._proxes[key] = self._program.prox(v, step)
        return self._proxes[key]

    def forget(self) -> None:
        """Drop the proximal points and the solver's warm start, which can carry an error along."""
        self._proxes.clear()
        vars(self).pop("_program", None)

    def probes(self, rng: np.random.Generator, rounds: int) -> list[Probe]:
        """Return short decimals of several sizes, with zeros and ties, and steps to suit them."""
        ramp = np.arange(1.0, self.p + 1) * (-1.0) ** np.arange(self.p)
        unit = natural_step(self.value, np.ones(self.p))
        found = [Probe(0 * np.abs(ramp), unit), Probe(ramp, unit / 2)]
        for size in (1.0, 10.0, 0.1, 100.0)[:rounds]:
            vectors = np.round(rng.normal(size=(4, self.p)), 2)
            vectors[1] = rng.integers(-2, 3, self.p)
            vectors[2] = np.abs(vectors[2]) + 0.5
            step = natural_step(self.value, size * vectors[2])
            shares = (0.5, 0.3, 0.1, 3.0)
            found += [Probe(size * v, step * c) for v, c in zip(vectors, shares, strict=True)]
        return found

    @cached_property
    def _program(self) -> ConeProgram:
        return ConeProgram(self.expr, self.p)


def natural_step(value: Callable[[Array], float], v: Array) -> float:
    """Return a round step at which a prox moves points like v by about their own length."""
    rough = v * np.cos(np.arange(len(v)))
    try:
        values = np.array([value(point) for point in (v, rough, 0 * v)])
    except NotConvergedError:  # a point lies outside the penalty's domain
        values = np.zeros(1)
    values = values[np.isfinite(values)]
    rise = float(np.ptp(values)) if values.size else 0.0
    step = float(v @ v) / rise if rise > _FLAT * np.abs(values).max(initial=0) else math.sqrt(v @ v)
    return float(f"{step:.1g}") or 1.0


def written(values: Values) -> str:
    """Write a number or a vector on one line, with enough digits to repeat a failure."""
    if np.ndim(values) == 0:
        return f"{values + 0.0:.9g}"
    return f"[{', '.join(written(value) for value in values)}]"
