"""The central path alone reaches the solution. In a solve, later routes would hide its failure."""

import cvxpy as cp
import pytest
from samples import LOSSES, D, P, by_hand, regression

import penopt as po
from penopt.native.primal_dual import PrimalDual


def expr(b):
    return cp.norm1(D @ b) + cp.norm2(b[:4]) + cp.norm2(b[2:])


@pytest.mark.parametrize("form", ["lam", "r", "delta"])
@pytest.mark.parametrize("name", ["squared", "logistic", "quantile"])
def test_the_first_path_ends_at_the_plain_solution(name, form, monkeypatch):
    (X, y), (loss, plain) = regression(loss=name), LOSSES[name]
    _, coef = by_hand(X, y, expr, plain, 0.02)
    fit = po.Problem(X, y, po.Custom(expr), loss).solve(lam=0.02)
    iterates, follow = [], PrimalDual.follow

    def recorded(self, *arguments):
        path = list(follow(self, *arguments))
        iterates.extend(x[:P].copy() for x, _, _ in path[-1:] if len(x) > P)  # not the null model
        return path

    monkeypatch.setattr(PrimalDual, "follow", recorded)
    strength = {"lam": 0.02, "r": fit.r, "delta": fit.loss}[form]
    po.Problem(X, y, po.Custom(expr), loss).solve(**{form: strength})
    assert iterates[0] == pytest.approx(coef, abs=1e-4)
