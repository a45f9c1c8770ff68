"""FISTA: the one iteration behind the textbook, adaptive and projected variants."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from penopt.arrays import Array, Values
from penopt.model import Model
from penopt.native.quadratic import Quadratic
from penopt.penalties.projection import project
from penopt.records import Form, Solution
from penopt.run import Run

Prox = Callable[[Array, float], Array]


class Iterate(NamedTuple):
    point: Array
    residual: Array  # the gradient mapping, zero exactly at a solution
    lipschitz: float


def iterate(
    gradient: Callable[[Array], Array],
    prox: Prox,
    start: Array,
    metric: Values = 1.0,
    lipschitz: float = 1.0,
    *,
    adaptive: bool = True,
    affine: bool = False,
) -> Iterator[Iterate]:
    """Yield the iterates for min f + h, with steps metric / lipschitz.

    ``prox(v, size)`` is the prox of h for the steps size·metric. If ``adaptive``, the step is
    found by backtracking and momentum restarts when it points uphill. An ``affine`` gradient is
    extrapolated along with the point, which saves a product.
    """
    point = ahead = start
    slope = slope_ahead = gradient(start)
    momentum = 1.0
    for count in itertools.count(1):
        while True:
            new = prox(ahead - (metric / lipschitz) * slope_ahead, 1 / lipschitz)
            new_slope = gradient(new)
            move = new - ahead
            scaled = move / metric
            length, bend = move @ scaled, (new_slope - slope_ahead) @ move
            # f stays below its model if bend ≤ L·length for a quadratic, and half that otherwise.
            needed = bend if affine else 2 * bend
            if not adaptive or needed <= lipschitz * length or not length > 0:
                break
            lipschitz = min(max(1.3 * lipschitz, 1.1 * needed / length), 100 * lipschitz)
        yield Iterate(new, lipschitz * scaled, lipschitz)

        advance = new - point
        if adaptive:
            if count % 8 == 0:  # the face may be flatter than the way there
                lipschitz *= 0.75
            if scaled @ advance < 0:
                momentum = 1.0
        following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        share = (momentum - 1) / following
        ahead = new + share * advance
        slope_ahead = new_slope + share * (new_slope - slope) if affine else gradient(ahead)
        point, slope, momentum = new, new_slope, following


def drive(
    iterates: Iterator[Iterate], tolerance: Callable[[Array], Values], limit: int, run: Run
) -> tuple[Iterate, bool]:
    """Advance until the residual is within tolerance(point), or for ``limit`` iterations."""
    for count, state in enumerate(itertools.islice(iterates, limit)):
        if count % 4 == 0 or count == 1:
            run.check_time()
            if (np.abs(state.residual) <= tolerance(state.point)).all():
                return state, True
    return state, False


def solve(
    model: Model, form: Form, start: Solution, run: Run, accuracy: float, limit: int
) -> Solution:
    """Run FISTA, projected for the Ivanov form, to a relative KKT residual of ``accuracy``."""
    p, steps = model.p, model.penalty_steps
    prox = model.prox(model.penalty, p, run)
    projection = _Projection(model, prox, form.value)

    def shrink(v: Array, size: float) -> Array:
        if form.kind == "r":
            return projection(v, size)
        return prox(v, size * form.value * steps) if form.value else v

    sizes = model.scales.gradient * model.spreads
    if model.loss.quadratic:
        gradient = Quadratic.of(model).gradient
        iterates = iterate(gradient, shrink, start.coef, steps, affine=True)
    else:
        # The intercept is the last coordinate; without one its gradient is held at 0.
        def full_gradient(x: Array) -> Array:
            theta = model.loss.gradient(model.y, model.design.predict(x[:p]) + x[p], model.weights)
            return np.append(model.design.correlate(theta), model.intercept * theta.sum())

        def full_prox(v: Array, size: float) -> Array:
            return np.append(shrink(v[:p], size), v[p])

        metric = np.append(steps + np.zeros(p), 1 / model.scales.stiffness)
        sizes = np.append(sizes, model.scales.gradient)
        iterates = iterate(full_gradient, full_prox, np.append(start.coef, start.intercept), metric)
    state, converged = drive(iterates, lambda _: accuracy * sizes, limit, run)
    lam = projection.multiplier() if form.kind == "r" else form.value
    intercept = float(state.point[p:].sum())
    return Solution(state.point[:p], intercept, lam, route="fista", converged=converged)


class _Projection:
    """Projection onto Ω ≤ r in FISTA's metric. Its multiplier is λ at a solution."""

    def __init__(self, model: Model, prox: Any, radius: float) -> None:
        self._model, self._prox, self._radius = model, prox, radius
        self._own = model.penalty.provides("project") and np.ndim(model.penalty_steps) == 0
        self._lam = 0.0

    def __call__(self, v: Array, size: float) -> Array:
        self._last = v, size
        if self._own:
            return np.asarray(self._model.penalty.project(v.copy(), self._radius), dtype=float)
        return self._search(v, size)

    def multiplier(self) -> float:
        if self._own:
            self._search(*self._last)
        return self._lam

    def _search(self, v: Array, size: float) -> Array:
        model = self._model
        guess, metric = self._lam or model.typical_lam, size * model.penalty_steps
        nearest, self._lam = project(
            model.penalty.value, self._prox, v, self._radius, metric, guess
        )
        return nearest
