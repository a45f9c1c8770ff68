"""A smooth loss on many rows reaches CVXPY as a few quadratic models."""

import cvxpy as cp
import pytest
from samples import LOSSES, P, by_hand, regression

import penopt as po
from penopt.base.run import Run
from penopt.conic import scaled, sequential
from penopt.model.records import Form


@pytest.mark.parametrize("kind", ["lam", "r"])
@pytest.mark.parametrize("name", ["poisson", "logistic", "huber"])
def test_the_models_reach_the_plain_solution_with_no_native_finish(name, kind):
    (X, y), (loss, plain) = regression(300, loss=name), LOSSES[name]
    _, coef = by_hand(X, y, cp.norm1, plain, 0.05)
    model = po.Problem(X, y, loss=loss).model
    form = Form(kind, 0.05 if kind == "lam" else abs(coef).sum())
    assert sequential.applies(model, form)
    answer = scaled.solve(model, form, "CLARABEL", 1e-10, Run())
    assert answer.converged and answer.coef == pytest.approx(coef, abs=1e-5)
    assert answer.lam == pytest.approx(0.05, rel=1e-4)


def test_a_poisson_cross_check_on_many_rows_solves_models_of_p_rows(monkeypatch):
    sizes, solve = [], scaled.solve

    def recorded(model, *arguments):
        sizes.append(model.n)
        return solve(model, *arguments)

    monkeypatch.setattr(scaled, "solve", recorded)
    problem = po.Problem(*regression(5000, loss="poisson"), loss=po.Poisson())
    assert problem.cross_check(lam=0.05).verdict == "agree"
    assert sizes.count(P) >= 4
