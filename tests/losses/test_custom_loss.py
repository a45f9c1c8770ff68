"""Losses that are written as one CVXPY expression."""

import cvxpy as cp
import numpy as np
import pytest
from samples import P, by_hand, regression

import penopt as po

X, Y = regression()
SIGNS = np.where(np.median(Y) < Y, 1.0, -1.0)


def hinge(y, eta):
    return cp.pos(1 - cp.multiply(y, eta))


ROWS = {
    "hinge": (SIGNS, hinge),
    "squared hinge": (SIGNS, lambda y, eta: cp.square(hinge(y, eta))),
    "expectile": (Y, lambda y, eta: 0.8 * cp.pos(y - eta) ** 2 + 0.2 * cp.neg(y - eta) ** 2),
    "insensitive": (Y, lambda y, eta: cp.pos(cp.abs(y - eta) - 0.3)),
    "exponential": (SIGNS, lambda y, eta: cp.exp(-cp.multiply(y, eta))),
}


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize(
    ("penalty", "expr"), [(po.Lasso(), cp.norm1), (po.Ridge(), lambda b: cp.sum_squares(b) / 2)]
)
def test_three_forms_match_the_plain_model(name, penalty, expr):
    y, rows = ROWS[name]
    value, coef = by_hand(X, y, expr, lambda y, eta: cp.mean(rows(y, eta)), 0.05)
    problem = po.Problem(X, y, penalty, po.CustomLoss(rows))
    first = problem.solve(lam=0.05)
    assert first.coef == pytest.approx(coef, abs=1e-4)
    for fit in (first, problem.solve(r=first.r), problem.solve(delta=first.loss)):
        assert fit.loss + 0.05 * fit.r == pytest.approx(value, rel=1e-8)
        assert fit.coef == pytest.approx(first.coef, abs=1e-8) and fit.guarantee == "global"
    interval = problem.lam_for(first.r)
    assert interval.lo * (1 - 1e-8) <= 0.05 <= interval.hi * (1 + 1e-8)
    assert problem.cross_check(lam=0.05).ok


@pytest.mark.parametrize("delta", [1e-16, 1e-12, 1e-6])
@pytest.mark.parametrize("power", [1, 2])
def test_a_hinge_near_zero_on_separable_data_has_the_least_penalty(delta, power):
    signs = np.sign(X[:, 0] - X[:, 1])
    b, level = cp.Variable(P), cp.Variable()
    margins = hinge(signs, X @ b + level)
    within = cp.norm(margins, power) <= (len(X) * delta) ** (1 / power)
    least = cp.Problem(cp.Minimize(cp.norm1(b)), [within]).solve("CLARABEL")
    loss = po.CustomLoss(hinge if power == 1 else ROWS["squared hinge"][1])
    assert po.Problem(X, signs, loss=loss).solve(delta=delta).r == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize(
    ("expr", "cause"),
    [
        ("hinge", "must be a function"),
        (lambda y, eta: cp.sum(cp.abs(y - eta)), "Do not sum it"),
        (lambda y, eta: -cp.abs(y - eta), "not convex"),
        (lambda y, eta: y - eta, "bounded below"),
        (lambda y, eta: cp.abs(y - eta[::-1]), "another row"),
        (lambda y, eta: eta - cp.log(eta), "not defined everywhere"),
        (lambda y, eta: cp.abs(y - eta) + cp.exp(eta), "both a kink"),
    ],
)
def test_a_loss_that_cannot_be_solved_is_refused_with_its_cause(expr, cause):
    with pytest.raises(po.InputError, match=cause):
        po.Problem(X, Y, loss=po.CustomLoss(expr)).solve(lam=0.1)
