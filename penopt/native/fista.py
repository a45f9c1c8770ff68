"""FISTA: the one iteration behind the textbook, adaptive and projected variants."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from penopt.base.arrays import Array, Values
from penopt.base.run import Run
from penopt.model.model import Model
from penopt.model.proximal import prox_of
from penopt.model.records import Form, Solution
from penopt.model.typical import typical_lam
from penopt.native.quadratic import Quadratic
from penopt.penalties.projection import project

Prox = Callable[[Array, float], Array]


class Iterate(NamedTuple):
    point: Array
    shift: Array  # the step over the metric; times ``lipschitz``, it is the gradient mapping
    lipschitz: float


def iterate(
    gradient: Callable[[Array], Array],
    prox: Prox,
    start: Array,
    metric: Values = 1.0,
    lipschitz: float = 1.0,
    *,
    adaptive: bool = True,
    hessian: Callable[[Array], Array] | None = None,
) -> Iterator[Iterate]:
    """Yield the iterates for min f + h, with steps metric / lipschitz.

    ``prox(v, size)`` is the prox of h for the steps size·metric. If ``adaptive``, the step is
    found by backtracking and momentum restarts when it points uphill. For a quadratic f, one
    product with its ``hessian`` updates all gradients. That product may be inexact, since
    ``gradient`` renews them before its errors can rival the steps.
    """
    point = ahead = start
    slope = slope_ahead = gradient(start)
    momentum, steps, longest = 1.0, metric / lipschitz, 0.0
    for count in itertools.count(1):
        while True:
            new = prox(ahead - steps * slope_ahead, 1 / lipschitz)
            move = new - ahead
            shift = move / metric
            bent = gradient(new) - slope_ahead if hessian is None else hessian(move)
            # f stays below its model if bend ≤ L·length for a quadratic, and half that otherwise.
            length, bend = float(move.dot(shift)), float(move.dot(bent)) * (1 if hessian else 2)
            if not adaptive or bend <= lipschitz * length or not length > 0:
                break
            lipschitz = min(max(1.3 * lipschitz, 1.1 * bend / length), 100 * lipschitz)
            steps = metric / lipschitz
        yield Iterate(new, shift, lipschitz)

        advance, point = new - point, new
        if adaptive:
            if count % 8 == 0:  # the face may be flatter than the way there
                lipschitz *= 0.75
                steps = metric / lipschitz
            if shift.dot(advance) < 0:
                momentum = 1.0
        following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        share, momentum, longest = (momentum - 1) / following, following, max(longest, length)
        ahead = point + share * advance
        if hessian is None:
            slope_ahead = gradient(ahead)
        elif count % 64 == 0 or length < 1e-8 * longest:
            slope, slope_ahead, longest = gradient(point), gradient(ahead), 0.0
        else:
            before, slope = slope, slope_ahead + bent
            slope_ahead = slope + share * (slope - before)


def drive(
    iterates: Iterator[Iterate], tolerance: Callable[[Array], Values], limit: int, run: Run
) -> tuple[Iterate, bool]:
    """Advance until the gradient mapping is within tolerance(point), or ``limit`` times."""
    for count, state in enumerate(itertools.islice(iterates, limit)):
        if count % 4 == 0 or count == 1:  # with orthogonal columns, one step is exact
            run.check_time()
            within = np.abs(state.shift) * state.lipschitz <= tolerance(state.point)
            if np.count_nonzero(within) == len(within):
                return state, True
    return state, False


def solve(
    model: Model, form: Form, start: Solution, run: Run, accuracy: float, limit: int
) -> Solution:
    """Run FISTA, projected for the Ivanov form, to a relative KKT residual of ``accuracy``."""
    design, p, steps = model.design, model.p, model.penalty_steps
    prox = prox_of(model, model.penalty, p, run)
    shrink = Shrinker(model, prox, form, steps)
    sizes = model.scales.gradient * model.spreads
    if model.loss.quadratic:
        quadratic = Quadratic.of(model)
        iterates = iterate(
            quadratic.gradient, shrink, start.coef, steps, hessian=quadratic.estimate
        )
    else:
        # The intercepts come last; in a model without them, their gradient is held at 0.
        def full_gradient(x: Array) -> Array:
            eta = design.predict(x[:p]) + design.constants(x[p:])
            theta = model.loss.gradient(model.y, eta, model.weights)
            return np.append(design.correlate(theta), model.intercept * design.totals(theta))

        def full_prox(v: Array, size: float) -> Array:
            return np.append(shrink(v[:p], size), v[p:])

        ones = np.ones(design.levels)
        metric = np.append(steps + np.zeros(p), ones * design.responses / model.scales.stiffness)
        sizes = np.append(sizes, ones * model.scales.gradient / design.responses**0.5)
        first = np.append(start.coef, ones * start.intercept)
        iterates = iterate(full_gradient, full_prox, first, metric)
    state, converged = drive(iterates, lambda _: accuracy * sizes, limit, run)
    lam, intercept = (
        shrink.multiplier(),
        0.0 if model.loss.quadratic else design.as_level(state.point[p:]),
    )
    return Solution(state.point[:p], intercept, lam, route="fista", converged=converged)


class Shrinker:
    """FISTA's prox for a form: that of λ·Ω, or the projection onto Ω ≤ r, in its metric."""

    def __init__(
        self, model: Model, prox: Any, form: Form, metric: Values, least_lam: float = 0.0
    ) -> None:
        self._model, self._prox, self._form, self._metric = model, prox, form, metric
        self._own = form.kind == "r" and model.penalty.provides("project") and np.ndim(metric) == 0
        self._lam = form.value if form.kind == "lam" else 0.0
        self._least_lam = least_lam

    def __call__(self, v: Array, size: float) -> Array:
        if self._form.kind == "lam":
            return self._prox(v, size * self._lam * self._metric) if self._lam else v
        self._last = v, size
        if self._own:
            return np.asarray(self._model.penalty.project(v.copy(), self._form.value), dtype=float)
        return self._search(v, size)

    def multiplier(self) -> float:
        """Return λ, or the last projection's multiplier, which is λ at a solution."""
        if self._own:
            self._search(*self._last)
        return self._lam

    def _search(self, v: Array, size: float) -> Array:
        model, radius = self._model, self._form.value
        guess, metric = self._lam or typical_lam(model), size * self._metric
        nearest, self._lam = project(
            model.penalty.value, self._prox, v, radius, metric, guess, self._least_lam
        )
        return nearest
