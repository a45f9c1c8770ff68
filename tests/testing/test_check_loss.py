"""check_loss passes correct losses and names each planted fault."""

import cvxpy as cp
import numpy as np
import pytest
from samples import examples

import penopt as po
from penopt.base.registry import LOSSES
from penopt.testing import check_loss


class Expectile(po.Loss):
    """ℓ = e²/2 + max(e, 0)², with e = y − η."""

    def expr(self, y, eta, w, unit=1.0):
        error = y - unit * eta
        return cp.sum(cp.multiply(w, cp.square(error) / 2 + cp.square(cp.pos(error))))

    def value(self, y, eta, w):
        return np.sum(w * np.where(y > eta, 3, 1) * (y - eta) ** 2 / 2)

    def gradient(self, y, eta, w):
        return w * np.where(y > eta, 3, 1) * (eta - y)

    def curvature(self, y, eta, w):
        return w * np.where(y > eta, 3, 1)


class Quartic(po.Loss):
    """Convex, but its curvature dips at e = 0."""

    def expr(self, y, eta, w, unit=1.0):
        return cp.sum(cp.multiply(w, (unit * eta - y) ** 4))

    def value(self, y, eta, w):
        return np.sum(w * (eta - y) ** 4)

    def gradient(self, y, eta, w):
        return 4 * w * (eta - y) ** 3

    def curvature(self, y, eta, w):
        return 12 * w * (eta - y) ** 2


def in_place(self, y, eta, w):
    answer = GOOD.gradient(y, eta, w)
    eta -= y
    return answer


def unweighted(name):
    method = getattr(GOOD, name)
    return lambda self, y, eta, w, *unit: method(y, eta, 1 / len(y), *unit)


GOOD = Expectile()
SEPARABLE = [loss for loss in examples(LOSSES).values() if loss.response == "numbers"]
FAULTS = [
    ("value is .* but expr", {"value": lambda s, *a: 1.0001 * GOOD.value(*a)}),
    ("value is .* but expr", {"value": unweighted("value")}),
    ("value has shape", {"value": lambda s, y, eta, w: w * (y - eta) ** 2}),
    ("value raised", {"value": lambda s, y, eta, w: w @ (y - eta) ** 2}),
    ("with unit", {"expr": lambda s, y, eta, w, unit: GOOD.expr(y, eta, w)}),
    ("convex", {"expr": lambda s, *a: -GOOD.expr(*a)}),
    ("gradient is", {"gradient": lambda s, *a: 1.0001 * GOOD.gradient(*a)}),
    ("gradient is", {"gradient": lambda s, *a: GOOD.gradient(*a).clip(-5, 5)}),
    ("not finite", {"gradient": lambda s, *a: np.sqrt(GOOD.gradient(*a)) ** 2}),
    ("changed an argument", {"gradient": in_place}),
    ("curvature is", {"curvature": lambda s, y, eta, w: w}),
    ("weights", {name: unweighted(name) for name in ("expr", "value", "gradient", "curvature")}),
    ("least_value is", {"least_value": lambda s, y, w: 1.0}),
    ("excess is", {"excess": lambda s, *a: 2 * GOOD.value(*a)}),
]


@pytest.mark.parametrize("loss", [*SEPARABLE, 3 * po.Huber(), GOOD], ids=repr)
def test_a_correct_loss_passes(loss):
    assert {"value", "gradient"} <= set(check_loss(loss))


@pytest.mark.parametrize(("message", "methods"), FAULTS)
def test_a_planted_fault_is_named(message, methods):
    with pytest.raises(AssertionError, match=message):
        check_loss(type("Faulty", (Expectile,), methods)())


def test_a_dip_in_the_curvature_and_a_false_flag_are_caught():
    with pytest.raises(AssertionError, match="dips"):
        check_loss(Quartic())
    with pytest.raises(AssertionError, match="of_residuals"):
        check_loss(po.Poisson()._replace(of_residuals=True))


def test_the_responses_can_be_given():
    assert "curvature" in check_loss(po.Poisson(), [0, 3, 1000])
    with pytest.raises(po.InputError, match="at least 0"):
        check_loss(po.Poisson(), [-1.0])
    with pytest.raises(po.InputError, match="needs a Loss"):
        check_loss(po.Lasso())
