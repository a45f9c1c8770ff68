"""No cheap bound rises above the optimum, whatever point and multipliers it starts from."""

import cvxpy as cp
import numpy as np
import pytest
from samples import LOSSES, D, by_hand, regression

import penopt as po
from penopt.base.run import Run
from penopt.certify import convexity, scaling
from penopt.model.records import Form
from penopt.solving.solver import Solver

CASES = {
    "tree": (lambda b: cp.norm1(b) + cp.norm2(b) + cp.norm2(b[3:]), lambda b: []),
    "mapped": (lambda b: cp.norm1(b) + cp.norm2(D @ b), lambda b: []),
    "shifted": (lambda b: cp.norm1(D @ b - 1) + cp.sum(cp.huber(b, 0.2)), lambda b: []),
    "limited": (cp.norm1, lambda b: [cp.abs(D @ b) <= 0.3]),
}


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
@pytest.mark.parametrize("name", CASES)
def test_the_gap_is_never_below_the_true_suboptimality(name, loss):
    (X, y), (expr, rules) = regression(80, loss=loss), CASES[name]
    optimum, _ = by_hand(X, y, expr, LOSSES[loss][1], 0.05, rules)
    limits = rules if name == "limited" else ()
    model = po.Problem(X, y, po.Custom(expr), LOSSES[loss][0], constraints=limits).model
    best, rng = Solver(model, Run()).solve(Form("lam", 0.05)), np.random.default_rng(0)
    assert convexity.applies(model) and scaling.applies(model) == (name != "shifted")

    def moved(values, size):
        return values + size * rng.normal(size=np.shape(values))

    for method in [convexity.bound] + [scaling.whole] * scaling.applies(model):
        lower = method(model, best.changed(), Run())[1].value + model.least_loss
        assert lower == pytest.approx(optimum, abs=1e-8)  # so that a bound of −∞ cannot pass
        for size in np.repeat([1e-7, 1e-5, 1e-3, 1e-2, 0.3], 4):
            point = best.changed(
                coef=moved(best.coef, size),
                intercept=moved(best.intercept, size),
                multipliers=[moved(u, size * rng.integers(2)) for u in best.multipliers],
            )
            assert method(model, point, Run())[1].value + model.least_loss <= optimum + 1e-9
