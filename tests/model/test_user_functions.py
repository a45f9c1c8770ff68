"""A user's expression means what it means to CVXPY, and a user's loss what it says."""

import cvxpy as cp
import numpy as np
import pytest
import raw_data
from samples import LOSSES, by_hand

import penopt as po

X, Y = raw_data.plain(2)


def least_squares(rules):
    return by_hand(X, Y, cp.sum, LOSSES["squared"][1], 0.0, rules)[1]


def test_the_domain_of_an_atom_counts():
    fit = po.Problem(X, Y, po.Custom(lambda b: cp.sum(b**3))).solve(r=2)
    assert fit.coef.min() >= 0
    assert fit.coef == pytest.approx(least_squares(lambda b: [cp.sum(b**3) <= 2]), abs=1e-5)


def test_a_variable_of_two_constraints_stays_shared():
    cap = cp.Variable()
    rules = [lambda b: [cp.abs(b) <= cap], lambda b: [cap <= 0.4]]
    truth = po.Problem(X, Y, constraints=po.Bounds(-0.4, 0.4)).solve(lam=0.05)
    assert po.Problem(X, Y, constraints=rules).solve(lam=0.05).coef == pytest.approx(truth.coef)


def test_a_variable_of_a_constraint_and_the_penalty_stays_shared():
    caps = cp.Variable(5)
    penalty = po.Custom(lambda b: cp.sum(caps))
    fit = po.Problem(X, Y, penalty, constraints=lambda b: [cp.abs(b) <= caps]).solve(lam=0.2)
    assert fit.coef == pytest.approx(po.Problem(X, Y).solve(lam=0.2).coef, abs=1e-9)


@pytest.mark.parametrize(
    "arguments",
    [
        {"penalty": po.Custom(lambda b: cp.norm1(cp.Variable(5)))},
        {"constraints": lambda b: [cp.Variable(5) >= 0]},
        {"constraints": lambda b: [cp.FiniteSet(b, [0, 1])]},
    ],
)
def test_an_unused_argument_or_a_discrete_set_is_refused(arguments):
    with pytest.raises(po.InputError):
        po.Problem(X, Y, **arguments).solve(lam=0.1)


def test_a_dead_zone_is_a_box_at_r_zero():
    fit = po.Problem(X, Y, po.Custom(lambda b: cp.sum_squares(cp.pos(cp.abs(b) - 0.8)))).solve(r=0)
    assert fit.coef == pytest.approx(least_squares(lambda b: [cp.abs(b) <= 0.8]), abs=1e-6)


@pytest.mark.parametrize(
    ("expr", "rules"),
    [
        (lambda b: cp.sum(cp.kl_div(b, 0.3)), lambda b: []),
        (lambda b: cp.tv(cp.reshape(b[:4], (2, 2), order="C")), lambda b: []),
        (cp.sum, lambda b: [b >= 0]),
    ],
)
def test_what_solves_has_a_path(expr, rules):
    path = po.Problem(X, Y, po.Custom(lambda b: (expr(b), rules(b)))).path(size=5)
    value, _ = by_hand(X, Y, expr, LOSSES["squared"][1], path.lam[3], rules)
    assert path.loss[3] + path.lam[3] * path.r[3] == pytest.approx(value, rel=1e-7)


class SquaredHinge(po.Loss):
    def expr(self, y, eta, w, unit=1.0):
        return cp.sum(cp.multiply(w, cp.square(cp.pos(1 - cp.multiply(unit * y, eta)))))

    def value(self, y, eta, w):
        return np.sum(w * np.clip(1 - y * eta, 0, None) ** 2)

    def gradient(self, y, eta, w):
        return 2 * w * np.where(y * eta < 1, eta - y, 0)

    def curvature(self, y, eta, w):
        return np.where(y * eta < 1, 2 * w, 0)


def test_a_loss_subclass_is_solved_as_written():
    signs = np.where(Y > -1, 1.0, -1.0)
    value, coef = by_hand(X, signs, cp.norm1, lambda y, e: SquaredHinge().expr(y, e, 1 / 50), 0.1)
    problem = po.Problem(X, signs, loss=SquaredHinge())
    fit = problem.solve(lam=0.1)
    assert fit.objective == pytest.approx(value, rel=1e-9)
    assert fit.coef == pytest.approx(coef, abs=1e-6) and problem.cross_check(lam=0.1).ok
