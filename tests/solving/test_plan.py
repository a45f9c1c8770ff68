"""The routes that each pair of penalty and loss tries on a small problem, in order."""

import pytest
from samples import LOSSES, PENALTIES, regression

import penopt as po
from penopt.base.run import Run
from penopt.solving import Solver

KINKED = ("quantile", "square root")
SEVERAL_TERMS = (
    "overlapping",
    "generalized lasso",
    "trend",
    "generalized ridge",
    "sum of norms",
    "total_variation",
)
OWN_PLANS = {
    ("ridge", "squared"): ["svd", "newton", "barrier", "splitting"],
    ("generalized lasso", "squared"): ["splitting", "interior point", "barrier"],
    ("generalized ridge", "squared"): ["svd", "splitting", "barrier"],
    ("total_variation", "squared"): ["splitting", "interior point", "barrier"],
    ("trend", "squared"): ["splitting", "interior point", "barrier"],
}


def expected(penalty, loss):
    if (penalty, loss) in OWN_PLANS:
        return OWN_PLANS[penalty, loss]
    if loss in KINKED or penalty in SEVERAL_TERMS:
        return ["splitting", "barrier"]
    return ["newton", "barrier", "splitting"]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_plan(penalty, loss):
    problem = po.Problem(*regression(loss=loss), PENALTIES[penalty][0], LOSSES[loss][0])
    plan = [route.name for route in Solver(problem.model, Run()).plan(0.1)]
    if penalty == "not compiled":
        assert plan == [
            "barrier",
            "clarabel",
            *["newton"] * (loss not in KINKED),
            "splitting",
            "scs",
        ]
    else:
        assert plan == [*expected(penalty, loss), "clarabel", "scs"]
