"""Compiled functions of one number obey the laws of the expressions that they were read from."""

import cvxpy as cp
import numpy as np
import pytest

from penopt.expressions import elementwise
from penopt.expressions.affine import Symbols
from penopt.penalties.separable import PiecewiseSum

SIZE = 40
FUNCTIONS = {
    "berhu": lambda z: cp.abs(z) + cp.square(cp.pos(cp.abs(z) - 0.5)),
    "huber": lambda z: cp.huber(z, 0.3) + cp.pos(z - 1),
    "dead zone": lambda z: cp.pos(cp.abs(z) - 0.4),
    "squared hinge": lambda z: cp.square(cp.pos(1 - z)),
    "line or parabola": lambda z: cp.maximum(cp.square(z), 2 * z + 1),
    # With a shift, rounding parts the one point where the lines meet into several knots.
    "three lines": lambda z: cp.maximum(z, 0.2 * z, -z),
}


@pytest.mark.parametrize("shift", [0.0, 1.0, 100.0])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_value_prox_and_conjugate(name, shift):
    rng, b = np.random.default_rng(0), cp.Variable(SIZE)
    centres, rates = shift * rng.normal(size=SIZE), rng.uniform(0.5, 2, SIZE)
    expression = FUNCTIONS[name](cp.multiply(rates, b) - centres)
    pieces = elementwise.read(expression, Symbols([b])).pieces
    penalty, v, step = PiecewiseSum(pieces), centres / rates + 2 * rng.normal(size=SIZE), 0.7

    def stated(point):
        b.value = point
        return expression.value

    assert pieces.is_convex
    assert pieces.value(v) == pytest.approx(stated(v), abs=1e-11)
    z = penalty.prox(v, step)
    u = (v - z) / step
    for move in np.outer([-1, 1], [1e-5, 1e-2, 1.0, 10.0]).ravel():  # u is a subgradient at z
        assert np.all(stated(z + move) >= stated(z) + u * move - 1e-11)
    u = np.clip(u, *pieces.slope_limits)  # the subtraction has rounded it
    assert u == pytest.approx((v - z) / step, abs=1e-12)
    assert stated(z).sum() + penalty.conjugate(u) == pytest.approx(u @ z, abs=1e-9)
    # Moreau: u is the prox of the conjugate at v / step, so no other slope does better.
    for other in np.clip(u + 0.01 * rng.normal(size=(5, SIZE)), *pieces.slope_limits):
        envelope = [penalty.conjugate(w) + step * w @ w / 2 - v @ w for w in (u, other)]
        assert envelope[0] < envelope[1] < np.inf


def test_the_conjugate_of_a_dead_zone_is_a_norm_on_a_box():
    b = cp.Variable(3)
    penalty = PiecewiseSum(elementwise.read(FUNCTIONS["dead zone"](b), Symbols([b])).pieces)
    assert penalty.conjugate(np.array([0.5, -1.0, 0.0])) == pytest.approx(0.4 * 1.5, rel=1e-14)
    assert penalty.conjugate(np.array([0.5, -1.001, 0.0])) == np.inf
